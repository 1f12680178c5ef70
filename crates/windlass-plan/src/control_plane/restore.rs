//! Restoring a cluster: its present data is backed up, every earlier replica goes, one new one starts from the snapshot,
//! and the rest then join it. A Restore asks for that, and the Cluster's status says how far it has come.

use windlass_api::objects::{
    Cluster, ClusterStatus, Machine, Member, Occasion, Restore, RestoreProgress, SpokeHolder, Stage,
};
use windlass_api::{Code, Meta, Reason};

use super::membership;
use crate::backup::{automatic, source};
use crate::engine::Pass;
use crate::facts::{Members, View, health};
use crate::machine::new;
use crate::wait::{Step, Wait};

/// How far a restore's numbers of replicas and spokes are ahead of those that are stored. A hub that was killed may
/// have used some that it never stored, and the snapshot may be from after the spoke has moved again.
const HEADROOM: u32 = 100;

pub(crate) fn restoring(activity: &str) -> Wait {
    Wait::new(Code::Restoring).doing("it is being restored:", activity)
}

/// A Restore is ready once it has been carried out, and stays until the next one begins.
pub(crate) fn plan_order(pass: &mut Pass, order: &Restore) {
    let view = pass.view;
    if view.is_cluster_ending(order) {
        return pass.discard(order, Reason::OwnerDeleted);
    }
    let since = Some(order.spec.since);
    let step = match view.live_cluster(&order.spec.cluster) {
        _ if order.is_deleting() => Ok(()),
        Err(wait) => Err(wait),
        Ok(cluster) if cluster.last_restore() > since => {
            return pass.delete_now(order, Reason::Superseded);
        }
        Ok(cluster) if order.is_pending(cluster) && !has_snapshot(view, order) => {
            Err(Wait::new(Code::SnapshotMissing))
        }
        Ok(cluster) if order.is_pending(cluster) || cluster.restore().is_some() => {
            let cause = format!("{} is being restored", cluster.subject());
            Err(Wait::on(cluster).cause(cause))
        }
        Ok(_) => Ok(()),
    };
    pass.conclude_with(order, step);
}

fn has_snapshot(view: &View, order: &Restore) -> bool {
    view.world.snapshots.contains(&order.spec.snapshot.sha256)
}

/// The progress to store, if a Restore has yet to begin, or the one that is under way has been edited.
pub(crate) fn newly_ordered(
    view: &View,
    cluster: &Cluster,
    stored: &ClusterStatus,
) -> Option<RestoreProgress> {
    let mut orders = view.parts_of(&view.objects.restores, cluster);
    orders.retain(|order| !order.is_deleting());
    let pending = orders
        .iter()
        .filter(|order| order.is_pending(cluster) && has_snapshot(view, order));
    let Some(order) = pending.max_by_key(|order| order.spec.since) else {
        let mut progress = stored.restore?;
        let order = orders
            .iter()
            .find(|order| order.spec.since == progress.since)?;
        progress.abandon = order.spec.abandon;
        return (Some(progress) != stored.restore).then_some(progress);
    };
    let snapshot = order.spec.snapshot;
    let term = stored.spoke.map_or(0, |holder| holder.term);
    Some(RestoreProgress {
        sha256: snapshot.sha256,
        size: snapshot.size,
        source: snapshot.source,
        copy: snapshot.copy,
        since: order.spec.since,
        abandon: order.spec.abandon,
        first_ordinal: stored.machines_named + if stored.initialized { HEADROOM } else { 0 },
        term: term.max(order.spec.term).saturating_add(HEADROOM),
        // An earlier restore that has begun to destroy has saved what there was.
        saving: stored.initialized && stored.restore.is_none_or(|earlier| earlier.saving),
    })
}

/// Ends once the data is in a Backup, or no replica that answers has any, or the user has given it up.
fn save_present_data(pass: &mut Pass, cluster: &Cluster, abandon: bool) -> Step {
    let view = pass.view;
    let saving = restoring("its present data is being backed up first");
    let source = source::best_copy(view, cluster);
    let begun = automatic::find(view, cluster, Occasion::Restore);
    if source.is_none() && (begun.is_none() || abandon) {
        let members = Members::of(view, cluster);
        let is_unheard = |member: &Member| {
            !view.is_out_of_reach(&member.machine) && members.report(member).is_none()
        };
        return if members.iter().any(is_unheard) {
            Err(saving)
        } else {
            Ok(())
        };
    }
    let Err(wait) = automatic::before(pass, cluster, Occasion::Restore) else {
        return Ok(());
    };
    let report = source.and_then(|replica| view.report_of(replica));
    if let Some((report, begun)) = report.zip(begun)
        && abandon
        && report.failed_backups.contains_key(&begun.id())
    {
        return Ok(());
    }
    Err(match wait.subject() {
        Some(backup) => saving.below(backup.clone()),
        None => saving,
    })
}

/// It takes the place of every other rule for the control plane, since they all assume a quorum. So it decides all of
/// `status`.
pub(crate) fn plan(
    pass: &mut Pass,
    cluster: &Cluster,
    restore: &RestoreProgress,
    status: &mut ClusterStatus,
) -> Step {
    let view = pass.view;
    if restore.saving {
        save_present_data(pass, cluster, restore.abandon)?;
        status.restore = Some(RestoreProgress {
            saving: false,
            ..*restore
        });
        return Err(restoring("its replicas are about to be replaced"));
    }
    let replicas = || view.control_plane_of(cluster.id());
    let is_new = |replica: &&Machine| {
        replica.spec.ordinal >= restore.first_ordinal && !replica.is_deleting()
    };
    let first = replicas()
        .filter(is_new)
        .min_by_key(|replica| replica.spec.ordinal);
    let first_id = first.map(Meta::id);
    let named = new::count_named(status.machines_named.max(restore.first_ordinal), replicas());
    status.machines_named = named;
    status.upgrade = None;
    status.address_holder = None;
    status.ready_replicas = 0;
    status
        .members
        .retain(|member| Some(member.machine.uid) == first_id);

    // An earlier replica that ran on would hold the same address, with other data.
    let mut earlier = None;
    for replica in replicas().filter(|replica| Some(replica.id()) != first_id) {
        pass.delete(replica, Reason::ClusterRestored);
        earlier.get_or_insert(replica.subject());
    }
    if let Some(earlier) = earlier {
        return Err(restoring(&format!("{earlier} goes first")).below(earlier));
    }
    let Some(first) = first else {
        let release = cluster.release().ok_or(Wait::new(Code::ReleaseMissing))?;
        let first = new::replica(cluster, release.clone(), named, true);
        pass.create(cluster.id(), first);
        return Err(restoring("a new replica is being made"));
    };
    status.members = membership::entry(view, first, Stage::Voting)
        .into_iter()
        .collect();
    status.spoke = Some(SpokeHolder {
        machine: first.id(),
        term: restore.term,
    });
    if health::replica_serving(view, cluster, first).is_err() {
        let first = first.subject();
        return Err(restoring(&format!("{first} starts from the snapshot")).below(first));
    }
    status.restored = Some(restore.since);
    match view
        .spoke_of(cluster.id())
        .and_then(|spoke| spoke.cleared.as_ref())
    {
        Some(Ok(since)) if *since == restore.since => status.restore = None,
        Some(Err(why)) => {
            let wait = restoring("what is out of date cannot be cleared away");
            return Err(wait.evidence([why.clone()]));
        }
        _ => {}
    }
    Err(restoring("what is out of date is being cleared away"))
}
