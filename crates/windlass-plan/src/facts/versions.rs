//! Which Release each pool and Machine is to run.

use windlass_api::objects::{
    Cluster, Machine, NodePool, Release, Role, answers_to, upstream_version,
};
use windlass_api::{Code, Kind, Meta, Name, Reference, ReleaseId, Subject};

use super::view::View;
use crate::admit::releases;
use crate::wait;
use crate::wait::{Step, Wait};

type Bound = Reference<ReleaseId>;

/// The Release called `name`, once a Machine can start from it.
pub(crate) fn usable(view: &View, name: &Name) -> Step<Bound> {
    let subject = Subject::new(Kind::Release, None, name);
    if view.world.unreadable.contains_key(&subject) {
        return Err(Wait::unreadable(&subject));
    }
    let release =
        releases::meant_by(view.objects, name).map_err(|missing| looked_up(view, name, missing))?;
    wait::ready(release)?;
    releases::fits(release, view.world.architecture)?;
    if !view.is_at_hand(release) {
        return Err(Wait::on(release));
    }
    Ok(release.reference())
}

/// Adds to the wait for a missing Release what the hub has found upstream.
pub(crate) fn looked_up(view: &View, name: &Name, wait: Wait) -> Wait {
    let Some(version) = upstream_version(name).filter(|_| wait.code == Code::ReleaseMissing) else {
        return wait;
    };
    match view.world.failed_lookups.get(&version) {
        Some(lookup) => wait.evidence([format!("upstream: {}", lookup.why)]),
        None => Wait::new(Code::ReleaseDownloading)
            .cause(format!("{version} is being looked up upstream")),
    }
}

/// The Release that a Machine has come back with, or goes back to. Its spec follows this.
pub(crate) fn settled<'w>(view: &View<'w>, machine: &'w Machine) -> &'w Bound {
    let stored = match (machine.spec.role, view.cluster(&machine.spec.cluster)) {
        (Role::ControlPlane, Some(cluster)) if cluster.is_initialized() => cluster.release(),
        _ => {
            let node = view.progress_of(machine).filter(|node| !node.is_new());
            node.and_then(|node| view.rollout_of(machine)?.release(node.revision))
        }
    };
    stored.unwrap_or(&machine.spec.release)
}

/// The Release that a Machine is to run at this moment.
pub(crate) fn ordered<'w>(
    view: &View<'w>,
    cluster: &'w Cluster,
    machine: &'w Machine,
) -> &'w Bound {
    let upgrade = cluster.upgrade();
    let of_replica = upgrade.and_then(|upgrade| upgrade.replicas.get(&machine.id()));
    let node = view.progress_of(machine);
    let of_node = node.and_then(|node| view.rollout_of(machine)?.release(node.ordered_revision()));
    of_replica.or(of_node).unwrap_or(settled(view, machine))
}

/// Whether it is a replica's turn to be upgraded.
pub(crate) fn has_turn(cluster: &Cluster, replica: &Machine) -> bool {
    let turn = cluster.upgrade().and_then(|upgrade| upgrade.turn.as_ref());
    turn.is_some_and(|turn| turn.machine.uid == replica.id())
}

/// The pool's own Release, or else the cluster's once its control plane and add-ons have that.
pub(crate) fn of_pool(view: &View, pool: &NodePool, cluster: &Cluster) -> Step<Bound> {
    let (oldest, newest) = match (cluster.upgrade(), cluster.release()) {
        (Some(upgrade), _) => (&upgrade.from, &upgrade.to),
        (None, Some(release)) => (release, release),
        (None, None) => return Err(Wait::on(cluster)),
    };
    let Some(name) = &pool.spec.release else {
        return Ok(oldest.clone());
    };
    // What is in use stays so while a new hub looks its files over.
    let target = pool
        .rollout()
        .and_then(|rollout| rollout.release(rollout.target));
    let workers = view.machines_of(pool.id()).iter();
    let running = workers.map(|worker| &worker.spec.release);
    let mut in_use = target.into_iter().chain(running);
    let own =
        match in_use.find(|bound| answers_to(&bound.name, name) && view.release(bound).is_some()) {
            Some(bound) => newer_patch(view, name, bound).unwrap_or(bound.clone()),
            None => usable(view, name)?,
        };
    let version = |bound: &Bound| match view.release(bound) {
        Some(release) => Ok(release.spec.kubernetes),
        None => Err(Wait::unreadable(&bound.subject())),
    };
    let kubelet = version(&own)?;
    let oldest = version(oldest)?;
    let fits = |api| windlass_checks::is_within_skew(kubelet, api);
    if !fits(version(newest)?) || !fits(oldest) {
        let cluster = cluster.subject();
        let cause = format!("kubelets of {kubelet} cannot work for {cluster}, which runs {oldest}");
        return Err(Wait::new(Code::VersionSkew).cause(cause));
    }
    Ok(own)
}

