//! What stops an examination. A file of a dump that cannot be read does not: the report lists it.

use std::path::PathBuf;

/// Why an examination cannot go on. Each message includes its cause.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// A folder of known issues cannot be listed.
    #[error("cannot read the folder {}: {}", .0.display(), .1)]
    UnreadableFolder(PathBuf, std::io::Error),
    /// A folder of known issues holds none.
    #[error("{} has no .yaml file; put each known issue in one", .0.display())]
    EmptyFolder(PathBuf),
    /// A known issue is malformed, or fails its own samples.
    #[error("{0:#}")]
    InvalidIssue(anyhow::Error),
    /// An export is not a table with a column of cluster IDs.
    #[error("{}: {:#}", .0.display(), .1)]
    InvalidExport(PathBuf, anyhow::Error),
    /// The export of clusters has no rows.
    #[error("{}: it lists no cluster, so every policy would look stale; export them all", .0.display())]
    NoClusters(PathBuf),
    /// A live cluster does not answer as Kubernetes.
    #[error("{0:#}")]
    Unreachable(anyhow::Error),
}

/// The result of this crate's functions.
pub type Result<T, E = Error> = std::result::Result<T, E>;
