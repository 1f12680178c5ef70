//! The key that a user keeps. Its file is one that `age` itself reads and writes.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use age::secrecy::ExposeSecret;
use age::x25519::Identity;
use windlass_api::Recipient;
use windlass_linux::Context;

use crate::{Error, Result};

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
        File::open(path)
            .and_then(|file| file.take(1 << 16).read_to_string(&mut text))
            .with_context(|| format!("cannot read the key {}", path.display()))?;
        Self::find_in(&text).ok_or_else(|| Error::NoKeyIn(path.into()))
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
        let recipient = self.0.to_public().to_string().parse::<Recipient>();
        recipient.map_err(|why| Error::Recipient(why.to_string()))
    }

    /// What its file holds.
    pub fn text(&self) -> String {
        let public = self.0.to_public();
        let private = self.0.to_string();
        format!("# public key: {public}\n{}\n", private.expose_secret())
    }
}