/// The patch that follows `bound` for a pool that names a minor version, once the hub has it.
fn newer_patch(view: &View, name: &Name, bound: &Bound) -> Option<Bound> {
    if !releases::follows_patches(view.objects, name) {
        return None;
    }
    let newest = releases::newest_patch(view.objects, name, Some(view.release(bound)?))?;
    view.is_at_hand(newest).then(|| newest.reference())
}

/// Whether a cluster or any of its workers is to go to another Release.
pub(crate) fn is_behind(view: &View, cluster: &Cluster) -> bool {
    let is_pool_behind = |pool: &NodePool| {
        let mut workers = view.machines_of(pool.id()).iter();
        of_pool(view, pool, cluster).is_ok_and(|own| workers.any(|it| it.spec.release != own))
    };
    !view.path_of(cluster).is_empty() || view.pools_of(cluster).into_iter().any(is_pool_behind)
}

/// What a new worker starts from: the pool's Release, or while that is given to no more nodes, that of its oldest worker.
pub(crate) fn of_new_worker(view: &View, pool: &NodePool, cluster: &Cluster) -> Step<Bound> {
    let has_failed = pool
        .rollout()
        .is_some_and(|rollout| rollout.failure.is_some());
    let wanted = of_pool(view, pool, cluster);
    if !cluster.is_initialized() || (wanted.is_ok() && !has_failed && !cluster.is_paused()) {
        return wanted;
    }
    let workers = view.machines_of(pool.id()).iter();
    let placed = workers.filter(|worker| worker.spec.host.is_some());
    let oldest = placed.min_by_key(|worker| worker.spec.ordinal);
    oldest.map_or(wanted, |oldest| Ok(oldest.spec.release.clone()))
}

/// Until a cluster is initialized, another release starts it over.
pub(crate) fn is_of_an_earlier_attempt(view: &View, machine: &Machine) -> bool {
    let own = &machine.spec.release;
    let cluster = match view.cluster(&machine.spec.cluster) {
        Some(cluster) if !cluster.is_initialized() => cluster,
        _ => return false,
    };
    let Some(pool) = view.pool_of(machine) else {
        return machine.spec.pool.is_none() && cluster.release().is_some_and(|bound| bound != own);
    };
    match of_pool(view, pool, cluster) {
        Ok(wanted) => wanted != *own,
        Err(wait) => wait.code == Code::VersionSkew,
    }
}

/// A wait for each pool that follows the cluster and has yet to catch up with it.
pub(crate) fn pools_behind(view: &View, cluster: &Cluster) -> Vec<Wait> {
    let mut waits = Vec::new();
    for pool in view.pools_of(cluster) {
        if let (None, Some(release)) = (&pool.spec.release, cluster.release()) {
            let workers = view.kept_machines_of(pool.id());
            let all = workers.len();
            let running = workers.iter().map(|worker| &worker.spec.release);
            let done = running.filter(|running| *running == release).count();
            if done < all {
                let pool = pool.subject();
                let cause = format!("{done} of the {all} nodes of {pool} run {}", release.name);
                waits.push(Wait::new(Code::RollingOut).below(pool).cause(cause));
            }
        }
    }
    waits
}

fn is_same_minor(view: &View, cluster: &Cluster, next: &Release) -> bool {
    let bound = cluster.release().and_then(|bound| view.release(bound));
    bound.is_some_and(|bound| next.spec.kubernetes.minors_ahead_of(bound.spec.kubernetes) == 0)
}

/// Pools finish one minor version before the next begins. Within one, the next release may be what mends them.
pub(crate) fn pools_before(view: &View, cluster: &Cluster, next: &Release) -> Vec<Wait> {
    if is_same_minor(view, cluster, next) {
        return Vec::new();
    }
    pools_behind(view, cluster)
}

/// The Release that the next step of an upgrade goes to, once no pool has to catch up first.
pub(crate) fn next_step<'w>(view: &View<'w>, cluster: &Cluster) -> Option<&'w Release> {
    let next = view.path_of(cluster).first()?;
    pools_before(view, cluster, next).is_empty().then_some(next)
}

/// Whether a step is under way or due that does not wait for pools, so that they would be drained twice.
pub(crate) fn goes_before_pools(view: &View, cluster: &Cluster) -> bool {
    let next = view.path_of(cluster).first();
    cluster.upgrade().is_some() || next.is_some_and(|next| is_same_minor(view, cluster, next))
}
