//! Releases: judged at once, fetched when a cluster names one, kept while one is bound to it.

use windlass_api::{
    Key, Kind, Meta, Name, Reference, Subject,
    objects::{Cluster, Release},
};

use crate::{
    Action, Code, Fetch, Wait,
    pass::{Pass, Step, ready},
};

pub(crate) fn plan(pass: &mut Pass, release: &Release) {
    if !pass.hold(release) {
        return;
    }
    let world = pass.view.world;
    let is_bound = |cluster: &&Cluster| {
        cluster.status.as_ref().and_then(|status| status.release.as_ref()).is_some_and(|it| it.uid == release.id())
    };
    let clusters = || world.objects.clusters.values().filter(|cluster| !cluster.is_deleting());
    let is_wanted = clusters()
        .any(|it| is_bound(&it) || (!it.is_founded() && it.spec.release == release.name() && !release.is_deleting()));

    let mut waits: Vec<_> = release.flaws().into_iter().map(Wait::invalid).collect();
    let is_usable = waits.is_empty() && release.spec.artifacts_for(world.architecture).is_some();
    let fetch = world.fetches.get(&release.id());
    if is_wanted && is_usable && fetch != Some(&Fetch::Done) {
        pass.act(release.id(), Action::FetchRelease(release.reference()));
        if let Some(Fetch::Running(percent)) = fetch {
            waits.push(Wait::new(Code::ReleaseDownloading).cause(format!("downloading: {percent}%")));
        }
    }
    if release.is_deleting() {
        let users = world.objects.clusters.values().filter(is_bound).map(|cluster| cluster.subject());
        let unreadable = world.unreadable.keys().filter(|subject| subject.kind == Kind::Cluster).cloned();
        let users: Vec<_> = users.chain(unreadable).map(|user| user.to_string()).collect();
        waits = Vec::from_iter((!users.is_empty()).then(|| Wait::new(Code::StillInUse).evidence(users)));
    }
    let mut judged = release.clone();
    pass.judge(release, &mut judged.status.get_or_insert_default().health, waits);
    pass.record(release, judged);
}

/// The Release called `name`, once a new cluster can start from it.
pub(crate) fn usable(pass: &Pass, name: &Name) -> Step<Reference> {
    let world = pass.view.world;
    let subject = Subject::new(Kind::Release, None, name);
    let Some(release) = world.objects.releases.get(&Key::global(name)) else {
        if world.unreadable.contains_key(&subject) {
            return Err(Wait::unreadable(&subject));
        }
        let known: Vec<_> = world.objects.releases.keys().map(|key| key.name.as_str()).collect();
        let wait = Wait::new(Code::ReleaseMissing).cause(format!("{subject} does not exist"));
        return Err(wait.evidence([format!("releases: {}", known.join(", "))]));
    };
    ready(release)?;
    if release.spec.artifacts_for(world.architecture).is_none() {
        let cause = format!("{subject} has no artifacts for {}", world.architecture);
        return Err(Wait::new(Code::ArchitectureUnsupported).cause(cause));
    }
    match world.fetches.get(&release.id()) {
        Some(Fetch::Done) => Ok(release.reference()),
        _ => Err(Wait::on(release)),
    }
}
