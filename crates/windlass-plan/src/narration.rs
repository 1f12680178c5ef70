//! The writes that only tell how far something has come. A hub that is behind can put them off.

use windlass_api::objects::{Health, Object};
use windlass_api::{Severity, Uid};

use crate::{Action, Plan, World, Write};

/// How many writes of one plan may only tell of progress, while it has others to make.
const MOST_NARRATION: usize = 20;

impl Plan {
    /// A store takes a few hundred writes a second, and in a large plan most would be out of date before they were read.
    ///
    /// An action that keeps failing takes no other's turn.
    pub fn put_off_narration(&mut self, world: &World, is_failing: impl Fn(Uid, &Action) -> bool) {
        if self.actions.len() > MOST_NARRATION {
            let (mut narration, others): (Vec<_>, Vec<_>) = self
                .actions
                .drain(..)
                .partition(|(owner, it)| !is_failing(*owner, it) && it.only_narrates(world));
            let is_behind = others
                .iter()
                .any(|(owner, it)| it.target().is_some() && !is_failing(*owner, it));
            narration.truncate(MOST_NARRATION * if is_behind { 1 } else { 10 });
            self.actions = others;
            self.actions.append(&mut narration);
        }
    }
}

/// An object without its waits and its counts.
fn substance(mut object: Object) -> Object {
    match &mut object {
        Object::Cluster(cluster) => {
            let status = cluster.status.get_or_insert_default();
            (
                status.health,
                status.workers,
                status.ready_workers,
                status.ready_replicas,
            ) = Default::default();
            status.etcd = None;
        }
        Object::NodePool(pool) => {
            let status = pool.status.get_or_insert_default();
            (status.health, status.replicas, status.ready_replicas) = Default::default();
        }
        Object::Machine(machine) => {
            let status = machine.status.get_or_insert_default();
            (status.health, status.address) = Default::default();
        }
        _ => {}
    }
    object
}

impl Action {
    /// Whether it takes an object from one wait that is on time to another, and does nothing else.
    fn only_narrates(&self, world: &World) -> bool {
        let Self::Write(Write::Status, new) = self else {
            return false;
        };
        let is_on_time = |health: &Health| {
            !health.is_ready()
                && health.notices.is_empty()
                && health
                    .waits
                    .iter()
                    .all(|it| it.finding.severity == Severity::Info)
        };
        let old = world
            .objects
            .get(&new.subject())
            .filter(|old| old.health().is_none_or(is_on_time));
        new.health().is_some_and(is_on_time)
            && old.is_some_and(|old| substance(old) == substance(new.clone()))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;
    use windlass_api::{Architecture, Kind};

    use super::*;

    #[test]
    fn writes_that_keep_failing_do_not_use_up_the_turns_of_the_rest() {
        let (mut world, mut actions) = (World::new(None, Architecture::Amd64), Vec::new());
        for index in 0..300 {
            let mut pool = json!({"metadata": {"name": format!("p{index}")}, "spec": {"cluster": "c", "replicas": 1, "hosts": {}}});
            world
                .objects
                .insert(Object::from_json(Kind::NodePool, &pool).unwrap());
            pool["status"] = json!({"replicas": 1});
            let status = Action::Write(
                Write::Status,
                Object::from_json(Kind::NodePool, &pool).unwrap(),
            );
            actions.push((Uid(uuid::Uuid::from_u128(index)), status));
        }
        let kept = |failing: u128| {
            let mut plan = Plan {
                actions: actions.clone(),
                ..Plan::default()
            };
            plan.put_off_narration(&world, |owner, _| owner.0.as_u128() < failing);
            plan.actions.len()
        };
        assert_eq!([kept(0), kept(200)], [200, 300]);
    }
}
