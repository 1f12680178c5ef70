//! Machines: given an address and a host, watched until they serve, and taken apart in order.

use ipnet::Ipv4Net;
use windlass_api::{
    Key, Meta, Name, Reference, Uid,
    objects::{
        Binding, Cluster, Host, HostSpec, Machine, MachineSpec, MachineStatus, NodePool, Ports, Provider, Purpose,
        Role, SANDBOX_HOSTS,
    },
    protocol::{Component, NodeState, ProcessState},
};

use crate::{
    Code, Wait, address, cluster,
    pass::{Pass, Step, ready},
};

/// A sandbox runs one control plane, so each can have the same ports and user.
const PORTS: Ports = Ports { etcd: 7379, etcd_peer: 7380, tunnel: 7381 };
const USER: u32 = 61000;

pub(crate) fn control_plane(cluster: &Cluster, release: Reference, ordinal: u32) -> Machine {
    let spec = MachineSpec {
        cluster: cluster.reference(),
        pool: None,
        role: Role::ControlPlane,
        ordinal,
        release,
        revision: 1,
        hosts: cluster.spec.control_plane.hosts.clone(),
        host: None,
        pod_cidr: None,
    };
    named(&format!("{}-cp", cluster.name()), spec)
}

pub(crate) fn worker(pool: &NodePool, cluster: &Cluster, release: Reference, ordinal: u32, pods: Ipv4Net) -> Machine {
    let spec = MachineSpec {
        pool: Some(pool.reference()),
        role: Role::Worker,
        hosts: pool.spec.hosts.clone(),
        pod_cidr: Some(pods),
        ..control_plane(cluster, release, ordinal).spec
    };
    named(pool.name().as_str(), spec)
}

/// The name follows from the owner's UID and the ordinal, so creating a Machine twice makes one.
fn named(prefix: &str, spec: MachineSpec) -> Machine {
    let mut machine = Machine::new(&format!("{prefix}-{}", suffix(spec.owner().uid, spec.ordinal)), spec);
    let spec = &machine.spec;
    machine.metadata.labels =
        Some(spec.labels().into_iter().map(|(label, owner)| (label, owner.to_string())).collect());
    machine.metadata.namespace = spec.cluster.namespace.as_ref().map(Name::to_string);
    machine
}

/// Five characters that spell no word. The stride is coprime to 27, so one owner's suffixes do not repeat.
fn suffix(owner: Uid, ordinal: u32) -> String {
    const ALPHABET: &[u8; 27] = b"bcdfghjklmnpqrstvwxz2456789";
    let number = (owner.0.as_u128() >> 64) + u128::from(ordinal) * 8_868_113;
    (0..5).map(|place| char::from(ALPHABET[(number / 27u128.pow(place) % 27) as usize])).collect()
}

pub(crate) fn plan(pass: &mut Pass, machine: &Machine) {
    if !pass.hold(machine) {
        return;
    }
    let mut judged = machine.clone();
    let status = judged.status.get_or_insert_default();
    status.address = pass.view.host_of(machine).map(|host| host.spec.address);
    let step = if let Some(unreadable) = pass.view.unreadable_child() {
        Err(Wait::unreadable(unreadable))
    } else if machine.is_deleting() {
        remove(pass, machine, status)
    } else if is_unwanted(pass, machine) {
        return pass.delete(machine);
    } else {
        place(pass, machine).and_then(|host| serving(pass, machine, host))
    };
    pass.judge(machine, &mut status.health, step.err());
    pass.record(machine, judged);
}

fn is_unwanted(pass: &Pass, machine: &Machine) -> bool {
    let (view, spec) = (pass.view, &machine.spec);
    let host = view.host_of(machine);
    let bound_release = view.cluster(&spec.cluster).and_then(|cluster| cluster.status.as_ref()?.release.as_ref());
    let is_replaceable = spec.role == Role::Worker || !view.is_in_service(machine);
    let lost_its_host = host.map_or(spec.host.is_some(), Meta::is_deleting);
    let is_of_an_earlier_attempt = bound_release.is_some_and(|release| *release != spec.release);
    // A write by a hub that was killed can land after its successor has given the same range away.
    let shares_its_pod_range = host.is_none()
        && spec.pod_cidr.is_some()
        && view
            .machines_of(spec.cluster.uid)
            .iter()
            .any(|it| it.spec.pod_cidr == spec.pod_cidr && it.id() != machine.id());

    view.fate(&spec.cluster).is_ending()
        || view.fate(spec.owner()).is_ending()
        || (is_replaceable && (lost_its_host || is_of_an_earlier_attempt || shares_its_pod_range))
}

