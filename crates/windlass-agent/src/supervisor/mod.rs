//! Keeps processes running, and finds them again after its own restart.
//!
//! Each process has a record on disk: its revision, the command that was rendered for that revision, and the
//! process that runs it. Children log to files and lead their own sessions, so nothing ties them to their parent.

mod command;
pub mod logs;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
pub use command::{Command, DataGuard};
use serde::{Deserialize, Serialize};
use tokio::process::Child;
use tokio::time::timeout;
use windlass_api::Uid;
use windlass_api::protocol::{Component, ProcessState};
use windlass_system::process::ProcessId;
use windlass_system::{Backoff, Task, files};

/// How long a process must stay up before its earlier failures are forgiven.
const STEADY: Duration = Duration::from_secs(3);
/// How long it must stay up before its next failure counts as a first one.
const HEALTHY: Duration = Duration::from_secs(60);
/// How long a process gets to end by itself.
const GRACE: Duration = Duration::from_secs(10);

type Listener = Arc<dyn Fn(Component, ProcessState) + Send + Sync>;

/// The processes whose records and logs are in one folder. Dropping it leaves them running.
pub struct Supervisor {
    folder: PathBuf,
    listener: Listener,
    kept: BTreeMap<Component, (u32, Task)>,
}

#[derive(Serialize, Deserialize)]
struct Record {
    revision: u32,
    command: Command,
    /// In the environment of the process, to find one whose start was never recorded.
    token: Uid,
    process: Option<ProcessId>,
}

fn record_path(folder: &Path, component: Component) -> PathBuf {
    folder.join("processes").join(format!("{component}.json"))
}

impl Record {
    fn running(&self) -> Option<ProcessId> {
        self.process
            .filter(|process| process.is_running())
            .or_else(|| self.command.find(self.token))
    }
}

impl Supervisor {
    /// `listener` hears of every start and every end.
    pub fn new(
        folder: PathBuf,
        listener: impl Fn(Component, ProcessState) + Send + Sync + 'static,
    ) -> Self {
        Self {
            folder,
            listener: Arc::new(listener),
            kept: BTreeMap::new(),
        }
    }

    fn record(&self, component: Component) -> Result<Option<Record>> {
        files::load(&record_path(&self.folder, component))
    }

    /// Whether `component` has ever been started here.
    pub fn knows(&self, component: Component) -> bool {
        record_path(&self.folder, component).exists()
    }

    /// The command that `component` has been started with, if it has.
    pub fn command(&self, component: Component) -> Result<Option<Command>> {
        Ok(self.record(component)?.map(|record| record.command))
    }

    /// The process of `component`, if it is running.
    pub fn running(&self, component: Component) -> Result<Option<ProcessId>> {
        Ok(self.record(component)?.and_then(|record| record.running()))
    }

    /// The command that `component` is kept running with, and its revision.
    pub fn recorded(&self, component: Component) -> Result<Option<(Command, u32)>> {
        Ok(self
            .record(component)?
            .map(|record| (record.command, record.revision)))
    }

    /// Whether [`Self::ensure`] would stop `component`, to start it with another command.
    pub fn would_restart(
        &self,
        component: Component,
        revision: u32,
        render: impl FnOnce() -> Result<Command>,
    ) -> Result<bool> {
        let record = self.record(component)?;
        record
            .filter(|record| record.revision != revision)
            .map_or(Ok(false), |record| Ok(record.command != render()?))
    }

    /// Keeps `component` running. `render` is asked for a command only when `revision` is not the recorded one,
    /// and the process is restarted only if that command differs.
    pub async fn ensure(
        &mut self,
        component: Component,
        revision: u32,
        render: impl FnOnce() -> Result<Command>,
    ) -> Result<()> {
        if self
            .kept
            .get(&component)
            .is_some_and(|(kept, _)| *kept == revision)
        {
            return Ok(());
        }
        let path = record_path(&self.folder, component);
        let record = match self.record(component)? {
            Some(record) if record.revision == revision => record,
            held => {
                let command = render()?;
                let record = if let Some(held) = held.filter(|held| held.command == command) {
                    self.unwatch(component).await;
                    Record { revision, ..held }
                } else {
                    self.stop(component).await?;
                    Record {
                        revision,
                        command,
                        token: Uid::random(),
                        process: None,
                    }
                };
                files::save(&path, &record)?;
                record
            }
        };
        let log = logs::path(&self.folder, component);
        let keeper = Keeper {
            component,
            record,
            path,
            log: log.clone(),
            listener: self.listener.clone(),
        };
        let task = Task::spawn(async move {
            tokio::join!(keeper.keep(), logs::keep_small(log));
        });
        self.kept.insert(component, (revision, task));
        Ok(())
    }

