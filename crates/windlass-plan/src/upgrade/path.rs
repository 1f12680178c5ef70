//! Which releases lead from the one that a cluster runs to another.

use windlass_api::{
    Meta, Name, Reference,
    objects::{Cluster, Release},
};

use crate::{Code, Objects, Wait, release};

/// The Release behind which a cluster can no longer go.
fn floor(cluster: &Cluster) -> Option<&Reference> {
    cluster.upgrade().filter(|upgrade| upgrade.has_served).map(|upgrade| &upgrade.to).or(cluster.release())
}

/// The newest Release of each minor version on the way, and then `target`. It is empty for a cluster that is there.
pub fn path<'o>(objects: &'o Objects, cluster: &Cluster, target: &Name) -> Result<Vec<&'o Release>, Wait> {
    let Some(floor) = floor(cluster).filter(|floor| cluster.is_founded() && floor.name != *target) else {
        return Ok(Vec::new());
    };
    let (from, to) = (release::find(objects, &floor.name)?, release::find(objects, target)?);
    let (first, last) = (from.spec.kubernetes, to.spec.kubernetes);
    if last < first {
        let cause = format!("{} has served {first}, and cannot go back to {last}", cluster.subject());
        return Err(Wait::new(Code::DowngradeRefused).cause(cause));
    } else if to.is_deleting() {
        return Err(Wait::on(to));
    } else if let Some(wait) = release::incompatibility(to) {
        return Err(wait.below(to.subject()));
    }
    let newest_of = |minor: u32| {
        let all =
            objects.releases.values().filter(|it| (it.spec.kubernetes.0, it.spec.kubernetes.1) == (last.0, minor));
        let usable = all.filter(|it| !it.is_deleting() && release::incompatibility(it).is_none());
        usable.max_by_key(|it| (it.spec.kubernetes, it.spec.etcd())).ok_or_else(|| {
            let cause = format!("the way from {first} to {last} needs a Release of v{}.{minor}", last.0);
            Wait::new(Code::UpgradePathMissing).cause(cause)
        })
    };
    let path: Vec<_> = (first.1.saturating_add(1)..last.1).map(newest_of).chain([Ok(to)]).collect::<Result<_, _>>()?;
    for (before, after) in [&from].into_iter().chain(&path).zip(&path) {
        if let Some((old, new)) = before.spec.etcd().zip(after.spec.etcd())
            && !(0..=1).contains(&new.minors_ahead_of(old))
        {
            let cause = format!("etcd cannot go from {old} in {} to {new} in {}", before.subject(), after.subject());
            let hint = "`windlass release add VERSION --name NAME --etcd VERSION` makes a release with another etcd";
            return Err(Wait::new(Code::VersionSkew).cause(cause).evidence([hint.into()]));
        }
    }
    Ok(path)
}
