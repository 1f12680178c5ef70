//! The writes that only tell how far something has come. A hub that is behind can put them off.

use windlass_api::{
    Severity,
    objects::{Health, Object},
};

use crate::{Action, World, Write};

/// An object without its waits and its counts.
fn substance(mut object: Object) -> Object {
    match &mut object {
        Object::Cluster(cluster) => {
            let status = cluster.status.get_or_insert_default();
            (status.health, status.workers, status.ready_workers, status.ready_replicas) = Default::default();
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
    pub fn only_narrates(&self, world: &World) -> bool {
        let Self::Write(Write::Status, new) = self else { return false };
        let is_on_time = |health: &Health| {
            !health.is_ready()
                && health.notices.is_empty()
                && health.waits.iter().all(|it| it.finding.severity == Severity::Info)
        };
        let old = world.objects.get(&new.subject()).filter(|old| old.health().is_none_or(is_on_time));
        new.health().is_some_and(is_on_time) && old.is_some_and(|old| substance(old) == substance(new.clone()))
    }
}
