//! Backups of a cluster or of a hub, and where they are kept.
//!
//! A backup is a tar of one versioned record and some files, compressed with zstd and encrypted with age.
#![expect(
    deprecated,
    reason = "the recipient of a post-quantum key has 2,000 characters, and users put it in manifests"
)]

mod archive;
mod key;
mod shelf;

pub use archive::{Opened, SNAPSHOT, decrypt, open, seal};
use jiff::Timestamp;
pub use key::Key;
use serde::{Deserialize, Serialize};
pub use shelf::{Access, MARKER, Shelf};
use windlass_api::objects::{Cluster, Milestone};
use windlass_api::protocol::ClusterKeys;

/// The end of every backup's name.
pub const EXTENSION: &str = ".backup";

/// The record of a backup. `Hub` is what its maker wants to know of a hub.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Contents<Hub = ()> {
    /// A cluster's.
    Cluster(Box<OfCluster>),
    /// A hub's.
    Hub(Hub),
}

/// What a cluster's backup holds beside its snapshot.
#[derive(Serialize, Deserialize)]
pub struct OfCluster {
    /// When it was taken.
    pub taken: Timestamp,
    /// The Cluster as it then was.
    pub cluster: Cluster,
    /// What it ran.
    pub versions: Milestone,
    /// Its keys.
    pub keys: ClusterKeys,
}
