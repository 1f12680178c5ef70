//! Backups: made on a cluster's schedule, ordered from its spoke, and erased when they are deleted.

use std::collections::BTreeSet;

use jiff::Timestamp;
use windlass_api::{
    ABANDON, Finding, Meta, Severity, Uid,
    objects::{Backup, BackupSpec, BackupStatus, Cluster, Flaw, UpgradeStage},
    protocol::LASTING,
};

use crate::{
    Action, Code, Wait, cluster,
    pass::{Pass, Step},
    view::View,
};

pub(crate) fn plan(pass: &mut Pass, backup: &Backup) {
    if !pass.hold(backup) {
        return;
    }
    let mut judged = backup.clone();
    let status = judged.status.get_or_insert_default();
    let step = match (backup.is_deleting(), backup.file()) {
        (true, Some(_)) if backup.annotation(ABANDON).is_none() && !pass.view.world.erased.contains(&backup.id()) => {
            pass.act(backup.id(), Action::EraseBackup(backup.reference()));
            Err(Wait::new(Code::BackupErasing))
        }
        (true, _) | (false, Some(_)) => Ok(()),
        (false, None) if is_superseded(pass.view, backup) => return pass.delete(backup),
        (false, None) => take(pass, backup, status),
    };
    pass.judge(backup, &mut status.health, step.err());
    pass.record(backup, judged);
}

/// A scheduled one that has not been taken gives way when its cluster goes, or names another destination.
fn is_superseded(view: &View, backup: &Backup) -> bool {
    let cluster = view.world.objects.clusters.get(&backup.cluster_subject().key).filter(|it| !it.is_deleting());
    let plan = cluster.filter(|it| backup.bound_cluster().is_none_or(|bound| bound.uid == it.id()));
    let plan = plan.and_then(|cluster| cluster.spec.backup.as_ref()).filter(|plan| plan.every_seconds.is_some());
    backup.spec.scheduled && plan.map(|plan| &plan.destination) != backup.spec.destination.as_ref()
}

fn take(pass: &Pass, backup: &Backup, status: &mut BackupStatus) -> Step {
    let view = pass.view;
    let Some(bound) = &status.cluster else {
        let bound = cluster::bind(view, &backup.cluster_subject())?;
        let usual = cluster::live(pass, &bound)?.spec.backup.as_ref().map(|plan| &plan.destination);
        let missing = || Flaw::new("spec.destination", "is missing", "give one, or give the Cluster a `backup`");
        let destination = backup.spec.destination.as_ref().or(usual).ok_or_else(|| Wait::invalid(missing()))?;
        destination.flaw("spec.destination").map_or(Ok(()), |flaw| Err(Wait::invalid(flaw)))?;
        (status.cluster, status.destination) = (Some(bound), Some(destination.clone()));
        return Err(Wait::new(Code::BackingUp));
    };
    let cluster = cluster::live(pass, bound)?;
    can_be_backed_up(view, cluster)?;
    let spoke = view.spoke_of(cluster.id()).ok_or(Wait::new(Code::ControlPlaneNotServing).below(cluster.subject()))?;
    Err(match spoke.failed_backups.get(&backup.id()) {
        Some(why) => Wait::new(Code::BackupFailed).evidence([why.clone()]),
        None => Wait::new(Code::BackingUp),
    })
}

/// Between two releases, it cannot be said which one a snapshot is of.
fn can_be_backed_up(view: &View, cluster: &Cluster) -> Step {
    let is_between =
        cluster.upgrade().is_some_and(|it| matches!(it.stage, UpgradeStage::Replicas | UpgradeStage::Reverting));
    if let Some(old) = view.too_old(view.control_plane_of(cluster.id()), LASTING) {
        Err(Wait::new(Code::AgentTooOld).cause(format!("the agent of {} cannot take backups", old.subject())))
    } else if is_between || !cluster.is_founded() || cluster.restore().is_some() || cluster.is_frozen() {
        Err(Wait::on(cluster))
    } else {
        Ok(())
    }
}

fn is_pending(backup: &Backup) -> bool {
    backup.file().is_none() && !backup.is_deleting()
}

pub(crate) fn orders(view: &View, cluster: &Cluster) -> BTreeSet<Uid> {
    let pending = view.backups_of(cluster).filter(|backup| is_pending(backup) && backup.bound_cluster().is_some());
    pending.filter(|_| can_be_backed_up(view, cluster).is_ok()).map(Meta::id).collect()
}

/// Makes the backup that is due, and deletes those that are too many. It notes the ones that fail.
pub(crate) fn schedule(pass: &mut Pass, cluster: &Cluster) -> Option<Finding> {
    let view = pass.view;
    let scheduled = || view.backups_of(cluster).filter(|backup| backup.spec.scheduled && !backup.is_deleting());
    let plan = cluster.spec.backup.as_ref().filter(|plan| plan.destination.flaw("").is_none())?;
    let mut stored: Vec<_> = scheduled().filter_map(|backup| Some((backup.file()?.taken, backup))).collect();
    stored.sort_by_key(|(taken, _)| std::cmp::Reverse(*taken));
    stored.iter().skip(plan.keep as usize).for_each(|(_, surplus)| pass.delete(*surplus));

    let every = i64::from(plan.every_seconds?.max(1));
    let due = Timestamp::from_second(view.now.as_second() / every * every).ok()?;
    pass.has_come(Timestamp::from_second(due.as_second() + every).ok()?);
    // The name follows from the time, so a repeated create makes no second one.
    let name = format!("{}-{}-{:.4}", cluster.name(), due.strftime("%Y%m%d-%H%M%S"), cluster.id().short());
    let is_named = view.world.objects.backups.contains_key(&cluster.key().sibling(&name.parse().ok()?));
    if !is_named && !scheduled().any(is_pending) && stored.first().is_none_or(|(taken, _)| *taken < due) {
        let spec = BackupSpec { cluster: cluster.name(), destination: Some(plan.destination.clone()), scheduled: true };
        let mut backup = Backup::new(&name, spec);
        backup.metadata.namespace = cluster.metadata.namespace.clone();
        pass.create(cluster.id(), backup);
    }
    let failures = scheduled().flat_map(|backup| {
        let waits = backup.status.iter().flat_map(|status| &status.health.waits).map(|waiting| &waiting.finding);
        let overdue = waits.filter(|finding| finding.severity > Severity::Info);
        let why = |it: &Finding| it.evidence.first().cloned().unwrap_or_else(|| format!("{}. {}", it.cause, it.fix));
        overdue.map(move |it| format!("{}: {}", backup.subject(), why(it)))
    });
    Wait::notice(Code::BackupFailed, &cluster.subject(), failures)
}
