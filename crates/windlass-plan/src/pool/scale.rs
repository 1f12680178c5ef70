//! Making and deleting workers, until a pool has its number.

use foldhash::HashSet;
use windlass_api::objects::{Cluster, Host, Judged, Machine, NodePool, Part};
use windlass_api::{Code, Meta, Reason};

use super::worker_vms;
use crate::engine::{Pass, Scarce};
use crate::facts::{View, health, nodes, teardown, versions};
use crate::machine::new;
use crate::wait::{Step, Wait};

/// `named` is how many Machines the pool has named so far.
pub(super) fn plan<'v>(
    pass: &mut Pass<'v>,
    pool: &NodePool,
    cluster: &'v Cluster,
    named: u32,
) -> Step {
    let view = pass.view;
    // Machines are made only once the pool's binding is stored.
    if pool.bound_cluster().is_none() {
        return Err(Wait::new(Code::Allocating));
    }
    let wanted = nodes::size(pool, pool.rollout());
    let mut kept = view.kept_machines_of(pool.id());
    let leaving = pool.autoscaled().map(|decided| &decided.leaving);
    for unneeded in kept.extract_if(.., |it| leaving.is_some_and(|all| all.contains(&it.id()))) {
        pass.delete(unneeded, Reason::Unneeded);
    }
    let mut counted = kept.clone();
    counted.retain(|worker| worker_vms::predecessor(worker, &kept).is_none());
    let mut replaced = None;
    if counted.len() == wanted {
        replaced = worker_vms::next_to_replace(pass, pool, cluster, &kept, wanted)?;
        if replaced.is_none() {
            return Ok(());
        }
    }

    // What holds volumes stays. Of the rest, what a surge has added goes first, then what is not ready, then the newest.
    let surge_from = pool.rollout().and_then(|rollout| rollout.surge_from);
    counted.sort_by_key(|worker| {
        let ordinal = worker.spec.ordinal;
        let is_extra = surge_from.is_some_and(|first| ordinal >= first);
        (
            teardown::has_no_volumes(view, worker).is_ok(),
            is_extra,
            is_broken(view, cluster, worker),
            ordinal,
        )
    });
    let has_surplus = counted.len() > wanted;
    if has_surplus && cluster.is_initialized() && view.spoke_of(cluster.id()).is_none() {
        return Err(Wait::new(Code::ControlPlaneNotServing)
            .below(cluster.subject())
            .cause("it is not known yet which of its workers hold volumes"));
    }
    for surplus in counted.iter().skip(wanted).rev() {
        teardown::has_no_volumes(view, surplus)?;
        pass.delete(*surplus, Reason::ScaledDown);
    }

    let release = versions::of_new_worker(view, pool, cluster)?;
    let missing = wanted.saturating_sub(counted.len()) + usize::from(replaced.is_some());
    let pods = cluster.spec.pod_cidrs;
    let workers = view.workers_of(cluster.id());
    let taken: HashSet<_> = workers.filter_map(|worker| worker.spec.pod_cidr).collect();
    let mut unused = pods.node_shares().filter(|range| !taken.contains(range));
    for ordinal in (named..).take(missing) {
        let mut worker = new::worker(pool, cluster, release.clone(), ordinal);
        worker.spec.replaces = replaced;
        worker.spec.pod_cidr =
            unused.find(|range| pass.reserve(Scarce::PodRange(cluster.id(), *range)));
        if worker.spec.pod_cidr.is_none() {
            let cause = format!("{pods} has no share left for another node");
            return Err(Wait::new(Code::PodRangeFull).cause(cause));
        }
        pass.create(pool.id(), worker);
    }
    let cause = format!("going from {} to {wanted} machines", counted.len());
    let is_usual = pool.autoscaled().is_some() && pool.is_ready();
    Err(Wait::new(Code::Allocating).cause(cause).planned(is_usual))
}

/// Whether a worker is known not to be ready. Under a hub that has just started, none is ready for a moment.
fn is_broken(view: &View, cluster: &Cluster, worker: &Machine) -> bool {
    let is_heard = view.report_of(worker).is_some() && view.spoke_of(cluster.id()).is_some();
    let is_failing = is_heard && health::worker_serving(view, cluster, worker).is_err();
    let is_away = |host: &Host| view.is_silent(host) || host.spec.drain || host.has_yet_to_join();
    !worker.is_ready() && (is_failing || view.host_of(worker).is_none_or(is_away))
}
