//! People's calls. The store's RBAC decides each one.

use std::sync::Arc;
use std::time::Duration;

use axum::extract::{DefaultBodyLimit, Path, Query, State};
use axum::http::StatusCode;
use axum::routing::{get, post};
use axum::{Json, Router};
use k8s_openapi::api::authentication::v1::TokenReview;
use k8s_openapi::api::authorization::v1::{
    ResourceAttributes, SubjectAccessReview, SubjectAccessReviewSpec,
};
use kube::Api;
use tokio::sync::oneshot;
use windlass_agent::client::has_status;
use windlass_api::objects::{Cluster, ClusterStatus};
use windlass_api::operator::{Differences, LogQuery};
use windlass_api::protocol::{Component, LogRequest};
use windlass_api::{GROUP, Kind, Meta, Name, Subject, Uid};
use windlass_plan::World;

use super::{Answer, Caller, Refusal};
use crate::{Hub, recovery};

pub(super) type Place = Path<(Name, Name)>;

pub(super) fn routes() -> Router<Arc<Hub>> {
    Router::new()
        .route("/ready", get(ready))
        .route(
            "/plan",
            post(super::plan::forecast).layer(DefaultBodyLimit::max(32 << 20)),
        )
        .route(
            "/namespaces/{namespace}/clusters/{name}/kubeconfig",
            get(super::kubeconfigs::own),
        )
        .route(
            "/namespaces/{namespace}/clusters/{name}/images",
            post(super::images::load).delete(super::images::unload),
        )
        .route(
            "/namespaces/{namespace}/clusters/{name}/preflight",
            post(super::preflight::check),
        )
        .route(
            "/namespaces/{namespace}/clusters/{name}/credentials",
            post(super::kubeconfigs::issue).get(super::kubeconfigs::list),
        )
        .route(
            "/namespaces/{namespace}/clusters/{name}/credentials/{id}",
            axum::routing::delete(super::kubeconfigs::revoke),
        )
        .route(
            "/namespaces/{namespace}/clusters/{name}/restore",
            post(super::restore::order),
        )
        .route(
            "/namespaces/{namespace}/backups/{name}/file",
            get(super::backups::file),
        )
        .route(
            "/namespaces/{namespace}/backups/{name}/contents",
            get(super::backups::contents),
        )
        .route(
            "/namespaces/{namespace}/clusters/{name}/timeline",
            get(super::timeline::of_cluster),
        )
        .route("/differences", get(differences))
        .route("/resume", post(resume))
        .route("/bundles", post(super::bundles::import))
        .route("/namespaces/{namespace}/machines/{name}/log", get(log))
}

/// The caller's user name and groups, as the store would see them.
pub(super) async fn identify(hub: &Hub, caller: &Caller) -> Answer<(String, Vec<String>)> {
    if caller.is_operator {
        return Ok((
            caller.claims.name.clone(),
            [&caller.claims.groups[..], &["system:authenticated".into()]].concat(),
        ));
    }
    let unknown = || {
        Refusal(
            StatusCode::UNAUTHORIZED,
            "the store accepts neither this certificate nor this token".into(),
        )
    };
    let mut review = TokenReview::default();
    review.spec.token = Some(caller.token.clone().ok_or_else(unknown)?);
    let status = Api::all(hub.client.clone())
        .create(&Default::default(), &review)
        .await?
        .status;
    let user = status
        .filter(|status| status.authenticated == Some(true))
        .and_then(|status| status.user)
        .ok_or_else(unknown)?;
    Ok((
        user.username.ok_or_else(unknown)?,
        user.groups.unwrap_or_default(),
    ))
}

/// Fails unless the store would let the caller do `verb` to that part of the object.
pub(super) async fn authorise(
    hub: &Hub,
    caller: &Caller,
    verb: &str,
    kind: Kind,
    Path((namespace, name)): Place,
    part: &str,
) -> Answer<Subject> {
    let what = ResourceAttributes {
        subresource: Some(part.into()),
        name: Some(name.to_string()),
        ..Default::default()
    };
    review(hub, caller, verb, kind, Some(&namespace), what).await?;
    Ok(Subject::new(kind, Some(&namespace), &name))
}

/// The same, for whatever `what` leaves open.
pub(super) async fn review(
    hub: &Hub,
    caller: &Caller,
    verb: &str,
    kind: Kind,
    namespace: Option<&Name>,
    what: ResourceAttributes,
) -> Answer<()> {
    let (user, groups) = identify(hub, caller).await?;
    let part = what
        .subresource
        .as_ref()
        .map(|part| format!("/{part}"))
        .unwrap_or_default();
    let place = namespace
        .map(|namespace| format!(" in {namespace}"))
        .unwrap_or_default();
    let refusal = Refusal(
        StatusCode::FORBIDDEN,
        format!("{user} may not {verb} {}{part}{place}", kind.plural()),
    );
    let attributes = ResourceAttributes {
        group: Some(GROUP.into()),
        resource: Some(kind.plural()),
        namespace: namespace.map(Name::to_string),
        verb: Some(verb.into()),
        ..what
    };
    let spec = SubjectAccessReviewSpec {
        user: Some(user),
        groups: Some(groups),
        resource_attributes: Some(attributes),
        ..Default::default()
    };
    let review = SubjectAccessReview {
        spec,
        ..Default::default()
    };
    let review = Api::all(hub.client.clone())
        .create(&Default::default(), &review)
        .await?;
    if review.status.is_some_and(|status| status.allowed) {
        Ok(())
    } else {
        Err(refusal)
    }
}

