//! Clusters' kubeconfigs, and the copies that commands leave on the hub's machine.

use std::convert::Infallible;
use std::path::Path;
use std::time::Duration;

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
use windlass_plan::World;

use super::authority;
use crate::hub::Hub;
use crate::state::State;

/// `replaced` is the one that Windlass itself has kept where the new one is to go.
pub(crate) async fn issue(
    hub: &Hub,
    cluster: &Cluster,
    user: &Bearer,
    replaced: Option<CredentialId>,
) -> Result<Value> {
    let endpoint = cluster.endpoint().context("it has no API yet")?;
    let status = cluster.keys();
    let keyring = authority::keyring(hub, cluster.id(), status.replicas).await?;
    let audience = Audience::Cluster(cluster.id());
    let signer = (status.authority, &keyring.signer().cluster);
    let user = issued::issue(&hub.client, audience, signer, user).await?;
    if let Some(id) = replaced {
        issued::mark_renewed(&hub.client, audience, id).await?;
    }
    outdate_record(hub, cluster.id());
    let roots = keyring.server_authorities();
    Ok(keys::kubeconfig(
        cluster.name().as_str(),
        endpoint,
        &roots,
        &user,
    ))
}

/// Has a cluster's replicas fetch its record again, since that lists its kubeconfigs.
pub(crate) fn outdate_record(hub: &Hub, cluster: ClusterId) {
    hub.state
        .change_quietly(|state| state.credentials_changed.insert(cluster, Timestamp::now()));
    outdate_list(hub, cluster);
}

/// Has the planner ask again for a cluster's kubeconfigs, if it has asked before.
pub(crate) fn outdate_list(hub: &Hub, cluster: ClusterId) {
    if hub.world(|world| world.kubeconfigs.contains_key(&cluster)) {
        hub.state
            .change_of(cluster, |state| state.world.kubeconfigs.remove(&cluster));
    }
}

pub(crate) async fn list_for_planner(hub: &Hub, cluster: ClusterId) -> Result<()> {
    let changed = |state: &State| state.credentials_changed.get(&cluster).copied();
    let before = hub.state.read(changed);
    let all = issued::list(&hub.client, Audience::Cluster(cluster)).await?;
    hub.state.change_of(cluster, |state| {
        if changed(state) == before {
            state.world.kubeconfigs.insert(cluster, all);
        }
    });
    Ok(())
}

pub(crate) fn is_revoked(hub: &Hub, cluster: ClusterId, credential: CredentialId) -> bool {
    hub.world(|world| world.revoked.contains(&(cluster, credential)))
}

/// Renews the copies at half life, and as soon as a new CA signs.
pub(crate) async fn renew_copies(hub: &Hub) -> Infallible {
    let rotations = |world: &World| {
        let clusters = world.objects.clusters.values();
        clusters
            .map(|it| u64::from(it.keys().authority.0))
            .sum::<u64>()
    };
    loop {
        let seen = hub.world(rotations);
        let clusters: Vec<_> = hub.world(|world| world.objects.clusters.keys().cloned().collect());
        for cluster in clusters {
            let path = hub.settings.kubeconfigs.join(kubeconfig_name(&cluster));
            if path.exists()
                && let Err(error) = renew(hub, &cluster, &path).await
            {
                tracing::warn!("cannot renew {}: {error:#}", path.display());
            }
        }
        let until_a_rotation = async {
            while hub.world(rotations) == seen {
                tokio::time::sleep(Duration::from_secs(2)).await;
            }
        };
        let rest = keys::renewal_check(hub.settings.certificate_life);
        let _ = tokio::time::timeout(rest, until_a_rotation).await;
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
    let id = claims.credential();
    if cluster.is_deleting() || id.is_some_and(is_revoked) {
        return Ok(());
    }
    let status = cluster.keys();
    if claims.is_young()
        && (status.authority.is_first()
            || claims.is_from(
                &authority::keyring(hub, cluster.id(), status.replicas)
                    .await?
                    .signer()
                    .cluster,
            ))
    {
        return Ok(());
    }
    let renewed = issue(hub, &cluster, &Bearer::member(claims.name, ADMINS), id).await?;
    files::write(path, format!("{renewed:#}\n"), files::PRIVATE)?;
    Ok(())
}
