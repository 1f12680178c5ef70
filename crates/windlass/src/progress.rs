//! Waiting in the open: each step as it runs, and its time when it ends.

use std::collections::{BTreeMap, BTreeSet};
use std::process::ExitCode;
use std::time::{Duration, Instant};

use anyhow::Result;
use futures::{StreamExt, stream};
use indicatif::{MultiProgress, ProgressBar, ProgressStyle};
use kube::runtime::watcher::{Config, Event};
use windlass_api::objects::Health;
use windlass_api::{Finding, Kind, Reference, Severity, Subject};
use windlass_hub::store;
use windlass_plan::Code;

use crate::commands::why;
use crate::output::note;
use crate::session::{Session, Snapshot};

/// The steps on the screen. Without a terminal, only their plain lines show.
#[derive(Clone, Default)]
pub struct Board(MultiProgress);

/// One step that is under way.
pub struct Step {
    board: Board,
    bar: ProgressBar,
    label: String,
    began: Instant,
}

impl Board {
    pub fn line(&self, text: impl std::fmt::Display) {
        self.0.suspend(|| note(text));
    }

    pub fn step(&self, label: impl Into<String>) -> Step {
        self.start(
            label.into(),
            ProgressBar::new_spinner(),
            "{spinner} {elapsed:>6}  {wide_msg}",
        )
    }

    pub fn download(&self, label: String, size: u64) -> Step {
        self.start(
            label,
            ProgressBar::new(size),
            "{spinner} {elapsed:>6}  {msg:58!} {bar:12} {percent:>3}%",
        )
    }

    fn start(&self, label: String, bar: ProgressBar, template: &str) -> Step {
        let style = ProgressStyle::with_template(template)
            .unwrap_or_else(|_| ProgressStyle::default_spinner());
        let bar = self
            .0
            .add(bar.with_style(style).with_message(label.clone()));
        bar.enable_steady_tick(Duration::from_millis(120));
        Step {
            board: self.clone(),
            bar,
            label,
            began: Instant::now(),
        }
    }
}

impl Step {
    /// Moves a download's bar. Without a terminal, each quarter gets a line.
    pub fn advance(&self, bytes: u64) {
        let quarter = |bytes: u64| bytes.saturating_mul(4) / self.bar.length().unwrap_or(1).max(1);
        if self.board.0.is_hidden()
            && quarter(bytes) > quarter(self.bar.position())
            && quarter(bytes) < 4
        {
            note(format_args!("{:>7}%  {}", quarter(bytes) * 25, self.label));
        }
        self.bar.set_position(bytes);
    }

    pub fn finish(self) {
        self.bar.finish_and_clear();
        self.board.line(format_args!(
            "✓ {:>5.1}s  {}",
            self.began.elapsed().as_secs_f32(),
            self.label
        ));
    }
}

impl Drop for Step {
    fn drop(&mut self) {
        self.bar.finish_and_clear();
    }
}

/// What to wait for.
pub enum Goal {
    /// These are ready, at no older a generation than this.
    Ready(Vec<(Subject, Option<i64>)>),
    /// This cluster, and each pool that follows it, runs its release.
    Upgraded((Subject, Option<i64>)),
    /// These very objects are gone.
    Gone(Vec<Reference>),
    /// This host is drained, at no older a generation than this.
    Drained(Subject, Option<i64>),
    /// This object has this wait, which is what was asked for.
    Says(Subject, Code),
}

