//! A record of each cluster that its own replicas keep, so that a hub restored from an older backup can take it back.
//!
//! It holds the cluster's objects with their UIDs, and its keys. It is sealed with the hub's authority, so a host can
//! neither read what it says of others nor forge one.

use std::collections::BTreeMap;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use jiff::Timestamp;
use k8s_openapi::api::core::v1::Namespace;
use kube::Api;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use windlass_agent::Etcd;
use windlass_api::objects::Object;
use windlass_api::operator::Credential;
use windlass_api::protocol::{ClusterKeys, SealedRecord};
use windlass_api::{Digest, GROUP, Kind, Meta, Subject, Uid};
use windlass_plan::{World, recall};
use windlass_system::{files, keys};

use crate::issued::{
    Audience, {self},
};
use crate::setup::{named, unless_present};
use crate::{Hub, authority};

#[derive(Serialize, Deserialize)]
struct Content {
    taken: Timestamp,
    cluster: Uid,
    objects: Vec<Value>,
    keys: ClusterKeys,
    credentials: Vec<Credential>,
}

#[derive(Clone)]
struct Received {
    taken: Timestamp,
    record: recall::Record,
    keys: ClusterKeys,
    credentials: Vec<Credential>,
}

/// Both are by the Cluster's UID.
#[derive(Default)]
pub(crate) struct Records {
    received: Mutex<BTreeMap<Uid, Received>>,
    /// When a kubeconfig was last issued, which makes a record out of date.
    issued: Mutex<BTreeMap<Uid, Timestamp>>,
}

impl Records {
    fn lock(&self) -> MutexGuard<'_, BTreeMap<Uid, Received>> {
        self.received.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn issued(&self) -> MutexGuard<'_, BTreeMap<Uid, Timestamp>> {
        self.issued.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn oldest_first(&self) -> Vec<recall::Record> {
        let mut all = Vec::from_iter(self.lock().values().cloned());
        all.sort_by_key(|received| received.taken);
        all.into_iter().map(|received| received.record).collect()
    }
}

/// The present record of a cluster, unless that is the version that a replica `has`.
pub(crate) async fn seal(
    hub: &Hub,
    cluster: Uid,
    has: Option<Digest>,
) -> Result<Option<SealedRecord>> {
    let newer = hub.state.read(|state| {
        let (world, mut hasher) = (&state.world, keys::Hasher::default());
        hasher.update(
            json!(hub.records.issued().get(&cluster))
                .to_string()
                .as_bytes(),
        );
        let places = recall::Record::places(world, cluster);
        for (place, metadata) in places
            .iter()
            .filter_map(|place| Some((place, world.objects.metadata(place)?)))
        {
            // Their statuses change with every other cluster.
            let is_shared = matches!(place.kind, Kind::Network | Kind::Release);
            let version = metadata.resource_version.as_ref().filter(|_| !is_shared);
            hasher.update(
                json!([metadata.uid, metadata.generation, version])
                    .to_string()
                    .as_bytes(),
            );
        }
        let version = Some(hasher.finish()).filter(|version| has != Some(*version))?;
        Some((
            version,
            Timestamp::now(),
            places
                .iter()
                .filter_map(|place| world.as_edited(place))
                .map(|it| json!(it))
                .collect(),
        ))
    });
    let Some((version, taken, objects)) = newer else {
        return Ok(None);
    };
    let credentials = issued::list(&hub.client, Audience::Cluster(cluster)).await?;
    let content = Content {
        taken,
        cluster,
        objects,
        credentials,
        keys: authority::of_cluster(hub, cluster).await?,
    };
    Ok(Some(SealedRecord {
        version,
        sealed: keys::seal(&hub.authority.key, files::encode(&content)?)?,
    }))
}

