//! What the hub puts in the store before it starts: its namespace and its own address.

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::{Context, Result};
use k8s_openapi::api::core::v1::{ConfigMap, Namespace};
use kube::api::{ObjectMeta, Patch, PatchParams};
use kube::{Api, Client};
use windlass_agent::client::{has_status, plain};
use windlass_api::SYSTEM_NAMESPACE;
use windlass_api::operator::{ADDRESS_KEY, AUTHORITY_KEY, HUB, PAUSED_KEY};
use windlass_api::protocol::Identity;

use crate::Settings;

/// The field manager of all that the hub writes.
pub(crate) const MANAGER: &str = "windlass-hub";

pub(crate) fn named(name: &str) -> ObjectMeta {
    ObjectMeta {
        name: Some(name.into()),
        ..ObjectMeta::default()
    }
}

/// For creating what may be there already.
pub(crate) fn unless_present<T>(created: kube::Result<T>) -> kube::Result<()> {
    created.map(drop).or_else(|error| {
        if has_status(&error, 409) {
            Ok(())
        } else {
            Err(error)
        }
    })
}

pub(crate) async fn create_namespace(client: &Client) -> Result<()> {
    let namespace = Namespace {
        metadata: named(SYSTEM_NAMESPACE),
        ..Namespace::default()
    };
    let namespaces = Api::all(client.clone());
    if namespaces
        .get_opt(SYSTEM_NAMESPACE)
        .await
        .map_err(plain)
        .context("cannot use the store")?
        .is_none()
    {
        unless_present(namespaces.create(&Default::default(), &namespace).await)?;
    }
    Ok(())
}

/// The authority whose client certificates the store accepts, if it has one.
pub(crate) async fn client_authority(client: &Client) -> Result<Option<String>> {
    let published = Api::<ConfigMap>::namespaced(client.clone(), "kube-system");
    // A new API server publishes this a moment after it is ready.
    for _ in 0..100 {
        if let Some(published) = published
            .get_opt("extension-apiserver-authentication")
            .await?
        {
            return Ok(published
                .data
                .and_then(|mut data| data.remove("client-ca-file")));
        }
        tokio::time::sleep(Duration::from_millis(100)).await;
    }
    Ok(None)
}

/// Tells commands where the hub is.
pub(crate) async fn publish_sign(
    client: &Client,
    settings: &Settings,
    authority: &Identity,
    is_paused: bool,
) -> Result<()> {
    let data = [
        (ADDRESS_KEY, settings.address.to_string()),
        (AUTHORITY_KEY, authority.certificate.clone()),
    ];
    let data = data
        .into_iter()
        .chain(is_paused.then(|| (PAUSED_KEY, "true".into())));
    let data = Some(BTreeMap::from_iter(
        data.map(|(key, value)| (key.into(), value)),
    ));
    let sign = ConfigMap {
        metadata: named(HUB),
        data,
        ..ConfigMap::default()
    };
    let signs = Api::<ConfigMap>::namespaced(client.clone(), SYSTEM_NAMESPACE);
    Ok(signs
        .patch(
            HUB,
            &PatchParams::apply(MANAGER).force(),
            &Patch::Apply(sign),
        )
        .await
        .map(drop)?)
}
