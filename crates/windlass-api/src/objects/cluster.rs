//! `Cluster`.

use std::net::{Ipv4Addr, SocketAddrV4};

use ipnet::Ipv4Net;
use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Flaw, Health, HostSource, network::cidr_flaw, pool::owner_name_flaw};
use crate::{AddressRange, Digest, Memory, Meta, Name, Reference, values::CidrSchema};

/// The port on which every cluster's API address answers.
pub const API_PORT: u16 = 6443;
/// The size of each node's share of the pod range.
pub const NODE_PREFIX: u8 = 24;

/// A Kubernetes cluster: a release, a control plane, and pod and service ranges. NodePools give it workers.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema, CustomResource)]
#[kube(group = "windlass.dev", version = "v1alpha1", kind = "Cluster", namespaced)]
#[kube(status = "ClusterStatus", derive = "PartialEq", doc = "A Kubernetes cluster.")]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-validations" = [{
    "rule": "!cidr(self.podCidrs[0]).containsIP(cidr(self.serviceCidrs[0]).ip()) && !cidr(self.serviceCidrs[0]).containsIP(cidr(self.podCidrs[0]).ip())",
    "message": "podCidrs and serviceCidrs must not overlap"
}]))]
pub struct ClusterSpec {
    /// The name of the Release to run. `windlass release list` shows the choices.
    pub release: Name,
    /// Where the control plane runs and how it is reached.
    pub control_plane: ControlPlane,
    /// The range for pods; each node takes a /24 of it. It cannot change.
    #[serde(default = "default_pod_cidrs")]
    #[schemars(with = "Vec<CidrSchema>", length(min = 1, max = 1))]
    #[schemars(extend("x-kubernetes-validations" = [{"rule": "self == oldSelf", "message": "cannot change"}]))]
    pub pod_cidrs: [Ipv4Net; 1],
    /// The range for Services. It cannot change.
    #[serde(default = "default_service_cidrs")]
    #[schemars(with = "Vec<CidrSchema>", length(min = 1, max = 1))]
    #[schemars(extend("x-kubernetes-validations" = [{"rule": "self == oldSelf", "message": "cannot change"}]))]
    pub service_cidrs: [Ipv4Net; 1],
    /// The pod network: `builtin`, or `none` to bring your own. It cannot change.
    #[serde(default)]
    #[schemars(extend("x-kubernetes-validations" = [{"rule": "self == oldSelf", "message": "cannot change"}]))]
    pub cni: Cni,
    /// Whether workers run kube-proxy. Turn it off for a pod network that replaces it. It cannot change.
    #[serde(default = "yes")]
    #[schemars(extend("x-kubernetes-validations" = [{"rule": "self == oldSelf", "message": "cannot change"}]))]
    pub kube_proxy: bool,
    /// Whether the store refuses to delete the cluster. By default it does for hosts from a selector.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub deletion_protection: Option<bool>,
}

/// Who provides the pod network.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Cni {
    #[default]
    Builtin,
    None,
}

pub(crate) fn yes() -> bool {
    true
}

fn default_pod_cidrs() -> [Ipv4Net; 1] {
    [Ipv4Net::new_assert(Ipv4Addr::new(10, 244, 0, 0), 16)]
}

fn default_service_cidrs() -> [Ipv4Net; 1] {
    [Ipv4Net::new_assert(Ipv4Addr::new(10, 96, 0, 0), 16)]
}

pub(super) fn one() -> u32 {
    1
}

/// Where a control plane runs and how it is reached.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ControlPlane {
    /// How many hosts run it.
    #[serde(default = "one")]
    #[schemars(range(min = 1, max = 1))]
    pub replicas: u32,
    /// The Network that the API address comes from. Without one, sandboxes use the built-in `sandbox-api`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub network: Option<Name>,
    /// One address of that Network to use, instead of the first free one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub address: Option<Ipv4Addr>,
    /// Where its hosts come from.
    pub hosts: HostSource,
    /// The most that each replica may take of its host. A change restarts nothing.
    #[serde(default)]
    pub limits: Limits,
}

