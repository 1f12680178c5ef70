//! A new Cluster takes a spare's Machines, addresses and keys for its own, and the spare's objects go. Nothing restarts.
//!
//! ```text
//! the spare's takenBy ─► the Cluster's status ─► keys and pools ─► Machines and claims ─► the spare is deleted
//! ```
//!
//! The first write keeps the spare from any other Cluster. From then until the end no other rule plans either of them,
//! and their hosts go on as they were.

use windlass_api::objects::{
    Blueprint, Cluster, ClusterStatus, Following, FollowingStage, Health, NodePool, Part, part_name,
};
use windlass_api::{ClusterId, Meta, Name, Reason, Reference};

use super::parts::{self, applying};
use crate::engine::{Action, Pass};
use crate::facts::View;
use crate::wait::Step;

/// The status with which a Cluster begins to be what its spare was.
pub(super) fn first_status(
    cluster: &Cluster,
    following: &Following,
    spare: &Cluster,
) -> ClusterStatus {
    ClusterStatus {
        health: Health::default(),
        accepted: Some(cluster.spec.clone().into()),
        template: Some(Following {
            stage: FollowingStage::Taking,
            ..following.clone()
        }),
        spare: Some(spare.reference()),
        taken_by: None,
        ..spare.status.clone().unwrap_or_default()
    }
}

fn pool_of<'w>(
    view: &View<'w>,
    cluster: &Cluster,
    owner: &Name,
    part: &Name,
) -> Option<&'w NodePool> {
    let name = part_name(owner, part).parse().ok()?;
    view.objects.pools.get(&cluster.key().sibling(&name))
}

/// It ends once nothing is left of the spare but objects that are being deleted.
pub(super) fn take_over(
    pass: &mut Pass,
    cluster: &Cluster,
    blueprint: &Blueprint,
    spare: &Reference<ClusterId>,
) -> Step {
    let view = pass.view;
    view.readable(spare.uid)?;
    view.readable(cluster.id())?;
    let has_keys = view.world.has_keys(cluster);
    for set in cluster.keys().sets() {
        if !view.world.keys.contains_key(&(cluster.id(), set)) {
            pass.act(
                cluster.id(),
                Action::CopyKeys(spare.uid, cluster.reference(), set),
            );
        }
    }
    parts::make_missing(pass, cluster, blueprint)?;
    if !has_keys {
        return Err(applying());
    }
    let mut is_done = true;
    let mut successors = Vec::new();
    for part in blueprint.pools.keys() {
        let pool = pool_of(view, cluster, &cluster.name(), part).ok_or_else(applying)?;
        if pool.bound_cluster().is_none() {
            is_done = false;
            bind(
                pass,
                pool,
                cluster,
                pool_of(view, cluster, &spare.name, part),
            );
        }
        successors.push((part_name(&spare.name, part), pool.reference()));
    }
    for machine in view.machines_of(spare.uid).iter() {
        is_done = false;
        pass.update(machine, |next| {
            next.spec.cluster = cluster.reference();
            if let Some(pool) = &mut next.spec.pool
                && let Some((_, new)) = successors.iter().find(|(old, _)| old == pool.name.as_str())
            {
                *pool = new.clone();
            }
            let labels = next.spec.labels().into_iter();
            let all = next.metadata.labels.get_or_insert_default();
            all.extend(labels.map(|(label, owner)| (label, owner.to_string())));
        });
    }
    for claim in view.claims_of(spare.uid).iter() {
        is_done = false;
        pass.update(claim, |next| {
            next.spec.owner = cluster.reference().untyped()
        });
    }
    match view.cluster(spare) {
        _ if !is_done => Err(applying()),
        Some(emptied) if !emptied.is_deleting() => {
            pass.delete_now(emptied, Reason::Taken);
            Err(applying())
        }
        _ => Ok(()),
    }
}

/// The old pool's spec counts as accepted, so whatever a user has written into the new one is an edit like any other.
fn bind(pass: &mut Pass, pool: &NodePool, cluster: &Cluster, old: Option<&NodePool>) {
    if !pass.hold(pool) {
        return;
    }
    let mut status = old.and_then(|old| old.status.clone()).unwrap_or_default();
    let mut accepted = old.unwrap_or(pool).spec.clone();
    accepted.cluster = cluster.name();
    status.health = Health::default();
    status.accepted = Some(accepted.into());
    status.cluster = Some(cluster.reference());
    let mut next = pool.clone();
    next.status = Some(status);
    pass.record(pool, next);
}
