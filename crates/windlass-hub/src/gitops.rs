//! A Secret with each cluster's kubeconfig, where Cluster API would put it, renewed at half life.

use std::{collections::HashMap, convert::Infallible, time::Duration};

use anyhow::Result;
use futures::StreamExt;
use jiff::Timestamp;
use k8s_openapi::api::core::v1::Secret;
use kube::{
    Api, ResourceExt,
    api::{Patch, PatchParams},
    core::PartialObjectMeta,
    runtime::{
        reflector::{self, ObjectRef},
        watcher::Config,
    },
};
use serde_json::json;
use tokio::time::Instant;
use windlass_agent::client::has_status;
use windlass_api::{
    API_VERSION, Key, Meta, Uid,
    objects::{Cluster, YEAR},
};
use windlass_system::keys::{ADMINS, Bearer};

use crate::{Hub, kubeconfigs, setup::MANAGER, store};

/// On such a Secret: its Cluster's UID.
const LABEL: &str = "windlass.dev/kubeconfig-of";
const RENEW_AT: &str = "windlass.dev/renew-at";
/// How long a cluster's Secret is left alone after a write, or a failure to make one.
const REST: Duration = Duration::from_secs(10);

fn name_of(cluster: &Key) -> String {
    format!("{}-kubeconfig", cluster.name)
}

pub(crate) async fn keep(hub: &Hub) -> Infallible {
    let (cache, mut writer) = reflector::store::<PartialObjectMeta<Secret>>();
    let events = store::events(Api::all(hub.client.clone()), Config::default().labels(LABEL));
    let _watch = windlass_system::Task::spawn(events.map(move |event| writer.apply_watcher_event(&event)).collect());
    let _ = cache.wait_until_ready().await;
    let is_young = |cluster: &Cluster| {
        let key = cluster.key();
        cache.get(&ObjectRef::new(&name_of(&key)).within(key.namespace_or_default())).is_some_and(|secret| {
            let due = secret.annotations().get(RENEW_AT).and_then(|due| due.parse::<Timestamp>().ok());
            secret.labels().get(LABEL) == cluster.metadata.uid.as_ref() && due.is_some_and(|due| due > Timestamp::now())
        })
    };
    let mut resting = HashMap::<Uid, Instant>::new();
    loop {
        resting.retain(|_, since| since.elapsed() < REST);
        let is_due =
            |it: &&Cluster| it.is_founded() && !it.is_deleting() && !resting.contains_key(&it.id()) && !is_young(it);
        let due: Vec<_> =
            hub.state.read(|state| state.world.objects.clusters.values().filter(is_due).cloned().collect());
        for cluster in due {
            if let Err(error) = write(hub, &cluster).await {
                tracing::warn!("cannot write the Secret {}: {error:#}", name_of(&cluster.key()));
            }
            resting.insert(cluster.id(), Instant::now());
        }
        tokio::time::sleep(Duration::from_secs(1)).await;
    }
}

/// One of that name that is someone else's is left alone.
async fn write(hub: &Hub, cluster: &Cluster) -> Result<()> {
    let (secrets, name) =
        (Api::<Secret>::namespaced(hub.client.clone(), cluster.key().namespace_or_default()), name_of(&cluster.key()));
    if secrets.get_metadata_opt(&name).await?.is_some_and(|secret| !secret.labels().contains_key(LABEL)) {
        return Ok(());
    }
    let life = Duration::from_secs(cluster.spec.certificate_seconds.unwrap_or(YEAR).into());
    let kubeconfig = kubeconfigs::issue(hub, cluster, &Bearer::member("windlass:gitops", ADMINS).lasting(life)).await?;
    let secret = json!({
        "apiVersion": "v1",
        "kind": "Secret",
        "type": "cluster.x-k8s.io/secret",
        "metadata": {
            "name": name,
            "labels": {LABEL: cluster.id(), "cluster.x-k8s.io/cluster-name": cluster.name()},
            "annotations": {RENEW_AT: Timestamp::now() + life * 2 / 5},
            // For a write that crosses the cluster's deletion.
            "ownerReferences": [{"apiVersion": API_VERSION, "kind": "Cluster", "name": cluster.name(), "uid": cluster.id()}],
        },
        "data": {"value": k8s_openapi::ByteString(format!("{kubeconfig:#}\n").into())},
    });
    Ok(secrets.patch(&name, &PatchParams::apply(MANAGER).force(), &Patch::Apply(secret)).await.map(drop)?)
}

/// Deletes the Secret of the cluster that has, or had, this UID.
pub(crate) async fn delete(hub: &Hub, namespace: &str, cluster: Uid) -> Result<()> {
    let (secrets, its) = (Api::<Secret>::namespaced(hub.client.clone(), namespace), format!("{LABEL}={cluster}"));
    for secret in secrets.list_metadata(&kube::api::ListParams::default().labels(&its)).await? {
        match secrets.delete(&secret.name_any(), &Default::default()).await {
            Err(error) if !has_status(&error, 404) => return Err(error.into()),
            _ => {}
        }
    }
    Ok(())
}
