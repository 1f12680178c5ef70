//! Backups: ordered from a replica, kept until their time is up, and erased when they are deleted.

mod automatic;

use std::collections::BTreeSet;

pub(crate) use automatic::{before, of_present_data, schedule};
use jiff::SignedDuration;
use windlass_api::objects::{
    Backup, BackupStatus, Cluster, Machine, Occasion, Stage, UpgradeStage,
};
use windlass_api::{ABANDON, Meta, Uid};

use crate::pass::{Pass, Step};
use crate::view::{Fate, View};
use crate::{Action, Code, Wait, cluster};

pub(crate) fn plan(pass: &mut Pass, backup: &Backup) {
    if !pass.hold(backup) {
        return;
    }
    let mut judged = backup.clone();
    let status = judged.status.get_or_insert_default();
    let step = match (backup.is_deleting(), backup.file()) {
        (true, Some(_))
            if !backup.has_flag(ABANDON) && !pass.view.world.erased.contains(&backup.id()) =>
        {
            pass.act(backup.id(), Action::EraseBackup(backup.reference()));
            Err(Wait::new(Code::BackupErasing))
        }
        (true, _) => Ok(()),
        (false, Some(_)) if status.expires.is_some_and(|expires| pass.has_come(expires)) => {
            return pass.delete(backup);
        }
        (false, Some(_)) => Ok(()),
        (false, None) if automatic::is_superseded(pass.view, backup) => return pass.delete(backup),
        (false, None) => take(pass, backup, status),
    };
    count_grace(pass.view, backup, status);
    pass.judge(backup, &mut status.health, step.err());
    pass.record(backup, judged);
}

/// What the hub has put in its own folder unasked goes some time after its cluster. That time is noted beforehand.
fn count_grace(view: &View, backup: &Backup, status: &mut BackupStatus) {
    let is_on_the_hub = status
        .destination
        .as_ref()
        .is_some_and(|destination| destination.to.is_none());
    let Some(bound) = status
        .cluster
        .as_ref()
        .filter(|_| backup.is_automatic() && is_on_the_hub)
    else {
        return;
    };
    if let Some(cluster) = view.cluster(bound) {
        status.grace_seconds = Some(cluster.backup_plan().keep_after_deletion_seconds);
    } else if view.fate(bound) == Fate::Gone && status.expires.is_none() {
        let grace = status
            .grace_seconds
            .map(|seconds| SignedDuration::from_secs(seconds.into()));
        status.expires = grace.and_then(|grace| view.now.checked_add(grace).ok());
    }
}

fn take(pass: &Pass, backup: &Backup, status: &mut BackupStatus) -> Step {
    let view = pass.view;
    let Some(bound) = &status.cluster else {
        let bound = cluster::bind(view, &backup.cluster_subject())?;
        let usual = cluster::live(pass, &bound)?.backup_plan().destination;
        let destination = backup.spec.destination.clone().unwrap_or(usual);
        destination
            .flaw("spec.destination")
            .map_or(Ok(()), |flaw| Err(Wait::invalid(flaw)))?;
        (status.cluster, status.destination) = (Some(bound), Some(destination));
        return Err(Wait::new(Code::BackingUp));
    };
    let cluster = cluster::live(pass, bound)?;
    let report = source(view, cluster, backup).and_then(|replica| view.report_of(replica));
    let report =
        report.ok_or_else(|| Wait::new(Code::ControlPlaneNotServing).below(cluster.subject()))?;
    Err(match report.failed_backups.get(&backup.id()) {
        Some(why) => Wait::new(Code::BackupFailed).evidence([why.clone()]),
        None => Wait::new(Code::BackingUp),
    })
}

/// The replica that is to send a Backup's snapshot, if one can now.
fn source<'w>(view: &View<'w>, cluster: &Cluster, backup: &Backup) -> Option<&'w Machine> {
    if backup.spec.before == Some(Occasion::Restore) {
        return best_copy(view, cluster);
    }
    // Between two releases, it cannot be said which one a snapshot is of.
    let is_between = cluster
        .upgrade()
        .is_some_and(|it| matches!(it.stage, UpgradeStage::Replicas | UpgradeStage::Reverting));
    if is_between || !cluster.is_founded() || cluster.restore().is_some() || cluster.is_frozen() {
        return None;
    }
    view.spoke_of(cluster.id())
        .and(view.seat_of(cluster.id()))
        .map(|(replica, _)| replica)
}

/// The voter with the most trustworthy data, although etcd may have no quorum, or not run at all.
pub(crate) fn best_copy<'w>(view: &View<'w>, cluster: &Cluster) -> Option<&'w Machine> {
    let voters = cluster
        .members()
        .iter()
        .filter(|member| member.stage >= Stage::Voting);
    let reports = voters
        .filter_map(|member| view.machine(&member.machine))
        .filter_map(|it| Some((it, view.report_of(it)?)));
    reports
        .filter(|(_, report)| !report.lacks_data)
        .min_by_key(|(_, report)| !report.serving)
        .map(|(replica, _)| replica)
}

fn is_pending(backup: &Backup) -> bool {
    backup.file().is_none() && !backup.is_deleting()
}

pub(crate) fn orders(view: &View, cluster: &Cluster, replica: &Machine) -> BTreeSet<Uid> {
    let pending = view
        .backups_of(cluster)
        .filter(|backup| is_pending(backup) && backup.bound_cluster().is_some());
    let is_its_turn =
        |backup: &&Backup| source(view, cluster, backup).is_some_and(|it| it.id() == replica.id());
    pending
        .filter(|backup| !automatic::is_superseded(view, backup))
        .filter(is_its_turn)
        .map(Meta::id)
        .collect()
}
