//! `Machine`.

use std::collections::BTreeMap;
use std::net::Ipv4Addr;

use jiff::Timestamp;
use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Health, HostSource};
use crate::{ClusterId, Code, MachineId, Name, PoolId, Reference, ReleaseId};

/// The label of a Machine and of its Node that names its Cluster.
pub const CLUSTER_LABEL: &str = "windlass.dev/cluster";
/// The same for a worker's NodePool.
pub const POOL_LABEL: &str = "windlass.dev/pool";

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
    pub cluster: Reference<ClusterId>,
    /// The NodePool of a worker.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub pool: Option<Reference<PoolId>>,
    /// What it does.
    pub role: Role,
    /// Its place among the Machines that its owner has named.
    pub ordinal: u32,
    /// The Release that it runs. In an upgrade this changes once it has come back with the new one.
    pub release: Reference<ReleaseId>,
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
    pub replaces: Option<MachineId>,
    /// Where its host comes from.
    pub hosts: HostSource,
    /// The Host that it is bound to.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub host: Option<Name>,
    /// A worker's share of the pod range; with two IP families, one of each, with a comma between them.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub pod_cidr: Option<crate::Cidrs>,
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
    /// What keeps it from working, and since when. Replacements and reverts are timed from this.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub fault: Option<Fault>,
    /// Whether it has ever done its work.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub has_served: bool,
    /// Whether it is out of service for its host's maintenance, or on its way out or back.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub in_maintenance: bool,
    /// When that maintenance ended, while it is on its way back.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<String>")]
    pub returning_since: Option<Timestamp>,
}

/// The first link that is broken between a Machine's host and its work.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Fault {
    /// Which link.
    pub kind: FaultKind,
    /// When the hub first saw it broken.
    #[schemars(with = "String", extend("format" = "date-time"))]
    pub since: Timestamp,
}

/// No host is free (`Unplaced`); both hub and cluster have lost it (`Dead`); its agent cannot do its work; a process is
/// `Failing`, `Starting` or `Unhealthy`; its Node is `Unregistered`, `NotReady` or `Unreachable`; or it is
/// `Unusable`, because pods cannot start or talk on it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum FaultKind {
    Unplaced,
    Dead,
    AgentError,
    Failing,
    Starting,
    Unhealthy,
    Unregistered,
    NotReady,
    Unreachable,
    Unusable,
}

impl FaultKind {
    /// The kind of fault for which a check of a Machine's health gives this code.
    pub fn of(code: Code) -> Option<Self> {
        Some(match code {
            Code::TooFewHosts | Code::MemoryShort => Self::Unplaced,
            Code::NodeDead | Code::ReplicaDead => Self::Dead,
            Code::AgentError => Self::AgentError,
            Code::ComponentFailing => Self::Failing,
            Code::ComponentStarting | Code::ComponentRestarting => Self::Starting,
            Code::ComponentUnhealthy | Code::ComponentHung => Self::Unhealthy,
            Code::NodeNotRegistered => Self::Unregistered,
            Code::NodeNotReady => Self::NotReady,
            Code::KubeletUnreachable => Self::Unreachable,
            Code::RuntimeBroken
            | Code::PodsCannotStart
            | Code::PodAddressesExhausted
            | Code::HostUnreachable
            | Code::PodNetworkBroken
            | Code::TrafficBlocked
            | Code::RouteOverridden
            | Code::MtuMismatch
            | Code::ServicesUnreachable => Self::Unusable,
            _ => return None,
        })
    }
}

impl Fault {
    /// Whether it has lasted longer than it does on a sound Machine that is starting.
    pub fn is_overdue(self, now: Timestamp) -> bool {
        let seconds = match self.kind {
            FaultKind::Unplaced | FaultKind::Dead | FaultKind::AgentError => 0,
            FaultKind::Unusable => 45,
            FaultKind::Failing => 20,
            FaultKind::Unreachable => 60,
            _ => 120,
        };
        now.duration_since(self.since).as_secs() >= seconds
    }
}

impl Machine {
    pub fn has_served(&self) -> bool {
        self.status.as_ref().is_some_and(|status| status.has_served)
    }

    pub fn is_in_maintenance(&self) -> bool {
        self.status
            .as_ref()
            .is_some_and(|status| status.in_maintenance)
    }

    /// Its stored fault, if that is of this kind.
    pub fn fault(&self, kind: FaultKind) -> Option<Fault> {
        self.status
            .as_ref()?
            .fault
            .filter(|fault| fault.kind == kind)
    }
}

impl MachineSpec {
    /// The pool of a worker, or the cluster of a control-plane replica.
    pub fn owner(&self) -> Reference {
        match &self.pool {
            Some(pool) => pool.untyped(),
            None => self.cluster.untyped(),
        }
    }

    /// The labels of the Machine and of its Node.
    pub fn labels(&self) -> BTreeMap<String, Name> {
        let mut labels = BTreeMap::from([(CLUSTER_LABEL.into(), self.cluster.name.clone())]);
        if let Some(pool) = &self.pool {
            labels.insert(POOL_LABEL.into(), pool.name.clone());
        }
        labels
    }
}
