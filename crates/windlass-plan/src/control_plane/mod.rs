//! A cluster's control plane: its first start or its adoption, its members, its settings, its upgrades and its restores.

pub(crate) mod adoption;
pub(crate) mod bootstrap;
mod checks;
pub(crate) mod limits;
mod membership;
mod replica_turns;
mod replicas;
pub(crate) mod restore;
mod settings;
mod upgrade;

pub use upgrade::preflight;
use windlass_api::objects::{Cluster, ClusterStatus};

use crate::engine::Pass;
use crate::facts::Draining;
use crate::wait::Wait;

/// Whether nothing disturbs the replicas, on the way from the `stored` status to the `next`.
pub(crate) fn is_calm(stored: &ClusterStatus, next: &ClusterStatus, cluster: &Cluster) -> bool {
    let asked = &cluster.spec.control_plane;
    next.members == stored.members
        && (next.upgrade.is_none() && stored.upgrade.is_none())
        && (next.api_server == asked.api_server || next.api_server_failure.is_some())
        && next.limits == Some(asked.limits)
}

/// The next status of a cluster that runs, and what its control plane waits for.
///
/// Each rule reads the stored status, and the finished decisions of the rules before it. So only one of them disturbs
/// the replicas at a time: a change of members goes first, then an upgrade, and then settings and limits.
pub(crate) fn plan<'v>(
    pass: &mut Pass<'v>,
    cluster: &'v Cluster,
    stored: &ClusterStatus,
    draining: &Draining,
) -> (ClusterStatus, Vec<Wait>) {
    let replicas = replicas::plan(pass, cluster, stored, draining);
    let upgrade = upgrade::plan(pass, cluster, stored, &replicas.members);
    let mut members = replicas.members;
    for member in &mut members {
        if let Some((replica, rests)) = upgrade.rest
            && member.machine.uid == replica
        {
            member.resting = rests;
        }
    }
    let is_calm = members == stored.members;
    let has_turn = upgrade.step.iter().any(|step| step.turn.is_some());
    let settings = settings::plan(pass, cluster, stored, is_calm && upgrade.step.is_none());
    let (limits, limits_wait) = limits::plan(pass, cluster, stored, is_calm && !has_turn);

    let status = ClusterStatus {
        members,
        spoke: replicas.spoke,
        address_holder: replicas.address_holder,
        machines_named: replicas.named,
        ready_replicas: replicas.ready,
        release: upgrade.release,
        upgrade: upgrade.step,
        upgrade_failure: upgrade.failure,
        snapshot: upgrade.backup,
        api_server: settings.settled,
        api_server_failure: settings.failure,
        lost_a_worker: stored.lost_a_worker || settings::loses_a_worker(pass.view, cluster),
        limits: Some(limits),
        etcd: limits::largest_etcd(pass.view, cluster).or(stored.etcd),
        ..stored.clone()
    };
    let mut waits = upgrade.waits;
    waits.extend(settings.wait);
    waits.extend(limits_wait);
    waits.extend(replicas.waits);
    (status, waits)
}
