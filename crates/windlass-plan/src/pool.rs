//! Pools: bound once to a cluster, and kept at their number of Machines.

use ipnet::Ipv4Net;
use windlass_api::Meta;
use windlass_api::objects::{
    Admitted, Cluster, Machine, NODE_PREFIX, NodePool, NodePoolStatus, Object,
};

use crate::pass::{Pass, Step, ready};
use crate::view::View;
use crate::{Code, Wait, cluster, machine, readiness, renewal, rollout, upgrade};

pub(crate) fn plan(pass: &mut Pass, pool: &NodePool) {
    if !pass.hold(pool) {
        return;
    }
    let view = pass.view;
    let bound = pool
        .status
        .as_ref()
        .and_then(|status| status.cluster.as_ref());
    let is_doomed = bound.is_some_and(|cluster| view.fate(cluster).is_ending());
    let Some(objections) = (if is_doomed {
        Some(Vec::new())
    } else {
        crate::admit::gate(pass, pool)
    }) else {
        return;
    };
    let mut judged = pool.clone();
    let status = judged.status.get_or_insert_default();
    let machines = view.machines_of(pool.id());
    status.replicas = machines.len() as u32;
    status.ready_replicas = machines
        .iter()
        .filter(|machine| ready(*machine).is_ok())
        .count() as u32;
    status.machines_named = machines
        .iter()
        .map(|machine| machine.spec.ordinal + 1)
        .fold(status.machines_named, u32::max);

    let mut waits = objections;
    if let Some(unreadable) = bound.and_then(|cluster| view.unreadable_part_of(cluster.uid)) {
        waits.push(Wait::unreadable(unreadable));
    } else if is_doomed {
        follow_cluster(pass, pool);
    } else if !pool.is_deleting() && pool.has_accepted_spec() {
        waits.extend(scale(pass, pool, status).err());
        waits.extend(replace_dead(pass, pool, status).err());
        if let Some(cluster) = status
            .cluster
            .as_ref()
            .and_then(|cluster| view.cluster(cluster))
        {
            waits.extend(rollout::plan(pass, pool, cluster, status));
        }
    }
    waits.dedup();
    let unsettled = machines
        .iter()
        .filter(|machine| pool.is_deleting() || ready(*machine).is_err());
    waits.extend(unsettled.map(Wait::on));
    pass.judge(pool, &mut status.health, waits);
    pass.record(pool, judged);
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
        pass.update(unprotected);
    }
    pass.delete(pool);
}

/// A dead worker is replaced once it has been dead for the whole grace period, under this hub's own eyes.
fn replace_dead(pass: &mut Pass, pool: &NodePool, status: &mut NodePoolStatus) -> Step {
    let view = pass.view;
    let machines = view.machines_of(pool.id());
    let dead: Vec<_> = machines
        .iter()
        .filter(|it| machine::is_dead(view, it))
        .collect();
    let is_outage = dead.len() > 1 && dead.len() * 2 >= pool.spec.replicas as usize;
    if std::mem::replace(&mut status.in_outage, is_outage) && !is_outage {
        status.outage_ended = Some(view.now);
    }
    let hold = |cause: String, evidence: Vec<String>| {
        Err(Wait::new(Code::ReplacementHeld)
            .cause(cause)
            .evidence(evidence))
    };
    if pool.spec.replace_after_seconds == 0 {
        return Ok(());
    } else if is_outage {
        let cause = format!(
            "{} of its workers look dead at once, which points to the network or the power",
            dead.len()
        );
        return hold(
            cause,
            dead.iter()
                .map(|machine| machine.subject().to_string())
                .collect(),
        );
    }
    let mut held = Ok(());
    for machine in dead.into_iter().filter(|machine| !machine.is_deleting()) {
        let volumes = view
            .spoke_of(machine.spec.cluster.uid)
            .and_then(|spoke| spoke.local_volumes.get(&machine.id()));
        let since = machine::waiting_since(machine, Code::NodeDead)
            .map(|since| since.max(status.outage_ended.unwrap_or(since)));
        if let Some(volumes) = volumes.filter(|volumes| !volumes.is_empty()) {
            held = hold(
                format!("{} is dead, but holds local volumes", machine.subject()),
                volumes.clone(),
            );
        } else if since.is_some_and(|since| pass.has_lasted(since, pool.spec.replace_after_seconds))
        {
            pass.delete(machine);
        }
    }
    held
}

