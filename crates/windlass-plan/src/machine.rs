//! Machines: named, kept while they are wanted, and watched until they serve.

use ipnet::Ipv4Net;
use windlass_api::{
    Meta, Name, Reference, Uid,
    objects::{Cluster, Cni, Host, Machine, MachineSpec, NodePool, Role},
    protocol::{Component, NodeState, ProcessState},
};

use crate::{
    Code, Wait,
    pass::{Pass, Step, ready},
    placement::place,
    removal::remove,
    view::View,
};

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
    status.address = pass.view.host_of(machine).and_then(|host| host.spec.address);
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
    // One that has no host yet costs nothing to make again from the newer spec.
    let wanted_hosts = match &spec.pool {
        Some(pool) => view.pool(pool).map(|pool| &pool.spec.hosts),
        None => view.cluster(&spec.cluster).map(|cluster| &cluster.spec.control_plane.hosts),
    };
    let is_outdated = host.is_none() && wanted_hosts.is_some_and(|wanted| *wanted != spec.hosts);
    // A write by a hub that was killed can land after its successor has given the same range away.
    let shares_its_pod_range = host.is_none()
        && spec.pod_cidr.is_some()
        && view
            .machines_of(spec.cluster.uid)
            .iter()
            .any(|it| it.spec.pod_cidr == spec.pod_cidr && it.id() != machine.id());

    view.fate(&spec.cluster).is_ending()
        || view.fate(spec.owner()).is_ending()
        || (is_replaceable && (lost_its_host || is_of_an_earlier_attempt || is_outdated || shares_its_pod_range))
}

/// Two witnesses must agree: the hub, which hears nothing from the host, and the cluster, whose Node is not Ready.
pub(crate) fn is_dead(view: &View, machine: &Machine) -> bool {
    let node = view.spoke_of(machine.spec.cluster.uid).and_then(|spoke| spoke.nodes.get(&machine.id()));
    view.host_of(machine).is_some_and(|host| view.is_silent(host))
        && matches!(node, Some(NodeState::NotReady(_) | NodeState::Absent))
}

/// Checks each link in turn, from the host to the API server's path to the kubelet.
fn serving(pass: &Pass, machine: &Machine, host: &Host) -> Step {
    if is_dead(pass.view, machine) {
        return Err(Wait::new(Code::NodeDead).below(host.subject()));
    }
    ready(host)?;
    let cluster = pass.view.cluster(&machine.spec.cluster).map(|cluster| &cluster.spec);
    let (has_proxy, has_own_cni) =
        (cluster.is_some_and(|it| it.kube_proxy), cluster.is_some_and(|it| it.cni == Cni::None));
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
        Role::Worker => (Some(node_of(pass, machine)?), Component::WORKER.len() - usize::from(!has_proxy)),
    };
    if let Some(trouble) = &report.unhealthy {
        return Err(Wait::new(Code::ComponentUnhealthy).of(vital).evidence([trouble.clone()]));
    }
    if !report.serving || report.components.len() < expected || (node.is_none() && report.spoke.is_none()) {
        return Err(Wait::new(Code::ComponentStarting).of(vital));
    }
    match node {
        None | Some(Some(NodeState::Ready)) => Ok(()),
        Some(Some(NodeState::NotReady(reason))) if has_own_cni && reason.contains("NetworkPluginNotReady") => {
            Err(Wait::new(Code::PodNetworkMissing))
        }
        Some(Some(NodeState::NotReady(reason))) => Err(Wait::new(Code::NodeNotReady).evidence([reason.clone()])),
        Some(Some(NodeState::Unreachable(reason))) => {
            Err(Wait::new(Code::KubeletUnreachable).evidence([reason.clone()]))
        }
        Some(_) => Err(Wait::new(Code::NodeNotRegistered)),
    }
}

/// What the cluster's spoke says of a worker's Node.
pub(crate) fn node_of<'v>(pass: &Pass<'v>, machine: &Machine) -> Step<Option<&'v NodeState>> {
    let cluster = &machine.spec.cluster;
    // No kubelet starts until its cluster is founded, and only the cluster can say what holds that up.
    if !pass.view.is_in_service(machine) {
        return Err(Wait::new(Code::ControlPlaneNotServing).below(cluster.subject()));
    }
    let spoke = pass.view.spoke_of(cluster.uid).ok_or_else(|| {
        let replica = pass.view.control_plane_of(cluster.uid).next();
        Wait::new(Code::ControlPlaneNotServing).below(replica.map_or(cluster.subject(), Meta::subject))
    })?;
    Ok(spoke.nodes.get(&machine.id()))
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
