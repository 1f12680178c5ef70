//! What hub and agents say to each other, as JSON over mutual TLS.
//!
//! Released agents and hubs must keep understanding each other: add optional fields, and never change a meaning.
//! A hub is upgraded before its agents, so a new variant may go only to an agent whose reported version knows it.

use std::{
    collections::{BTreeMap, BTreeSet},
    fmt,
    net::{Ipv4Addr, SocketAddrV4},
    str::FromStr,
    time::Duration,
};

use ipnet::Ipv4Net;
use serde::{Deserialize, Serialize};

use crate::{
    Digest, Name, ParseError, Uid,
    objects::{Cni, Inventory, Limits, LoadedImage, Ports, ReleaseSpec},
    text::written_as_text,
};

/// The name in the hub's certificate. It is fixed so that the hub can move.
pub const HUB_NAME: &str = "hub.windlass.invalid";
/// The name in the certificate at the control-plane end of a tunnel.
pub const TUNNEL_NAME: &str = "tunnel.windlass.invalid";
/// How long the hub holds a sync call when it has no news.
pub const SYNC_HOLD: Duration = Duration::from_secs(10);
/// How long a host may go without a sync call before it counts as silent.
pub const SILENCE: Duration = Duration::from_secs(25);

/// The size in bytes of the largest report that the hub reads.
pub const LARGEST_REPORT: usize = 2 << 20;

/// The body of `POST /v1/sync`.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct SyncRequest {
    /// Identifies this run of the agent.
    pub run: Uid,
    /// Counts its calls, so that a late one cannot replace a newer report.
    pub call: u64,
    /// The assignment that the agent already has.
    pub has: Option<Serial>,
    /// What it sees.
    pub report: Report,
}

/// The answer to a sync call.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct SyncResponse {
    /// Present when it differs from the one that the agent has.
    pub assignment: Option<Issued>,
    /// Logs that an operator is waiting for. Each is answered by `POST /v1/logs/{id}`.
    #[serde(default)]
    pub logs: Vec<LogRequest>,
}

/// Orders assignments, across restarts of the hub too.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Serial {
    /// How many times the hub's Lease has been taken.
    pub term: u64,
    /// Counts changes within a term.
    pub change: u64,
}

/// An assignment with its place in the order.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Issued {
    /// An agent refuses one that is lower than what it has.
    pub serial: Serial,
    /// What to run.
    pub assignment: Assignment,
}

/// All that one host should run. It holds no secret. A Machine that is missing from it is left as it is.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Assignment {
    /// By the Machine's UID.
    pub machines: BTreeMap<Uid, MachineAssignment>,
    /// The Machines to stop and remove every trace of. Nothing else destroys anything on a host.
    #[serde(default)]
    pub wipes: BTreeSet<Uid>,
}

/// What one Machine should run.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct MachineAssignment {
    /// The Machine's name, which is also its Node's.
    pub name: Name,
    /// Running processes are restarted only when this changes.
    pub revision: u32,
    /// The host's own address.
    pub address: Ipv4Addr,
    /// The cluster that it belongs to.
    pub cluster: ClusterFacts,
    /// The programs and images to use.
    pub release: ReleaseSpec,
    /// The cluster's workers, by their Machines' UIDs.
    pub workers: BTreeMap<Uid, Peer>,
    /// What it does there.
    pub duty: Duty,
}

/// What every Machine of a cluster knows about it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ClusterFacts {
    /// The Cluster's UID.
    pub uid: Uid,
    /// The Cluster's name.
    pub name: Name,
    /// Where its API answers.
    pub endpoint: SocketAddrV4,
    /// Its pod range.
    pub pod_cidr: Ipv4Net,
    /// Its service range.
    pub service_cidr: Ipv4Net,
    /// Who provides its pod network.
    #[serde(default)]
    pub cni: Cni,
    /// Whether its workers run kube-proxy.
    #[serde(default = "crate::objects::yes")]
    pub kube_proxy: bool,
}

/// The address of the `kubernetes` Service in a service range.
pub fn api_service_address(services: Ipv4Net) -> Ipv4Addr {
    Ipv4Addr::from_bits(services.network().to_bits() + 1)
}

/// The address of the DNS Service in a service range.
pub fn dns_service_address(services: Ipv4Net) -> Ipv4Addr {
    Ipv4Addr::from_bits(services.network().to_bits() + 10)
}

/// A worker, as the rest of its cluster sees it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Peer {
    /// Its Node's name.
    pub name: Name,
    /// Its host's address.
    pub address: Ipv4Addr,
    /// Its share of the pod range.
    pub pod_cidr: Ipv4Net,
}

/// A Machine's role, with what that role needs.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Duty {
    /// Run a control-plane replica and the cluster's spoke.
    ControlPlane(ControlPlaneDuty),
    /// Run pods.
    Worker(WorkerDuty),
}

/// What a control-plane replica needs.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ControlPlaneDuty {
    /// Its ports.
    pub ports: Ports,
    /// The most that it may take of the host.
    #[serde(default)]
    pub limits: Limits,
    /// The Unix user ID to run as.
    pub user: u32,
    /// Whether etcd may start from an empty folder.
    pub found: bool,
    /// What the spoke is to do with Nodes, by their Machines' UIDs.
    pub orders: BTreeMap<Uid, NodeOrder>,
}

