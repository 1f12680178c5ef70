//! An agent's change to another binary, and back again if that does not work.
//!
//! ```text
//! agent: fetches it, stores the trial, and ends ─► its supervisor starts the installed binary again, which
//!   watches the new one as a child ─► it is in touch with the hub for a while: it becomes the current one
//!                                  └► it ends, or is not: the trial has failed
//! ```
//!
//! The installed binary is never replaced. It starts every time, and hands over to the current one.

use std::convert::Infallible;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::Command;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Result, bail};
use serde::{Deserialize, Serialize};
use tokio::sync::watch;
use windlass_api::Digest;
use windlass_api::protocol::{AgentOrder, Report};
use windlass_release::Blobs;
use windlass_system::{files, process};

use crate::host::Host;
use crate::supervisor::logs;
use crate::{Folder, sync};

/// In the environment of an agent that the installed binary has started.
const HANDED_OVER: &str = "WINDLASS_HANDED_OVER";
/// How long a new agent must have run when the hub answers it, and how long it has for that.
const SOAK: Duration = Duration::from_secs(8);
const PATIENCE: Duration = Duration::from_secs(90);
/// How many times in a row the current binary may end within its soak before the installed one takes over again.
const MOST_FALSE_STARTS: u32 = 5;

#[derive(Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Record {
    /// The binary that was installed when this was written. A user who installs another means that one to run.
    installed: Option<Digest>,
    /// The order whose binary runs instead.
    current: Option<AgentOrder>,
    false_starts: u32,
    trial: Option<AgentOrder>,
    outcome: Option<(AgentOrder, Result<(), String>)>,
}

struct Binaries(PathBuf);

impl Binaries {
    fn of(folder: &Folder) -> Self {
        Self(folder.0.join("agents"))
    }

    fn blobs(&self) -> Blobs {
        Blobs::new(self.0.clone())
    }

    fn load(&self) -> Result<Option<Record>> {
        files::load(&self.0.join("record.json"))
    }

    fn save(&self, record: &Record) -> Result<()> {
        files::save(&self.0.join("record.json"), record)
    }

    /// An agent on trial makes this file.
    fn proof(&self) -> PathBuf {
        self.0.join("proof")
    }

    fn command(&self, order: AgentOrder) -> Command {
        let mut command = Command::new(self.blobs().path(order.sha256));
        command
            .arg0("windlass")
            .args(std::env::args_os().skip(1))
            .env(HANDED_OVER, "1");
        command
    }
}

/// Runs the agent whose state is in `folder`, as whichever binary is to. It returns only with an error, after which it
/// must be started again.
pub async fn start(folder: Folder) -> Result<()> {
    if std::env::var_os(HANDED_OVER).is_none()
        && let Err(error) = hand_over(&folder).await
    {
        tracing::warn!("going on as the installed binary: {error:#}");
    }
    sync::run(folder).await
}

/// Returns only if the installed binary is to run.
async fn hand_over(folder: &Folder) -> Result<()> {
    let binaries = Binaries::of(folder);
    let Some(mut record) = binaries.load()? else {
        return Ok(());
    };
    drop(folder.lock()?);
    let installed = process::own_digest()?.0;
    if record
        .installed
        .replace(installed)
        .is_some_and(|before| before != installed)
    {
        return files::remove(&binaries.0);
    }
    // Should the power fail meanwhile, the trial is over, and the hub's order begins another.
    if let Some(order) = record.trial.take() {
        binaries.save(&record)?;
        let outcome = try_out(folder, &binaries, order)
            .await
            .map_err(|error| format!("{error:#}"));
        (record.current, record.false_starts) =
            (outcome.is_ok().then_some(order).or(record.current), 0);
        record.outcome = Some((order, outcome));
    }
    if let Some(failed) = record
        .current
        .take_if(|_| record.false_starts >= MOST_FALSE_STARTS)
    {
        record.outcome = Some((
            failed,
            Err("it worked at first, and then kept ending as it started".into()),
        ));
    }
    record.false_starts += 1;
    // A full disk must not bring an older agent back.
    if let Err(error) = binaries.save(&record) {
        tracing::warn!("{error:#}");
    }
    binaries.blobs().retain(|digest| {
        record
            .current
            .is_some_and(|current| current.sha256 == digest)
    })?;
    record.current.map_or(Ok(()), |current| {
        Err(binaries.command(current).exec().into())
    })
}

