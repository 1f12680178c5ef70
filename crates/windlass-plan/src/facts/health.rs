//! Whether a Machine that has its host does its job, and if not, the first link that is broken.

use windlass_api::objects::{Cluster, Cni, Host, Machine, Role};
use windlass_api::protocol::{
    Component, Crash, Custody, Disk, MachineReport, NodeState, ProcessState, Standing,
};
use windlass_api::{Code, Meta};

use super::members::Members;
use super::view::View;
use super::{adoption, usability};
use crate::wait;
use crate::wait::{Step, Wait};

/// A host that only waits for its maintenance goes on running what it has.
pub(crate) fn host_is_up(host: &Host) -> Step {
    let up_since = host.status.as_ref().and_then(|status| status.up_since);
    if (host.spec.drain || host.spec.retire) && up_since.is_some() {
        return Ok(());
    }
    wait::ready(host)
}

/// Two witnesses must agree: the hub, which hears nothing from the host, and the cluster, whose Node is not Ready or
/// whose etcd has no use of the member. A host that is drained is expected to go off.
pub(crate) fn is_dead(view: &View, machine: &Machine) -> bool {
    let host = view.host_of(machine);
    if !host.is_some_and(|host| view.is_silent(host) && !host.spec.drain) {
        return false;
    }
    if machine.spec.role == Role::Worker {
        return view.node_of(machine).and_then(takes_pods) == Some(false);
    }
    match view.cluster(&machine.spec.cluster) {
        Some(cluster) if view.member(machine.id()).is_some() => {
            Members::of(view, cluster).is_healthy(machine.id()) == Some(false)
        }
        Some(cluster) => cluster.is_initialized() && view.spoke_of(cluster.id()).is_some(),
        None => false,
    }
}

/// Whether a Node takes pods, unless it is being drained or removed.
pub(crate) fn takes_pods(node: &NodeState) -> Option<bool> {
    match node {
        NodeState::Ready | NodeState::Unreachable(_) => Some(true),
        NodeState::NotReady(_) | NodeState::NoPodNetwork(_) | NodeState::Absent => Some(false),
        NodeState::Draining(_) | NodeState::Drained | NodeState::Removed => None,
    }
}

/// The Machine's report, unless it says that the agent or a process is failing.
pub(crate) fn running<'v>(view: &View<'v>, machine: &Machine) -> Step<&'v MachineReport> {
    let Some(report) = view.report_of(machine) else {
        return Err(not_up_yet(machine, Component::Agent));
    };
    has_room(view, machine)?;
    if let Some(trouble) = report.storage.as_ref().or(report.hung.as_ref()) {
        return Err(Wait::found(trouble));
    }
    if let Some(etcd) = report.etcd.filter(|etcd| etcd.is_full) {
        let limit = report.limits.unwrap_or_default().etcd_size;
        let sizes = format!("its database takes {}, and may take {limit}", etcd.size);
        return Err(Wait::new(Code::EtcdFull).evidence([sizes]));
    }
    if let Some(error) = &report.error {
        return Err(Wait::new(Code::AgentError).cause(error));
    }
    for (component, state) in &report.components {
        if let ProcessState::Failing { exit, log, crash } = state {
            let wait = failing(machine, *component, *crash);
            return Err(wait
                .cause(format!("{component} {exit}"))
                .evidence(log.clone()));
        }
    }
    Ok(report)
}

fn failing(machine: &Machine, component: Component, crash: Option<Crash>) -> Wait {
    let wait = Wait::new(Code::ComponentFailing).of(component);
    match crash {
        Some(Crash::OutOfMemory) if machine.spec.role == Role::ControlPlane => {
            wait.fix("Raise `controlPlane.limits.memory` in the Cluster, or give the host more memory.")
        }
        Some(Crash::OutOfMemory) => wait.fix("Give the host more memory, or keep some from pods with the kubelet's `systemReserved`."),
        Some(Crash::PortTaken) => wait.fix("Stop the process that has the port. The agent keeps trying."),
        None if component == Component::Etcd => {
            wait.or_else("If its data is lost, delete this Machine, or for a lone replica run `windlass restore`.")
        }
        None => wait,
    }
}

/// What has once run is not called starting.
pub(crate) fn not_up_yet(machine: &Machine, component: Component) -> Wait {
    let code = if machine.has_served() {
        Code::ComponentRestarting
    } else {
        Code::ComponentStarting
    };
    Wait::new(code).of(component)
}

/// How far a host's clock is off, if that is far enough to matter.
pub(crate) fn clock_skew(view: &View, host: &Host) -> Option<String> {
    let minutes = view.host_report(host)?.minutes_ahead?;
    let way = if minutes > 0 { "ahead of" } else { "behind" };
    let minutes = minutes.unsigned_abs();
    Some(format!(
        "the clock of {} is {minutes} min {way} the hub's",
        host.subject()
    ))
}

/// Whether the spoke has left a replica that is being drained, for one that serves and is about to run it.
pub(crate) fn is_spoke_moving(view: &View, cluster: &Cluster) -> bool {
    let members = Members::of(view, cluster);
    let is_drained = |replica: &Machine| {
        view.is_resting(replica) && view.host_of(replica).is_some_and(|host| host.spec.drain)
    };
    view.spoke_of(cluster.id()).is_none()
        && view.control_plane_of(cluster.id()).any(is_drained)
        && members.iter().any(|member| members.is_serving(member))
}

