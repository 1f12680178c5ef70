//! `Restore`.

use jiff::Timestamp;
use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Cluster, Health, RestoreProgress};
use crate::{ClusterId, Digest, Meta, Reference};

/// An order to start a cluster's control plane again from a snapshot. The hub creates it for `windlass restore`, once
/// it has checked the backup and tried the snapshot. It is carried out once, and is Ready when that is done.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema, CustomResource)]
#[kube(
    group = "windlass.dev",
    version = "v1alpha1",
    kind = "Restore",
    namespaced
)]
#[kube(status = "RestoreStatus", derive = "PartialEq")]
#[kube(doc = "An order to start a cluster's control plane again from a snapshot.")]
pub struct RestoreSpec {
    /// The Cluster. The Restore is deleted with it, or once a later one has begun.
    pub cluster: Reference<ClusterId>,
    /// What the new etcd starts from.
    pub snapshot: Snapshot,
    /// When it was ordered. It counts only if that is after the cluster's last restore.
    #[schemars(with = "String", extend("format" = "date-time"))]
    pub since: Timestamp,
    /// Whether to go on without the hosts of earlier replicas that do not answer.
    pub abandon: bool,
    /// The term of the spoke in the backup. The new spoke gets a higher one.
    pub term: u32,
}

/// A snapshot of etcd that the hub holds.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Snapshot {
    /// Its digest.
    pub sha256: Digest,
    /// Its size in bytes.
    pub size: u64,
    /// Its digest as it was in the backup, before its revision was moved forward.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub source: Option<Digest>,
    /// Whether it is of a cluster with other keys, whose credentials must be cleared out of it.
    pub copy: bool,
}

/// Whether a restore is done.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct RestoreStatus {
    #[serde(flatten)]
    pub health: Health,
}

impl Restore {
    /// Its name follows from the time, so ordering it twice makes one.
    pub fn of(cluster: &Cluster, spec: RestoreSpec) -> Self {
        let time = spec.since.strftime("%Y%m%d-%H%M%S");
        let name = format!("{}-{time}-{:.4}", cluster.name(), cluster.id().short());
        let mut restore = Self::new(&name, spec);
        restore.metadata.namespace = cluster.metadata.namespace.clone();
        restore
    }

    /// Whether it has yet to begin, and no later one has.
    pub fn is_pending(&self, cluster: &Cluster) -> bool {
        self.spec.cluster.uid == cluster.id() && Some(self.spec.since) > cluster.last_restore()
    }
}

impl RestoreProgress {
    /// What the new etcd starts from.
    pub fn snapshot(&self) -> Snapshot {
        Snapshot {
            sha256: self.sha256,
            size: self.size,
            source: self.source,
            copy: self.copy,
        }
    }
}
