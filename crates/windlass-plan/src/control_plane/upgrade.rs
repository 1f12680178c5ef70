//! Taking a cluster to another release, one minor version at a time.
//!
//! ```text
//! preflight ─► Snapshot ─► Replicas ─► Addons ─► each pool's rollout ─► preflight of the next step
//!                             └► Reverting, if the first replica does not come up
//! ```
//!
//! Until an API server has served on the new release, a newer spec calls the step off. After that it is finished first.

use std::collections::BTreeMap;

use jiff::Timestamp;
use windlass_api::objects::{
    Cluster, ClusterStatus, Member, Occasion, Release, Upgrade, UpgradeFailure, UpgradeStage,
};
use windlass_api::tuning::Disruption;
use windlass_api::{Code, MachineId, Meta, Reference, ReleaseId};

use super::replica_turns::ReplicaTurns;
use super::{checks, replica_turns};
use crate::admit::releases;
use crate::backup::automatic;
use crate::engine::Pass;
use crate::facts::{Members, View, addons, versions};
use crate::rollout::window;
use crate::wait::{Step, Wait};
use crate::world::World;

/// How far an upgrade is after this pass.
pub(super) struct Upgrading {
    /// The Release that every replica runs.
    pub release: Option<Reference<ReleaseId>>,
    pub step: Option<Upgrade>,
    pub failure: Option<UpgradeFailure>,
    /// The Backup from before the last step.
    pub backup: Option<String>,
    /// The replica that is handing over, and whether it is still to rest for that.
    pub rest: Option<(MachineId, bool)>,
    pub waits: Vec<Wait>,
}

/// `members` are those that this pass has decided on.
pub(super) fn plan<'v>(
    pass: &mut Pass<'v>,
    cluster: &'v Cluster,
    stored: &ClusterStatus,
    members: &[Member],
) -> Upgrading {
    let view = pass.view;
    let mut next = Upgrading {
        release: stored.release.clone(),
        step: None,
        failure: (cluster.upgrade_failure().cloned()).filter(|it| !is_overtaken(view, cluster, it)),
        backup: stored.snapshot.clone(),
        rest: None,
        waits: Vec::new(),
    };
    if let Some(resumed) = overtaken(view, cluster) {
        next.step = Some(resumed);
        next.failure = None;
        next.waits.push(Wait::new(Code::Upgrading));
    } else {
        match cluster.upgrade().map(|step| (step, step.stage)) {
            None if next.failure.is_some() => {}
            None | Some((_, UpgradeStage::Snapshot)) => begin(pass, cluster, &mut next),
            Some((step, UpgradeStage::Addons)) => follow_addons(view, cluster, step, &mut next),
            Some((step, UpgradeStage::Reverting)) => {
                let wait = replica_turns::revert(view, step, members).err();
                next.step = wait.is_some().then(|| step.clone());
                next.waits.push(wait.unwrap_or(Wait::new(Code::RollingOut)));
            }
            Some((step, UpgradeStage::Replicas)) => {
                let (turns, wait) = ReplicaTurns::advance(pass, cluster, step.clone(), members);
                if turns.upgrade.stage == UpgradeStage::Addons {
                    next.release = Some(turns.upgrade.to.clone());
                }
                next.step = Some(turns.upgrade);
                next.failure = turns.failure.or(next.failure);
                next.rest = turns.rest;
                next.waits.push(wait);
            }
        }
    }
    if let Some(failure) = &next.failure {
        let reverted = Wait::quoting(Code::UpgradeReverted, &failure.finding);
        next.waits.insert(0, reverted);
    }
    if let Err(refusal) = releases::upgrade_path(view.objects, cluster, &cluster.spec.release) {
        next.waits
            .insert(0, versions::looked_up(view, &cluster.spec.release, refusal));
    }
    if cluster.upgrade().is_none() {
        next.waits.extend(versions::pools_behind(view, cluster));
    }
    next
}

/// Whether a cluster that follows the patches of a minor version has a newer one to go to than the one that failed.
fn is_overtaken(view: &View, cluster: &Cluster, failure: &UpgradeFailure) -> bool {
    let mut path = view.path_of(cluster).iter();
    releases::follows_patches(view.objects, &cluster.spec.release)
        && cluster.upgrade().is_none()
        && path.all(|next| Some(next.id()) != failure.to)
}

