//! `delete`: asks the store, and the hub does the rest.

mod guards;

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Result, bail};
use kube::api::{DeleteParams, Patch, Preconditions};
use serde_json::json;
use windlass_api::objects::Object;
use windlass_api::{ABANDON, Kind, Name, Reference, Subject};
use windlass_client::kubernetes::{api_error, has_status};
use windlass_client::store;
use windlass_explain::Goal;
use windlass_plan::Objects;

use crate::arguments::{KINDS, Waiting, kind_and_name};
use crate::manifest;
use crate::session::{Scope, Session};
use crate::ui::{note, print, refuse};

#[derive(clap::Args)]
#[command(
    override_usage = "windlass delete [OPTIONS] <KIND> <NAME>...\n       windlass delete [OPTIONS] -f <FILE>"
)]
pub struct Arguments {
    #[arg(value_parser = kind_and_name, required_unless_present = "file", help = KINDS)]
    kind: Option<(Kind, Option<Name>)>,
    #[arg(value_name = "NAME")]
    names: Vec<Name>,
    /// Delete the objects in this manifest
    #[arg(short = 'f', long = "filename", conflicts_with = "kind")]
    file: Option<PathBuf>,
    /// Do not wait for hosts that do not answer; each is wiped if it returns
    #[arg(long)]
    abandon: bool,
    #[command(flatten)]
    waiting: Waiting,
}

pub async fn run(scope: Scope, arguments: Arguments) -> Result<ExitCode> {
    let mut subjects = Vec::new();
    if let Some(file) = &arguments.file {
        subjects.extend(manifest::subjects(&manifest::read(file, &scope)?));
    } else if let Some((kind, first)) = &arguments.kind {
        let names = first.iter().chain(&arguments.names);
        subjects.extend(names.map(|name| scope.subject(*kind, name)));
    }
    if subjects.is_empty() {
        refuse!("name what to delete, as in `windlass delete cluster demo`");
    }
    // All are looked up first, so that a slip in one name deletes nothing.
    let session = scope.open().await?;
    let mut all = Vec::new();
    for subject in subjects {
        let uid = session.get(&subject).await?.metadata.uid;
        let Subject { kind, key } = subject;
        all.push(Reference {
            kind,
            namespace: key.namespace,
            name: key.name,
            uid: uid.unwrap_or_default().parse()?,
        });
    }
    let objects = session.snapshot().await?.objects;
    for object in &all {
        if let Some(reason) = guards::reason_to_keep(&objects, object, &all, arguments.abandon) {
            refuse!("{reason}");
        }
    }
    // The store cannot count a quorum, so it keeps a joined host with any replica unless told that this has been done.
    let is_joined = |object: &Reference| {
        let host = objects.hosts.with_uid(object.uid.into());
        host.is_some_and(|host| host.spec.provider.is_joined())
    };
    for object in all.iter().filter(|object| !is_joined(object)) {
        delete(&session, &objects, object, true).await?;
    }
    for object in &all {
        if arguments.abandon || is_joined(object) {
            abandon(&session, object).await?;
        }
        delete(&session, &objects, object, false).await?;
        print(format!("{} is being deleted", object.subject()));
    }
    if arguments.abandon && objects.hosts.values().any(|host| host.vm_id().is_some()) {
        note(
            "A VM that vCenter does not destroy is left running, and its address is freed. Power it off yourself.",
        );
    }
    session
        .wait_if_asked(Goal::Gone(all), arguments.waiting)
        .await
}

async fn abandon(session: &Session, object: &Reference) -> Result<()> {
    let metadata = json!({"uid": object.uid, "annotations": {ABANDON: "true"}});
    let change = Patch::Merge(json!({"metadata": metadata}));
    let api = store::api_of(&session.client, &object.subject());
    let name = object.name.as_str();
    unless_gone(api.patch(name, &Default::default(), &change).await)
}

async fn delete(
    session: &Session,
    objects: &Objects,
    object: &Reference,
    dry_run: bool,
) -> Result<()> {
    let subject = object.subject();
    let mut parameters = DeleteParams::default().preconditions(Preconditions {
        uid: Some(object.uid.to_string()),
        resource_version: None,
    });
    parameters.dry_run = dry_run;
    let is_protected = match objects.get(&subject) {
        Some(Object::Cluster(cluster)) => {
            let by_default = !cluster.spec.control_plane.hosts.is_sandbox();
            cluster.spec.deletion_protection.unwrap_or(by_default)
        }
        Some(Object::NodePool(pool)) => pool.is_protected(),
        _ => false,
    };
    let api = store::api_of(&session.client, &subject);
    match api.delete(object.name.as_str(), &parameters).await {
        Err(error) if is_protected && is_denied_by_policy(&error) => bail!(
            "{subject} is protected from deletion; first apply it with `deletionProtection: false` in its spec"
        ),
        outcome => unless_gone(outcome),
    }
}

/// RBAC answers with the same status, but only an admission policy gives a cause.
fn is_denied_by_policy(error: &kube::Error) -> bool {
    let kube::Error::Api(status) = error else {
        return false;
    };
    let mut causes = status.details.iter().flat_map(|details| &details.causes);
    status.code == 403 && causes.next().is_some()
}

/// A pool may already have gone with its cluster.
fn unless_gone<T>(outcome: kube::Result<T>) -> Result<()> {
    match outcome {
        Err(error) if !has_status(&error, 404) => Err(api_error(error).into()),
        _ => Ok(()),
    }
}
