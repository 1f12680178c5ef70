//! What a host tells the hub.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::{
    AddonReport, Attempt, BuiltIns, Component, Crash, NapState, Obstacle, ScalingReport, Trouble,
};
use crate::objects::{Inventory, ServiceReference};
use crate::{
    AddonId, Addresses, BackupId, ClaimId, Digest, Family, Mac, MachineId, Name, ReleaseId,
    ServiceId, Version,
};

/// What an agent sees. It holds no counter or clock, so it changes only when something happens.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Report {
    /// What the host has.
    pub inventory: Inventory,
    /// By the Machine's UID. A map sets room aside for eleven values, so they are boxed.
    pub machines: BTreeMap<MachineId, Box<MachineReport>>,
    /// The orders to wipe that have been carried out.
    #[serde(default)]
    pub wiped: BTreeSet<MachineId>,
    /// What came of each order to probe, by the claim's UID.
    #[serde(default)]
    pub probed: BTreeMap<ClaimId, Probed>,
    /// The fullest disk that Windlass uses, while little of it is free.
    #[serde(default, rename = "lowDisk")]
    pub low_disk: Option<Disk>,
    /// What has come of the order to become another binary.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub upgraded: Option<(super::AgentOrder, Result<(), String>)>,
    /// By how many minutes the host's clock is ahead of the hub's, if it is off by one or more.
    #[serde(default, rename = "minutesAhead")]
    pub minutes_ahead: Option<i64>,
}

/// A file system.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Disk {
    /// A folder on it.
    pub folder: String,
    /// Its free bytes, rounded down to one digit.
    pub free: u64,
    /// Its size in bytes.
    pub size: u64,
}

impl Disk {
    /// With fewer free bytes than this, a disk counts as full.
    pub const FULL: u64 = 200_000_000;
    /// With fewer than this, no upgrade begins.
    pub const LOW: u64 = 2_000_000_000;
}

impl std::fmt::Display for Disk {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(
            f,
            "{} MB of {} MB free on the disk of {}",
            self.free / 1_000_000,
            self.size / 1_000_000,
            self.folder
        )
    }
}

/// What one replica has found that would make an upgrade fail.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Survey {
    /// etcd's alarms.
    pub alarms: Vec<String>,
    /// The aggregated APIs that do not answer.
    pub unavailable_apis: Vec<String>,
    /// The webhooks that refuse requests because nothing serves them.
    pub unserved_webhooks: Vec<String>,
    /// The APIs that this replica has been asked for and a later version removes, with that version.
    pub expiring_apis: BTreeMap<String, Version>,
    /// By Node, the pods that a drain would delete and nothing would make again.
    pub bare_pods: BTreeMap<Name, Vec<String>>,
    /// By Node, the pods that Kubernetes never evicts, because several budgets cover them.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub overguarded: BTreeMap<Name, Vec<String>>,
}