/// A replica can serve on the new release just as the hub sends it back. It then refuses to go, and the step resumes.
fn overtaken(view: &View, cluster: &Cluster) -> Option<Upgrade> {
    let stage = cluster.upgrade().map(|upgrade| upgrade.stage);
    if matches!(stage, Some(UpgradeStage::Replicas | UpgradeStage::Addons)) {
        return None;
    }
    let bound = view.release(cluster.release()?)?;
    for replica in Members::of(view, cluster).replicas() {
        if let Some(served) = view.report_of(replica).and_then(|report| report.served)
            && served != bound.id()
            && let Some(ahead) = view.objects.releases.with_uid(served)
            && !ahead.spec.milestone().can_go_to(bound.spec.milestone())
        {
            let mut step = new_step(view, cluster, ahead)?;
            step.stage = UpgradeStage::Replicas;
            step.has_served = true;
            step.replicas.insert(replica.id(), ahead.reference());
            step.turn = Some(replica_turns::new_turn(view, replica));
            return Some(step);
        }
    }
    None
}

fn new_step(view: &View, cluster: &Cluster, to: &Release) -> Option<Upgrade> {
    Some(Upgrade {
        asked: cluster.spec.release.clone(),
        from: cluster.release()?.clone(),
        to: to.reference(),
        stage: UpgradeStage::Snapshot,
        since: view.now,
        has_served: false,
        replicas: BTreeMap::new(),
        turn: None,
    })
}

/// An upgrade begins only while the cluster's owner allows restarts.
fn is_allowed(pass: &mut Pass, cluster: &Cluster) -> Step {
    window::allows(pass, cluster, Disruption::Restart, "it takes restarts")
}

/// The preflight must pass from before the snapshot until after it.
fn begin(pass: &mut Pass, cluster: &Cluster, next: &mut Upgrading) {
    let view = pass.view;
    let Some(to) = versions::next_step(view, cluster) else {
        return;
    };
    let mut holds = checks::run(view, cluster, view.path_of(cluster));
    if holds.is_empty() && !view.is_at_hand(to) {
        holds.push(Wait::on(to));
    }
    holds.extend(is_allowed(pass, cluster).err());
    if !holds.is_empty() {
        let what = format!("the upgrade to {}", cluster.spec.release);
        next.waits = holds.into_iter().map(|wait| wait.holding(&what)).collect();
        return;
    }
    let mut step = match cluster.upgrade() {
        Some(step) if step.to.uid == to.id() && step.asked == cluster.spec.release => step.clone(),
        _ => {
            next.step = new_step(view, cluster, to);
            return next.waits.push(Wait::new(Code::Snapshotting));
        }
    };
    match automatic::before(pass, cluster, Occasion::Upgrade) {
        Ok(backup) => {
            step.stage = UpgradeStage::Replicas;
            next.backup = backup.map(|backup| backup.subject().to_string());
            next.waits.push(Wait::new(Code::Upgrading));
        }
        Err(wait) => next.waits.push(wait),
    }
    next.step = Some(step);
}

fn follow_addons(view: &View, cluster: &Cluster, step: &Upgrade, next: &mut Upgrading) {
    next.waits = addons::troubles(view, cluster);
    if view.spoke_of(cluster.id()).is_none() {
        next.waits.push(Wait::new(Code::ControlPlaneNotServing));
    }
    let is_healthy = next.waits.is_empty();
    if !is_healthy && let Some(mended) = replica_turns::mended(view, cluster, step) {
        next.step = Some(mended);
    } else if is_healthy || checks::waives(cluster, Code::AddonUnhealthy) {
        next.waits.push(Wait::new(Code::RollingOut));
    } else {
        next.step = Some(step.clone());
    }
}

/// All that would hold an upgrade of a cluster that had this spec.
pub fn preflight(world: &World, now: Timestamp, cluster: &Cluster) -> Vec<Wait> {
    let view = &View::new(world, now);
    let path = match releases::upgrade_path(&world.objects, cluster, &cluster.spec.release) {
        Ok(path) => path,
        Err(refusal) => return vec![refusal],
    };
    let Some(next) = path.first() else {
        return Vec::new();
    };
    let mut waits = versions::pools_before(view, cluster, next);
    waits.extend(checks::run(view, cluster, &path));
    waits.extend(is_allowed(&mut Pass::new(view), cluster).err());
    waits
}
