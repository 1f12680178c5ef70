//! Sets the model up as the real world is now.

use jiff::Timestamp;
use windlass_api::balancing::Balancer;
use windlass_api::objects::{self, Cluster, FaultKind, Judged, Machine, NodePool, Rollout, Usage};
use windlass_api::protocol::{
    AddonReport, Assignment, Duty, Leftovers, MachineReport, NodeState, Obstacle, SpokeReport,
    Standing,
};
use windlass_api::{Code, Meta, Severity};
use windlass_checks::etcd::MemberId;
use windlass_plan::{View, World, plan};

use crate::hosts::{Host, Hosts};
use crate::inside::Inside;

/// The faults that, once overdue, are taken to last.
const LASTING: [FaultKind; 5] = [
    FaultKind::AgentError,
    FaultKind::Failing,
    FaultKind::Unhealthy,
    FaultKind::Unregistered,
    FaultKind::NotReady,
];

pub(super) fn hosts_like(world: &World, now: Timestamp) -> Hosts {
    let view = View::new(world, now);
    let mut hosts = Hosts::default();
    for cluster in world.objects.clusters.values() {
        if cluster.is_initialized() {
            let inside = inside_of(&view, cluster);
            hosts.clusters.insert(cluster.first_id(), inside);
        }
    }
    for claim in world.objects.claims.values() {
        if claim.usage() == Usage::Skipped {
            hosts.squatted.insert(claim.spec.address);
        }
    }
    for (place, seen) in &world.avi {
        match seen.balancers() {
            Ok(balancers) => {
                let made = balancers.filter(|(_, state)| state.address.is_some());
                let made = made.map(|(balancer, state)| Balancer {
                    address: state.address,
                    ..balancer.clone()
                });
                hosts.balancers.insert(*place, made.collect());
            }
            Err(error) => hosts
                .avi_errors
                .push((seen.order.avi.clone(), error.clone())),
        }
    }
    let mut assignments = plan(world, now).assignments;
    for real in world.objects.hosts.values() {
        let id = real.id();
        if real.vm_id().is_some() && !view.is_vm_gone(real) {
            hosts.vms.insert(id);
        }
        let owner = real.owner().and_then(|owner| view.machine(owner));
        let cluster = owner.and_then(|it| world.objects.clusters.with_uid(it.spec.cluster.uid));
        if view.is_silent(real) && cluster.and_then(Cluster::nap).is_none() {
            hosts.hung.insert(id);
        }
        if let Some(Err(error)) = world.vms.get(&id).map(|seen| &seen.outcome)
            && view.host_report(real).is_none()
        {
            hosts.provider_errors.insert(id, error.clone());
        }
        let assignment = assignments.remove(&id).unwrap_or_default();
        add_host(&mut hosts, world, &view, now, real, assignment);
    }
    hosts
}

fn add_host(
    hosts: &mut Hosts,
    world: &World,
    view: &View,
    now: Timestamp,
    real: &objects::Host,
    assignment: Assignment,
) {
    let Some(address) = real.spec.address else {
        return;
    };
    let report = view.host_report(real);
    let sandbox = world.sandboxes.get(&real.id());
    let mut host = Host::new(sandbox.and_then(|sandbox| sandbox.machine), address);
    let is_running = sandbox.is_some_and(|sandbox| sandbox.running.is_some());
    host.is_on = report.is_some() || (is_running && !view.is_silent(real));
    if let Some(inventory) = report.map(|report| &report.inventory).or(real.inventory()) {
        host.inventory = inventory.clone();
    }
    host.low_disk = report.and_then(|report| report.low_disk.clone());
    host.machines = assignment.machines;
    for (&id, assignment) in &host.machines {
        hosts.releases.insert(id, assignment.release_uid);
        let has_started = match &assignment.duty {
            Duty::ControlPlane(duty) => !duty.may_start_empty,
            Duty::Worker(duty) => {
                hosts.tunings.insert(id, (*duty.tuning).clone());
                !duty.tunnels.is_empty()
            }
        };
        if has_started {
            host.started.insert(id);
        }
        let Some(report) = report.and_then(|report| report.machines.get(&id)) else {
            continue;
        };
        hosts.keys.extend(report.keys.map(|keys| (id, keys)));
        if report.needs_drain {
            hosts.astray.insert(id);
        }
        let machine = world.objects.machines.with_uid(id);
        if machine.is_some_and(|machine| is_ailing(view, now, machine, report)) {
            hosts.ailing.insert(id, (**report).clone());
        }
    }
    hosts.all.insert(real.id(), host);
}

