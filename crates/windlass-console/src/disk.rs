//! Keeping the console's temporary files from filling a disk, which may be the store's.

use std::path::Path;

use anyhow::{Result, ensure};
use windlass_api::protocol::Disk;
use windlass_linux::files;

/// Fails unless the disk of `folder` would still have room to spare after that many bytes.
pub(crate) fn require_room(folder: &Path, bytes: u64) -> Result<()> {
    let (free, _) = files::space(folder)?;
    ensure!(
        free >= Disk::LOW.saturating_add(bytes),
        "The hub's disk has too little room for this. Use the command line on another machine."
    );
    Ok(())
}
