//! Simulated hosts: each obeys its last assignment and reports, as an agent and its spoke would.

use std::{
    collections::{BTreeMap, BTreeSet},
    net::Ipv4Addr,
};

use serde_json::json;
use windlass_api::{
    Uid,
    protocol::{
        Component, Duty, MachineAssignment, MachineReport, NodeOrder, NodeState, ProcessState, Report, SpokeReport,
    },
};

pub struct Host {
    /// The Machine that a sandbox was made for; none, for a joined host.
    pub made_for: Option<Uid>,
    pub address: Ipv4Addr,
    pub is_on: bool,
    pub machines: BTreeMap<Uid, Running>,
    pub wiped: BTreeSet<Uid>,
}

/// One Machine on a host.
pub struct Running {
    pub assignment: MachineAssignment,
    /// On a control plane: its cluster's Nodes, by Machine, and whether each has been drained.
    pub nodes: BTreeMap<Uid, bool>,
}

/// By the Host's UID.
#[derive(Default)]
pub struct Hosts(pub BTreeMap<Uid, Host>);

impl Host {
    pub fn new(made_for: Option<Uid>, address: Ipv4Addr) -> Self {
        Self { made_for, address, is_on: true, machines: BTreeMap::new(), wiped: BTreeSet::new() }
    }
}

impl Running {
    pub fn is_control_plane(&self) -> bool {
        matches!(self.assignment.duty, Duty::ControlPlane(_))
    }
}

impl Hosts {
    pub fn machines(&self) -> impl Iterator<Item = (&Uid, &Running)> {
        self.0.values().flat_map(|host| &host.machines)
    }

    /// A cluster's Nodes, if its control plane is on a host that `is_wanted`.
    pub fn nodes_of(&mut self, cluster: Uid, is_wanted: fn(&Host) -> bool) -> Option<&mut BTreeMap<Uid, bool>> {
        let mut all = self.0.values_mut().filter(|host| is_wanted(host)).flat_map(|host| host.machines.values_mut());
        all.find(|it| it.is_control_plane() && it.assignment.cluster.uid == cluster).map(|it| &mut it.nodes)
    }

    /// Lets a host that is on do what it was last told, and returns what it then sees.
    pub fn work(&mut self, host: Uid) -> Report {
        let assignments: Vec<_> =
            self.0[&host].machines.iter().map(|(uid, it)| (*uid, it.assignment.clone())).collect();
        let machines =
            assignments.into_iter().map(|(uid, assignment)| (uid, self.run(host, uid, &assignment))).collect();
        let inventory =
            json!({"architecture": "amd64", "cpus": 1, "memory": 1, "kernel": "simulated", "agentVersion": "0"});
        Report { inventory: serde_json::from_value(inventory).unwrap(), machines, wiped: self.0[&host].wiped.clone() }
    }

    fn run(&mut self, host: Uid, machine: Uid, assignment: &MachineAssignment) -> MachineReport {
        match &assignment.duty {
            Duty::Worker(duty) => {
                if let Some(nodes) =
                    self.nodes_of(assignment.cluster.uid, |host| host.is_on).filter(|_| !duty.tunnels.is_empty())
                {
                    nodes.entry(machine).or_insert(false);
                }
                serving(&Component::WORKER, None)
            }
            Duty::ControlPlane(duty) => {
                let workers = assignment.workers.keys().chain(duty.orders.keys());
                let nodes = workers
                    .map(|&worker| (worker, self.node(host, machine, worker, duty.orders.get(&worker))))
                    .collect();
                serving(&Component::CONTROL_PLANE, Some(SpokeReport { nodes, ..SpokeReport::default() }))
            }
        }
    }

    fn node(&mut self, host: Uid, replica: Uid, worker: Uid, order: Option<&NodeOrder>) -> NodeState {
        let is_on = self.0.values().any(|host| host.is_on && host.machines.contains_key(&worker));
        let nodes = &mut self.0.get_mut(&host).unwrap().machines.get_mut(&replica).unwrap().nodes;
        match (order, nodes.get_mut(&worker)) {
            (Some(NodeOrder::Remove), _) => {
                nodes.remove(&worker);
                NodeState::Removed
            }
            (Some(_), Some(drained @ false)) => {
                *drained = true;
                NodeState::Draining(vec!["pod default/web is stopping".into()])
            }
            (Some(_), Some(true)) => NodeState::Drained,
            // A Node that registers after this has been given no pods.
            (Some(_), None) => {
                nodes.insert(worker, true);
                NodeState::Drained
            }
            (None, None) => NodeState::Absent,
            (None, Some(_)) if is_on => NodeState::Ready,
            (None, Some(_)) => NodeState::NotReady("the kubelet stopped posting".into()),
        }
    }
}

fn serving(components: &[Component], spoke: Option<SpokeReport>) -> MachineReport {
    let components = components.iter().map(|component| (*component, ProcessState::Running)).collect();
    MachineReport { components, serving: true, spoke, ..MachineReport::default() }
}
