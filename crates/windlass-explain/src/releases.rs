//! The releases to choose from, who runs each, and where a cluster can go.

use std::collections::HashSet;

use windlass_api::objects::{Cluster, Release};
use windlass_api::{Meta, Name};
use windlass_plan::{Objects, meant_by, upgrade_path};

/// A release that a cluster can be upgraded to.
pub struct Way {
    /// The release.
    pub to: Name,
    /// Its name, and what the upgrade passes on its way.
    pub description: String,
    /// Whether the cluster could afterwards go back to the release that it has now.
    pub can_return: bool,
}

/// The oldest first. A built-in release is left out once its name stands for a mended one, unless it is in use.
pub fn offered(objects: &Objects) -> Vec<&Release> {
    let is_offered = |release: &&Release| {
        let meant = meant_by(objects, &release.name());
        meant.is_ok_and(|meant| meant.name() == release.name()) || users(objects, release) > 0
    };
    let mut releases = Vec::from_iter(objects.releases.values().filter(is_offered));
    releases.sort_by_key(|release| release.spec.kubernetes);
    releases
}

/// The release that a cluster runs, or else the one that it waits for.
pub fn release_of(cluster: &Cluster) -> &Name {
    let bound = cluster.release();
    bound.map_or(&cluster.spec.release, |bound| &bound.name)
}

/// The release that a cluster is to run. One in an edit that the hub has refused does not count.
pub fn target_of(cluster: &Cluster) -> &Name {
    let accepted = cluster
        .status
        .as_ref()
        .and_then(|status| status.accepted.as_ref());
    accepted.map_or(&cluster.spec.release, |spec| &spec.release)
}

/// How many clusters run it, in whole or in part.
pub fn users(objects: &Objects, release: &Release) -> usize {
    let id = release.id();
    let machines = objects.machines.values().map(|machine| &machine.spec);
    let on_it = machines.filter(|machine| machine.release.uid == id);
    let in_part = HashSet::<_>::from_iter(on_it.map(|machine| machine.cluster.uid));
    let uses_it = |cluster: &&Cluster| {
        release.is_named(release_of(cluster)) || in_part.contains(&cluster.id())
    };
    objects.clusters.values().filter(uses_it).count()
}

/// Where the path of an upgrade ends, and what it passes.
pub fn describe_path(path: &[&Release]) -> Option<String> {
    let mut names = Vec::from_iter(path.iter().map(|release| release.name().to_string()));
    let last = names.pop()?;
    if names.is_empty() {
        return Some(last);
    }
    Some(format!("{last} (by way of {})", names.join(" and ")))
}

/// Those of `releases` that a cluster can go to.
pub fn ways(objects: &Objects, releases: &[&Release], cluster: &Cluster) -> Vec<Way> {
    let way_to = |to: &&Release| {
        let path = upgrade_path(objects, cluster, &to.name()).ok()?;
        let own = objects.releases.with_uid(cluster.release()?.uid)?;
        if path.last()?.name() != to.name() {
            return None;
        }
        Some(Way {
            to: to.name(),
            description: describe_path(&path)?,
            can_return: to.spec.milestone().can_go_to(own.spec.milestone()),
        })
    };
    releases.iter().filter_map(way_to).collect()
}
