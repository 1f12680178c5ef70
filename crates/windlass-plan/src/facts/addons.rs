//! How a cluster's add-ons are, by what its spoke says now.

use windlass_api::objects::{ADDON_SOURCE, Addon, Cluster, NodePool};
use windlass_api::protocol::{AddonReport, AddonVersion, BuiltIns};
use windlass_api::{Code, Key, Meta};

use super::view::View;
use crate::wait::{Step, Wait};

pub(crate) fn version(view: &View, addon: &Addon) -> Step<AddonVersion> {
    let generation = addon.metadata.generation.unwrap_or_default();
    let mut source = None;
    if let Some(place) = addon.source() {
        let Some(version) = view.world.sources.get(&place) else {
            let (kind, Key { name, .. }) = place;
            let cause = format!("there is no {kind:?} {name} with the label {ADDON_SOURCE}");
            return Err(Wait::new(Code::AddonSourceMissing).cause(cause));
        };
        source = Some(version.clone());
    }
    Ok(AddonVersion { generation, source })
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
    let version = version(view, addon)?;
    let (code, state, evidence) = match report(view, cluster, addon)? {
        Some(AddonReport::Applied(applied, troubles)) if *applied == version => {
            if troubles.is_empty() {
                return Ok(());
            }
            (Code::AddonUnhealthy, "is not healthy", troubles.clone())
        }
        Some(AddonReport::Failed(why)) => (Code::AddonRefused, "cannot be applied", why.clone()),
        _ => (Code::AddonApplying, "is being applied", Vec::new()),
    };
    let cause = format!("{} {state}", addon.subject());
    Err(Wait::new(code).cause(cause).evidence(evidence))
}

/// The built-in add-ons follow the release that the whole control plane runs.
pub(crate) fn built_ins(view: &View, cluster: &Cluster) -> Option<BuiltIns> {
    let release = view.release(cluster.release()?)?;
    BuiltIns::of(release.spec.artifacts_for(view.world.architecture)?)
}

/// A wait for each add-on of a cluster that is not healthy. With no worker to run on, none is expected to be.
pub(crate) fn troubles(view: &View, cluster: &Cluster) -> Vec<Wait> {
    let asks_for_workers = |pool: &&NodePool| !pool.is_deleting() && pool.spec.replicas > 0;
    let spoke = match view.spoke_of(cluster.id()) {
        Some(spoke) if view.pools_of(cluster).iter().any(asks_for_workers) => spoke,
        _ => return Vec::new(),
    };
    let unhealthy = |cause: &str| Wait::new(Code::AddonUnhealthy).cause(cause);
    let mut waits = Vec::new();
    if spoke.built_ins.is_some() && spoke.built_ins != built_ins(view, cluster) {
        waits.push(unhealthy("the built-in add-ons are being changed"));
    }
    for (name, troubles) in &spoke.addons {
        if !troubles.is_empty() {
            let wait = unhealthy(&format!("add-on {name} is not healthy"));
            waits.push(wait.evidence(troubles.clone()));
        }
    }
    for addon in view.addons_of(cluster) {
        if !addon.is_deleting() && healthy(view, cluster, addon).is_err() {
            let wait = unhealthy(&format!("{} is not ready", addon.subject()));
            waits.push(wait.below(addon.subject()));
        }
    }
    waits
}
