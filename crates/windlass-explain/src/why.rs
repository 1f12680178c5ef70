//! Why one object is not ready, and what to do about it.

use std::cmp::Reverse;

use jiff::Timestamp;
use windlass_api::objects::{Object, READY, Waiting};
use windlass_api::{Code, Finding, Reason, Severity, Subject};
use windlass_plan::Wait;

use crate::causes::{self, Cause};
use crate::snapshot::Snapshot;

/// The answer of `why` for one object.
#[derive(Clone, Debug, PartialEq)]
pub struct Explanation {
    /// The object.
    pub subject: Subject,
    /// How it is.
    pub state: State,
    /// What it waits for.
    pub causes: Vec<Cause>,
    /// What to do about the first root cause, if it waits.
    pub fix: Option<String>,
    /// What a user should know, although it keeps nothing waiting.
    pub notices: Vec<Finding>,
}

/// How an object is.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum State {
    /// It waits for nothing, or only for what has been planned.
    Ready,
    /// It does not exist.
    Missing,
    /// It has been deleted at this time; for this reason, if the hub did it.
    Deleting(Timestamp, Option<Reason>),
    /// It has not been ready since this time.
    NotReady(Timestamp),
    /// Its status is missing, or cannot be believed.
    Unknown,
}

/// How an object is, in one word. What needs a person comes first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Standing {
    /// It waits for something that will not end by itself, or that is overdue.
    NeedsAttention,
    /// It waits, and that is expected to end by itself.
    InProgress,
    /// It is out of service because a user has asked for that.
    OnHold,
    /// It is on its way out.
    Deleting,
    /// It waits for nothing, or only for what has been planned.
    Ready,
}

impl Explanation {
    /// `doubt` says why statuses may be out of date, if they may.
    pub fn of(snapshot: &Snapshot, subject: &Subject, doubt: Option<Code>, now: Timestamp) -> Self {
        let own = |finding| Cause {
            waiting: Waiting {
                finding,
                since: now,
            },
            below: Vec::new(),
        };
        let object = snapshot.objects.get(subject);
        let mut causes = Vec::new();
        if let Some(code) = doubt {
            causes.push(own(Finding::new(code, subject)));
        }
        if let Some(flaw) = snapshot.unreadable.get(subject) {
            causes.push(own(Wait::invalid(flaw.clone()).finding(subject, false)));
        }
        causes.extend(causes::tree(&snapshot.objects, subject));
        if causes.is_empty() && object.as_ref().is_some_and(|object| !object.is_ready()) {
            causes.push(own(Finding::new(Code::NotYetSeen, subject)));
        }
        let state = match (&object, &causes[..]) {
            (Some(_), []) => State::Ready,
            (Some(object), _) if object.is_ready() && doubt.is_none() => State::Ready,
            (None, []) => State::Missing,
            (Some(object), _) => state_of_waiting(object),
            (None, _) => State::Unknown,
        };
        let health = object.as_ref().and_then(Object::health);
        let root_cause = by_priority(&causes).into_iter().next();
        Self {
            subject: subject.clone(),
            state,
            fix: root_cause.map(|finding| fix_of(finding, snapshot)),
            causes,
            notices: health.map_or(Vec::new(), |health| health.notices.clone()),
        }
    }

    /// How the object is, in one word.
    pub fn standing(&self) -> Standing {
        let is_grave =
            |finding: &&Finding| finding.severity > Severity::Info && !finding.code.is_planned();
        let findings = self.findings();
        match self.state {
            _ if findings.iter().any(is_grave) => Standing::NeedsAttention,
            State::Ready => Standing::Ready,
            State::Missing | State::Deleting(..) => Standing::Deleting,
            _ if findings.first().is_some_and(|root| root.code.is_planned()) => Standing::OnHold,
            State::NotReady(_) | State::Unknown => Standing::InProgress,
        }
    }

    /// Root causes first, the gravest ahead; then what follows from them, from the bottom up.
    pub fn findings(&self) -> Vec<&Finding> {
        by_priority(&self.causes)
    }
}

fn state_of_waiting(object: &Object) -> State {
    let health = object.health();
    if let Some(since) = &object.metadata().deletion_timestamp {
        return State::Deleting(since.0, health.and_then(|health| health.deletion_reason));
    }
    match health.and_then(|health| health.condition(READY)) {
        Some(ready) if ready.status != "True" => State::NotReady(ready.last_transition_time.0),
        _ => State::Unknown,
    }
}

fn points_elsewhere(finding: &Finding) -> bool {
    finding.code.is_pointer() || finding.code == Code::ControlPlaneNotServing
}

fn by_priority(tree: &[Cause]) -> Vec<&Finding> {
    let mut lines = causes::flatten(tree, 0);
    lines.sort_by_key(|(depth, Cause { waiting, below })| {
        if below.is_empty() && !points_elsewhere(&waiting.finding) {
            Reverse((Some(waiting.finding.severity), 0))
        } else {
            Reverse((None, *depth))
        }
    });
    lines.iter().map(|line| &line.1.waiting.finding).collect()
}

/// A tree ends in a pointer where a team may not see the rest, and for a moment while statuses are being written.
fn fix_of(root_cause: &Finding, snapshot: &Snapshot) -> String {
    let subject = &root_cause.subject;

    if !points_elsewhere(root_cause) {
        root_cause.fix.clone()
    } else if snapshot.hidden.contains(&subject.kind) {
        format!("If it lasts, ask the hub's administrator to run `windlass why {subject}`.")
    } else {
        "Ask again in a moment.".into()
    }
}

#[cfg(test)]
mod tests {
    use windlass_api::{Kind, Name};

    use super::*;

    #[test]
    fn tree_that_ends_in_a_pointer_does_not_send_the_reader_below_it() {
        let fix = |code, kind| {
            let finding = Finding::new(code, &Subject::new(kind, None, &Name::fixed("a")));
            let hidden = [Kind::Host].into();
            fix_of(
                &finding,
                &Snapshot {
                    hidden,
                    ..Snapshot::default()
                },
            )
        };
        assert!(
            fix(Code::DependencyNotReady, Kind::Host)
                .ends_with("administrator to run `windlass why host/a`.")
        );
        assert_eq!(
            fix(Code::DependencyNotReady, Kind::Cluster),
            "Ask again in a moment."
        );
        assert!(fix(Code::ReleaseMissing, Kind::Cluster).starts_with("Create the Release"));
    }
}
