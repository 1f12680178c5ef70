//! `Machine`.

use std::collections::BTreeMap;
use std::net::Ipv4Addr;

use ipnet::Ipv4Net;
use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Health, HostSource};
use crate::values::CidrSchema;
use crate::{Name, Reference, Uid};

/// One role of one cluster, on one host. The hub writes these.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema, CustomResource)]
#[kube(
    group = "windlass.dev",
    version = "v1alpha1",
    kind = "Machine",
    namespaced
)]
#[kube(
    status = "MachineStatus",
    derive = "PartialEq",
    doc = "One role of one cluster, on one host."
)]
#[serde(rename_all = "camelCase")]
pub struct MachineSpec {
    /// The Cluster that it serves.
    pub cluster: Reference,
    /// The NodePool of a worker.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub pool: Option<Reference>,
    /// What it does.
    pub role: Role,
    /// Its place among the Machines that its owner has named.
    pub ordinal: u32,
    /// The Release that it runs. In an upgrade this changes once it has come back with the new one.
    pub release: Reference,
    /// Its processes restart when this number or its release changes, and for no other change.
    pub revision: u32,
    /// Whether a control-plane replica is started for working beside others. Once set, it stays.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub replicated: bool,
    /// A replica's settings for its API server. They change together with `revision`.
    #[serde(default, skip_serializing_if = "super::ApiServer::is_plain")]
    pub api_server: super::ApiServer,
    /// A replica's limits. Without them, it has its cluster's.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub limits: Option<super::Limits>,
    /// The outdated worker that it was made to replace. Until that goes, it is one more than its pool asks for.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub replaces: Option<Uid>,
    /// Where its host comes from.
    pub hosts: HostSource,
    /// The Host that it is bound to.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub host: Option<Name>,
    /// A worker's share of the pod range.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<CidrSchema>")]
    pub pod_cidr: Option<Ipv4Net>,
}

/// What a Machine does.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum Role {
    ControlPlane,
    Worker,
}

/// How a Machine is doing.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct MachineStatus {
    #[serde(flatten)]
    pub health: Health,
    /// Its host's address.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub address: Option<Ipv4Addr>,
    /// Whether a Machine that is being deleted has no more work on it, so that its host may go.
    pub drained: bool,
    /// Whether it is its cluster's only replica and is not ready. The store then refuses to delete it.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub only_copy: bool,
}

impl MachineSpec {
    /// The pool of a worker, or the cluster of a control-plane replica.
    pub fn owner(&self) -> &Reference {
        self.pool.as_ref().unwrap_or(&self.cluster)
    }

    /// The labels of the Machine and of its Node.
    pub fn labels(&self) -> BTreeMap<String, Name> {
        let owners = [
            ("windlass.dev/cluster", Some(&self.cluster)),
            ("windlass.dev/pool", self.pool.as_ref()),
        ];
        owners
            .into_iter()
            .filter_map(|(label, owner)| Some((label.into(), owner?.name.clone())))
            .collect()
    }
}

/// The provider ID by which a Node belongs to the Machine with this UID. A VM has that as its BIOS UUID, which is what
/// VMware's CSI driver looks it up by.
pub fn provider_id(machine: Uid, is_on_vsphere: bool) -> String {
    format!(
        "{}://{machine}",
        if is_on_vsphere { "vsphere" } else { "windlass" }
    )
}

/// The Machine that a provider ID is of.
pub fn machine_with(id: &str) -> Option<Uid> {
    let machine = id.rsplit('/').next()?.parse().ok()?;
    [false, true]
        .into_iter()
        .any(|is_on_vsphere| provider_id(machine, is_on_vsphere) == id)
        .then_some(machine)
}
