//! Why a hub stops, or does not start.

use std::path::PathBuf;
use std::time::Duration;

/// Why a hub stops, or does not start.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// Another hub has locked this folder.
    #[error("a hub is already running in {}", .0.display())]
    AlreadyRunning(PathBuf),
    /// Its Lease is no longer its own.
    #[error("the hub's Lease has been taken or deleted")]
    LeaseLost,
    /// The store has taken no renewal of its Lease for this long.
    #[error("the hub's Lease could not be renewed for {0:?}")]
    LeaseNotRenewed(Duration),
    /// It may no longer be the active one of several hubs, for this reason.
    #[error("{0}, so this one gives up the Lease")]
    Unfit(&'static str),
    /// Any other failure, with its context.
    #[error(transparent)]
    Other(#[from] anyhow::Error),
}

/// The result of running a hub.
pub type Result<T> = std::result::Result<T, Error>;
