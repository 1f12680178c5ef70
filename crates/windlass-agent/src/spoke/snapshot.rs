//! The snapshot of etcd before an upgrade.

use std::{path::PathBuf, time::Duration};

use anyhow::Result;
use windlass_api::protocol::SnapshotOrder;
use windlass_system::files;

use super::{Etcd, Spoke};

/// Enough for the steps of one upgrade across three minor versions.
const KEPT: usize = 3;

pub(super) async fn keep(spoke: &Spoke<'_>, etcd: &Etcd) {
    let mut assignments = spoke.machine.assignment.clone();
    loop {
        let order = assignments.borrow_and_update().replica_duty().and_then(|duty| duty.snapshot);
        let mut outcome = None;
        if let Some(order) = order {
            let taken = take(spoke, etcd, order).await;
            outcome = Some((order, taken.map(|path| path.display().to_string()).map_err(|error| format!("{error:#}"))));
        }
        let has_failed = matches!(outcome, Some((_, Err(_))));
        spoke.report(|report| report.snapshot = outcome);
        tokio::select! {
            changed = assignments.changed() => if changed.is_err() { return },
            () = tokio::time::sleep(Duration::from_secs(5)), if has_failed => {}
        }
    }
}

async fn take(spoke: &Spoke<'_>, etcd: &Etcd, SnapshotOrder { began, before }: SnapshotOrder) -> Result<PathBuf> {
    let folder = spoke.machine.folder.join("snapshots");
    let path = folder.join(format!("{}-before-{before}.db", began.strftime("%Y%m%dT%H%M%SZ")));
    if !path.exists() {
        files::create_dir(&folder, 0o700)?;
        spoke.until_in_term().await;
        let (mut draft, life) = (files::draft(&path)?, spoke.machine.assignment.borrow().cluster.certificate_life());
        etcd.snapshot(life, &mut draft).await?;
        files::commit(draft, &path, files::PRIVATE)?;
    }
    // What has no extension is a draft that a crash has left.
    let others = files::entries(&folder).into_iter().filter(|other| *other != path);
    let (mut others, needless): (Vec<_>, Vec<_>) = others.partition(|other| other.extension().is_some());
    others.sort();
    others.iter().rev().skip(KEPT - 1).chain(&needless).try_for_each(|old| files::remove(old))?;
    Ok(path)
}
