//! The writes that only tell how far something has come. A hub that is behind can put them off.

use foldhash::HashSet;
use windlass_api::objects::{Health, Object, STALLED, Waiting};
use windlass_api::{Reason, Severity, Uid};

use super::action::{Action, Plan, Write};
use crate::world::World;

/// How many writes of one plan may only tell of progress, while it has others to make.
const MOST_PROGRESS_WRITES: usize = 20;

impl Plan {
    /// A store takes a few hundred writes a second, and in a large plan most would be out of date before they were read.
    ///
    /// An action that keeps failing takes no other's turn.
    pub fn defer_progress_writes(
        &mut self,
        world: &World,
        is_failing: impl Fn(Uid, &Action) -> bool,
    ) {
        if self.actions.len() <= MOST_PROGRESS_WRITES {
            return;
        }
        let mut progress = Vec::new();
        let mut is_behind = false;
        for (owner, action) in std::mem::take(&mut self.actions) {
            let is_failing = is_failing(owner, &action);
            if !is_failing && only_tells_of_progress(&action, world) {
                progress.push((owner, action));
            } else {
                is_behind |= !is_failing && action.target().is_some();
                self.actions.push((owner, action));
            }
        }
        // Waits pass their deadlines because the hub is behind, and saying so of each would put it further behind.
        progress.sort_by_key(|(_, action)| !is_overdue(action));
        let most = MOST_PROGRESS_WRITES * if is_behind { 1 } else { 10 };
        let later = progress.split_off(most.min(progress.len()));
        let later = HashSet::from_iter(later.into_iter().map(|(owner, _)| owner));
        self.actions.retain(|(owner, action)| {
            !(matches!(action, Action::Announce(..)) && later.contains(owner))
        });
        self.actions.append(&mut progress);
    }
}

/// An object without its waits and its counts. A deletion waits for its reason to be stored, so that stays.
fn substance(mut object: Object) -> (Option<Reason>, Object) {
    let reason = object.health().and_then(|health| health.deletion_reason);
    match &mut object {
        Object::Cluster(cluster) => {
            let status = cluster.status.get_or_insert_default();
            status.health = Health::default();
            status.workers = 0;
            status.ready_workers = 0;
            status.ready_replicas = 0;
            status.etcd = None;
            status.machines_named = 0;
        }
        Object::NodePool(pool) => {
            let status = pool.status.get_or_insert_default();
            status.health = Health::default();
            status.replicas = 0;
            status.ready_replicas = 0;
            status.machines_named = 0;
        }
        Object::Machine(machine) => {
            let status = machine.status.get_or_insert_default();
            status.health = Health::default();
            status.address = None;
            status.fault = None;
        }
        _ => {}
    }
    (reason, object)
}

fn is_under_way(health: &Health) -> bool {
    let may_pass = |waiting: &Waiting| waiting.finding.severity < Severity::Error;
    !health.is_ready() && health.notices.is_empty() && health.waits.iter().all(may_pass)
}

fn is_overdue(action: &Action) -> bool {
    let is_stalled = |health: &Health| health.condition(STALLED).is_some();
    matches!(action, Action::Write(_, new) if new.health().is_some_and(is_stalled))
}

/// Whether it takes an object from one wait that is no error to another, and does nothing else.
fn only_tells_of_progress(action: &Action, world: &World) -> bool {
    let Action::Write(Write::Status, new) = action else {
        return false;
    };
    let Some(old) = world.objects.get(&new.subject()) else {
        return false;
    };
    let are_under_way =
        new.health().is_some_and(is_under_way) && old.health().is_none_or(is_under_way);
    are_under_way && substance(old) == substance(new.clone())
}

#[cfg(test)]
mod tests {
    use serde_json::json;
    use windlass_api::{Architecture, Code, Finding, Kind};

    use super::*;

    /// A status for each of 300 pools, of which the last `overdue` are past a deadline and have an Event.
    fn backlog(overdue: u128) -> (World, Vec<(Uid, Action)>) {
        let (mut world, mut actions) = (World::new(None, Architecture::Amd64), Vec::new());
        for index in 0..300 {
            let mut pool = json!({"metadata": {"name": format!("p{index}")}, "spec": {"cluster": "c", "replicas": 1, "hosts": {}}});
            world
                .objects
                .insert(Object::from_json(Kind::NodePool, &pool).unwrap());
            pool["status"] = json!({"replicas": 1});
            let owner = Uid(uuid::Uuid::from_u128(index));
            let is_overdue = index >= 300 - overdue;
            if is_overdue {
                pool["status"]["conditions"] = json!([{"type": STALLED, "status": "True", "reason": "", "message": "", "lastTransitionTime": jiff::Timestamp::UNIX_EPOCH}]);
            }
            let pool = Object::from_json(Kind::NodePool, &pool).unwrap();
            let finding = Finding::new(Code::Allocating, &pool.subject());
            actions
                .extend(is_overdue.then(|| (owner, Action::Announce(pool.reference(), finding))));
            actions.push((owner, Action::Write(Write::Status, pool)));
        }
        (world, actions)
    }

    #[test]
    fn overdue_waits_go_first_and_none_has_an_event_before_its_status() {
        for (overdue, announced) in [(50, 50), (250, 200)] {
            let (world, actions) = backlog(overdue);
            let mut plan = Plan {
                actions,
                ..Plan::default()
            };
            plan.defer_progress_writes(&world, |_, _| false);
            let written = plan.actions.iter().filter(|(_, it)| is_overdue(it)).count();
            assert_eq!((written, plan.actions.len()), (announced, 200 + announced));
        }
    }

    #[test]
    fn writes_that_keep_failing_do_not_use_up_the_turns_of_the_rest() {
        let (world, actions) = backlog(0);
        let kept = |failing: u128| {
            let mut plan = Plan {
                actions: actions.clone(),
                ..Plan::default()
            };
            plan.defer_progress_writes(&world, |owner, _| owner.0.as_u128() < failing);
            plan.actions.len()
        };
        assert_eq!([kept(0), kept(200)], [200, 300]);
    }
}
