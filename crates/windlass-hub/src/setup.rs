//! What the hub puts in the store before it starts: CRDs, built-in objects, and its own address.

use std::{collections::BTreeMap, time::Duration};

use anyhow::{Context, Result};
use futures::future::try_join_all;
use k8s_openapi::{
    api::core::v1::{ConfigMap, Namespace},
    apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition,
};
use kube::{
    Api, Client, ResourceExt,
    api::{ApiResource, DynamicObject, GroupVersionKind, ObjectMeta, Patch, PatchParams},
    runtime::wait::{await_condition, conditions::is_crd_established},
};
use serde_json::json;
use windlass_agent::client::{has_status, plain};
use windlass_api::{
    Kind, SYSTEM_NAMESPACE,
    objects::{Object, definition},
    operator::{ADDRESS_KEY, AUTHORITY_KEY, HUB, PAUSED_KEY},
    protocol::Identity,
};
use windlass_provider::sandbox::bridge::Bridge;
use windlass_release::catalogue;

use crate::{Settings, authority, protection, store};

/// The field manager of all that the hub writes.
pub(crate) const MANAGER: &str = "windlass-hub";

pub(crate) fn named(name: &str) -> ObjectMeta {
    ObjectMeta { name: Some(name.into()), ..ObjectMeta::default() }
}

/// For creating what may be there already.
pub(crate) fn unless_present<T>(created: kube::Result<T>) -> kube::Result<()> {
    created.map(drop).or_else(|error| if has_status(&error, 409) { Ok(()) } else { Err(error) })
}

pub(crate) async fn create_namespace(client: &Client) -> Result<()> {
    let namespace = Namespace { metadata: named(SYSTEM_NAMESPACE), ..Namespace::default() };
    let namespaces = Api::all(client.clone());
    if namespaces.get_opt(SYSTEM_NAMESPACE).await.map_err(plain).context("cannot use the store")?.is_none() {
        unless_present(namespaces.create(&Default::default(), &namespace).await)?;
    }
    Ok(())
}

/// The authority whose client certificates the store accepts, if it has one.
pub(crate) async fn client_authority(client: &Client) -> Result<Option<String>> {
    let published = Api::<ConfigMap>::namespaced(client.clone(), "kube-system");
    // A new API server publishes this a moment after it is ready.
    for _ in 0..100 {
        if let Some(published) = published.get_opt("extension-apiserver-authentication").await? {
            return Ok(published.data.and_then(|mut data| data.remove("client-ca-file")));
        }
        tokio::time::sleep(Duration::from_millis(100)).await;
    }
    Ok(None)
}

/// Returns the hub's certificate authority.
pub(crate) async fn install(client: &Client, settings: &Settings) -> Result<Identity> {
    try_join_all(Kind::ALL.map(|kind| define(client, kind))).await?;
    protection::install(client).await?;
    let releases = catalogue::built_in().iter().cloned().map(Object::from);
    try_join_all(
        releases
            .chain(settings.bridge.iter().flat_map(Bridge::networks).map(Object::from))
            .map(|object| seed(client, object)),
    )
    .await?;

    let authority = authority::of_hub(client).await?;
    publish_sign(client, settings, &authority, crate::recovery::is_paused(&settings.folder)).await?;
    // In a store that is not its own, the hub may not make roles.
    if settings.store_port.is_some() {
        try_join_all(serde_saphyr::from_multiple(include_str!("teams.yaml"))?.into_iter().map(|it| grant(client, it)))
            .await?;
    }
    Ok(authority)
}

/// Tells commands where the hub is.
pub(crate) async fn publish_sign(
    client: &Client,
    settings: &Settings,
    authority: &Identity,
    is_paused: bool,
) -> Result<()> {
    let data = [(ADDRESS_KEY, settings.address.to_string()), (AUTHORITY_KEY, authority.certificate.clone())];
    let data = data.into_iter().chain(is_paused.then(|| (PAUSED_KEY, "true".into())));
    let data = Some(BTreeMap::from_iter(data.map(|(key, value)| (key.into(), value))));
    let sign = ConfigMap { metadata: named(HUB), data, ..ConfigMap::default() };
    let signs = Api::<ConfigMap>::namespaced(client.clone(), SYSTEM_NAMESPACE);
    Ok(signs.patch(HUB, &PatchParams::apply(MANAGER).force(), &Patch::Apply(sign)).await.map(drop)?)
}

async fn grant(client: &Client, object: DynamicObject) -> Result<()> {
    let resource =
        ApiResource::from_gvk(&GroupVersionKind::try_from(object.types.as_ref().context("it has no kind")?)?);
    let api = match object.namespace() {
        Some(namespace) => Api::<DynamicObject>::namespaced_with(client.clone(), &namespace, &resource),
        None => Api::all_with(client.clone(), &resource),
    };
    Ok(api.patch(&object.name_any(), &PatchParams::apply(MANAGER).force(), &Patch::Apply(&object)).await.map(drop)?)
}

async fn define(client: &Client, kind: Kind) -> Result<()> {
    let (crds, crd) = (Api::<CustomResourceDefinition>::all(client.clone()), definition(kind));
    let name = crd.name_any();
    let applied = crds.patch(&name, &PatchParams::apply(MANAGER).force(), &Patch::Apply(crd)).await;
    applied.with_context(|| format!("the store refuses the CRD {name}"))?;
    let established = tokio::time::timeout(Duration::from_secs(60), await_condition(crds, &name, is_crd_established()));
    established.await.with_context(|| format!("the store has not established {name} in a minute"))??;
    Ok(())
}

/// Creates a built-in object. One that is there may have been edited, and is left alone.
async fn seed(client: &Client, object: Object) -> Result<()> {
    let subject = object.subject();
    let api = store::api_of(client, &subject);
    if api.get_opt(subject.key.name.as_str()).await?.is_none() {
        let created = api.create(&Default::default(), &serde_json::from_value(json!(object))?).await;
        unless_present(created).with_context(|| format!("cannot create {subject}"))?;
    }
    Ok(())
}
