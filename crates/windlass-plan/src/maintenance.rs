//! Draining and retiring a host. Each cluster on it must be able to spare it, or nothing on it is touched.

use foldhash::HashSet;
use windlass_api::objects::{Cluster, Host, HostStatus, Machine, Phase, Role, Stage};
use windlass_api::tuning::Disruption;
use windlass_api::{Meta, Uid};

use crate::membership::Roster;
use crate::pass::{Pass, Step};
use crate::rollout::Budget;
use crate::ties::Tie;
use crate::view::View;
use crate::{Code, Wait};

/// Whether a cluster's owner allows that much now. `because` says why it is that much.
pub(crate) fn is_allowed(
    pass: &mut Pass,
    cluster: &Cluster,
    disruption: Disruption,
    because: &str,
) -> Step {
    if cluster.is_paused() {
        return Err(Wait::new(Code::RolloutPaused));
    }
    let window = cluster
        .spec
        .maintenance
        .as_ref()
        .and_then(|maintenance| maintenance.window.as_ref());
    if let Some(window) = window.filter(|_| disruption > Disruption::Live) {
        let (opens, closes) = window.around(pass.view.now).map_err(Wait::invalid)?;
        if !pass.has_come(opens) {
            let (start, zone) = (&window.start, &window.time_zone);
            let cause = format!(
                "{because}, and the maintenance window opens at {start} {zone}, which is {opens}"
            );
            return Err(Wait::new(Code::OutsideWindow).cause(cause));
        }
        pass.has_come(closes);
    }
    Ok(())
}

/// A worker is drained within its pool's budget before it is retired too. A replica is replaced while it serves.
pub(crate) fn wants_drain(view: &View, machine: &Machine) -> bool {
    let asks = |host: &Host| {
        if host.spec.retire {
            machine.spec.role == Role::Worker
        } else {
            host.spec.drain
        }
    };
    !machine.is_deleting() && view.is_in_service(machine) && view.host_of(machine).is_some_and(asks)
}

/// Whether a Machine has begun to be drained, or runs nothing that would need it.
fn has_turn(view: &View, machine: &Machine) -> bool {
    match machine.spec.role {
        Role::ControlPlane => view
            .member(machine.id())
            .is_none_or(|member| member.resting),
        Role::Worker => match view.progress_of(machine) {
            Some(node) => node
                .turn
                .as_ref()
                .is_some_and(|it| it.to.is_none() && it.phase != Phase::Returning),
            None => crate::rollout::orders::is_held_back(view, machine),
        },
    }
}

/// Whether its host could be switched off without its cluster noticing any more.
pub(crate) fn is_drained(view: &View, machine: &Machine) -> bool {
    let is_done = match (view.member(machine.id()), view.progress_of(machine)) {
        (Some(member), _) => {
            let has_yielded = view
                .report_of(machine)
                .is_some_and(|report| report.has_yielded);
            let follows = view
                .member_report(machine.spec.cluster.uid, machine.id())
                .is_some_and(|it| !it.leads);
            (has_yielded || view.is_out_of_reach(&member.machine)) && follows
        }
        (_, node) => node.is_none_or(|node| node.phase() == Some(Phase::Parked)),
    };
    has_turn(view, machine) && is_done
}

pub(crate) fn drained(host: &Host) -> Wait {
    Wait::new(Code::HostDrained)
        .cause(format!("{} is drained for maintenance", host.subject()))
        .about(host)
}

fn machines_on<'w>(view: &View<'w>, host: &'w Host) -> impl Iterator<Item = &'w Machine> {
    let machines = host
        .spec
        .bindings
        .iter()
        .filter_map(|binding| view.machine(&binding.machine));
    machines.filter(|machine| {
        view.host_of(machine)
            .is_some_and(|own| own.id() == host.id())
    })
}

