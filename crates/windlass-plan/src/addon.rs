//! Add-ons: bound once to a cluster, whose spoke applies them and says how they are.

use std::collections::BTreeMap;

use windlass_api::objects::{Addon, AddonStatus, Cluster};
use windlass_api::protocol::{AddonOrder, AddonReport, AddonVersion, BuiltIns};
use windlass_api::{ABANDON, Meta, Uid};

use crate::pass::{Pass, Step};
use crate::view::View;
use crate::{Code, Wait, cluster};

pub(crate) fn plan(pass: &mut Pass, addon: &Addon) {
    if !pass.hold(addon) {
        return;
    } else if addon
        .bound_cluster()
        .is_some_and(|cluster| pass.view.fate(cluster).is_ending())
    {
        return if addon.is_deleting() {
            pass.let_go(addon)
        } else {
            pass.delete(addon)
        };
    }
    let mut judged = addon.clone();
    let status = judged.status.get_or_insert_default();
    let step = keep(pass, addon, status);
    pass.judge(addon, &mut status.health, step.err());
    pass.record(addon, judged);
}

fn keep(pass: &Pass, addon: &Addon, status: &mut AddonStatus) -> Step {
    let view = pass.view;
    match &status.cluster {
        None if addon.is_deleting() => Ok(()),
        None => {
            status.cluster = Some(cluster::bind(view, &addon.cluster_subject())?);
            Err(Wait::new(Code::Allocating))
        }
        Some(bound) if addon.is_deleting() => remove(view, cluster::live(pass, bound)?, addon),
        Some(bound) => health(view, cluster::live(pass, bound)?, addon),
    }
}

fn version(view: &View, addon: &Addon) -> Step<AddonVersion> {
    let source = addon.source().map(|source| {
        let cause = format!(
            "there is no {:?} {} with the label windlass.dev/addon-source",
            source.0, source.1.name
        );
        view.world
            .sources
            .get(&source)
            .cloned()
            .ok_or_else(|| Wait::new(Code::AddonSourceMissing).cause(cause))
    });
    Ok(AddonVersion {
        generation: addon.metadata.generation.unwrap_or_default(),
        source: source.transpose()?,
    })
}

fn report<'v>(view: &View<'v>, cluster: &Cluster, addon: &Addon) -> Step<Option<&'v AddonReport>> {
    let spoke = view.spoke_of(cluster.id()).filter(|_| cluster.is_founded());
    Ok(spoke
        .ok_or(Wait::new(Code::ControlPlaneNotServing).below(cluster.subject()))?
        .user_addons
        .get(&addon.id()))
}

/// By what the spoke says now.
pub(crate) fn health(view: &View, cluster: &Cluster, addon: &Addon) -> Step {
    let version = version(view, addon)?;
    match report(view, cluster, addon)? {
        Some(AddonReport::Applied(applied, troubles)) if *applied == version => {
            match troubles.is_empty() {
                true => Ok(()),
                false => Err(Wait::new(Code::AddonUnhealthy)
                    .cause(format!("{} is not healthy", addon.subject()))
                    .evidence(troubles.clone())),
            }
        }
        Some(AddonReport::Failed(why)) => Err(Wait::new(Code::AddonRefused)
            .cause(format!("{} cannot be applied", addon.subject()))
            .evidence(why.clone())),
        _ => {
            Err(Wait::new(Code::AddonApplying)
                .cause(format!("{} is being applied", addon.subject())))
        }
    }
}

/// Nothing is applied to a cluster before it is founded.
fn remove(view: &View, cluster: &Cluster, addon: &Addon) -> Step {
    if !cluster.is_founded() || addon.has_flag(ABANDON) {
        return Ok(());
    }
    match report(view, cluster, addon)? {
        Some(AddonReport::Removed) => Ok(()),
        Some(AddonReport::Failed(why)) => Err(Wait::new(Code::AddonRemoving).evidence(why.clone())),
        _ => Err(Wait::new(Code::AddonRemoving)),
    }
}

pub(crate) fn orders(view: &View, cluster: &Cluster) -> BTreeMap<Uid, AddonOrder> {
    let order = |it: &Addon| AddonOrder {
        name: it.name(),
        version: version(view, it).ok(),
        remove: it.is_deleting(),
    };
    let bound = view
        .addons_of(cluster)
        .into_iter()
        .filter(|addon| addon.bound_cluster().is_some() && cluster.is_founded());
    bound.map(|addon| (addon.id(), order(addon))).collect()
}

/// The built-in add-ons follow the release that the whole control plane runs.
pub(crate) fn built_ins(view: &View, cluster: &Cluster) -> Option<BuiltIns> {
    BuiltIns::of(
        view.release(cluster.release()?)?
            .spec
            .artifacts_for(view.world.architecture)?,
    )
}

/// A wait for each add-on of a cluster that is not healthy. With no worker to run on, none is expected to be.
pub(crate) fn troubles(view: &View, cluster: &Cluster) -> Vec<Wait> {
    let has_workers = view
        .pools_of(cluster)
        .iter()
        .any(|pool| !pool.is_deleting() && pool.spec.replicas > 0);
    let Some(spoke) = view.spoke_of(cluster.id()).filter(|_| has_workers) else {
        return Vec::new();
    };
    let unhealthy = |cause: String| Wait::new(Code::AddonUnhealthy).cause(cause);
    let is_behind = spoke.built_ins.is_some() && spoke.built_ins != built_ins(view, cluster);
    let built_in = spoke
        .addons
        .iter()
        .filter(|(_, troubles)| !troubles.is_empty());
    let own = view
        .addons_of(cluster)
        .into_iter()
        .filter(|it| !it.is_deleting() && health(view, cluster, it).is_err());
    (is_behind
        .then(|| unhealthy("the built-in add-ons are being changed".into()))
        .into_iter())
    .chain(built_in.map(|(name, troubles)| {
        unhealthy(format!("add-on {name} is not healthy")).evidence(troubles.clone())
    }))
    .chain(
        own.map(|addon| {
            unhealthy(format!("{} is not ready", addon.subject())).below(addon.subject())
        }),
    )
    .collect()
}