/// Gives the Machine a host.
fn place<'v>(pass: &mut Pass<'v>, machine: &Machine) -> Step<&'v Host> {
    cluster::live(pass, &machine.spec.cluster)?;
    match (pass.view.host_of(machine), &machine.spec.host) {
        (Some(host), Some(_)) => return Ok(host),
        (Some(host), None) => {
            let mut bound = machine.clone();
            bound.spec.host = Some(host.name());
            pass.update(bound);
        }
        (None, Some(_)) => return Err(Wait::new(Code::ControlPlaneLost)),
        (None, None) if pass.view.world.objects.hosts.contains_key(&Key::global(&machine.name())) => {
            return Err(Wait::new(Code::HostNameTaken));
        }
        (None, None) => {
            let (owner, network) = (machine.reference(), Name::fixed(SANDBOX_HOSTS));
            let address =
                address::claim(pass, address::Request { owner, network, purpose: Purpose::Host, pinned: None })?;
            let (ports, user) = (machine.spec.role == Role::ControlPlane).then_some((PORTS, USER)).unzip();
            let bindings = vec![Binding { machine: machine.reference(), ports, user }];
            let spec = HostSpec { key: None, address, provider: Provider::Sandbox, bindings };
            pass.create(machine.id(), Host::new(machine.name().as_str(), spec));
        }
    }
    Err(Wait::new(Code::Allocating))
}

/// Checks each link in turn, from the host to the API server's path to the kubelet.
fn serving(pass: &Pass, machine: &Machine, host: &Host) -> Step {
    ready(host)?;
    let report = pass.view.report_of(machine).ok_or(Wait::new(Code::ComponentStarting).of(Component::Agent))?;
    let vital = if machine.spec.role == Role::Worker { Component::Kubelet } else { Component::ApiServer };
    if let Some(error) = &report.error {
        return Err(Wait::new(Code::AgentError).cause(error));
    }
    for (component, state) in &report.components {
        if let ProcessState::Failing { exit, log } = state {
            return Err(Wait::new(Code::ComponentFailing)
                .of(*component)
                .cause(format!("{component} {exit}"))
                .evidence(log.clone()));
        }
    }
    let (node, expected) = match machine.spec.role {
        Role::ControlPlane => (None, Component::CONTROL_PLANE.len()),
        Role::Worker => (Some(node_of(pass, machine)?), Component::WORKER.len()),
    };
    if let Some(trouble) = &report.unhealthy {
        return Err(Wait::new(Code::ComponentUnhealthy).of(vital).evidence([trouble.clone()]));
    }
    if !report.serving || report.components.len() < expected || (node.is_none() && report.spoke.is_none()) {
        return Err(Wait::new(Code::ComponentStarting).of(vital));
    }
    match node {
        None | Some(Some(NodeState::Ready)) => Ok(()),
        Some(Some(NodeState::NotReady(reason))) => Err(Wait::new(Code::NodeNotReady).evidence([reason.clone()])),
        Some(Some(NodeState::Unreachable(reason))) => {
            Err(Wait::new(Code::KubeletUnreachable).evidence([reason.clone()]))
        }
        Some(_) => Err(Wait::new(Code::NodeNotRegistered)),
    }
}

/// What the cluster's spoke says of a worker's Node.
fn node_of<'v>(pass: &Pass<'v>, machine: &Machine) -> Step<Option<&'v NodeState>> {
    let cluster = &machine.spec.cluster;
    let spoke = pass.view.spoke_of(cluster.uid).ok_or_else(|| {
        let replica = pass.view.control_plane_of(cluster.uid).next();
        Wait::new(Code::ControlPlaneNotServing).below(replica.map_or(cluster.subject(), Meta::subject))
    })?;
    Ok(spoke.nodes.get(&machine.id()))
}

/// Drain, destroy the host, delete the Node, free the address. A cluster that is going needs no drain.
fn remove(pass: &mut Pass, machine: &Machine, status: &mut MachineStatus) -> Step {
    let view = pass.view;
    if !view.has_vacated(machine) {
        if machine.spec.role == Role::ControlPlane {
            view.host_of(machine).map_or(Ok(()), |host| serving(pass, machine, host))?;
            return Err(Wait::new(Code::LastControlPlane));
        }
        let node = node_of(pass, machine)?;
        status.drained = node == Some(&NodeState::Drained);
        let pods = if let Some(NodeState::Draining(pods)) = node { pods.clone() } else { Vec::new() };
        return Err(Wait::new(Code::Draining).evidence(pods));
    }
    if let Some(host) = view.host_of(machine) {
        pass.delete(host);
        return Err(Wait::on(host));
    }
    if view.is_in_service(machine) && node_of(pass, machine)? != Some(&NodeState::Removed) {
        return Err(Wait::new(Code::NodeRemoving));
    }
    view.claims_of(machine.id()).first().map_or(Ok(()), |claim| Err(Wait::on(*claim)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn one_owner_never_repeats_a_name() {
        let owner = Uid::random();
        let names: std::collections::HashSet<_> = (0..100_000).map(|ordinal| suffix(owner, ordinal)).collect();
        assert_eq!(names.len(), 100_000);
    }
}
