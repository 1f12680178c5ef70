//! Each cluster, and each host, in one line.

use std::collections::HashMap;

use jiff::Timestamp;
use windlass_api::objects::{Cluster, Judged, Part, answers_to};
use windlass_api::{ClusterId, Finding, Kind, Meta, Name, Subject};

use crate::releases::{release_of, target_of};
use crate::snapshot::Snapshot;
use crate::why::{Explanation, Standing};

/// One cluster.
#[derive(Clone, Debug, PartialEq)]
pub struct Summary {
    /// The cluster.
    pub subject: Subject,
    /// How it is.
    pub standing: Standing,
    /// Its waits, the gravest root cause first, and then its notices.
    pub findings: Vec<Finding>,
    /// The release that it runs, unless it cannot be read.
    pub release: Option<Name>,
    /// The release that it is on its way to.
    pub next_release: Option<Name>,
    /// Its control-plane replicas.
    pub replicas: Count,
    /// Its workers.
    pub workers: Count,
    /// When its newest backup was taken that has been verified.
    pub last_backup: Option<Timestamp>,
}

/// How many of something are ready, and how many are asked for.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Count {
    /// Those that are ready.
    pub ready: u32,
    /// Those that are asked for.
    pub wanted: u32,
}

/// Every cluster, also those that cannot be read, in the order of their places.
pub fn summarise(snapshot: &Snapshot, now: Timestamp) -> Vec<Summary> {
    let mut last_backups = HashMap::<ClusterId, Timestamp>::new();
    for backup in snapshot.objects.backups.values() {
        if let Some((cluster, file)) = backup.bound_cluster().zip(backup.file()) {
            let last = last_backups.entry(cluster.uid).or_insert(file.taken);
            *last = file.taken.max(*last);
        }
    }
    let mut subjects = snapshot.objects.subjects(Kind::Cluster);
    let unreadable = snapshot.unreadable.keys().cloned();
    subjects.extend(unreadable.filter(|subject| subject.kind == Kind::Cluster));
    subjects.sort();

    let summary = |subject: Subject| {
        let cluster = snapshot.objects.clusters.get(&subject.key);
        let (standing, findings) = judge(snapshot, &subject, cluster, now);
        let status = cluster.and_then(|cluster| cluster.status.as_ref());
        Summary {
            standing,
            findings,
            release: cluster.map(release_of).cloned(),
            next_release: cluster.and_then(next_release).cloned(),
            replicas: Count {
                ready: status.map_or(0, |status| status.ready_replicas),
                wanted: cluster.map_or(0, |cluster| cluster.spec.control_plane.replicas),
            },
            workers: status.map_or(Count::default(), |status| Count {
                ready: status.ready_workers,
                wanted: status.workers,
            }),
            last_backup: cluster.and_then(|cluster| last_backups.get(&cluster.id()).copied()),
            subject,
        }
    };
    subjects.into_iter().map(summary).collect()
}

fn next_release(cluster: &Cluster) -> Option<&Name> {
    let asked = target_of(cluster);
    (!answers_to(release_of(cluster), asked)).then_some(asked)
}

/// One host.
#[derive(Clone, Debug, PartialEq)]
pub struct HostSummary {
    /// The host.
    pub subject: Subject,
    /// How it is.
    pub standing: Standing,
    /// Its waits, the gravest root cause first, and then its notices.
    pub findings: Vec<Finding>,
}

/// Every host that can be read. Those that need a person come first.
pub fn summarise_hosts(snapshot: &Snapshot, now: Timestamp) -> Vec<HostSummary> {
    let summary = |subject: Subject| {
        let host = snapshot.objects.hosts.get(&subject.key);
        let (standing, findings) = judge(snapshot, &subject, host, now);
        HostSummary {
            standing,
            findings,
            subject,
        }
    };
    let mut hosts = Vec::from_iter(
        snapshot
            .objects
            .subjects(Kind::Host)
            .into_iter()
            .map(summary),
    );
    hosts.sort_by_key(|host| host.standing);
    hosts
}

/// Most of a fleet is at rest, and needs no explanation.
fn judge(
    snapshot: &Snapshot,
    subject: &Subject,
    object: Option<&impl Judged>,
    now: Timestamp,
) -> (Standing, Vec<Finding>) {
    let at_rest = object.filter(|it| it.is_at_rest() && !snapshot.unreadable.contains_key(subject));
    if let Some(health) = at_rest.and_then(Judged::health) {
        return (Standing::Ready, health.notices.clone());
    }
    let explanation = Explanation::of(snapshot, subject, None, now);
    let waits = explanation.findings().into_iter();
    let findings = waits.chain(&explanation.notices).cloned().collect();
    (explanation.standing(), findings)
}
