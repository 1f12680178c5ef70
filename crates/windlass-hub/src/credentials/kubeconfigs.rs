//! Clusters' kubeconfigs, and the copies that commands leave on the hub's machine.

use std::convert::Infallible;
use std::path::Path;

use anyhow::{Context, Result};
use jiff::Timestamp;
use serde_json::Value;
use windlass_api::objects::Cluster;
use windlass_api::{ClusterId, CredentialId, Key, Meta};
use windlass_client::issued::{self, Audience};
use windlass_client::kubeconfig_name;
use windlass_client::kubernetes::credentials;
use windlass_linux::files;
use windlass_pki::keys::{self, ADMINS, Bearer, Claims};

use super::authority;
use crate::hub::Hub;

pub(crate) async fn issue(hub: &Hub, cluster: &Cluster, user: &Bearer) -> Result<Value> {
    let status = cluster.status.as_ref();
    let endpoint = status.and_then(|status| status.endpoint.as_ref());
    let endpoint = endpoint.context("it has no API yet")?;
    let authority = authority::of_cluster(hub, cluster.id()).await?.cluster;
    let audience = Audience::Cluster(cluster.id());
    let user = issued::issue(&hub.client, audience, &authority, user).await?;
    outdate_record(hub, cluster.id());
    let name = cluster.name();
    let root = &authority.certificate;
    Ok(keys::kubeconfig(name.as_str(), endpoint, root, &user))
}

/// Has a cluster's replicas fetch its record again, since that lists its kubeconfigs.
pub(crate) fn outdate_record(hub: &Hub, cluster: ClusterId) {
    hub.state
        .change_quietly(|state| state.credentials_changed.insert(cluster, Timestamp::now()));
}

pub(crate) fn is_revoked(hub: &Hub, cluster: ClusterId, credential: CredentialId) -> bool {
    hub.world(|world| world.revoked.contains(&(cluster, credential)))
}

/// Renews the copies at half life.
pub(crate) async fn renew_copies(hub: &Hub) -> Infallible {
    loop {
        let clusters: Vec<_> = hub.world(|world| world.objects.clusters.keys().cloned().collect());
        for cluster in clusters {
            let path = hub.settings.kubeconfigs.join(kubeconfig_name(&cluster));
            if path.exists()
                && let Err(error) = renew(hub, &cluster, &path).await
            {
                tracing::warn!("cannot renew {}: {error:#}", path.display());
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
    let Some(cluster) = hub.world(|world| world.objects.clusters.get(cluster).cloned()) else {
        return Ok(());
    };
    let is_revoked = |id| is_revoked(hub, cluster.id(), id);
    if claims.is_young() || cluster.is_deleting() || claims.credential().is_some_and(is_revoked) {
        return Ok(());
    }
    let renewed = issue(hub, &cluster, &Bearer::member(claims.name, ADMINS)).await?;
    files::write(path, format!("{renewed:#}\n"), files::PRIVATE)?;
    Ok(())
}
