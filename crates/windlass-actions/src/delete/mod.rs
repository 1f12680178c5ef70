//! Deleting objects. It asks the store, and the hub does the rest.

mod guards;

use anyhow::{Result, bail};
use futures::future::try_join_all;
use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use kube::api::{DeleteParams, Patch, Preconditions};
use serde_json::json;
use windlass_api::objects::Object;
use windlass_api::{ABANDON, Reference};
use windlass_client::store::{self, unless_gone};
use windlass_plan::Objects;

use crate::connection::Connection;
use crate::{batches, refuse};

/// Fails unless all of these can be deleted together. `objects` is what the user sees of the store, and `checked` hears
/// of each.
pub async fn check(
    connection: &Connection,
    objects: &Objects,
    all: &[Reference],
    abandon: bool,
    checked: impl Fn(),
) -> Result<()> {
    for object in all {
        if let Some(reason) = guards::reason_to_keep(objects, object, all, abandon) {
            refuse!("{reason}");
        }
    }
    for some in batches(all) {
        let mut dry_runs = Vec::new();
        for object in some {
            checked();
            if !is_joined(objects, object) {
                dry_runs.push(ask_store(connection, objects, object, true));
            }
        }
        try_join_all(dry_runs).await?;
    }
    Ok(())
}

/// Deletes an object that has passed [`check`].
pub async fn delete(
    connection: &Connection,
    objects: &Objects,
    object: &Reference,
    abandon: bool,
) -> Result<()> {
    if abandon || is_joined(objects, object) {
        mark_abandoned(connection, object).await?;
    }
    ask_store(connection, objects, object, false).await
}

/// The object as the store would hold it after [`delete`], for a forecast.
pub fn as_deleted(objects: &Objects, mut object: Object, abandon: bool) -> Object {
    let is_abandoned = abandon || is_joined(objects, &object.reference());
    let metadata = object.metadata_mut();
    metadata.deletion_timestamp = Some(Time(Timestamp::now()));
    if is_abandoned {
        let annotations = metadata.annotations.get_or_insert_default();
        annotations.insert(ABANDON.into(), "true".into());
    }
    object
}

/// The store cannot count a quorum, so it keeps a joined host with any replica unless told that this has been done.
fn is_joined(objects: &Objects, object: &Reference) -> bool {
    let host = objects.hosts.with_uid(object.uid.into());
    host.is_some_and(|host| host.spec.provider.is_joined())
}

async fn mark_abandoned(connection: &Connection, object: &Reference) -> Result<()> {
    let metadata = json!({"uid": object.uid, "annotations": {ABANDON: "true"}});
    let change = Patch::Merge(json!({"metadata": metadata}));
    let api = store::api_of(&connection.client, &object.subject());
    let name = object.name.as_str();
    Ok(unless_gone(
        api.patch(name, &Default::default(), &change).await,
    )?)
}

async fn ask_store(
    connection: &Connection,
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
    let is_being_adopted = matches!(objects.get(&subject), Some(Object::Cluster(cluster)) if cluster.unfinished_adoption().is_some());
    let is_protected = match objects.get(&subject) {
        Some(Object::Cluster(cluster)) => {
            let by_default = !cluster.spec.control_plane.hosts.is_sandbox();
            cluster.spec.deletion_protection.unwrap_or(by_default)
        }
        Some(Object::NodePool(pool)) => pool.is_protected(),
        _ => false,
    };
    let api = store::api_of(&connection.client, &subject);
    match api.delete(object.name.as_str(), &parameters).await {
        Err(error) if is_being_adopted && is_denied_by_policy(&error) => {
            bail!("{subject} is being adopted; first run `windlass adopt` with --finish or --undo")
        }
        Err(error) if is_protected && is_denied_by_policy(&error) => bail!(
            "{subject} is protected from deletion; first apply it with `deletionProtection: false` in its spec"
        ),
        // A pool may already have gone with its cluster.
        outcome => Ok(unless_gone(outcome)?),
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
