//! Which replica sends a Backup's snapshot.

use std::collections::BTreeSet;

use windlass_api::objects::{Backup, Cluster, Machine, Occasion, Part, Stage, UpgradeStage};
use windlass_api::protocol::NapState;
use windlass_api::{BackupId, Meta};

use super::automatic;
use crate::facts::{View, sleep};

/// The replica that is to send it, if one can now.
pub(super) fn replica_for<'w>(
    view: &View<'w>,
    cluster: &Cluster,
    backup: &Backup,
) -> Option<&'w Machine> {
    if backup.spec.before == Some(Occasion::Restore) {
        return best_copy(view, cluster);
    }
    if backup.spec.before == Some(Occasion::Adoption) {
        return view.go_between(cluster);
    }
    // Between two releases, it cannot be said which one a snapshot is of.
    let stage = cluster.upgrade().map(|upgrade| upgrade.stage);
    let is_between = matches!(
        stage,
        Some(UpgradeStage::Replicas | UpgradeStage::Reverting)
    );
    if is_between || !cluster.is_initialized() || cluster.restore().is_some() || cluster.is_frozen()
    {
        return None;
    }
    if let Some(nap) = cluster.nap() {
        let mut replicas = view.control_plane_of(cluster.id());
        return replicas.find(|it| sleep::state_of(view, it, nap) == Some(NapState::Asleep));
    }
    view.spoke_of(cluster.id())?;
    Some(view.spoke_holder(cluster.id())?.0)
}

/// The voter with the most trustworthy data, although etcd may have no quorum, or not run at all.
pub(crate) fn best_copy<'w>(view: &View<'w>, cluster: &Cluster) -> Option<&'w Machine> {
    let members = cluster.members().iter();
    let voters = members.filter(|member| member.stage >= Stage::Voting);
    let replicas = voters.filter_map(|member| view.machine(&member.machine));
    let with_data = replicas.filter(|replica| view.reports(replica, |report| !report.lacks_data));
    with_data.min_by_key(|replica| view.reports(replica, |report| !report.serving))
}

/// The Backups for which a replica is to send a snapshot now.
pub(crate) fn orders(view: &View, cluster: &Cluster, replica: &Machine) -> BTreeSet<BackupId> {
    let is_due = |backup: &&Backup| {
        automatic::is_pending(backup)
            && backup.bound_cluster().is_some()
            && !automatic::is_superseded(view, backup)
            && replica_for(view, cluster, backup).map(Meta::id) == Some(replica.id())
    };
    let backups = view.backups_of(cluster).into_iter();
    backups.filter(is_due).map(Meta::id).collect()
}
