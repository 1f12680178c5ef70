//! `delete`: asks the store, and the hub does the rest.

use std::process::ExitCode;

use anyhow::{Result, bail};
use kube::api::{DeleteParams, Preconditions};
use windlass_agent::client::{has_status, plain};
use windlass_api::{Reference, Subject};
use windlass_hub::store;

use super::apply;
use crate::{
    arguments::Delete,
    output::{BadInput, print},
    progress::{self, Goal},
    session::{Place, Session},
};

pub async fn run(place: Place, Delete { kind, names, file, waiting }: Delete) -> Result<ExitCode> {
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
    for object in &doomed {
        let this_one = DeleteParams::default()
            .preconditions(Preconditions { uid: Some(object.uid.to_string()), resource_version: None });
        match store::api_of(&session.client, &object.subject()).delete(object.name.as_str(), &this_one).await {
            // A pool may already have gone with its cluster.
            Err(error) if !has_status(&error, 404) => return Err(plain(error)),
            _ => print(format_args!("{} is being deleted", object.subject())),
        }
    }
    if waiting.wait {
        progress::wait(&session, Goal::Gone(doomed), waiting.timeout).await
    } else {
        Ok(ExitCode::SUCCESS)
    }
}
