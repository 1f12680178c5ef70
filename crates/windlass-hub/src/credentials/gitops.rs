//! A Secret with each cluster's kubeconfig, where Cluster API would put it. It is renewed at half life, or once it has
//! been revoked or overwritten, or a new CA signs.

use std::collections::HashMap;
use std::convert::Infallible;
use std::time::Duration;

use anyhow::Result;
use futures::StreamExt;
use jiff::Timestamp;
use k8s_openapi::api::core::v1::Secret;
use kube::api::{ListParams, Patch, PatchParams};
use kube::core::PartialObjectMeta;
use kube::runtime::reflector::{self, ObjectRef, Store};
use kube::runtime::watcher::Config;
use kube::{Api, ResourceExt};
use serde_json::json;
use tokio::time::Instant;
use windlass_api::objects::{Cluster, KeySet, YEAR};
use windlass_api::{API_VERSION, ClusterId, Meta};
use windlass_client::kubernetes::{credentials, has_status};
use windlass_client::store::{self, MANAGER};
use windlass_linux::Task;
use windlass_pki::keys::{ADMINS, Bearer, Claims, sha256};
use windlass_plan::World;

use super::kubeconfigs;
use crate::hub::Hub;

/// On such a Secret: its Cluster's UID.
const LABEL: &str = "windlass.dev/kubeconfig-of";
const RENEW_AT: &str = "windlass.dev/renew-at";
/// On such a Secret: the ID of its kubeconfig, and the digest of that.
const CREDENTIAL: &str = "windlass.dev/credential";
const DIGEST: &str = "windlass.dev/digest";
/// On such a Secret: the set of keys that brought its CA.
const AUTHORITY: &str = "windlass.dev/authority";
/// How long a cluster's Secret is left alone after a write, or a failure to make one.
const REST: Duration = Duration::from_secs(10);

type Secrets = Store<PartialObjectMeta<Secret>>;

fn name_of(cluster: &Cluster) -> String {
    format!("{}-kubeconfig", cluster.name())
}

/// The version of a cluster's Secret, if its metadata says that it will still do.
fn valid_version(secrets: &Secrets, world: &World, cluster: &Cluster) -> Option<String> {
    let place = ObjectRef::new(&name_of(cluster)).within(cluster.key().namespace_or_default());
    let secret = secrets.get(&place)?;
    let due: Timestamp = secret.annotations().get(RENEW_AT)?.parse().ok()?;
    let credential = secret.annotations().get(CREDENTIAL)?.parse().ok()?;
    let is_of_cluster = secret.labels().get(LABEL) == cluster.metadata.uid.as_ref();
    let is_revoked = world.revoked.contains(&(cluster.id(), credential));
    let authority = secret
        .annotations()
        .get(AUTHORITY)
        .and_then(|it| it.parse().ok());
    let is_outdated = KeySet(authority.unwrap_or(0)) < cluster.keys().authority;
    if !is_of_cluster || is_revoked || is_outdated || due <= Timestamp::now() {
        return None;
    }
    secret.resource_version()
}

