//! Taking a cluster to another release, one minor version at a time.
//!
//! ```text
//! preflight ─► Snapshot ─► Replicas ─► Addons ─► each pool's rollout ─► preflight of the next step
//!                             └► Reverting, if the first replica does not come up
//! ```
//!
//! Until an API server has served on the new release, a newer spec calls the step off. After that it is finished first.

pub(crate) mod orders;
mod path;
pub(crate) mod pools;
pub(crate) mod preflight;
mod turn;

pub use path::path;
pub use preflight::check;
use windlass_api::Meta;
use windlass_api::objects::{
    Check, Cluster, ClusterStatus, Release, ReplicaTurn, Upgrade, UpgradeStage,
};
use windlass_api::tuning::Disruption;

use crate::pass::{Pass, Step};
use crate::view::View;
use crate::{Code, Wait, addon, maintenance};

/// Follows the rules of membership in the same pass, and so has the last word on who rests.
pub(crate) fn plan(pass: &mut Pass, cluster: &Cluster, status: &mut ClusterStatus) -> Vec<Wait> {
    let view = pass.view;
    status.upgrade_failure = cluster.upgrade_failure().cloned();
    let mut waits = if let Some(resumed) = overtaken(view, cluster) {
        (status.upgrade, status.upgrade_failure) = (Some(resumed), None);
        vec![Wait::new(Code::Upgrading)]
    } else {
        match cluster.upgrade().map(|upgrade| (upgrade, upgrade.stage)) {
            None if status.upgrade_failure.is_some() => Vec::new(),
            None | Some((_, UpgradeStage::Snapshot)) => begin(pass, cluster, status),
            Some((upgrade, UpgradeStage::Addons)) => follow_addons(view, cluster, upgrade, status),
            Some((upgrade, _)) => {
                Vec::from_iter(turn::advance(pass, cluster, upgrade.clone(), status))
            }
        }
    };
    if let Some(failure) = &status.upgrade_failure {
        waits.insert(
            0,
            Wait::new(Code::UpgradeReverted)
                .cause(&failure.finding.cause)
                .evidence(failure.finding.evidence.clone()),
        );
    }
    let refusal = path(&view.world.objects, cluster, &cluster.spec.release).err();
    let laggards = if cluster.upgrade().is_none() {
        pools::behind(view, cluster)
    } else {
        Vec::new()
    };
    refusal.into_iter().chain(waits).chain(laggards).collect()
}

/// A replica can serve on the new release just as the hub sends it back. It then refuses to go, and the step resumes.
fn overtaken(view: &View, cluster: &Cluster) -> Option<Upgrade> {
    if cluster.upgrade().is_some_and(|upgrade| {
        matches!(upgrade.stage, UpgradeStage::Replicas | UpgradeStage::Addons)
    }) {
        return None;
    }
    let bound = view.release(cluster.release()?)?;
    let (replica, ahead) = cluster.members().iter().find_map(|member| {
        let served = view
            .report_of(view.machine(&member.machine)?)?
            .served
            .filter(|served| *served != bound.id())?;
        let release = view.world.objects.releases.with_uid(served)?;
        (!release.spec.milestone().can_go_to(bound.spec.milestone()))
            .then_some((&member.machine, release))
    })?;
    let replicas = [(replica.uid, ahead.reference())].into();
    let turn = Some(ReplicaTurn {
        machine: replica.clone(),
        since: view.now,
        healthy_since: None,
    });
    Some(Upgrade {
        stage: UpgradeStage::Replicas,
        has_served: true,
        replicas,
        turn,
        ..step(view, cluster, ahead)?
    })
}

fn step(view: &View, cluster: &Cluster, to: &Release) -> Option<Upgrade> {
    Some(Upgrade {
        asked: cluster.spec.release.clone(),
        from: cluster.release()?.clone(),
        to: to.reference(),
        stage: UpgradeStage::Snapshot,
        since: view.now,
        has_served: false,
        replicas: Default::default(),
        turn: None,
    })
}

