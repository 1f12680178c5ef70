//! Which keys a cluster's Machines have, and are to have.

use windlass_api::objects::{Cluster, KeyGeneration, Machine, Role, RotationStage};
use windlass_api::protocol::{KeyringReport, RotationOrder, RotationTask};
use windlass_api::{Code, Meta};

use super::view::View;
use crate::wait::Wait;

/// The oldest keys that a Machine may have.
pub(crate) fn ordered(cluster: &Cluster, machine: &Machine) -> KeyGeneration {
    let keys = cluster.keys();
    match (machine.spec.role, keys.has_turn(machine.id())) {
        (Role::ControlPlane, true) => keys.target(),
        (Role::ControlPlane, false) | (Role::Worker, true) => keys.replicas,
        (Role::Worker, false) => keys.workers,
    }
}

/// Whether a Machine has its turn, and may restart at any moment for that.
pub(crate) fn is_about_to_restart(view: &View, cluster: &Cluster, machine: &Machine) -> bool {
    cluster.keys().has_turn(machine.id())
        && !view.reports(machine, |report| {
            report.keys >= Some(ordered(cluster, machine))
        })
}

/// The spoke's part in the present stage of a rotation.
pub(crate) fn order(cluster: &Cluster) -> Option<RotationOrder> {
    let rotation = cluster.rotation()?;
    let task = match rotation.stage {
        RotationStage::Rewriting => RotationTask::Rewrite,
        RotationStage::Checking => RotationTask::Survey(rotation.since),
        RotationStage::Clearing => RotationTask::Clear,
        _ => return None,
    };
    let set = rotation.set;
    Some(RotationOrder { set, task })
}

/// What a replica says of the keys that all replicas have.
pub(crate) fn keyring(view: &View, cluster: &Cluster) -> Option<KeyringReport> {
    let mut reports = (view.control_plane_of(cluster.id())).filter_map(|it| view.report_of(it));
    reports
        .find(|it| it.keys == Some(cluster.keys().replicas))?
        .keyring
}

/// Why the hub cannot give a cluster's Machines their keys.
pub(crate) fn lost(view: &View, cluster: &Cluster) -> Option<Wait> {
    let lost = Wait::new(Code::KeysLost);
    if !view.world.has_keys(cluster) {
        return Some(lost);
    }
    let is_ahead = |it: &&Machine| view.reports(it, |it| it.keys > Some(cluster.keys().target()));
    let ahead = view.control_plane_of(cluster.id()).find(is_ahead)?;
    let cause = format!(
        "{} has newer keys than the hub, which is from a backup before their rotation",
        ahead.subject()
    );
    Some(lost.cause(cause).fix("Restore a newer backup of the hub, or bring the cluster's own back under a new name with `windlass restore --from`."))
}
