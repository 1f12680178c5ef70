//! Makes the store say what the replicas' records do.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use k8s_openapi::api::core::v1::Namespace;
use kube::Api;
use serde_json::json;
use windlass_api::objects::Object;
use windlass_api::protocol::ClusterKeys;
use windlass_api::{GROUP, Meta, Subject};
use windlass_client::issued::{self, Audience};
use windlass_client::store::{named, unless_present};
use windlass_control_plane::Etcd;
use windlass_linux::files;
use windlass_plan::{World, recovery};

use super::records::oldest_first;
use crate::credentials::authority;
use crate::hub::Hub;
use crate::state::ReceivedRecord;

/// The API gives every new object a UID of its own choosing, and a UID is what hosts know a Machine by. So the objects
/// go straight into the store's etcd.
pub(super) async fn take_back(hub: &Hub) -> Result<()> {
    let (changes, received) = hub.state.read(|state| {
        let paused = state.paused.as_ref().context("the hub is not paused")?;
        let changes = recovery::take_back(&state.world, &oldest_first(paused));
        anyhow::Ok((changes, paused.records.clone()))
    })?;
    let mut before = Vec::new();
    let mut writes = Vec::new();
    for (place, object) in changes {
        writes.push((etcd_key(&place), object.map(etcd_value)));
        before.push((hub.world(|world| version_of(world, &place)), place));
    }
    for record in received.values() {
        store_credentials(hub, record).await?;
    }
    let store = hub.settings.store.as_ref();
    let store = store.context("only a store of the hub's own can be restored")?;
    let store_keys: ClusterKeys = files::load(&store.keys)?.context("the store has no keys")?;
    let etcd = Etcd::new(store.etcd_port, store_keys.etcd.into());
    etcd.write(hub.settings.certificate_life, writes).await?;

    let shows_all = |world: &World| {
        let mut places = before.iter();
        places.all(|(version, place)| version_of(world, place) != *version)
            && received
                .values()
                .all(|record| shows_credentials(world, record))
    };
    ensure!(
        hub.until(Duration::from_secs(60), shows_all).await,
        "the store does not show the clusters that were taken back; run this again"
    );
    hub.state.change_quietly(|state| {
        if let Some(paused) = &mut state.paused {
            paused.records.clear();
        }
    });
    Ok(())
}

fn version_of(world: &World, place: &Subject) -> Option<String> {
    world.objects.metadata(place)?.resource_version.clone()
}

/// Where the store's API server keeps an object.
fn etcd_key(Subject { kind, key }: &Subject) -> String {
    let folder = format!("/registry/{GROUP}/{}", kind.plural());
    match &key.namespace {
        Some(namespace) => format!("{folder}/{namespace}/{}", key.name),
        None => format!("{folder}/{}", key.name),
    }
}

fn etcd_value(mut object: Object) -> Vec<u8> {
    object.metadata_mut().resource_version = None;
    json!(object).to_string().into_bytes()
}

/// Stores a cluster's list of kubeconfigs, and those of its keys that the store lacks.
async fn store_credentials(hub: &Hub, received: &ReceivedRecord) -> Result<()> {
    let id = received.record.cluster;
    for credential in &received.credentials {
        issued::save(&hub.client, Audience::Cluster(id), credential).await?;
    }
    let cluster = received
        .record
        .objects
        .iter()
        .find_map(|object| match object {
            Object::Cluster(cluster) if cluster.id() == id => Some(cluster),
            _ => None,
        });
    let cluster = cluster.context("a record lacks its Cluster")?;
    let namespace = Namespace {
        metadata: named(cluster.key().namespace_or_default()),
        ..Namespace::default()
    };
    let namespaces = Api::all(hub.client.clone());
    unless_present(namespaces.create(&Default::default(), &namespace).await)?;
    authority::store(hub, &cluster.reference(), received.keys.sets()).await
}

/// A plan that came before this holds would make new keys, or let a revoked kubeconfig back in.
fn shows_credentials(world: &World, received: &ReceivedRecord) -> bool {
    let cluster = received.record.cluster;
    let mut revoked = received.credentials.iter().filter(|issued| issued.revoked);
    (received.keys.sets()).all(|(set, _)| world.keys.contains_key(&(cluster, set)))
        && revoked.all(|issued| world.revoked.contains(&(cluster, issued.id)))
}
