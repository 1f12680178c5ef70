//! Hosts: each obeys its last assignment and reports, as an agent and its spoke would.

use std::{
    collections::{BTreeMap, BTreeSet},
    net::{Ipv4Addr, SocketAddrV4},
};

use windlass_api::{
    Architecture, Digest, Mac, Uid,
    forecast::Verb,
    objects::{Inventory, Provider, Stage},
    protocol::{
        Assignment, Component, ControlPlaneDuty, Duty, LEVEL, MachineAssignment, MachineReport, Probe, Probed,
        ProcessState, Report, SpokeReport,
    },
    tuning::Tuning,
};

use super::Inside;
use crate::{Action, Contact, Fetch, Sandbox, World};

pub struct Host {
    /// The Machine that a sandbox was made for; none, for a joined host.
    pub made_for: Option<Uid>,
    pub address: Ipv4Addr,
    pub is_on: bool,
    pub inventory: Inventory,
    pub machines: BTreeMap<Uid, MachineAssignment>,
    pub wiped: BTreeSet<Uid>,
    pub probes: BTreeMap<Uid, Probe>,
    /// The Machines whose etcd or kubelet has been started.
    pub started: BTreeSet<Uid>,
}

#[derive(Default)]
pub struct Hosts {
    /// By the Host's UID.
    pub all: BTreeMap<Uid, Host>,
    /// By the Cluster's UID.
    pub clusters: BTreeMap<Uid, Inside>,
    /// The addresses that machines outside Windlass answer for.
    pub squatted: BTreeSet<Ipv4Addr>,
    /// What each worker's host has been tuned with.
    pub tunings: BTreeMap<Uid, Tuning>,
    /// The reports of Machines that do not work, and stay so.
    pub ailing: BTreeMap<Uid, MachineReport>,
    /// Whether a tuning keeps a kubelet from starting.
    pub stops_kubelet: Option<fn(&Tuning) -> bool>,
    /// All that has been done to Machines that run, in order.
    pub events: Vec<Event>,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Event {
    pub machine: Uid,
    pub action: Verb,
    pub detail: String,
}

/// The digest of the key of a host's agent.
pub fn key_of(host: Uid) -> Digest {
    Digest(std::array::from_fn(|index| host.0.as_bytes()[index % 16]))
}

impl Host {
    pub fn new(made_for: Option<Uid>, address: Ipv4Addr) -> Self {
        let (machines, wiped, probes, started) = Default::default();
        let (kernel, agent_version, host_name, os, disks, interfaces) = Default::default();
        let inventory = Inventory {
            architecture: Architecture::NATIVE,
            cpus: 1,
            memory: 1 << 40,
            protocol: LEVEL,
            takes_kernel_args: made_for.is_none(),
            system_uuid: None,
            kernel,
            agent_version,
            host_name,
            os,
            disks,
            interfaces,
        };
        Self { made_for, address, is_on: true, inventory, machines, wiped, probes, started }
    }
}

pub fn replica_duty(assignment: &MachineAssignment) -> Option<&ControlPlaneDuty> {
    if let Duty::ControlPlane(duty) = &assignment.duty { Some(duty) } else { None }
}

pub fn peer_of(assignment: &MachineAssignment) -> Option<SocketAddrV4> {
    Some(SocketAddrV4::new(assignment.address, replica_duty(assignment)?.ports.etcd_peer))
}

impl Hosts {
    pub fn machines(&self) -> impl Iterator<Item = (&Uid, &MachineAssignment)> {
        self.all.values().flat_map(|host| &host.machines)
    }

    pub fn is_on(&self, machine: Uid) -> bool {
        self.all.values().any(|host| host.is_on && host.machines.contains_key(&machine))
    }

    /// Where a cluster's etcd runs.
    fn up(&self, cluster: Uid) -> BTreeSet<SocketAddrV4> {
        let on = self.all.values().filter(|host| host.is_on);
        let started = on.flat_map(|host| {
            host.machines.iter().filter(|(uid, _)| host.started.contains(uid) && !self.ailing.contains_key(uid))
        });
        started.filter(|(_, it)| it.cluster.uid == cluster).filter_map(|(_, it)| peer_of(it)).collect()
    }

    pub fn has_quorum(&self, cluster: Uid) -> bool {
        self.clusters.get(&cluster).is_some_and(|inside| inside.has_quorum(&self.up(cluster)))
    }

    /// Carries out an action, if it is one of the hub's jobs, and has `world` show it.
    pub fn perform(&mut self, action: &Action, world: &mut World) {
        match action {
            Action::FetchRelease(release) => drop(world.fetches.insert(release.uid, Fetch::Done)),
            Action::StartSandbox(host) => {
                let Some(spec) = world.objects.hosts.get(&host.subject().key).map(|host| &host.spec) else { return };
                let machine =
                    spec.bindings.first().filter(|_| spec.provider == Provider::Sandbox).map(|it| it.machine.uid);
                let address = spec.address.unwrap_or(Ipv4Addr::UNSPECIFIED);
                self.all.entry(host.uid).or_insert(Host::new(machine, address)).is_on = true;
                world.sandboxes.insert(host.uid, Sandbox { machine, address, running: Some(key_of(host.uid)) });
            }
            Action::StopSandbox(host) => self.power_off(*host, world),
            Action::DestroySandbox(host) => {
                self.all.remove(host);
                world.sandboxes.remove(host);
                world.contacts.remove(host);
            }
            _ => {}
        }
    }

    pub fn power_off(&mut self, host: Uid, world: &mut World) {
        self.all.entry(host).and_modify(|host| host.is_on = false);
        match world.sandboxes.get_mut(&host) {
            Some(sandbox) => {
                sandbox.running = None;
                world.contacts.remove(&host);
            }
            None => drop(world.contacts.insert(host, Contact::Silent)),
        }
    }

