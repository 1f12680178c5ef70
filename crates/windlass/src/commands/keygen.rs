//! `keygen`: a key for backups, or one that signs releases.

use std::path::PathBuf;

use anyhow::Result;
use windlass_backup::Key;
use windlass_linux::files;
use windlass_pki::keys::SigningKey;

use crate::ui::{note, print, refuse};

#[derive(clap::Args)]
pub struct Arguments {
    file: PathBuf,
    /// Write a key that signs releases and bundles
    #[arg(long)]
    signing: bool,
}

pub fn run(Arguments { file, signing }: Arguments) -> Result<()> {
    let name = file.display();
    if file.symlink_metadata().is_ok() {
        refuse!("{name} exists, and may be the only copy of a key; name another file");
    }
    if signing {
        let text = SigningKey::generate()?.0;
        files::write(&file, &text, files::PRIVATE)?;
        note(format!(
            "Keep {name} away from the hub. Give `windlass release trust` its public half:"
        ));
        print(SigningKey::read(&text)?.signer());
        return Ok(());
    }
    let key = Key::generate();
    files::write(&file, key.text(), files::PRIVATE)?;
    note(format!(
        "Keep {name} away from the hub. Nothing else opens backups that are made for this recipient:"
    ));
    print(key.recipient()?);
    Ok(())
}