/// How one Machine is doing.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct MachineReport {
    /// What the agent last tried and could not do.
    pub error: Option<String>,
    /// The processes that have been started.
    pub components: BTreeMap<Component, ProcessState>,
    /// Whether the API server, or the kubelet, passes its health check.
    pub serving: bool,
    /// The users' images that a worker has imported.
    pub images: BTreeSet<Digest>,
    /// Those that containerd has refused, each with its reason. They do not keep the worker from being ready.
    pub refused_images: BTreeMap<Digest, String>,
    /// Why the health check fails, while it does.
    pub unhealthy: Option<String>,
    /// What the spoke sees, while it can see.
    pub spoke: Option<SpokeReport>,
    /// The revision for which its processes have been started.
    pub revision: Option<u32>,
    /// The generation of keys that it has.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub keys: Option<crate::objects::KeyGeneration>,
    /// What a replica knows of those.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub keyring: Option<super::KeyringReport>,
    /// Whether a replica holds the API address under its Lease.
    pub holds_api_address: bool,
    /// Whether a replica that is on its way out has stopped serving.
    pub has_yielded: bool,
    /// What keeps it from its part in holding an address.
    pub address_trouble: Option<String>,
    /// From the go-between of an adoption: what etcd says of each member, or why it cannot be used.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub membership: Option<Result<BTreeMap<MachineId, MemberReport>, String>>,
    /// From the same, while the endpoint is to be moved.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub endpoint: Option<super::EndpointSurvey>,
    /// The last order about what kubeadm runs that a worker has carried out.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub custody: Option<super::Custody>,
    /// Whether a kubelet that has just taken a node over, or new keys, has yet to find its pods ready again.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub probes_pods: bool,
    /// Whether a replica is about to stop its API server, and waits for traffic to go elsewhere.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub steps_aside: bool,
    /// Whether a worker's kube-proxy has yet to write its first rules, so that it would refuse Services' traffic.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub lacks_service_rules: bool,
    /// How it stands with its routers, if it has any.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub routing: Option<Routing>,
    /// The Services' addresses that a worker has held for longer than a dead one's last report stands.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub long_held: BTreeSet<std::net::IpAddr>,
    /// The claims that a worker has been told to release, and has let go of.
    pub released: BTreeSet<ClaimId>,
    /// Why a worker cannot reach its cluster's endpoint, while it cannot.
    pub api_trouble: Option<String>,
    /// The attempt at a tuning that a worker has carried out, and whether all of it read back as it was set.
    pub tuned: Option<(Attempt, Result<(), String>)>,
    /// The settings that something else has changed, and the agent has put back, since the tuning last changed.
    pub mended: BTreeSet<String>,
    /// Why a worker cannot get the logins to its registries.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub login_trouble: Option<String>,
    /// What differs from its tuning, and cannot be put back.
    pub drift: Option<String>,
    /// The UID of the Release from which all of a replica's processes have been started.
    pub release: Option<ReleaseId>,
    /// The UID of the Release on which its API server has last served. It starts none of an older version.
    pub served: Option<ReleaseId>,
    /// Whether each Release that was ordered is at hand, by its UID. One that is on its way is not listed.
    pub staged: BTreeMap<ReleaseId, Result<(), String>>,
    /// What a replica finds while a survey is ordered, or why it cannot look.
    pub survey: Option<Result<Survey, String>>,
    /// The limits that a replica has in force.
    pub limits: Option<super::Allowance>,
    /// Why those are not the ones that were ordered.
    pub limits_held: Option<String>,
    /// How much room a replica's etcd takes.
    pub etcd: Option<EtcdReport>,
    /// Why each Backup that is ordered has last failed, by its UID.
    pub failed_backups: BTreeMap<BackupId, String>,
    /// Whether a replica that was to be backed up has no data.
    pub lacks_data: bool,
    /// Whether its API server was started by an older Windlass, and so does not refuse what has been revoked.
    pub ignores_revocations: bool,
    /// Whether a worker keeps another release or tuning than was ordered, because it has not been drained.
    pub needs_drain: bool,
    /// What keeps files from being written in its folders. It would make all else fail in words of its own.
    pub storage: Option<Trouble>,
    /// A process that is alive and does not answer.
    pub hung: Option<Trouble>,
    /// The first of its own checks that fails: of a replica's etcd, or of a worker's runtime and network.
    pub trouble: Option<Trouble>,
    /// Why a worker's pods cannot resolve names, while they cannot.
    pub dns: Option<Trouble>,
    /// What is wrong with the path from a worker's pods to those of each neighbour that it tries. Absent until its own
    /// probe has had time to answer theirs.
    pub paths: Option<BTreeMap<MachineId, Option<Trouble>>>,
    /// Where the workers are on several segments: the lowest address of one on its own.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub segment: Option<std::net::Ipv4Addr>,
    /// How its API server or kubelet has last ended, until that serves again.
    pub last_end: Option<String>,
    /// Whether no user has called a replica's API server for as long as it was told.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub is_idle: bool,
    /// The order to sleep that it has, by when that was given, and what has come of it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub nap: Option<(jiff::Timestamp, NapState)>,
}