/// Whether a Machine's cluster can do without it now.
fn can_be_spared(view: &View, machine: &Machine) -> Step {
    let cluster = view
        .cluster(&machine.spec.cluster)
        .ok_or_else(|| Wait::unreadable(&machine.spec.cluster.subject()))?;
    if cluster.is_paused() {
        return Err(Wait::new(Code::RolloutPaused).cause(format!(
            "the maintenance of {} is paused",
            cluster.subject()
        )));
    } else if let Some(pool) = machine.spec.pool.as_ref().and_then(|pool| view.pool(pool)) {
        let is_busy = view
            .progress_of(machine)
            .is_some_and(|node| node.turn.is_some());
        let busy = Wait::new(Code::HostDraining)
            .cause(format!("{} is finishing a change", machine.subject()));
        return if is_busy {
            Err(busy)
        } else {
            Budget::of(view, pool, crate::rollout::size(pool, pool.rollout())).spend(machine)
        };
    }
    let (roster, members) = (Roster::new(view, cluster), cluster.members());
    let others = members
        .iter()
        .filter(|member| member.machine.uid != machine.id());
    let down: Vec<_> = others
        .filter(|it| !roster.is_serving(it) || roster.is_healthy(it.machine.uid) != Some(true))
        .collect();
    if members.iter().any(|member| member.stage != Stage::Voting) {
        Err(Wait::new(Code::HostDraining)
            .cause(format!("the members of {} are changing", cluster.subject())))
    } else if let Some(turn) = cluster.upgrade().and_then(|upgrade| upgrade.turn.as_ref()) {
        Err(Wait::new(Code::HostDraining)
            .cause(format!("{} is being upgraded", turn.machine.subject())))
    } else if (down.len() + 1) * 2 >= members.len() {
        let state = |resting| {
            if resting {
                "is on a drained host"
            } else {
                "is not known to be healthy"
            }
        };
        let cause = format!(
            "{} would have no quorum without {}",
            cluster.subject(),
            machine.subject()
        );
        let evidence = down
            .iter()
            .map(|it| format!("{} {}", it.machine.subject(), state(it.resting)));
        Err(Wait::new(Code::QuorumAtRisk)
            .cause(cause)
            .evidence(evidence))
    } else {
        Ok(())
    }
}

/// The Machines of one host that may all begin. With two hosts at once, each could get the turn that the other needs.
pub(crate) fn next_to_drain(view: &View) -> HashSet<Uid> {
    let hosts = view
        .world
        .objects
        .hosts
        .tied(&Tie::Restless)
        .iter()
        .filter(|host| host.spec.drain || host.spec.retire);
    let candidates = hosts.filter_map(|host| {
        let asked = machines_on(view, host).filter(|machine| wants_drain(view, machine));
        let (begun, waiting): (Vec<_>, Vec<_>) = asked.partition(|machine| has_turn(view, machine));
        let may_go = !waiting.is_empty()
            && waiting
                .iter()
                .all(|machine| can_be_spared(view, machine).is_ok());
        may_go.then(|| {
            (
                begun.is_empty(),
                waiting.into_iter().map(Meta::id).collect(),
            )
        })
    });
    candidates
        .min_by_key(|(is_untouched, _)| *is_untouched)
        .map(|(_, machines)| machines)
        .unwrap_or_default()
}

/// What a host's maintenance waits for. A retired host that has been wiped is deleted, which revokes it.
pub(crate) fn plan(pass: &mut Pass, host: &Host, status: &mut HostStatus) -> Vec<Wait> {
    let view = pass.view;
    if host.spec.retire && host.spec.bindings.is_empty() {
        pass.delete(host);
    }
    let (mut held, mut going) = (Vec::new(), Vec::new());
    for machine in machines_on(view, host).filter(|_| host.spec.drain || host.spec.retire) {
        let is_needed = if machine.is_deleting() {
            !view.has_vacated(machine)
        } else {
            wants_drain(view, machine)
        };
        // Once it is drained, a hub that has yet to hear from anyone does not take that back.
        let is_done = is_drained(view, machine) || (status.drained && has_turn(view, machine));
        match can_be_spared(view, machine) {
            Err(wait) if wants_drain(view, machine) && !has_turn(view, machine) => held.push(wait),
            _ if (is_needed && (machine.is_deleting() || !is_done)) || host.spec.retire => {
                going.push(machine)
            }
            _ => {}
        }
    }
    status.drained = host.spec.drain && !host.spec.retire && held.is_empty() && going.is_empty();
    if held.is_empty() && (host.spec.retire || !going.is_empty()) {
        let waits = going.iter().flat_map(|machine| {
            let first = machine
                .status
                .iter()
                .flat_map(|status| status.health.waits.first())
                .map(|it| &it.finding);
            first.flat_map(|it| {
                [format!("{}: {}", machine.subject(), it.cause)]
                    .into_iter()
                    .chain(it.evidence.clone())
            })
        });
        held.push(
            Wait::new(if host.spec.retire {
                Code::HostRetiring
            } else {
                Code::HostDraining
            })
            .evidence(waits),
        );
    }
    held
}
