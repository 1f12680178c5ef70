//! Pools: bound once to a cluster, kept at their number of Machines, and taken through changes.

mod autoscale;
mod dead;
mod node_change;
mod node_rollout;
mod node_turn;
pub(crate) mod policy;
mod scale;
mod worker_vms;

use windlass_api::objects::{Admitted, Judged, NodePool, Object, Part};
use windlass_api::{Code, Meta, Reason};

use crate::engine::Pass;
use crate::facts::Draining;
use crate::machine::new;
use crate::wait::{self, Wait};

pub(crate) fn plan(pass: &mut Pass, pool: &NodePool, draining: &Draining) {
    let view = pass.view;
    if view.is_frozen(pool.id()) {
        return pass.conclude_with(pool, Err(Wait::new(Code::Frozen)));
    }
    if !pass.hold(pool) {
        return;
    }
    let is_doomed = match pool.bound_cluster() {
        Some(cluster) => view.is_ending(cluster),
        None => view.was_made_in_vain(pool) && view.cluster_named_by(pool).is_err(),
    };
    let mut waits = Vec::new();
    if !is_doomed {
        let Some(objections) = pass.admit(pool) else {
            return;
        };
        waits = objections;
    }
    let mut notices = Vec::new();
    let machines = view.machines_of(pool.id());
    let mut next = pool.clone();
    let status = next.status.get_or_insert_default();
    let named = new::count_named(status.machines_named, machines.iter());
    status.machines_named = named;
    status.replicas = machines.len() as u32;
    status.ready_replicas = machines.iter().filter(|machine| machine.is_ready()).count() as u32;

    if let Some(Err(unreadable)) = pool.bound_cluster().map(|bound| view.readable(bound.uid)) {
        waits.push(unreadable);
    } else if is_doomed {
        follow_cluster(pass, pool);
    } else if !pool.is_deleting() && pool.has_accepted_spec() {
        let cluster = match pool.bound_cluster() {
            Some(bound) => view.live_cluster(bound),
            None => view.cluster_named_by(pool),
        };
        waits.extend(
            cluster
                .clone()
                .and_then(|cluster| scale::plan(pass, pool, cluster, named))
                .err(),
        );
        let outage = dead::outage(view, pool);
        waits.extend(dead::replace(pass, pool, outage).err());
        status.in_outage = outage.is_on;
        status.outage_ended = outage.ended;
        if let Ok(cluster) = cluster {
            let (rollout, holds) = node_rollout::plan(pass, pool, cluster, draining, named);
            status.cluster = Some(cluster.reference());
            status.rollout = rollout;
            waits.extend(holds);
            let (autoscaled, step) = autoscale::plan(pass, pool, cluster);
            status.autoscaled = autoscaled;
            waits.extend(step.err());
            notices = autoscale::notices(view, pool, cluster);
        }
    }
    waits.dedup();
    if pool.is_deleting() {
        waits.extend(machines.iter().map(Wait::on));
    } else {
        for worker in machines.iter() {
            waits.extend(wait::for_machine(worker).map(|wait| {
                let is_usual = pool.is_ready() && autoscale::is_in_transit(pass, pool, worker);
                let is_planned = is_usual || wait.is_planned();
                wait.planned(is_planned)
            }));
        }
    }
    pass.conclude(pool, next, waits, notices);
}

/// A pool goes with its cluster, whose own protection has been lifted.
fn follow_cluster(pass: &mut Pass, pool: &NodePool) {
    // The store goes by the spec that it holds, whether or not that has been accepted.
    let is_protected = match pass.view.world.edits.get(&pool.subject()) {
        Some(Ok(Object::NodePool(edited))) => edited.is_protected(),
        Some(_) => true,
        None => pool.is_protected(),
    };
    if is_protected && !pool.is_deleting() {
        let mut unprotected = pool.clone();
        unprotected.spec.deletion_protection = Some(false);
        pass.replace(unprotected);
    }
    pass.delete(pool, Reason::OwnerDeleted);
}
