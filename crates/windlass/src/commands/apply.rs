//! `apply`: every object is checked, by Windlass and by the store, before any is written.

use std::{fs::File, path::Path, process::ExitCode};

use anyhow::{Context, Result};
use kube::api::{DynamicObject, Patch, PatchParams};
use windlass_agent::client::plain;
use windlass_api::{
    Key, Kind, Meta, Name, Subject,
    manifest::{Entry, Manifest},
    objects::{Cluster, Flaw, Object},
};
use windlass_hub::store;
use windlass_plan::Objects;

use crate::{
    arguments::Apply,
    home::Home,
    output::{note, print},
    progress::{self, Goal},
    session::{Place, Session},
};

pub async fn run(place: Place, Apply { file, waiting }: Apply) -> Result<ExitCode> {
    let manifest = read(&file, &place)?;
    let session = Session::open(&place.home).await?;
    store(&session, &place.home, &manifest).await?;
    if !waiting.wait {
        return Ok(ExitCode::SUCCESS);
    }
    let goal = goal(&session.snapshot().await?.objects, &manifest);
    progress::wait(&session, Goal::Ready(goal), waiting.timeout).await
}

pub fn read(file: &Path, place: &Place) -> Result<Manifest> {
    let namespace = place.namespace.as_ref();
    Ok(match file.to_str() {
        Some("-") => Manifest::read("standard input", Ok(std::io::stdin()), namespace)?,
        _ => Manifest::read(&file.display().to_string(), File::open(file), namespace)?,
    })
}

/// The manifest's objects at their present generations.
pub fn goal(objects: &Objects, manifest: &Manifest) -> Vec<(Subject, Option<i64>)> {
    let subjects = manifest.entries.iter().map(|entry| entry.object.subject());
    subjects
        .map(|subject| (subject.clone(), objects.metadata(&subject).and_then(|metadata| metadata.generation)))
        .collect()
}

pub async fn store(session: &Session, home: &Home, manifest: &Manifest) -> Result<()> {
    let (objects, subnet) = (session.snapshot().await?.objects, home.site()?.and_then(|site| site.subnet));
    let mut flaws = Vec::new();
    for entry in &manifest.entries {
        match clash(&entry.object, &objects, manifest, subnet) {
            Some(flaw) => flaws.push((entry, flaw)),
            None => flaws.extend(rehearse(session, entry).await?.into_iter().map(|flaw| (entry, flaw))),
        }
    }
    manifest.check(flaws)?;

    // What is named goes before what names it, so that nothing in the same file is ever reported missing.
    let mut entries: Vec<_> = manifest.entries.iter().collect();
    entries.sort_by_key(|entry| entry.object.subject().kind);
    for entry in entries {
        let subject = entry.object.subject();
        let stored =
            patch(session, entry, false).await.map_err(plain).with_context(|| format!("cannot apply {subject}"))?;
        let written = |metadata: &kube::core::ObjectMeta| {
            (metadata.generation, metadata.labels.clone(), metadata.annotations.clone())
        };
        let outcome = match objects.metadata(&subject) {
            None => "created",
            Some(before) if written(before) == written(&stored.metadata) => "unchanged",
            Some(_) => "configured",
        };
        print(format_args!("{subject} {outcome}"));
        warn_of_missing(&entry.object, &objects, manifest);
    }
    Ok(())
}

async fn patch(session: &Session, entry: &Entry, dry_run: bool) -> kube::Result<DynamicObject> {
    let subject = entry.object.subject();
    // The file is what the user asks for now, so it wins over an earlier `kubectl scale`.
    let parameters = PatchParams { dry_run, ..PatchParams::apply("windlass").force().validation_strict() };
    store::api_of(&session.client, &subject)
        .patch(subject.key.name.as_str(), &parameters, &Patch::Apply(entry.written()))
        .await
}

fn is_in(manifest: &Manifest, subject: &Subject) -> bool {
    manifest.entries.iter().any(|entry| entry.object.subject() == *subject)
}