/// A full disk comes first, since it makes everything else fail in words of its own.
fn has_room(view: &View, machine: &Machine) -> Step {
    let spoke = view.spoke_of(machine.spec.cluster.uid);
    let is_pressed = spoke.is_some_and(|spoke| spoke.pressed.contains(&machine.id()));
    if let Some(host) = view.host_of(machine)
        && let Some(report) = view.host_report(host)
        && let Some(disk) = &report.low_disk
        && (disk.free < Disk::FULL || is_pressed)
    {
        let cause = format!("{} has {disk}", host.subject());
        return Err(Wait::new(Code::HostDiskFull).about(host).cause(cause));
    }
    if is_pressed {
        return Err(Wait::new(Code::DiskPressure));
    }
    Ok(())
}

/// Whether `expected` processes run, and the one that matters most passes its health check.
fn healthy(machine: &Machine, report: &MachineReport, vital: Component, expected: usize) -> Step {
    let last_end = report.last_end.iter().map(|end| format!("{vital} {end}"));
    if let Some(trouble) = &report.unhealthy {
        let wait = Wait::new(Code::ComponentUnhealthy).of(vital);
        let cause = format!("{vital} runs, but does not pass its health check");
        return Err(wait
            .cause(cause)
            .evidence([trouble.clone()])
            .evidence(last_end));
    }
    if !report.serving || report.components.len() < expected {
        return Err(not_up_yet(machine, vital).evidence(last_end));
    }
    if let Some(routing) = report.routing.as_ref().filter(|routing| routing.is_unheard) {
        return Err(Wait::new(Code::BgpSessionDown).evidence(routing.down.clone()));
    }
    Wait::if_any(Code::AddressFailing, report.address_trouble.clone()).map_or(Ok(()), Err)
}

pub(crate) fn replica_serving(view: &View, cluster: &Cluster, replica: &Machine) -> Step {
    let members = Members::of(view, cluster);
    let is_listed = members
        .iter()
        .any(|member| member.machine.uid == replica.id());
    if cluster.endpoint().is_none() || !(is_listed || cluster.is_initialized()) {
        return Err(Wait::on(cluster));
    }
    if !is_listed && !members.all.is_empty() {
        return Err(members.wait_of(replica));
    }
    let report = running(view, replica)?;
    if view.member(replica.id()).is_some() && !view.is_voter(replica) {
        return Err(members.wait_of(replica));
    }
    if let Some(trouble) = &report.trouble {
        return Err(Wait::found(trouble));
    }
    healthy(
        replica,
        report,
        Component::ApiServer,
        Component::CONTROL_PLANE.len(),
    )?;

    let holder = view.spoke_holder(cluster.id());
    let runs_spoke = holder.is_some_and(|(holder, _)| holder.id() == replica.id());
    let is_behind = report.revision.unwrap_or(replica.spec.revision) != replica.spec.revision;
    if is_behind || (runs_spoke && view.spoke_of(cluster.id()).is_none()) {
        return Err(not_up_yet(replica, Component::ApiServer));
    }
    if let Some(member) = view.member_report(cluster.id(), replica.id())
        && (member.standing != Standing::Voter || member.unhealthy.is_some())
    {
        let why = member.unhealthy.as_deref();
        let why = why.unwrap_or("etcd does not list it as a voter");
        return Err(Wait::new(Code::MemberUnhealthy).evidence([why.into()]));
    }
    Ok(())
}

/// The last links are the API server's path to the kubelet, and whether pods work there.
pub(crate) fn worker_serving(view: &View, cluster: &Cluster, worker: &Machine) -> Step {
    if cluster.endpoint().is_none() {
        return Err(Wait::new(Code::ControlPlaneNotServing).below(cluster.subject()));
    }
    let report = running(view, worker)?;
    if adoption::node_of(view, worker).is_some() && report.custody < Some(Custody::TakeOver) {
        return Err(Wait::new(Code::NodeAwaitsAdoption));
    }
    let node = known_node(view, worker)?;
    let expected = Component::WORKER.len() - usize::from(!cluster.spec.kube_proxy);
    healthy(worker, report, Component::Kubelet, expected)?;
    if report.probes_pods {
        return Err(Wait::new(Code::PodsProbing));
    }
    usability::of_worker(view, worker)?;
    let (code, why) = match (node, &report.api_trouble) {
        (Some(NodeState::Ready), _) => match &report.drift {
            Some(drift) => return Err(Wait::new(Code::TuningDrift).cause(drift)),
            None => return Ok(()),
        },
        (_, Some(why)) => (Code::EndpointUnreachable, Some(why)),
        (Some(NodeState::NoPodNetwork(_)), _) if cluster.spec.cni == Cni::None => {
            (Code::PodNetworkMissing, None)
        }
        (Some(NodeState::NotReady(why) | NodeState::NoPodNetwork(why)), _) => {
            (Code::NodeNotReady, Some(why))
        }
        (Some(NodeState::Unreachable(why)), _) => (Code::KubeletUnreachable, Some(why)),
        _ => (Code::NodeNotRegistered, None),
    };
    Err(Wait::new(code).evidence(why.cloned()))
}

/// What the spoke says of a worker's Node. It waits while there is no spoke to say.
pub(crate) fn known_node<'v>(view: &View<'v>, worker: &Machine) -> Step<Option<&'v NodeState>> {
    let cluster = &worker.spec.cluster;
    // No kubelet starts until its cluster is initialized, and only the cluster can say what holds that up.
    if !view.is_in_service(worker) {
        return Err(Wait::new(Code::ControlPlaneNotServing).below(cluster.subject()));
    }
    let Some(spoke) = view.spoke_of(cluster.uid) else {
        let holder = view.spoke_holder(cluster.uid);
        let cause = holder.map_or(cluster.subject(), |(replica, _)| replica.subject());
        return Err(Wait::new(Code::ControlPlaneNotServing).below(cause));
    };
    Ok(spoke.nodes.get(&worker.id()))
}
