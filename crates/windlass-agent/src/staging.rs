//! Getting the releases that a Machine may be told to run, beside its work and before it is told.

use std::time::Duration;

use anyhow::Result;
use windlass_api::objects::ReleaseSpec;
use windlass_api::protocol::Duty;
use windlass_system::{Backoff, programs};

use crate::disk;
use crate::machine::Machine;

/// How many times its download a release takes on disk, once it is unpacked.
const UNPACKED: u64 = 5;

pub(crate) async fn run(machine: Machine) {
    let (mut assignments, mut backoff) = (
        machine.assignment.clone(),
        Backoff::new(Duration::from_millis(250), Duration::from_secs(10)),
    );
    let mut done = std::collections::BTreeSet::new();
    loop {
        let wanted = assignments.borrow_and_update().staged.clone();
        done.retain(|uid| wanted.contains_key(uid));
        machine.report(|report| report.staged.retain(|uid, _| wanted.contains_key(uid)));
        for (uid, release) in &wanted {
            if !done.contains(uid) {
                let outcome = stage(&machine, release)
                    .await
                    .map_err(|error| format!("{error:#}"));
                if outcome.is_ok() {
                    done.insert(*uid);
                    machine.wake();
                }
                machine.report(|report| drop(report.staged.insert(*uid, outcome)));
            }
        }
        tokio::select! {
            changed = assignments.changed() => if changed.is_err() { return },
            () = tokio::time::sleep(backoff.pause()), if done.len() < wanted.len() => continue,
        }
        backoff.reset();
    }
}

async fn stage(machine: &Machine, release: &ReleaseSpec) -> Result<()> {
    let host = &machine.host;
    if host.installed(release).is_none() {
        disk::make_sure_of(
            host,
            host.cache()
                .locate(release)?
                .artifacts
                .size()
                .saturating_mul(UNPACKED),
        )?;
    }
    let installed = host.install(release).await?;
    if matches!(machine.assignment.borrow().duty, Duty::ControlPlane(_)) {
        return Ok(());
    }
    futures::future::try_join_all(
        installed
            .artifacts
            .prerequisites
            .iter()
            .map(programs::check),
    )
    .await
    .map(drop)
}
