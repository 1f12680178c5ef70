//! How far a pool's nodes are in a change. It is all in one status, so that one write decides whose turn it is.

use std::collections::BTreeMap;

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::tuning::Tuning;
use crate::{Finding, MachineId, Name, Reference, ReleaseId};

/// Which tuning and release each node has, and whose turn it is to be disrupted.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct Rollout {
    /// The revision that every node is to have. Revision 0 is no tuning at all.
    pub target: u32,
    /// When that was last changed.
    #[schemars(with = "String", extend("format" = "date-time"))]
    pub target_since: Timestamp,
    /// How many revisions have been numbered.
    pub numbered: u32,
    /// The revisions that are in use.
    pub revisions: Vec<Revision>,
    /// By the Machine's UID. A node that is not listed has yet to start its kubelet.
    #[schemars(with = "BTreeMap<String, NodeProgress>")]
    pub nodes: BTreeMap<MachineId, NodeProgress>,
    /// Whether the pool has its `maxSurge` of workers beyond `replicas`, because nodes are to be drained.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub surging: bool,
    /// The ordinal from which workers were added for that. They are the ones to go afterwards.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub surge_from: Option<u32>,
    /// Why the target is given to no more nodes.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub failure: Option<Finding>,

    /// The value of the pool's `windlass.dev/retry` annotation that has been acted on.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub retried: Option<String>,
}

/// The sum of a pool's policies at one time, and its release.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Revision {
    /// Its number.
    pub number: u32,
    /// Its settings.
    #[schemars(schema_with = "super::fields::any_object")]
    pub tuning: Tuning,
    /// Its Release. Until a pool is first upgraded there is none, and each node runs its Machine's own.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub release: Option<Reference<ReleaseId>>,
}

/// One node's part in a rollout.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct NodeProgress {
    /// Its Machine's name.
    pub name: Name,
    /// The revision that it has, or goes back to.
    pub revision: u32,
    /// Whether it came back Ready with that, which shows that the revision works.
    pub vouches: bool,
    /// Present while it is being changed, or its host is drained.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub turn: Option<Turn>,
}

/// One planned disruption of one node.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Turn {
    /// The revision that it is going to. Without one, the turn is for its host's maintenance.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub to: Option<u32>,
    /// How far it is.
    pub phase: Phase,
    /// When that phase began.
    #[schemars(with = "String", extend("format" = "date-time"))]
    pub since: Timestamp,
    /// Since when it has been healthy with the new revision.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<String>", extend("format" = "date-time"))]
    pub healthy_since: Option<Timestamp>,
    /// Whether the turn has cordoned its Node.
    pub cordons: bool,
    /// How the node was when its turn came, which is how well it must come back.
    pub was: Before,
    /// Whether the cluster's add-ons were healthy then, and so must be again before the turn ends.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub addons_were_healthy: bool,
}

/// A node is `Draining` if its turn takes that, and then `Parked` for maintenance or `Applying` a revision. If that
/// fails it is `Reverting`. It is `Returning` until it takes pods again, and the add-ons have recovered.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum Phase {
    Draining,
    Parked,
    Applying,
    Reverting,
    Returning,
}

/// How a node was when its turn came. One that is `NotReady` has a kubelet that works, and a `Broken` one may not.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum Before {
    New,
    Ready,
    NotReady,
    Broken,
}

impl Rollout {
    fn numbered(&self, number: u32) -> Option<&Revision> {
        self.revisions
            .iter()
            .find(|revision| revision.number == number)
    }

    pub fn release(&self, revision: u32) -> Option<&Reference<ReleaseId>> {
        self.numbered(revision)?.release.as_ref()
    }

    pub fn tuning(&self, revision: u32) -> Tuning {
        self.numbered(revision)
            .map(|revision| revision.tuning.clone())
            .unwrap_or_default()
    }
}

impl NodeProgress {
    /// One without any tuning.
    pub fn untuned(name: Name) -> Self {
        Self {
            name,
            revision: 0,
            vouches: true,
            turn: None,
        }
    }

    /// Whether it has yet to come up with its first tuning.
    pub fn is_new(&self) -> bool {
        self.turn
            .as_ref()
            .is_some_and(|turn| turn.was == Before::New)
    }

    pub fn phase(&self) -> Option<Phase> {
        self.turn.as_ref().map(|turn| turn.phase)
    }

    /// The revision that it is to have at this moment.
    pub fn ordered_revision(&self) -> u32 {
        self.turn
            .as_ref()
            .filter(|turn| turn.phase == Phase::Applying)
            .and_then(|turn| turn.to)
            .unwrap_or(self.revision)
    }
}
