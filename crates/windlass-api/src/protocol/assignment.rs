//! What the hub tells a host.

use std::collections::{BTreeMap, BTreeSet};
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddrV4, SocketAddrV6};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{AddonOrder, AdoptionDuty, BuiltIns, Custody, OldNodes, ScalingOrder, SleepDuty};
use crate::objects::{
    Bgp, Cni, KeyGeneration, LoadedImage, Member, Ports, ReleaseSpec, Stage, YEAR,
};
use crate::tuning::{Taint, Tuning};
use crate::{
    AddonId, Addresses, BackupId, Cidrs, ClaimId, ClusterId, CredentialId, Endpoint, Family,
    HasFamily, MachineId, Memory, Name, PoolId, ReleaseId, ServiceId, address_at,
};

/// All that one host should run. It holds no secret. A Machine that is missing from it is left as it is.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Assignment {
    /// By the Machine's UID.
    pub machines: BTreeMap<MachineId, Box<MachineAssignment>>,
    /// The Machines to stop and remove every trace of. Nothing else destroys anything on a host.
    #[serde(default)]
    pub wipes: BTreeSet<MachineId>,
    /// The addresses to ask the segment for, by their claims' UIDs.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub probes: BTreeMap<ClaimId, Probe>,
    /// The binary that the agent is to become.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub agent: Option<AgentOrder>,
}

/// An order to fetch the hub's binary from `GET /v1/agent`, and try it.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct AgentOrder {
    /// Its digest.
    pub sha256: crate::Digest,
    /// Its size in bytes.
    pub size: u64,
    /// When the upgrade began, which tells it from an earlier try.
    pub since: Timestamp,
}

/// An order to find out whether anything answers for an address.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Probe {
    /// The address.
    pub address: IpAddr,
    /// The host's own address, on whose link to ask.
    pub from: Ipv4Addr,
}

/// What one Machine should run.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct MachineAssignment {
    /// Its Node's name. That is the Machine's, unless the Node has been adopted.
    pub name: Name,
    /// Commands are rendered afresh only when this changes, or their programs do.
    pub revision: u32,
    /// The oldest keys that it may have. With older ones, it fetches the newest that the hub gives, and restarts.
    #[serde(default, skip_serializing_if = "KeyGeneration::is_first")]
    pub keys: KeyGeneration,
    /// The host's own address.
    pub address: Ipv4Addr,
    /// The cluster that it belongs to.
    pub cluster: ClusterFacts,
    /// The programs and images to use.
    pub release: ReleaseSpec,
    /// The UID of that Release.
    pub release_uid: ReleaseId,
    /// The other Releases to have at hand, with their images, by their UIDs.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub staged: BTreeMap<ReleaseId, ReleaseSpec>,
    /// The cluster's workers, by their Machines' UIDs.
    pub workers: BTreeMap<MachineId, Peer>,
    /// What it does there.
    pub duty: Duty,
}

/// What every Machine of a cluster knows about it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ClusterFacts {
    /// The Cluster's UID, or that of the spare which it has taken.
    pub uid: ClusterId,
    /// The Cluster's name.
    pub name: Name,
    /// Where its API answers.
    pub endpoint: Endpoint,
    /// Whether that is the user's own or Avi's, so that no replica holds it.
    #[serde(default)]
    pub own_endpoint: bool,
    /// Its pod range.
    #[serde(rename = "podCidr")]
    pub pod_cidrs: Cidrs,
    /// Its service range.
    #[serde(rename = "serviceCidr")]
    pub service_cidrs: Cidrs,
    /// The domain of its Services' names.
    #[serde(default = "crate::objects::usual_dns_domain")]
    pub dns_domain: Name,
    /// Who provides its pod network.
    #[serde(default)]
    pub cni: Cni,
    /// Whether its workers run kube-proxy.
    #[serde(default = "crate::objects::fields::yes")]
    pub kube_proxy: bool,
    /// How long new certificates last, unless that is a year.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub certificate_seconds: Option<u32>,
}

