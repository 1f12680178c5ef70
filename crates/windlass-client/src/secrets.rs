//! Keys, as the store keeps them: Secrets that never change.

use k8s_openapi::ByteString;
use k8s_openapi::api::core::v1::Secret;
use kube::{Api, Client};
use serde::Serialize;
use serde::de::DeserializeOwned;
use windlass_api::objects::KeySet;
use windlass_api::protocol::ClusterKeys;
use windlass_api::{ClusterId, Name, Reference, SYSTEM_NAMESPACE};
use windlass_backup::Key;
use windlass_linux::{Context, files};

use crate::Result;
use crate::store::{named, unless_present};

const FIELD: &str = "keys.json";
/// On the Secret with a cluster's keys: that cluster's UID.
pub const KEYS_OF: &str = "windlass.dev/keys-of";

/// The Secrets of a namespace, or else the hub's own.
pub fn api(client: &Client, namespace: Option<&Name>) -> Api<Secret> {
    let namespace = namespace.map_or(SYSTEM_NAMESPACE, Name::as_str);
    Api::namespaced(client.clone(), namespace)
}

/// A Secret that holds `keys`.
pub fn keys_secret(name: &str, keys: &impl Serialize) -> Result<Secret> {
    Ok(Secret {
        metadata: named(name),
        type_: Some("windlass.dev/keys".into()),
        immutable: Some(true),
        data: Some([(FIELD.into(), ByteString(files::encode(keys)?))].into()),
        ..Secret::default()
    })
}

/// The set of a cluster's keys that the Secret with this name holds. All but the first end in their numbers.
pub fn set_named(name: &str) -> Option<KeySet> {
    match name.rsplit_once("-keys-")?.1.split_once('-') {
        Some((_, number)) => number.parse().ok().map(KeySet),
        None => Some(KeySet::default()),
    }
}

/// Stores one set of a cluster's keys beside it.
pub async fn store_keys(
    client: &Client,
    cluster: &Reference<ClusterId>,
    set: KeySet,
    keys: &ClusterKeys,
) -> Result<()> {
    let mut name = format!("{}-keys-{}", cluster.name, cluster.uid.short());
    if !set.is_first() {
        name += &format!("-{}", set.0);
    }
    let mut secret = keys_secret(&name, keys)?;
    secret.metadata.labels = Some([(KEYS_OF.into(), cluster.uid.to_string())].into());
    let secrets = api(client, cluster.namespace.as_ref());
    secrets.create(&Default::default(), &secret).await?;
    Ok(())
}

/// The keys in a stored Secret.
pub async fn read_keys<T: DeserializeOwned>(secrets: &Api<Secret>, name: &str) -> Result<T> {
    content(&secrets.get(name).await?)
}

pub(crate) fn content<T: DeserializeOwned>(secret: &Secret) -> Result<T> {
    let name = secret.metadata.name.as_deref().unwrap_or_default();
    let keys = secret.data.as_ref().and_then(|data| data.get(FIELD));
    let keys = keys.with_context(|| format!("the Secret {name} has no {FIELD}"))?;
    Ok(files::decode(&keys.0).with_context(|| format!("cannot read the Secret {name}"))?)
}

/// Stores `fresh` unless there is a Secret of that name, and returns what that then holds.
pub async fn once<T: Serialize + DeserializeOwned>(
    client: &Client,
    name: &str,
    fresh: &T,
) -> Result<T> {
    let secrets = api(client, None);
    let secret = keys_secret(name, fresh)?;
    unless_present(secrets.create(&Default::default(), &secret).await)?;
    read_keys(&secrets, name).await
}

/// The key of the backups for which no user has given one. It is made on first use.
pub async fn backup_key(client: &Client) -> Result<Key> {
    let text = once(client, "backup-key", &Key::generate().text()).await?;
    Ok(Key::find_in(&text).context("the Secret backup-key holds no key")?)
}