/// What is wrong with an object in the light of what the store holds.
fn clash(object: &Object, objects: &Objects, manifest: &Manifest, subnet: Option<ipnet::Ipv4Net>) -> Option<Flaw> {
    let going = |field: &str, subject: Subject| {
        let fix = format!("wait until it is gone: `windlass delete {subject} --wait`");
        objects
            .metadata(&subject)?
            .deletion_timestamp
            .as_ref()
            .map(|_| Flaw::new(field, format!("{subject} is being deleted"), fix))
    };
    going("metadata.name", object.subject()).or_else(|| match object {
        Object::Cluster(cluster) => subnet
            .and_then(|subnet| cluster.clash_with(subnet))
            .or_else(|| late_change(cluster, objects))
            .or_else(|| stray_pin(cluster, objects, manifest)),
        Object::NodePool(pool) => going("spec.cluster", pool.cluster_subject()),
        Object::Network(network) => objects
            .networks
            .values()
            .filter(|other| !is_in(manifest, &other.subject()))
            .find_map(|other| network.clash_with(other))
            .or_else(|| network.shrinkage(objects.claims.values())),
        _ => None,
    })
}

fn late_change(cluster: &Cluster, objects: &Objects) -> Option<Flaw> {
    let status = objects.clusters.get(&cluster.key())?.status.as_ref()?;
    let claim = status.api_address().and_then(|it| objects.claims.get(&Key::global(&Name::of_address(it))));
    cluster.late_changes(status, claim.map(|claim| &claim.spec.network.name)).into_iter().next()
}

/// A pinned address that its Network, as it is about to be, does not hold.
fn stray_pin(cluster: &Cluster, objects: &Objects, manifest: &Manifest) -> Option<Flaw> {
    let plane = &cluster.spec.control_plane;
    let (pinned, named) = (plane.address?, Subject::new(Kind::Network, None, &plane.api_network()?));
    let written = manifest.entries.iter().map(|entry| &entry.object).find(|object| object.subject() == named);
    let Object::Network(network) = written.cloned().or_else(|| objects.get(&named))? else { return None };
    let ranges = Vec::from_iter(network.spec.ranges.iter().map(ToString::to_string)).join(", ");
    let problem = format!("{pinned} is not an address of {named}");
    (!network.offers(pinned)).then(|| Flaw::new("spec.controlPlane.address", problem, format!("pin one in {ranges}")))
}

/// What the store would refuse.
async fn rehearse(session: &Session, entry: &Entry) -> Result<Vec<Flaw>> {
    const FIX: &str = "correct it; a field that cannot change needs a new object";
    let status = match patch(session, entry, true).await {
        Ok(_) => return Ok(Vec::new()),
        Err(kube::Error::Api(status)) if matches!(status.code, 400 | 404 | 413 | 422) => status,
        Err(error) => return Err(plain(error).context(format!("cannot apply {}", entry.object.subject()))),
    };
    if let (404, Some(namespace)) = (status.code, entry.object.subject().key.namespace) {
        let fix = format!("run `windlass kubectl --hub -- create namespace {namespace}`");
        return Ok(vec![Flaw::new("metadata.namespace", format!("{namespace} does not exist"), fix)]);
    }
    let causes = status.details.iter().flat_map(|details| &details.causes).filter(|cause| cause.field != "<nil>");
    // The store starts with the type of the value, as in `Invalid value: "array": cannot change`.
    let words = |message: &str| {
        message
            .strip_prefix("Invalid value: \"")
            .and_then(|rest| rest.split_once("\": "))
            .map_or(message, |it| it.1)
            .to_owned()
    };
    let flaws: Vec<_> = causes.map(|cause| Flaw::new(&cause.field, words(&cause.message), FIX)).collect();
    Ok(if flaws.is_empty() { vec![Flaw::new("", status.message, FIX)] } else { flaws })
}

/// Naming what does not exist yet is allowed, but it is often a slip.
fn warn_of_missing(object: &Object, objects: &Objects, manifest: &Manifest) {
    let named = match object {
        Object::Cluster(cluster) => {
            let for_services = cluster.spec.load_balancer.iter().flat_map(|it| &it.network);
            let networks = cluster.spec.control_plane.network.iter().chain(for_services);
            let networks = networks.map(|name| Subject::new(Kind::Network, None, name));
            networks.chain([Subject::new(Kind::Release, None, &cluster.spec.release)]).collect()
        }
        Object::NodePool(pool) => vec![pool.cluster_subject()],
        _ => Vec::new(),
    };
    for named in named.iter().filter(|named| objects.metadata(named).is_none() && !is_in(manifest, named)) {
        note(format_args!("warning: {} waits for {named}, which does not exist", object.subject()));
    }
}
