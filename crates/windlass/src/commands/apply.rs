//! `apply`: every object is checked, by Windlass and by the store, before any is written.

use std::fs::File;
use std::io::IsTerminal;
use std::path::Path;
use std::process::ExitCode;

use anyhow::{Context, Result};
use kube::api::{DynamicObject, Patch, PatchParams};
use windlass_agent::client::plain;
use windlass_api::manifest::{Entry, Manifest};
use windlass_api::objects::{Flaw, Object};
use windlass_api::{Kind, Subject};
use windlass_hub::store;
use windlass_plan::{Code, Objects, World};

use super::plan;
use crate::arguments::Apply;
use crate::home::Home;
use crate::output::{confirm, note, print};
use crate::progress::{
    Goal, {self},
};
use crate::session::{Place, Session};

pub async fn run(place: Place, Apply { file, yes, waiting }: Apply) -> Result<ExitCode> {
    let manifest = read(&file, &place)?;
    let session = place.open().await?;
    let rehearsed = check(&session, &place.home, &manifest).await?;
    if !yes && std::io::stdin().is_terminal() && !is_agreed(&session, &rehearsed).await {
        note("Nothing was changed.");
        return Ok(ExitCode::FAILURE);
    }
    store(&session, &manifest).await?;
    if !waiting.wait {
        return Ok(ExitCode::SUCCESS);
    }
    let goal = goal(&session.snapshot().await?.objects, &manifest);
    progress::wait(&session, Goal::Ready(goal), waiting.timeout).await
}

/// Shows what would follow from the objects, and asks if that disrupts anything or cannot be told.
async fn is_agreed(session: &Session, objects: &[DynamicObject]) -> bool {
    let is_harmless = match plan::ask(session, objects).await {
        Ok(forecast) => {
            note(plan::draw(&forecast));
            forecast.complete
                && forecast
                    .findings
                    .iter()
                    .all(|it| it.code != Code::Draining.as_str())
                && !forecast
                    .steps
                    .iter()
                    .any(|step| step.action.disrupts() && !step.under_way)
        }
        Err(error) => {
            note(format_args!("What this would do cannot be told: {error:#}"));
            false
        }
    };
    is_harmless || confirm("Go on?") == Some(true)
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
        .map(|subject| {
            (
                subject.clone(),
                objects
                    .metadata(&subject)
                    .and_then(|metadata| metadata.generation),
            )
        })
        .collect()
}

/// Refuses a manifest with any flaw. Otherwise it returns its objects as the store would hold them.
pub async fn check(
    session: &Session,
    home: &Home,
    manifest: &Manifest,
) -> Result<Vec<DynamicObject>> {
    let mut world = World::new(
        home.site()?.and_then(|site| site.subnet),
        windlass_api::Architecture::NATIVE,
    );
    let stored = session.snapshot().await?.objects;
    let subjects = windlass_api::Kind::ALL
        .into_iter()
        .flat_map(|kind| stored.subjects(kind));
    subjects
        .filter_map(|subject| stored.get(&subject))
        .for_each(|object| world.put(object));
    world.edits.extend(
        manifest
            .entries
            .iter()
            .map(|entry| (entry.object.subject(), Ok(entry.object.clone()))),
    );
    let (mut rehearsed, mut flaws) = (Vec::new(), Vec::new());
    for entry in &manifest.entries {
        let old = world.objects.get(&entry.object.subject());
        match windlass_plan::admit(old.as_ref(), &entry.object, &world)
            .into_iter()
            .next()
        {
            Some(refusal) => flaws.push((entry, refusal.flaw)),
            None => match rehearse(session, entry).await? {
                Ok(object) => rehearsed.push(object),
                Err(refusals) => flaws.extend(refusals.into_iter().map(|flaw| (entry, flaw))),
            },
        }
    }
    manifest.check(flaws)?;
    Ok(rehearsed)
}

