//! The size of a pool that follows its pods. The spoke says what they need, and this decides.
//!
//! ```text
//! unneeded for long enough ─► closing: its Node takes no new pods ─► still unneeded ─► leaving: drained and deleted
//! ```

use windlass_api::objects::{Autoscaled, Cluster, Host, Machine, NodePool, NodeSize};
use windlass_api::protocol::{Need, PoolNeeds};
use windlass_api::{Architecture, Code, Memory, Meta};

use crate::engine::Pass;
use crate::facts::{Budget, View, scaling};
use crate::wait::{Step, Wait};

/// The next of what a pool stores of this, and what keeps it from following its pods.
pub(super) fn plan(
    pass: &mut Pass,
    pool: &NodePool,
    cluster: &Cluster,
) -> (Option<Autoscaled>, Step) {
    let view = pass.view;
    let Some(asked) = pool.spec.autoscaling else {
        return (None, Ok(()));
    };
    let mut next = pool.autoscaled().cloned().unwrap_or_default();
    next.size = pool.size();
    next.from_replicas = pool.spec.replicas;
    next.leaving
        .retain(|id| view.objects.machines.with_uid(*id).is_some());
    let needs = scaling::needs(view, pool);
    let size = node_size(view, pool, needs);
    next.node_size = size.clone().ok();

    match needs {
        // The time for which a worker has been unneeded counts only while that is known.
        None => {
            next.unneeded.clear();
            next.closing.clear();
        }
        Some(needs) if needs.size == next.size => {
            note_unneeded(view, pool, needs, &mut next);
            if needs.more > 0 {
                next.size = next.size.saturating_add(needs.more).min(asked.max);
            } else if is_calm(view, pool, cluster) {
                shrink(pass, pool, needs, asked.min, &mut next);
            } else {
                next.closing.clear();
            }
        }
        Some(_) => {}
    }
    (Some(next), size.map(drop))
}

fn note_unneeded(view: &View, pool: &NodePool, needs: &PoolNeeds, next: &mut Autoscaled) {
    let before = std::mem::take(&mut next.unneeded);
    for worker in view.kept_machines_of(pool.id()) {
        let id = worker.id();
        let is_unneeded = matches!(needs.workers.get(&id), Some(Need::Unneeded | Need::Closed));
        if is_unneeded && !next.leaving.contains(&id) {
            let since = before.get(&id).copied();
            next.unneeded
                .insert(id, since.unwrap_or(view.this_second()));
        }
    }
    next.closing.retain(|id| next.unneeded.contains_key(id));
}

/// Whether nothing else is moving the pool's pods about, nor has been told not to.
fn is_calm(view: &View, pool: &NodePool, cluster: &Cluster) -> bool {
    let is_rolling = pool.rollout().is_some_and(|rollout| {
        let mut turns = rollout.nodes.values().filter(|node| !node.is_new());
        rollout.surging || turns.any(|node| node.turn.is_some())
    });
    let mut workers = view.machines_of(pool.id()).iter();
    let is_replacing = workers.any(|worker| {
        let replaced = worker.spec.replaces;
        replaced.is_some_and(|old| view.objects.machines.with_uid(old).is_some())
    });
    !is_rolling && !is_replacing && !cluster.is_paused() && cluster.restore().is_none()
}

fn shrink(pass: &mut Pass, pool: &NodePool, needs: &PoolNeeds, min: u32, next: &mut Autoscaled) {
    let view = pass.view;
    let mut budget = Budget::of(view, pool, next.size as usize);
    for worker in view.kept_machines_of(pool.id()) {
        let id = worker.id();
        let is_closed = next.closing.contains(&id) && needs.workers.get(&id) == Some(&Need::Closed);
        if is_closed && next.size > min && (!worker.has_served() || budget.spend(worker).is_ok()) {
            next.size -= 1;
            next.closing.remove(&id);
            next.unneeded.remove(&id);
            next.leaving.insert(id);
        }
    }
    let at_once = (pool.spec.max_unavailable as usize).saturating_sub(next.leaving.len());
    let room = at_once.min(next.size.saturating_sub(min) as usize);
    next.closing = next.closing.iter().copied().take(room).collect();
    for (&id, &since) in &next.unneeded {
        if next.closing.len() < room && pass.has_lasted(since, pool.scale_down_after_seconds()) {
            next.closing.insert(id);
        }
    }
}

