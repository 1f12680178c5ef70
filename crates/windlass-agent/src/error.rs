//! Why an agent cannot run, halt or leave.

use std::path::PathBuf;

/// The result of this crate's public functions.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why an agent cannot run, halt or leave.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The settings that joining a hub writes are not at this path.
    #[error("this machine is not a Windlass host: there is no {}", .0.display())]
    NotAHost(PathBuf),
    /// Another agent holds this folder.
    #[error("an agent is running in {}; stop it first", .0.display())]
    AlreadyRunning(PathBuf),
    /// The agent has fetched another binary, which its next start will try.
    #[error("ending, so as to be started again and try the hub's binary")]
    Upgrading,
    /// The kernel has refused a call.
    #[error(transparent)]
    Io(#[from] std::io::Error),
    /// A file or a process cannot be handled.
    #[error(transparent)]
    Linux(#[from] windlass_linux::Error),
    /// Any other failure, which callers only show.
    #[error(transparent)]
    Other(#[from] anyhow::Error),
}

/// An error with all its causes, for a report or the log.
pub(crate) fn describe(error: impl Into<anyhow::Error>) -> String {
    format!("{:#}", error.into())
}
