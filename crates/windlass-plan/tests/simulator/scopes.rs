//! A plan for only what has changed must be the plan for everything.

use std::collections::BTreeMap;

use jiff::Timestamp;
use windlass_api::protocol::Assignment;
use windlass_api::{Kind, Uid};
use windlass_plan::{Action, Plan, Scope, World, plan_within};

/// What the last plan saw and said.
pub struct Last {
    pub world: World,
    pub assignments: BTreeMap<Uid, Assignment>,
    pub actions: Vec<Action>,
    pub wake: Option<Timestamp>,
}

/// What the hub's watches and its endpoint would have noted.
fn scope(old: &World, new: &World) -> Scope {
    let rest = |it: &World| {
        (
            it.keys.clone(),
            it.sandboxes.clone(),
            it.vms.clone(),
            it.fetches.clone(),
            it.sources.clone(),
            it.erased.clone(),
            it.failures.clone(),
            it.unreadable.clone(),
            it.preflights.clone(),
            it.agent_order,
        )
    };
    let mut scope = if rest(old) == rest(new) {
        Scope::nothing()
    } else {
        return Scope::Everything;
    };
    for host in old
        .contacts
        .keys()
        .chain(new.contacts.keys())
        .filter(|it| old.contacts.get(it) != new.contacts.get(it))
    {
        scope.touch(*host);
    }
    let subjects = |world: &World| {
        Kind::ALL
            .map(|kind| world.objects.subjects(kind))
            .into_iter()
            .flatten()
    };
    if subjects(old).any(|subject| new.objects.metadata(&subject).is_none()) {
        return Scope::Everything;
    }
    for subject in subjects(new).filter(|it| old.objects.metadata(it) != new.objects.metadata(it)) {
        scope.note(
            old.objects.get(&subject).as_ref(),
            &new.objects.get(&subject).unwrap(),
        );
    }
    scope
}

pub fn check(last: &Last, world: &World, now: Timestamp, whole: &Plan) {
    let is_done = |action: &Action| {
        matches!(action, Action::Announce(..))
            || (action.target().is_some() && action.shows_in(world))
    };
    if last.wake.is_some_and(|wake| wake <= now) || !last.actions.iter().all(is_done) {
        return;
    }
    let scope @ Scope::Only(_) = scope(&last.world, world) else {
        return;
    };
    let part = plan_within(world, now, &scope);
    assert_eq!(part.actions, whole.actions);
    let mut assignments = last.assignments.clone();
    assignments.extend(part.assignments);
    assert_eq!(assignments, whole.assignments);
    assert!(whole.wake.is_none_or(|wake| {
        part.wake
            .into_iter()
            .chain(last.wake)
            .any(|other| other <= wake)
    }));
}
