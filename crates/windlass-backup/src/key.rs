//! The key that a user keeps. Its file is one that `age` itself reads and writes.

use std::path::Path;

use age::secrecy::ExposeSecret;
use age::x25519::Identity;
use anyhow::{Context, Result, anyhow};
use windlass_api::Recipient;

/// Opens backups.
pub struct Key(pub(crate) Identity);

impl Key {
    /// A new one.
    pub fn generate() -> Self {
        Self(Identity::generate())
    }

    /// The first in a file.
    pub fn read(path: &Path) -> Result<Self> {
        let mut text = String::new();
        std::fs::File::open(path)
            .and_then(|file| {
                std::io::Read::read_to_string(&mut std::io::Read::take(file, 1 << 16), &mut text)
            })
            .with_context(|| format!("cannot read the key {}", path.display()))?;
        Self::find_in(&text).ok_or_else(|| {
            anyhow!(
                "{} holds no key; give the file that `windlass keygen` wrote",
                path.display()
            )
        })
    }

    /// The first in a file's text.
    pub fn find_in(text: &str) -> Option<Self> {
        text.trim_start_matches('\u{feff}')
            .lines()
            .find_map(|line| line.trim().parse().ok())
            .map(Self)
    }

    /// Its public half, with which backups are made.
    pub fn recipient(&self) -> Result<Recipient> {
        Ok(self.0.to_public().to_string().parse()?)
    }

    /// What its file holds.
    pub fn text(&self) -> String {
        format!(
            "# public key: {}\n{}\n",
            self.0.to_public(),
            self.0.to_string().expose_secret()
        )
    }
}
