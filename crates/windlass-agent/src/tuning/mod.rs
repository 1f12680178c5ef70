//! Giving a worker's host its tuning, keeping it so, and putting back what was there before.

pub(crate) mod boot;
mod live;
pub(crate) mod registries;

use std::path::Path;
use std::time::Duration;

use anyhow::{Result, bail};
use boot::Boot;
use windlass_api::protocol::{Component, Duty, WorkerDuty};
use windlass_api::tuning::Tuning;
use windlass_control_plane::supervisor::Supervisor;
use windlass_linux::{Task, files};

use crate::host::KUBELET_FOLDER;
use crate::machine::Machine;

/// How often what was set is read back.
const READ_BACK: Duration = Duration::from_secs(5);

#[derive(Default)]
pub(crate) struct Tuner {
    /// What this run of the agent has set in full. Whatever differs from it later is drift.
    set: Option<Tuning>,
    watch: Option<Task>,
}

#[derive(PartialEq)]
pub(crate) enum Progress {
    /// The processes that had to be are stopped, and can be started with the new settings.
    Tuned,
    Rebooting,
}

impl Tuner {
    pub async fn apply(
        &mut self,
        machine: &Machine,
        supervisor: &mut Supervisor,
        duty: &WorkerDuty,
    ) -> Result<Progress> {
        let folder = &machine.folder;
        let tuning = &*duty.tuning;
        let is_sandbox = machine.host.settings.is_sandbox;
        if is_sandbox && let Some(flaw) = tuning.beyond_a_sandbox() {
            bail!("{}: {}", flaw.field, flaw.problem);
        }
        self.watch
            .get_or_insert_with(|| Task::spawn(watch_for_drift(machine.clone())));
        if self.set.take_if(|set| set != tuning).is_some() {
            machine.report(|report| report.mended.clear());
        }
        let drift = self.set.as_ref().map(live::differences).unwrap_or_default();
        let applied = live::apply(folder, tuning).await;
        let applied = applied.and_then(|()| registries::write(folder, tuning));
        if applied.is_ok() {
            for setting in &drift {
                tracing::warn!("{setting} was changed, and has been put back");
            }
            machine.report(|report| report.mended.extend(drift));
            self.set = Some(tuning.clone());
        } else if duty.attempt.is_some_and(|attempt| attempt.is_trial) {
            // It is about to be reverted, so nothing more is disturbed for it.
            return applied.map(|()| Progress::Tuned);
        }

        let boot = if is_sandbox {
            Boot::AsWanted
        } else {
            boot::settle(folder, tuning, duty.attempt).await?
        };
        stop_outdated(machine, supervisor, tuning, boot == Boot::Due).await?;
        match boot {
            Boot::Due => return boot::reboot().await.map(|()| Progress::Rebooting),
            Boot::Differs(how) => machine.report(|report| report.drift = Some(how)),
            Boot::AsWanted => machine.report(|report| report.drift = None),
        }
        applied.map(|()| Progress::Tuned)
    }
}

async fn stop_outdated(
    machine: &Machine,
    supervisor: &mut Supervisor,
    tuning: &Tuning,
    is_for_reboot: bool,
) -> Result<()> {
    let record = machine.folder.join("tuning.json");
    let old: Tuning = files::load(&record)?.unwrap_or_default();
    let outdated = if is_for_reboot {
        Component::WORKER.into()
    } else {
        tuning.restarts_from(&old)
    };
    for component in outdated.into_iter().rev() {
        machine.stop(supervisor, component).await?;
    }
    // The kubelet refuses to start with what it stored under other settings. The node has been drained for this.
    if is_for_reboot || tuning.moves_containers_from(&old) {
        for state in ["cpu_manager_state", "memory_manager_state"] {
            files::remove(&Path::new(KUBELET_FOLDER).join(state))?;
        }
    }
    if old != *tuning {
        files::save(&record, tuning)?;
    }
    Ok(())
}

async fn watch_for_drift(machine: Machine) {
    let mut assignments = machine.assignment.clone();
    loop {
        let Duty::Worker(duty) = assignments.borrow_and_update().duty.clone() else {
            return;
        };
        tokio::select! {
            Ok(()) = assignments.changed() => {}
            () = tokio::time::sleep(READ_BACK), if *duty.tuning != Tuning::default() => {
                if !live::differences(&duty.tuning).is_empty() {
                    machine.wake();
                }
            }
            else => return,
        }
    }
}

/// Puts back all that a Machine's tuning has changed. Says whether the host must reboot to be rid of the rest.
pub(crate) async fn undo(folder: &Path) -> Result<bool> {
    live::apply(folder, &Tuning::default()).await?;
    boot::undo(folder).await
}
