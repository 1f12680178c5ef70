//! Releases: judged at once, fetched when a cluster is to run one, kept while one does.

use std::collections::{BTreeMap, BTreeSet};

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Condition, Time};
use windlass_api::objects::{COMPATIBLE, Release, refusal_of};
use windlass_api::{Architecture, Key, Kind, Meta, Name, Reference, Subject, Uid};

use crate::pass::{Pass, Step, ready};
use crate::ties::Tie;
use crate::view::View;
use crate::{Action, Code, Fetch, Objects, Wait};

pub(crate) fn plan_all(pass: &mut Pass) {
    let (users, named) = (users(pass.view), named(pass.view));
    for release in pass.view.world.objects.releases.values() {
        let users = users.get(&release.id());
        plan(
            pass,
            release,
            users,
            users.is_some() || (named.contains(&release.name()) && !release.is_deleting()),
        );
    }
}

/// The clusters and pools of which some part runs each Release, or may be sent back to it.
fn users(view: &View) -> BTreeMap<Uid, BTreeSet<Subject>> {
    let (objects, mut users) = (&view.world.objects, BTreeMap::<_, BTreeSet<_>>::new());
    // Only a Release that is being deleted names them.
    let going: Vec<_> = objects
        .releases
        .values()
        .filter(|release| release.is_deleting())
        .map(Meta::id)
        .collect();
    let mut note = |release: &Reference, user: &dyn Fn() -> Subject| {
        users
            .entry(release.uid)
            .or_default()
            .extend(going.contains(&release.uid).then(user));
    };
    for cluster in objects.clusters.values() {
        let steps = cluster
            .upgrade()
            .into_iter()
            .flat_map(|it| [&it.from, &it.to].into_iter().chain(it.replicas.values()));
        steps
            .chain(cluster.release())
            .for_each(|release| note(release, &|| cluster.subject()));
    }
    for pool in objects.pools.values() {
        let revisions = pool
            .rollout()
            .into_iter()
            .flat_map(|rollout| &rollout.revisions);
        revisions
            .filter_map(|it| it.release.as_ref())
            .for_each(|release| note(release, &|| pool.subject()));
    }
    for release in objects.releases.values() {
        let machines = objects.machines.tied(&Tie::To(release.id()));
        for machine in machines.iter().take(if release.is_deleting() {
            machines.len()
        } else {
            1
        }) {
            note(&machine.spec.release, &|| machine.spec.owner().subject());
        }
    }
    users
}

/// The Releases that something is to run.
fn named(view: &View) -> BTreeSet<Name> {
    let objects = &view.world.objects;
    let clusters = || {
        objects
            .clusters
            .values()
            .filter(|cluster| !cluster.is_deleting())
    };
    (clusters()
        .filter(|cluster| !cluster.is_founded())
        .map(|cluster| cluster.spec.release.clone()))
    .chain(
        clusters()
            .flat_map(|cluster| view.path_of(cluster))
            .map(|release| release.name()),
    )
    .chain(
        objects
            .pools
            .values()
            .filter_map(|pool| pool.spec.release.clone()),
    )
    .collect()
}

/// One that nothing wants gets no finalizer, so that judging it takes a single write.
fn plan(pass: &mut Pass, release: &Release, users: Option<&BTreeSet<Subject>>, is_wanted: bool) {
    if is_wanted && !pass.hold(release) {
        return;
    }
    let world = pass.view.world;
    let mut waits: Vec<_> = release.flaws().into_iter().map(Wait::invalid).collect();
    let against = waits
        .first()
        .cloned()
        .or_else(|| foreignness(release))
        .or(fits(release, world.architecture).err());
    let is_usable = waits.is_empty() && release.spec.artifacts_for(world.architecture).is_some();
    let fetch = world.fetches.get(&release.id());
    if is_wanted && is_usable && fetch != Some(&Fetch::Done) {
        pass.act(release.id(), Action::FetchRelease(release.reference()));
        if let Some(Fetch::Running(percent)) = fetch {
            waits.push(
                Wait::new(Code::ReleaseDownloading).cause(format!("downloading: {percent}%")),
            );
        }
    }
    if release.is_deleting() {
        let unreadable = world
            .unreadable
            .iter()
            .filter(|(_, it)| it.references.contains(&release.id()));
        let unreadable = unreadable.map(|(subject, _)| subject);
        let users: Vec<_> = users
            .into_iter()
            .flatten()
            .chain(unreadable)
            .map(Subject::to_string)
            .collect();
        waits = Vec::from_iter(
            (!users.is_empty()).then(|| Wait::new(Code::StillInUse).evidence(users)),
        );
    }
    let mut judged = release.clone();
    let health = &mut judged.status.get_or_insert_default().health;
    pass.judge(release, health, waits);
    health.conditions.push(compatibility(release, against));
    pass.record(release, judged);
}

/// Why no hub could upgrade a cluster to it.
pub(crate) fn incompatibility(release: &Release) -> Option<Wait> {
    release
        .flaws()
        .into_iter()
        .next()
        .map(Wait::invalid)
        .or_else(|| foreignness(release))
}

fn foreignness(release: &Release) -> Option<Wait> {
    refusal_of(release.spec.kubernetes).map(|why| Wait::new(Code::ReleaseIncompatible).cause(why))
}

pub(crate) fn fits(release: &Release, architecture: Architecture) -> Step {
    let cause = || format!("{} has no artifacts for {architecture}", release.subject());
    release
        .spec
        .artifacts_for(architecture)
        .map(drop)
        .ok_or_else(|| Wait::new(Code::ArchitectureUnsupported).cause(cause()))
}

/// A spec cannot change, so neither can this.
fn compatibility(release: &Release, against: Option<Wait>) -> Condition {
    let against = against.map(|wait| wait.finding(&release.subject(), true));
    Condition {
        type_: COMPATIBLE.into(),
        status: if against.is_none() { "True" } else { "False" }.into(),
        reason: against
            .as_ref()
            .map_or(COMPATIBLE.into(), |finding| finding.code.clone()),
        message: against.map(|finding| finding.cause).unwrap_or_default(),
        observed_generation: release.metadata.generation,
        last_transition_time: release
            .metadata
            .creation_timestamp
            .clone()
            .unwrap_or(Time(Default::default())),
    }
}

pub(crate) fn find<'o>(objects: &'o Objects, name: &Name) -> Step<&'o Release> {
    objects.releases.get(&Key::global(name)).ok_or_else(|| {
        let known: Vec<_> = objects
            .releases
            .keys()
            .map(|key| key.name.as_str())
            .collect();
        let wait = Wait::new(Code::ReleaseMissing).cause(format!("release/{name} does not exist"));
        wait.evidence([format!("releases: {}", known.join(", "))])
    })
}

/// The Release called `name`, once a Machine can start from it.
pub(crate) fn usable(view: &View, name: &Name) -> Step<Reference> {
    let subject = Subject::new(Kind::Release, None, name);
    if view.world.unreadable.contains_key(&subject) {
        return Err(Wait::unreadable(&subject));
    }
    let release = find(&view.world.objects, name)?;
    ready(release)?;
    fits(release, view.world.architecture)?;
    if view.is_at_hand(release) {
        Ok(release.reference())
    } else {
        Err(Wait::on(release))
    }
}
