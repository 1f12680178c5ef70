//! What a stored upgrade tells agents and the spoke.

use std::collections::BTreeMap;

use windlass_api::objects::{Cluster, Machine, ReleaseSpec, Role, UpgradeStage};
use windlass_api::{Meta, Reference, Uid};

use crate::rollout::orders::rollout_of;
use crate::view::View;

/// The Release that a Machine has come back with, or goes back to. Its spec follows this.
pub(crate) fn settled_release<'w>(view: &View<'w>, machine: &'w Machine) -> &'w Reference {
    let stored = match machine.spec.role {
        Role::ControlPlane => view
            .cluster(&machine.spec.cluster)
            .filter(|it| it.is_founded())
            .and_then(Cluster::release),
        Role::Worker => {
            let node = view.progress_of(machine).filter(|node| !node.is_new());
            rollout_of(view, machine)
                .zip(node)
                .and_then(|(rollout, node)| rollout.release(node.revision))
        }
    };
    stored.unwrap_or(&machine.spec.release)
}

/// The Release that it is to run at this moment.
pub(crate) fn release<'w>(
    view: &View<'w>,
    cluster: &'w Cluster,
    machine: &'w Machine,
) -> &'w Reference {
    let node = rollout_of(view, machine).zip(view.progress_of(machine));
    (cluster
        .upgrade()
        .and_then(|upgrade| upgrade.replicas.get(&machine.id())))
    .or(node.and_then(|(rollout, node)| rollout.release(node.ordered_revision())))
    .unwrap_or(settled_release(view, machine))
}

/// The others that it may be told to run, or whose add-ons may be put on it.
pub(crate) fn staged(
    view: &View,
    cluster: &Cluster,
    machine: &Machine,
) -> BTreeMap<Uid, ReleaseSpec> {
    let steps = cluster
        .upgrade()
        .into_iter()
        .flat_map(|upgrade| [&upgrade.from, &upgrade.to]);
    let target = rollout_of(view, machine).and_then(|rollout| rollout.release(rollout.target));
    let stored = steps
        .chain(cluster.release())
        .chain(target)
        .chain([settled_release(view, machine)]);
    let ahead = view
        .path_of(cluster)
        .iter()
        .copied()
        .filter(|release| view.is_at_hand(release));
    let own = release(view, cluster, machine).uid;
    let all = stored
        .filter_map(|release| view.release(release))
        .chain(ahead);
    all.filter(|release| release.id() != own)
        .map(|release| (release.id(), release.spec.clone()))
        .collect()
}

/// Whether the replicas are to look for what would make an upgrade fail.
pub(crate) fn survey(view: &View, cluster: &Cluster) -> bool {
    let is_due = |next| {
        super::laggards(view, cluster, next).is_empty() && cluster.upgrade_failure().is_none()
    };
    let has_yet_to_begin = cluster
        .upgrade()
        .is_none_or(|upgrade| upgrade.stage == UpgradeStage::Snapshot);
    view.world
        .preflights
        .iter()
        .any(|(asked, _)| *asked == cluster.id())
        || (has_yet_to_begin
            && view
                .path_of(cluster)
                .first()
                .is_some_and(|next| is_due(next)))
}

/// Whether it is a replica's turn.
pub(crate) fn has_turn(cluster: &Cluster, replica: Uid) -> bool {
    cluster
        .upgrade()
        .and_then(|upgrade| upgrade.turn.as_ref())
        .is_some_and(|turn| turn.machine.uid == replica)
}
