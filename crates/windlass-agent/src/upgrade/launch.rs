//! The installed binary's part: trying a new one, and handing over to the current one.

use std::os::unix::process::CommandExt;
use std::time::{Duration, Instant};

use anyhow::{Result, bail};
use windlass_api::protocol::AgentOrder;
use windlass_control_plane::supervisor::logs;
use windlass_linux::{files, kernel, process};

use super::binaries::{Binaries, is_handed_over};
use crate::error::describe;
use crate::host::Folder;

/// How long a new agent has to prove itself.
const PATIENCE: Duration = Duration::from_secs(90);
/// How many times in a row the current binary may end within its soak before the installed one takes over again.
const MOST_FALSE_STARTS: u32 = 5;

/// Returns only if this binary is the one to run.
pub(crate) async fn hand_over(folder: &Folder) {
    if !is_handed_over()
        && let Err(error) = launch(folder).await
    {
        tracing::warn!("going on as the installed binary: {error:#}");
    }
}

async fn launch(folder: &Folder) -> Result<()> {
    let binaries = Binaries::of(folder);
    let Some(mut record) = binaries.load()? else {
        return Ok(());
    };
    drop(folder.lock()?);
    let installed = process::own_digest()?.0;
    if record.installed.is_some_and(|before| before != installed) {
        return Ok(files::remove(&binaries.0)?);
    }
    record.installed = Some(installed);
    // Should the power fail meanwhile, the trial is over, and the hub's order begins another.
    if let Some(order) = record.trial.take() {
        binaries.save(&record)?;
        let outcome = try_out(folder, &binaries, order).await.map_err(describe);
        if outcome.is_ok() {
            record.current = Some(order);
        }
        record.false_starts = 0;
        record.outcome = Some((order, outcome));
    }
    if record.false_starts >= MOST_FALSE_STARTS
        && let Some(failed) = record.current.take()
    {
        let why = "it worked at first, and then kept ending as it started";
        record.outcome = Some((failed, Err(why.into())));
    }
    record.false_starts += 1;
    // A full disk must not bring an older agent back.
    if let Err(error) = binaries.save(&record) {
        tracing::warn!("{error:#}");
    }
    binaries.blobs().retain(|blob| record.is_current(blob))?;
    match record.current {
        Some(current) => Err(binaries.command(current).exec().into()),
        None => Ok(()),
    }
}

async fn try_out(folder: &Folder, binaries: &Binaries, order: AgentOrder) -> Result<()> {
    files::remove(&binaries.proof())?;
    let began = Instant::now();
    let mut command = binaries.command(order);
    kernel::end_with_parent(command.stderr(files::append(&folder.log(), files::PRIVATE)?));
    let mut command = tokio::process::Command::from(command);
    let mut child = command.kill_on_drop(true).spawn()?;
    while !binaries.proof().exists() && began.elapsed() < PATIENCE {
        if let Ok(status) = tokio::time::timeout(Duration::from_millis(200), child.wait()).await {
            let last_words = logs::last_words(&folder.log()).pop().unwrap_or_default();
            bail!("the new agent ended ({}): {last_words}", status?);
        }
    }
    child.kill().await?;
    if !binaries.proof().exists() {
        bail!("the new agent did not reach the hub in {PATIENCE:?}");
    }
    Ok(())
}
