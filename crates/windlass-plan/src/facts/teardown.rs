//! How far a Machine that is going, or is being drained, has come.

use jiff::{SignedDuration, Timestamp};
use windlass_api::objects::{Cluster, Host, Judged, Machine, Phase};
use windlass_api::protocol::NodeOrder;
use windlass_api::{ABANDON, Code, Meta, Reason, Reference};

use super::adoption;
use super::view::View;
use crate::wait::{Step, Wait};

/// Whether a user has given up on the hosts of this Machine, or of a pool or cluster of its that is going.
pub(crate) fn is_abandoned(view: &View, machine: &Machine) -> bool {
    let abandons = |owner: Reference| {
        let metadata = view.objects.metadata(&owner.subject());
        view.is_ending(&owner)
            && metadata.is_some_and(|metadata| windlass_api::has_flag(metadata, ABANDON))
    };
    let restore = view
        .cluster(&machine.spec.cluster)
        .and_then(Cluster::restore);
    let is_left_behind =
        machine.spec.pool.is_none() && restore.is_some_and(|restore| restore.abandon);
    is_left_behind
        || machine.has_flag(ABANDON)
        || abandons(machine.spec.owner())
        || abandons(machine.spec.cluster.untyped())
}

/// The host that still has something of this Machine's and must be waited for. An abandoned host keeps its binding,
/// which is the order to wipe it if it returns.
pub(crate) fn awaited_host<'w>(view: &View<'w>, machine: &Machine) -> Option<&'w Host> {
    let host = view.host_of(machine)?;
    let is_stuck = view.is_silent(host) || view.reports(machine, |report| report.error.is_some());
    let is_given_up = is_stuck && !host.spec.provider.is_dedicated() && is_abandoned(view, machine);
    (!is_given_up).then_some(host)
}

/// Waits while the data of any volume is on a worker.
pub(crate) fn has_no_volumes(view: &View, worker: &Machine) -> Step {
    let Some(volumes) = view.local_volumes(worker).filter(|all| !all.is_empty()) else {
        return Ok(());
    };
    let cause = format!("{} is to go, but holds local volumes", worker.subject());
    Err(Wait::new(Code::HoldsLocalVolumes)
        .cause(cause)
        .evidence(volumes.clone()))
}

/// Waits while a worker that is going would take volumes with it, although no one has deleted or given up on this very
/// Machine, its Host or its cluster.
pub(crate) fn may_lose_its_disk(view: &View, worker: &Machine) -> Step {
    let reason = worker.health().and_then(|health| health.deletion_reason);
    let is_unasked = matches!(
        reason,
        Some(Reason::ScaledDown | Reason::Unneeded | Reason::VmOutdated | Reason::Superseded)
    ) || view.is_ending(&worker.spec.owner());
    let has_own_disk = view
        .host_of(worker)
        .is_some_and(|host| host.spec.provider.is_dedicated() && !view.is_vm_gone(host));
    if is_unasked
        && has_own_disk
        && view.is_in_service(worker)
        && !view.has_vacated(worker)
        && !is_abandoned(view, worker)
    {
        return has_no_volumes(view, worker);
    }
    Ok(())
}

/// When a worker's drain began, for its deletion or for its turn.
fn drain_began(view: &View, worker: &Machine) -> Option<Timestamp> {
    match (&worker.metadata.deletion_timestamp, view.turn_of(worker)) {
        (Some(deleted), _) => Some(deleted.0),
        (None, Some(turn)) if turn.phase == Phase::Draining => Some(turn.since),
        _ => None,
    }
}

/// When the pool's policy lets a drain overrule disruption budgets. It never does only to save a node.
pub(crate) fn forced_at(view: &View, worker: &Machine) -> Option<Timestamp> {
    if worker.health().and_then(|health| health.deletion_reason) == Some(Reason::Unneeded) {
        return None;
    }
    let seconds = view.pool_of(worker)?.spec.force_drain_after_seconds?;
    let grace = SignedDuration::from_secs(seconds.into());
    drain_began(view, worker)?.checked_add(grace).ok()
}

/// What the spoke is to do with a worker's Node.
pub(crate) fn node_order(view: &View, worker: &Machine) -> Option<NodeOrder> {
    if drain_began(view, worker).is_none()
        || !view.is_in_service(worker)
        || (worker.is_deleting() && adoption::is_borrowed(view, worker))
        || may_lose_its_disk(view, worker).is_err()
    {
        return None;
    }
    let mut sandboxes = view.world.sandboxes.values();
    let is_off = view.has_vacated(worker)
        && awaited_host(view, worker).is_none()
        && !sandboxes.any(|sandbox| sandbox.machine == Some(worker.id()));
    Some(if is_off {
        NodeOrder::Remove
    } else if forced_at(view, worker).is_some_and(|time| time <= view.now) {
        NodeOrder::Force
    } else {
        NodeOrder::Drain
    })
}
