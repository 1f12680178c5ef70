//! From waits to status, and from status back to root causes.

use std::collections::BTreeSet;

use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Condition, Time};
use windlass_api::objects::{Health, READY, RECONCILING, STALLED, Waiting};
use windlass_api::{Finding, Kind, Severity, Subject};

use crate::{Code, Objects, Wait};

/// A pool of thousands names a few of its laggards, not all.
const MOST_WAITS: usize = 10;
/// A cluster names all that holds its upgrade.
const MOST_OF_A_CLUSTER: usize = 40;

pub(crate) struct Verdict {
    pub health: Health,
    pub newly_overdue: Vec<Finding>,
    pub next_deadline: Option<Timestamp>,
}

/// Times carry over from `old`, so judging the same waits again changes nothing.
pub(crate) fn judge(
    old: &Health,
    subject: &Subject,
    generation: Option<i64>,
    waits: &[Wait],
    now: Timestamp,
) -> Verdict {
    // The store keeps whole seconds.
    let this_second = Timestamp::from_second(now.as_second()).unwrap_or(now);
    let health = Health {
        observed_generation: generation,
        ..Health::default()
    };
    let mut verdict = Verdict {
        health,
        newly_overdue: Vec::new(),
        next_deadline: None,
    };
    for wait in waits.iter().take(if subject.kind == Kind::Cluster {
        MOST_OF_A_CLUSTER
    } else {
        MOST_WAITS
    }) {
        let fresh = wait.finding(subject, false);
        let before = old
            .waits
            .iter()
            .find(|old| old.finding.code == fresh.code && old.finding.subject == fresh.subject);
        let since = before.map_or(this_second, |before| before.since);
        let deadline = since.saturating_add(wait.patience()).unwrap_or(since);
        let finding = wait.finding(subject, now >= deadline);
        if now < deadline {
            verdict.next_deadline = verdict.next_deadline.into_iter().chain([deadline]).min();
        } else if before.is_none_or(|before| before.finding.severity == Severity::Info) {
            verdict.newly_overdue.push(finding.clone());
        }
        verdict.health.waits.push(Waiting { finding, since });
    }

    let condition = |name: &str, status: &str, finding: Option<&Finding>| Condition {
        type_: name.into(),
        status: status.into(),
        reason: finding.map_or(READY.into(), |finding| finding.code.clone()),
        message: finding
            .map(|finding| finding.cause.clone())
            .unwrap_or_default(),
        observed_generation: generation,
        last_transition_time: (old.condition(name).filter(|old| old.status == status))
            .map_or(Time(this_second), |old| old.last_transition_time.clone()),
    };
    let ready = match waits.first().map(|wait| wait.code) {
        None => "True",
        Some(Code::HostUnknown | Code::HostSilent) => "Unknown",
        Some(_) => "False",
    };
    let findings = || verdict.health.waits.iter().map(|waiting| &waiting.finding);
    let overdue = findings().find(|finding| finding.severity > Severity::Info);
    let stalled = overdue.map(|finding| condition(STALLED, "True", Some(finding)));
    let progress = stalled.or(findings()
        .next()
        .map(|finding| condition(RECONCILING, "True", Some(finding))));
    verdict.health.conditions = [condition(READY, ready, findings().next())]
        .into_iter()
        .chain(progress)
        .collect();
    verdict
}

/// What `subject` waits for, followed down, in the order of a tree's lines: each wait with its depth.
pub fn root_causes(objects: &Objects, subject: &Subject) -> Vec<(usize, Waiting)> {
    fn follow(
        objects: &Objects,
        subject: &Subject,
        depth: usize,
        seen: &mut BTreeSet<Subject>,
    ) -> Vec<(usize, Waiting)> {
        let object = objects.get(subject);
        let mut lines = Vec::new();
        for waiting in object
            .iter()
            .filter_map(|object| object.health())
            .flat_map(|health| &health.waits)
        {
            let below = waiting
                .finding
                .subject
                .split_once('/')
                .and_then(|(kind, name)| {
                    Some(Subject::new(
                        kind.parse().ok()?,
                        subject.key.namespace.as_ref(),
                        &name.parse().ok()?,
                    ))
                });
            lines.push((depth, waiting.clone()));
            if let Some(below) = below.filter(|below| seen.insert(below.clone())) {
                lines.extend(follow(objects, &below, depth + 1, seen));
            }
        }
        lines
    }
    follow(objects, subject, 0, &mut BTreeSet::from([subject.clone()]))
}
