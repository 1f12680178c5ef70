//! Taking a Machine apart: drain it, destroy or wipe its host, delete its Node, free its address.

use jiff::{SignedDuration, Timestamp};
use windlass_api::objects::{Host, Machine, MachineStatus, Phase, Provider, Role};
use windlass_api::protocol::{NodeOrder, NodeState};
use windlass_api::{ABANDON, Meta};

use crate::pass::{Pass, Step};
use crate::readiness::node_of;
use crate::rollout::orders;
use crate::view::View;
use crate::{Code, Wait, cluster, membership};

/// A cluster that is going needs no drain.
pub(crate) fn remove(pass: &mut Pass, machine: &Machine, status: &mut MachineStatus) -> Step {
    let view = pass.view;
    if !view.has_vacated(machine) {
        return match machine.spec.role {
            Role::ControlPlane => withdraw(pass, machine, status),
            Role::Worker => drain(pass, machine, status),
        };
    }
    if let Some(host) = holder_of(view, machine) {
        return Err(match host.spec.provider {
            Provider::Sandbox | Provider::Vsphere => {
                pass.delete(host);
                Wait::on(host)
            }
            _ if view.is_silent(host) => Wait::new(Code::HostCannotBeWiped)
                .cause(format!(
                    "{} does not answer, so it cannot be wiped",
                    host.subject()
                ))
                .evidence(
                    orders::tuning(view, machine)
                        .boot_arguments()
                        .first()
                        .map(|_| "it may be rebooting, to be rid of its kernel arguments".into()),
                ),
            _ => (Wait::new(Code::Wiping).cause(format!("{} is being wiped", host.subject())))
                .evidence(
                    view.report_of(machine)
                        .and_then(|report| report.error.clone()),
                ),
        });
    }
    if machine.spec.role == Role::Worker
        && view.is_in_service(machine)
        && node_of(view, machine)? != Some(&NodeState::Removed)
    {
        return Err(Wait::new(Code::NodeRemoving));
    }
    view.claims_of(machine.id())
        .iter()
        .next()
        .map_or(Ok(()), |claim| Err(Wait::on(claim)))
}

/// A replica's host may go once etcd has no member on it.
fn withdraw(pass: &Pass, replica: &Machine, status: &mut MachineStatus) -> Step {
    let cluster = cluster::live(pass, &replica.spec.cluster)?;
    // Until then, a killed hub's write that admits it, or founds the cluster with it, could still land.
    status.drained = cluster
        .status
        .as_ref()
        .is_some_and(|it| it.struck_off.contains(&replica.id()));
    let is_member = cluster.is_founded() && pass.view.member(replica.id()).is_some();
    Err(if !is_member {
        Wait::new(Code::MemberLeaving)
    } else {
        membership::wait_of(pass.view, cluster, replica)
    })
}

fn drain(pass: &mut Pass, machine: &Machine, status: &mut MachineStatus) -> Step {
    let view = pass.view;
    if !view.is_in_service(machine)
        || is_a_dead_vm(view, machine)
        || (is_abandoned(view, machine)
            && view
                .host_of(machine)
                .is_none_or(|host| view.is_silent(host)))
    {
        status.drained = true;
        return Err(Wait::new(Code::Draining));
    }
    if let Some(time) = forced_at(view, machine) {
        pass.has_come(time);
    }
    let node = node_of(view, machine)?;
    status.drained = node == Some(&NodeState::Drained);
    let remaining = if let Some(NodeState::Draining(remaining)) = node {
        remaining.clone()
    } else {
        Vec::new()
    };
    let wait = match view
        .host_of(machine)
        .filter(|host| view.is_silent(host) && !status.drained)
    {
        Some(host) => Wait::new(Code::HostCannotBeWiped).cause(format!(
            "{} does not answer, so it cannot be drained",
            host.subject()
        )),
        None => Wait::new(Code::Draining),
    };
    Err(wait.evidence(remaining))
}

/// A dead VM cannot be drained, and need not be: it is powered off before its disks or its Node are let go.
fn is_a_dead_vm(view: &View, machine: &Machine) -> bool {
    let is_down = view
        .spoke_of(machine.spec.cluster.uid)
        .is_some_and(|spoke| spoke.down.contains(&machine.id()));
    let host = view.host_of(machine).filter(|host| host.spec.vm.is_some());
    host.is_some_and(|host| crate::vm::is_gone(view, host) || (is_down && view.is_silent(host)))
}

/// Whether a user has given up on the hosts of this Machine, or of a pool or cluster of its that is going.
pub(crate) fn is_abandoned(view: &View, machine: &Machine) -> bool {
    let owners = machine
        .spec
        .pool
        .iter()
        .chain([&machine.spec.cluster])
        .filter(|owner| view.fate(owner).is_ending());
    let mut all = owners
        .filter_map(|owner| view.world.objects.metadata(&owner.subject()))
        .chain([&machine.metadata]);
    let restore = view
        .cluster(&machine.spec.cluster)
        .and_then(|it| it.restore())
        .filter(|_| machine.spec.pool.is_none());
    restore.is_some_and(|restore| restore.abandon)
        || all.any(|metadata| windlass_api::has_flag(metadata, ABANDON))
}

/// The host that still has something of this Machine's and must be waited for. An abandoned host keeps its binding,
/// which is the order to wipe it if it returns.
fn holder_of<'w>(view: &View<'w>, machine: &Machine) -> Option<&'w Host> {
    let is_failing = view
        .report_of(machine)
        .is_some_and(|report| report.error.is_some());
    let is_given_up = |host: &Host| {
        !host.spec.provider.is_for_one_machine()
            && is_abandoned(view, machine)
            && (view.is_silent(host) || is_failing)
    };
    view.host_of(machine).filter(|host| !is_given_up(host))
}

/// When the pool's policy lets a drain overrule disruption budgets.
pub(crate) fn forced_at(view: &View, machine: &Machine) -> Option<Timestamp> {
    let seconds = view
        .pool(machine.spec.pool.as_ref()?)?
        .spec
        .force_drain_after_seconds?;
    let began = machine
        .metadata
        .deletion_timestamp
        .as_ref()
        .map(|it| it.0)
        .or(planned_drain(view, machine))?;
    began
        .checked_add(SignedDuration::from_secs(seconds.into()))
        .ok()
}

/// When the drain began that a worker's turn is in.
fn planned_drain(view: &View, machine: &Machine) -> Option<Timestamp> {
    view.progress_of(machine)?
        .turn
        .as_ref()
        .filter(|turn| turn.phase == Phase::Draining)
        .map(|turn| turn.since)
}

/// What the spoke is to do with this Machine's Node.
pub(crate) fn order_for(view: &View, machine: &Machine) -> Option<NodeOrder> {
    let is_off = view.has_vacated(machine)
        && holder_of(view, machine).is_none()
        && !view
            .world
            .sandboxes
            .values()
            .any(|sandbox| sandbox.machine == Some(machine.id()));
    let is_forced = forced_at(view, machine).is_some_and(|time| time <= view.now);
    let is_going = machine.is_deleting() || planned_drain(view, machine).is_some();
    (is_going && machine.spec.role == Role::Worker && view.is_in_service(machine)).then_some(
        match (is_off, is_forced) {
            (true, _) => NodeOrder::Remove,
            (false, true) => NodeOrder::Force,
            (false, false) => NodeOrder::Drain,
        },
    )
}
