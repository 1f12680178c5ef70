//! Who is in a cluster's etcd. Each member's stage is stored before the spoke is told to act on it.
//!
//! ```text
//! Adding ─► Learning ─► Voting ─► Yielding ─► Leaving ─► gone
//!    └──────────┴──────────┴─ if it is broken ───┘
//! ```
//!
//! These rules choose an order that disturbs least. Whether a change is safe, the spoke asks etcd itself.

use std::cmp::Ordering;
use std::net::SocketAddrV4;

use windlass_api::objects::{
    ClusterStatus, FaultKind, Judged, Machine, Member, SpokeHolder, Stage,
};
use windlass_api::protocol::Standing;
use windlass_api::{Meta, Reason};

use super::settings;
use crate::engine::Pass;
use crate::facts::{Draining, Members, View, drains, traffic};

/// The entry of a replica that has its host.
pub(super) fn entry(view: &View, replica: &Machine, stage: Stage) -> Option<Member> {
    let (address, ports) = view.ports_of(replica)?;
    Some(Member {
        machine: replica.reference(),
        peer: SocketAddrV4::new(address, ports.etcd_peer),
        stage,
        resting: false,
    })
}

/// Takes at most one step, since each rule assumes that the others have not just fired.
pub(super) fn next_members(pass: &mut Pass, members: Members, draining: &Draining) -> Vec<Member> {
    let view = members.view;
    let mut next = Vec::new();
    for member in members.iter() {
        let Some(stage) = next_stage(members, member) else {
            continue;
        };
        let mut resting = false;
        if let Some(replica) = view.machine(&member.machine)
            && drains::wants_drain(view, replica)
        {
            resting = member.resting || draining.contains(&replica.id());
            if resting && !member.resting {
                pass.explain(members.cluster, replica, Reason::HostMaintenance);
            }
        }
        next.push(Member {
            stage,
            resting,
            ..member.clone()
        });
    }
    if next != members.all {
        return next;
    }
    if let Some((going, stage)) = next_to_go(members) {
        for member in next.iter_mut().filter(|member| *member == going) {
            member.stage = stage;
        }
    } else if let Some(newcomer) = next_to_come(members)
        && is_ready_to_grow(pass, members)
    {
        next.extend(entry(view, newcomer, Stage::Adding));
    }
    next
}

fn wanted(members: Members) -> usize {
    members.cluster.spec.control_plane.replicas as usize
}

fn is_at_rest(members: Members) -> bool {
    members.iter().all(|member| {
        let is_healthy = members.is_healthy(member.machine.uid) == Some(true);
        member.stage == Stage::Voting
            && !member.resting
            && is_healthy
            && !members.takes_new_keys(member)
    })
}

/// The members, each as far on its way in or out as etcd says that it is.
pub(super) fn advanced(members: Members) -> Vec<Member> {
    let advance = |member: &Member| {
        Some(Member {
            stage: next_stage(members, member)?,
            ..member.clone()
        })
    };
    members.iter().filter_map(advance).collect()
}

/// Nothing, once etcd has removed it.
fn next_stage(members: Members, member: &Member) -> Option<Stage> {
    let view = members.view;
    let etcd = view.member_report(members.cluster.id(), member.machine.uid);
    let is_any_leaving = members.any_at(&[Stage::Yielding, Stage::Leaving]);
    Some(match (member.stage, etcd.map(|etcd| etcd.standing)) {
        (Stage::Leaving, Some(Standing::Removed)) => return None,
        (Stage::Adding | Stage::Learning, _) if members.is_going(member) => Stage::Leaving,
        // A learner starts with a list of the members, which must not change until it has joined.
        (Stage::Adding, Some(Standing::Learner)) if !is_any_leaving => Stage::Learning,
        (Stage::Learning, Some(Standing::Voter)) => Stage::Voting,
        (Stage::Yielding, _) if is_done_yielding(members, member) => Stage::Leaving,
        (stage, _) => stage,
    })
}

/// One that cannot yield is removed through its peers, which ends its hold on the address too.
fn is_done_yielding(members: Members, member: &Member) -> bool {
    let report = members.report(member);
    report.is_some_and(|report| report.has_yielded || report.error.is_some())
        || members.view.is_out_of_reach(&member.machine)
        || members.is_healthy(member.machine.uid) == Some(false)
}

