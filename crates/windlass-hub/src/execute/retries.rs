//! When an action that has failed is tried again, and what the planner is told of the failure.

use std::collections::{HashMap, HashSet};
use std::time::Duration;

use anyhow::Result;
use tokio::time::Instant;
use windlass_api::Uid;
use windlass_client::kubernetes::api_error;
use windlass_linux::Backoff;
use windlass_plan::{Action, Write};

use crate::hub::Hub;

const FIRST_PAUSE: Duration = Duration::from_millis(250);
const LONGEST_PAUSE: Duration = Duration::from_secs(15);
/// Trying again soon would only download it all again.
const PAUSE_AFTER_WRONG_CONTENT: Duration = Duration::from_secs(600);

/// An object's statuses are retried apart from its other actions, so that a failure can still be reported.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Lane {
    Status(Uid),
    Work(Uid),
}

impl Lane {
    pub fn of(owner: Uid, action: &Action) -> Self {
        match action {
            Action::Write(Write::Status, _) | Action::Announce(..) => Self::Status(owner),
            _ => Self::Work(owner),
        }
    }
}

/// The lanes that have failed, and when each is due again.
#[derive(Default)]
pub(super) struct Retries(HashMap<Lane, (Backoff, Instant)>);

impl Retries {
    pub fn owners(&self) -> impl Iterator<Item = Uid> {
        let owner = |(Lane::Status(owner) | Lane::Work(owner)): &Lane| *owner;
        self.0.keys().map(owner)
    }

    pub fn has_failed(&self, lane: Lane) -> bool {
        self.0.contains_key(&lane)
    }

    pub fn is_due(&self, lane: Lane) -> bool {
        self.0
            .get(&lane)
            .is_none_or(|(_, due)| *due <= Instant::now())
    }

    pub fn first_due_after(&self, time: Instant) -> Option<Instant> {
        let all = self.0.values().map(|(_, due)| *due);
        all.filter(|due| *due > time).min()
    }

    /// Forgets the failures of what is no longer planned.
    pub fn keep_only(&mut self, hub: &Hub, planned: &HashSet<Lane>) {
        self.0.retain(|lane, _| planned.contains(lane));
        hub.state.change_if(|state| {
            let failures = &mut state.world.failures;
            let before = failures.len();
            failures.retain(|owner, _| planned.contains(&Lane::Work(*owner)));
            failures.len() != before
        });
    }

    pub fn note(&mut self, hub: &Hub, lane: Lane, outcome: Result<()>) {
        let failure = outcome.err().map(|error| self.back_off(lane, error));
        if let Lane::Work(owner) = lane {
            hub.state.change_if(|state| match failure {
                Some(why) => state.world.failures.insert(owner, why.clone()) != Some(why),
                None => state.world.failures.remove(&owner).is_some(),
            });
        }
    }

    /// Returns the error in words.
    fn back_off(&mut self, lane: Lane, error: anyhow::Error) -> String {
        let first = || (Backoff::new(FIRST_PAUSE, LONGEST_PAUSE), Instant::now());
        let (backoff, due) = self.0.entry(lane).or_insert_with(first);
        let of_download = error.downcast_ref::<windlass_release::Error>();
        if of_download.is_some_and(|error| error.is_wrong_content()) {
            *due = Instant::now() + PAUSE_AFTER_WRONG_CONTENT;
        } else {
            *due = Instant::now() + backoff.pause();
        }
        let why = match error.downcast() {
            Ok(of_store) => format!("{:#}", anyhow::Error::from(api_error(of_store))),
            Err(other) => format!("{other:#}"),
        };
        tracing::warn!("{why}");
        why
    }
}
