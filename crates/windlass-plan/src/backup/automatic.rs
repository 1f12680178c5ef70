//! The backups that no one has to ask for: on a cluster's schedule, and before each upgrade and restore.

use jiff::Timestamp;
use windlass_api::objects::{
    Backup, BackupPlan, BackupSpec, Cluster, Destination, Judged, Occasion, UpgradeStage,
};
use windlass_api::{Finding, Kind, Meta, Severity, Subject};

use super::is_pending;
use crate::pass::{Pass, Step};
use crate::view::View;
use crate::{Code, Wait};

/// How many are kept from before upgrades, which is enough for one across three minor versions, and from before restores.
const KEPT_OF_AN_OCCASION: usize = 3;
/// How many bytes one cluster's may take in the hub's own folder. The newest stays, whatever its size.
const ROOM_ON_THE_HUB: u64 = 10 << 30;
/// How long a new cluster's first backup waits for it to be Ready, so as to hold its nodes and add-ons.
const FIRST_PATIENCE_SECONDS: u32 = 600;

/// The name follows from the time, so a repeated create makes no second one.
fn name(cluster: &Cluster, time: Timestamp) -> String {
    format!(
        "{}-{}-{:.4}",
        cluster.name(),
        time.strftime("%Y%m%d-%H%M%S"),
        cluster.id().short()
    )
}

/// The name of the one that the cluster's upgrade or restore waits for now.
fn awaited(cluster: &Cluster, occasion: Occasion) -> Option<String> {
    match occasion {
        Occasion::Upgrade => {
            let upgrade = cluster
                .upgrade()
                .filter(|upgrade| upgrade.stage == UpgradeStage::Snapshot)?;
            Some(format!(
                "{}-upgrade-{:.4}",
                name(cluster, upgrade.since),
                upgrade.to.uid.short()
            ))
        }
        Occasion::Restore => {
            let restore = cluster.restore().filter(|restore| restore.saving)?;
            Some(format!("{}-restore", name(cluster, restore.since)))
        }
    }
}

/// The one that a restore waits for, once it has been made.
pub(crate) fn of_present_data<'w>(view: &View<'w>, cluster: &Cluster) -> Option<&'w Backup> {
    let name = awaited(cluster, Occasion::Restore);
    view.backups_of(cluster)
        .find(|backup| backup.metadata.name == name)
}

fn is_awaited(cluster: &Cluster, backup: &Backup) -> bool {
    backup
        .spec
        .before
        .is_some_and(|occasion| awaited(cluster, occasion) == backup.metadata.name)
}

fn place_of(cluster: &Cluster, name: &str) -> Option<Subject> {
    Some(Subject {
        kind: Kind::Backup,
        key: cluster.key().sibling(&name.parse().ok()?),
    })
}

fn create(
    pass: &mut Pass,
    cluster: &Cluster,
    name: &str,
    destination: Destination,
    before: Option<Occasion>,
) {
    let world = pass.view.world;
    let is_taken = |place: Subject| {
        world.objects.metadata(&place).is_some() || world.unreadable.contains_key(&place)
    };
    if !place_of(cluster, name).is_some_and(is_taken) {
        let spec = BackupSpec {
            cluster: cluster.name(),
            destination: Some(destination),
            scheduled: before.is_none(),
            before,
        };
        let mut backup = Backup::new(name, spec);
        backup.metadata.namespace = cluster.metadata.namespace.clone();
        pass.create(cluster.id(), backup);
    }
}

/// One that has not been taken gives way when its cluster goes, or no longer wants it.
pub(super) fn is_superseded(view: &View, backup: &Backup) -> bool {
    let cluster = view
        .world
        .objects
        .clusters
        .get(&backup.cluster_subject().key)
        .filter(|it| !it.is_deleting());
    let cluster = cluster.filter(|it| {
        backup
            .bound_cluster()
            .is_none_or(|bound| bound.uid == it.id())
    });
    let is_wanted = cluster.is_some_and(|cluster| {
        let plan = cluster.backup_plan();
        let is_due = match backup.spec.before {
            Some(_) => is_awaited(cluster, backup),
            None => backup.spec.destination == Some(plan.scheduled_destination()),
        };
        plan.enabled && is_due
    });
    backup.is_automatic() && !is_wanted
}