/// With no way back, the way on from a release that does not work is another of its minor version. The replicas take
/// their turns again, and pools never see the first.
fn mended(view: &View, cluster: &Cluster, upgrade: &Upgrade) -> Option<Upgrade> {
    let (bound, failed) = (
        view.release(cluster.release()?)?,
        view.release(&upgrade.to)?,
    );
    let next = view.path_of(cluster).first().filter(|next| {
        next.spec.kubernetes.minors_ahead_of(failed.spec.kubernetes) == 0
            && path::etcd_step(bound, next).is_ok()
    });
    let (to, asked) = (
        next.filter(|next| view.is_at_hand(next))?.reference(),
        cluster.spec.release.clone(),
    );
    Some(Upgrade {
        to,
        asked,
        stage: UpgradeStage::Replicas,
        turn: None,
        ..upgrade.clone()
    })
}

/// Pools finish one minor version before the next begins. Within one, the next release may be what mends them.
fn laggards(view: &View, cluster: &Cluster, next: &Release) -> Vec<Wait> {
    if is_same_minor(view, cluster, next) {
        Vec::new()
    } else {
        pools::behind(view, cluster)
    }
}

fn is_same_minor(view: &View, cluster: &Cluster, next: &Release) -> bool {
    let bound = cluster.release().and_then(|bound| view.release(bound));
    bound.is_some_and(|bound| next.spec.kubernetes.minors_ahead_of(bound.spec.kubernetes) == 0)
}

/// Whether a step is under way or due that does not wait for pools, so that they would be drained twice.
pub(crate) fn goes_before_pools(view: &View, cluster: &Cluster) -> bool {
    cluster.upgrade().is_some()
        || view
            .path_of(cluster)
            .first()
            .is_some_and(|next| is_same_minor(view, cluster, next))
}

/// An upgrade begins only while the cluster's owner allows restarts.
fn is_allowed(pass: &mut Pass, cluster: &Cluster) -> Step {
    maintenance::is_allowed(pass, cluster, Disruption::Restart, "it takes restarts")
}

/// The preflight must pass from before the snapshot until after it.
fn begin(pass: &mut Pass, cluster: &Cluster, status: &mut ClusterStatus) -> Vec<Wait> {
    let (view, begun) = (pass.view, status.upgrade.take());
    let path = view.path_of(cluster);
    let Some(next) = path
        .first()
        .filter(|next| laggards(view, cluster, next).is_empty())
    else {
        return Vec::new();
    };
    let mut holds = preflight::run(view, cluster, path);
    holds.extend((holds.is_empty() && !view.is_at_hand(next)).then(|| Wait::on(*next)));
    holds.extend(is_allowed(pass, cluster).err());
    if !holds.is_empty() {
        return holds
            .into_iter()
            .map(|wait| wait.holding(format_args!("the upgrade to {}", cluster.spec.release)))
            .collect();
    }
    let Some(begun) = begun.filter(|it| it.to.uid == next.id() && it.asked == cluster.spec.release)
    else {
        status.upgrade = step(view, cluster, next);
        return vec![Wait::new(Code::Snapshotting)];
    };
    match crate::backup::before(pass, cluster, windlass_api::objects::Occasion::Upgrade) {
        Ok(backup) => {
            status.snapshot = backup.map(|backup| backup.subject().to_string());
            status.upgrade = Some(Upgrade {
                stage: UpgradeStage::Replicas,
                ..begun
            });
            vec![Wait::new(Code::Upgrading)]
        }
        Err(wait) => {
            status.upgrade = Some(begun);
            vec![wait]
        }
    }
}

fn follow_addons(
    view: &View,
    cluster: &Cluster,
    upgrade: &Upgrade,
    status: &mut ClusterStatus,
) -> Vec<Wait> {
    let mut waits = addon::troubles(view, cluster);
    waits.extend(
        view.spoke_of(cluster.id())
            .is_none()
            .then(|| Wait::new(Code::ControlPlaneNotServing)),
    );
    if let Some(mended) = mended(view, cluster, upgrade).filter(|_| !waits.is_empty()) {
        status.upgrade = Some(mended);
    } else if waits.is_empty() || preflight::waives(cluster, Check::AddonUnhealthy) {
        status.upgrade = None;
        waits.push(Wait::new(Code::RollingOut));
    }
    waits
}