    /// Gives a host its orders.
    pub fn obey(&mut self, host: Uid, Assignment { machines, wipes, probes }: Assignment) {
        let Some(host) = self.all.get_mut(&host) else { return };
        host.machines.retain(|machine, _| !wipes.contains(machine));
        for machine in &wipes {
            if self.tunings.remove(machine).is_some_and(|tuning| !tuning.boot_arguments().is_empty()) {
                let detail = "to be rid of its kernel arguments".into();
                self.events.push(Event { machine: *machine, action: Verb::Reboot, detail });
            }
        }
        (host.wiped, host.probes) = (wipes, probes);
        for (machine, offered) in machines {
            if host.machines.insert(machine, offered.clone()).is_some_and(|held| held.revision != offered.revision) {
                let detail = "etcd, kube-controller-manager, kube-scheduler".into();
                self.events.push(Event { machine, action: Verb::Restart, detail });
            }
        }
    }

    /// Lets a host that is on do what it was last told, and returns what it then sees.
    pub fn work(&mut self, uid: Uid) -> Report {
        let assignments = self.all[&uid].machines.clone();
        let machines = assignments.iter().map(|(machine, assignment)| (*machine, self.run(uid, *machine, assignment)));
        let (machines, host) = (machines.collect(), &self.all[&uid]);
        let answer =
            |it: &Probe| if self.squatted.contains(&it.address) { Probed::Answered(Mac([2; 6])) } else { Probed::Free };
        let probed = host.probes.iter().map(|(claim, probe)| (*claim, answer(probe))).collect();
        Report { inventory: host.inventory.clone(), machines, wiped: host.wiped.clone(), probed }
    }

    /// Notes that a Machine's processes have been started, and says whether that is news.
    pub(super) fn start(&mut self, host: Uid, machine: Uid) -> bool {
        self.all.get_mut(&host).is_some_and(|host| host.started.insert(machine))
    }

    fn run(&mut self, host: Uid, machine: Uid, assignment: &MachineAssignment) -> MachineReport {
        let report = match &assignment.duty {
            Duty::Worker(duty) => self.run_worker(host, machine, assignment.cluster.uid, duty),
            Duty::ControlPlane(duty) => match self.ailing.get(&machine) {
                Some(report) => report.clone(),
                None => self.run_replica(host, machine, assignment, duty),
            },
        };
        MachineReport { revision: Some(assignment.revision), ..report }
    }

    fn run_replica(
        &mut self,
        host: Uid,
        machine: Uid,
        assignment: &MachineAssignment,
        duty: &ControlPlaneDuty,
    ) -> MachineReport {
        let (cluster, peer, stage) =
            (assignment.cluster.uid, SocketAddrV4::new(assignment.address, duty.ports.etcd_peer), duty.stage(machine));
        if matches!(stage, Stage::Learning | Stage::Voting) && self.start(host, machine) {
            if duty.found {
                self.clusters.insert(cluster, Inside::founded_by(peer));
            } else if stage == Stage::Voting {
                self.clusters.entry(cluster).or_default().harm.push("a voter starts without data");
            }
        }
        let works =
            |machine: &Uid| self.is_on(*machine) && !self.ailing.contains_key(machine) && !self.is_mistuned(*machine);
        let (up, on) = (self.up(cluster), BTreeSet::from_iter(self.machines().map(|it| *it.0).filter(works)));
        let Some(inside) = self.clusters.get_mut(&cluster) else { return MachineReport::default() };
        let has_yielded = stage > Stage::Voting || duty.is_resting(machine);
        let serves =
            stage == Stage::Voting && !has_yielded && inside.has_quorum(&up) && inside.members.contains_key(&peer);
        inside.holder = inside.holder.filter(|it| on.contains(it) && (*it != machine || serves));
        if !serves {
            return MachineReport { has_yielded, ..MachineReport::default() };
        }
        let floats = duty.replication.is_some() && assignment.cluster.api_address().is_some();
        let holds_api_address = floats && *inside.holder.get_or_insert(machine) == machine;
        let spoke = duty.spoke_term().filter(|term| *term >= inside.term).map(|term| {
            inside.term = term;
            inside.publish(duty.services.as_ref());
            let marked =
                duty.marks.iter().map(|(it, marks)| (*it, inside.mark(*it, marks, duty.orders.get(it)))).collect();
            let mut node = |worker: &Uid| {
                let was_open = inside.nodes.contains_key(worker) && !inside.is_cordoned(*worker);
                let state = inside.node(*worker, on.contains(worker), duty.orders.get(worker));
                if was_open && inside.is_cordoned(*worker) {
                    self.events.push(Event { machine: *worker, action: Verb::Drain, detail: String::new() });
                }
                (*worker, state)
            };
            SpokeReport {
                term,
                marked,
                nodes: assignment.workers.keys().chain(duty.orders.keys()).map(&mut node).collect(),
                guarded: inside.guarded.clone(),
                addons: inside.addons.clone(),
                local_volumes: inside.local_volumes.clone(),
                members: duty
                    .replication
                    .as_ref()
                    .map(|it| inside.change_members(&it.members, &up))
                    .unwrap_or_default(),
                services: duty.services.is_some().then(|| inside.services.clone()),
                ..SpokeReport::default()
            }
        });
        MachineReport { spoke, holds_api_address, ..serving(&Component::CONTROL_PLANE) }
    }
}

pub(super) fn serving(components: &[Component]) -> MachineReport {
    let components = components.iter().map(|component| (*component, ProcessState::Running)).collect();
    MachineReport { components, serving: true, ..MachineReport::default() }
}
