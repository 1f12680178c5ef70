//! Running one process, and starting it again whenever it ends.

use std::os::unix::process::ExitStatusExt;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use tokio::process::Child;
use tokio::time::{Instant, sleep, timeout};
use windlass_api::protocol::{Component, ProcessState};
use windlass_linux::process::ProcessId;
use windlass_linux::{Backoff, files};

use super::logs;
use super::record::Record;

/// How long a process must stay up before its earlier failures are forgiven.
const STEADY: Duration = Duration::from_secs(3);
/// How long it must stay up before its next failure counts as a first one.
const HEALTHY: Duration = Duration::from_secs(60);

pub(super) type Listener = Arc<dyn Fn(Component, ProcessState) + Send + Sync>;

pub(super) struct Runner {
    pub component: Component,
    pub record: Record,
    pub record_path: PathBuf,
    pub log: PathBuf,
    pub listener: Listener,
}

impl Runner {
    pub async fn run(mut self) {
        let mut backoff = Backoff::new(Duration::from_millis(100), Duration::from_secs(30));
        let mut has_failed = false;
        loop {
            let began = Instant::now();
            let outcome = self.run_once(has_failed).await;
            let exit = outcome.unwrap_or_else(|error| format!("cannot start: {error:#}"));
            tracing::warn!("{} {exit}", self.component);
            let log = logs::last_words(&self.log);
            (self.listener)(self.component, ProcessState::Failing { exit, log });
            has_failed = true;
            if began.elapsed() > HEALTHY {
                backoff.reset();
            }
            sleep(backoff.pause()).await;
        }
    }

    /// Adopts the process or starts it, and says how it ended.
    async fn run_once(&mut self, has_failed: bool) -> Result<String> {
        let component = self.component;
        let (process, child) = match self.record.running() {
            Some(process) => (process, None),
            None => {
                let (process, child) = self.record.command.start(self.record.token, &self.log)?;
                (process, Some(child))
            }
        };
        let pid = process.pid;
        tracing::info!(pid, adopted = child.is_none(), "{component} is running");
        for group in &self.record.command.cgroups {
            if let Err(error) = std::fs::write(group.join("cgroup.procs"), pid.to_string()) {
                let group = group.display();
                tracing::warn!("cannot put {component} under its limits in {group}: {error}");
            }
        }
        self.record.process = Some(process);
        if let Err(error) = files::save(&self.record_path, &self.record) {
            let error = anyhow::Error::from(error);
            tracing::warn!("{component} can be found again only by its token: {error:#}");
        }
        let mut ending = std::pin::pin!(ending(process, child));
        if has_failed && let Ok(exit) = timeout(STEADY, &mut ending).await {
            return exit;
        }
        (self.listener)(component, ProcessState::Running);
        ending.await
    }
}

/// Only a parent can learn how a process ended.
async fn ending(process: ProcessId, child: Option<Child>) -> Result<String> {
    let Some(mut child) = child else {
        process.ended().await?;
        return Ok("ended".into());
    };
    let status = child.wait().await?;
    let signal = status.signal().unwrap_or_default();
    Ok(match status.code() {
        Some(code) => format!("exited with status {code}"),
        None => format!("was ended by signal {signal}"),
    })
}
