//! The certificate authorities of the hub and of each cluster. They live in the store, as Secrets.

use anyhow::{Context, Result};
use k8s_openapi::ByteString;
use k8s_openapi::api::core::v1::Secret;
use kube::{Api, Client};
use serde::Serialize;
use serde::de::DeserializeOwned;
use windlass_api::protocol::{ClusterKeys, Identity};
use windlass_api::{Key, Name, Reference, SYSTEM_NAMESPACE, Uid};
use windlass_system::{files, keys};

use crate::Hub;
use crate::setup::{named, unless_present};

/// On the Secret with a cluster's keys: that cluster's UID.
pub(crate) const LABEL: &str = "windlass.dev/keys-of";
const FIELD: &str = "keys.json";

fn secret(name: &str, keys: &impl Serialize) -> Result<Secret> {
    Ok(Secret {
        metadata: named(name),
        type_: Some("windlass.dev/keys".into()),
        immutable: Some(true),
        data: Some([(FIELD.into(), ByteString(files::encode(keys)?))].into()),
        ..Secret::default()
    })
}

async fn open<T: DeserializeOwned>(secrets: &Api<Secret>, name: &str) -> Result<T> {
    let data = secrets.get(name).await?.data.unwrap_or_default();
    files::decode(
        &data
            .get(FIELD)
            .with_context(|| format!("the Secret {name} has no {FIELD}"))?
            .0,
    )
}

fn secrets(client: &Client, namespace: Option<&Name>) -> Api<Secret> {
    Api::namespaced(
        client.clone(),
        namespace.map_or(SYSTEM_NAMESPACE, Name::as_str),
    )
}

/// The authority that agents pin. It is made on first use.
pub(crate) async fn of_hub(client: &Client) -> Result<Identity> {
    once(
        client,
        "hub-authority",
        &keys::new_authority("windlass hub")?,
    )
    .await
}

/// The key of the backups for which no user has given one. It is made on first use.
pub async fn backup_key(client: &Client) -> Result<windlass_backup::Key> {
    let text: String = once(
        client,
        "backup-key",
        &windlass_backup::Key::generate().text(),
    )
    .await?;
    windlass_backup::Key::find_in(&text).context("the Secret backup-key holds no key")
}

/// Stores `fresh` unless there is a Secret of that name, and returns what that then holds.
async fn once<T: Serialize + DeserializeOwned>(
    client: &Client,
    name: &str,
    fresh: &T,
) -> Result<T> {
    let secrets = secrets(client, None);
    unless_present(
        secrets
            .create(&Default::default(), &secret(name, fresh)?)
            .await,
    )?;
    open(&secrets, name).await
}

pub(crate) async fn store(client: &Client, cluster: &Reference, keys: &ClusterKeys) -> Result<()> {
    let mut secret = secret(
        &format!("{}-keys-{}", cluster.name, cluster.uid.short()),
        keys,
    )?;
    secret.metadata.labels = Some([(LABEL.into(), cluster.uid.to_string())].into());
    Ok(secrets(client, cluster.namespace.as_ref())
        .create(&Default::default(), &secret)
        .await
        .map(drop)?)
}

pub(crate) async fn delete(client: &Client, place: &Key) -> Result<()> {
    // The store refuses to delete keys that lack this mark.
    let mark = kube::api::Patch::Merge(
        serde_json::json!({"metadata": {"annotations": {windlass_api::ABANDON: "true"}}}),
    );
    let (secrets, name) = (
        secrets(client, place.namespace.as_ref()),
        place.name.as_str(),
    );
    secrets
        .patch_metadata(name, &Default::default(), &mark)
        .await?;
    Ok(secrets.delete(name, &Default::default()).await.map(drop)?)
}

/// Read from the store each time, so that the hub keeps no cluster's keys in memory.
pub(crate) async fn of_cluster(hub: &Hub, cluster: Uid) -> Result<ClusterKeys> {
    let place = hub
        .state
        .read(|state| state.world.keys.get(&cluster).cloned())
        .context("the cluster has no keys")?;
    let _turn = hub.key_readers.acquire().await?;
    open(
        &secrets(&hub.client, place.namespace.as_ref()),
        place.name.as_str(),
    )
    .await
}
