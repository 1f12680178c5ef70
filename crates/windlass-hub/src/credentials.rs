//! The Secrets that users give the hub, for vCenter and for S3.

use std::collections::BTreeSet;
use std::convert::Infallible;
use std::time::Duration;

use anyhow::{Context, Result};
use k8s_openapi::api::core::v1::Secret;
use kube::Api;
use kube::api::{ListParams, Patch};
use serde_json::json;
use windlass_agent::client::{has_status, plain};
use windlass_api::{Key, Meta, Name};
use windlass_plan::World;

use crate::Hub;
use crate::watch::key_of;

/// On a Secret without which a VM or a backup could not be removed. Deleting its namespace leaves it until then.
pub(crate) const IN_USE: &str = "windlass.dev/in-use";

pub(crate) struct UsersSecret(pub Secret);

impl UsersSecret {
    pub async fn read(hub: &Hub, namespace: &str, name: &Name) -> Result<Self> {
        let secret = Api::namespaced(hub.client.clone(), namespace)
            .get_opt(name.as_str())
            .await
            .map_err(plain)?;
        secret
            .map(Self)
            .with_context(|| format!("it does not exist in the namespace {namespace}"))
    }

    /// A value, without the end of line that a file has given it.
    pub fn line(&self, key: &str) -> Result<&str> {
        let text = self
            .0
            .data
            .as_ref()
            .and_then(|data| str::from_utf8(&data.get(key)?.0).ok());
        let text = text
            .map(|text| text.trim_end_matches(['\r', '\n']))
            .filter(|text| !text.is_empty());
        text.filter(|text| !text.contains(char::is_control))
            .with_context(|| format!("it has no line of text as `{key}`"))
    }
}

fn in_use(world: &World) -> BTreeSet<Key> {
    let made = world
        .objects
        .hosts
        .values()
        .filter(|host| host.status.as_ref().is_some_and(|it| it.vm.is_some()));
    let of_vms = made.filter_map(|host| {
        Some(
            host.spec
                .bindings
                .first()?
                .machine
                .subject()
                .key
                .sibling(&host.spec.vm.as_ref()?.source.credentials),
        )
    });
    let stored = world
        .objects
        .backups
        .values()
        .filter(|backup| backup.file().is_some());
    of_vms
        .chain(
            stored.filter_map(|it| Some(it.key().sibling(it.destination()?.credentials.as_ref()?))),
        )
        .collect()
}

/// Keeps [`IN_USE`] on exactly the Secrets that are.
pub(crate) async fn keep_marked(hub: &Hub) -> Infallible {
    let (mut changes, mut marked) = (hub.state.changes(), None);
    loop {
        let needed = in_use(&changes.borrow_and_update().world);
        if marked.as_ref() != Some(&needed) {
            marked = mark(hub, &needed)
                .await
                .inspect_err(|error| tracing::warn!("{error:#}"))
                .ok()
                .map(|()| needed);
        }
        tokio::time::sleep(Duration::from_secs(if marked.is_some() { 1 } else { 15 })).await;
        if marked.is_some() {
            let _ = changes.changed().await;
        }
    }
}

async fn mark(hub: &Hub, needed: &BTreeSet<Key>) -> Result<()> {
    let all = Api::<Secret>::all(hub.client.clone())
        .list_metadata(&ListParams::default().labels(IN_USE))
        .await?;
    for key in needed.symmetric_difference(
        &all.iter()
            .filter_map(|secret| key_of(&secret.metadata))
            .collect(),
    ) {
        let label = Patch::Merge(
            json!({"metadata": {"labels": {IN_USE: needed.contains(key).then_some("true")}}}),
        );
        let secrets = Api::<Secret>::namespaced(hub.client.clone(), key.namespace_or_default());
        match secrets
            .patch_metadata(key.name.as_str(), &Default::default(), &label)
            .await
        {
            Err(error) if !has_status(&error, 404) => {
                return Err(plain(error).context("cannot mark a Secret as in use"));
            }
            _ => {}
        }
    }
    Ok(())
}