impl MachineAssignment {
    /// Takes over the release and the tuning of `held`, if changing those would need a drain that there has not been.
    /// Says whether it has. A hub that was restored does not know what a worker runs.
    pub fn put_off_undrained_change(&mut self, held: &Self) -> bool {
        let (Duty::Worker(duty), Duty::Worker(had)) = (&mut self.duty, &held.duty) else {
            return false;
        };
        let needs_drain = self.release != held.release
            || duty.tuning.disruption_from(&had.tuning) >= crate::tuning::Disruption::Drain;
        if !needs_drain || duty.attempt.is_some_and(|attempt| attempt.is_drained) {
            return false;
        }
        duty.tuning = had.tuning.clone();
        duty.attempt = None;
        let wanted = std::mem::replace(&mut self.release, held.release.clone());
        let wanted_uid = std::mem::replace(&mut self.release_uid, held.release_uid);
        self.staged.insert(wanted_uid, wanted);
        true
    }
    /// Its duty, if it is a control-plane replica.
    pub fn replica_duty(&self) -> Option<&ControlPlaneDuty> {
        if let Duty::ControlPlane(duty) = &self.duty {
            Some(duty)
        } else {
            None
        }
    }
}

impl ClusterFacts {
    /// How long new certificates last.
    pub fn certificate_life(&self) -> std::time::Duration {
        std::time::Duration::from_secs(self.certificate_seconds.unwrap_or(YEAR).into())
    }

    /// The API address and its port, if a replica is to hold it.
    pub fn api_address(&self) -> Option<SocketAddrV4> {
        if self.own_endpoint {
            return None;
        }
        Some(SocketAddrV4::new(
            self.endpoint.address()?,
            self.endpoint.port,
        ))
    }
}

/// The address of the `kubernetes` Service in a service range.
pub fn api_service_address(services: Cidrs) -> IpAddr {
    address_at(services.primary(), 1)
}

/// The address of the DNS Service in a service range.
pub fn dns_service_address(services: Cidrs) -> IpAddr {
    address_at(services.primary(), 10)
}

/// Where the `kubernetes` Service leads if it is IPv6. API servers have IPv4 addresses, so each worker passes on to
/// them what it gets here.
pub const API_RELAY: SocketAddrV6 = SocketAddrV6::new(
    Ipv6Addr::new(0xfd57, 0x696e, 0x646c, 0, 0, 0, 0, 1),
    10243,
    0,
    0,
);

/// Whether a cluster with this service range uses [`API_RELAY`].
pub fn needs_api_relay(services: Cidrs) -> bool {
    services.primary().family() == Family::IPv6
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
    #[serde(rename = "podCidr")]
    pub pod_cidrs: Cidrs,
}

/// A Machine's role, with what that role needs.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[expect(
    clippy::large_enum_variant,
    reason = "the assignment around it is boxed"
)]
pub enum Duty {
    /// Run a control-plane replica.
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
    pub limits: Allowance,
    /// Whether other clusters' replicas may be on its host.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub shares_host: bool,
    /// The Unix user ID to run as.
    pub user: u32,
    /// Whether etcd may start from an empty folder.
    #[serde(rename = "found")]
    pub may_start_empty: bool,
    /// What the spoke is to do with Nodes, by their Machines' UIDs.
    pub orders: BTreeMap<MachineId, NodeOrder>,
    /// More names for the API server's certificate.
    #[serde(default)]
    pub certificate_names: Vec<Name>,
    /// Absent for a lone replica, which always runs the spoke and always holds the API address.
    #[serde(default)]
    pub replication: Option<Replication>,
    /// The routers that it is to announce the API address to. Without them, it answers for the address by ARP.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub route: Option<ApiRoute>,
    /// Whether Avi may be sending it new connections that another replica could take.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_pool_member: bool,
    /// What the spoke is to tell each Service, by its UID. Absent when Services are to get no addresses.
    #[serde(default)]
    pub services: Option<BTreeMap<ServiceId, Grant>>,
    /// What the spoke is to put on Nodes, by their Machines' UIDs. A Node that is missing is left as it is.
    #[serde(default)]
    pub marks: BTreeMap<MachineId, Marks>,
    /// What the built-in add-ons are to run.
    pub built_ins: BuiltIns,
    /// The user's add-ons, by their UIDs. One that is missing is left as it is.
    #[serde(default)]
    pub addons: BTreeMap<AddonId, AddonOrder>,
    /// Whether to look for what would make an upgrade fail.
    #[serde(default)]
    pub survey: bool,
    /// The addresses of a few workers that cannot reach the API. The replica looks for a rule that drops their calls.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub cut_off: BTreeSet<Ipv4Addr>,
    /// The IDs of the kubeconfigs that its API server is to refuse.
    #[serde(default)]
    pub revoked: BTreeSet<CredentialId>,
    /// The contents to try without changing anything, by the ID for `GET /v1/machines/{uid}/previews/{id}`, each with
    /// the add-on that it is for.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub previews: BTreeMap<crate::Uid, AddonId>,
    /// The user's settings for its API server.
    #[serde(default)]
    pub api_server: Box<crate::objects::ApiServer>,
    /// The Backups for which this replica is to send a snapshot to `POST /v1/machines/{uid}/backups/{backup}`.
    #[serde(default)]
    pub backups: BTreeSet<BackupId>,
    /// The snapshot that a new etcd is to start from. The spoke then clears away what is out of date in it.
    #[serde(default)]
    pub restore: Option<crate::objects::RestoreProgress>,
    /// Its part in an adoption that has not finished.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub adoption: Option<AdoptionDuty>,
    /// The Nodes that kubeadm has made.
    #[serde(default, skip_serializing_if = "OldNodes::is_empty")]
    pub old_nodes: OldNodes,
    /// The pools that follow their pods, by their UIDs.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub scaling: BTreeMap<PoolId, ScalingOrder>,
    /// The spoke's part in a rotation of keys.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub rotation: Option<super::RotationOrder>,
    /// Present if the cluster may sleep.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub sleep: Option<SleepDuty>,
    /// The labels that name the cluster and the pool of each Node that may have registered as a spare's.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub owner_labels: BTreeMap<MachineId, BTreeMap<String, Name>>,
}

