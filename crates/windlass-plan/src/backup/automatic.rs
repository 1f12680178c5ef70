//! The backups that no one has to ask for: on a cluster's schedule, and before an upgrade, a restore or an adoption.

use std::cmp::Reverse;

use jiff::{SignedDuration, Timestamp};
use windlass_api::objects::{
    AdoptionStage, Backup, BackupPlan, BackupSpec, Cluster, Destination, Judged, Occasion, Part,
    UpgradeStage,
};
use windlass_api::{Code, Kind, Meta, Name, Reason, Severity, Subject};

use crate::engine::Pass;
use crate::facts::View;
use crate::wait;
use crate::wait::{Step, Wait};

/// How many are kept from before upgrades, which is enough for one across three minor versions, and from before restores.
const KEPT_OF_AN_OCCASION: usize = 3;
/// How many bytes one cluster's may take in the hub's own folder. The newest stays, whatever its size.
const ROOM_ON_THE_HUB: u64 = 10 << 30;
/// How long a new cluster's first backup waits for it to be Ready, so as to hold its nodes and add-ons.
const FIRST_PATIENCE_SECONDS: u32 = 600;
/// How long after the order to sleep a replica may still have taken a write.
const AFTER_THE_LAST_WRITE: SignedDuration = SignedDuration::from_secs(30);

pub(super) fn is_pending(backup: &Backup) -> bool {
    backup.file().is_none() && !backup.is_deleting()
}

/// The name follows from the time, so a repeated create makes no second one.
fn name(cluster: &Cluster, time: Timestamp, suffix: &str) -> Option<Name> {
    let time = time.strftime("%Y%m%d-%H%M%S");
    let id = cluster.id().short();
    format!("{}-{time}-{id:.4}{suffix}", cluster.name())
        .parse()
        .ok()
}

/// The name of the one that the cluster's upgrade or restore waits for now.
fn awaited(cluster: &Cluster, occasion: Occasion) -> Option<Name> {
    match (occasion, cluster.upgrade(), cluster.restore()) {
        (Occasion::Upgrade, Some(upgrade), _) if upgrade.stage == UpgradeStage::Snapshot => {
            let suffix = format!("-upgrade-{:.4}", upgrade.to.uid.short());
            name(cluster, upgrade.since, &suffix)
        }
        (Occasion::Restore, _, Some(restore)) if restore.saving => {
            name(cluster, restore.since, "-restore")
        }
        (Occasion::Adoption, ..) => {
            let adoption = cluster
                .adoption()
                .filter(|adoption| adoption.stage == AdoptionStage::BackingUp)?;
            name(cluster, adoption.since, "-adoption")
        }
        _ => None,
    }
}

/// That Backup, once it has been made.
pub(crate) fn find<'w>(
    view: &View<'w>,
    cluster: &Cluster,
    occasion: Occasion,
) -> Option<&'w Backup> {
    let name = awaited(cluster, occasion)?;
    let mut backups = view.backups_of(cluster).into_iter();
    backups.find(|backup| backup.is_named(&name))
}

fn is_awaited(cluster: &Cluster, backup: &Backup) -> bool {
    let occasion = backup.spec.before;
    occasion.is_some_and(|occasion| awaited(cluster, occasion) == Some(backup.name()))
}

/// Creates a Backup, unless its name is taken. It waits if that is by one that cannot be read.
fn create(
    pass: &mut Pass,
    cluster: &Cluster,
    name: &Name,
    destination: Destination,
    before: Option<Occasion>,
) -> Step {
    let world = pass.view.world;
    let place = Subject::new(Kind::Backup, cluster.key().namespace.as_ref(), name);
    if world.unreadable.contains_key(&place) {
        return Err(Wait::unreadable(&place));
    }
    if world.objects.metadata(&place).is_none() {
        let spec = BackupSpec {
            cluster: cluster.name(),
            destination: Some(destination),
            scheduled: before.is_none(),
            before,
        };
        let mut backup = Backup::new(name.as_str(), spec);
        backup.metadata.namespace = cluster.metadata.namespace.clone();
        pass.create(cluster.id(), backup);
    }
    Ok(())
}

/// One that has not been taken gives way when its cluster goes, or no longer wants it.
pub(super) fn is_superseded(view: &View, backup: &Backup) -> bool {
    let is_wanted_by = |cluster: &Cluster| {
        let plan = cluster.backup_plan();
        let is_due = match backup.spec.before {
            Some(_) => is_awaited(cluster, backup),
            None => backup.spec.destination == Some(plan.scheduled_destination()),
        };
        let is_its_own = backup
            .bound_cluster()
            .is_none_or(|bound| bound.uid == cluster.id());
        is_its_own && plan.enabled && is_due
    };
    backup.is_automatic() && !view.cluster_named_by(backup).is_ok_and(is_wanted_by)
}

