//! Machines: given a host, kept while they are wanted, watched until they serve, and taken apart.

pub(crate) mod new;
pub(crate) mod placement;
mod removal;
mod turn_waits;
mod unwanted;
mod zones;

use placement::Placer;
use windlass_api::objects::{
    Cluster, Fault, FaultKind, Host, Judged, Machine, MachineStatus, Role,
};
use windlass_api::{Code, Meta};

use crate::engine::Pass;
use crate::facts::{View, drains, health, scaling, sleep, versions};
use crate::wait::{Step, Wait};

pub(crate) fn plan<'v>(pass: &mut Pass<'v>, placer: &mut Placer<'v>, machine: &Machine) {
    let view = pass.view;
    let mut next = machine.clone();
    let status = next.status.get_or_insert_default();
    if view.is_frozen(machine.id()) {
        // Nobody watches it meanwhile, so its grace period starts again afterwards.
        status.fault = None;
        return pass.conclude(machine, next, vec![Wait::new(Code::Frozen)], Vec::new());
    }
    if !pass.hold(machine) {
        return;
    }
    status.address = view.host_of(machine).and_then(|host| host.spec.address);
    let was_only_copy = std::mem::take(&mut status.only_copy);

    let mut waits = Vec::new();
    let mut trouble = None;
    let release = versions::settled(view, machine);
    if let Err(unreadable) = view.readable(machine.spec.cluster.uid) {
        waits.push(unreadable);
    } else if machine.is_deleting() {
        waits.extend(removal::remove(pass, machine, &mut status.drained).err());
        // A voter that is being deleted is still needed, so its failure may be what holds its deletion up.
        if view.is_voter(machine) && view.report_of(machine).is_some() {
            trouble = health::running(view, machine).err();
            waits.extend(trouble.clone());
        }
    } else if let Some(reason) = unwanted::reason(view, machine) {
        if was_only_copy {
            return pass.record(machine, next);
        }
        return pass.delete(machine, reason);
    } else if let Some(nap) = view.cluster(&machine.spec.cluster).and_then(Cluster::nap) {
        waits.push(sleep::wait_of(view, machine, nap));
    } else if *release != machine.spec.release {
        pass.update(machine, |next| next.spec.release = release.clone());
        return;
    } else {
        match placer.place(pass, machine) {
            Ok((cluster, host)) => {
                let is_rebooting = turn_waits::is_rebooting(pass, machine);
                let health = check(view, cluster, machine, host).err();
                // A node that reboots for its tuning is expected to be away.
                trouble = if is_rebooting { None } else { health.clone() };
                waits.extend(turn_waits::wait_of(view, machine, health, is_rebooting));
            }
            Err(wait) => waits.push(trouble.insert(wait).clone()),
        }
    }
    status.only_copy = !waits.is_empty() && !machine.is_deleting() && is_sole_member(view, machine);
    let kind = trouble.and_then(|wait| FaultKind::of(wait.code));
    status.fault = kind.map(|kind| {
        let since = view.this_second();
        machine.fault(kind).unwrap_or(Fault { kind, since })
    });
    status.has_served |= waits.is_empty() && !machine.is_deleting();
    note_maintenance(pass, machine, status, !waits.is_empty());

    let report = view.report_of(machine);
    let mended = report.into_iter().flat_map(|report| report.mended.clone());
    let mut notices = Vec::from_iter(Wait::if_any(Code::DriftMended, mended));
    if let Some(why) = scaling::why_needed(view, machine) {
        notices.push(Wait::new(Code::NodesNeeded).cause(format!("it stays: {why}")));
    }
    pass.conclude(machine, next, waits, notices);
}

/// After a drain, a Machine has as long to come back as it would have to start.
fn note_maintenance(
    pass: &mut Pass,
    machine: &Machine,
    status: &mut MachineStatus,
    is_waiting: bool,
) {
    const RETURN_SECONDS: u32 = 120;
    let view = pass.view;
    let since = status.returning_since.take().unwrap_or(view.this_second());
    if is_waiting && drains::wants_drain(view, machine) && drains::has_begun(view, machine) {
        status.in_maintenance = true;
        return;
    }
    let up_since = view
        .host_of(machine)
        .and_then(|host| host.status.as_ref()?.up_since);
    status.in_maintenance = status.in_maintenance
        && is_waiting
        && up_since.is_some()
        && !pass.has_lasted(since, RETURN_SECONDS);
    status.returning_since = status.in_maintenance.then_some(since);
}

/// Checks each link in turn, from the host up.
fn check(view: &View, cluster: &Cluster, machine: &Machine, host: &Host) -> Step {
    if view.is_resting(machine) {
        if versions::has_turn(cluster, machine) && !host.spec.drain {
            return Err(
                Wait::new(Code::Upgrading).doing("it is", "handing its work to the other replicas")
            );
        }
        return Err(drains::drained(host));
    }
    let is_worker = machine.spec.role == Role::Worker;
    if health::is_dead(view, machine) {
        let code = if is_worker {
            Code::NodeDead
        } else {
            Code::ReplicaDead
        };
        return Err(Wait::new(code).below(host.subject()));
    }
    health::host_is_up(host)?;
    let step = if is_worker {
        health::worker_serving(view, cluster, machine)
    } else {
        health::replica_serving(view, cluster, machine)
    };
    let Err(wait) = step else {
        return Ok(());
    };
    let may_lack_spoke = matches!(
        wait.code,
        Code::ControlPlaneNotServing | Code::ComponentRestarting
    );
    if may_lack_spoke && machine.is_ready() && health::is_spoke_moving(view, cluster) {
        return Ok(());
    }
    Err(wait.evidence(health::clock_skew(view, host)))
}

/// Whether it holds all the data of a cluster that is to keep that.
fn is_sole_member(view: &View, machine: &Machine) -> bool {
    let cluster = view.cluster(&machine.spec.cluster);
    view.member(machine.id()).is_some()
        && cluster.is_some_and(|cluster| {
            let has_old_members = cluster
                .adoption()
                .is_some_and(|adoption| !adoption.members.is_empty());
            cluster.members().len() == 1 && cluster.restore().is_none() && !has_old_members
        })
}
