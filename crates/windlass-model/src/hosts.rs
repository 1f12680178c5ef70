//! The true state of every host, and the faults that a test can give one.

use std::collections::{BTreeMap, BTreeSet};
use std::net::{IpAddr, Ipv4Addr, SocketAddrV4};

use windlass_api::NetworkId;
use windlass_api::balancing::Balancer;
use windlass_api::forecast::Verb;
use windlass_api::objects::Avi;
use windlass_api::objects::{Inventory, KeyGeneration};
use windlass_api::protocol::{
    Component, Disk, LEVEL, MachineAssignment, MachineReport, Probe, ProcessState, Routing, Trouble,
};
use windlass_api::provisioning::ProviderError;
use windlass_api::tuning::Tuning;
use windlass_api::{
    Architecture, ClaimId, ClusterId, Digest, HostId, MachineId, ReleaseId, Uid, Version,
};

use crate::inside::Inside;

pub struct Host {
    /// The Machine that a sandbox or a VM was made for; none, for a joined host.
    pub made_for: Option<MachineId>,
    pub address: Ipv4Addr,
    pub is_on: bool,
    pub inventory: Inventory,
    pub machines: BTreeMap<MachineId, Box<MachineAssignment>>,
    pub wiped: BTreeSet<MachineId>,
    pub probes: BTreeMap<ClaimId, Probe>,
    pub low_disk: Option<Disk>,
    /// The Machines whose etcd or kubelet has been started.
    pub started: BTreeSet<MachineId>,
}

#[derive(Default)]
pub struct Hosts {
    pub all: BTreeMap<HostId, Host>,
    pub clusters: BTreeMap<ClusterId, Inside>,
    /// The Hosts whose VMs exist.
    pub vms: BTreeSet<HostId>,
    /// Those whose guests do nothing although they are powered on.
    pub hung: BTreeSet<HostId>,
    /// What the provider answers, and goes on answering, to every order for a Host's VM.
    pub provider_errors: BTreeMap<HostId, ProviderError>,
    /// What Avi has for each cluster on each Network.
    pub balancers: BTreeMap<(ClusterId, NetworkId), Vec<Balancer>>,
    /// What a controller answers, and goes on answering, to every order with these settings.
    pub avi_errors: Vec<(Avi, ProviderError)>,
    /// The addresses that machines outside Windlass answer for.
    pub squatted: BTreeSet<IpAddr>,
    /// What each worker's host has been tuned with.
    pub tunings: BTreeMap<MachineId, Tuning>,
    /// The reports of Machines that do not work, and stay so.
    pub ailing: BTreeMap<MachineId, MachineReport>,
    /// What each worker finds of the paths to its neighbours, if it tries them.
    pub paths: BTreeMap<MachineId, BTreeMap<MachineId, Option<Trouble>>>,
    /// Whether a tuning keeps a kubelet from starting.
    pub stops_kubelet: Option<fn(&Tuning) -> bool>,
    /// The Releases on which no API server starts, and those on which no kubelet does.
    pub stops_api: BTreeSet<ReleaseId>,
    pub stops_workers: BTreeSet<ReleaseId>,
    /// The Releases with which a kubelet works, but no pod starts.
    pub stops_pods: BTreeSet<ReleaseId>,
    /// The workers that run something else than the hub remembers.
    pub astray: BTreeSet<MachineId>,
    /// The Release that each Machine has been started from, and the last on which each replica has served.
    pub releases: BTreeMap<MachineId, ReleaseId>,
    pub served: BTreeMap<MachineId, (ReleaseId, Version)>,
    /// The last order to sleep from which each replica has been woken.
    pub woken: BTreeMap<MachineId, jiff::Timestamp>,
    /// The keys that each Machine has.
    pub keys: BTreeMap<MachineId, KeyGeneration>,
    /// All that has been done to Machines that run, in order.
    pub events: Vec<Event>,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Event {
    pub machine: MachineId,
    pub action: Verb,
    pub detail: String,
}

/// The digest of the key of a host's agent.
pub fn key_of(HostId(Uid(host)): HostId) -> Digest {
    Digest(std::array::from_fn(|index| host.as_bytes()[index % 16]))
}

pub fn peer_of(assignment: &MachineAssignment) -> Option<SocketAddrV4> {
    let port = assignment.replica_duty()?.ports.etcd_peer;
    Some(SocketAddrV4::new(assignment.address, port))
}

impl Host {
    pub fn new(made_for: Option<MachineId>, address: Ipv4Addr) -> Self {
        let inventory = Inventory {
            architecture: Architecture::NATIVE,
            cpus: 1,
            memory: 1 << 40,
            protocol: LEVEL,
            takes_kernel_args: made_for.is_none(),
            system_uuid: None,
            kernel: String::new(),
            agent_version: String::new(),
            host_name: String::new(),
            os: String::new(),
            disks: BTreeMap::new(),
            interfaces: BTreeMap::new(),
        };
        Self {
            made_for,
            address,
            is_on: true,
            inventory,
            machines: BTreeMap::new(),
            wiped: BTreeSet::new(),
            probes: BTreeMap::new(),
            low_disk: None,
            started: BTreeSet::new(),
        }
    }
}

impl Hosts {
    pub fn machines(&self) -> impl Iterator<Item = (&MachineId, &MachineAssignment)> {
        let all = self.all.values().flat_map(|host| &host.machines);
        all.map(|(machine, assignment)| (machine, &**assignment))
    }

