//! `kubeconfig`: issuing, listing and revoking those of a cluster.

use std::sync::Arc;
use std::time::Duration;

use axum::Json;
use axum::extract::{Path, Query, State};
use jiff::Timestamp;
use serde_json::Value;
use windlass_api::objects::{Cluster, YEAR};
use windlass_api::operator::{Credential, CredentialsQuery, KubeconfigQuery};
use windlass_api::{CredentialId, Kind, Meta, Name};
use windlass_client::issued::{self, Audience};
use windlass_pki::keys::{ADMINS, Bearer};
use windlass_plan::World;

use super::access::{ObjectPath, authorise, identify};
use super::clusters;
use crate::credentials::kubeconfigs;
use crate::hub::Hub;
use crate::serve::caller::Caller;
use crate::serve::refusal::{Answer, bad_request, not_found, not_now, unavailable};

/// The cluster, if it has an API and the caller may administer it.
async fn administered(hub: &Hub, caller: &Caller, path: ObjectPath) -> Answer<Cluster> {
    let subject = authorise(hub, caller, "get", Kind::Cluster, path, "kubeconfig").await?;
    let cluster = clusters::read(hub, &subject).await?;
    if !cluster.is_initialized() {
        return Err(not_now(&subject, "has no API yet"));
    }
    Ok(cluster)
}

/// An administrator's, for the caller. One that the caller has is not replaced while it is young.
pub(super) async fn own(
    State(hub): State<Arc<Hub>>,
    caller: Caller,
    path: ObjectPath,
    Query(KubeconfigQuery { has }): Query<KubeconfigQuery>,
) -> Answer<Json<Option<Value>>> {
    let cluster = administered(&hub, &caller, path).await?;
    let (user, _) = identify(&hub, &caller).await?;
    let held = match has {
        Some(id) => issued::find(&hub.client, Audience::Cluster(cluster.id()), id).await?,
        None => None,
    };
    let held = held.filter(|held| held.user == user);
    if let Some(held) = &held
        && !held.revoked
        && held.authority >= cluster.keys().authority
        && Timestamp::now() < held.issued + held.expires.duration_since(held.issued) / 2
    {
        return Ok(Json(None));
    }
    let bearer = Bearer::member(user, ADMINS).valid_for(YEAR);
    let kubeconfig = kubeconfigs::issue(&hub, &cluster, &bearer, held.map(|held| held.id)).await?;
    Ok(Json(Some(kubeconfig)))
}

pub(super) async fn issue(
    State(hub): State<Arc<Hub>>,
    caller: Caller,
    path: ObjectPath,
    Json(query): Json<CredentialsQuery>,
) -> Answer<Json<Value>> {
    let cluster = administered(&hub, &caller, path).await?;
    if let Some(why) = query.refusal() {
        return Err(bad_request(why));
    }
    let bearer = match query.user {
        Some(user) => Bearer {
            groups: query.groups,
            ..Bearer::user(user)
        },
        None => Bearer::member(identify(&hub, &caller).await?.0, ADMINS),
    };
    let bearer = bearer.valid_for(query.seconds);
    Ok(Json(
        kubeconfigs::issue(&hub, &cluster, &bearer, None).await?,
    ))
}

pub(super) async fn list(
    State(hub): State<Arc<Hub>>,
    caller: Caller,
    path: ObjectPath,
) -> Answer<Json<Vec<Credential>>> {
    let cluster = administered(&hub, &caller, path).await?;
    let mut all = issued::list(&hub.client, Audience::Cluster(cluster.id())).await?;
    for credential in &mut all {
        credential.revoked |= credential.authority < cluster.keys().oldest_authority;
    }
    Ok(Json(all))
}

pub(super) async fn revoke(
    State(hub): State<Arc<Hub>>,
    caller: Caller,
    Path((namespace, name, id)): Path<(Name, Name, CredentialId)>,
) -> Answer<()> {
    let cluster = administered(&hub, &caller, Path((namespace, name))).await?;
    let audience = Audience::Cluster(cluster.id());
    let Some(mut credential) = issued::find(&hub.client, audience, id).await? else {
        let cluster = cluster.subject();
        return Err(not_found(format!("{cluster} has no kubeconfig {id}")));
    };
    credential.revoked = true;
    issued::save(&hub.client, audience, &credential).await?;
    kubeconfigs::outdate_record(&hub, cluster.id());
    let is_seen = |world: &World| world.revoked.contains(&(cluster.id(), id));
    if !hub.until(Duration::from_secs(20), is_seen).await {
        return Err(unavailable(
            "the store does not show what was written; run this again",
        ));
    }
    Ok(())
}
