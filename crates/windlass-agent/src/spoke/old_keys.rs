//! What a cluster's own objects hold of keys that it no longer has, after a rotation or a restore.

use std::fmt::Debug;

use k8s_openapi::api::core::v1::{ConfigMap, Secret};
use kube::api::{ListParams, Patch};
use kube::{Api, Client, Resource, ResourceExt};
use serde::de::DeserializeOwned;
use windlass_api::protocol::ClusterKeys;
use windlass_client::kubernetes::has_status;
use windlass_pki::keys::Token;

use super::context::NAMESPACE;

/// The names, as `NAMESPACE/NAME`, of the objects that `which` selects and `is_meant` holds for. It reads them in pages.
pub(super) async fn find<K>(
    client: &Client,
    which: ListParams,
    mut is_meant: impl FnMut(&K) -> bool,
) -> kube::Result<Vec<String>>
where
    K: Resource<DynamicType = ()> + Clone + Debug + DeserializeOwned,
{
    let all = Api::<K>::all(client.clone());
    let mut which = which.limit(250);
    let mut names = Vec::new();
    loop {
        let page = all.list(&which).await?;
        for object in page.items.iter().filter(|object| is_meant(object)) {
            let namespace = object.namespace().unwrap_or_default();
            names.push(format!("{namespace}/{}", object.name_any()));
        }
        match page.metadata.continue_ {
            Some(token) if !token.is_empty() => which = which.continue_token(&token),
            _ => return Ok(names),
        }
    }
}

/// The way to a Secret that is named as `NAMESPACE/NAME`, and its own name.
pub(super) fn secret_at<'n>(client: &Client, place: &'n str) -> (Api<Secret>, &'n str) {
    let (namespace, name) = place.split_once('/').unwrap_or_default();
    (Api::namespaced(client.clone(), namespace), name)
}

/// The Secrets with a service account's token that `keys` have not signed.
pub(super) async fn old_tokens(client: &Client, keys: &ClusterKeys) -> kube::Result<Vec<String>> {
    let is_old = |secret: &Secret| {
        let token = secret.data.as_ref().and_then(|data| data.get("token"));
        let token = token.and_then(|token| Token::read(str::from_utf8(&token.0).ok()?));
        token.is_some_and(|token| !token.is_signed_by(&keys.service_account))
    };
    let tokens = ListParams::default().fields("type=kubernetes.io/service-account-token");
    find(client, tokens, is_old).await
}

/// Has the cluster replace those tokens, and the authorities that it tells aggregated API servers to trust.
pub(super) async fn forget(client: &Client, keys: &ClusterKeys) -> kube::Result<()> {
    let blank = Patch::Merge(serde_json::json!({"data": null}));
    for place in old_tokens(client, keys).await? {
        let (secrets, name) = secret_at(client, &place);
        // The controller-manager fills it in again, unless it is immutable.
        match secrets.patch(name, &Default::default(), &blank).await {
            Err(error) if has_status(&error, 422) => {
                drop(secrets.delete(name, &Default::default()).await?)
            }
            blanked => drop(blanked?),
        }
    }
    // An API server adds its authority to those that are there, and writes this again once it is gone.
    let maps = Api::<ConfigMap>::namespaced(client.clone(), NAMESPACE);
    let authorities = "extension-apiserver-authentication";
    maps.delete(authorities, &Default::default()).await?;
    Ok(())
}
