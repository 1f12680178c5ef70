//! What a change would do, found by running the real planner against a model that starts as the real world is.

mod change;
mod present;
mod reach;
mod run;

use std::collections::BTreeSet;

use jiff::Timestamp;
use run::{Run, cluster_of};
use windlass_api::forecast::{Forecast, Step};
use windlass_api::objects::Object;
use windlass_api::{Finding, Kind, Subject};
use windlass_explain::root_causes;
use windlass_plan::{Objects, World};

/// `changes` are objects as a user is about to store them; one with a new `deletionTimestamp` is about to be deleted.
/// `is_out_of_time` is asked between passes.
pub fn forecast(
    world: &World,
    now: Timestamp,
    changes: &[Object],
    is_out_of_time: impl Fn() -> bool,
) -> Forecast {
    let mut changed = Run::new(world, now, reach::reach(&world.objects, changes));
    let mut changes = changes.to_vec();
    changes.sort_by_key(|object| object.subject().kind);
    for object in &changes {
        changed.apply(object.clone());
    }
    let mut touched = BTreeSet::new();
    for object in &changes {
        touched.extend(cluster_of(&changed.store.objects, object));
        touched.extend(reach::followers_of(&world.objects, object));
        touched.extend(reach::routed_by(&world.objects, object));
    }
    let has_ended = changed.finish(&touched, &is_out_of_time);
    let mut unchanged = Run::new(world, now, changed.scope);
    let complete = has_ended && unchanged.finish(&touched, &is_out_of_time);

    let mut forecast = Forecast {
        complete,
        ..Forecast::default()
    };
    for (cluster, mut step) in changed.steps {
        let mut others = unchanged.steps.iter();
        if let Some(index) = others.position(|(_, other)| is_same(other, &step)) {
            unchanged.steps.remove(index);
            step.under_way = true;
        }
        if !step.under_way || cluster.is_some_and(|cluster| touched.contains(&cluster)) {
            forecast.steps.push(step);
        }
    }
    if complete {
        let kind = Kind::Cluster;
        let clusters = touched.into_iter().map(|key| Subject { kind, key });
        for subject in changes.iter().map(Object::subject).chain(clusters) {
            add_root_causes(&mut forecast.findings, &changed.store.objects, &subject);
        }
    }
    forecast
}

/// A new Machine has another UID in each run, so steps are told apart by name.
fn is_same(one: &Step, other: &Step) -> bool {
    let machine = other.machine;
    Step {
        machine,
        ..one.clone()
    } == *other
}

/// Adds the leaves of what `subject` waits for, each once.
fn add_root_causes(findings: &mut Vec<Finding>, objects: &Objects, subject: &Subject) {
    let mut tree = root_causes(objects, subject).into_iter().peekable();
    while let Some((depth, waiting)) = tree.next() {
        let leaf = waiting.finding;
        let has_children = tree.peek().is_some_and(|(next, _)| *next > depth);
        let says_the_same = |known: &Finding| known.code == leaf.code && known.cause == leaf.cause;
        if !has_children && !findings.iter().any(says_the_same) {
            findings.push(leaf);
        }
    }
}
