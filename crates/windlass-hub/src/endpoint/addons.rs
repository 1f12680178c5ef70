//! An add-on's manifests, for the replicas of its own cluster. They are read from the store each time.

use std::collections::BTreeMap;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use axum::Json;
use axum::extract::{Path, State};
use k8s_openapi::api::core::v1::{ConfigMap, Secret as StoredSecret};
use kube::Api;
use windlass_agent::client::plain;
use windlass_api::objects::{ADDON_SOURCE, SourceKind};
use windlass_api::protocol::{AddonContent, AddonVersion, Secret};
use windlass_api::{Key, Uid};

use super::agents::{forbidden, machine_of};
use super::{Answer, Caller};
use crate::Hub;

pub(super) async fn content(
    State(hub): State<Arc<Hub>>,
    caller: Caller,
    Path((machine, uid)): Path<(Uid, Uid)>,
) -> Answer<Json<AddonContent>> {
    let is_ordered = machine_of(&hub, &caller, machine)?
        .replica_duty()
        .is_some_and(|duty| duty.addons.contains_key(&uid));
    let addon = hub
        .state
        .read(|state| state.world.objects.addons.with_uid(uid).cloned());
    let addon = addon
        .filter(|_| is_ordered)
        .ok_or_else(|| forbidden("this host's assignment names no such add-on"))?;
    let secret = matches!(addon.source(), Some((SourceKind::Secret, _)));
    let (source, manifests) = match addon.source() {
        Some((kind, key)) => read(&hub, kind, &key)
            .await
            .with_context(|| format!("cannot read the {kind:?} {}", key.name))?,
        None => (
            None,
            Vec::from_iter(
                addon
                    .spec
                    .manifests
                    .map(|text| ("spec.manifests".into(), Secret(text))),
            ),
        ),
    };
    let version = AddonVersion {
        generation: addon.metadata.generation.unwrap_or_default(),
        source,
    };
    Ok(Json(AddonContent {
        version,
        secret,
        manifests,
    }))
}

/// Its resource version, and each key with its text.
async fn read(
    hub: &Hub,
    kind: SourceKind,
    key: &Key,
) -> Result<(Option<String>, Vec<(String, Secret)>)> {
    let (client, namespace, name) = (
        hub.client.clone(),
        key.namespace_or_default(),
        key.name.as_str(),
    );
    let (metadata, texts, bytes) = match kind {
        SourceKind::ConfigMap => {
            let map = Api::<ConfigMap>::namespaced(client, namespace)
                .get(name)
                .await
                .map_err(plain)?;
            (map.metadata, map.data, map.binary_data)
        }
        SourceKind::Secret => {
            let secret = Api::<StoredSecret>::namespaced(client, namespace)
                .get(name)
                .await
                .map_err(plain)?;
            (secret.metadata, None, secret.data)
        }
    };
    ensure!(
        crate::watch::is_addon_source(&metadata),
        "it lacks the label {ADDON_SOURCE}"
    );
    let mut all: BTreeMap<_, _> = texts.unwrap_or_default();
    for (key, bytes) in bytes.into_iter().flatten() {
        let text = String::from_utf8(bytes.0)
            .ok()
            .with_context(|| format!("its key {key} is not text"))?;
        all.insert(key, text);
    }
    Ok((
        metadata.resource_version,
        all.into_iter()
            .map(|(key, text)| (key, Secret(text)))
            .collect(),
    ))
}
