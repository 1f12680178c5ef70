//! When each wait of each cluster's parts began and ended. It is kept in memory, so it costs the store nothing.

use std::collections::{HashMap, VecDeque};

use jiff::{SignedDuration, Timestamp};
use windlass_api::objects::{Object, Waiting};
use windlass_api::operator::{Operation, Span};
use windlass_api::{ClusterId, Kind, LocalSubject, Meta};
use windlass_plan::{Action, Objects, Write};

const OPERATIONS_KEPT: usize = 3;
const MOST_SPANS: usize = 400;
/// One part's wait ends a moment before the next part's begins. After a longer rest, it is another operation.
const REST: SignedDuration = SignedDuration::from_secs(2);

/// The last operations of each cluster.
#[derive(Default)]
pub struct Timelines(HashMap<ClusterId, VecDeque<Operation>>);

impl Timelines {
    /// A cluster's operations, the oldest first.
    pub fn of(&self, cluster: ClusterId) -> Vec<Operation> {
        let operations = self.0.get(&cluster);
        operations.cloned().unwrap_or_default().into()
    }

    /// Notes an action that has been carried out.
    pub fn note(&mut self, action: &Action, now: Timestamp) {
        match action {
            Action::Write(Write::Status, object) => self.note_waits(object, waits_of(object), now),
            // Its finalizers change only before it waits for anything, and as it goes.
            Action::Write(Write::Finalizers, object) => self.note_waits(object, &[], now),
            _ => {}
        }
    }

    /// Notes the waits that an earlier hub has stored, and that this one has had no cause to write.
    pub fn catch_up(&mut self, objects: &Objects, now: Timestamp) {
        for object in objects.all() {
            self.note_waits(&object, waits_of(&object), now);
        }
    }

    /// Forgets the clusters that are gone.
    pub fn tidy(&mut self, objects: &Objects) {
        if self.0.len() > objects.clusters.len() {
            let ids = objects.clusters.values().map(Meta::id);
            self.0 = ids.filter_map(|id| self.0.remove_entry(&id)).collect();
        }
    }

    fn note_waits(&mut self, object: &Object, waits: &[Waiting], now: Timestamp) {
        if let Some(cluster) = object.cluster() {
            self.set(cluster, &object.subject().local(), waits, now);
        }
    }

    fn set(
        &mut self,
        cluster: ClusterId,
        waiter: &LocalSubject,
        waits: &[Waiting],
        now: Timestamp,
    ) {
        let operations = self.0.entry(cluster).or_default();
        let spans = waits.iter().filter_map(|wait| span_of(waiter, wait, now));
        let present: Vec<_> = spans.collect();
        for span in operations
            .iter_mut()
            .flat_map(|operation| &mut operation.spans)
        {
            let is_open = span.waiter == *waiter && span.ended.is_none();
            if is_open && !present.iter().any(|other| is_same_wait(span, other)) {
                span.ended = Some(now);
            }
        }
        for span in present {
            if operations.back().is_none_or(|last| is_over(last, now)) {
                operations.push_back(Operation::default());
            }
            if operations.len() > OPERATIONS_KEPT {
                operations.pop_front();
            }
            if let Some(last) = operations.back_mut() {
                add(last, span);
            }
        }
    }
}

fn waits_of(object: &Object) -> &[Waiting] {
    object.health().map_or(&[], |health| &health.waits)
}

/// A wait for another part of the cluster has no span, since it says nothing that the part's own do not.
fn span_of(waiter: &LocalSubject, wait: &Waiting, now: Timestamp) -> Option<Span> {
    let Waiting { finding, since } = wait;
    let is_outside = matches!(finding.subject.kind, Kind::Host | Kind::Release);
    if finding.code.is_pointer() && !is_outside {
        return None;
    }
    Some(Span {
        waiter: waiter.clone(),
        code: finding.code,
        on: is_outside.then(|| finding.subject.clone()),
        // A status keeps whole seconds, which are better only for a wait that an earlier hub began.
        began: if *since + REST < now { *since } else { now },
        ended: None,
    })
}

fn is_same_wait(one: &Span, other: &Span) -> bool {
    one.waiter == other.waiter && one.code == other.code && one.on == other.on
}

fn is_over(operation: &Operation, now: Timestamp) -> bool {
    let is_past = |span: &Span| span.ended.is_some_and(|end| end + REST < now);
    operation.spans.iter().all(is_past)
}

fn add(Operation { spans, dropped }: &mut Operation, new: Span) {
    let is_it = |span: &Span| span.ended.is_none() && is_same_wait(span, &new);
    if spans.iter().any(is_it) {
        return;
    }
    if spans.len() >= MOST_SPANS
        && let Some(oldest) = spans.iter().position(|span| span.ended.is_some())
    {
        spans.remove(oldest);
        *dropped += 1;
    }
    spans.push(new);
}

#[cfg(test)]
mod tests {
    use windlass_api::{Code, Finding};

    use super::*;

    #[test]
    fn waits_that_follow_each_other_are_one_operation_and_only_the_last_three_are_kept() {
        let mut timelines = Timelines::default();
        let cluster = ClusterId::default();
        let mut set = |second, waiter: &str, code: Option<Code>| {
            let since = Timestamp::from_second(second).unwrap();
            let waiter: LocalSubject = waiter.parse().unwrap();
            let finding = code.map(|code| Finding::new(code, &waiter.within(None)));
            let wait = finding.map(|finding| Waiting { finding, since });
            timelines.set(cluster, &waiter, wait.as_slice(), since);
        };
        for start in [0, 100, 200, 300] {
            set(start, "machine/a", Some(Code::ComponentStarting));
            set(start + 1, "machine/a", Some(Code::ComponentStarting));
            set(start + 5, "machine/a", None);
            set(start + 6, "machine/b", Some(Code::Draining));
            set(start + 50, "machine/b", None);
        }
        let seconds = |span: &Span| (span.began.as_second(), span.ended.unwrap().as_second());
        let times = |operation: Operation| Vec::from_iter(operation.spans.iter().map(seconds));
        let spans: Vec<_> = timelines.of(cluster).into_iter().map(times).collect();
        assert_eq!(
            spans,
            [100, 200, 300].map(|start| [(start, start + 5), (start + 6, start + 50)])
        );
    }
}