/// A replica's route to the API address.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ApiRoute {
    /// The routers.
    pub bgp: Bgp,
    /// Of the replicas that serve, routers choose the one for which this is lowest.
    pub metric: u32,
}

/// A replica's limits, with the defaults worked out for its host.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Allowance {
    /// Memory.
    pub memory: Memory,
    /// Processors' worth of time.
    pub cpus: u32,
    /// The size at which etcd takes no more writes.
    pub etcd_size: Memory,
}

impl Default for Allowance {
    fn default() -> Self {
        Self {
            memory: Memory(4 << 30),
            cpus: 4,
            etcd_size: Memory(2 << 30),
        }
    }
}

/// What policies and drains put on a Node. Whatever they put there before and is not here is taken off.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Marks {
    /// The revision of the tuning that they are from.
    pub revision: u32,
    /// Its labels.
    pub labels: BTreeMap<String, String>,
    /// Its taints.
    pub taints: Vec<Taint>,
    /// Whether the cordon of an earlier drain is to stay.
    pub keeps_cordon: bool,
    /// Whether the node is being judged, so that its kubelet is to be asked afresh each time.
    pub is_on_trial: bool,
    /// Whether its kubelet has registered it with these taints.
    pub is_new: bool,
    /// Present while a pod is to be tried on it: when that was ordered, which tells it from an earlier try.
    pub pod_trial: Option<Timestamp>,
}

/// What a replica must know of the others.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Replication {
    /// Every member, itself too. Their stages are the spoke's orders.
    pub members: Vec<Member>,
    /// The term in which it is to run the spoke, if it is.
    pub spoke_term: Option<u32>,
}

impl ControlPlaneDuty {
    /// The stage of the replica that has this duty.
    pub fn stage(&self, machine: MachineId) -> Stage {
        let Some(Replication { members, .. }) = &self.replication else {
            return Stage::Voting;
        };
        members
            .iter()
            .find(|member| member.machine.uid == machine)
            .map_or(Stage::Leaving, |member| member.stage)
    }

    /// Every member of its etcd, kubeadm's too.
    pub fn all_members(&self) -> Vec<Member> {
        let own = self
            .replication
            .iter()
            .flat_map(|replication| &replication.members);
        let old = self.adoption.iter().flat_map(|adoption| &adoption.members);
        own.chain(old).cloned().collect()
    }

    /// Whether the replica that has this duty is to run etcd and nothing else.
    pub fn is_resting(&self, machine: MachineId) -> bool {
        self.replication
            .iter()
            .flat_map(|replication| &replication.members)
            .any(|member| member.machine.uid == machine && member.resting)
    }

    /// The term in which it is to run the spoke, if it is.
    pub fn spoke_term(&self) -> Option<u32> {
        self.replication
            .as_ref()
            .map_or(Some(0), |replication| replication.spoke_term)
    }
}

