//! Simulated hosts: each obeys its last assignment and reports, as an agent and its spoke would.

use std::{
    collections::{BTreeMap, BTreeSet},
    net::{Ipv4Addr, SocketAddrV4},
};

use serde_json::json;
use windlass_api::{
    Mac, Uid,
    objects::Stage,
    protocol::{
        Component, ControlPlaneDuty, Duty, LEVEL, MachineAssignment, MachineReport, Probe, Probed, ProcessState,
        Report, SpokeReport,
    },
};

use crate::inside::Inside;

pub struct Host {
    /// The Machine that a sandbox was made for; none, for a joined host.
    pub made_for: Option<Uid>,
    pub address: Ipv4Addr,
    pub is_on: bool,
    pub protocol: u32,
    pub machines: BTreeMap<Uid, MachineAssignment>,
    pub wiped: BTreeSet<Uid>,
    pub probes: BTreeMap<Uid, Probe>,
    /// The replicas whose etcd has been started.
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
}

impl Host {
    pub fn new(made_for: Option<Uid>, address: Ipv4Addr) -> Self {
        let (machines, wiped, probes, started) = Default::default();
        Self { made_for, address, is_on: true, protocol: LEVEL, machines, wiped, probes, started }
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
        let started = on.flat_map(|host| host.machines.iter().filter(|(uid, _)| host.started.contains(uid)));
        started.filter(|(_, it)| it.cluster.uid == cluster).filter_map(|(_, it)| peer_of(it)).collect()
    }

    pub fn has_quorum(&self, cluster: Uid) -> bool {
        self.clusters.get(&cluster).is_some_and(|inside| inside.has_quorum(&self.up(cluster)))
    }

    /// Lets a host that is on do what it was last told, and returns what it then sees.
    pub fn work(&mut self, uid: Uid) -> Report {
        let assignments = self.all[&uid].machines.clone();
        let machines = assignments.iter().map(|(machine, assignment)| (*machine, self.run(uid, *machine, assignment)));
        let (machines, host) = (machines.collect(), &self.all[&uid]);
        let answer =
            |it: &Probe| if self.squatted.contains(&it.address) { Probed::Answered(Mac([2; 6])) } else { Probed::Free };
        let inventory = json!({
            "architecture": "amd64", "cpus": 1, "memory": 1, "kernel": "simulated", "agentVersion": "0", "protocol": host.protocol,
        });
        Report {
            inventory: serde_json::from_value(inventory).unwrap(),
            machines,
            wiped: host.wiped.clone(),
            probed: host.probes.iter().map(|(claim, probe)| (*claim, answer(probe))).collect(),
        }
    }

    fn run(&mut self, host: Uid, machine: Uid, assignment: &MachineAssignment) -> MachineReport {
        let cluster = assignment.cluster.uid;
        let report = match &assignment.duty {
            Duty::Worker(duty) => {
                if self.has_quorum(cluster) && !duty.tunnels.is_empty() {
                    self.clusters.get_mut(&cluster).unwrap().nodes.entry(machine).or_insert(false);
                }
                MachineReport { released: duty.balancing.releases.clone(), ..serving(&Component::WORKER) }
            }
            Duty::ControlPlane(duty) => self.run_replica(host, machine, assignment, duty),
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
        let (cluster, peer, stage) = (assignment.cluster.uid, peer_of(assignment).unwrap(), duty.stage(machine));
        if matches!(stage, Stage::Learning | Stage::Voting) && self.all.get_mut(&host).unwrap().started.insert(machine)
        {
            if duty.found {
                self.clusters.insert(cluster, Inside::founded_by(peer));
            }
            assert!(duty.found || stage == Stage::Learning, "a voter starts without data");
        }
        let (up, on) =
            (self.up(cluster), BTreeSet::from_iter(self.machines().map(|it| *it.0).filter(|it| self.is_on(*it))));
        let Some(inside) = self.clusters.get_mut(&cluster) else { return MachineReport::default() };
        let serves = stage == Stage::Voting && inside.has_quorum(&up) && inside.members.contains_key(&peer);
        inside.holder = inside.holder.filter(|it| on.contains(it) && (*it != machine || serves));
        if !serves {
            return MachineReport { has_yielded: stage > Stage::Voting, ..MachineReport::default() };
        }
        let floats = duty.replication.is_some() && assignment.cluster.api_address().is_some();
        let holds_api_address = floats && *inside.holder.get_or_insert(machine) == machine;
        let spoke = duty.spoke_term().filter(|term| *term >= inside.term).map(|term| {
            inside.term = term;
            inside.publish(duty.services.as_ref());
            let workers = assignment.workers.keys().chain(duty.orders.keys());
            SpokeReport {
                term,
                nodes: workers.map(|it| (*it, inside.node(*it, on.contains(it), duty.orders.get(it)))).collect(),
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

fn serving(components: &[Component]) -> MachineReport {
    let components = components.iter().map(|component| (*component, ProcessState::Running)).collect();
    MachineReport { components, serving: true, ..MachineReport::default() }
}
