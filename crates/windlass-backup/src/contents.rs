//! The record that a backup holds beside its files.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use windlass_api::objects::{Cluster, Milestone};
use windlass_api::protocol::Keyring;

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
    pub keys: Keyring,
}
