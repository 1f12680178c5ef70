//! A record of each cluster that its own replicas keep, so that a hub restored from an older backup can take it back.
//!
//! It holds the cluster's objects with their UIDs, and its keys. It is sealed with the hub's authority, so a host can
//! neither read what it says of others nor forge one.

use std::collections::BTreeSet;

use anyhow::{Context, Result};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use windlass_api::objects::Object;
use windlass_api::operator::Credential;
use windlass_api::protocol::{Identity, Keyring, SealedRecord, Secret};
use windlass_api::{ClusterId, Digest, Kind, Subject};
use windlass_client::issued::{self, Audience};
use windlass_linux::files;
use windlass_pki::keys;
use windlass_plan::recovery::Record;

use crate::credentials::authority;
use crate::hub::Hub;
use crate::state::{Paused, ReceivedRecord, State};

#[derive(Serialize, Deserialize)]
struct Content {
    taken: Timestamp,
    cluster: ClusterId,
    objects: Vec<Value>,
    keys: Keyring,
    credentials: Vec<Credential>,
}

/// The present record of a cluster, unless that is the version that a replica `has`.
pub(crate) async fn seal(
    hub: &Hub,
    cluster: ClusterId,
    has: Option<Digest>,
) -> Result<Option<SealedRecord>> {
    let key = hub.authority().key;
    let newer = hub.state.read(|state| {
        let places = Record::places(&state.world, cluster);
        let version = version_of(state, cluster, &places, &key);
        if has == Some(version) {
            return None;
        }
        let objects = places
            .iter()
            .filter_map(|place| state.world.as_edited(place));
        let objects = objects.map(|object| json!(object)).collect();
        let generation = state
            .world
            .objects
            .clusters
            .with_uid(cluster)?
            .keys()
            .widest();
        Some((version, Timestamp::now(), objects, generation))
    });
    let Some((version, taken, objects, generation)) = newer else {
        return Ok(None);
    };
    let content = Content {
        taken,
        cluster,
        objects,
        credentials: issued::list(&hub.client, Audience::Cluster(cluster)).await?,
        keys: authority::keyring(hub, cluster, generation).await?,
    };
    let sealed = keys::seal(&key, files::encode(&content)?)?;
    Ok(Some(SealedRecord { version, sealed }))
}

fn version_of(
    state: &State,
    cluster: ClusterId,
    places: &BTreeSet<Subject>,
    key: &Secret,
) -> Digest {
    let mut hasher = keys::Hasher::default();
    let mut add = |part: Value| hasher.update(part.to_string().as_bytes());
    add(json!(keys::derive(key, "versions of records")));
    add(json!(state.credentials_changed.get(&cluster)));
    add(json!(Vec::from_iter(state.world.revoked_in(cluster))));
    for place in places {
        let Some(metadata) = state.world.objects.metadata(place) else {
            continue;
        };
        let version = match place.kind {
            // Their statuses change with every other cluster.
            Kind::Network | Kind::Release => &None,
            _ => &metadata.resource_version,
        };
        add(json!([metadata.uid, metadata.generation, version]));
    }
    hasher.finish()
}

/// Keeps a record that is newer than the backup that the hub is from, and than any other of its cluster.
pub(crate) fn receive(hub: &Hub, sealed: &SealedRecord) -> Result<()> {
    let Some(backed_up) = hub.folder.paused_since()? else {
        return Ok(());
    };
    let unseal = |authority: &Identity| keys::unseal(&authority.key, &sealed.sealed).ok();
    let opened = hub.keys.borrow().all().find_map(unseal);
    let content: Content = files::decode(&opened.context("another CA of the hub has sealed it")?)?;
    let cluster = content.cluster;
    let mut objects = Vec::new();
    for object in &content.objects {
        let kind = object["kind"].as_str().unwrap_or_default().parse()?;
        objects.push(Object::from_json(kind, object)?);
    }
    let received = ReceivedRecord {
        taken: content.taken,
        record: Record { cluster, objects },
        keys: content.keys,
        credentials: content.credentials,
    };
    hub.state.change_quietly(|state| {
        if let Some(Paused { records, .. }) = &mut state.paused
            && received.taken > records.get(&cluster).map_or(backed_up, |held| held.taken)
        {
            records.insert(cluster, received);
        }
    });
    Ok(())
}

pub(super) fn oldest_first(paused: &Paused) -> Vec<Record> {
    let mut all: Vec<_> = paused.records.values().collect();
    all.sort_by_key(|received| received.taken);
    all.iter().map(|received| received.record.clone()).collect()
}
