//! `NodePool`.

use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::fields::{five_minutes, one, owner_name_flaw};
use super::{Autoscaled, Autoscaling, Flaw, Health, HostSource, Rollout};
use crate::{ClusterId, Meta, Name, Reference};

/// A number of like workers, and where their hosts come from.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema, CustomResource)]
#[kube(
    group = "windlass.dev",
    version = "v1alpha1",
    kind = "NodePool",
    namespaced,
    shortname = "pool"
)]
#[kube(
    status = "NodePoolStatus",
    derive = "PartialEq",
    doc = "A number of like workers in one cluster."
)]
#[kube(scale(
    spec_replicas_path = ".spec.replicas",
    status_replicas_path = ".status.replicas"
))]
#[serde(rename_all = "camelCase")]
pub struct NodePoolSpec {
    /// The Cluster, in the same namespace. The pool binds to it once and is deleted with it.
    #[schemars(extend("x-kubernetes-validations" = [{"rule": "self == oldSelf", "message": "cannot change"}]))]
    pub cluster: Name,
    /// How many workers to run. With `autoscaling` it is the size to start from, at first and whenever it changes.
    #[serde(default = "one")]
    #[schemars(range(max = 5000))]
    pub replicas: u32,
    /// Has the pool grow for pods that wait for a node, and shrink when they have gone.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub autoscaling: Option<Autoscaling>,
    /// A Release for the pool to stay on, at most three minor versions behind its cluster. Without one, it follows.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub release: Option<Name>,
    /// Where their hosts come from.
    pub hosts: HostSource,
    /// How many of them may be unavailable before a planned restart, drain or reboot must wait.
    #[serde(default = "one")]
    #[schemars(range(min = 1, max = 5000))]
    pub max_unavailable: u32,
    /// How many workers to add for as long as a change takes drains. Only for sandboxes and VMs.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(range(max = 100))]
    pub max_surge: Option<u32>,
    /// How long a worker may be dead before it is replaced; 0 for ever. A worker is dead when its agent is silent and
    /// its Node is not Ready.
    #[serde(default = "five_minutes")]
    pub replace_after_seconds: u32,
    /// After this long, a drain deletes the pods that disruption budgets hold. Without it, a drain never does.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub force_drain_after_seconds: Option<u32>,
    /// Whether the store refuses to delete the pool. By default it does, except on sandboxes of its own.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub deletion_protection: Option<bool>,
}

/// How a pool is doing.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct NodePoolStatus {
    #[serde(flatten)]
    pub health: Health,
    /// The last spec that the hub has accepted. It stays in force while a newer one is refused.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(schema_with = "super::fields::any_object")]
    pub accepted: Option<Box<NodePoolSpec>>,
    /// The Cluster that the pool is bound to.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cluster: Option<Reference<ClusterId>>,
    /// How many Machines it has.
    pub replicas: u32,
    /// How many of them are ready.
    pub ready_replicas: u32,
    /// How many Machines have been named.
    pub machines_named: u32,
    /// Whether so many workers look dead that none is being replaced.
    pub in_outage: bool,
    /// When the last such outage ended. Every grace period starts again from then.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<String>", extend("format" = "date-time"))]
    pub outage_ended: Option<jiff::Timestamp>,
    /// Present once the pool has had a policy or an upgrade, or a host of it has been drained.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rollout: Option<Rollout>,
    /// The size that `autoscaling` has come to.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub autoscaled: Option<Autoscaled>,
}

impl NodePool {
    pub fn rollout(&self) -> Option<&Rollout> {
        self.status.as_ref()?.rollout.as_ref()
    }

    pub fn is_protected(&self) -> bool {
        self.spec
            .deletion_protection
            .unwrap_or(self.spec.hosts.sandbox.is_none())
    }

    pub fn flaws(&self) -> Vec<Flaw> {
        let mut flaws = Vec::from_iter(owner_name_flaw(&self.name()));
        flaws.extend(self.spec.hosts.flaws("spec.hosts"));
        if self.spec.hosts.selector.is_some() && self.spec.max_surge.is_some_and(|surge| surge > 0)
        {
            flaws.push(Flaw::new(
                "spec.maxSurge",
                "needs hosts that Windlass makes, not a selector",
                "remove it",
            ));
        }
        if let Some(Autoscaling { min, max, .. }) = self.spec.autoscaling
            && min > max
        {
            let problem = format!("{min} is more than `max`, which is {max}");
            flaws.push(Flaw::new(
                "spec.autoscaling.min",
                problem,
                "lower it, or raise `max`",
            ));
        }
        flaws
    }
}
