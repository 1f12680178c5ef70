//! A Cluster's control plane: what its user asks for, and the members that the hub has decided on.

use std::net::{Ipv4Addr, SocketAddrV4};

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::fields::{five_minutes, one};
use super::{Flaw, HostSource, SANDBOX_API};
use crate::{Digest, Endpoint, MachineId, Memory, Name, Reference, is_label};

/// The ports that replicas take for etcd and their tunnels, three each.
pub const REPLICA_PORTS: std::ops::Range<u16> = 12000..12540;

/// Where a control plane runs and how it is reached.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-validations" = [
    {"rule": "self.replicas % 2 == 1", "message": "replicas must be 1, 3 or 5"},
    {
        "rule": "!has(self.endpoint) || !(has(self.network) || has(self.address))",
        "message": "endpoint cannot go with network or address"
    },
]))]
pub struct ControlPlane {
    /// How many hosts run it: 1, 3 or 5.
    #[serde(default = "one")]
    #[schemars(range(min = 1, max = 5))]
    pub replicas: u32,
    /// The Network that the API address comes from. Without one, sandboxes use the built-in `sandbox-api`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub network: Option<Name>,
    /// One address of that Network to use, instead of the first free one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub address: Option<Ipv4Addr>,
    /// A load balancer or DNS name of your own that leads to the replicas, as `host:port`, instead of an address from
    /// a Network. It cannot change.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub endpoint: Option<Endpoint>,
    /// The port that each replica's API server listens on. By default it is the port of `endpoint`, or else one that
    /// no other cluster has. It cannot change.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 1024, max = 65535))]
    pub port: Option<u16>,
    /// More DNS names and IPv4 addresses for the API servers' certificates. A change restarts nothing.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 32))]
    pub certificate_names: Vec<Name>,
    /// Where its hosts come from.
    pub hosts: HostSource,
    /// The label of Hosts by whose values the replicas are spread.
    #[serde(default = "usual_zone_label")]
    #[schemars(length(max = 317))]
    pub zone_label: String,
    /// How long a replica may be dead before it is replaced; 0 for ever. A replica is dead when its agent is silent
    /// and its etcd member does not answer.
    #[serde(default = "five_minutes")]
    pub replace_after_seconds: u32,
    /// The most that each replica may take. A change reaches them one at a time.
    #[serde(default, skip_serializing_if = "Limits::is_unset")]
    pub limits: Limits,
    /// Authentication, auditing, Pod Security and more flags. A change restarts the API servers, one at a time.
    #[serde(default, skip_serializing_if = "super::ApiServer::is_plain")]
    pub api_server: super::ApiServer,
}

fn usual_zone_label() -> String {
    crate::ZONE.into()
}

/// The most that one control-plane replica may take. None is ever set below what the replica uses.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Limits {
    /// Memory, such as 4Gi; at least 512Mi. By default, its share of its host, or 4Gi in a sandbox.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub memory: Option<Memory>,
    /// Processors' worth of time. By default, its share of its host, and at least 4.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 1, max = 1024))]
    pub cpus: Option<u32>,
    /// The size at which etcd takes no more writes, from 32Mi to 16Gi; by default, 2Gi. A change restarts etcd.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub etcd_size: Option<Memory>,
}

impl Limits {
    fn is_unset(&self) -> bool {
        *self == Self::default()
    }
}

/// How much room a cluster's data takes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct EtcdStatus {
    /// The size of the largest member's database, rounded up to 8Mi.
    pub size: Memory,
    /// The size at which it takes no more writes.
    pub limit: Memory,
}

/// A replica's place in its cluster's etcd.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Member {
    /// The replica.
    pub machine: Reference<MachineId>,
    /// Where its peers reach it. This is how etcd knows it, even once its host is gone.
    pub peer: SocketAddrV4,
    /// How far it has come.
    pub stage: Stage,
    /// Whether it is about to be upgraded, or its host is drained. It then keeps its vote, but serves nothing, never leads, and counts as down.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub resting: bool,
}

/// A member is `Adding` until etcd lists it, `Learning` until it has caught up, and then `Voting`. On its way out it is
/// `Yielding` until it has given up the API address and stopped serving, and `Leaving` until etcd has removed it.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema,
)]
pub enum Stage {
    Adding,
    Learning,
    Voting,
    Yielding,
    Leaving,
}

/// Which replica runs the cluster's spoke.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct SpokeHolder {
    /// The UID of its Machine.
    pub machine: MachineId,
    /// How many times the spoke has moved. A spoke that meets a higher term stops.
    pub term: u32,
}