/// What the spoke is to do with a Node.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum NodeOrder {
    /// Cordon it and evict its pods.
    Drain,
    /// Cordon it and delete its pods, whatever their disruption budgets say.
    Force,
    /// Delete it; its host is gone.
    Remove,
}

/// What a worker needs.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct WorkerDuty {
    /// Its share of the pod range.
    pub pod_cidr: Ipv4Net,
    /// The labels that its Node registers with.
    pub labels: BTreeMap<String, Name>,
    /// The tunnel end of each control-plane replica.
    pub tunnels: BTreeSet<SocketAddrV4>,
    /// The users' images to import, oldest first.
    pub images: Vec<LoadedImage>,
}

/// What an agent sees. It holds no counter or clock, so it changes only when something happens.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Report {
    /// What the host has.
    pub inventory: Inventory,
    /// By the Machine's UID.
    pub machines: BTreeMap<Uid, MachineReport>,
    /// The orders to wipe that have been carried out.
    #[serde(default)]
    pub wiped: BTreeSet<Uid>,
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
}

/// A supervised process.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[expect(missing_docs, reason = "each is the program of that name")]
pub enum Component {
    Etcd,
    ApiServer,
    ControllerManager,
    Scheduler,
    Containerd,
    Kubelet,
    KubeProxy,
    Agent,
    Hub,
}

impl Component {
    /// What a control-plane replica runs.
    pub const CONTROL_PLANE: [Self; 4] = [Self::Etcd, Self::ApiServer, Self::ControllerManager, Self::Scheduler];
    /// What a worker runs.
    pub const WORKER: [Self; 3] = [Self::Containerd, Self::Kubelet, Self::KubeProxy];

    /// The program's name.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Etcd => "etcd",
            Self::ApiServer => "kube-apiserver",
            Self::ControllerManager => "kube-controller-manager",
            Self::Scheduler => "kube-scheduler",
            Self::Containerd => "containerd",
            Self::Kubelet => "kubelet",
            Self::KubeProxy => "kube-proxy",
            Self::Agent => "agent",
            Self::Hub => "hub",
        }
    }
}

impl fmt::Display for Component {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(self.as_str())
    }
}

impl FromStr for Component {
    type Err = ParseError;

    fn from_str(text: &str) -> Result<Self, ParseError> {
        let mut all = Self::CONTROL_PLANE.into_iter().chain(Self::WORKER).chain([Self::Agent, Self::Hub]);
        all.find(|known| known.as_str() == text || known.as_str().strip_prefix("kube-") == Some(text)).ok_or_else(
            || {
                ParseError::new(
                    text,
                    "a component: etcd, kube-apiserver, kube-controller-manager, kube-scheduler, containerd, kubelet, \
                 kube-proxy or agent",
                )
            },
        )
    }
}

written_as_text!(Component, {"type": "string"});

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
        /// Its last words.
        log: Vec<String>,
    },
}

/// What a spoke sees inside its cluster.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct SpokeReport {
    /// The Node of each worker that the spoke has been told of, by its Machine's UID.
    pub nodes: BTreeMap<Uid, NodeState>,
    /// What is wrong with each add-on; nothing, for a healthy one.
    pub addons: BTreeMap<Name, Vec<String>>,
    /// For each Node that is not Ready, the volumes whose data is on it.
    pub local_volumes: BTreeMap<Uid, Vec<String>>,
    /// The Nodes that Windlass made, of Machines that the spoke has not been told of.
    pub strays: Vec<String>,
    /// Whether the cluster has any NetworkPolicy.
    pub has_network_policies: bool,
}

/// How a Node is doing.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum NodeState {
    /// No Node has this Machine's provider ID.
    Absent,
    /// It is not Ready, for this reason.
    NotReady(String),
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

/// An operator's wish to see the end of a log.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct LogRequest {
    /// Ties the answer to the wish.
    pub id: Uid,
    /// The Machine.
    pub machine: Uid,
    /// Whose log.
    pub component: Component,
    /// At most this many lines.
    pub lines: usize,
}

/// A secret in PEM or base64 form. It does not show in debug output.
#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Secret(pub String);

impl fmt::Debug for Secret {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("(secret)")
    }
}

/// A certificate and its private key, in PEM form.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Identity {
    /// The certificate.
    pub certificate: String,
    /// The private key.
    pub key: Secret,
}

/// A cluster's keys: the answer to `GET /v1/machines/{uid}/keys`, for its control-plane hosts only.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ClusterKeys {
    /// Signs the API server, its clients and the kubelets.
    pub cluster: Identity,
    /// Signs the API server as a client of aggregated APIs.
    pub front_proxy: Identity,
    /// Signs etcd and its clients.
    pub etcd: Identity,
    /// Signs service-account tokens.
    pub service_account: Secret,
    /// Encrypts Secrets at rest.
    pub encryption: Secret,
}

/// The body of `POST /v1/machines/{uid}/certificates`: a worker's public keys, in PEM form.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct WorkerKeys {
    /// The kubelet's.
    pub kubelet: String,
    /// kube-proxy's.
    pub proxy: String,
}

/// A worker's certificates, in PEM form. The hub chooses every name in them.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct WorkerCertificates {
    /// The cluster's CA.
    pub authority: String,
    /// The kubelet's, as a client and as a server.
    pub kubelet: String,
    /// kube-proxy's.
    pub proxy: String,
}