/// What a node has had, while the pool would make the same again. Otherwise an estimate.
fn node_size(view: &View, pool: &NodePool, needs: Option<&PoolNeeds>) -> Step<NodeSize> {
    let revision = pool.rollout().map_or(0, |rollout| rollout.target);
    let stored = pool.autoscaled().and_then(|it| it.node_size.clone());
    let stored = stored.filter(|it| it.hosts == pool.spec.hosts && it.revision == revision);
    let mut size = stored.map_or_else(|| estimate(view, pool, revision), Ok)?;
    let is_current = |worker: &Machine| {
        let has = view.progress_of(worker).map_or(0, |node| node.revision);
        has == revision && worker.spec.hosts == pool.spec.hosts
    };
    let newest = view
        .machines_of(pool.id())
        .iter()
        .filter(|it| it.has_served());
    if let Some(newest) = newest.max_by_key(|it| it.spec.ordinal)
        && is_current(newest)
        && newest.spec.ordinal >= size.ordinal
        && let Some(needs) = needs.filter(|it| it.workers.contains_key(&newest.id()))
        && let Some(allocatable) = &needs.allocatable
    {
        size.allocatable = allocatable.clone();
        size.labels = needs.labels.clone();
        size.ordinal = newest.spec.ordinal;
    }
    Ok(size)
}

/// It errs on the large side. A node that turns out too small for its pod goes again, and the pool then knows better.
fn estimate(view: &View, pool: &NodePool, revision: u32) -> Step<NodeSize> {
    const USUAL_MOST_PODS: u64 = 110;
    const AMPLE_DISK: u64 = 1 << 40;
    let hosts = &pool.spec.hosts;
    let (architecture, cpus, Memory(memory)) = match (hosts.vm(), &hosts.selector) {
        (Some(vm), _) => (Architecture::Amd64, vm.size().0, vm.size().1),
        (None, None) => {
            let (cpus, memory) = view.world.machine_size;
            (view.world.architecture, cpus, memory)
        }
        (None, Some(selector)) => {
            let may_take = |host: &&Host| {
                host.is_open_to(&pool.key())
                    && !host.spec.provider.is_dedicated()
                    && selector.matches(*host)
            };
            let all = view.objects.hosts.values().filter(may_take);
            let Some(largest) = all.filter_map(Host::inventory).max_by_key(|it| it.memory) else {
                let cause = format!("no host has the labels {selector}, so the pool cannot grow");
                return Err(Wait::new(Code::TooFewHosts).cause(cause));
            };
            (largest.architecture, largest.cpus, Memory(largest.memory))
        }
    };
    let tuning = pool.rollout().map(|rollout| rollout.tuning(revision));
    let pods = tuning.and_then(|tuning| tuning.kubelet.get("maxPods")?.as_u64());
    let amounts = [
        ("cpu", cpus.into()),
        ("memory", memory),
        ("pods", pods.unwrap_or(USUAL_MOST_PODS)),
        ("ephemeral-storage", AMPLE_DISK),
    ];
    let in_thousandths = |(name, amount): (&str, u64)| (name.into(), amount.saturating_mul(1000));
    Ok(NodeSize {
        allocatable: amounts.map(in_thousandths).into(),
        labels: Default::default(),
        ordinal: 0,
        architecture,
        hosts: hosts.clone(),
        revision,
    })
}

/// Whether a worker that is not ready is only on its way in or out, as those of such a pool are all the time.
pub(super) fn is_in_transit(pass: &mut Pass, pool: &NodePool, worker: &Machine) -> bool {
    const START_SECONDS: u32 = 600;
    let Some(decided) = pool.autoscaled() else {
        return false;
    };
    let fault = worker.status.as_ref().and_then(|status| status.fault);
    let created = worker.metadata.creation_timestamp.as_ref();
    decided.leaving.contains(&worker.id())
        || (!worker.has_served()
            && !fault.is_some_and(|fault| fault.is_overdue(pass.view.now))
            && created.is_some_and(|created| !pass.has_lasted(created.0, START_SECONDS)))
}

/// Why pods get no node, and why workers stay.
pub(super) fn notices(view: &View, pool: &NodePool, cluster: &Cluster) -> Vec<Wait> {
    let mut notices = scaling::unserved_pods(view, cluster, &[pool]);
    let workers = view.machines_of(pool.id()).iter();
    let staying = workers.filter_map(|worker| {
        let why = scaling::why_needed(view, worker)?;
        Some(format!("{} stays: {why}", worker.subject()))
    });
    notices.extend(Wait::if_any(Code::NodesNeeded, staying));
    if pool.spec.autoscaling.is_some_and(|it| pool.size() > it.min) {
        let unneeded = pool.autoscaled().into_iter().flat_map(|it| &it.unneeded);
        let lines = unneeded.filter_map(|(id, since)| {
            let worker = view.objects.machines.with_uid(*id)?.subject();
            Some(format!("{worker} has been unneeded since {since}"))
        });
        notices.extend(Wait::if_any(Code::NodesUnneeded, lines));
    }
    notices
}
