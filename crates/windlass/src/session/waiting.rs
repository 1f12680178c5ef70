//! `--wait`: following the store until a goal is met, and saying why if it is not.

use std::collections::BTreeSet;
use std::process::ExitCode;
use std::time::{Duration, Instant};

use anyhow::Result;
use futures::{StreamExt, stream};
use jiff::Timestamp;
use kube::runtime::watcher::{Config, Event};
use windlass_api::{Code, Kind, Subject};
use windlass_client::store;
use windlass_explain::why::Explanation;
use windlass_explain::{Goal, Snapshot};

use super::board::{Board, warn};
use super::connection::Session;
use crate::arguments::Waiting;
use crate::ui::{note, print, trees};

const RETRY_AFTER: Duration = Duration::from_millis(250);

impl Session {
    /// What each subject waits for.
    pub async fn explain(&self, snapshot: &Snapshot, subjects: &[Subject]) -> Vec<Explanation> {
        let doubt = match self.check_hub().await {
            Err(_) => Some(Code::HubUnreachable),
            Ok(()) => self.is_paused().then_some(Code::HubPaused),
        };
        let explain = |subject| Explanation::of(snapshot, subject, doubt, Timestamp::now());
        subjects.iter().map(explain).collect()
    }

    pub async fn wait_if_asked(&self, goal: Goal, waiting: Waiting) -> Result<ExitCode> {
        if !waiting.wait {
            return Ok(ExitCode::SUCCESS);
        }
        self.wait(goal, waiting.timeout).await
    }

    /// Shows progress until `goal` is met. After `timeout` it prints why it is not, and fails.
    pub async fn wait(&self, goal: Goal, timeout: Duration) -> Result<ExitCode> {
        self.wait_since(Instant::now(), goal, timeout).await
    }

    /// The same, as part of a longer wait that `began` earlier. `timeout` is for the whole.
    pub async fn wait_since(
        &self,
        began: Instant,
        goal: Goal,
        timeout: Duration,
    ) -> Result<ExitCode> {
        let left = timeout.saturating_sub(began.elapsed());
        let followed = tokio::time::timeout(left, self.follow(&goal)).await;
        if followed != Ok(true) {
            let snapshot = self.snapshot().await?;
            let unmet = goal.unmet(&snapshot);
            let is_hub_away = self.check_hub().await.is_err();
            if !unmet.is_empty() || is_hub_away {
                let is_backup = unmet.iter().any(|subject| subject.kind == Kind::Backup);
                let timed_out = |hub| format!("Timed out after {timeout:?}. The hub {hub}.\n");
                note(match followed {
                    Ok(_) if is_backup => "It has failed so far. The hub keeps trying.\n".into(),
                    Ok(_) => "The rollout has stopped.\n".into(),
                    Err(_) if is_hub_away => timed_out("does not answer"),
                    Err(_) if self.is_paused() => timed_out("is paused"),
                    Err(_) => timed_out("keeps working on it"),
                });
                let explanations = self.explain(&snapshot, &unmet).await;
                print(trees::draw_explanations(&explanations));
                return Ok(ExitCode::FAILURE);
            }
        }
        let outcome = match goal {
            Goal::Ready(_) => "Ready",
            Goal::Upgraded(_) => "Upgraded",
            Goal::Adopted(_) => "Adopted",
            Goal::Gone(_) => "Deleted",
            Goal::Asleep(_) => "Asleep",
            Goal::KeysInUse(_) => "The new keys are in use",
            Goal::Rotated(_) => "Rotated",
            Goal::Drained(_) => "Drained",
            Goal::Says(..) => "Done",
        };
        let seconds = began.elapsed().as_secs_f32();
        note(format!("{outcome} after {seconds:.1}s."));
        Ok(ExitCode::SUCCESS)
    }

    /// Says whether the goal is met, once it is or cannot be.
    async fn follow(&self, goal: &Goal) -> bool {
        let mut board = Board::default();
        let progress = board.progress.clone();
        // Without a hub, a status that says Ready may be old.
        if self.check_hub().await.is_err() {
            let spinner = progress.step("waiting for the hub");
            let fix = "Read `windlass logs --hub`.";
            warn(
                &progress,
                "the hub does not answer",
                Code::HubUnreachable,
                fix,
            );
            while self.check_hub().await.is_err() {
                tokio::time::sleep(RETRY_AFTER).await;
            }
            spinner.finish();
        }
        let kinds = loop {
            match self.kinds().await {
                Ok(kinds) => break kinds,
                Err(_) => tokio::time::sleep(RETRY_AFTER).await,
            }
        };
        let mut unlisted = BTreeSet::new();
        let mut events = stream::SelectAll::new();
        for (kind, api) in kinds {
            unlisted.insert(kind);
            let watch = store::events(api, Config::default());
            events.push(watch.map(move |event| (kind, event)).boxed());
        }
        let mut snapshot = Snapshot::default();

        // Judging takes a look at every object, so it is done once for all the events that have come meanwhile.
        let mut batches = events.ready_chunks(10_000);
        while let Some(batch) = batches.next().await {
            for (kind, event) in batch {
                match event {
                    Event::Init => {
                        unlisted.insert(kind);
                        for subject in snapshot.objects.subjects(kind) {
                            snapshot.remove(&subject);
                        }
                    }
                    Event::InitDone => unlisted.retain(|other| *other != kind),
                    Event::InitApply(stored) | Event::Apply(stored) => {
                        snapshot.put(store::subject_of(kind, &stored), store::read(kind, stored));
                    }
                    Event::Delete(stored) => snapshot.remove(&store::subject_of(kind, &stored)),
                }
            }
            if unlisted.is_empty() {
                if goal.unmet(&snapshot).is_empty() {
                    board.finish(&snapshot);
                    return true;
                }
                board.show(&snapshot, &goal.steps(&snapshot));
                if goal.has_stopped(&snapshot) {
                    return false;
                }
            }
        }
        false
    }
}
