//! What can go wrong in running a control plane.

use std::path::PathBuf;
use std::time::Duration;

/// The result of this crate's functions.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a control plane cannot be started, asked or restored.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// A database that has been in use has lost the data at this path.
    #[error("its data in {} is gone, and starting empty would hide the loss", .0.display())]
    DataGone(PathBuf),
    /// The etcd member at this URL has not answered within this time.
    #[error("etcd at {0} gives no answer in {1:?}")]
    EtcdTimeout(String, Duration),
    /// The etcd member at this URL cannot be reached, for this reason.
    #[error("cannot reach etcd at {0}: {1}")]
    EtcdUnreachable(String, String),
    /// etcd has refused a call, in these words.
    #[error("{0}")]
    EtcdRefused(String),
    /// A snapshot has failed its rehearsal.
    #[error("etcd does not start from its snapshot")]
    BadSnapshot(#[source] Box<Error>),
    /// Any other failure, which callers only show.
    #[error(transparent)]
    Other(#[from] anyhow::Error),
}

macro_rules! only_shown {
    ($($source:ty),*) => {$(
        impl From<$source> for Error {
            fn from(error: $source) -> Self {
                Self::Other(error.into())
            }
        }
    )*};
}

only_shown!(std::io::Error, reqwest::Error, serde_json::Error);
only_shown!(
    windlass_linux::Error,
    windlass_pki::Error,
    windlass_release::Error
);