/// Waits for the backup that goes before the cluster's stored upgrade or restore. With backups turned off there is none.
pub(crate) fn before<'v>(
    pass: &mut Pass<'v>,
    cluster: &Cluster,
    occasion: Occasion,
) -> Step<Option<&'v Backup>> {
    let plan = cluster.backup_plan();
    if !plan.enabled {
        return Ok(None);
    }
    let waiting = Wait::new(Code::Snapshotting);
    let name = awaited(cluster, occasion).ok_or_else(|| waiting.clone())?;
    match pass
        .view
        .backups_of(cluster)
        .find(|backup| backup.metadata.name.as_ref() == Some(&name))
    {
        Some(backup) if backup.file().is_some() && !backup.is_deleting() => Ok(Some(backup)),
        Some(backup) => Err(waiting.below(backup.subject())),
        None if let Some(place) =
            place_of(cluster, &name).filter(|it| pass.view.world.unreadable.contains_key(it)) =>
        {
            Err(Wait::unreadable(&place))
        }
        None => {
            create(pass, cluster, &name, plan.on_the_hub(), Some(occasion));
            Err(waiting)
        }
    }
}

/// Makes the backup that is due, and deletes those that are too many. It notes the ones that fail.
pub(crate) fn schedule(pass: &mut Pass, cluster: &Cluster) -> Option<Finding> {
    let plan = cluster.backup_plan();
    let mut all: Vec<_> = pass
        .view
        .backups_of(cluster)
        .filter(|it| it.is_automatic() && !it.is_deleting())
        .collect();
    all.sort_by_key(|backup| std::cmp::Reverse(backup.file().map(|file| file.taken)));
    if plan.enabled {
        prune(pass, cluster, &plan, &all);
    }

    all.retain(|backup| backup.spec.scheduled);
    if let Some(due) = next_due(
        pass,
        cluster,
        &plan,
        all.first().and_then(|it| it.file()).map(|file| file.taken),
    ) && !all.iter().any(|backup| is_pending(backup))
    {
        create(
            pass,
            cluster,
            &name(cluster, due),
            plan.scheduled_destination(),
            None,
        );
    }
    let failures = all.iter().flat_map(|backup| {
        let waits = backup
            .status
            .iter()
            .flat_map(|status| &status.health.waits)
            .map(|waiting| &waiting.finding);
        let overdue = waits.filter(|finding| finding.severity > Severity::Info);
        let why = |it: &Finding| {
            it.evidence
                .first()
                .cloned()
                .unwrap_or_else(|| format!("{}. {}", it.cause, it.fix))
        };
        overdue.map(move |it| format!("{}: {}", backup.subject(), why(it)))
    });
    Wait::notice(Code::BackupFailed, &cluster.subject(), failures)
}

/// The start of the present period, if that is to have a backup and has none.
fn next_due(
    pass: &mut Pass,
    cluster: &Cluster,
    plan: &BackupPlan,
    newest: Option<Timestamp>,
) -> Option<Timestamp> {
    let (every, is_default) = (plan.period()?.max(1), plan.every_seconds.is_none());
    // Clusters that have chosen no time each get their own, so that a fleet is not backed up all at once.
    let offset = if is_default {
        i64::from(cluster.id().0.as_fields().0 % every)
    } else {
        0
    };
    let now = pass.view.now.as_second();
    let due = Timestamp::from_second(now - (now - offset).rem_euclid(every.into())).ok()?;
    pass.has_lasted(due, every);
    let is_due = match newest {
        Some(newest) => newest < due && (!is_default || pass.has_lasted(newest, every / 2)),
        None if !is_default || cluster.is_ready() => true,
        None => pass.has_lasted(
            cluster.metadata.creation_timestamp.as_ref()?.0,
            FIRST_PATIENCE_SECONDS,
        ),
    };
    is_due.then_some(due)
}

/// `all` are in order, the newest first. One goes only once a newer has been stored.
fn prune(pass: &mut Pass, cluster: &Cluster, plan: &BackupPlan, all: &[&Backup]) {
    let (mut kept, mut bytes_on_the_hub) = (Vec::<&Backup>::new(), 0);
    // What an earlier schedule has put in a place of the user's is the user's to delete.
    let scheduled_to = plan.scheduled_destination().to;
    let is_ours = |backup: &&&Backup| {
        backup.is_on_the_hub() || backup.destination().is_some_and(|it| it.to == scheduled_to)
    };
    for (backup, file) in all
        .iter()
        .filter(is_ours)
        .filter_map(|backup| Some((*backup, backup.file()?)))
    {
        let most = if backup.spec.before.is_some() {
            KEPT_OF_AN_OCCASION
        } else {
            plan.keep as usize
        };
        let newer = kept
            .iter()
            .filter(|newer| newer.spec.before == backup.spec.before)
            .count();
        let bytes = if backup.is_on_the_hub() { file.size } else { 0 };
        let lacks_room = bytes > 0 && newer > 0 && bytes_on_the_hub + bytes > ROOM_ON_THE_HUB;
        if (newer >= most || lacks_room) && !is_awaited(cluster, backup) {
            pass.delete(backup);
        } else {
            kept.push(backup);
            bytes_on_the_hub += bytes;
        }
    }
}