/// How a Machine stands with its routers.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Routing {
    /// Each session that is down, with its peer and the reason.
    pub down: Vec<String>,
    /// Each peer whose session still has earlier settings.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub outdated: Vec<std::net::IpAddr>,
    /// Whether it has no session for one of its Networks.
    pub is_unheard: bool,
    /// Whether routers may be sending it traffic.
    pub draws_traffic: bool,
}

impl Routing {
    /// Notes that one of its Networks has no router for the host at `own`.
    pub fn lacks_peers(&mut self, own: std::net::Ipv4Addr) {
        self.down
            .push(format!("no peer has {own} among its `hosts`"));
        self.is_unheard = true;
    }
}

/// How much room one member of etcd takes.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct EtcdReport {
    /// The size of its database, rounded up so that it seldom changes.
    pub size: crate::Memory,
    /// Whether etcd refuses writes for want of room.
    pub is_full: bool,
}

/// What has come of trying a pod on a node.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum PodTrial {
    /// Nothing yet, for this reason.
    Running(String),
    /// It has started, and has reached the API through its Service.
    Passed,
    /// It has not, for this reason.
    Failed(String),
}

/// How a supervised process is doing.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum ProcessState {
    /// It runs.
    Running,
    /// It has ended, and has not stayed up since.
    Failing {
        /// How it ended.
        exit: String,
        /// What it has logged about that, the most telling line first.
        log: Vec<String>,
        /// The cause, if it is one that has a fix of its own.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        crash: Option<Crash>,
    },
}

/// What a spoke sees inside its cluster.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct SpokeReport {
    /// The Node of each worker that the spoke has been told of, by its Machine's UID.
    pub nodes: BTreeMap<MachineId, NodeState>,
    /// What is wrong with each built-in add-on; nothing, for a healthy one.
    pub addons: BTreeMap<Name, Vec<String>>,
    /// The images that those were judged with.
    pub built_ins: Option<BuiltIns>,
    /// How each of the user's add-ons is doing, by its UID.
    pub user_addons: BTreeMap<AddonId, AddonReport>,
    /// What has come of each preview that is ordered.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub previews: BTreeMap<crate::Uid, super::Preview>,
    /// Each trial of a pod that is ordered, by the UID of its Node's Machine.
    pub pod_trials: BTreeMap<MachineId, (jiff::Timestamp, PodTrial)>,
    /// The Nodes that someone else than Windlass has cordoned.
    pub cordoned: BTreeSet<MachineId>,
    /// The Nodes that are labelled to take no traffic from load balancers.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub not_balanced: BTreeSet<MachineId>,
    /// The restore after which it has cleared up, by when that was ordered; or why it cannot.
    pub cleared: Option<Result<jiff::Timestamp, String>>,
    /// What has come of its order in a rotation of keys.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rotation: Option<(super::RotationOrder, Result<super::Leftovers, String>)>,
    /// The Nodes whose kubelets evict pods for want of disk space.
    pub pressed: BTreeSet<MachineId>,
    /// The Nodes that are not Ready, whatever has been ordered for them.
    pub down: BTreeSet<MachineId>,
    /// For each Node, the volumes whose data is on it.
    pub local_volumes: BTreeMap<MachineId, Vec<String>>,
    /// The Nodes that Windlass made, of Machines that the spoke has not been told of.
    pub strays: Vec<String>,
    /// Of the Nodes whose kubelets may be kubeadm's, those that no longer exist.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub gone_nodes: BTreeSet<Name>,
    /// Whether the cluster has any NetworkPolicy.
    pub has_network_policies: bool,
    /// Whether a Service waits for an address, although Windlass is to give none.
    pub has_unserved_services: bool,
    /// The term in which it works.
    pub term: u32,
    /// What etcd says of each member, by its Machine's UID; nothing while that is not known.
    pub members: BTreeMap<MachineId, MemberReport>,
    /// Every Service that asks for an address, by its UID, once they have been listed.
    pub services: Option<BTreeMap<ServiceId, ServiceReport>>,
    /// Each Node that has the marks that were ordered.
    pub marked: BTreeMap<MachineId, Marked>,
    /// For each Node, the pods on it that a disruption budget would not let go now.
    pub guarded: BTreeMap<MachineId, Vec<String>>,
    /// What holds up each built-in add-on, if that is known.
    pub obstacles: BTreeMap<Name, Obstacle>,
    /// The same for the user's add-ons, by their UIDs.
    pub user_obstacles: BTreeMap<AddonId, Obstacle>,
    /// What keeps a new pod from being admitted, created or scheduled.
    pub trouble: Option<Trouble>,
    /// What closes each Ready Node to ordinary pods, while all of them are closed.
    pub closed: Vec<String>,
    /// The Nodes on which a pod has been tried, and has not started.
    pub unfit: BTreeMap<MachineId, Trouble>,
    /// What the pods need of the pools that follow them.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub scaling: Option<ScalingReport>,
}

