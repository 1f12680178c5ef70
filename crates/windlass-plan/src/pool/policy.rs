//! Policies: bound once to a pool, and ready when every node of that pool has the sum of them.

use windlass_api::objects::{Machine, NodePolicy, NodePool, Rollout};
use windlass_api::tuning::Tuning;
use windlass_api::{Code, Finding, Meta, PoolId, Reason, Reference};

use crate::engine::Pass;
use crate::facts::{View, nodes, tuning};
use crate::rollout::window;
use crate::wait::{Step, Wait};

pub(crate) fn plan(pass: &mut Pass, policy: &NodePolicy) {
    let view = pass.view;
    if !pass.hold(policy) {
        return;
    }
    let is_doomed = match policy.bound_pool() {
        Some(pool) => view.is_ending(pool),
        None => view.was_made_in_vain(policy) && named_pool(view, policy).is_err(),
    };
    if is_doomed {
        // The nodes go too, and wiping a host undoes its tuning.
        return pass.discard(policy, Reason::OwnerDeleted);
    }
    let Some(mut waits) = pass.admit(policy) else {
        return;
    };
    let mut next = policy.clone();
    let step = match policy.bound_pool() {
        Some(bound) => in_force(pass, policy, bound),
        None if policy.is_deleting() => Ok(()),
        None => named_pool(view, policy).and_then(|pool| {
            next.status.get_or_insert_default().pool = Some(pool.reference());
            Err(Wait::new(Code::Allocating))
        }),
    };
    if !policy.is_deleting() {
        waits.extend(has_its_logins(view, policy).err());
    }
    if waits.is_empty() {
        waits.extend(step.err());
    }
    pass.conclude(policy, next, waits, Vec::new());
}

fn has_its_logins(view: &View, policy: &NodePolicy) -> Step {
    if policy
        .spec
        .registries
        .values()
        .all(|registry| registry.credentials.is_none())
    {
        return Ok(());
    }
    tuning::logins(view, &policy.key(), &policy.tuning())?;
    let workers = policy
        .bound_pool()
        .into_iter()
        .flat_map(|pool| view.machines_of(pool.uid).iter());
    let troubles = workers.filter_map(|worker| view.report_of(worker)?.login_trouble.clone());
    Wait::if_any(Code::LoginUnusable, troubles.take(1)).map_or(Ok(()), Err)
}

fn named_pool<'w>(view: &View<'w>, policy: &NodePolicy) -> Step<&'w NodePool> {
    let subject = policy.pool_subject();
    match view.objects.pools.get(&subject.key) {
        Some(pool) if pool.is_deleting() || view.is_cluster_ending(pool) => Err(Wait::on(pool)),
        Some(pool) => Ok(pool),
        None if view.world.unreadable.contains_key(&subject) => Err(Wait::unreadable(&subject)),
        None => Err(Wait::new(Code::PoolMissing).cause(format!("{subject} does not exist"))),
    }
}

/// For a policy that is being deleted, this waits until no node has what it added.
fn in_force(pass: &mut Pass, policy: &NodePolicy, bound: &Reference<PoolId>) -> Step {
    let view = pass.view;
    let subject = bound.subject();
    let pool = view.objects.pools.with_uid(bound.uid);
    let pool = pool.ok_or_else(|| Wait::unreadable(&subject))?;
    let wanted = tuning::wanted(view, pool)?;
    let is_done = match pool.rollout() {
        Some(rollout) => has_reached_all(view, pool, rollout, &wanted, policy.is_deleting()),
        None => wanted == Tuning::default(),
    };
    let has_nodes = view.machines_of(pool.id()).len() >= pool.size() as usize;
    if is_done && (has_nodes || policy.is_deleting()) {
        return Ok(());
    }
    if let Some(rollout) = pool.rollout() {
        if let Some(failure) = &rollout.failure
            && rollout.tuning(rollout.target) == wanted
        {
            return Err(stopped(view, pool, failure));
        }
        is_allowed(pass, pool, rollout)?;
    }
    let cause = format!("the nodes of {subject} do not all have their tuning yet");
    Err(Wait::new(Code::RollingOut).cause(cause).below(subject))
}

/// With `only_started`, a node that has yet to start does not count.
fn has_reached_all(
    view: &View,
    pool: &NodePool,
    rollout: &Rollout,
    wanted: &Tuning,
    only_started: bool,
) -> bool {
    // Revisions that differ only in their release are all the same to a policy.
    let numbers = rollout.revisions.iter().map(|revision| revision.number);
    let mut fitting: Vec<_> = numbers.chain([0]).collect();
    fitting.retain(|number| rollout.tuning(*number) == *wanted);
    let has_it = |worker: &Machine| {
        let Some(node) = rollout.nodes.get(&worker.id()) else {
            return only_started;
        };
        let to = node.turn.as_ref().and_then(|turn| turn.to);
        let stays =
            to.is_none_or(|to| to != node.revision && fitting.contains(&to) && !node.is_new());
        fitting.contains(&node.revision) && stays
    };
    fitting.contains(&rollout.target) && view.kept_machines_of(pool.id()).into_iter().all(has_it)
}

fn stopped(view: &View, pool: &NodePool, failure: &Finding) -> Wait {
    let wait = Wait::quoting(Code::RolloutStopped, failure);
    let policies = view.policies_of(pool).into_iter();
    let names: Vec<_> = policies
        .map(|policy| policy.subject().to_string())
        .collect();
    if names.len() < 2 {
        return wait;
    }
    wait.evidence([format!("these were tried together: {}", names.join(", "))])
}

/// Waits while the cluster's owner keeps a node from its turn, which may be for days.
fn is_allowed(pass: &mut Pass, pool: &NodePool, rollout: &Rollout) -> Step {
    let view = pass.view;
    for worker in view.kept_machines_of(pool.id()) {
        if let Some(node) = view.progress_of(worker)
            && let Some(cluster) = view.cluster(&worker.spec.cluster)
            && node.turn.is_none()
            && node.revision != rollout.target
        {
            let disruption =
                nodes::disruption(view, rollout, worker, node.revision, rollout.target);
            window::allows_node_change(pass, cluster, disruption)?;
        }
    }
    Ok(())
}