/// Writes a manifest that has passed [`check`].
pub async fn store(session: &Session, manifest: &Manifest) -> Result<()> {
    let objects = session.snapshot().await?.objects;
    // What is named goes before what names it, so that nothing in the same file is ever reported missing.
    let mut entries: Vec<_> = manifest.entries.iter().collect();
    entries.sort_by_key(|entry| entry.object.subject().kind);
    for (done, entry) in entries.iter().enumerate() {
        let subject = entry.object.subject();
        // A quota can have room for each object, and not for all.
        let failure = || {
            format!(
                "{done} of {} objects were applied, and then {subject} was refused",
                entries.len()
            )
        };
        let stored = patch(session, entry, false)
            .await
            .map_err(plain)
            .with_context(failure)?;
        let written = |metadata: &kube::core::ObjectMeta| {
            (
                metadata.generation,
                metadata.labels.clone(),
                metadata.annotations.clone(),
            )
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
    let parameters = PatchParams {
        dry_run,
        ..PatchParams::apply("windlass").force().validation_strict()
    };
    store::api_of(&session.client, &subject)
        .patch(
            subject.key.name.as_str(),
            &parameters,
            &Patch::Apply(entry.written()),
        )
        .await
}

/// What the store would hold, or what it would refuse.
async fn rehearse(session: &Session, entry: &Entry) -> Result<Result<DynamicObject, Vec<Flaw>>> {
    const FIX: &str = "correct it; a field that cannot change needs a new object";
    let status = match patch(session, entry, true).await {
        Ok(object) => return Ok(Ok(object)),
        Err(kube::Error::Api(status)) if matches!(status.code, 400 | 404 | 413 | 422) => status,
        Err(error) => {
            return Err(plain(error).context(format!("cannot apply {}", entry.object.subject())));
        }
    };
    if let (404, Some(namespace)) = (status.code, entry.object.subject().key.namespace) {
        let fix = format!("run `windlass kubectl --hub -- create namespace {namespace}`");
        return Ok(Err(vec![Flaw::new(
            "metadata.namespace",
            format!("{namespace} does not exist"),
            fix,
        )]));
    }
    let causes = status
        .details
        .iter()
        .flat_map(|details| &details.causes)
        .filter(|cause| cause.field != "<nil>");
    // The store starts with the type of the value, as in `Invalid value: "array": cannot change`.
    let words = |message: &str| {
        message
            .strip_prefix("Invalid value: \"")
            .and_then(|rest| rest.split_once("\": "))
            .map_or(message, |it| it.1)
            .to_owned()
    };
    let flaws: Vec<_> = causes
        .map(|cause| Flaw::new(&cause.field, words(&cause.message), FIX))
        .collect();
    Ok(Err(if flaws.is_empty() {
        vec![Flaw::new("", status.message, FIX)]
    } else {
        flaws
    }))
}

/// Naming what does not exist yet is allowed, but it is often a slip.
fn warn_of_missing(object: &Object, objects: &Objects, manifest: &Manifest) {
    let named = match object {
        Object::Cluster(cluster) => {
            let for_services = cluster.spec.load_balancer.iter().flat_map(|it| &it.network);
            let networks = cluster
                .spec
                .control_plane
                .network
                .iter()
                .chain(for_services);
            let networks = networks.map(|name| Subject::new(Kind::Network, None, name));
            networks
                .chain([Subject::new(Kind::Release, None, &cluster.spec.release)])
                .collect()
        }
        Object::NodePool(pool) => {
            let pinned = pool
                .spec
                .release
                .iter()
                .map(|name| Subject::new(Kind::Release, None, name));
            pinned.chain([pool.cluster_subject()]).collect()
        }
        Object::Addon(addon) => vec![addon.cluster_subject()],
        Object::NodePolicy(policy) => vec![policy.pool_subject()],
        _ => Vec::new(),
    };
    let is_in_manifest = |named: &Subject| {
        manifest
            .entries
            .iter()
            .any(|entry| entry.object.subject() == *named)
    };
    for named in named
        .iter()
        .filter(|named| objects.metadata(named).is_none() && !is_in_manifest(named))
    {
        note(format_args!(
            "warning: {} waits for {named}, which does not exist",
            object.subject()
        ));
    }
}