impl Goal {
    /// Whether what it waits for has been tried as it now is, and reverted: an upgrade, settings, or every policy; or is a backup that fails.
    fn has_stopped(&self, snapshot: &Snapshot) -> bool {
        let (wanted, objects) = match self {
            Self::Ready(wanted) => (&wanted[..], &snapshot.objects),
            Self::Upgraded(wanted) => (std::slice::from_ref(wanted), &snapshot.objects),
            _ => return false,
        };
        let says = |(subject, generation): &(Subject, Option<i64>), code: Code| {
            let health = objects
                .get(subject)
                .and_then(|object| object.health().cloned());
            health.is_some_and(|it| {
                it.observed_generation >= *generation && it.waiting(code.as_str()).is_some()
            })
        };
        let is_reverted = |wanted: &(Subject, Option<i64>)| {
            let cluster = objects
                .clusters
                .get(&wanted.0.key)
                .filter(|_| says(wanted, Code::UpgradeReverted));
            cluster.is_some_and(|cluster| {
                cluster.upgrade_failure().is_some() && cluster.upgrade().is_none()
            })
        };
        let mut policies = wanted
            .iter()
            .filter(|(subject, _)| subject.kind == Kind::NodePolicy)
            .peekable();
        wanted.iter().any(|it| {
            is_reverted(it)
                || says(it, Code::SettingsReverted)
                || (it.0.kind == Kind::Backup && says(it, Code::BackupFailed))
        }) || (policies.peek().is_some()
            && policies.all(|policy| says(policy, Code::RolloutStopped)))
    }

    fn unmet(&self, snapshot: &Snapshot) -> Vec<Subject> {
        let objects = &snapshot.objects;
        match self {
            Self::Ready(wanted) => {
                let is_met = |(subject, generation): &&(Subject, _)| {
                    objects
                        .get(subject)
                        .is_some_and(|it| it.is_ready() && it.metadata().generation >= *generation)
                };
                wanted
                    .iter()
                    .filter(|wanted| !is_met(wanted))
                    .map(|(subject, _)| subject.clone())
                    .collect()
            }
            Self::Upgraded((subject, generation)) => {
                let is_met = objects.clusters.get(&subject.key).is_some_and(|cluster| {
                    let pools = objects
                        .pools
                        .values()
                        .filter(|pool| pool.cluster_subject() == *subject);
                    let mut nodes = pools
                        .filter_map(|pool| pool.rollout())
                        .flat_map(|rollout| rollout.nodes.values());
                    let is_settled = |health: &Health| {
                        let changing = [Code::Upgrading, Code::RollingOut]
                            .map(|code| health.waiting(code.as_str()));
                        health.observed_generation >= *generation && changing == [None, None]
                    };
                    cluster
                        .release()
                        .is_some_and(|bound| bound.name == cluster.spec.release)
                        && cluster
                            .status
                            .as_ref()
                            .is_some_and(|it| it.upgrade.is_none() && is_settled(&it.health))
                        && nodes.all(|node| node.turn.as_ref().is_none_or(|turn| turn.to.is_none()))
                });
                Vec::from_iter((!is_met).then(|| subject.clone()))
            }
            Self::Drained(host, generation) => {
                let status = objects
                    .hosts
                    .get(&host.key)
                    .and_then(|host| host.status.as_ref());
                let is_met = status
                    .is_some_and(|it| it.drained && it.health.observed_generation >= *generation);
                Vec::from_iter((!is_met).then(|| host.clone()))
            }
            Self::Says(subject, code) => {
                let says = windlass_plan::root_causes(objects, subject)
                    .iter()
                    .any(|(_, it)| it.finding.code == code.as_str());
                Vec::from_iter((!says).then(|| subject.clone()))
            }
            Self::Gone(doomed) => {
                let remains = |it: &&Reference| match objects.get(&it.subject()) {
                    Some(found) => found.reference().uid == it.uid,
                    None => snapshot.contains(&it.subject()),
                };
                doomed
                    .iter()
                    .filter(remains)
                    .map(Reference::subject)
                    .collect()
            }
        }
    }
}

pub async fn follow_if_asked(
    session: &Session,
    goal: Goal,
    waiting: crate::arguments::Waiting,
) -> Result<ExitCode> {
    if waiting.wait {
        wait(session, goal, waiting.timeout).await
    } else {
        Ok(ExitCode::SUCCESS)
    }
}

