//! Whether a Machine that has its host does its job, and if not, the first link that is broken.

use windlass_api::Meta;
use windlass_api::objects::{Cluster, Cni, Host, Machine, Role, Stage};
use windlass_api::protocol::{Component, Disk, MachineReport, NodeState, ProcessState, Standing};

use crate::machine::is_dead;
use crate::pass::{Pass, Step, ready};
use crate::rollout::orders;
use crate::view::View;
use crate::{Code, Wait, maintenance, membership, replicas, upgrade};

/// A host that only waits for its maintenance goes on running what it has.
pub(crate) fn host_is_up(host: &Host) -> Step {
    const DOWN: [Code; 11] = [
        Code::AgentTooOld,
        Code::HostUnknown,
        Code::HostSilent,
        Code::HostStarting,
        Code::HostStopping,
        Code::HostPoweredOff,
        Code::HostNotApproved,
        Code::SandboxFailed,
        Code::NoSandboxes,
        Code::VmOff,
        Code::VmGone,
    ];
    let mut waits = host.status.iter().flat_map(|status| &status.health.waits);
    let is_down = waits.any(|waiting| {
        DOWN.iter()
            .any(|code| waiting.finding.code == code.as_str())
    });
    if (host.spec.drain || host.spec.retire) && !is_down {
        Ok(())
    } else {
        ready(host)
    }
}

/// Checks each link in turn, from the host up.
pub(crate) fn serving(pass: &mut Pass, machine: &Machine, host: &Host) -> Step {
    let (view, cluster) = (
        pass.view,
        crate::cluster::live(pass, &machine.spec.cluster)?,
    );
    match machine.spec.role {
        Role::Worker => {
            let health = match is_dead(view, machine) {
                true => Err(Wait::new(Code::NodeDead).below(host.subject())),
                false => host_is_up(host).and_then(|()| worker_serving(view, cluster, machine)),
            };
            orders::wait_of(pass, machine, health.err()).map_or(Ok(()), Err)
        }
        _ if view
            .member(machine.id())
            .is_some_and(|member| member.resting) =>
        {
            let is_upgrading = upgrade::orders::has_turn(cluster, machine.id()) && !host.spec.drain;
            Err(if is_upgrading {
                Wait::new(Code::Upgrading).cause("it is handing its work to the other replicas")
            } else {
                maintenance::drained(host)
            })
        }
        _ if replicas::is_dead(view, machine) => {
            Err(Wait::new(Code::ReplicaDead).below(host.subject()))
        }
        Role::ControlPlane => {
            host_is_up(host).and_then(|()| replica_serving(view, cluster, machine))
        }
    }
}

/// The Machine's report, unless it says that the agent or a process is failing.
fn running<'v>(view: &View<'v>, machine: &Machine) -> Step<&'v MachineReport> {
    let report = view
        .report_of(machine)
        .ok_or(Wait::new(Code::ComponentStarting).of(Component::Agent))?;
    has_room(view, machine)?;
    if let Some(etcd) = report.etcd.filter(|etcd| etcd.is_full) {
        let limit = report.limits.unwrap_or_default().etcd_size;
        return Err(Wait::new(Code::EtcdFull).evidence([format!(
            "its database takes {}, and may take {limit}",
            etcd.size
        )]));
    }
    if let Some(error) = &report.error {
        return Err(Wait::new(Code::AgentError).cause(error));
    }
    for (component, state) in &report.components {
        if let ProcessState::Failing { exit, log } = state {
            let mut wait = Wait::new(Code::ComponentFailing).of(*component);
            if *component == Component::Etcd {
                wait = wait
                    .or_else("If its data is lost, delete this Machine, or for a lone replica run `windlass restore`.");
            }
            return Err(wait
                .cause(format!("{component} {exit}"))
                .evidence(log.clone()));
        }
    }
    Ok(report)
}

/// How the agent or a process is failing, if its report says so.
pub(crate) fn failure_of(view: &View, machine: &Machine) -> Option<Wait> {
    view.report_of(machine)
        .and_then(|_| running(view, machine).err())
}

/// A full disk comes first, since it makes everything else fail in words of its own.
fn has_room(view: &View, machine: &Machine) -> Step {
    let Some(host) = view.host_of(machine) else {
        return Ok(());
    };
    let is_pressed = view
        .spoke_of(machine.spec.cluster.uid)
        .is_some_and(|spoke| spoke.pressed.contains(&machine.id()));
    match view
        .host_report(host)
        .and_then(|report| report.low_disk.as_ref())
    {
        Some(disk) if disk.free < Disk::FULL || is_pressed => Err(Wait::new(Code::HostDiskFull)
            .about(host)
            .cause(format!("{} has {disk}", host.subject()))),
        _ if is_pressed => Err(Wait::new(Code::DiskPressure)),
        _ => Ok(()),
    }
}

