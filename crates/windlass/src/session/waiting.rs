//! `--wait`: following the store until a goal is met, and saying why if it is not.

use std::collections::{BTreeMap, BTreeSet};
use std::process::ExitCode;
use std::time::{Duration, Instant};

use anyhow::Result;
use futures::{StreamExt, stream};
use jiff::Timestamp;
use kube::runtime::watcher::{Config, Event};
use windlass_api::{Code, Finding, Kind, LocalSubject, Severity, Subject};
use windlass_client::store;
use windlass_explain::why::Explanation;
use windlass_explain::{Goal, Snapshot, steps};

use super::connection::Session;
use crate::arguments::Waiting;
use crate::ui::{Progress, Spinner, note, print, trees};

const RETRY_AFTER: Duration = Duration::from_millis(250);

/// The steps on the screen, each with its severity when it was last seen.
type Shown = BTreeMap<(LocalSubject, Code), (Spinner, Severity)>;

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
        let began = Instant::now();
        let followed = tokio::time::timeout(timeout, self.follow(&goal)).await;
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
            Goal::Gone(_) => "Deleted",
            Goal::Drained(_) => "Drained",
            Goal::Says(..) => "Done",
        };
        let seconds = began.elapsed().as_secs_f32();
        note(format!("{outcome} after {seconds:.1}s."));
        Ok(ExitCode::SUCCESS)
    }

    /// Says whether the goal is met, once it is or cannot be.
    async fn follow(&self, goal: &Goal) -> bool {
        let progress = Progress::default();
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
        let mut shown = Shown::new();
        while let Some((kind, event)) = events.next().await {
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
            if unlisted.is_empty() {
                show(&progress, &mut shown, goal.steps(&snapshot));
                let is_met = goal.unmet(&snapshot).is_empty();
                if is_met || goal.has_stopped(&snapshot) {
                    return is_met;
                }
            }
        }
        false
    }
}

fn show(progress: &Progress, shown: &mut Shown, findings: Vec<Finding>) {
    let mut ended = std::mem::take(shown);
    for finding in findings {
        let key = (finding.subject.clone(), finding.code);
        let known = ended.remove(&key).or_else(|| shown.remove(&key));
        let (spinner, before) = known.unwrap_or_else(|| (progress.step(""), Severity::Info));
        let subject = &finding.subject;
        spinner.relabel(format!("{subject}: {}", steps::activity(&finding)));
        let severity = steps::severity(&finding);
        if severity > before {
            let cause = format!("{subject}: {}", finding.cause);
            warn(progress, &cause, finding.code, &finding.fix);
        }
        shown.insert(key, (spinner, severity));
    }
    for (spinner, _) in ended.into_values() {
        spinner.finish();
    }
}

fn warn(progress: &Progress, cause: &str, code: Code, fix: &str) {
    progress.line(format!("!         {cause} [{code}]\n          Fix: {fix}"));
}