pub(crate) async fn reconcile(hub: &Hub) -> Infallible {
    let (secrets, mut writer) = reflector::store();
    let labelled = Config::default().labels(LABEL);
    let events = store::events(Api::all(hub.client.clone()), labelled);
    let mirrored = events.map(move |event| writer.apply_watcher_event(&event));
    let _watch = Task::spawn(mirrored.collect());
    let _ = secrets.wait_until_ready().await;
    // The version that each Secret had when its content was last found to be the hub's own.
    let mut checked = HashMap::<ClusterId, String>::new();
    let mut resting = HashMap::<ClusterId, Instant>::new();
    loop {
        resting.retain(|_, since| since.elapsed() < REST);
        let mut due = Vec::new();
        hub.world(|world| {
            checked.retain(|cluster, _| world.objects.clusters.with_uid(*cluster).is_some());
            for cluster in world.objects.clusters.values() {
                let version = valid_version(&secrets, world, cluster);
                let is_settled =
                    version.is_some() && checked.get(&cluster.id()) == version.as_ref();
                let is_anyones = cluster.spec.spare_of.is_none() && !cluster.is_taking_a_spare();
                let needs_one = cluster.is_initialized() && !cluster.is_deleting() && is_anyones;
                if needs_one && !is_settled && !resting.contains_key(&cluster.id()) {
                    due.push((cluster.clone(), version.is_some()));
                }
            }
        });
        for (cluster, is_valid) in due {
            let name = name_of(&cluster);
            match write(hub, &cluster, is_valid).await {
                Ok(version) => checked.extend(version.map(|version| (cluster.id(), version))),
                Err(error) => tracing::warn!("cannot write the Secret {name}: {error:#}"),
            }
            resting.insert(cluster.id(), Instant::now());
        }
        tokio::time::sleep(Duration::from_secs(1)).await;
    }
}

/// One of that name that is someone else's is left alone, and so is one that `is_valid` and holds what the hub wrote.
/// It returns the version of the hub's own.
async fn write(hub: &Hub, cluster: &Cluster, is_valid: bool) -> Result<Option<String>> {
    let secrets = hub.api::<Secret>(cluster.key().namespace_or_default());
    let name = name_of(cluster);
    let mut replaced = None;
    if let Some(found) = secrets.get_opt(&name).await? {
        replaced = found
            .annotations()
            .get(CREDENTIAL)
            .and_then(|id| id.parse().ok());
        if !found.labels().contains_key(LABEL) {
            return Ok(None);
        }
        let content = found.data.as_ref().and_then(|data| data.get("value"));
        let digest = content.map(|content| sha256(&content.0).to_string());
        if is_valid && digest.as_ref() == found.annotations().get(DIGEST) {
            return Ok(found.resource_version());
        }
    }
    let life = Duration::from_secs(cluster.spec.certificate_seconds.unwrap_or(YEAR).into());
    let user = Bearer::member("windlass:gitops", ADMINS).lasting(life);
    let kubeconfig = format!(
        "{:#}\n",
        kubeconfigs::issue(hub, cluster, &user, replaced).await?
    );
    let (identity, _) = credentials(&kubeconfig).await?;
    let credential = identity.and_then(|own| Claims::of_pem(&own.certificate).ok()?.credential());
    let secret = Patch::Apply(json!({
        "apiVersion": "v1",
        "kind": "Secret",
        "type": "cluster.x-k8s.io/secret",
        "metadata": {
            "name": name,
            "labels": {LABEL: cluster.id(), "cluster.x-k8s.io/cluster-name": cluster.name()},
            "annotations": {RENEW_AT: Timestamp::now() + life * 2 / 5, CREDENTIAL: credential, AUTHORITY: cluster.keys().authority.0.to_string(), DIGEST: sha256(kubeconfig.as_bytes())},
            // For a write that crosses the cluster's deletion.
            "ownerReferences": [{"apiVersion": API_VERSION, "kind": "Cluster", "name": cluster.name(), "uid": cluster.id()}],
        },
        "data": {"value": k8s_openapi::ByteString(kubeconfig.into())},
    }));
    let apply = PatchParams::apply(MANAGER).force();
    let written = secrets.patch(&name, &apply, &secret).await?;
    Ok(written.resource_version())
}

/// Deletes the Secret of the cluster that has, or had, this ID.
pub(crate) async fn delete(hub: &Hub, namespace: &str, cluster: ClusterId) -> Result<()> {
    let secrets = hub.api::<Secret>(namespace);
    let of_cluster = ListParams::default().labels(&format!("{LABEL}={cluster}"));
    for secret in secrets.list_metadata(&of_cluster).await? {
        let name = secret.name_any();
        if let Err(error) = secrets.delete(&name, &Default::default()).await
            && !has_status(&error, 404)
        {
            return Err(error.into());
        }
    }
    Ok(())
}
