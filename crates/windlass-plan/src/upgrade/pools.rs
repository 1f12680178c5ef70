//! Which release a pool's workers are to run. Getting them there is the pool's rollout.

use windlass_api::objects::{Cluster, NodePool};
use windlass_api::{Meta, Reference};
use windlass_checks::is_within_skew;

use crate::pass::Step;
use crate::view::View;
use crate::{Code, Wait, release};

/// The pool's own, or else the cluster's once its control plane and add-ons have that.
pub(crate) fn wanted(view: &View, pool: &NodePool, cluster: &Cluster) -> Step<Reference> {
    let settled = cluster
        .upgrade()
        .map(|upgrade| &upgrade.from)
        .or(cluster.release())
        .ok_or_else(|| Wait::on(cluster))?;
    let Some(name) = &pool.spec.release else {
        return Ok(settled.clone());
    };
    // What is in use stays so while a new hub looks its files over.
    let targeted = pool
        .rollout()
        .and_then(|rollout| rollout.release(rollout.target));
    let mut in_use = targeted.into_iter().chain(
        view.machines_of(pool.id())
            .iter()
            .map(|machine| &machine.spec.release),
    );
    let own = in_use
        .find(|it| it.name == *name && view.release(it).is_some())
        .cloned()
        .map_or_else(|| release::usable(view, name), Ok)?;
    let version = |it: &Reference| {
        view.release(it)
            .map(|it| it.spec.kubernetes)
            .ok_or_else(|| Wait::unreadable(&it.subject()))
    };
    let newest = cluster.upgrade().map_or(settled, |upgrade| &upgrade.to);
    let (kubelet, oldest, newest) = (version(&own)?, version(settled)?, version(newest)?);
    if !is_within_skew(kubelet, oldest) || !is_within_skew(kubelet, newest) {
        let cause = format!(
            "kubelets of {kubelet} cannot work for {}, which runs {oldest}",
            cluster.subject()
        );
        return Err(Wait::new(Code::VersionSkew).cause(cause));
    }
    Ok(own)
}

/// What a new worker starts from: the wanted release, or while that is given to no more nodes, that of a fellow.
pub(crate) fn for_newcomer(view: &View, pool: &NodePool, cluster: &Cluster) -> Step<Reference> {
    let is_held = cluster.is_paused()
        || pool
            .rollout()
            .is_some_and(|rollout| rollout.failure.is_some());
    let fellows = view
        .machines_of(pool.id())
        .iter()
        .filter(|it| it.spec.host.is_some() && cluster.is_founded());
    match wanted(view, pool, cluster) {
        Ok(wanted) if !is_held => Ok(wanted),
        wanted => fellows
            .min_by_key(|it| it.spec.ordinal)
            .map_or(wanted, |fellow| Ok(fellow.spec.release.clone())),
    }
}

/// A wait for each pool that follows the cluster and has yet to catch up with it.
pub(super) fn behind(view: &View, cluster: &Cluster) -> Vec<Wait> {
    let Some(release) = cluster.release() else {
        return Vec::new();
    };
    let waits = view
        .pools_of(cluster)
        .into_iter()
        .filter(|pool| pool.spec.release.is_none())
        .filter_map(|pool| {
            let staying = || {
                view.machines_of(pool.id())
                    .iter()
                    .filter(|machine| !machine.is_deleting())
            };
            let (done, all) = (
                staying()
                    .filter(|machine| machine.spec.release == *release)
                    .count(),
                staying().count(),
            );
            let cause = format!(
                "{done} of the {all} nodes of {} run {}",
                pool.subject(),
                release.name
            );
            (done < all).then(|| {
                Wait::new(Code::RollingOut)
                    .below(pool.subject())
                    .cause(cause)
            })
        });
    waits.collect()
}
