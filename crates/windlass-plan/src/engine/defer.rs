//! The writes that only tell how far something has come. A hub that is behind can put them off.

use windlass_api::objects::{Health, Object, Waiting};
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
        progress.truncate(MOST_PROGRESS_WRITES * if is_behind { 1 } else { 10 });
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

fn is_on_time(health: &Health) -> bool {
    let is_info = |waiting: &Waiting| waiting.finding.severity == Severity::Info;
    !health.is_ready() && health.notices.is_empty() && health.waits.iter().all(is_info)
}

/// Whether it takes an object from one wait that is on time to another, and does nothing else.
fn only_tells_of_progress(action: &Action, world: &World) -> bool {
    let Action::Write(Write::Status, new) = action else {
        return false;
    };
    let Some(old) = world.objects.get(&new.subject()) else {
        return false;
    };
    let are_on_time = new.health().is_some_and(is_on_time) && old.health().is_none_or(is_on_time);
    are_on_time && substance(old) == substance(new.clone())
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
            plan.defer_progress_writes(&world, |owner, _| owner.0.as_u128() < failing);
            plan.actions.len()
        };
        assert_eq!([kept(0), kept(200)], [200, 300]);
    }
}