/// Keeps a record that is newer than the backup that the hub is from, and than any other of its cluster.
pub(crate) fn receive(hub: &Hub, record: &SealedRecord) -> Result<()> {
    let Some(backed_up) = crate::recovery::backed_up(&hub.settings.folder)? else {
        return Ok(());
    };
    let Content {
        taken,
        cluster,
        objects,
        keys,
        credentials,
    } = files::decode(&keys::unseal(&hub.authority.key, &record.sealed)?)?;
    let read = |object: &Value| {
        anyhow::Ok(Object::from_json(
            object["kind"].as_str().unwrap_or_default().parse()?,
            object,
        )?)
    };
    let record = recall::Record {
        cluster,
        objects: objects.iter().map(read).collect::<Result<_>>()?,
    };
    let mut all = hub.records.lock();
    if taken > all.get(&cluster).map_or(backed_up, |held| held.taken) {
        all.insert(
            cluster,
            Received {
                taken,
                record,
                keys,
                credentials,
            },
        );
    }
    Ok(())
}

/// Where the store's API server keeps an object.
fn etcd_key(Subject { kind, key }: &Subject) -> String {
    let namespace = key
        .namespace
        .as_ref()
        .map(|namespace| format!("{namespace}/"))
        .unwrap_or_default();
    format!(
        "/registry/{GROUP}/{}/{namespace}{}",
        kind.plural(),
        key.name
    )
}

/// Makes the store say what the records do. The API gives every new object a UID of its own choosing, and a UID is what
/// hosts know a Machine by. So the objects go straight into the store's etcd.
pub(crate) async fn take_back(hub: &Hub) -> Result<()> {
    let records = hub.records.oldest_first();
    let changes = hub
        .state
        .read(|state| recall::take_back(&state.world, &records));
    let version_of =
        |world: &World, place: &Subject| world.objects.metadata(place)?.resource_version.clone();
    let before = hub
        .state
        .read(|state| Vec::from_iter(changes.keys().map(|place| version_of(&state.world, place))));
    let received = Vec::from_iter(hub.records.lock().values().cloned());
    for Received {
        record,
        keys,
        credentials,
        ..
    } in &received
    {
        for credential in credentials {
            issued::save(&hub.client, Audience::Cluster(record.cluster), credential).await?;
        }
        let is_it = |object: &&Object| matches!(object, Object::Cluster(cluster) if cluster.id() == record.cluster);
        let cluster = record
            .objects
            .iter()
            .find(is_it)
            .context("a record lacks its Cluster")?
            .reference();
        if !hub
            .state
            .read(|state| state.world.keys.contains_key(&cluster.uid))
        {
            let namespace = Namespace {
                metadata: named(cluster.subject().key.namespace_or_default()),
                ..Default::default()
            };
            unless_present(
                Api::all(hub.client.clone())
                    .create(&Default::default(), &namespace)
                    .await,
            )?;
            authority::store(&hub.client, &cluster, keys).await?;
        }
    }
    let store = hub
        .settings
        .store
        .as_ref()
        .context("only a store of the hub's own can be restored")?;
    let store_keys: ClusterKeys = files::load(&store.keys)?.context("the store has no keys")?;
    let stored = |mut object: Object| {
        object.metadata_mut().resource_version = None;
        json!(object).to_string().into_bytes()
    };
    let writes = Vec::from_iter(
        changes
            .iter()
            .map(|(place, object)| (etcd_key(place), object.clone().map(stored))),
    );
    Etcd::new(store.etcd_port, &store_keys.etcd)
        .write(hub.settings.certificate_life, writes)
        .await?;

    let shows_all = |world: &World| {
        changes
            .keys()
            .zip(&before)
            .all(|(place, before)| version_of(world, place) != *before)
            && records
                .iter()
                .all(|record| world.keys.contains_key(&record.cluster))
    };
    let is_seen = hub
        .state
        .until(Duration::from_secs(60), |state| shows_all(&state.world))
        .await;
    ensure!(
        is_seen,
        "the store does not show the clusters that were taken back; run this again"
    );
    hub.records.lock().clear();
    Ok(())
}
