//! `NodePool`.

use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Flaw, Health, cluster::one};
use crate::{Meta, Name, Reference};

/// Leaves room for a Machine's suffix within the 63 characters of a Node's host-name label.
pub const LONGEST_OWNER_NAME: usize = 54;

/// A number of like workers, and where their hosts come from.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema, CustomResource)]
#[kube(group = "windlass.dev", version = "v1alpha1", kind = "NodePool", namespaced, shortname = "pool")]
#[kube(status = "NodePoolStatus", derive = "PartialEq", doc = "A number of like workers in one cluster.")]
#[kube(scale(spec_replicas_path = ".spec.replicas", status_replicas_path = ".status.replicas"))]
pub struct NodePoolSpec {
    /// The Cluster, in the same namespace. The pool binds to it once and is deleted with it.
    #[schemars(extend("x-kubernetes-validations" = [{"rule": "self == oldSelf", "message": "cannot change"}]))]
    pub cluster: Name,
    /// How many workers to run.
    #[serde(default = "one")]
    #[schemars(range(max = 5000))]
    pub replicas: u32,
    /// Where their hosts come from.
    pub hosts: HostSource,
}

/// Where hosts come from. Exactly one field is set.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[schemars(extend("minProperties" = 1, "maxProperties" = 1))]
pub struct HostSource {
    /// Each host is a sandbox on the hub's machine.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub sandbox: Option<SandboxSource>,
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
    /// The Cluster that the pool is bound to.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cluster: Option<Reference>,
    /// How many Machines it has.
    pub replicas: u32,
    /// How many of them are ready.
    pub ready_replicas: u32,
    /// How many Machines have been named.
    pub machines_named: u32,
}

impl HostSource {
    pub(super) fn flaw(&self, field: &str) -> Option<Flaw> {
        self.sandbox.is_none().then(|| Flaw::new(field, "names no source of hosts", "write `hosts: {sandbox: {}}`"))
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
    pub fn flaws(&self) -> Vec<Flaw> {
        owner_name_flaw(&self.name()).into_iter().chain(self.spec.hosts.flaw("spec.hosts")).collect()
    }
}
