//! A user's manifest. Every object is checked, by Windlass and by the store, before any is written.

use anyhow::{Context, Result};
use futures::future::try_join_all;
use ipnet::Ipv4Net;
use kube::api::{DynamicObject, ObjectMeta, Patch, PatchParams};
use windlass_api::manifest::{Entry, Manifest};
use windlass_api::{Architecture, Flaw, Subject};
use windlass_client::kubernetes::api_error;
use windlass_client::store;
use windlass_plan::{Objects, World};

use crate::batches;
use crate::connection::Connection;
use crate::edit::{self, Original};

/// What a manifest is meant to do.
#[derive(Clone)]
pub enum Intent {
    /// To create or change its objects.
    Apply,
    /// To create them. One that exists is refused.
    Create,
    /// To take the place of one object, unless someone has changed that meanwhile.
    Replace(Original),
}

/// Refuses a manifest with any flaw. Otherwise it returns its objects as the store would hold them. `stored` is what the
/// user sees of the store, and `subnet` is that of the hub's sandboxes. `checked` hears of each object.
pub async fn check(
    connection: &Connection,
    stored: &Objects,
    subnet: Option<Ipv4Net>,
    manifest: &Manifest,
    intent: &Intent,
    checked: impl Fn(),
) -> Result<Vec<DynamicObject>> {
    let mut world = World::new(subnet, Architecture::NATIVE);
    for object in stored.all() {
        world.put(object);
    }
    for Entry { object, .. } in &manifest.entries {
        world.edits.insert(object.subject(), Ok(object.clone()));
    }
    let mut accepted = Vec::new();
    let mut flaws = Vec::new();
    for some in batches(&manifest.entries) {
        let mut checks = Vec::new();
        for entry in some {
            checks.push(check_one(connection, &world, entry, intent));
        }
        for (entry, outcome) in some.iter().zip(try_join_all(checks).await?) {
            checked();
            match outcome {
                Ok(object) => accepted.push(object),
                Err(refusals) => flaws.extend(refusals.into_iter().map(|flaw| (entry, flaw))),
            }
        }
    }
    manifest.check(flaws)?;
    Ok(accepted)
}

/// The inner result is the object as the store would hold it, or why it is refused.
async fn check_one(
    connection: &Connection,
    world: &World,
    entry: &Entry,
    intent: &Intent,
) -> Result<Result<DynamicObject, Vec<Flaw>>> {
    let subject = entry.object.subject();
    if let Some(flaw) = misfit(connection, &subject, intent).await? {
        return Ok(Err(vec![flaw]));
    }
    let old = world.objects.get(&subject);
    if let Some(refusal) = windlass_plan::admit(old.as_ref(), &entry.object, world).first() {
        return Ok(Err(vec![refusal.flaw.clone()]));
    }
    match write(connection, entry, intent, true).await? {
        Ok(object) => Ok(Ok(object)),
        Err(error) => flaws_in(error, &subject).map(Err),
    }
}

/// Writes a manifest that has passed [`check`], and tells `written` of each object with its new metadata.
pub async fn apply(
    connection: &Connection,
    manifest: &Manifest,
    intent: &Intent,
    mut written: impl FnMut(&Entry, ObjectMeta),
) -> Result<()> {
    // What is named goes before what names it, so that nothing in the same file is ever reported missing.
    let mut entries: Vec<_> = manifest.entries.iter().collect();
    entries.sort_by_key(|entry| entry.object.subject().kind);
    let all = entries.len();
    let mut done = 0;
    let kinds =
        entries.chunk_by(|one, other| one.object.subject().kind == other.object.subject().kind);
    for some in Vec::from_iter(kinds.flat_map(batches)) {
        let mut writes = Vec::new();
        for entry in some {
            writes.push(write(connection, entry, intent, false));
        }
        let mut refused = None;
        for (entry, answer) in some.iter().zip(try_join_all(writes).await?) {
            match answer {
                Ok(stored) => {
                    done += 1;
                    written(entry, stored.metadata);
                }
                Err(error) => refused = refused.or(Some((entry.object.subject(), error))),
            }
        }
        // A quota can have room for each object, and not for all.
        if let Some((subject, error)) = refused {
            let failure =
                format!("{done} of {all} objects were applied, and then {subject} was refused");
            return Err(api_error(error)).context(failure);
        }
    }
    Ok(())
}

/// Why that object is not one that a manifest with this intent may write.
async fn misfit(
    connection: &Connection,
    subject: &Subject,
    intent: &Intent,
) -> Result<Option<Flaw>> {
    let flaw = |problem, fix| Flaw::new("metadata.name", problem, fix);
    Ok(match intent {
        Intent::Apply => None,
        Intent::Create => {
            let api = store::api_of(&connection.client, subject);
            let present = api.get_metadata_opt(subject.key.name.as_str()).await;
            let present = present.map_err(api_error)?;
            present.map(|_| flaw(format!("{subject} already exists"), "choose another name"))
        }
        Intent::Replace(original) => (original.subject != *subject).then(|| {
            let problem = format!("this is an edit of {} alone", original.subject);
            flaw(problem, "keep its kind and name, and add no other object")
        }),
    })
}

/// The inner result is the store's answer to the write.
async fn write(
    connection: &Connection,
    entry: &Entry,
    intent: &Intent,
    dry_run: bool,
) -> Result<kube::Result<DynamicObject>> {
    if let Intent::Replace(original) = intent {
        return edit::replace(connection, original, entry.written(), dry_run).await;
    }
    let subject = entry.object.subject();
    // The file is what the user asks for now, so it wins over an earlier `kubectl scale`.
    let mut parameters = PatchParams::apply("windlass").force().validation_strict();
    parameters.dry_run = dry_run;
    let api = store::api_of(&connection.client, &subject);
    let name = subject.key.name.as_str();
    let patch = Patch::Apply(entry.written());
    Ok(api.patch(name, &parameters, &patch).await)
}

/// The fields for which the store has refused an object. Any other error is passed on.
fn flaws_in(error: kube::Error, subject: &Subject) -> Result<Vec<Flaw>> {
    const FIX: &str = "correct it; a field that cannot change needs a new object";
    let status = match error {
        kube::Error::Api(status) if matches!(status.code, 400 | 404 | 413 | 422) => status,
        error => return Err(api_error(error)).context(format!("cannot apply {subject}")),
    };
    if let (404, Some(namespace)) = (status.code, &subject.key.namespace) {
        let problem = format!("{namespace} does not exist");
        let fix = format!("run `windlass kubectl --hub -- create namespace {namespace}`");
        return Ok(vec![Flaw::new("metadata.namespace", problem, fix)]);
    }
    let mut flaws = Vec::new();
    for cause in status.details.iter().flat_map(|details| &details.causes) {
        // The store starts with the type of the value, as in `Invalid value: "array": cannot change`.
        let typed = cause.message.strip_prefix("Invalid value: \"");
        let parts = typed.and_then(|rest| rest.split_once("\": "));
        let problem = parts.map_or(cause.message.as_str(), |(_, problem)| problem);
        if cause.field != "<nil>" {
            flaws.push(Flaw::new(&cause.field, problem, FIX));
        }
    }
    if flaws.is_empty() {
        flaws.push(Flaw::new("", status.message, FIX));
    }
    Ok(flaws)
}