    /// Stops `component`, whoever started it, and forgets its command.
    pub async fn stop(&mut self, component: Component) -> Result<()> {
        self.pause(component).await?;
        files::remove(&record_path(&self.folder, component))
    }

    /// Stops `component` until it is next ensured, with the command that it has.
    pub async fn pause(&mut self, component: Component) -> Result<()> {
        self.end(component, GRACE).await
    }

    /// Stops `component` at once, for when its data is about to be deleted.
    pub async fn kill(&mut self, component: Component) -> Result<()> {
        self.end(component, Duration::ZERO).await?;
        files::remove(&record_path(&self.folder, component))
    }

    async fn unwatch(&mut self, component: Component) {
        if let Some((_, task)) = self.kept.remove(&component) {
            task.end().await;
        }
    }

    async fn end(&mut self, component: Component, grace: Duration) -> Result<()> {
        self.unwatch(component).await;
        match self.running(component)? {
            Some(process) => process.stop(grace).await,
            None => Ok(()),
        }
    }
}

struct Keeper {
    component: Component,
    record: Record,
    path: PathBuf,
    log: PathBuf,
    listener: Listener,
}

impl Keeper {
    async fn keep(mut self) {
        let mut backoff = Backoff::new(Duration::from_millis(100), Duration::from_secs(30));
        let mut has_failed = false;
        loop {
            let began = tokio::time::Instant::now();
            let exit = self
                .run_once(has_failed)
                .await
                .unwrap_or_else(|error| format!("cannot start: {error:#}"));
            tracing::warn!("{} {exit}", self.component);
            (self.listener)(
                self.component,
                ProcessState::Failing {
                    exit,
                    log: logs::last_words(&self.log),
                },
            );
            has_failed = true;
            if began.elapsed() > HEALTHY {
                backoff.reset();
            }
            tokio::time::sleep(backoff.pause()).await;
        }
    }

    /// Adopts the process or starts it, and says how it ended.
    async fn run_once(&mut self, has_failed: bool) -> Result<String> {
        let (process, child) = match self.record.running() {
            Some(process) => (process, None),
            None => self
                .record
                .command
                .start(self.record.token, &self.log)
                .map(|(id, child)| (id, Some(child)))?,
        };
        tracing::info!(
            pid = process.pid,
            adopted = child.is_none(),
            "{} is running",
            self.component
        );
        for group in &self.record.command.cgroups {
            if let Err(error) = std::fs::write(group.join("cgroup.procs"), process.pid.to_string())
            {
                tracing::warn!(
                    "cannot put {} under its limits in {}: {error}",
                    self.component,
                    group.display()
                );
            }
        }
        self.record.process = Some(process);
        if let Err(error) = files::save(&self.path, &self.record) {
            tracing::warn!(
                "{} can be found again only by its token: {error:#}",
                self.component
            );
        }
        let mut ending = std::pin::pin!(ending(process, child));
        if has_failed && let Ok(exit) = timeout(STEADY, &mut ending).await {
            return exit;
        }
        (self.listener)(self.component, ProcessState::Running);
        ending.await
    }
}

/// Only a parent can learn how a process ended.
async fn ending(process: ProcessId, child: Option<Child>) -> Result<String> {
    let Some(mut child) = child else {
        return process.ended().await.map(|()| "ended".into());
    };
    let status = child.wait().await?;
    Ok(match status.code() {
        Some(code) => format!("exited with status {code}"),
        None => format!(
            "was ended by signal {}",
            status.signal().unwrap_or_default()
        ),
    })
}