impl ControlPlane {
    /// What a Cluster has in its place until its template has filled it in.
    pub(super) fn blank() -> Self {
        Self {
            replicas: one(),
            network: None,
            address: None,
            endpoint: None,
            port: None,
            certificate_names: Vec::new(),
            hosts: HostSource::default(),
            zone_label: usual_zone_label(),
            replace_after_seconds: five_minutes(),
            limits: Limits::default(),
            api_server: super::ApiServer::default(),
        }
    }

    pub(super) fn is_blank(&self) -> bool {
        self.hosts == HostSource::default() && *self == Self::blank()
    }

    /// The Network of its API address, unless its endpoint is the user's own.
    pub fn api_network(&self) -> Option<Name> {
        self.endpoint
            .is_none()
            .then(|| self.network.clone().unwrap_or(Name::fixed(SANDBOX_API)))
    }

    /// The port of its API servers, if the spec decides it.
    pub fn fixed_port(&self) -> Option<u16> {
        self.port
            .or(self.endpoint.as_ref().map(|endpoint| endpoint.port))
    }

    pub(super) fn flaws(&self) -> Vec<Flaw> {
        let mut flaws = [
            self.hosts.flaws("spec.controlPlane.hosts"),
            self.api_server.flaws(),
        ]
        .concat();
        let mut refuse = |field: &str, problem: String, fix: &str| {
            flaws.push(Flaw::new(
                format!("spec.controlPlane.{field}"),
                problem,
                fix,
            ));
        };
        if self.replicas.is_multiple_of(2) {
            let problem = format!(
                "{} replicas survive no more failures than one fewer",
                self.replicas
            );
            refuse("replicas", problem, "write 1, 3 or 5");
        }
        if self
            .limits
            .etcd_size
            .is_some_and(|size| !(Memory(32 << 20)..=Memory(16 << 30)).contains(&size))
        {
            refuse(
                "limits.etcdSize",
                "is not a size that etcd can have".into(),
                "write one from 32Mi to 16Gi",
            );
        }
        if self
            .limits
            .memory
            .is_some_and(|memory| memory < Memory(512 << 20))
        {
            refuse(
                "limits.memory",
                "is too little to start".into(),
                "write at least 512Mi",
            );
        }
        if self.hosts.vm().is_some() && self.network.is_none() && self.endpoint.is_none() {
            refuse(
                "network",
                "is missing".into(),
                "name the Network that the API address is to come from",
            );
        }
        if !is_label(&self.zone_label, "") {
            refuse(
                "zoneLabel",
                "is not the key of a label".into(),
                "write one such as example.com/rack",
            );
        }
        if let Some(endpoint) = &self.endpoint {
            let is_local = |address: Ipv4Addr| address.is_loopback() || address.is_unspecified();
            if self.network.is_some() || self.address.is_some() {
                refuse(
                    "endpoint",
                    "cannot go with `network` or `address`".into(),
                    "remove one or the other",
                );
            } else if endpoint.host.as_str() == "localhost"
                || endpoint.address().is_some_and(is_local)
            {
                refuse(
                    "endpoint",
                    format!("no worker can reach {endpoint}"),
                    "write your load balancer's address",
                );
            }
        }
        if let Some(port) = self
            .fixed_port()
            .filter(|port| *port < 1024 || REPLICA_PORTS.contains(port))
        {
            let field = if self.port.is_some() {
                "port"
            } else {
                "endpoint"
            };
            let fix =
                "set `port` to another, such as 6443, and have your load balancer forward to that";
            refuse(
                field,
                format!("an API server cannot listen on port {port}"),
                fix,
            );
        }
        flaws
    }
}

/// A restore that is under way. The present data is backed up, every replica is destroyed, and a new one starts from the
/// snapshot.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct RestoreProgress {
    /// The digest of the snapshot, which the hub holds meanwhile.
    pub sha256: Digest,
    /// Its size in bytes.
    pub size: u64,
    /// When the restore was ordered.
    #[schemars(with = "String", extend("format" = "date-time"))]
    pub since: Timestamp,
    /// The replicas with a lower ordinal than this are from before it.
    pub first_ordinal: u32,
    /// The term of its spoke, which is above any in the snapshot.
    pub term: u32,
    /// Whether to go on without the hosts of earlier replicas that do not answer.
    pub abandon: bool,
    /// Whether the present data has yet to be backed up. Until then nothing is destroyed.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub saving: bool,
    /// Whether the cluster has other keys than the one that was backed up, whose credentials it must not keep.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub copy: bool,
    /// The digest of the snapshot as it was in the backup, before its revision was moved forward.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub source: Option<Digest>,
}
