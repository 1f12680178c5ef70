//! Administrators' kubeconfigs, and the copies that commands leave on the hub's machine.

use std::convert::Infallible;
use std::path::Path;

use anyhow::{Context, Result};
use serde_json::Value;
use windlass_agent::client::credentials;
use windlass_api::objects::Cluster;
use windlass_api::{Key, Meta};
use windlass_system::files;
use windlass_system::keys::{
    ADMINS, Bearer, Claims, {self},
};

use crate::{Hub, authority};

/// The name of a cluster's file in the folder of kubeconfigs.
pub fn kubeconfig_name(cluster: &Key) -> String {
    format!("{}.{}.yaml", cluster.name, cluster.namespace_or_default())
}

pub(crate) async fn issue(hub: &Hub, cluster: &Cluster, user: &Bearer) -> Result<Value> {
    let endpoint = cluster
        .status
        .as_ref()
        .and_then(|status| status.endpoint.as_ref())
        .context("it has no API yet")?;
    let authority = authority::of_cluster(hub, cluster.id()).await?.cluster;
    let user = crate::issued::issue(
        &hub.client,
        crate::issued::Audience::Cluster(cluster.id()),
        &authority,
        user,
    )
    .await?;
    hub.records
        .issued()
        .insert(cluster.id(), jiff::Timestamp::now());
    Ok(keys::kubeconfig(
        cluster.name().as_str(),
        endpoint,
        &authority.certificate,
        &user,
    ))
}

/// Renews those copies at half life.
pub(crate) async fn keep_young(hub: &Hub) -> Infallible {
    loop {
        let place = |key: &Key| hub.settings.kubeconfigs.join(kubeconfig_name(key));
        let keys: Vec<_> = hub
            .state
            .read(|state| state.world.objects.clusters.keys().cloned().collect());
        for key in keys.iter().filter(|key| place(key).exists()) {
            if let Err(error) = renew(hub, key, &place(key)).await {
                tracing::warn!("cannot renew {}: {error:#}", place(key).display());
            }
        }
        tokio::time::sleep(keys::renewal_check(hub.settings.certificate_life)).await;
    }
}

async fn renew(hub: &Hub, cluster: &Key, path: &Path) -> Result<()> {
    let (Some(held), _) = credentials(&files::read(path)?).await? else {
        return Ok(());
    };
    let claims = Claims::of_pem(&held.certificate)?;
    let cluster = hub.state.read(|state| {
        state
            .world
            .objects
            .clusters
            .get(cluster)
            .filter(|_| !claims.is_young())
            .cloned()
    });
    let is_revoked = |cluster: &Cluster| {
        claims
            .credential()
            .is_some_and(|id| cluster.has_revoked(id))
    };
    match cluster.filter(|cluster| !cluster.is_deleting() && !is_revoked(cluster)) {
        Some(cluster) => files::write(
            path,
            format!(
                "{:#}\n",
                issue(hub, &cluster, &Bearer::member(claims.name, ADMINS)).await?
            ),
            files::PRIVATE,
        ),
        None => Ok(()),
    }
}
