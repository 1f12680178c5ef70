//! A plan for only what has changed must be the plan for everything.

use std::collections::BTreeMap;

use jiff::Timestamp;
use windlass_api::protocol::Assignment;
use windlass_api::{HostId, Kind};
use windlass_plan::{Action, Plan, Scope, World, plan_within};

/// What the last plan saw and said.
pub struct Last {
    pub world: World,
    pub assignments: BTreeMap<HostId, Assignment>,
    pub actions: Vec<Action>,
    pub wake: Option<Timestamp>,
}

/// Whether they agree on all but their objects and their contacts with hosts.
fn has_same_surroundings(old: &World, new: &World) -> bool {
    old.keys == new.keys
        && old.kubeconfigs.keys().eq(new.kubeconfigs.keys())
        && old.sandboxes == new.sandboxes
        && old.vms == new.vms
        && old.avi == new.avi
        && old.fetches == new.fetches
        && old.sources == new.sources
        && old.erased == new.erased
        && old.failures == new.failures
        && old.unreadable == new.unreadable
        && old.preflights == new.preflights
        && old.agent_order == new.agent_order
        && old.revoked == new.revoked
        && old.snapshots == new.snapshots
        && old.stored_backups == new.stored_backups
}

/// What the hub's watches and its endpoint would have noted.
fn scope(old: &World, new: &World) -> Scope {
    if !has_same_surroundings(old, new) {
        return Scope::Everything;
    }
    let mut scope = Scope::nothing();
    for host in old.contacts.keys().chain(new.contacts.keys()) {
        if old.contacts.get(host) != new.contacts.get(host) {
            scope.touch(*host);
        }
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
    for subject in
        subjects(new).filter(|place| old.objects.metadata(place) != new.objects.metadata(place))
    {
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
    assert_eq!(part.decisions, whole.decisions);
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
