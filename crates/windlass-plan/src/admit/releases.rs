//! Which Releases can be run, and which lead from the one that a cluster runs to another.

use windlass_api::objects::{
    Cluster, Release, answers_to, etcd_obstacle, is_minor_version, is_to_be_mended,
};
use windlass_api::{Architecture, Code, Key, Meta, Name, Reference, ReleaseId};

use crate::wait::{Step, Wait};
use crate::world::Objects;

pub(crate) fn find<'o>(objects: &'o Objects, name: &Name) -> Step<&'o Release> {
    if let Some(release) = objects.releases.get(&Key::global(name)) {
        return Ok(release);
    }
    let keys = objects.releases.keys();
    let known: Vec<_> = keys.map(|key| key.name.as_str()).collect();
    let wait = Wait::new(Code::ReleaseMissing).cause(format!("release/{name} does not exist"));
    Err(wait.evidence([format!("releases: {}", known.join(", "))]))
}

/// Whether a name stands for the newest patch of a minor version. A Release of that very name comes first.
pub(crate) fn follows_patches(objects: &Objects, name: &Name) -> bool {
    is_minor_version(name) && !objects.releases.contains_key(&Key::global(name))
}

/// The newest patch of a minor version that can be run. With a Release to start from, it is a later one than that.
pub(crate) fn newest_patch<'o>(
    objects: &'o Objects,
    minor: &Name,
    from: Option<&Release>,
) -> Option<&'o Release> {
    let can_follow = |release: &Release, from: &Release| {
        let mut needed = from.spec.artifacts.iter();
        release.spec.kubernetes > from.spec.kubernetes
            && etcd_step(from, release).is_ok()
            && needed.any(|artifacts| fits(release, artifacts.architecture).is_ok())
    };
    let is_usable = |release: &&Release| {
        answers_to(&release.name(), minor)
            && !release.is_deleting()
            && from.is_none_or(|from| can_follow(release, from))
            && compatible(release).is_ok()
    };
    let usable = objects.releases.values().filter(is_usable);
    usable.max_by_key(|release| (release.spec.kubernetes, release.spec.etcd()))
}

/// The Release that a cluster or a pool gets which begins to name `name`. For a built-in name, that is the mended one.
pub fn meant_by<'o>(objects: &'o Objects, name: &Name) -> Result<&'o Release, Wait> {
    if follows_patches(objects, name)
        && let Some(newest) = newest_patch(objects, name, None)
    {
        return Ok(newest);
    }
    if is_to_be_mended(name) {
        let is_usable =
            |release: &&Release| answers_to(&release.name(), name) && !release.is_deleting();
        let all = objects.releases.values().filter(is_usable);
        if let Some(best) = all.max_by_key(|release| release.spec.etcd()) {
            return Ok(best);
        }
    }
    find(objects, name)
}

/// Fails if no hub could run it.
pub(crate) fn compatible(release: &Release) -> Step {
    if let Some(flaw) = release.flaws().into_iter().next() {
        return Err(Wait::invalid(flaw));
    }
    let refusal = windlass_api::objects::refusal_of(release.spec.kubernetes);
    match refusal.or_else(|| release.spec.runtime_obstacle()) {
        Some(why) => Err(Wait::new(Code::ReleaseIncompatible).cause(why)),
        None => Ok(()),
    }
}

pub(crate) fn fits(release: &Release, architecture: Architecture) -> Step {
    if release.spec.artifacts_for(architecture).is_none() {
        let cause = format!("{} has no artifacts for {architecture}", release.subject());
        return Err(Wait::new(Code::ArchitectureUnsupported).cause(cause));
    }
    Ok(())
}

/// The Release behind which a cluster can no longer go.
fn floor(cluster: &Cluster) -> Option<&Reference<ReleaseId>> {
    match cluster.upgrade() {
        Some(upgrade) if upgrade.has_served => Some(&upgrade.to),
        _ => cluster.release(),
    }
}

/// For each minor version on the way, the newest Release whose etcd fits; and then `target`. It is empty for a cluster
/// that is there.
pub fn upgrade_path<'o>(
    objects: &'o Objects,
    cluster: &Cluster,
    target: &Name,
) -> Result<Vec<&'o Release>, Wait> {
    let (from, to) = match floor(cluster) {
        Some(floor) if cluster.is_initialized() && !answers_to(&floor.name, target) => {
            (find(objects, &floor.name)?, meant_by(objects, target)?)
        }
        Some(floor) if cluster.is_initialized() && follows_patches(objects, target) => {
            let from = find(objects, &floor.name)?;
            return Ok(Vec::from_iter(newest_patch(objects, target, Some(from))));
        }
        _ => return Ok(Vec::new()),
    };
    let first = from.spec.kubernetes;
    let last = to.spec.kubernetes;
    if last < first {
        let cluster = cluster.subject();
        let cause = format!("{cluster} has served {first}, and cannot go back to {last}");
        return Err(Wait::new(Code::DowngradeRefused).cause(cause));
    }
    if to.is_deleting() {
        return Err(Wait::on(to));
    }
    compatible(to).map_err(|wait| wait.below(to.subject()))?;

    let mut path = vec![from];
    for minor in first.1.saturating_add(1)..last.1 {
        let Some(next) = best_between(objects, path[path.len() - 1], to, minor) else {
            let needed = format!("v{}.{minor}", last.0);
            let cause = format!("the way from {first} to {last} needs a Release of {needed}");
            return Err(Wait::new(Code::UpgradePathMissing).cause(cause));
        };
        path.push(next);
    }
    path.push(to);
    for step in path.windows(2) {
        etcd_step(step[0], step[1])?;
    }
    Ok(path.split_off(1))
}

/// The Release of one minor version to pass on the way from `before` to `target`.
fn best_between<'o>(
    objects: &'o Objects,
    before: &Release,
    target: &Release,
    minor: u32,
) -> Option<&'o Release> {
    let is_usable = |release: &&Release| {
        let version = release.spec.kubernetes;
        let mut wanted = target.spec.artifacts.iter();
        (version.0, version.1) == (target.spec.kubernetes.0, minor)
            && !release.is_deleting()
            && compatible(release).is_ok()
            && wanted.any(|artifacts| fits(release, artifacts.architecture).is_ok())
    };
    let merit = |release: &&Release| {
        let spec = &release.spec;
        let can_follow = etcd_step(before, release).is_ok();
        let fits_etcd = can_follow && spec.milestone().can_go_to(target.spec.milestone());
        let is_one_step = etcd_step(release, target).is_ok();
        (fits_etcd, is_one_step, spec.kubernetes, spec.etcd())
    };
    let usable = objects.releases.values().filter(is_usable);
    usable.max_by_key(merit)
}

pub(crate) fn etcd_step(before: &Release, after: &Release) -> Step {
    if let Some((old, new)) = before.spec.etcd().zip(after.spec.etcd())
        && let Some(rule) = etcd_obstacle(old, new)
    {
        let [before, after] = [before, after].map(Meta::subject);
        let cause = format!("etcd cannot go from {old} in {before} to {new} in {after}");
        let hint = "`windlass release add VERSION --name NAME --etcd VERSION` makes a release with another etcd";
        let wait = Wait::new(Code::VersionSkew).cause(cause);
        return Err(wait.evidence([rule, hint.into()]));
    }
    Ok(())
}
