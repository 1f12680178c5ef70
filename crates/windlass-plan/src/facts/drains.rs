//! Which Machines may be drained for their host's maintenance. Each cluster on a host must be able to spare it, or
//! nothing on it is touched.

use foldhash::HashSet;
use windlass_api::objects::{Host, Machine, Phase, Role, Stage};
use windlass_api::{Code, MachineId, Meta};

use super::budget::Budget;
use super::members::Members;
use super::nodes;
use super::view::View;
use crate::wait::{Step, Wait};
use crate::world::Index;

/// The Machines that may begin now.
pub(crate) type Draining = HashSet<MachineId>;

/// A worker is drained within its pool's budget before it is retired too. A replica is replaced while it serves.
pub(crate) fn wants_drain(view: &View, machine: &Machine) -> bool {
    let is_asked = match view.host_of(machine) {
        Some(host) if host.spec.retire => machine.spec.role == Role::Worker,
        Some(host) => host.spec.drain,
        None => false,
    };
    is_asked && !machine.is_deleting() && view.is_in_service(machine)
}

/// Whether a Machine has begun to be drained, or runs nothing that would need it.
pub(crate) fn has_begun(view: &View, machine: &Machine) -> bool {
    if machine.spec.role == Role::ControlPlane {
        return view.member(machine.id()).is_none() || view.is_resting(machine);
    }
    match view.turn_of(machine) {
        Some(turn) => turn.to.is_none() && turn.phase != Phase::Returning,
        None => nodes::is_held_back(view, machine),
    }
}

/// Whether its host could be switched off without its cluster noticing any more.
pub(crate) fn is_drained(view: &View, machine: &Machine) -> bool {
    let is_done = if let Some(member) = view.member(machine.id()) {
        let has_yielded = view.reports(machine, |report| report.has_yielded);
        let etcd = view.member_report(machine.spec.cluster.uid, machine.id());
        let follows = etcd.is_some_and(|etcd| !etcd.leads);
        (has_yielded || view.is_out_of_reach(&member.machine)) && follows
    } else {
        let node = view.progress_of(machine);
        node.is_none_or(|node| node.phase() == Some(Phase::Parked))
    };
    has_begun(view, machine) && is_done
}

/// What a Machine on a host that is drained waits for.
pub(crate) fn drained(host: &Host) -> Wait {
    let cause = format!("{} is drained for maintenance", host.subject());
    Wait::new(Code::HostDrained).cause(cause).about(host)
}

/// The Machines whose own host this is.
pub(crate) fn machines_on<'w>(view: &View<'w>, host: &Host) -> Vec<&'w Machine> {
    let is_here = |machine: &&Machine| view.host_of(machine).map(Meta::id) == Some(host.id());
    view.guests_of(host).filter(is_here).collect()
}

/// Whether a Machine's cluster can do without it now.
pub(crate) fn can_be_spared(view: &View, machine: &Machine) -> Step {
    let owner = machine.spec.cluster.subject();
    let Some(cluster) = view.cluster(&machine.spec.cluster) else {
        return Err(Wait::unreadable(&owner));
    };
    let busy = |cause: String| Err(Wait::new(Code::HostDraining).cause(cause));
    if cluster.is_paused() {
        let cause = format!("the maintenance of {owner} is paused");
        return Err(Wait::new(Code::RolloutPaused).cause(cause));
    }
    if let Some(pool) = view.pool_of(machine) {
        if view.turn_of(machine).is_some() {
            return busy(format!("{} is finishing a change", machine.subject()));
        }
        return Budget::of(view, pool, nodes::size(pool, pool.rollout())).spend(machine);
    }
    let members = Members::of(view, cluster);
    if members.iter().any(|member| member.stage != Stage::Voting) {
        return busy(format!("the members of {owner} are changing"));
    }
    if let Some(turn) = cluster.upgrade().and_then(|upgrade| upgrade.turn.as_ref()) {
        return busy(format!("{} is being upgraded", turn.machine.subject()));
    }
    let mut down = Vec::new();
    for other in members
        .iter()
        .filter(|other| other.machine.uid != machine.id())
    {
        let name = other.machine.subject();
        if other.resting {
            down.push(format!("{name} is on a drained host"));
        } else if !members.is_serving(other) || members.is_healthy(other.machine.uid) != Some(true)
        {
            down.push(format!("{name} is not known to be healthy"));
        }
    }
    if (down.len() + 1) * 2 >= members.all.len() {
        let cause = format!("{owner} would have no quorum without {}", machine.subject());
        return Err(Wait::new(Code::QuorumAtRisk).cause(cause).evidence(down));
    }
    Ok(())
}

/// The Machines of one host that may all begin. With two hosts at once, each could get the turn that the other needs.
/// A host that has begun comes first.
pub(crate) fn next_to_drain(view: &View) -> Draining {
    let mut first = None;
    let unsettled = view.objects.hosts.find(&Index::Unsettled).iter();
    for host in unsettled.filter(|host| host.spec.drain || host.spec.retire) {
        let mut asked = machines_on(view, host);
        asked.retain(|machine| wants_drain(view, machine));
        let (begun, waiting): (Vec<&Machine>, Vec<_>) =
            asked.iter().partition(|machine| has_begun(view, machine));
        let can_go = |machine: &&Machine| can_be_spared(view, machine).is_ok();
        if !waiting.is_empty() && waiting.iter().all(can_go) {
            let waiting = waiting.into_iter().map(Meta::id).collect();
            if !begun.is_empty() {
                return waiting;
            }
            first.get_or_insert(waiting);
        }
    }
    first.unwrap_or_default()
}
