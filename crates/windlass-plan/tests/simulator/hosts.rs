//! Simulated hosts: each obeys its last assignment and reports, as an agent and its spoke would.

use std::{collections::BTreeMap, net::Ipv4Addr};

use windlass_api::{
    Architecture, Uid,
    objects::Inventory,
    protocol::{
        Component, Duty, MachineAssignment, MachineReport, NodeOrder, NodeState, ProcessState, Report, SpokeReport,
    },
};

pub struct Host {
    pub machine: Uid,
    pub address: Ipv4Addr,
    pub is_on: bool,
    pub assignment: Option<MachineAssignment>,
    /// On a control plane: its cluster's Nodes, by Machine, and whether each has been drained.
    pub nodes: BTreeMap<Uid, bool>,
}

/// By the Host's UID.
#[derive(Default)]
pub struct Hosts(pub BTreeMap<Uid, Host>);

impl Hosts {
    pub fn control_plane_of(&mut self, cluster: Uid) -> Option<&mut Host> {
        let is_it = |it: &MachineAssignment| it.cluster.uid == cluster && matches!(it.duty, Duty::ControlPlane(_));
        self.0.values_mut().find(|host| host.assignment.as_ref().is_some_and(is_it))
    }

    /// Lets a host that is on do what it was last told, and returns what it then sees.
    pub fn work(&mut self, host: Uid) -> Report {
        let Host { machine, ref assignment, .. } = self.0[&host];
        let report = assignment.clone().map(|assignment| match &assignment.duty {
            Duty::Worker(duty) => {
                let replica = self.control_plane_of(assignment.cluster.uid);
                if let Some(replica) = replica.filter(|replica| replica.is_on && !duty.tunnels.is_empty()) {
                    replica.nodes.entry(machine).or_insert(false);
                }
                serving(&Component::WORKER, None)
            }
            Duty::ControlPlane(duty) => {
                let machines = assignment.workers.keys().chain(duty.orders.keys());
                let nodes =
                    machines.map(|&worker| (worker, self.node(host, worker, duty.orders.get(&worker)))).collect();
                serving(&Component::CONTROL_PLANE, Some(SpokeReport { nodes, addons: BTreeMap::new() }))
            }
        });
        let (kernel, agent_version) = ("simulated".into(), "simulated".into());
        let inventory = Inventory { architecture: Architecture::Amd64, cpus: 1, memory: 1, kernel, agent_version };
        Report { inventory, machines: report.map(|report| (machine, report)).into_iter().collect() }
    }

    fn node(&mut self, replica: Uid, worker: Uid, order: Option<&NodeOrder>) -> NodeState {
        let is_on = self.0.values().any(|host| host.machine == worker && host.is_on);
        let nodes = &mut self.0.get_mut(&replica).unwrap().nodes;
        match (order, nodes.get_mut(&worker)) {
            (Some(NodeOrder::Remove), _) => {
                nodes.remove(&worker);
                NodeState::Removed
            }
            (Some(NodeOrder::Drain), Some(drained @ false)) => {
                *drained = true;
                NodeState::Draining(vec!["pod default/web is stopping".into()])
            }
            (Some(NodeOrder::Drain), Some(true)) => NodeState::Drained,
            // A Node that registers after this has been given no pods.
            (Some(NodeOrder::Drain), None) => {
                nodes.extend(is_on.then_some((worker, true)));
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
