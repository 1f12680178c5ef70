//! A NodePool that follows its pods: what its user asks for, and the size that the hub has decided on.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{HostSource, NodePool};
use crate::{Architecture, MachineId};

/// Amounts by the name of a resource. Each is in thousandths of its unit, so that `cpu` is a whole number too.
pub type Resources = BTreeMap<String, u64>;

/// The sizes between which a pool follows its pods.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Autoscaling {
    /// The fewest workers.
    #[serde(default)]
    #[schemars(range(max = 5000))]
    pub min: u32,
    /// The most workers.
    #[schemars(range(min = 1, max = 5000))]
    pub max: u32,
    /// How long a worker must be unneeded before it goes; by default, 600, or 30 for sandboxes.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub scale_down_after_seconds: Option<u32>,
}

/// What the hub has decided for a pool that follows its pods.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct Autoscaled {
    /// How many workers it is to have.
    pub size: u32,
    /// The `spec.replicas` that this size started from.
    pub from_replicas: u32,
    /// Since when each worker that is not needed has been so.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    #[schemars(with = "BTreeMap<String, String>")]
    pub unneeded: BTreeMap<MachineId, Timestamp>,
    /// Those of them that are to get no new pods.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    #[schemars(with = "Vec<String>")]
    pub closing: BTreeSet<MachineId>,
    /// The workers that are no longer counted in `size`, and are to be deleted.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    #[schemars(with = "Vec<String>")]
    pub leaving: BTreeSet<MachineId>,
    /// How large a new node would be.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub node_size: Option<NodeSize>,
}

/// What a pool's newest node has had for pods. Until there has been one, it is an estimate.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct NodeSize {
    /// Its allocatable resources, in thousandths.
    pub allocatable: Resources,
    /// The labels that it has shared with all the pool's other nodes, such as a storage driver's.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub labels: BTreeMap<String, String>,
    /// Its Machine's ordinal. An older node says nothing of what a new one would be like.
    #[serde(default)]
    pub ordinal: u32,
    /// Its processors' architecture.
    pub architecture: Architecture,
    /// The pool's `hosts` at the time.
    #[schemars(schema_with = "super::fields::any_object")]
    pub hosts: HostSource,
    /// The revision of the pool's policies at the time.
    pub revision: u32,
}

impl NodePool {
    /// How many workers it is to have, without those that a rollout adds.
    pub fn size(&self) -> u32 {
        let replicas = self.spec.replicas;
        let Some(Autoscaling { min, max, .. }) = self.spec.autoscaling else {
            return replicas;
        };
        let decided = self.autoscaled().filter(|it| it.from_replicas == replicas);
        decided.map_or(replicas, |it| it.size).max(min).min(max)
    }

    pub fn autoscaled(&self) -> Option<&Autoscaled> {
        self.status.as_ref()?.autoscaled.as_ref()
    }

    /// How long a worker must be unneeded before it goes. A sandbox is back within seconds.
    pub fn scale_down_after_seconds(&self) -> u32 {
        let usual = if self.spec.hosts.is_sandbox() {
            30
        } else {
            600
        };
        let asked = self.spec.autoscaling;
        asked
            .and_then(|asked| asked.scale_down_after_seconds)
            .unwrap_or(usual)
    }
}
