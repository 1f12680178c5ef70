//! Running one process, and starting it again whenever it ends.

use std::convert::Infallible;
use std::os::unix::process::ExitStatusExt;
use std::path::PathBuf;
use std::process::ExitStatus;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use futures::future::BoxFuture;
use tokio::process::Child;
use tokio::time::{Instant, sleep, timeout};
use windlass_api::protocol::{Component, Crash, ProcessState};
use windlass_linux::process::ProcessId;
use windlass_linux::{Backoff, cgroup, files};

use super::crash;
use super::record::Record;

/// How long a process must stay up before its earlier failures are forgiven.
const STEADY: Duration = Duration::from_secs(3);
/// How long it must stay up before its next failure counts as a first one.
const HEALTHY: Duration = Duration::from_secs(60);
/// A run that ends sooner may be part of a loop.
const SHORT: Duration = Duration::from_secs(20);
/// A cause that a user has removed is not to be outlasted by the pause.
const LONGEST_PAUSE: Duration = Duration::from_secs(10);
const MEND_EVERY: Duration = Duration::from_secs(3);
const SIGKILL: i32 = 9;

pub(super) type Listener = Arc<dyn Fn(Component, ProcessState) + Send + Sync>;

/// What is done before each start of a process.
pub type Preparation = fn() -> BoxFuture<'static, ()>;

pub(super) struct Runner {
    pub component: Component,
    pub record: Record,
    pub record_path: PathBuf,
    pub log: PathBuf,
    pub listener: Listener,
    pub preparation: Option<Preparation>,
}

impl Runner {
    pub async fn run(mut self) {
        let mut backoff = Backoff::new(Duration::from_millis(100), LONGEST_PAUSE);
        let (mut probation, mut earlier_life) = (None, None);
        loop {
            let began = Instant::now();
            let logged = self.log.metadata().map_or(0, |log| log.len());
            let outcome = self.run_once(probation).await;
            let log = crash::telling_lines(&self.log, logged);
            let (crash, exit) = match (outcome, crash::taken_port(&log)) {
                (Err(error), _) => (None, format!("cannot start: {error:#}")),
                (Ok((None, _)), Some((crash, words))) => (Some(crash), words),
                (Ok(end), _) => end,
            };
            // The kernel gives a process no chance to log why.
            let log = if crash == Some(Crash::OutOfMemory) {
                Vec::new()
            } else {
                log
            };
            tracing::warn!("{} {exit}", self.component);
            (self.listener)(self.component, ProcessState::Failing { exit, log, crash });
            let life = began.elapsed();
            probation = Some(probation_after(self.component, earlier_life, life));
            earlier_life = Some(life);
            if life > HEALTHY {
                backoff.reset();
            }
            sleep(backoff.pause()).await;
        }
    }

    /// Adopts the process or starts it, and says how it ended. It is called running once it has outlived `probation`.
    async fn run_once(&mut self, probation: Option<Duration>) -> Result<(Option<Crash>, String)> {
        let component = self.component;
        let mut memory_kills = cgroup::memory_kills(&self.record.command.cgroups);
        let (process, child) = match self.record.running() {
            Some(process) => (process, None),
            None => {
                if let Some(prepare) = self.preparation {
                    prepare().await;
                }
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
        let lasting = async {
            let mut ending = std::pin::pin!(ending(process, child));
            if let Some(probation) = probation
                && let Ok(status) = timeout(probation, &mut ending).await
            {
                return status;
            }
            (self.listener)(component, ProcessState::Running);
            ending.await
        };
        let status = tokio::select! {
            status = lasting => status?,
            never = self.tend(&mut memory_kills) => match never {},
        };
        // With no cgroup of its own the count is the whole machine's, so only a kill that was seen will do.
        let has_own_count = !self.record.command.cgroups.is_empty();
        let was_killed = status.map_or(has_own_count, |status| status.signal() == Some(SIGKILL));
        if was_killed && cgroup::memory_kills(&self.record.command.cgroups) > memory_kills {
            return Ok((
                Some(Crash::OutOfMemory),
                "was killed for want of memory".into(),
            ));
        }
        let words = match status.map(|status| (status.code(), status.signal())) {
            Some((Some(code), _)) => format!("exited with status {code}"),
            Some((_, Some(signal))) => format!("was ended by signal {signal}"),
            _ => "ended".into(),
        };
        Ok((None, words))
    }

    /// Puts back the record and the configuration files; whoever watches the disk says so if that cannot be done. It
    /// also keeps `memory_kills` a few seconds behind, so that an old kill is not taken for this process's.
    async fn tend(&self, memory_kills: &mut Option<u64>) -> Infallible {
        let record = files::encode(&self.record);
        loop {
            let counted = cgroup::memory_kills(&self.record.command.cgroups);
            sleep(MEND_EVERY).await;
            *memory_kills = counted;
            if let Ok(record) = &record {
                let _ = files::write(&self.record_path, record, files::PRIVATE);
            }
            let _ = self.record.command.write_files();
        }
    }
}

/// How long a process must stay up to be called running, after runs of these lengths.
///
/// One that loops must outlive its last run, or it would be called well between its ends. An API server's health check
/// says that better. A single short run is no loop: a rollout is reverted when a process counts as failing for long.
fn probation_after(component: Component, earlier: Option<Duration>, last: Duration) -> Duration {
    let is_looping = earlier.is_some_and(|earlier| earlier.max(last) < SHORT);
    if is_looping && component != Component::ApiServer {
        last + STEADY
    } else {
        STEADY
    }
}

/// Only a parent can learn how a process ended.
async fn ending(process: ProcessId, child: Option<Child>) -> Result<Option<ExitStatus>> {
    let Some(mut child) = child else {
        process.ended().await?;
        return Ok(None);
    };
    Ok(Some(child.wait().await?))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_two_short_runs_in_a_row_count_as_a_loop() {
        let [short, long] = [12, 300].map(Duration::from_secs);
        let after = |earlier, last| probation_after(Component::Containerd, earlier, last);
        assert_eq!(after(Some(short), short), short + STEADY);
        assert_eq!(after(None, short), STEADY);
        assert_eq!(after(Some(long), short), STEADY);
        assert_eq!(after(Some(short), long), STEADY);
    }
}
