//! How a cluster's add-ons are, by what its spoke says now.

use std::fmt::Display;

use windlass_api::objects::{
    Addon, AddonVersion, BuiltInAddon, Cluster, Judged, Machine, NodePool,
};
use windlass_api::protocol::{AddonReport, BuiltIns, Obstacle};
use windlass_api::{ABANDON, Code, Meta};

use super::csi;
use super::view::View;
use crate::wait::{Step, Wait};

/// The newest content of an add-on, once the hub has all of that.
pub(crate) fn version(view: &View, addon: &Addon) -> Step<AddonVersion> {
    if let Some(flaw) = addon.flaws_of_fields().into_iter().next() {
        return Err(Wait::invalid(flaw));
    }
    let sources = addon
        .sources()
        .into_iter()
        .map(|place| view.source_version(place));
    let sources = sources.collect::<Step<Vec<_>>>()?;
    if addon.spec.chart.is_some() && addon.pinned_chart().is_none() {
        return Err(Wait::new(Code::ChartDownloading));
    }
    Ok(addon.version(&sources))
}

/// The content that a cluster is to have. In a fleet, that is an older one until its turn has come.
pub(crate) fn ordered(view: &View, cluster: &Cluster, addon: &Addon) -> Step<AddonVersion> {
    match addon.reached_in(cluster) {
        Some(reached) => Ok(reached.version.clone()),
        None => version(view, addon),
    }
}

/// Whether an add-on is to be taken out of a cluster.
pub(crate) fn is_leaving(cluster: &Cluster, addon: &Addon) -> bool {
    addon.is_deleting()
        || addon
            .reached_in(cluster)
            .is_some_and(|reached| reached.leaving)
}

/// Waits until the spoke has taken it out.
pub(crate) fn removed(view: &View, cluster: &Cluster, addon: &Addon) -> Step {
    // Nothing is applied to a cluster before it is initialized.
    if !cluster.is_initialized() || (addon.is_deleting() && addon.has_flag(ABANDON)) {
        return Ok(());
    }
    match report(view, cluster, addon)? {
        Some(AddonReport::Removed) => Ok(()),
        Some(AddonReport::Failed(why)) => Err(Wait::new(Code::AddonRemoving).evidence(why.clone())),
        _ => Err(Wait::new(Code::AddonRemoving)),
    }
}

pub(crate) fn report<'v>(
    view: &View<'v>,
    cluster: &Cluster,
    addon: &Addon,
) -> Step<Option<&'v AddonReport>> {
    match view.spoke_of(cluster.id()) {
        Some(spoke) if cluster.is_initialized() => Ok(spoke.user_addons.get(&addon.id())),
        _ => Err(Wait::new(Code::ControlPlaneNotServing).below(cluster.subject())),
    }
}

/// Waits until an add-on is applied as it now is, and is healthy.
pub(crate) fn healthy(view: &View, cluster: &Cluster, addon: &Addon) -> Step {
    let version = ordered(view, cluster, addon)?;
    let report = report(view, cluster, addon)?;
    applied(
        addon.subject(),
        report,
        &version,
        obstacle(view, cluster, addon),
    )
}

/// The same, by its report.
fn applied(
    addon: impl Display,
    report: Option<&AddonReport>,
    version: &AddonVersion,
    obstacle: Option<Obstacle>,
) -> Step {
    let (code, state, evidence) = match report {
        Some(AddonReport::Applied(applied, troubles)) if applied == version => {
            if troubles.is_empty() {
                return Ok(());
            }
            return Err(unhealthy(addon, troubles, obstacle));
        }
        Some(AddonReport::Failed(why)) => (Code::AddonRefused, "cannot be applied", why.clone()),
        _ => (Code::AddonApplying, "is being applied", Vec::new()),
    };
    Err(Wait::new(code)
        .cause(format!("{addon} {state}"))
        .evidence(evidence))
}

fn obstacle(view: &View, cluster: &Cluster, addon: &Addon) -> Option<Obstacle> {
    view.spoke_of(cluster.id())?
        .user_obstacles
        .get(&addon.id())
        .copied()
}

