//! Sending the hub a snapshot for each Backup that it has ordered. That takes neither an API server nor a quorum, so a
//! restore can keep the data of a cluster that is down.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{Seek, Write};
use std::path::Path;
use std::time::Duration;

use anyhow::{Result, ensure};
use tokio_util::io::ReaderStream;
use windlass_api::BackupId;
use windlass_api::protocol::{Component, MachineAssignment};
use windlass_client::hub::send;
use windlass_control_plane::Etcd;
use windlass_linux::Backoff;
use windlass_pki::keys::Hasher;

use super::{go_between, keys};
use crate::error::describe;
use crate::machine::Machine;

const DATABASE: &str = "etcd/member/snap/db";

pub(crate) async fn run(machine: Machine) {
    let mut assignments = machine.assignment.clone();
    let ordered = |assignment: &MachineAssignment| {
        let duty = assignment.replica_duty()?;
        Some((duty.backups.clone(), duty.ports.etcd))
    };
    let mut backoff = Backoff::new(Duration::from_secs(2), Duration::from_secs(60));
    loop {
        let orders = ordered(&assignments.borrow_and_update());
        let (backups, port) = orders.clone().unwrap_or_default();
        let mut failures = BTreeMap::new();
        for backup in &backups {
            let send = || send_one(&machine, port, *backup);
            if let Err(error) = machine.host.link.following(send).await {
                failures.insert(*backup, describe(error));
            }
        }
        if failures.is_empty() {
            backoff.reset();
        }
        let pause = if backups.is_empty() {
            Duration::MAX
        } else {
            backoff.pause()
        };
        let lacks_data = !machine.folder.join(DATABASE).exists();
        // It must go on saying so once the order has gone to another.
        machine.report(|report| {
            report.lacks_data = lacks_data && (report.lacks_data || !failures.is_empty());
            report.failed_backups = failures;
        });
        tokio::select! {
            is_assigned = async { assignments.wait_for(|next| ordered(next) != orders).await.is_ok() } => if !is_assigned { return },
            () = tokio::time::sleep(pause) => {}
        }
    }
}

async fn send_one(machine: &Machine, port: u16, backup: BackupId) -> Result<()> {
    let mut file = tempfile::tempfile_in(&machine.folder)?;
    let keys = keys::held(machine).await?;
    if machine.is_asleep() {
        let nap = machine.reported(|report| report.nap);
        copy_database(&machine.folder.join(DATABASE), &mut file)?;
        let is_whole = machine.reported(|report| report.nap) == nap;
        ensure!(is_whole, "the cluster woke while its data was being copied");
    } else if machine.is_failing(Component::Etcd) {
        copy_database(&machine.folder.join(DATABASE), &mut file)?;
    } else {
        let duty = machine.assignment.borrow().replica_duty().cloned();
        let etcd = match duty.filter(|duty| duty.adoption.is_some()) {
            Some(duty) => go_between::open(machine, &duty, &keys).await?.0,
            None => Etcd::new(port, keys.etcd()),
        };
        etcd.snapshot(machine.certificate_life(), &mut file).await?;
    }
    // The backup gets the keys that the replica had, since those open all that its etcd held.
    let generation = keys::held(machine).await?.generation;
    ensure!(
        keys.generation == generation,
        "its keys have changed meanwhile"
    );
    file.rewind()?;
    let content = ReaderStream::with_capacity(tokio::fs::File::from_std(file), 1 << 18);
    let body = reqwest::Body::wrap_stream(content);
    let request = machine.post(&format!("backups/{backup}")).body(body);
    let request = request.query(&generation);
    send(request.timeout(Duration::from_secs(3600))).await?;
    Ok(())
}

/// Makes a snapshot of the database of an etcd that does not run: a copy, and then its digest.
fn copy_database(database: &Path, snapshot: &mut File) -> Result<()> {
    let mut hasher = Hasher::default();
    std::io::copy(&mut File::open(database)?, snapshot)?;
    snapshot.rewind()?;
    std::io::copy(snapshot, &mut hasher)?;
    Ok(snapshot.write_all(&hasher.finish().0)?)
}