/// What is on a Node that has the marks that were ordered.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(from = "(u32, bool)", into = "(u32, bool)")]
pub struct Marked {
    /// The revision of the tuning that they are from.
    pub revision: u32,
    /// Whether a drain's cordon is on it.
    pub is_cordoned: bool,
}

impl From<(u32, bool)> for Marked {
    fn from((revision, is_cordoned): (u32, bool)) -> Self {
        Self {
            revision,
            is_cordoned,
        }
    }
}

impl From<Marked> for (u32, bool) {
    fn from(marked: Marked) -> Self {
        (marked.revision, marked.is_cordoned)
    }
}

/// How a Node is doing.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum NodeState {
    /// No Node has this Machine's provider ID.
    Absent,
    /// It is not Ready, for this reason.
    NotReady(String),
    /// It is not Ready because it has no pod network, and this is what its kubelet says.
    NoPodNetwork(String),
    /// It is Ready, but the API server cannot reach its kubelet, for this reason.
    Unreachable(String),
    /// It is Ready, and the API server reaches its kubelet.
    Ready,
    /// It is cordoned, and these pods and volumes are still on it.
    Draining(Vec<String>),
    /// The order to drain it has been carried out.
    Drained,
    /// The order to remove it has been carried out.
    Removed,
}

/// What came of asking the segment for an address.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Probed {
    /// Nothing answers.
    Free,
    /// This answers.
    Answered(Mac),
    /// The host cannot ask, for this reason.
    Failed(String),
}

/// What etcd says of one replica.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct MemberReport {
    /// What it is to etcd.
    pub standing: Standing,
    /// Whether it is etcd's leader.
    #[serde(default)]
    pub leads: bool,
    /// Why a voter cannot answer a read that takes a quorum.
    pub unhealthy: Option<String>,
    /// Why the change that was ordered for it has not been made.
    pub held: Option<String>,
}

/// What a replica is to etcd.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Standing {
    /// Nothing.
    Absent,
    /// A member without a vote.
    Learner,
    /// A full member.
    Voter,
    /// The order to remove it has been carried out.
    Removed,
}

/// A Service that asks Windlass for an address.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ServiceReport {
    /// Which it is.
    pub service: ServiceReference,
    /// The families of which it needs an address.
    #[serde(default = "only_ipv4")]
    pub families: Vec<Family>,
    /// The addresses that it asks for, if any; or why what it asks for cannot be given.
    pub asks: Result<Option<Addresses>, String>,
    /// The addresses in its status.
    pub has: Option<Addresses>,
    /// Its ports, such as `80/TCP`. A Service whose ports are not known shares its address with none.
    #[serde(default)]
    pub ports: BTreeSet<String>,
    /// The key with which it shares an address with Services of other namespaces.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub sharing_key: Option<String>,
    /// Its health-check port, with `externalTrafficPolicy: Local`.
    pub health_port: Option<u16>,
    /// How a load balancer outside the cluster reaches it, or why none may.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub node_ports: Option<Result<NodePorts, String>>,
}

/// The way to a Service through any worker.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct NodePorts {
    /// Each of its ports, with its node port.
    pub ports: Vec<crate::balancing::Forward>,
    /// Whether each client is to stay with one pod.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_sticky: bool,
}

fn only_ipv4() -> Vec<Family> {
    vec![Family::IPv4]
}
