//! `keygen`: a key for backups.

use std::path::PathBuf;

use anyhow::Result;
use windlass_backup::Key;
use windlass_linux::files;

use crate::ui::{note, print, refuse};

#[derive(clap::Args)]
pub struct Arguments {
    file: PathBuf,
}

pub fn run(Arguments { file }: Arguments) -> Result<()> {
    let name = file.display();
    if file.symlink_metadata().is_ok() {
        refuse!("{name} exists, and may be the only way to open your backups; name another file");
    }
    let key = Key::generate();
    files::write(&file, key.text(), files::PRIVATE)?;
    note(format!(
        "Keep {name} away from the hub. Nothing else opens backups that are made for this recipient:"
    ));
    print(key.recipient()?);
    Ok(())
}
