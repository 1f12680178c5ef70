//! An add-on's manifests, for the replicas of its own cluster. They are read from the store each time.

use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use axum::Json;
use axum::extract::{Path, State};
use k8s_openapi::api::core::v1::{ConfigMap, Secret as StoredSecret};
use windlass_api::objects::{ADDON_SOURCE, SourceKind};
use windlass_api::protocol::{AddonContent, AddonVersion, Secret};
use windlass_api::{AddonId, Key, MachineId};
use windlass_client::kubernetes::api_error;

use super::access::machine_of;
use crate::hub::Hub;
use crate::observe::is_addon_source;
use crate::serve::caller::Caller;
use crate::serve::refusal::{Answer, forbidden};

pub(super) async fn content(
    State(hub): State<Arc<Hub>>,
    caller: Caller,
    Path((machine, id)): Path<(MachineId, AddonId)>,
) -> Answer<Json<AddonContent>> {
    let machine = machine_of(&hub, &caller, machine)?;
    let addon = hub.world(|world| world.objects.addons.with_uid(id).cloned());
    let addon = match (addon, machine.replica_duty()) {
        (Some(addon), Some(duty)) if duty.addons.contains_key(&id) => addon,
        _ => return Err(forbidden("this host's assignment names no such add-on")),
    };
    let mut content = AddonContent {
        version: AddonVersion {
            generation: addon.metadata.generation.unwrap_or_default(),
            source: None,
        },
        secret: matches!(addon.source(), Some((SourceKind::Secret, _))),
        manifests: Vec::new(),
    };
    if let Some((kind, key)) = addon.source() {
        let filled = fill_from(&hub, kind, &key, &mut content).await;
        filled.with_context(|| format!("cannot read the {kind:?} {}", key.name))?;
    } else if let Some(text) = addon.spec.manifests {
        content.manifests = vec![("spec.manifests".into(), Secret(text))];
    }
    Ok(Json(content))
}

/// Gives `content` the resource version of a ConfigMap or a Secret, and each of its keys with its text.
async fn fill_from(
    hub: &Hub,
    kind: SourceKind,
    key: &Key,
    content: &mut AddonContent,
) -> Result<()> {
    let namespace = key.namespace_or_default();
    let name = key.name.as_str();
    let (metadata, texts, binaries) = match kind {
        SourceKind::ConfigMap => {
            let map: ConfigMap = hub.api(namespace).get(name).await.map_err(api_error)?;
            (map.metadata, map.data, map.binary_data)
        }
        SourceKind::Secret => {
            let secret: StoredSecret = hub.api(namespace).get(name).await.map_err(api_error)?;
            (secret.metadata, None, secret.data)
        }
    };
    ensure!(
        is_addon_source(&metadata),
        "it lacks the label {ADDON_SOURCE}"
    );
    let mut texts = texts.unwrap_or_default();
    for (key, bytes) in binaries.unwrap_or_default() {
        let text = String::from_utf8(bytes.0).ok();
        let text = text.with_context(|| format!("its key {key} is not text"))?;
        texts.insert(key, text);
    }
    content.version.source = metadata.resource_version;
    for (key, text) in texts {
        content.manifests.push((key, Secret(text)));
    }
    Ok(())
}