fn scale(pass: &mut Pass, pool: &NodePool, status: &mut NodePoolStatus) -> Step {
    let Some(bound) = &status.cluster else {
        status.cluster = Some(cluster::bind(pass.view, &pool.cluster_subject())?);
        return Err(Wait::new(Code::Allocating));
    };
    let cluster = cluster::live(pass, bound)?;
    let kept: Vec<&Machine> = pass
        .view
        .machines_of(pool.id())
        .iter()
        .filter(|it| !it.is_deleting())
        .collect();
    let mut counted: Vec<_> = kept
        .iter()
        .copied()
        .filter(|it| renewal::predecessor(it, &kept).is_none())
        .collect();
    let wanted = rollout::size(pool, pool.rollout());
    let replaced = if counted.len() == wanted {
        renewal::of_pool(pass, pool, cluster, &kept, wanted)?
    } else {
        None
    };
    if counted.len() == wanted && replaced.is_none() {
        return Ok(());
    }
    // What a surge has added goes first, then what is not ready, then the newest.
    let surge_from = pool
        .rollout()
        .and_then(|rollout| rollout.surge_from)
        .unwrap_or(u32::MAX);
    counted.sort_by_key(|machine| {
        (
            machine.spec.ordinal >= surge_from,
            is_broken(pass.view, cluster, machine),
            machine.spec.ordinal,
        )
    });
    counted
        .iter()
        .skip(wanted)
        .for_each(|surplus| pass.delete(*surplus));
    let release = upgrade::pools::for_newcomer(pass.view, pool, cluster)?;
    for ordinal in
        (status.machines_named..).take(wanted.saturating_sub(counted.len()) + replaced.iter().len())
    {
        let mut worker = machine::worker(
            pool,
            cluster,
            release.clone(),
            ordinal,
            free_pod_range(pass, cluster)?,
        );
        worker.spec.replaces = replaced.map(Meta::id);
        pass.create(pool.id(), worker);
    }
    Err(Wait::new(Code::Allocating)
        .cause(format!("going from {} to {wanted} machines", counted.len())))
}

/// Whether a worker is known not to be ready. Under a hub that has just started, none is ready for a moment.
fn is_broken(view: &View, cluster: &Cluster, worker: &Machine) -> bool {
    let is_heard = view.report_of(worker).is_some() && view.spoke_of(cluster.id()).is_some();
    let is_failing = is_heard && readiness::worker_serving(view, cluster, worker).is_err();
    let is_absent = view
        .host_of(worker)
        .is_none_or(|host| view.is_silent(host) || host.spec.drain || host.has_yet_to_join());
    ready(worker).is_err() && (is_failing || is_absent)
}

fn free_pod_range(pass: &mut Pass, cluster: &Cluster) -> Step<Ipv4Net> {
    let machines = pass.view.machines_of(cluster.id());
    let stored = || {
        machines
            .iter()
            .filter_map(|machine| machine.spec.pod_cidr)
            .collect()
    };
    let taken = pass.pod_ranges.entry(cluster.id()).or_insert_with(stored);
    let pods = cluster.spec.pod_cidr();
    (pods
        .subnets(NODE_PREFIX)
        .into_iter()
        .flatten()
        .find(|range| taken.insert(*range)))
    .ok_or_else(|| {
        Wait::new(Code::PodRangeFull).cause(format!(
            "{pods} has no /{NODE_PREFIX} left for another node"
        ))
    })
}
