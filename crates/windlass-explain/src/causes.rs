//! Following an object's waits down to their root causes.

use std::collections::BTreeSet;

use windlass_api::Subject;
use windlass_api::objects::{Object, Waiting};
use windlass_plan::Objects;

/// One wait, and the waits of the object that it points to.
#[derive(Clone, Debug, PartialEq)]
pub struct Cause {
    /// The wait.
    pub waiting: Waiting,
    /// Empty for a root cause, and for an object whose waits are higher up in the tree.
    pub below: Vec<Cause>,
}

/// What `subject` waits for, followed down, in the order of a tree's lines: each wait with its depth.
pub fn root_causes(objects: &Objects, subject: &Subject) -> Vec<(usize, Waiting)> {
    let tree = tree(objects, subject);
    let lines = flatten(&tree, 0).into_iter();
    lines
        .map(|(depth, cause)| (depth, cause.waiting.clone()))
        .collect()
}

pub(crate) fn tree(objects: &Objects, subject: &Subject) -> Vec<Cause> {
    follow(objects, subject, &mut BTreeSet::from([subject.clone()]))
}

fn follow(objects: &Objects, subject: &Subject, seen: &mut BTreeSet<Subject>) -> Vec<Cause> {
    let object = objects.get(subject);
    let Some(health) = object.as_ref().and_then(Object::health) else {
        return Vec::new();
    };
    let mut causes = Vec::new();
    for waiting in health.waits.iter().cloned() {
        let next = waiting
            .finding
            .subject
            .within(subject.key.namespace.as_ref());
        let mut below = Vec::new();
        if seen.insert(next.clone()) {
            below = follow(objects, &next, seen);
        }
        causes.push(Cause { waiting, below });
    }
    causes
}

/// Each cause with its depth, ahead of those below it.
pub(crate) fn flatten(tree: &[Cause], depth: usize) -> Vec<(usize, &Cause)> {
    let mut lines = Vec::new();
    for cause in tree {
        lines.push((depth, cause));
        lines.extend(flatten(&cause.below, depth + 1));
    }
    lines
}
