//! Sending the hub a snapshot for each Backup that it has ordered.

use std::{collections::BTreeMap, io::Seek, time::Duration};

use anyhow::Result;
use tokio_util::io::ReaderStream;
use windlass_api::Uid;
use windlass_system::{Backoff, tls::send};

use super::{Etcd, Spoke};

pub(super) async fn keep(spoke: &Spoke<'_>, etcd: &Etcd) {
    let mut assignments = spoke.machine.assignment.clone();
    let ordered = |it: &windlass_api::protocol::MachineAssignment| it.replica_duty().map(|duty| duty.backups.clone());
    let mut backoff = Backoff::new(Duration::from_secs(2), Duration::from_secs(60));
    loop {
        let orders = ordered(&assignments.borrow_and_update());
        let mut failures = BTreeMap::new();
        for backup in orders.iter().flatten() {
            failures.extend(send_one(spoke, etcd, *backup).await.err().map(|error| (*backup, format!("{error:#}"))));
        }
        if failures.is_empty() {
            backoff.reset();
        }
        let pause = if orders.iter().flatten().next().is_some() { backoff.pause() } else { Duration::MAX };
        spoke.report(|report| report.failed_backups = failures);
        tokio::select! {
            is_assigned = async { assignments.wait_for(|it| ordered(it) != orders).await.is_ok() } => if !is_assigned { return },
            () = tokio::time::sleep(pause) => {}
        }
    }
}

async fn send_one(spoke: &Spoke<'_>, etcd: &Etcd, backup: Uid) -> Result<()> {
    let machine = spoke.machine;
    spoke.until_in_term().await;
    let (mut file, life) =
        (tempfile::tempfile_in(&machine.folder)?, machine.assignment.borrow().cluster.certificate_life());
    etcd.snapshot(life, &mut file).await?;
    file.rewind()?;
    let body = reqwest::Body::wrap_stream(ReaderStream::with_capacity(tokio::fs::File::from_std(file), 1 << 18));
    let request = machine.host.hub.post(&format!("machines/{}/backups/{backup}", machine.uid));
    send(request.body(body).timeout(Duration::from_secs(3600))).await.map(drop)
}
