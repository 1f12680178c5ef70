//! `delete`: asks the store, and the hub does the rest.

use std::process::ExitCode;

use anyhow::{Result, bail};
use kube::api::{DeleteParams, Patch, Preconditions};
use serde_json::json;
use windlass_agent::client::{has_status, plain};
use windlass_api::{
    ABANDON, Meta, Reference, Subject,
    objects::{Machine, Object, Provider, Role, SANDBOX_API, SANDBOX_HOSTS},
};
use windlass_hub::store;
use windlass_plan::Objects;

use super::apply;
use crate::{
    arguments::Delete,
    output::{BadInput, print},
    progress::{self, Goal},
    session::{Place, Session},
};

pub async fn run(place: Place, Delete { kind, names, file, abandon, waiting }: Delete) -> Result<ExitCode> {
    let subjects: Vec<Subject> = match (&file, kind) {
        (Some(file), _) => apply::read(file, &place)?.entries.iter().map(|entry| entry.object.subject()).collect(),
        (None, Some((kind, name))) => name.iter().chain(&names).map(|name| place.subject(kind, name)).collect(),
        (None, None) => Vec::new(),
    };
    if subjects.is_empty() {
        bail!(BadInput("name what to delete, as in `windlass delete cluster demo`".into()));
    }
    // All are looked up first, so that a slip in one name deletes nothing.
    let session = Session::open(&place.home).await?;
    let mut doomed = Vec::new();
    for subject in subjects {
        let uid = session.get(&subject).await?.metadata.uid.unwrap_or_default().parse()?;
        doomed.push(Reference { kind: subject.kind, namespace: subject.key.namespace, name: subject.key.name, uid });
    }
    let objects = session.snapshot().await?.objects;
    if let Some(reason) = doomed.iter().find_map(|object| reason_to_keep(&objects, object, abandon)) {
        bail!(BadInput(reason));
    }
    for object in &doomed {
        delete(&session, object, true).await?;
    }
    for object in &doomed {
        if abandon {
            let note = Patch::Merge(json!({"metadata": {"uid": object.uid, "annotations": {ABANDON: "true"}}}));
            let api = store::api_of(&session.client, &object.subject());
            unless_gone(api.patch(object.name.as_str(), &Default::default(), &note).await)?;
        }
        delete(&session, object, false).await?;
        print(format_args!("{} is being deleted", object.subject()));
    }
    if waiting.wait {
        progress::wait(&session, Goal::Gone(doomed), waiting.timeout).await
    } else {
        Ok(ExitCode::SUCCESS)
    }
}

/// A pool may already have gone with its cluster.
fn unless_gone<T>(outcome: kube::Result<T>) -> Result<()> {
    outcome.map(drop).or_else(|error| if has_status(&error, 404) { Ok(()) } else { Err(plain(error)) })
}

async fn delete(session: &Session, object: &Reference, dry_run: bool) -> Result<()> {
    let preconditions = Some(Preconditions { uid: Some(object.uid.to_string()), resource_version: None });
    let (subject, parameters) = (object.subject(), DeleteParams { dry_run, preconditions, ..DeleteParams::default() });
    match store::api_of(&session.client, &subject).delete(object.name.as_str(), &parameters).await {
        Err(kube::Error::Api(status)) if status.message.contains("deletionProtection") => {
            bail!("{subject} is protected from deletion; first apply it with `deletionProtection: false` in its spec")
        }
        outcome => unless_gone(outcome),
    }
}

/// A delete cannot be taken back, so one that could never finish by itself is not begun.
fn reason_to_keep(objects: &Objects, doomed: &Reference, abandon: bool) -> Option<String> {
    let subject = doomed.subject();
    let holds_data = |machine: &Machine| {
        let cluster = objects.clusters.get(&machine.spec.cluster.subject().key)?;
        let is_founded = cluster.status.as_ref()?.founded && !cluster.is_deleting();
        (machine.spec.role == Role::ControlPlane && is_founded).then(|| {
            format!("{subject} holds the only copy of the data of {}; delete the cluster instead", cluster.subject())
        })
    };
    match objects.get(&subject)? {
        Object::Machine(machine) => holds_data(&machine),
        Object::Host(host) => {
            let reason = host
                .spec
                .bindings
                .iter()
                .find_map(|it| holds_data(objects.machines.get(&it.machine.subject().key)?))?;
            match host.spec.provider {
                Provider::Joined => {
                    (!abandon).then(|| format!("{reason}, or add --abandon to revoke the host and lose that data"))
                }
                _ => Some(reason),
            }
        }
        Object::AddressClaim(claim) => {
            Some(format!("{subject} goes when {} does; delete that", claim.spec.owner.subject()))
        }
        Object::Network(_) if [SANDBOX_HOSTS, SANDBOX_API].contains(&doomed.name.as_str()) => {
            Some(format!("{subject} is built in, and sandboxes need it"))
        }
        _ => None,
    }
}
