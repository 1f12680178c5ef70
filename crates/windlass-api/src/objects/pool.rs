//! `NodePool`.

use std::collections::BTreeMap;
use std::fmt;

use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::cluster::one;
use super::{Flaw, Health, Rollout};
use crate::{Kind, Meta, Name, Reference, Subject, is_label};

/// Leaves room for a Machine's suffix within the 63 characters of a Node's host-name label.
pub const LONGEST_OWNER_NAME: usize = 54;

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
    /// How many workers to run.
    #[serde(default = "one")]
    #[schemars(range(max = 5000))]
    pub replicas: u32,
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

pub(super) fn five_minutes() -> u32 {
    300
}

/// Where hosts come from. Exactly one field is set.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[schemars(extend("minProperties" = 1, "maxProperties" = 1))]
pub struct HostSource {
    /// Each host is a sandbox on the hub's machine.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub sandbox: Option<SandboxSource>,
    /// Each host is one that has joined, or a bare sandbox, with these labels.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub selector: Option<Selector>,
    /// Each host is a VM that the hub makes in a vCenter.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub vsphere: Option<Box<super::VsphereSource>>,
}

/// Chooses hosts by their labels.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Selector {
    /// The labels that a host must have. With none, any host will do.
    #[serde(default)]
    pub match_labels: BTreeMap<String, String>,
}

impl Selector {
    pub fn matches(&self, host: &impl Meta) -> bool {
        let labels = host.meta().labels.as_ref();
        self.match_labels
            .iter()
            .all(|(label, value)| labels.and_then(|labels| labels.get(label)) == Some(value))
    }
}

impl fmt::Display for Selector {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let pairs: Vec<_> = self
            .match_labels
            .iter()
            .map(|(label, value)| format!("{label}={value}"))
            .collect();
        write!(f, "{{{}}}", pairs.join(", "))
    }
}

/// Sandboxes have no settings.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct SandboxSource {}

/// How a pool is doing.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct NodePoolStatus {
    #[serde(flatten)]
    pub health: Health,
    /// The last spec that the hub has accepted. It stays in force while a newer one is refused.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(schema_with = "super::accepted::any_object")]
    pub accepted: Option<Box<NodePoolSpec>>,
    /// The Cluster that the pool is bound to.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cluster: Option<Reference>,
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
}

impl HostSource {
    /// Whether a VM that was made from this is to be replaced, now that its owner has `newer`.
    pub fn is_outdated_by(&self, newer: &Self) -> bool {
        self.vsphere
            .as_ref()
            .zip(newer.vsphere.as_ref())
            .is_some_and(|(old, new)| !old.makes_the_same_as(new))
    }

    pub(super) fn flaws(&self, field: &str) -> Vec<Flaw> {
        let mut flaws = Vec::from_iter(
            self.vsphere
                .iter()
                .flat_map(|it| it.flaws(&format!("{field}.vsphere"))),
        );
        let mut labels = self
            .selector
            .iter()
            .flat_map(|selector| &selector.match_labels);
        if let Some((key, value)) = labels.find(|(key, value)| !is_label(key, value)) {
            let (problem, fix) = (
                format!("no host can have the label {key:?}: {value:?}"),
                "write a label such as `role: worker`",
            );
            flaws.push(Flaw::new(
                format!("{field}.selector.matchLabels"),
                problem,
                fix,
            ));
        }
        if self.sandbox.iter().len() + self.selector.iter().len() + self.vsphere.iter().len() != 1 {
            let fix = "write `hosts: {sandbox: {}}`, `hosts: {selector: {matchLabels: {role: worker}}}` or `hosts: {vsphere: …}`";
            flaws.push(Flaw::new(field, "must name one source of hosts", fix));
        }
        flaws
    }
}

pub(super) fn owner_name_flaw(name: &Name) -> Option<Flaw> {
    (name.as_str().len() > LONGEST_OWNER_NAME || name.as_str().contains('.')).then(|| {
        Flaw::new(
            "metadata.name",
            "cannot be the start of a node's name",
            format!("use at most {LONGEST_OWNER_NAME} characters and no dots"),
        )
    })
}

impl NodePool {
    /// Where the Cluster that it names is, or will be.
    pub fn cluster_subject(&self) -> Subject {
        Subject {
            kind: Kind::Cluster,
            key: self.key().sibling(&self.spec.cluster),
        }
    }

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
        flaws
    }
}
