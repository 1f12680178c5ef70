//! Unix sockets in a state folder, whose path may be longer than a socket's address can be.

use std::fs::{File, Permissions};
use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::Path;

use crate::{Context, Result, files};

fn by_short_path<T>(
    folder: &Path,
    name: &str,
    open: impl FnOnce(String) -> io::Result<T>,
) -> io::Result<T> {
    let folder = File::open(folder)?;
    open(format!("/proc/self/fd/{}/{name}", folder.as_raw_fd()))
}

/// Listens for the owner of `folder`, in place of any earlier socket of this name.
pub fn listen(folder: &Path, name: &str) -> Result<UnixListener> {
    let path = folder.join(name);
    files::remove(&path)?;
    let listener = by_short_path(folder, name, UnixListener::bind)
        .with_context(|| format!("cannot listen at {}", path.display()))?;
    std::fs::set_permissions(&path, Permissions::from_mode(files::PRIVATE))?;
    files::inherit_owner(&path)?;
    Ok(listener)
}

/// Connects to what [`listen`] made.
pub fn connect(folder: &Path, name: &str) -> io::Result<UnixStream> {
    by_short_path(folder, name, UnixStream::connect)
}
