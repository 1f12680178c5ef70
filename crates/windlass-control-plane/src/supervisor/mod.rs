//! Keeps processes running, and finds them again after its own restart.
//!
//! Each process has a record on disk: its revision, the command that was rendered for that revision, and the
//! process that runs it. Children log to files and lead their own sessions, so nothing ties them to their parent.

mod command;
mod crash;
pub mod logs;
mod record;
mod runner;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

pub use command::{Command, DataGuard};
use record::{Record, record_path};
pub use runner::Preparation;
use runner::{Listener, Runner};
use windlass_api::Uid;
use windlass_api::protocol::{Component, ProcessState};
use windlass_linux::process::ProcessId;
use windlass_linux::{Task, files};

use crate::error::Result;

/// How long a process gets to end by itself.
const GRACE: Duration = Duration::from_secs(10);

/// The processes whose records and logs are in one folder. Dropping it leaves them running.
pub struct Supervisor {
    folder: PathBuf,
    listener: Listener,
    kept: BTreeMap<Component, (u32, Task)>,
    preparations: BTreeMap<Component, Preparation>,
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
            preparations: BTreeMap::new(),
        }
    }

    /// Has `preparation` done before each start of `component`, also after a crash. Call it before [`Self::ensure`].
    pub fn before_each_start(&mut self, component: Component, preparation: Preparation) {
        self.preparations.insert(component, preparation);
    }

    fn record(&self, component: Component) -> Result<Option<Record>> {
        Ok(files::load(&record_path(&self.folder, component))?)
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
        let record = self.record(component)?;
        Ok(record.map(|record| (record.command, record.revision)))
    }

    /// Whether [`Self::ensure`] would stop `component`, to start it with another command.
    pub fn would_restart(
        &self,
        component: Component,
        revision: u32,
        render: impl FnOnce() -> Result<Command>,
    ) -> Result<bool> {
        match self.record(component)? {
            Some(record) if record.revision != revision => Ok(record.command != render()?),
            _ => Ok(false),
        }
    }

    /// Keeps `component` running. `render` is asked for a command only when `revision` is not the recorded one,
    /// and the process is restarted only if that command differs.
    pub async fn ensure(
        &mut self,
        component: Component,
        revision: u32,
        render: impl FnOnce() -> Result<Command>,
    ) -> Result<()> {
        if matches!(self.kept.get(&component), Some((kept, _)) if *kept == revision) {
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
        let runner = Runner {
            component,
            record,
            record_path: path,
            log: log.clone(),
            listener: self.listener.clone(),
            preparation: self.preparations.get(&component).copied(),
        };
        let task = Task::spawn(async move {
            tokio::join!(runner.run(), logs::keep_small(log));
        });
        self.kept.insert(component, (revision, task));
        Ok(())
    }

    /// Stops `component`, whoever started it, and forgets its command.
    pub async fn stop(&mut self, component: Component) -> Result<()> {
        self.pause(component).await?;
        Ok(files::remove(&record_path(&self.folder, component))?)
    }

    /// Stops `component` until it is next ensured, with the command that it has.
    pub async fn pause(&mut self, component: Component) -> Result<()> {
        self.end(component, GRACE).await
    }

    /// Stops `component` at once, for when its data is about to be deleted.
    pub async fn kill(&mut self, component: Component) -> Result<()> {
        self.end(component, Duration::ZERO).await?;
        Ok(files::remove(&record_path(&self.folder, component))?)
    }

    async fn unwatch(&mut self, component: Component) {
        if let Some((_, task)) = self.kept.remove(&component) {
            task.end().await;
        }
    }

    async fn end(&mut self, component: Component, grace: Duration) -> Result<()> {
        self.unwatch(component).await;
        if let Some(process) = self.running(component)? {
            process.stop(grace).await?;
        }
        Ok(())
    }
}
