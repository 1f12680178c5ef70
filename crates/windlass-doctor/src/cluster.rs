//! The objects of one cluster, each once.

use std::collections::BTreeMap;

use jiff::{SignedDuration, Timestamp};

use crate::harvest::{Facts, Harvest, Scope};
use crate::object::{Kind, Object};

pub(crate) struct Cluster {
    pub scope: Scope,
    pub facts: Facts,
    /// In the order of their identities.
    pub objects: Vec<Object>,
}

/// Whether something has gone on for longer than it should, by the time of the dump and never today's.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Lateness {
    Overdue(SignedDuration),
    InTime,
    Unknown,
}

/// Of an object that a dump holds several times, the latest counts.
pub(crate) fn sort_out(harvest: &mut Harvest) -> Vec<Cluster> {
    let mut by_scope = BTreeMap::<Scope, Vec<Object>>::new();
    while let Some((scope, object)) = harvest.objects.pop() {
        by_scope.entry(scope).or_default().push(object);
        if harvest.objects.len() * 2 < harvest.objects.capacity() {
            harvest.objects.shrink_to_fit();
        }
    }
    let clusters = by_scope.into_iter().map(|(scope, mut objects)| {
        objects.sort_unstable_by(|a, b| {
            (&a.id, b.revision, &a.file, a.line).cmp(&(&b.id, a.revision, &b.file, b.line))
        });
        objects.dedup_by(|later, earlier| later.id == earlier.id);
        Cluster {
            facts: harvest.facts.remove(&scope.name).unwrap_or_default(),
            scope,
            objects,
        }
    });
    clusters.collect()
}

impl Cluster {
    /// The objects whose identities start so: a group and a kind, then maybe a namespace, then maybe a name.
    pub fn starting(&self, start: &[&str]) -> &[Object] {
        let compare = |Object { id, .. }: &Object| {
            [&*id.group, &*id.kind, &*id.namespace, &*id.name][..start.len()].cmp(start)
        };
        let first = self
            .objects
            .partition_point(|object| compare(object).is_lt());
        &self.objects[first
            ..self
                .objects
                .partition_point(|object| compare(object).is_le())]
    }

    pub fn all(&self, (group, kind): Kind) -> &[Object] {
        self.starting(&[group, kind])
    }

    pub fn within(&self, (group, kind): Kind, namespace: &str) -> &[Object] {
        self.starting(&[group, kind, namespace])
    }

    /// The newest of that name.
    pub fn find(&self, (group, kind): Kind, namespace: &str, name: &str) -> Option<&Object> {
        self.starting(&[group, kind, namespace, name])
            .iter()
            .max_by_key(|object| object.created)
    }

    pub fn is_new(&self, object: &Object) -> bool {
        self.lateness(object.created, SignedDuration::from_mins(10)) == Lateness::InTime
    }

    pub fn lateness(&self, since: Option<Timestamp>, patience: SignedDuration) -> Lateness {
        match since
            .zip(self.facts.time)
            .map(|(since, time)| time.duration_since(since))
        {
            Some(age) if age > patience => {
                Lateness::Overdue(SignedDuration::from_mins(age.as_mins()))
            }
            Some(_) if self.facts.is_time_close => Lateness::InTime,
            _ => Lateness::Unknown,
        }
    }
}
