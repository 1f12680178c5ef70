//! Reading a Secret that a user has made for a provider, a Network or S3.

use anyhow::{Context, Result, ensure};
use k8s_openapi::api::core::v1::Secret;
use kube::ResourceExt;
use kube::core::ObjectMeta;
use windlass_api::objects::Host;
use windlass_api::{Key, Name, RETRY, SYSTEM_NAMESPACE, protocol};
use windlass_client::kubernetes::api_error;
use windlass_provider::UserSecret;

use crate::hub::Hub;

pub(crate) async fn read(hub: &Hub, key: &Key) -> Result<Secret> {
    let namespace = key.namespace_or_default();
    let found = hub.api(namespace).get_opt(key.name.as_str()).await;
    let found = found.map_err(api_error)?;
    found.with_context(|| format!("it does not exist in the namespace {namespace}"))
}

pub(crate) fn content(hub: &Hub, secret: &Secret) -> UserSecret {
    let data = secret.data.iter().flatten();
    let data = data.map(|(key, value)| (key.clone(), value.0.clone()));
    let retry = secret.annotations().get(RETRY).cloned();
    UserSecret::new(data.collect(), retry, hub.keys.borrow().salt)
}

/// A Secret's content, or why that cannot be read.
pub(crate) async fn load(hub: &Hub, key: &Key) -> Result<UserSecret, String> {
    match read(hub, key).await {
        Ok(secret) => Ok(content(hub, &secret)),
        Err(error) => Err(format!("{error:#}")),
    }
}

/// A Secret that a Network names. Networks are in no namespace, and only administrators reach this one.
pub(crate) fn of_network(name: &Name) -> Key {
    Key {
        namespace: Some(Name::fixed(SYSTEM_NAMESPACE)),
        name: name.clone(),
    }
}

/// The password of a BGP session, or why there is none. Every host gets it, so it is never that of a server's login.
pub(crate) async fn bgp_password(hub: &Hub, name: &Name) -> Result<protocol::Secret, String> {
    let password = async {
        let secret = content(hub, &read(hub, &of_network(name)).await?);
        ensure!(
            secret.line("server").is_err(),
            "it has the key `server`, so its password is for that server alone"
        );
        Ok(protocol::Secret(secret.line("password")?.into()))
    };
    let unusable = |error| format!("the Secret {name} cannot be used: {error:#}");
    password.await.map_err(unusable)
}

/// Where a Secret or a ConfigMap is, if Windlass can name it.
pub(crate) fn key_of(metadata: &ObjectMeta) -> Option<Key> {
    Some(Key {
        namespace: metadata.namespace.as_ref()?.parse().ok(),
        name: metadata.name.as_ref()?.parse().ok()?,
    })
}

/// The Secret with which a Host's VM is made. It is in the namespace of the Machine that the VM is for.
pub(crate) fn of_host(host: &Host) -> Option<Key> {
    let name = host.spec.vm.as_ref()?.source.credentials()?;
    Some(
        host.spec
            .bindings
            .first()?
            .machine
            .subject()
            .key
            .sibling(name),
    )
}
