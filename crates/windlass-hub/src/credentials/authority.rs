//! Each cluster's keys, which live in the store as Secrets, and the tokens of VMs.

use anyhow::{Context, Result};
use kube::api::Patch;
use serde_json::json;
use windlass_api::objects::{KeyGeneration, KeySet, KeyStatus};
use windlass_api::protocol::{ClusterKeys, Keyring};
use windlass_api::{ABANDON, ClusterId, HostId, Key, Reference, Uid};
use windlass_client::secrets;
use windlass_pki::keys;

use crate::hub::Hub;

/// What lets a VM enrol as this Host. It needs no storing, and is spent once the Host has a key.
pub(crate) fn token_secret(hub: &Hub, host: HostId) -> Uid {
    let bytes = keys::derive(
        &hub.keys.borrow().signer.key,
        format!("token of the host {host}"),
    );
    Uid(uuid::Uuid::from_bytes(bytes))
}

/// One set of a cluster's keys. It is read from the store each time, so that the hub keeps none in memory.
pub(crate) async fn read(hub: &Hub, cluster: ClusterId, set: KeySet) -> Result<ClusterKeys> {
    let place = hub.world(|world| world.keys.get(&(cluster, set)).cloned());
    let place = place.context("the cluster has no keys")?;
    let _turn = hub.key_readers.acquire().await?;
    let secrets = secrets::api(&hub.client, place.namespace.as_ref());
    Ok(secrets::read_keys(&secrets, place.name.as_str()).await?)
}

/// Which keys a cluster has, as the hub has last seen it.
pub(crate) fn status_of(hub: &Hub, cluster: ClusterId) -> Result<KeyStatus> {
    let status = hub.world(|world| Some(world.objects.clusters.with_uid(cluster)?.keys().clone()));
    status.context("the cluster is gone")
}

pub(crate) async fn keyring(
    hub: &Hub,
    cluster: ClusterId,
    generation: KeyGeneration,
) -> Result<Keyring> {
    let new = read(hub, cluster, generation.set).await?;
    let old = match generation.old_set() {
        Some(set) => Some(read(hub, cluster, set).await?.into()),
        None => None,
    };
    Ok(Keyring {
        generation,
        new,
        old,
    })
}

/// Stores each of these sets that the cluster lacks.
pub(crate) async fn store<'k>(
    hub: &Hub,
    cluster: &Reference<ClusterId>,
    sets: impl IntoIterator<Item = (KeySet, &'k ClusterKeys)>,
) -> Result<()> {
    for (set, keys) in Vec::from_iter(sets) {
        if !hub.world(|world| world.keys.contains_key(&(cluster.uid, set))) {
            secrets::store_keys(&hub.client, cluster, set, keys).await?;
        }
    }
    Ok(())
}

pub(crate) async fn delete(hub: &Hub, place: &Key) -> Result<()> {
    let secrets = secrets::api(&hub.client, place.namespace.as_ref());
    let name = place.name.as_str();
    // The store refuses to delete keys that lack this mark.
    let mark = Patch::Merge(json!({"metadata": {"annotations": {ABANDON: "true"}}}));
    secrets
        .patch_metadata(name, &Default::default(), &mark)
        .await?;
    secrets.delete(name, &Default::default()).await?;
    Ok(())
}
