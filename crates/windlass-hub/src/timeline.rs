//! When each wait of each cluster's parts began and ended. It is kept in memory, so it costs the store nothing.

use std::collections::{HashMap, VecDeque};

use jiff::{SignedDuration, Timestamp};
use windlass_api::objects::Object;
use windlass_api::operator::{Operation, Span};
use windlass_api::{Finding, Kind, Meta, Uid};
use windlass_plan::{Action, Objects, Write};

const OPERATIONS_KEPT: usize = 3;
const MOST_SPANS: usize = 400;
/// One part's wait ends a moment before the next part's begins. After a longer rest, it is another operation.
const REST: SignedDuration = SignedDuration::from_secs(2);

/// By the Cluster's UID, the oldest first.
#[derive(Default)]
pub(crate) struct Timelines(HashMap<Uid, VecDeque<Operation>>);

/// A wait's code, and the Host or Release that it is for. A wait for another part says nothing that its own do not.
fn step_of(finding: &Finding) -> Option<(&str, Option<&str>)> {
    let on =
        Some(&*finding.subject).filter(|on| on.starts_with("host/") || on.starts_with("release/"));
    (on.is_some() || !finding.code.starts_with("Dependency")).then_some((&finding.code, on))
}

impl Timelines {
    pub fn of(&self, cluster: Uid) -> Vec<Operation> {
        self.0
            .get(&cluster)
            .into_iter()
            .flatten()
            .cloned()
            .collect()
    }

    /// Notes an action that has been carried out.
    pub fn note(&mut self, action: &Action, now: Timestamp) {
        let Action::Write(how @ (Write::Status | Write::Finalizers), object) = action else {
            return;
        };
        // Its finalizers change only before it waits for anything, and as it goes.
        self.note_object(object, *how == Write::Status, now);
    }

    /// Notes the waits that an earlier hub has stored, and that this one has had no cause to write.
    pub fn catch_up(&mut self, objects: &Objects, now: Timestamp) {
        let all = Kind::ALL
            .into_iter()
            .flat_map(|kind| objects.subjects(kind))
            .filter_map(|it| objects.get(&it));
        all.for_each(|object| self.note_object(&object, true, now));
    }

    fn note_object(&mut self, object: &Object, may_wait: bool, now: Timestamp) {
        let Some(cluster) = object.cluster() else {
            return;
        };
        let waits = object
            .health()
            .filter(|_| may_wait)
            .into_iter()
            .flat_map(|health| &health.waits);
        let steps = waits
            .filter_map(|waiting| Some((step_of(&waiting.finding)?, waiting.since)))
            .collect();
        self.set(cluster, object.subject().to_string(), steps, now);
    }

    fn set(
        &mut self,
        cluster: Uid,
        waiter: String,
        steps: Vec<((&str, Option<&str>), Timestamp)>,
        now: Timestamp,
    ) {
        let operations = self.0.entry(cluster).or_default();
        let is_open = |span: &Span| span.waiter == waiter && span.ended.is_none();
        for span in operations
            .iter_mut()
            .flat_map(|it| &mut it.spans)
            .filter(|span| is_open(span))
        {
            span.ended = steps
                .iter()
                .all(|(step, _)| *step != (&*span.code, span.on.as_deref()))
                .then_some(now);
        }
        for ((code, on), since) in steps {
            let is_over = |it: &Operation| {
                it.spans
                    .iter()
                    .all(|span| span.ended.is_some_and(|end| end + REST < now))
            };
            if operations.back().is_none_or(is_over) {
                operations.drain(..(operations.len() + 1).saturating_sub(OPERATIONS_KEPT));
                operations.push_back(Operation::default());
            }
            let Some(Operation { spans, dropped }) = operations.back_mut() else {
                continue;
            };
            if !spans
                .iter()
                .any(|span| is_open(span) && span.code == code && span.on.as_deref() == on)
            {
                if spans.len() >= MOST_SPANS {
                    *dropped += spans
                        .iter()
                        .position(|span| span.ended.is_some())
                        .map(|oldest| spans.remove(oldest))
                        .iter()
                        .len();
                }
                // A status keeps whole seconds, which are better only for a wait that an earlier hub began.
                let began = if since + REST < now { since } else { now };
                spans.push(Span {
                    waiter: waiter.clone(),
                    code: code.into(),
                    on: on.map(Into::into),
                    began,
                    ended: None,
                });
            }
        }
    }

    /// Forgets the clusters that are gone.
    pub fn tidy(&mut self, objects: &Objects) {
        if self.0.len() > objects.clusters.len() {
            self.0 = objects
                .clusters
                .values()
                .filter_map(|cluster| self.0.remove_entry(&cluster.id()))
                .collect();
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn waits_that_follow_each_other_are_one_operation_and_only_the_last_three_are_kept() {
        let (mut timelines, cluster) = (Timelines::default(), Uid::default());
        let mut set = |second, waiter: &str, codes: &[&'static str]| {
            let now = Timestamp::from_second(second).unwrap();
            timelines.set(
                cluster,
                waiter.into(),
                codes.iter().map(|code| ((*code, None), now)).collect(),
                now,
            );
        };
        for start in [0, 100, 200, 300] {
            set(start, "machine/a", &["Starting"]);
            set(start + 1, "machine/a", &["Starting"]);
            set(start + 5, "machine/a", &[]);
            set(start + 6, "machine/b", &["Draining"]);
            set(start + 50, "machine/b", &[]);
        }
        let seconds = |span: &Span| (span.began.as_second(), span.ended.unwrap().as_second());
        let spans = Vec::from_iter(
            timelines
                .of(cluster)
                .iter()
                .map(|it| Vec::from_iter(it.spans.iter().map(seconds))),
        );
        assert_eq!(
            spans,
            [100, 200, 300].map(|start| [(start, start + 5), (start + 6, start + 50)])
        );
    }
}
