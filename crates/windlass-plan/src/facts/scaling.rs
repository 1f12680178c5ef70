//! What a spoke is told of the pools that follow their pods, and what it says of them.

use windlass_api::objects::{CLUSTER_LABEL, Cluster, Machine, NodePool, POOL_LABEL};
use windlass_api::protocol::{Need, NodeShape, PoolNeeds, ScalingOrder};
use windlass_api::{Code, Meta};

use super::view::View;
use crate::wait::Wait;

/// Nothing, for a pool that does not follow its pods, or does not know yet how large its nodes are.
pub(crate) fn order(view: &View, pool: &NodePool) -> Option<ScalingOrder> {
    let asked = pool.spec.autoscaling.filter(|_| !pool.is_deleting())?;
    let decided = pool.autoscaled()?;
    let node = decided.node_size.as_ref()?;
    let mut workers = view.kept_machines_of(pool.id());
    workers.retain(|worker| !decided.leaving.contains(&worker.id()));
    workers.sort_by_key(|worker| worker.spec.ordinal);
    let starting = workers.iter().filter(|worker| !worker.has_served());

    let tuning = pool.rollout().map(|rollout| rollout.tuning(rollout.target));
    let tuning = tuning.unwrap_or_default();
    let mut labels = node.labels.clone();
    labels.extend(tuning.labels);
    for (label, value) in [
        ("kubernetes.io/os", "linux".into()),
        ("kubernetes.io/arch", node.architecture.to_string()),
        (CLUSTER_LABEL, pool.spec.cluster.to_string()),
        (POOL_LABEL, pool.name().to_string()),
    ] {
        labels.insert(label.into(), value);
    }
    let vm = pool.spec.hosts.vm();
    let zones = vm.iter().flat_map(|vm| vm.zones());
    let startup_taints = tuning.startup_taints.into_values();
    Some(ScalingOrder {
        name: pool.name(),
        size: pool.size(),
        min: asked.min,
        max: asked.max,
        starting: starting.map(|worker| worker.id()).collect(),
        workers: workers.into_iter().map(Meta::id).collect(),
        closing: &decided.closing | &decided.leaving,
        shape: NodeShape {
            labels,
            zones: zones.map(|(zone, _)| zone.clone()).collect(),
            taints: tuning.taints.into_values().collect(),
            startup_taints: startup_taints.map(|taint| taint.key).collect(),
            allocatable: node.allocatable.clone(),
        },
    })
}

/// What its pods need of a pool, as last judged.
pub(crate) fn needs<'w>(view: &View<'w>, pool: &NodePool) -> Option<&'w PoolNeeds> {
    pool.spec.autoscaling?;
    let cluster = pool.status.as_ref()?.cluster.as_ref()?;
    let report = view.spoke_of(cluster.uid)?.scaling.as_ref()?;
    report.pools.get(&pool.id())
}

/// Why pods of a cluster get no node from these pools.
pub(crate) fn unserved_pods(view: &View, cluster: &Cluster, pools: &[&NodePool]) -> Vec<Wait> {
    let judged = pools
        .iter()
        .filter_map(|pool| Some((pool, needs(view, pool)?)));
    let report = view
        .spoke_of(cluster.id())
        .and_then(|it| it.scaling.as_ref());
    let misfits = report.filter(|_| judged.clone().next().is_some());
    let misfits = misfits.into_iter().flat_map(|it| it.misfits.clone());
    let mut notices = Vec::from_iter(Wait::if_any(Code::PodsFitNoNode, misfits));
    for (pool, needs) in judged {
        let cause = format!(
            "pods wait for a node, and {} may have no more",
            pool.subject()
        );
        let notice = Wait::if_any(Code::PoolAtMaximum, needs.beyond_max.clone());
        notices.extend(notice.map(|notice| notice.cause(cause)));
    }
    notices
}

/// Why a worker of a pool that could be smaller stays.
pub(crate) fn why_needed<'w>(view: &View<'w>, worker: &Machine) -> Option<&'w String> {
    let pool = view.pool_of(worker)?;
    match needs(view, pool)?.workers.get(&worker.id())? {
        Need::Needed(why) if pool.size() > pool.spec.autoscaling?.min => Some(why),
        _ => None,
    }
}