fn healthy(report: &MachineReport, vital: Component, expected: usize) -> Step {
    match (&report.unhealthy, &report.address_trouble) {
        (Some(trouble), _) => Err(Wait::new(Code::ComponentUnhealthy)
            .of(vital)
            .evidence([trouble.clone()])),
        _ if !report.serving || report.components.len() < expected => {
            Err(Wait::new(Code::ComponentStarting).of(vital))
        }
        (_, Some(trouble)) => Err(Wait::new(Code::AddressFailing).evidence([trouble.clone()])),
        _ => Ok(()),
    }
}

pub(crate) fn replica_serving(view: &View, cluster: &Cluster, replica: &Machine) -> Step {
    let stage = view.member(replica.id()).map(|member| member.stage);
    let is_listed = cluster
        .members()
        .iter()
        .any(|member| member.machine.uid == replica.id());
    if cluster
        .status
        .as_ref()
        .is_none_or(|status| status.endpoint.is_none())
        || !(is_listed || cluster.is_founded())
    {
        return Err(Wait::on(cluster));
    } else if !is_listed && !cluster.members().is_empty() {
        return Err(membership::wait_of(view, cluster, replica));
    }
    let report = running(view, replica)?;
    if stage.is_some_and(|stage| stage != Stage::Voting) {
        return Err(membership::wait_of(view, cluster, replica));
    }
    healthy(report, Component::ApiServer, Component::CONTROL_PLANE.len())?;
    let has_seat = view
        .seat_of(cluster.id())
        .is_some_and(|(seated, _)| seated.id() == replica.id());
    let is_behind = report
        .revision
        .is_some_and(|revision| revision != replica.spec.revision);
    match view.member_report(cluster.id(), replica.id()) {
        _ if is_behind || (has_seat && view.spoke_of(cluster.id()).is_none()) => {
            Err(Wait::new(Code::ComponentStarting).of(Component::ApiServer))
        }
        Some(member) if member.standing != Standing::Voter || member.unhealthy.is_some() => {
            let evidence = member
                .unhealthy
                .clone()
                .unwrap_or("etcd does not list it as a voter".into());
            Err(Wait::new(Code::MemberUnhealthy).evidence([evidence]))
        }
        _ => Ok(()),
    }
}

/// The last link is the API server's path to the kubelet.
pub(crate) fn worker_serving(view: &View, cluster: &Cluster, worker: &Machine) -> Step {
    if cluster
        .status
        .as_ref()
        .is_none_or(|status| status.endpoint.is_none())
    {
        return Err(Wait::new(Code::ControlPlaneNotServing).below(cluster.subject()));
    }
    let report = running(view, worker)?;
    let node = node_of(view, worker)?;
    healthy(
        report,
        Component::Kubelet,
        Component::WORKER.len() - usize::from(!cluster.spec.kube_proxy),
    )?;
    match (node, &report.api_trouble) {
        (Some(NodeState::Ready), _) => report.drift.clone().map_or(Ok(()), |drift| {
            Err(Wait::new(Code::TuningDrift).cause(drift))
        }),
        (_, Some(trouble)) => Err(Wait::new(Code::EndpointUnreachable).evidence([trouble.clone()])),
        (Some(NodeState::NotReady(why)), _)
            if cluster.spec.cni == Cni::None && why.contains("NetworkPluginNotReady") =>
        {
            Err(Wait::new(Code::PodNetworkMissing))
        }
        (Some(NodeState::NotReady(why)), _) => {
            Err(Wait::new(Code::NodeNotReady).evidence([why.clone()]))
        }
        (Some(NodeState::Unreachable(why)), _) => {
            Err(Wait::new(Code::KubeletUnreachable).evidence([why.clone()]))
        }
        _ => Err(Wait::new(Code::NodeNotRegistered)),
    }
}

/// What the cluster's spoke says of a worker's Node.
pub(crate) fn node_of<'v>(view: &View<'v>, machine: &Machine) -> Step<Option<&'v NodeState>> {
    let cluster = &machine.spec.cluster;
    // No kubelet starts until its cluster is founded, and only the cluster can say what holds that up.
    if !view.is_in_service(machine) {
        return Err(Wait::new(Code::ControlPlaneNotServing).below(cluster.subject()));
    }
    let spoke = view.spoke_of(cluster.uid).ok_or_else(|| {
        let seat = view.seat_of(cluster.uid);
        Wait::new(Code::ControlPlaneNotServing)
            .below(seat.map_or(cluster.subject(), |(replica, _)| replica.subject()))
    })?;
    Ok(spoke.nodes.get(&machine.id()))
}