/// Shows progress until `goal` is met. After `timeout` it prints why it is not, and fails.
pub async fn wait(session: &Session, goal: Goal, timeout: Duration) -> Result<ExitCode> {
    let (board, began) = (Board::default(), Instant::now());
    let followed = tokio::time::timeout(timeout, follow(session, &goal, &board)).await;
    if followed != Ok(true) {
        let snapshot = session.snapshot().await?;
        let (unmet, is_hub_away) = (goal.unmet(&snapshot), session.check_hub().await.is_err());
        if !unmet.is_empty() || is_hub_away {
            match followed {
                Ok(_) => note(if unmet.iter().any(|it| it.kind == Kind::Backup) {
                    "It has failed so far. The hub keeps trying.\n"
                } else {
                    "The rollout has stopped.\n"
                }),
                Err(_) if is_hub_away => note(format_args!(
                    "Timed out after {timeout:?}. The hub does not answer.\n"
                )),
                Err(_) if session.is_paused() => note(format_args!(
                    "Timed out after {timeout:?}. The hub is paused.\n"
                )),
                Err(_) => note(format_args!(
                    "Timed out after {timeout:?}. The hub keeps working on it.\n"
                )),
            }
            why::explain(session, &snapshot, &unmet, None).await?;
            return Ok(ExitCode::FAILURE);
        }
    }
    let outcome = match goal {
        Goal::Ready(_) => "Ready",
        Goal::Upgraded(_) => "Upgraded",
        Goal::Gone(_) => "Deleted",
        Goal::Drained(..) => "Drained",
        Goal::Says(..) => "Done",
    };
    board.line(format_args!(
        "{outcome} after {:.1}s.",
        began.elapsed().as_secs_f32()
    ));
    Ok(ExitCode::SUCCESS)
}

/// Says whether the goal is met, once it is or cannot be.
async fn follow(session: &Session, goal: &Goal, board: &Board) -> bool {
    // Without a hub, a status that says Ready may be old.
    if session.check_hub().await.is_err() {
        let step = board.step("waiting for the hub");
        board.line("!         the hub does not answer [HubUnreachable]\n          Fix: Read `windlass logs --hub`.");
        while session.check_hub().await.is_err() {
            tokio::time::sleep(Duration::from_millis(250)).await;
        }
        step.finish();
    }
    let kinds = loop {
        match session.kinds().await {
            Ok(kinds) => break kinds,
            Err(_) => tokio::time::sleep(Duration::from_millis(250)).await,
        }
    };
    let (mut snapshot, mut listing) = (
        Snapshot::default(),
        BTreeSet::from_iter(kinds.iter().map(|(kind, _)| *kind)),
    );
    let watch = |(kind, api)| {
        store::events(api, Config::default())
            .map(move |event| (kind, event))
            .boxed()
    };
    let mut events = stream::select_all(kinds.into_iter().map(watch));
    let mut steps = Steps::new();
    while let Some((kind, event)) = events.next().await {
        match event {
            Event::Init => {
                listing.insert(kind);
                snapshot
                    .objects
                    .subjects(kind)
                    .iter()
                    .for_each(|subject| snapshot.remove(subject));
            }
            Event::InitDone => drop(listing.remove(&kind)),
            Event::InitApply(stored) | Event::Apply(stored) => snapshot.put(kind, stored),
            Event::Delete(stored) => snapshot.remove(&store::subject_of(kind, &stored)),
        }
        if listing.is_empty() {
            let unmet = goal.unmet(&snapshot);
            // What an object waited for before it was deleted is no step of its deletion.
            let is_current = |subject: &&Subject| {
                let deleted = snapshot
                    .objects
                    .get(subject)
                    .filter(|_| matches!(goal, Goal::Gone(_)));
                deleted.is_none_or(|it| {
                    it.health()
                        .is_none_or(|health| health.observed_generation == it.metadata().generation)
                })
            };
            let waits = unmet
                .iter()
                .filter(is_current)
                .flat_map(|subject| windlass_plan::root_causes(&snapshot.objects, subject));
            show(
                board,
                &mut steps,
                waits
                    .map(|(_, waiting)| waiting.finding)
                    .filter(is_a_step)
                    .collect(),
            );
            if unmet.is_empty() || goal.has_stopped(&snapshot) {
                return unmet.is_empty();
            }
        }
    }
    false
}