/// What is starting, or in the middle of its turn, is not broken. Nor is a replica that serves.
fn is_ailing(view: &View, now: Timestamp, machine: &Machine, report: &MachineReport) -> bool {
    let mut faults = LASTING.into_iter().filter_map(|kind| machine.fault(kind));
    let is_in_turn = view
        .progress_of(machine)
        .is_some_and(|node| node.turn.is_some());
    let is_serving_replica = report.serving && machine.spec.pool.is_none();
    faults.any(|fault| fault.is_overdue(now)) && !is_in_turn && !is_serving_replica
}

/// An add-on whose pods are starting, with nothing in their way, is not broken until it is overdue.
fn forget_starting_addons(spoke: &mut SpokeReport, cluster: &Cluster) {
    let waits = cluster.health().into_iter().flat_map(|it| &it.waits);
    let mut findings = waits.map(|waiting| &waiting.finding);
    if findings.any(|it| it.code == Code::AddonUnhealthy && it.severity > Severity::Info) {
        return;
    }
    let is_starting = |obstacle: Option<&_>| matches!(obstacle, None | Some(Obstacle::Replacing));
    for (name, troubles) in &mut spoke.addons {
        if is_starting(spoke.obstacles.get(name)) {
            troubles.clear();
        }
    }
    for (id, report) in &mut spoke.user_addons {
        if let AddonReport::Applied(_, troubles) = report
            && is_starting(spoke.user_obstacles.get(id))
        {
            troubles.clear();
        }
    }
}

/// What a cluster's spoke last said of it.
fn inside_of(view: &View, cluster: &Cluster) -> Inside {
    let mut spoke = view.spoke_of(cluster.id()).cloned().unwrap_or_default();
    forget_starting_addons(&mut spoke, cluster);
    let replicas = view.control_plane_of(cluster.id());
    let surveys = replicas.filter_map(|replica| view.report_of(replica)?.survey.clone()?.ok());
    let mut inside = Inside {
        term: spoke.term,
        changes: 1 << 32,
        guarded: spoke.guarded,
        services: spoke.services.unwrap_or_default(),
        local_volumes: spoke.local_volumes,
        user_addons: spoke.user_addons,
        cordoned: spoke.cordoned,
        survey: surveys.last().unwrap_or_default(),
        keyring: (view.control_plane_of(cluster.id()))
            .find_map(|replica| view.report_of(replica)?.keyring),
        leftovers: spoke.rotation.map(|(_, outcome)| {
            outcome.map(|left| Leftovers {
                has_old_dns: false,
                ..left
            })
        }),
        ..Inside::default()
    };
    // An add-on that has no worker to run on yet is not broken, nor is one whose node a rollout has just disturbed.
    let disturbs = |rollout: &Rollout| {
        rollout.failure.is_some() || rollout.nodes.values().any(|node| node.turn.is_some())
    };
    let pools = view.pools_of(cluster).into_iter();
    let is_disturbed = pools.filter_map(NodePool::rollout).any(disturbs);
    if !is_disturbed && spoke.nodes.values().any(|node| *node == NodeState::Ready) {
        inside.addons = spoke.addons;
    }
    for (member, id) in cluster.members().iter().zip(0..) {
        let report = spoke.members.get(&member.machine.uid);
        let votes = match report.map(|report| report.standing) {
            Some(Standing::Absent | Standing::Removed) => continue,
            Some(Standing::Learner) => false,
            Some(Standing::Voter) | None => true,
        };
        inside.members.insert(member.peer, (MemberId(id), votes));
    }
    for (worker, state) in &spoke.nodes {
        let is_drained = match state {
            NodeState::Absent | NodeState::Removed => continue,
            NodeState::Draining(_) => false,
            NodeState::Drained => true,
            _ => spoke
                .marked
                .get(worker)
                .is_some_and(|node| node.is_cordoned),
        };
        inside.nodes.insert(*worker, is_drained);
    }
    inside
}
