//! Backups: ordered from a replica, kept until their time is up, and erased when they are deleted.

pub(crate) mod automatic;
pub(crate) mod source;

use jiff::SignedDuration;
use windlass_api::objects::{Backup, BackupStatus, Part};
use windlass_api::{ABANDON, Code, Meta, Reason};

use crate::engine::{Action, Pass};
use crate::facts::{Fate, View};
use crate::wait::{Step, Wait};

pub(crate) fn plan(pass: &mut Pass, backup: &Backup) {
    if !pass.hold(backup) {
        return;
    }
    let view = pass.view;
    let mut next = backup.clone();
    let status = next.status.get_or_insert_default();
    let stored = view.world.stored_backups.get(&backup.id());
    let step = match (backup.file(), backup.is_deleting()) {
        (None, false) if stored.is_some() => Ok(()),
        (None, false) if automatic::is_superseded(view, backup) => {
            return pass.delete(backup, Reason::Superseded);
        }
        (None, false) => take(view, backup, status),
        (Some(_), false) if status.expires.is_some_and(|time| pass.has_come(time)) => {
            return pass.delete(backup, Reason::Expired);
        }
        (Some(_), false) => Ok(()),
        // The file is recorded first, so that it is erased too.
        (None, true) if stored.is_some() => Err(Wait::new(Code::BackupErasing)),
        (None, true) => Ok(()),
        (Some(_), true) => erase(pass, backup),
    };
    if status.file.is_none() {
        status.file = stored.cloned();
    }
    count_grace(view, backup, status);
    pass.conclude(backup, next, step.err().into_iter().collect(), Vec::new());
}

fn erase(pass: &mut Pass, backup: &Backup) -> Step {
    if backup.has_flag(ABANDON) || pass.view.world.erased.contains(&backup.id()) {
        return Ok(());
    }
    pass.act(backup.id(), Action::EraseBackup(backup.id()));
    Err(Wait::new(Code::BackupErasing))
}

/// What the hub has put in its own folder unasked goes some time after its cluster. That time is noted beforehand.
fn count_grace(view: &View, backup: &Backup, status: &mut BackupStatus) {
    let bound = match backup.bound_cluster() {
        Some(bound) if backup.is_automatic() && backup.is_on_the_hub() => bound,
        _ => return,
    };
    if let Some(cluster) = view.cluster(bound) {
        status.grace_seconds = Some(cluster.backup_plan().keep_after_deletion_seconds);
    } else if let (Some(seconds), None) = (status.grace_seconds, status.expires)
        && view.fate(bound) == Fate::Gone
    {
        let grace = SignedDuration::from_secs(seconds.into());
        status.expires = view.now.checked_add(grace).ok();
    }
}

/// Binds a new Backup, and then waits for a replica's snapshot.
fn take(view: &View, backup: &Backup, status: &mut BackupStatus) -> Step {
    let Some(bound) = backup.bound_cluster() else {
        let cluster = view.cluster_named_by(backup)?;
        let named = backup.spec.destination.clone();
        let destination = named.unwrap_or(cluster.backup_plan().destination);
        if let Some(flaw) = destination.flaw("spec.destination") {
            return Err(Wait::invalid(flaw));
        }
        status.cluster = Some(cluster.reference());
        status.destination = Some(destination);
        return Err(Wait::new(Code::BackingUp));
    };
    let cluster = view.live_cluster(bound)?;
    let replica = source::replica_for(view, cluster, backup);
    let Some(report) = replica.and_then(|replica| view.report_of(replica)) else {
        return Err(Wait::new(Code::ControlPlaneNotServing).below(cluster.subject()));
    };
    let failure = report.failed_backups.get(&backup.id()).cloned();
    Err(Wait::if_any(Code::BackupFailed, failure).unwrap_or(Wait::new(Code::BackingUp)))
}
