//! Putting a cluster to sleep, and ending that.
//!
//! The hub orders a sleep, but the replica ends it by itself when a user calls. The hub ends it only for work of its
//! own. Meanwhile the cluster's parts are not planned, so any change to one shows as a generation that has not been seen.

use std::collections::BTreeMap;

use windlass_api::objects::{
    AddonVersion, Cluster, ClusterStatus, FollowingStage, Judged, Machine, Nap,
};
use windlass_api::protocol::NapState;
use windlass_api::tuning::Disruption;
use windlass_api::{AddonId, Code, Meta, Reason};

use crate::engine::Pass;
use crate::facts::memory::Ledger;
use crate::facts::{View, addons, sleep, versions};
use crate::rollout::window;
use crate::rotation;
use crate::wait::Wait;

/// Orders a sleep if one is due. `waits` are the cluster's. It returns a notice if a user's request has to wait.
pub(crate) fn consider(
    pass: &mut Pass,
    cluster: &Cluster,
    status: &mut ClusterStatus,
    waits: &mut Vec<Wait>,
) -> Option<Wait> {
    let view = pass.view;
    let asked = cluster.spec.sleep?;
    let request = cluster.open_sleep_request();
    let is_idle = |replica| {
        view.reports(replica, |report| {
            report.is_idle && !report.ignores_revocations
        })
    };
    let mut replicas = view.control_plane_of(cluster.id());
    if request.is_none() && !(cluster.sleeps_when_idle() && replicas.all(is_idle)) {
        return None;
    }
    let nap = Nap {
        since: view.now,
        is_requested: request.is_some(),
        stops_workers: false,
        awaits_window: !waits.is_empty(),
        awaits_memory: false,
        addons: addon_versions(view, cluster),
    };
    let is_calm = waits.iter().all(Wait::is_planned) && status.members.len() == 1;
    if !is_calm || has_work(pass, cluster, &nap) {
        return request.map(|_| Wait::new(Code::SleepHeld));
    }
    status.sleep = Some(nap);
    status.slept_for = asked.requested;
    *waits = vec![Wait::new(Code::FallingAsleep).planned(true)];
    pass.explain(cluster, cluster, Reason::Sleep);
    None
}

/// The one rule for a cluster that sleeps. It returns what that waits for, which is nothing once all has stopped.
pub(crate) fn plan(
    pass: &mut Pass,
    cluster: &Cluster,
    nap: &Nap,
    status: &mut ClusterStatus,
    memory: &mut Ledger,
) -> Vec<Wait> {
    let view = pass.view;
    let mut replicas = view.control_plane_of(cluster.id());
    let state = replicas.find_map(|replica| sleep::state_of(view, replica, nap));
    let is_over = state == Some(NapState::Over);
    if is_over || nap.awaits_memory || !is_seen(cluster) || has_work(pass, cluster, nap) {
        // Hosts may hold far more sleepers than could run at once, and a new release is work for them all.
        if !is_over && let Err(why) = memory.wake(view, cluster) {
            let awaits_memory = true;
            status.sleep = Some(Nap {
                awaits_memory,
                ..nap.clone()
            });
            let cause = format!("it is to be woken for a change, but {why}");
            return vec![Wait::new(Code::MemoryShort).cause(cause)];
        }
        status.sleep = None;
        return vec![Wait::new(Code::Waking)];
    }
    status.sleep = Some(Nap {
        stops_workers: nap.stops_workers || state == Some(NapState::Asleep),
        ..nap.clone()
    });
    let wait_for = |machine: &Machine| match sleep::wait_of(view, machine, nap).code {
        Code::Asleep => None,
        Code::FallingAsleep => {
            let cause = format!("{} is being stopped", machine.subject());
            Some(Wait::on(machine).cause(cause).planned(true))
        }
        _ => Some(Wait::on(machine)),
    };
    let machines = view.machines_of(cluster.id()).iter();
    machines.filter_map(wait_for).collect()
}

/// Processes that come back after a sleep have not crashed. So `Waking` stays the first wait, until it would be overdue.
pub(crate) fn explain_waking(pass: &mut Pass, cluster: &Cluster, waits: &mut Vec<Wait>) {
    let health = cluster.health();
    if let Some(waking) = health.and_then(|health| health.waiting(Code::Waking))
        && !waits.iter().all(Wait::is_planned)
        && !pass.has_lasted(waking.since, Code::Waking.deadline().as_secs() as u32)
    {
        waits.insert(0, Wait::new(Code::Waking));
    }
}

fn is_seen(object: &impl Judged) -> bool {
    let seen = object
        .health()
        .and_then(|health| health.observed_generation);
    seen == object.meta().generation && !object.is_deleting()
}

fn addon_versions(view: &View, cluster: &Cluster) -> BTreeMap<AddonId, AddonVersion> {
    let all = view.addons_of(cluster).into_iter();
    all.filter_map(|addon| Some((addon.id(), addons::ordered(view, cluster, addon).ok()?)))
        .collect()
}

/// Whether the hub has anything to do for which the cluster must be awake.
fn has_work(pass: &mut Pass, cluster: &Cluster, nap: &Nap) -> bool {
    let view = pass.view;
    let world = view.world;
    let is_asked_about = world.preflights.iter().any(|(of, _)| *of == cluster.id())
        || world.previews.values().any(|(of, _)| *of == cluster.id());
    let stage = cluster.following().map(|following| following.stage);
    if is_asked_about
        || stage == Some(FollowingStage::Applying)
        || have_parts_changed(view, cluster)
        || have_addons_changed(view, cluster, nap)
    {
        return true;
    }
    (nap.awaits_window || versions::is_behind(view, cluster) || rotation::is_due(pass, cluster))
        && window::allows(pass, cluster, Disruption::Restart, "").is_ok()
}

fn have_parts_changed(view: &View, cluster: &Cluster) -> bool {
    let stays = |machine: &Machine| {
        let host = view.host_of(machine);
        let host = host.filter(|host| !(host.is_deleting() || host.spec.drain || host.spec.retire));
        host.is_some() && machine.has_served() && !machine.is_deleting()
    };
    let mut pools = view.pools_of(cluster).into_iter();
    let are_pools_settled = pools.all(|pool| {
        pool.is_ready()
            && view.machines_of(pool.id()).len() == pool.size() as usize
            && view.all_policies_of(pool).iter().all(is_seen)
    });
    let images = view.parts_of(&view.objects.images, cluster);
    let restores = view.parts_of(&view.objects.restores, cluster);
    !are_pools_settled
        || !view.machines_of(cluster.id()).iter().all(stays)
        || !images.into_iter().all(is_seen)
        || restores.iter().any(|restore| restore.is_pending(cluster))
}

fn have_addons_changed(view: &View, cluster: &Cluster, nap: &Nap) -> bool {
    let all = view.addons_of(cluster);
    let is_under_way = all.iter().any(|addon| {
        let is_on_trial = addon.reached_in(cluster).is_some_and(|it| !it.passed);
        is_on_trial || addons::is_leaving(cluster, addon)
    });
    is_under_way || all.len() != nap.addons.len() || addon_versions(view, cluster) != nap.addons
}