/// The most that one control-plane replica may take of its host.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Limits {
    /// Memory, such as 4Gi; at least 512Mi.
    pub memory: Memory,
    /// Processors' worth of time.
    #[schemars(range(min = 1, max = 1024))]
    pub cpus: u32,
}

impl Default for Limits {
    fn default() -> Self {
        Self { memory: Memory(4 << 30), cpus: 4 }
    }
}

/// What the hub has decided for a cluster, and how it is doing.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct ClusterStatus {
    #[serde(flatten)]
    pub health: Health,
    /// The Release that the cluster is bound to.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub release: Option<Reference>,
    /// The address and port of its API.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub endpoint: Option<SocketAddrV4>,
    /// The port that its API servers listen on, to which the endpoint forwards.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub api_port: Option<u16>,
    /// Whether its API has ever served. From then on neither its keys nor its database are made afresh.
    pub founded: bool,
    /// How many control-plane Machines have been named.
    pub machines_named: u32,
    /// How many workers its pools ask for.
    pub workers: u32,
    /// How many of them are ready.
    pub ready_workers: u32,
    /// The archives from `windlass image load`, oldest first.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub images: Vec<LoadedImage>,
}

/// An image archive that the hub holds for a cluster's nodes.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct LoadedImage {
    /// The archive's digest.
    pub sha256: Digest,
    /// The archive's size in bytes.
    pub size: u64,
    /// The names of the images in it.
    pub names: Vec<String>,
}

impl ClusterSpec {
    pub fn pod_cidr(&self) -> Ipv4Net {
        self.pod_cidrs[0]
    }

    pub fn service_cidr(&self) -> Ipv4Net {
        self.service_cidrs[0]
    }
}

impl Cluster {
    pub fn flaws(&self) -> Vec<Flaw> {
        let (pods, services) = (self.spec.pod_cidr(), self.spec.service_cidr());
        let mut flaws = Vec::from_iter(owner_name_flaw(&self.name()));
        flaws.extend(cidr_flaw("spec.podCidrs[0]", pods, 8..=NODE_PREFIX));
        flaws.extend(cidr_flaw("spec.serviceCidrs[0]", services, 12..=28));
        if AddressRange::from(pods).overlaps(services.into()) {
            let edited = if self.spec.service_cidrs == default_service_cidrs() { "pod" } else { "service" };
            flaws.push(Flaw::new(
                format!("spec.{edited}Cidrs[0]"),
                format!("the pod range {pods} overlaps the service range {services}"),
                "choose separate ranges, such as 10.244.0.0/16 and 10.96.0.0/16",
            ));
        }
        if self.spec.control_plane.limits.memory < Memory(512 << 20) {
            flaws.push(Flaw::new("spec.controlPlane.limits.memory", "is too little to start", "write at least 512Mi"));
        }
        if !self.spec.kube_proxy && self.spec.cni == Cni::Builtin {
            flaws.push(Flaw::new(
                "spec.kubeProxy",
                "the built-in pod network needs kube-proxy",
                "also write `cni: none`",
            ));
        }
        flaws.extend(self.spec.control_plane.hosts.flaw("spec.controlPlane.hosts"));
        flaws
    }

    /// Where its pod or service range would hide `hosts`, the network that its machines are on.
    pub fn clash_with(&self, hosts: Ipv4Net) -> Option<Flaw> {
        [("spec.podCidrs[0]", self.spec.pod_cidr()), ("spec.serviceCidrs[0]", self.spec.service_cidr())]
            .into_iter()
            .find(|(_, range)| AddressRange::from(*range).overlaps(hosts.into()))
            .map(|(field, range)| {
                Flaw::new(field, format!("{range} overlaps the hosts' network {hosts}"), "choose a range outside it")
            })
    }
}