/// The hub's answer to a Service.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Grant {
    /// Its addresses.
    #[serde(rename = "address")]
    pub addresses: Option<Addresses>,
    /// Why it does not get what it asks for: a code, and a sentence.
    pub refusal: Option<(crate::Code, String)>,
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
    #[serde(rename = "podCidr")]
    pub pod_cidrs: Cidrs,
    /// The labels that its Node registers with.
    pub labels: BTreeMap<String, String>,
    /// The tunnel end of each control-plane replica.
    pub tunnels: BTreeSet<SocketAddrV4>,
    /// The users' images to import, oldest first.
    pub images: Vec<LoadedImage>,
    /// Its part in holding the addresses of Services.
    #[serde(default)]
    pub balancing: Balancing,
    /// What its host and its kubelet are to be tuned with.
    #[serde(default)]
    pub tuning: Box<Tuning>,
    /// Present while that has yet to be judged. Only then may the host reboot, and only once.
    #[serde(default)]
    pub attempt: Option<Attempt>,
    /// How its Node spells its provider ID.
    #[serde(rename = "isOnVsphere", default)]
    pub id_scheme: crate::objects::IdScheme,
    /// Changes with the answer to `GET /v1/machines/{uid}/logins`. It is absent while a Secret for that is missing.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub logins: Option<String>,
    /// Whether a replica's agent is too old to let workers read NetworkPolicies, so that they are not to wait for that.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub lacks_policy_role: bool,
    /// When its cluster was last restored. What has been watching the API since before that must start afresh.
    #[serde(default)]
    pub restored: Option<Timestamp>,
    /// Present if its host has joined as a Node of kubeadm's.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub custody: Option<Custody>,
    /// Present while it is to stop its pods and processes, so that its host can be switched off: when that was ordered.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub nap: Option<Timestamp>,
}

/// One try at giving a node a tuning.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Attempt {
    /// The tuning's revision.
    pub revision: u32,
    /// When the hub ordered it, which tells it from an earlier try.
    pub began: Timestamp,
    /// Whether it may not work, so that its kernel arguments are to last for one boot.
    pub is_trial: bool,
    /// Whether the node has been drained for a reboot.
    pub may_reboot: bool,
    /// Whether the node has never run, and so must not start without it.
    pub is_first: bool,
    /// Whether the node has no pods to disturb: it has been drained, or is new.
    #[serde(default)]
    pub is_drained: bool,
}

/// A worker's part in holding the addresses of Services.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Balancing {
    /// The addresses that one worker of the cluster is to hold. One with a port may be held only by a worker at which
    /// that port says that it has a pod of the Service.
    pub addresses: BTreeMap<IpAddr, Option<u16>>,
    /// The addresses that every worker is to announce, for each Network with routers.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub routed: Vec<Routed>,
    /// Which of those are to do without it, now that it is to step aside.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub withdrawal: Option<Withdrawal>,
    /// The UIDs of the claims that are being released. The worker reports each once it has let go.
    pub releases: BTreeSet<ClaimId>,
    /// Whether it is about to be stopped, so that any other worker should take its addresses.
    pub step_aside: bool,
    /// Whether every worker's agent signs what it says of addresses, so that nothing else is to be heard.
    pub demands_signatures: bool,
}

/// The traffic that a worker is to get no more of.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Withdrawal {
    /// What any worker can take. It may still have the only pod of a Service with a local policy.
    Shared,
    /// All of it, since it has been drained.
    All,
}

impl Withdrawal {
    /// Whether it ends an address's traffic. `is_local` says whether that needs a pod on the worker itself.
    pub fn ends(self, is_local: bool) -> bool {
        self == Self::All || !is_local
    }
}

/// The addresses of Services from one Network with routers.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Routed {
    /// The routers.
    pub bgp: Bgp,
    /// As in [`Balancing::addresses`].
    pub addresses: BTreeMap<IpAddr, Option<u16>>,
}

impl Balancing {
    /// Each address that workers hold or announce, with its health-check port.
    pub fn all(&self) -> impl Iterator<Item = (&IpAddr, &Option<u16>)> {
        let routed = self.routed.iter().flat_map(|routed| &routed.addresses);
        self.addresses.iter().chain(routed)
    }
}

impl Duty {
    /// The routers that it calls, for each Network.
    pub fn routers(&self) -> Vec<&Bgp> {
        match self {
            Self::ControlPlane(duty) => duty.route.iter().map(|route| &route.bgp).collect(),
            Self::Worker(duty) => duty
                .balancing
                .routed
                .iter()
                .map(|routed| &routed.bgp)
                .collect(),
        }
    }
}