async fn try_out(folder: &Folder, binaries: &Binaries, order: AgentOrder) -> Result<()> {
    files::remove(&binaries.proof())?;
    let (mut command, began) = (binaries.command(order), Instant::now());
    windlass_system::kernel::end_with_parent(
        command.stderr(files::append(&folder.log(), files::PRIVATE)?),
    );
    let mut child = tokio::process::Command::from(command)
        .kill_on_drop(true)
        .spawn()?;
    while !binaries.proof().exists() && began.elapsed() < PATIENCE {
        if let Ok(status) = tokio::time::timeout(Duration::from_millis(200), child.wait()).await {
            let last_words = logs::last_words(&folder.log()).pop().unwrap_or_default();
            bail!("the new agent ended ({}): {last_words}", status?);
        }
    }
    child.kill().await?;
    anyhow::ensure!(
        binaries.proof().exists(),
        "the new agent did not reach the hub in {PATIENCE:?}"
    );
    Ok(())
}

/// Obeys the hub's orders for a binary. `orders` changes with each answer of the hub's. It returns once the agent must
/// end, so that a trial can begin.
pub(crate) async fn obey(
    host: Arc<Host>,
    mut orders: watch::Receiver<Option<AgentOrder>>,
    report: watch::Sender<Report>,
) {
    let (binaries, began) = (Binaries::of(&host.folder), Instant::now());
    let vouch = async {
        tokio::time::sleep(SOAK).await;
        if let Ok(Some(record)) = binaries.load() {
            let _ = binaries.save(&Record {
                false_starts: 0,
                ..record
            });
        }
        std::future::pending::<Infallible>().await
    };
    let follow = async {
        while orders.changed().await.is_ok() {
            let Some(order) = *orders.borrow_and_update() else {
                continue;
            };
            let outcome = match step(&host, &binaries, order, began).await {
                Ok(Step::End) => return,
                Ok(Step::Wait) => continue,
                Ok(Step::Report(outcome)) => Some((order, outcome)),
                Err(error) => Some((order, Err(format!("{error:#}")))),
            };
            report.send_if_modified(|report| {
                std::mem::replace(&mut report.upgraded, outcome) != report.upgraded
            });
            // Whatever has come of it stands until the next order.
            let _ = orders
                .wait_for(|next| next.is_some_and(|next| next != order))
                .await
                .is_ok();
            orders.mark_changed();
        }
    };
    tokio::select! {
        never = vouch => match never {},
        () = follow => {}
    }
}

enum Step {
    End,
    Wait,
    Report(Result<(), String>),
}

async fn step(host: &Host, binaries: &Binaries, order: AgentOrder, began: Instant) -> Result<Step> {
    let record = binaries.load()?.unwrap_or_default();
    let own = tokio::task::spawn_blocking(process::own_digest).await??.0;
    let is_on_trial =
        std::env::var_os(HANDED_OVER).is_some() && record.current.is_none_or(|it| it.sha256 != own);
    if is_on_trial {
        if began.elapsed() >= SOAK {
            files::write(&binaries.proof(), "", files::PRIVATE)?;
        }
        return Ok(Step::Wait);
    } else if own == order.sha256 {
        return Ok(Step::Report(Ok(())));
    } else if let Some((_, outcome)) = record.outcome.as_ref().filter(|(tried, _)| *tried == order)
    {
        return Ok(Step::Report(outcome.clone()));
    }
    crate::disk::make_sure_of(host, order.size)?;
    let request = host.hub.get("agent").timeout(Duration::from_secs(900));
    let binary = binaries
        .blobs()
        .fetch(order.sha256, order.size, request, drop)
        .await?;
    std::fs::set_permissions(binary, std::os::unix::fs::PermissionsExt::from_mode(0o755))?;
    binaries.save(&Record {
        trial: Some(order),
        ..record
    })?;
    Ok(Step::End)
}