fn missing(subject: &Subject) -> Refusal {
    Refusal(
        StatusCode::NOT_FOUND,
        format!(
            "{subject} does not exist; `windlass get {}` lists them",
            subject.kind.plural()
        ),
    )
}

pub(super) fn not_now(subject: &Subject, state: &str) -> Refusal {
    Refusal(
        StatusCode::CONFLICT,
        format!(
            "{subject} {state}; see `windlass why {} {}`",
            subject.kind, subject.key.name
        ),
    )
}

/// From the store, since the caller may have seen a change that the hub has not.
pub(super) async fn cluster(hub: &Hub, subject: &Subject) -> Answer<Cluster> {
    let stored = crate::store::api_of(&hub.client, subject)
        .get_opt(subject.key.name.as_str())
        .await?;
    // As the planner sees it, so that a refused edit does not stand in the way of a restore or a kubeconfig.
    let mut seen = World::new(None, windlass_api::Architecture::NATIVE);
    seen.put_json(
        subject.clone(),
        serde_json::json!(stored.ok_or_else(|| missing(subject))?),
    );
    let cluster = seen
        .objects
        .clusters
        .get(&subject.key)
        .cloned()
        .ok_or_else(|| not_now(subject, "cannot be read"))?;
    if cluster.is_deleting() {
        Err(not_now(subject, "is being deleted"))
    } else {
        Ok(cluster)
    }
}

/// Changes what a user has asked for in a Cluster's status, however often the planner writes the rest meanwhile.
pub(super) async fn edit_status(
    hub: &Hub,
    subject: &Subject,
    edit: impl Fn(&mut ClusterStatus),
) -> Answer<Cluster> {
    loop {
        let mut cluster = cluster(hub, subject).await?;
        edit(cluster.status.get_or_insert_default());
        let whole = serde_json::from_value(serde_json::json!(cluster))?;
        match crate::store::api_of(&hub.client, subject)
            .replace_status(subject.key.name.as_str(), &Default::default(), &whole)
            .await
        {
            Err(error) if has_status(&error, 409) => {}
            stored => return Ok(stored.map(|_| cluster)?),
        }
    }
}

/// Answers once every status in the store is this hub's own.
async fn ready(State(hub): State<Arc<Hub>>) -> Answer<()> {
    match hub
        .state
        .until(Duration::from_secs(3), |state| state.has_settled)
        .await
    {
        true => Ok(()),
        false => Err(Refusal(
            StatusCode::SERVICE_UNAVAILABLE,
            "the hub is still starting".into(),
        )),
    }
}

async fn differences(State(hub): State<Arc<Hub>>, caller: Caller) -> Answer<Json<Differences>> {
    review(
        &hub,
        &caller,
        "update",
        Kind::Host,
        None,
        Default::default(),
    )
    .await?;
    Ok(Json(recovery::differences(&hub)?))
}

async fn resume(State(hub): State<Arc<Hub>>, caller: Caller) -> Answer<Json<Differences>> {
    review(
        &hub,
        &caller,
        "update",
        Kind::Host,
        None,
        Default::default(),
    )
    .await?;
    Ok(Json(
        tokio::spawn(async move { recovery::resume(&hub).await }).await??,
    ))
}

async fn log(
    State(hub): State<Arc<Hub>>,
    caller: Caller,
    place: Place,
    Query(LogQuery { component, lines }): Query<LogQuery>,
) -> Answer<Json<Vec<String>>> {
    let subject = authorise(&hub, &caller, "get", Kind::Machine, place, "log").await?;
    let machine = hub
        .state
        .read(|state| state.world.objects.machines.get(&subject.key).map(Meta::id))
        .ok_or_else(|| missing(&subject))?;
    let is_shared = hub.state.read(|state| {
        state
            .world
            .objects
            .machines
            .get(&subject.key)
            .is_none_or(|it| it.spec.hosts.selector.is_some())
    });
    // An agent's log tells of all that its host runs, and has run.
    if component == Component::Agent && is_shared {
        review(&hub, &caller, "get", Kind::Host, None, Default::default()).await?;
    }
    let (id, (reader, answer)) = (Uid::random(), oneshot::channel());
    hub.state.change_if(|state| {
        if let Some(line) =
            host_of(&state.world, machine).and_then(|host| state.lines.get_mut(&host))
        {
            line.readers.retain(|_, reader| !reader.is_closed());
            line.readers.insert(id, reader);
            line.mail.send_modify(|mail| {
                mail.logs.push(LogRequest {
                    id,
                    machine,
                    component,
                    lines,
                })
            });
        }
        false
    });
    match tokio::time::timeout(Duration::from_secs(10), answer).await {
        Ok(Ok(log)) => log
            .map(Json)
            .map_err(|reason| Refusal(StatusCode::NOT_FOUND, reason)),
        _ => Err(not_now(&subject, "has no agent that answers")),
    }
}

pub(super) fn host_of(world: &World, machine: Uid) -> Option<Uid> {
    world
        .objects
        .hosts
        .values()
        .find(|host| {
            host.spec
                .bindings
                .iter()
                .any(|binding| binding.machine.uid == machine)
        })
        .map(Meta::id)
}
