//! Emptying a folder in which others may have mounted something.

use std::path::Path;

use anyhow::{Context, Result, ensure};
use rustix::mount::{UnmountFlags, unmount};
use windlass_linux::files;

/// Removes what is in `folder`. Mounts go first and are checked to be gone, since the data behind one is not ours.
pub(crate) fn empty(folder: &Path, but: Option<&Path>) -> Result<()> {
    let Ok(folder) = folder.canonicalize() else {
        return Ok(());
    };
    for point in files::mounts_under(&folder)? {
        if point != folder {
            // One that went with the mount above it fails here, and is not found below.
            let _ = unmount(&point, UnmountFlags::DETACH);
        }
    }
    let mut left = files::mounts_under(&folder)?;
    left.retain(|point| *point != folder);
    ensure!(left.is_empty(), "cannot unmount {left:?}");
    let entries = std::fs::read_dir(&folder);
    for entry in entries.with_context(|| format!("cannot read {}", folder.display()))? {
        let entry = entry?;
        if but.and_then(Path::file_name) != Some(&entry.file_name()) {
            files::remove(&entry.path())?;
        }
    }
    Ok(())
}
