//! Releases: judged at once, fetched when a cluster is to run one, kept while one does.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Condition, Time};
use windlass_api::objects::{COMPATIBLE, Judged, Release, answers_to, upstream_version};
use windlass_api::{Code, Kind, Meta, Name, Reference, ReleaseId, Subject, Uid, Version};

use crate::admit::releases;
use crate::engine::{Action, Pass};
use crate::facts::View;
use crate::wait::Wait;
use crate::world::Fetch;

pub(crate) fn plan_all(pass: &mut Pass) {
    let view = pass.view;
    let users = users(view);
    let mut meant = BTreeSet::new();
    for name in named(view) {
        if let Ok(release) = releases::meant_by(view.objects, &name) {
            meant.insert(release.id());
        } else if let Some(version) = upstream_version(&name)
            && view
                .world
                .failed_lookups
                .get(&version)
                .is_none_or(|lookup| lookup.is_stale)
            && !view
                .world
                .unreadable
                .contains_key(&Subject::new(Kind::Release, None, &name))
        {
            pass.act(lookup_id(version), Action::LookUpRelease(version));
        }
    }
    for release in view.objects.releases.values() {
        let users = users.get(&release.id());
        let is_named = meant.contains(&release.id()) && !release.is_deleting();
        plan(pass, release, users, users.is_some() || is_named);
    }
}

/// The clusters and pools of which some part runs each Release, or may be sent back to it. They are named only for a
/// Release that is being deleted.
fn users(view: &View) -> BTreeMap<ReleaseId, BTreeSet<Subject>> {
    let mut users = BTreeMap::<_, BTreeSet<_>>::new();
    let mut note = |release: &Reference<ReleaseId>, user: &dyn Fn() -> Subject| {
        let names = users.entry(release.uid).or_default();
        if view.is_ending(release) {
            names.insert(user());
        }
    };
    for cluster in view.objects.clusters.values() {
        let mut used: Vec<_> = cluster.release().into_iter().collect();
        if let Some(upgrade) = cluster.upgrade() {
            used.extend([&upgrade.from, &upgrade.to]);
            used.extend(upgrade.replicas.values());
        }
        for release in used {
            note(release, &|| cluster.subject());
        }
    }
    for pool in view.objects.pools.values() {
        let revisions = pool
            .rollout()
            .into_iter()
            .flat_map(|rollout| &rollout.revisions);
        for release in revisions.flat_map(|revision| &revision.release) {
            note(release, &|| pool.subject());
        }
    }
    for release in view.objects.releases.values() {
        let enough = if release.is_deleting() { usize::MAX } else { 1 };
        for machine in view.machines_of(release.id()).iter().take(enough) {
            note(&machine.spec.release, &|| machine.spec.owner().subject());
        }
    }
    users
}

/// What a lookup is done on behalf of. There is no object yet, and several clusters may wait for it.
fn lookup_id(Version(_, minor, patch): Version) -> Uid {
    Uid(uuid::Uuid::from_u64_pair(minor.into(), patch.into()))
}

/// The Releases that something is to run.
fn named(view: &View) -> BTreeSet<Name> {
    let mut names = BTreeSet::new();
    for cluster in view.objects.clusters.values() {
        let has_it = cluster
            .release()
            .is_some_and(|bound| answers_to(&bound.name, &cluster.spec.release));
        let runs_it = has_it && cluster.is_initialized();
        if !cluster.is_deleting() && !runs_it && !cluster.awaits_template() {
            names.insert(cluster.spec.release.clone());
        }
        names.extend(view.path_of(cluster).iter().map(|next| next.name()));
    }
    for pool in view.objects.pools.values() {
        names.extend(pool.spec.release.clone());
    }
    names
}

/// One that nothing wants gets no finalizer, so that judging it takes a single write.
fn plan(pass: &mut Pass, release: &Release, users: Option<&BTreeSet<Subject>>, is_wanted: bool) {
    if is_wanted && !pass.hold(release) {
        return;
    }
    let world = pass.view.world;
    let mut waits: Vec<_> = release.flaws().into_iter().map(Wait::invalid).collect();
    let fits = releases::fits(release, world.architecture);
    let fetch = world.fetches.get(&release.id());

    if is_wanted && waits.is_empty() && fits.is_ok() && fetch != Some(&Fetch::Done) {
        pass.act(release.id(), Action::FetchRelease(release.id()));
        if let Some(Fetch::Running(percent)) = fetch {
            let cause = format!("downloading: {percent}%");
            waits.push(Wait::new(Code::ReleaseDownloading).cause(cause));
        }
    }
    if let Some(Fetch::Broken(why)) = fetch {
        waits.push(Wait::new(Code::ProgramBroken).evidence([why.clone()]));
    }
    if let Some(Fetch::Distrusted(why)) = fetch {
        waits.push(Wait::new(Code::ReleaseUnsigned).evidence([why.clone()]));
    }
    if release.is_deleting() {
        let mut names: Vec<_> = users.into_iter().flatten().collect();
        for (subject, unreadable) in &world.unreadable {
            if unreadable.references.contains(&release.uid()) {
                names.push(subject);
            }
        }
        waits.clear();
        waits.extend(Wait::if_any(
            Code::StillInUse,
            names.iter().map(ToString::to_string),
        ));
    }
    let mut next = release.clone();
    pass.judge(&mut next, waits);
    let condition = compatibility(release, releases::compatible(release).and(fits).err());
    next.health_mut().conditions.push(condition);
    pass.record(release, next);
}

/// A spec cannot change, so neither can this.
fn compatibility(release: &Release, against: Option<Wait>) -> Condition {
    let (status, reason, message) = match &against {
        Some(wait) => ("False", wait.code.to_string(), wait.text()),
        None => ("True", COMPATIBLE.into(), ""),
    };
    let created = release.metadata.creation_timestamp.clone();
    Condition {
        type_: COMPATIBLE.into(),
        status: status.into(),
        reason,
        message: message.into(),
        observed_generation: release.metadata.generation,
        last_transition_time: created.unwrap_or(Time(Timestamp::default())),
    }
}
