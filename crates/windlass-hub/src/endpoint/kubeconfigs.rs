//! `kubeconfig`: issuing, listing and revoking those of a cluster.

use std::sync::Arc;
use std::time::Duration;

use axum::Json;
use axum::extract::{Path, Query, State};
use axum::http::StatusCode;
use jiff::Timestamp;
use serde_json::Value;
use windlass_api::objects::{Cluster, Revoked, YEAR};
use windlass_api::operator::{Credential, CredentialsQuery, KubeconfigQuery};
use windlass_api::{Kind, Meta, Name, Uid};
use windlass_system::keys::{ADMINS, Bearer};

use super::operators::{Place, authorise, cluster, edit_status, identify, not_now};
use super::{Answer, Caller, Refusal};
use crate::issued::{
    Audience, {self},
};
use crate::{Hub, kubeconfigs};

async fn administered(hub: &Hub, caller: &Caller, place: Place) -> Answer<Cluster> {
    let subject = authorise(hub, caller, "get", Kind::Cluster, place, "kubeconfig").await?;
    let cluster = cluster(hub, &subject).await?;
    if cluster.is_founded() {
        Ok(cluster)
    } else {
        Err(not_now(&subject, "has no API yet"))
    }
}

/// An administrator's, for the caller. One that the caller has is not replaced while it is young.
pub(super) async fn own(
    State(hub): State<Arc<Hub>>,
    caller: Caller,
    place: Place,
    Query(KubeconfigQuery { has }): Query<KubeconfigQuery>,
) -> Answer<Json<Option<Value>>> {
    let (cluster, (user, _)) = (
        administered(&hub, &caller, place).await?,
        identify(&hub, &caller).await?,
    );
    if let Some(id) = has.filter(|id| !cluster.has_revoked(*id))
        && let Some(held) = issued::find(&hub.client, Audience::Cluster(cluster.id()), id).await?
        && held.user == user
        && Timestamp::now() < held.issued + held.expires.duration_since(held.issued) / 2
    {
        return Ok(Json(None));
    }
    Ok(Json(Some(
        kubeconfigs::issue(
            &hub,
            &cluster,
            &Bearer::member(user, ADMINS).valid_for(YEAR),
        )
        .await?,
    )))
}

pub(super) async fn issue(
    State(hub): State<Arc<Hub>>,
    caller: Caller,
    place: Place,
    Json(query): Json<CredentialsQuery>,
) -> Answer<Json<Value>> {
    let cluster = administered(&hub, &caller, place).await?;
    if let Some(refusal) = query.refusal() {
        return Err(Refusal(StatusCode::BAD_REQUEST, refusal));
    }
    let bearer = match query.user {
        Some(user) => Bearer {
            groups: query.groups,
            ..Bearer::user(user)
        },
        None => Bearer::member(identify(&hub, &caller).await?.0, ADMINS),
    };
    Ok(Json(
        kubeconfigs::issue(&hub, &cluster, &bearer.valid_for(query.seconds)).await?,
    ))
}

pub(super) async fn list(
    State(hub): State<Arc<Hub>>,
    caller: Caller,
    place: Place,
) -> Answer<Json<Vec<Credential>>> {
    let cluster = administered(&hub, &caller, place).await?;
    let mut all = issued::list(&hub.client, Audience::Cluster(cluster.id())).await?;
    all.iter_mut()
        .for_each(|credential| credential.revoked = cluster.has_revoked(credential.id));
    Ok(Json(all))
}

pub(super) async fn revoke(
    State(hub): State<Arc<Hub>>,
    caller: Caller,
    Path((namespace, name, id)): Path<(Name, Name, Uid)>,
) -> Answer<()> {
    let cluster = administered(&hub, &caller, Path((namespace, name))).await?;
    let found = issued::find(&hub.client, Audience::Cluster(cluster.id()), id).await?;
    let unknown = || {
        Refusal(
            StatusCode::NOT_FOUND,
            format!("{} has no kubeconfig {id}", cluster.subject()),
        )
    };
    let revoked = Revoked {
        id,
        expires: found.ok_or_else(unknown)?.expires,
    };
    // A replica's clock may be behind the hub's.
    let long_ago = Timestamp::now() - Duration::from_hours(24);
    edit_status(&hub, &cluster.subject(), |status| {
        status
            .revoked
            .retain(|earlier| earlier.id != id && earlier.expires > long_ago);
        status.revoked.push(revoked);
    })
    .await
    .map(drop)
}
