//! Where commands find the hub: a ConfigMap in the hub's own namespace.

use anyhow::{Context, Result};
use k8s_openapi::api::core::v1::{ConfigMap, Namespace};
use kube::api::{Patch, PatchParams};
use kube::{Api, Client};
use serde_json::json;
use windlass_api::SYSTEM_NAMESPACE;
use windlass_api::operator::{ADDRESS_KEY, AUTHORITY_KEY, HUB, HUBS_KEY, PAUSED_KEY};
use windlass_client::kubernetes::api_error;
use windlass_client::store::{MANAGER, named, unless_present};

use crate::hub::Hub;

pub(crate) async fn create_system_namespace(client: &Client) -> Result<()> {
    let namespaces = Api::all(client.clone());
    let found = namespaces
        .get_opt(SYSTEM_NAMESPACE)
        .await
        .map_err(api_error);
    if found.context("cannot use the store")?.is_none() {
        let namespace = Namespace {
            metadata: named(SYSTEM_NAMESPACE),
            ..Namespace::default()
        };
        unless_present(namespaces.create(&Default::default(), &namespace).await)?;
    }
    Ok(())
}

pub(crate) async fn publish_address(hub: &Hub, is_paused: bool) -> Result<()> {
    let address = hub.settings.address.to_string();
    let mut data = json!({ADDRESS_KEY: address, AUTHORITY_KEY: hub.authority().certificate});
    if let Some(group) = &hub.group {
        data[HUBS_KEY] = json!(*group.standings.borrow()).to_string().into();
    }
    if is_paused {
        data[PAUSED_KEY] = "true".into();
    }
    let maps = hub.api::<ConfigMap>(SYSTEM_NAMESPACE);
    let stored = maps.get_opt(HUB).await?;
    if stored.is_some_and(|stored| json!(stored.data) == data) {
        return Ok(());
    }
    let map =
        json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": named(HUB), "data": data});
    let apply = PatchParams::apply(MANAGER).force();
    maps.patch(HUB, &apply, &Patch::Apply(map)).await?;
    Ok(())
}