fn unhealthy(addon: impl Display, troubles: &[String], obstacle: Option<Obstacle>) -> Wait {
    let wait = Wait::new(Code::AddonUnhealthy).evidence(troubles.to_vec());
    let Some(obstacle) = obstacle else {
        return wait.cause(format!("{addon} is not healthy"));
    };
    wait.cause(format!("{addon} is not healthy: {}", obstacle.meaning()))
        .fix(obstacle.fix())
}

/// The built-in add-ons follow the release that the whole control plane runs.
pub(crate) fn built_ins(view: &View, cluster: &Cluster) -> Option<BuiltIns> {
    let release = view.release(cluster.release()?)?;
    // Kubeadm's API servers could not reach what replicas serve, and nothing is to be left after an undo.
    let disabled = match cluster.unfinished_adoption() {
        Some(_) => &BuiltInAddon::ALL[..],
        None => &cluster.spec.disabled_addons,
    };
    BuiltIns::of(
        release.spec.artifacts_for(view.world.architecture)?,
        disabled,
        cluster.keys().unbridged,
    )
}

/// A wait for each add-on of a cluster that is not healthy. With no worker to run on, none is expected to be.
pub(crate) fn troubles(view: &View, cluster: &Cluster) -> Vec<Wait> {
    let asks_for_workers = |pool: &&NodePool| !pool.is_deleting() && pool.size() > 0;
    let spoke = match view.spoke_of(cluster.id()) {
        Some(spoke) if view.pools_of(cluster).iter().any(asks_for_workers) => spoke,
        _ => return Vec::new(),
    };
    // Pods that a drain has evicted start elsewhere, or wait for the node to return.
    let is_expected = |obstacle| {
        let is_draining = || {
            view.workers_of(cluster.id())
                .any(Machine::is_in_maintenance)
        };
        cluster.is_ready()
            && match obstacle {
                Some(Obstacle::Replacing) => true,
                None | Some(Obstacle::Scheduling) => is_draining(),
                Some(_) => false,
            }
    };
    let mut waits = Vec::new();
    if spoke.built_ins.is_some() && spoke.built_ins != built_ins(view, cluster) {
        waits.push(Wait::new(Code::AddonUnhealthy).cause("the built-in add-ons are being changed"));
    }
    for (name, troubles) in &spoke.addons {
        if !troubles.is_empty() {
            let obstacle = spoke.obstacles.get(name).copied();
            let wait = unhealthy(format!("add-on {name}"), troubles, obstacle);
            waits.push(wait.planned(is_expected(obstacle)));
        }
    }
    let of_driver = spoke.user_addons.get(&csi::id(cluster));
    match (csi::driver(view, cluster), of_driver) {
        (Some(driver), _) => {
            let obstacle = spoke.user_obstacles.get(&csi::id(cluster)).copied();
            let name = format!("add-on {}", csi::NAME);
            if let Err(wait) =
                driver.and_then(|driver| applied(name, of_driver, &driver.version, obstacle))
            {
                let is_planned = wait.code == Code::AddonUnhealthy && is_expected(obstacle);
                waits.push(wait.planned(is_planned));
            }
        }
        (None, Some(AddonReport::Failed(why))) => {
            let wait = Wait::new(Code::AddonRemoving).evidence(why.clone());
            waits.push(wait.cause(format!("add-on {} cannot be removed", csi::NAME)));
        }
        (None, _) => {}
    }
    for addon in view.addons_of(cluster) {
        if !is_leaving(cluster, addon)
            && let Err(own) = healthy(view, cluster, addon)
        {
            let is_planned =
                own.code == Code::AddonUnhealthy && is_expected(obstacle(view, cluster, addon));
            let wait =
                Wait::new(Code::AddonUnhealthy).cause(format!("{} is not ready", addon.subject()));
            waits.push(wait.below(addon.subject()).planned(is_planned));
        }
    }
    waits
}
