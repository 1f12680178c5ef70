//! A Secret with each cluster's kubeconfig, where Cluster API would put it, renewed at half life, or once it has been
//! revoked or overwritten.

use std::collections::HashMap;
use std::convert::Infallible;
use std::time::Duration;

use anyhow::Result;
use futures::StreamExt;
use jiff::Timestamp;
use k8s_openapi::api::core::v1::Secret;
use kube::api::{Patch, PatchParams};
use kube::core::PartialObjectMeta;
use kube::runtime::reflector::{
    ObjectRef, {self},
};
use kube::runtime::watcher::Config;
use kube::{Api, ResourceExt};
use serde_json::json;
use tokio::time::Instant;
use windlass_agent::client::has_status;
use windlass_api::objects::{Cluster, YEAR};
use windlass_api::{API_VERSION, Key, Meta, Uid};
use windlass_system::keys::{ADMINS, Bearer, Claims, sha256};

use crate::setup::MANAGER;
use crate::{Hub, kubeconfigs, store};

/// On such a Secret: its Cluster's UID.
const LABEL: &str = "windlass.dev/kubeconfig-of";
const RENEW_AT: &str = "windlass.dev/renew-at";
/// On such a Secret: the ID of its kubeconfig, and the digest of that.
const CREDENTIAL: &str = "windlass.dev/credential";
const DIGEST: &str = "windlass.dev/digest";
/// How long a cluster's Secret is left alone after a write, or a failure to make one.
const REST: Duration = Duration::from_secs(10);

fn name_of(cluster: &Key) -> String {
    format!("{}-kubeconfig", cluster.name)
}

pub(crate) async fn keep(hub: &Hub) -> Infallible {
    let (cache, mut writer) = reflector::store::<PartialObjectMeta<Secret>>();
    let events = store::events(
        Api::all(hub.client.clone()),
        Config::default().labels(LABEL),
    );
    let _watch = windlass_system::Task::spawn(
        events
            .map(move |event| writer.apply_watcher_event(&event))
            .collect(),
    );
    let _ = cache.wait_until_ready().await;
    // The version of a cluster's Secret, if that says that it will still do.
    let version_of = |cluster: &Cluster| {
        let key = cluster.key();
        let secret =
            cache.get(&ObjectRef::new(&name_of(&key)).within(key.namespace_or_default()))?;
        let due: Timestamp = secret.annotations().get(RENEW_AT)?.parse().ok()?;
        let is_fit = secret.labels().get(LABEL) == cluster.metadata.uid.as_ref()
            && due > Timestamp::now()
            && !cluster.has_revoked(secret.annotations().get(CREDENTIAL)?.parse().ok()?);
        secret.resource_version().filter(|_| is_fit)
    };
    // The version that each Secret had when its content was last found to be the hub's own.
    let (mut checked, mut resting) = (
        HashMap::<Uid, String>::new(),
        HashMap::<Uid, Instant>::new(),
    );
    loop {
        resting.retain(|_, since| since.elapsed() < REST);
        let is_settled = |it: &Cluster| {
            version_of(it).is_some_and(|version| checked.get(&it.id()) == Some(&version))
        };
        let is_due = |it: &&Cluster| {
            it.is_founded()
                && !it.is_deleting()
                && !resting.contains_key(&it.id())
                && !is_settled(it)
        };
        let due: Vec<_> = hub.state.read(|state| {
            state
                .world
                .objects
                .clusters
                .values()
                .filter(is_due)
                .cloned()
                .collect()
        });
        hub.state.read(|state| {
            checked.retain(|cluster, _| state.world.objects.clusters.with_uid(*cluster).is_some())
        });
        for cluster in due {
            match write(hub, &cluster, version_of(&cluster).is_some()).await {
                Ok(version) => checked.extend(version.map(|version| (cluster.id(), version))),
                Err(error) => tracing::warn!(
                    "cannot write the Secret {}: {error:#}",
                    name_of(&cluster.key())
                ),
            }
            resting.insert(cluster.id(), Instant::now());
        }
        tokio::time::sleep(Duration::from_secs(1)).await;
    }
}

/// One of that name that is someone else's is left alone, and so is one that `may_do` and holds what the hub wrote.
/// It returns the version of the hub's own.
async fn write(hub: &Hub, cluster: &Cluster, may_do: bool) -> Result<Option<String>> {
    let (secrets, name) = (
        Api::<Secret>::namespaced(hub.client.clone(), cluster.key().namespace_or_default()),
        name_of(&cluster.key()),
    );
    if let Some(found) = secrets.get_opt(&name).await? {
        let content = found.data.as_ref().and_then(|data| data.get("value"));
        let is_intact =
            content.map(|it| sha256(&it.0).to_string()).as_ref() == found.annotations().get(DIGEST);
        if !found.labels().contains_key(LABEL) {
            return Ok(None);
        } else if may_do && is_intact {
            return Ok(found.resource_version());
        }
    }
    let life = Duration::from_secs(cluster.spec.certificate_seconds.unwrap_or(YEAR).into());
    let kubeconfig = kubeconfigs::issue(
        hub,
        cluster,
        &Bearer::member("windlass:gitops", ADMINS).lasting(life),
    )
    .await?;
    let kubeconfig = format!("{kubeconfig:#}\n");
    let identity = windlass_agent::client::credentials(&kubeconfig).await?.0;
    let credential = identity.and_then(|it| Claims::of_pem(&it.certificate).ok()?.credential());
    let secret = json!({
        "apiVersion": "v1",
        "kind": "Secret",
        "type": "cluster.x-k8s.io/secret",
        "metadata": {
            "name": name,
            "labels": {LABEL: cluster.id(), "cluster.x-k8s.io/cluster-name": cluster.name()},
            "annotations": {RENEW_AT: Timestamp::now() + life * 2 / 5, CREDENTIAL: credential, DIGEST: sha256(kubeconfig.as_bytes())},
            // For a write that crosses the cluster's deletion.
            "ownerReferences": [{"apiVersion": API_VERSION, "kind": "Cluster", "name": cluster.name(), "uid": cluster.id()}],
        },
        "data": {"value": k8s_openapi::ByteString(kubeconfig.into())},
    });
    Ok(secrets
        .patch(
            &name,
            &PatchParams::apply(MANAGER).force(),
            &Patch::Apply(secret),
        )
        .await?
        .resource_version())
}

/// Deletes the Secret of the cluster that has, or had, this UID.
pub(crate) async fn delete(hub: &Hub, namespace: &str, cluster: Uid) -> Result<()> {
    let (secrets, its) = (
        Api::<Secret>::namespaced(hub.client.clone(), namespace),
        format!("{LABEL}={cluster}"),
    );
    for secret in secrets
        .list_metadata(&kube::api::ListParams::default().labels(&its))
        .await?
    {
        match secrets
            .delete(&secret.name_any(), &Default::default())
            .await
        {
            Err(error) if !has_status(&error, 404) => return Err(error.into()),
            _ => {}
        }
    }
    Ok(())
}