/// Waits for the backup that goes before the cluster's stored upgrade or restore. With backups turned off there is none.
pub(crate) fn before<'v>(
    pass: &mut Pass<'v>,
    cluster: &Cluster,
    occasion: Occasion,
) -> Step<Option<&'v Backup>> {
    let plan = cluster.backup_plan();
    if !plan.enabled || !pass.view.world.makes_backups {
        return Ok(None);
    }
    let waiting = Wait::new(Code::Snapshotting);
    match find(pass.view, cluster, occasion) {
        Some(backup) if backup.file().is_some() && !backup.is_deleting() => Ok(Some(backup)),
        Some(backup) => Err(waiting.below(backup.subject())),
        None => {
            if let Some(name) = awaited(cluster, occasion) {
                create(pass, cluster, &name, plan.on_the_hub(), Some(occasion))?;
            }
            Err(waiting)
        }
    }
}

/// Makes the backup that is due, and deletes those that are too many. It returns a notice of the ones that fail.
pub(crate) fn schedule(pass: &mut Pass, cluster: &Cluster) -> Option<Wait> {
    if !pass.view.world.makes_backups {
        return None;
    }
    let plan = cluster.backup_plan();
    let taken = |backup: &&Backup| backup.file().map(|file| file.taken);
    let mut all = pass.view.backups_of(cluster);
    all.retain(|backup| backup.is_automatic() && !backup.is_deleting());
    all.sort_by_key(|backup| Reverse(taken(backup)));
    if plan.enabled {
        prune(pass, cluster, &plan, &all);
    }
    all.retain(|backup| backup.spec.scheduled);
    if let Some(due) = next_due(pass, cluster, &plan, all.first().and_then(taken))
        && let Some(name) = name(cluster, due, "")
        && !all.iter().any(|backup| is_pending(backup))
    {
        // One that cannot be read costs only its own period.
        let _ = create(pass, cluster, &name, plan.scheduled_destination(), None);
    }
    let mut failures = Vec::new();
    for backup in all {
        for failure in wait::explanations(backup).filter(|said| said.severity > Severity::Info) {
            let usual = format!("{}. {}", failure.cause, failure.fix);
            let why = failure.evidence.first().unwrap_or(&usual);
            failures.push(format!("{}: {why}", backup.subject()));
        }
    }
    Wait::if_any(Code::BackupFailed, failures)
}

/// The start of the present period, if that is to have a backup and has none.
fn next_due(
    pass: &mut Pass,
    cluster: &Cluster,
    plan: &BackupPlan,
    newest: Option<Timestamp>,
) -> Option<Timestamp> {
    // Once one holds all that was written before a sleep, more would only push older ones out.
    if cluster
        .nap()
        .is_some_and(|nap| newest > Some(nap.since + AFTER_THE_LAST_WRITE))
    {
        return None;
    }
    let every = plan.period()?.max(1);
    let is_default = plan.every_seconds.is_none();
    // Clusters that have chosen no time each get their own, so that a fleet is not backed up all at once.
    let own_offset = i64::from(cluster.uid().0.as_fields().0 % every);
    let offset = if is_default { own_offset } else { 0 };
    let now = pass.view.now.as_second();
    let due = Timestamp::from_second(now - (now - offset).rem_euclid(every.into())).ok()?;
    pass.has_lasted(due, every);
    let is_due = match newest {
        Some(newest) => newest < due && (!is_default || pass.has_lasted(newest, every / 2)),
        None if !is_default || cluster.is_ready() => true,
        None => {
            let created = cluster.metadata.creation_timestamp.as_ref()?;
            pass.has_lasted(created.0, FIRST_PATIENCE_SECONDS)
        }
    };
    is_due.then_some(due)
}

/// `all` are in order, the newest first. One goes only once a newer has been stored.
fn prune(pass: &mut Pass, cluster: &Cluster, plan: &BackupPlan, all: &[&Backup]) {
    let scheduled_to = plan.scheduled_destination().to;
    let mut kept = Vec::new();
    let mut bytes_on_the_hub = 0;
    for &backup in all {
        let bytes = match (backup.file(), backup.destination()) {
            (Some(file), _) if backup.is_on_the_hub() => file.size,
            (Some(_), Some(place)) if place.to == scheduled_to => 0,
            // What an earlier schedule has put in a place of the user's is the user's to delete.
            _ => continue,
        };
        let occasion = backup.spec.before;
        let most = occasion.map_or(plan.keep as usize, |_| KEPT_OF_AN_OCCASION);
        let newer = kept.iter().filter(|newer| **newer == occasion).count();
        let lacks_room = bytes > 0 && newer > 0 && bytes_on_the_hub + bytes > ROOM_ON_THE_HUB;
        if (newer >= most || lacks_room) && !is_awaited(cluster, backup) {
            pass.delete(backup, Reason::Superseded);
        } else {
            kept.push(occasion);
            bytes_on_the_hub += bytes;
        }
    }
}