    pub fn is_on(&self, machine: MachineId) -> bool {
        let mut hosts = self.all.values();
        hosts.any(|host| host.is_on && host.machines.contains_key(&machine))
    }

    /// Where a cluster's etcd runs.
    pub(crate) fn etcd_peers(&self, cluster: ClusterId) -> BTreeSet<SocketAddrV4> {
        let mut peers = BTreeSet::new();
        for host in self.all.values().filter(|host| host.is_on) {
            for (machine, assignment) in &host.machines {
                let runs = host.started.contains(machine) && !self.ailing.contains_key(machine);
                if runs && assignment.cluster.uid == cluster {
                    peers.extend(peer_of(assignment));
                }
            }
        }
        peers
    }

    pub fn has_quorum(&self, cluster: ClusterId) -> bool {
        let inside = self.clusters.get(&cluster);
        inside.is_some_and(|inside| inside.has_quorum(&self.etcd_peers(cluster)))
    }

    /// Whether a Machine has been started from one of these Releases.
    pub fn runs_one_of(&self, machine: MachineId, releases: &BTreeSet<ReleaseId>) -> bool {
        let release = self.releases.get(&machine);
        release.is_some_and(|release| releases.contains(release))
    }

    /// Whether its tuning or its release keeps a worker's kubelet from starting.
    pub(crate) fn is_mistuned(&self, worker: MachineId) -> bool {
        let tuning = self.stops_kubelet.zip(self.tunings.get(&worker));
        tuning.is_some_and(|(stops, tuning)| stops(tuning))
            || self.runs_one_of(worker, &self.stops_workers)
    }

    /// Notes that a Machine's processes have been started, and says whether that is news.
    pub(crate) fn start(&mut self, host: HostId, machine: MachineId) -> bool {
        let host = self.all.get_mut(&host);
        host.is_some_and(|host| host.started.insert(machine))
    }

    /// Notes the Release that a Machine is started from, and says whether it ran another before.
    pub(crate) fn switch(&mut self, machine: MachineId, release: ReleaseId) -> bool {
        let old = self.releases.insert(machine, release);
        old.is_some_and(|old| old != release)
    }

    pub(crate) fn record(&mut self, machine: MachineId, action: Verb, detail: impl Into<String>) {
        self.events.push(Event {
            machine,
            action,
            detail: detail.into(),
        });
    }
}

pub(crate) fn serving(components: &[Component]) -> MachineReport {
    let running = |component: &Component| (*component, ProcessState::Running);
    MachineReport {
        components: components.iter().map(running).collect(),
        serving: true,
        ..MachineReport::default()
    }
}

pub(crate) fn failing(component: Component) -> MachineReport {
    let state = ProcessState::Failing {
        exit: "exited with status 1".into(),
        log: vec!["bad setting".into()],
        crash: None,
    };
    MachineReport {
        components: [(component, state)].into(),
        ..MachineReport::default()
    }
}

/// Every router that a host calls answers.
pub(crate) fn routing(assignment: &MachineAssignment) -> Option<Routing> {
    let routers = assignment.duty.routers();
    let mut routing = Routing::default();
    if routers.iter().any(|bgp| bgp.peers.is_empty()) {
        routing.lacks_peers(assignment.address);
    }
    (!routers.is_empty()).then_some(routing)
}
