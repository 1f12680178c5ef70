//! The objects of one cluster, each once.

use std::collections::BTreeMap;

use jiff::{SignedDuration, Timestamp};

use crate::collected::{Collected, Facts, Scope};
use crate::object::{Kind, Object};

pub(crate) struct Cluster {
    pub scope: Scope,
    pub facts: Facts,
    /// In the order of their identities.
    pub objects: Vec<Object>,
}

/// Whether something has gone on for longer than it should, by the time of the dump and never
/// today's.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Lateness {
    Overdue(SignedDuration),
    InTime,
    Unknown,
}

/// Groups the objects by cluster. Of an object that a dump holds several times, the latest counts.
pub(crate) fn take_clusters(collected: &mut Collected) -> Vec<Cluster> {
    let mut by_scope = BTreeMap::<Scope, Vec<Object>>::new();
    while let Some((scope, object)) = collected.objects.pop() {
        by_scope.entry(scope).or_default().push(object);
        if collected.objects.len() * 2 < collected.objects.capacity() {
            collected.objects.shrink_to_fit();
        }
    }
    let mut clusters = Vec::new();
    for (scope, mut objects) in by_scope {
        objects.sort_unstable_by(|a, b| {
            (&a.id, b.revision, &a.file, a.line).cmp(&(&b.id, a.revision, &b.file, b.line))
        });
        objects.dedup_by(|later, earlier| later.id == earlier.id);
        let facts = collected.facts.remove(&scope.name).unwrap_or_default();
        clusters.push(Cluster {
            scope,
            facts,
            objects,
        });
    }
    clusters
}

impl Cluster {
    /// The objects whose identities start so: a group and a kind, then maybe a namespace, then
    /// maybe a name.
    pub fn starting(&self, start: &[&str]) -> &[Object] {
        let compare = |Object { id, .. }: &Object| {
            [&*id.group, &*id.kind, &*id.namespace, &*id.name][..start.len()].cmp(start)
        };
        let first = self.objects.partition_point(|one| compare(one).is_lt());
        let end = self.objects.partition_point(|one| compare(one).is_le());
        &self.objects[first..end]
    }

    pub fn all(&self, (group, kind): Kind) -> &[Object] {
        self.starting(&[group, kind])
    }

    pub fn within(&self, (group, kind): Kind, namespace: &str) -> &[Object] {
        self.starting(&[group, kind, namespace])
    }

    /// The newest of that name.
    pub fn find(&self, (group, kind): Kind, namespace: &str, name: &str) -> Option<&Object> {
        let namesakes = self.starting(&[group, kind, namespace, name]);
        namesakes.iter().max_by_key(|object| object.created)
    }

    pub fn is_new(&self, object: &Object) -> bool {
        self.lateness(object.created, SignedDuration::from_mins(10)) == Lateness::InTime
    }

    pub fn lateness(&self, since: Option<Timestamp>, limit: SignedDuration) -> Lateness {
        let (Some(since), Some(time)) = (since, self.facts.time) else {
            return Lateness::Unknown;
        };
        let age = time.duration_since(since);
        if age > limit {
            Lateness::Overdue(SignedDuration::from_mins(age.as_mins()))
        } else if self.facts.is_time_close {
            Lateness::InTime
        } else {
            Lateness::Unknown
        }
    }
}
