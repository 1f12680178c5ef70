//! What hub and spoke say to each other about a pool that follows its pods.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use crate::objects::Resources;
use crate::tuning::Taint;
use crate::{MachineId, Name};

/// A pool that follows its pods, as the spoke must know it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct ScalingOrder {
    /// The pool's name.
    pub name: Name,
    /// How many workers it is to have now.
    pub size: u32,
    /// The fewest that it may have.
    pub min: u32,
    /// The most that it may have.
    pub max: u32,
    /// The workers that are counted in `size`, the oldest first.
    pub workers: Vec<MachineId>,
    /// Those of them that have yet to do any work.
    pub starting: BTreeSet<MachineId>,
    /// Those that are to get no new pods.
    pub closing: BTreeSet<MachineId>,
    /// What a new node would be like.
    pub shape: NodeShape,
}

/// What a node that does not exist yet would be like.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct NodeShape {
    /// Its labels.
    pub labels: BTreeMap<String, String>,
    /// The zones, in one of which it would be.
    pub zones: Vec<Name>,
    /// Its taints.
    pub taints: Vec<Taint>,
    /// The keys of the taints that it would have only at first.
    pub startup_taints: BTreeSet<String>,
    /// What it would have for pods.
    pub allocatable: Resources,
}

/// What the spoke finds of the pools that follow their pods.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct ScalingReport {
    /// By the pool's UID.
    pub pools: BTreeMap<crate::PoolId, PoolNeeds>,
    /// Why a few of the pods that wait would fit on no new node.
    pub misfits: Vec<String>,
}

/// What the pods of a cluster need of one pool.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct PoolNeeds {
    /// The size that it was judged at. At any other, the rest is out of date.
    pub size: u32,
    /// How many more workers would be used.
    pub more: u32,
    /// A few of the pods that only its `max` keeps from a node.
    pub beyond_max: Vec<String>,
    /// Whether each worker is needed.
    pub workers: BTreeMap<MachineId, Need>,
    /// What its newest node has for pods.
    pub allocatable: Option<Resources>,
    /// The labels that all its nodes have.
    pub labels: BTreeMap<String, String>,
}

/// Whether a worker is needed.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Need {
    /// It is, for this reason.
    Needed(String),
    /// Its pods could all go elsewhere.
    Unneeded,
    /// That still holds, now that it has been closed to new pods.
    Closed,
}