/// By subject and code.
type Steps = BTreeMap<(String, String), (Step, Severity)>;

/// Waits on other objects say nothing that those objects' own steps do not.
fn is_a_step(finding: &Finding) -> bool {
    !finding.code.starts_with("Dependency")
        && !matches!(
            &*finding.code,
            "Allocating" | "ControlPlaneNotServing" | "RollingOut" | "BudgetSpent"
        )
}

/// A finding says what is not so yet. A step says what is being done about it, and still reads well with a tick.
fn activity(finding: &Finding) -> String {
    let usual = match &*finding.code {
        "ReleaseDownloading" | "Draining" | "Wiping" => &finding.cause,
        "Upgrading" => finding
            .cause
            .split_once(" is ")
            .map_or(&*finding.cause, |(_, doing)| doing),
        "PreflightRunning" => "checking that it can be upgraded",
        "ArtifactsNotStaged" => "putting the new release on every host",
        "Snapshotting" => "backing it up first",
        "PodTrial" => "trying a pod on it",
        "AddonApplying" => "applying its manifests",
        "AddonRemoving" => "deleting its objects",
        "HostStarting" => "starting the sandbox",
        "BackingUp" => "taking, storing and checking its snapshot",
        "BackupErasing" => "deleting its file",
        "Restoring" => finding
            .cause
            .split_once(": ")
            .map_or(&*finding.cause, |(_, doing)| doing),
        "VmPreparing" => "preparing its VM",
        "VmCloning" => "cloning its VM",
        "VmNotJoined" => "waiting for its VM to boot and join",
        "VmDestroying" => "destroying its VM",
        "HostStopping" => "stopping the sandbox",
        "HostUnknown" => "waiting for the agent's first report",
        "ComponentStarting" | "ComponentUnhealthy" => "starting its processes",
        "NodeNotRegistered" => "registering its Node",
        "NodeNotReady" => "waiting for its Node to be Ready",
        "KubeletUnreachable" => "opening the tunnel to its kubelet",
        "AddressProbing" => "checking that nothing else has its address",
        "AddressUnheld" => "electing the API address's holder",
        "MemberQueued" => "waiting for its turn to join or leave etcd",
        "MemberJoining" => "joining etcd",
        "MemberLeaving" => "leaving etcd",
        "Tuning" => "applying its tuning",
        "Rebooting" => "rebooting",
        "Uncordoning" => "opening its Node to pods",
        "HostDraining" => "moving its work away",
        "HostRetiring" => "replacing its Machines",
        "NodeRemoving" => "deleting its Node",
        "AddonUnhealthy" => "starting add-ons",
        _ => return format!("waiting while {}", finding.cause),
    };
    usual.into()
}

fn show(board: &Board, steps: &mut Steps, findings: Vec<Finding>) {
    let mut ended = std::mem::take(steps);
    for finding in findings {
        let (key, label) = (
            (finding.subject.clone(), finding.code.clone()),
            format!("{}: {}", finding.subject, activity(&finding)),
        );
        let (step, severity) = steps.entry(key.clone()).or_insert_with(|| {
            ended
                .remove(&key)
                .unwrap_or_else(|| (board.step(""), Severity::Info))
        });
        step.bar.set_message(label.clone());
        // When a whole file is deleted, what uses an object is going too.
        let is_long = matches!(&*finding.code, "RolloutPaused" | "OutsideWindow");
        let gravity = if is_long {
            Severity::Warning
        } else {
            finding.severity
        };
        if std::mem::replace(severity, gravity) < gravity && finding.code != "StillInUse" {
            board.line(format_args!(
                "!         {}: {} [{}]\n          Fix: {}",
                finding.subject, finding.cause, finding.code, finding.fix
            ));
        }
        step.label = label;
    }
    ended.into_values().for_each(|(step, _)| step.finish());
}
