//! Which releases lead from the one that a cluster runs to another.

use windlass_api::objects::{Cluster, Release};
use windlass_api::{Meta, Name, Reference};

use crate::{Code, Objects, Wait, release};

/// The Release behind which a cluster can no longer go.
fn floor(cluster: &Cluster) -> Option<&Reference> {
    cluster
        .upgrade()
        .filter(|upgrade| upgrade.has_served)
        .map(|upgrade| &upgrade.to)
        .or(cluster.release())
}

/// For each minor version on the way, the newest Release whose etcd fits; and then `target`. It is empty for a cluster that is there.
pub fn path<'o>(
    objects: &'o Objects,
    cluster: &Cluster,
    target: &Name,
) -> Result<Vec<&'o Release>, Wait> {
    let Some(floor) = floor(cluster).filter(|floor| cluster.is_founded() && floor.name != *target)
    else {
        return Ok(Vec::new());
    };
    let (from, to) = (
        release::find(objects, &floor.name)?,
        release::find(objects, target)?,
    );
    let (first, last) = (from.spec.kubernetes, to.spec.kubernetes);
    if last < first {
        let cause = format!(
            "{} has served {first}, and cannot go back to {last}",
            cluster.subject()
        );
        return Err(Wait::new(Code::DowngradeRefused).cause(cause));
    } else if to.is_deleting() {
        return Err(Wait::on(to));
    } else if let Some(wait) = release::incompatibility(to) {
        return Err(wait.below(to.subject()));
    }
    let mut path = vec![from];
    for minor in first.1.saturating_add(1)..last.1 {
        let all = objects
            .releases
            .values()
            .filter(|it| (it.spec.kubernetes.0, it.spec.kubernetes.1) == (last.0, minor));
        let shares_an_architecture = |it: &Release| {
            to.spec
                .artifacts
                .iter()
                .any(|own| release::fits(it, own.architecture).is_ok())
        };
        let usable = all.filter(|it| {
            !it.is_deleting()
                && release::incompatibility(it).is_none()
                && shares_an_architecture(it)
        });
        let fits_etcd = |it: &Release| {
            etcd_step(path[path.len() - 1], it).is_ok()
                && it.spec.milestone().can_go_to(to.spec.milestone())
        };
        let best = usable.max_by_key(|it| {
            (
                fits_etcd(it),
                etcd_step(it, to).is_ok(),
                it.spec.kubernetes,
                it.spec.etcd(),
            )
        });
        let cause = || {
            format!(
                "the way from {first} to {last} needs a Release of v{}.{minor}",
                last.0
            )
        };
        path.push(best.ok_or_else(|| Wait::new(Code::UpgradePathMissing).cause(cause()))?);
    }
    path.push(to);
    path.windows(2)
        .try_for_each(|step| etcd_step(step[0], step[1]))?;
    Ok(path.split_off(1))
}

/// etcd goes up one minor version at a time, and never down one.
pub(super) fn etcd_step(before: &Release, after: &Release) -> Result<(), Wait> {
    let versions = before.spec.etcd().zip(after.spec.etcd());
    let Some((old, new)) =
        versions.filter(|(old, new)| !(0..=1).contains(&new.minors_ahead_of(*old)))
    else {
        return Ok(());
    };
    let cause = format!(
        "etcd cannot go from {old} in {} to {new} in {}",
        before.subject(),
        after.subject()
    );
    let hint = "`windlass release add VERSION --name NAME --etcd VERSION` makes a release with another etcd";
    Err(Wait::new(Code::VersionSkew)
        .cause(cause)
        .evidence([hint.into()]))
}