/// The voter that is to go next, and how. A broken one goes at once; a healthy one once its successor has joined.
fn next_to_go(members: Members<'_>) -> Option<(&Member, Stage)> {
    let can_go = |member: &&Member| {
        let has_heir = members
            .iter()
            .any(|other| other != *member && members.is_serving(other));
        member.stage == Stage::Voting && members.is_going(member) && has_heir
    };
    let going = members.iter().filter(can_go);
    let is_broken = |member: &&Member| members.is_healthy(member.machine.uid) == Some(false);
    if let Some(broken) = going.clone().find(is_broken) {
        return (!members.any_at(&[Stage::Learning])).then_some((broken, Stage::Leaving));
    }
    if !is_at_rest(members) || traffic::reaches_all(members).is_err() {
        return None;
    }
    // Its successor may be waiting for this very host.
    let voters = members.all.len();
    let is_unplaced = |replica: &Machine| replica.fault(FaultKind::Unplaced).is_some();
    let are_stuck = members.newcomers().next().is_some() && members.newcomers().all(is_unplaced);
    let lacks_hosts = voters > 2 && voters == wanted(members) && are_stuck;
    // A replica that is being upgraded may restart its etcd at any moment.
    let upgrading = members
        .cluster
        .upgrade()
        .and_then(|upgrade| upgrade.turn.as_ref());
    let is_spare = |member: &&Member| {
        let is_surplus = voters > wanted(members) || (lacks_hosts && frees_a_host(members, member));
        is_surplus && upgrading.is_none_or(|turn| turn.machine == member.machine)
    };
    let spare = going.filter(is_spare);
    Some((
        spare.min_by_key(|member| members.is_serving(member))?,
        Stage::Yielding,
    ))
}

fn frees_a_host(members: Members, member: &Member) -> bool {
    let selector = members.cluster.spec.control_plane.hosts.selector.as_ref();
    members
        .host(member)
        .zip(selector)
        .is_some_and(|(host, selector)| {
            let is_going = host.is_deleting() || host.spec.retire || host.spec.drain;
            !host.spec.provider.is_dedicated() && selector.matches(host) && !is_going
        })
}

/// The newcomer to admit next. Two voters are frailer than one, so growth begins only when it can go on at once.
fn next_to_come(members: Members<'_>) -> Option<&Machine> {
    let is_placed = |replica: &&Machine| {
        let host = members.view.host_of(replica);
        replica.spec.host.is_some() && host.is_some_and(|host| host.is_ready() && !host.spec.drain)
    };
    let placed: Vec<_> = members.newcomers().filter(is_placed).collect();
    let voters = members.all.len();
    let is_due = match voters.cmp(&wanted(members)) {
        Ordering::Less => voters.is_multiple_of(2) || placed.len() >= 2,
        Ordering::Equal => members.iter().any(|member| members.is_going(member)),
        Ordering::Greater => false,
    };
    let oldest = placed
        .into_iter()
        .min_by_key(|replica| replica.spec.ordinal)?;
    is_due.then_some(oldest)
}

/// A lone replica is first restarted for working beside others, and must put the API address under its Lease.
fn is_ready_to_grow(pass: &mut Pass, members: Members) -> bool {
    let replicas = members.replicas();
    if let Some(&lone) = replicas.iter().find(|replica| !replica.spec.replicated) {
        settings::restart(pass, lone, Reason::ReplicasAdded, |spec| {
            spec.replicated = true
        });
        return false;
    }
    if members.all.len() == 1 {
        let is_current = |sole: &&Machine| {
            members
                .view
                .reports(sole, |report| report.revision == Some(sole.spec.revision))
        };
        let address = members
            .cluster
            .status
            .as_ref()
            .and_then(ClusterStatus::held_address);
        let is_held = address.is_none() || members.address_holder().is_some();
        if !replicas.first().is_some_and(is_current) || !is_held {
            return false;
        }
    }
    is_at_rest(members)
}

/// The spoke stays where it is until that replica is known not to serve, and one of the `next` members is known to.
pub(super) fn next_spoke(members: Members, next: &[Member]) -> Option<SpokeHolder> {
    let view = members.view;
    let first = SpokeHolder {
        machine: next.first()?.machine.uid,
        term: 0,
    };
    let holder = members.cluster.status.as_ref()?.spoke.unwrap_or(first);
    let keeps_it = |member: &Member| {
        let host = members.host(member);
        let is_unheard =
            host.is_some_and(|host| !view.is_silent(host) && view.host_report(host).is_none());
        let may_serve = members.is_serving(member) || (member.stage == Stage::Voting && is_unheard);
        member.machine.uid == holder.machine && may_serve
    };
    let serving = next.iter().filter(|member| members.is_serving(member));
    match serving.min_by_key(|member| members.is_going(member)) {
        Some(heir) if !next.iter().any(keeps_it) => Some(SpokeHolder {
            machine: heir.machine.uid,
            term: holder.term + 1,
        }),
        _ => Some(holder),
    }
}
