//! Who an operator is, and what they may do. The store answers both.

use axum::extract::Path;
use axum::http::StatusCode;
use k8s_openapi::api::authentication::v1::TokenReview;
use k8s_openapi::api::authorization::v1::{ResourceAttributes, SubjectAccessReview};
use kube::Api;
use windlass_api::{GROUP, Kind, Name, Subject};

use crate::hub::Hub;
use crate::serve::caller::Caller;
use crate::serve::refusal::{Answer, Refusal, forbidden};

/// The namespace and the name in a call's path.
pub(super) type ObjectPath = Path<(Name, Name)>;

/// The caller's user name and groups, as the store would see them.
pub(super) async fn identify(hub: &Hub, caller: &Caller) -> Answer<(String, Vec<String>)> {
    if caller.is_operator {
        let mut groups = caller.claims.groups.clone();
        groups.push("system:authenticated".into());
        return Ok((caller.claims.name.clone(), groups));
    }
    if let (Some(token), Ok(console)) = (&caller.token, &hub.console)
        && let Some(user) = console.user_of(token)
    {
        return Ok((user.name, user.groups));
    }
    if caller.token.is_some() {
        let mut review = TokenReview::default();
        review.spec.token = caller.token.clone();
        let reviews = Api::all(hub.client.clone());
        if let Some(status) = reviews.create(&Default::default(), &review).await?.status
            && status.authenticated == Some(true)
            && let Some(user) = status.user
            && let Some(name) = user.username
        {
            return Ok((name, user.groups.unwrap_or_default()));
        }
    }
    let why = "the store accepts neither this certificate nor this token";
    Err(Refusal(StatusCode::UNAUTHORIZED, why.into()))
}

/// Fails unless the store would let the caller do `verb` to that part of the object. An empty part is the whole.
pub(super) async fn authorise(
    hub: &Hub,
    caller: &Caller,
    verb: &str,
    kind: Kind,
    Path((namespace, name)): ObjectPath,
    part: &str,
) -> Answer<Subject> {
    let mut action = action(verb, kind, Some(&namespace));
    action.name = Some(name.to_string());
    action.subresource = Some(part.into());
    review(hub, caller, action).await?;
    Ok(Subject::new(kind, Some(&namespace), &name))
}

/// The same, for all objects of a kind in one namespace or in all.
pub(super) async fn authorise_all(
    hub: &Hub,
    caller: &Caller,
    verb: &str,
    kind: Kind,
    namespace: Option<&Name>,
) -> Answer<()> {
    review(hub, caller, action(verb, kind, namespace)).await
}

fn action(verb: &str, kind: Kind, namespace: Option<&Name>) -> ResourceAttributes {
    ResourceAttributes {
        group: Some(GROUP.into()),
        resource: Some(kind.plural()),
        namespace: namespace.map(Name::to_string),
        verb: Some(verb.into()),
        ..ResourceAttributes::default()
    }
}

async fn review(hub: &Hub, caller: &Caller, action: ResourceAttributes) -> Answer<()> {
    let (user, groups) = identify(hub, caller).await?;
    let mut review = SubjectAccessReview::default();
    review.spec.user = Some(user.clone());
    review.spec.groups = Some(groups);
    review.spec.resource_attributes = Some(action.clone());
    let reviews = Api::all(hub.client.clone());
    let status = reviews.create(&Default::default(), &review).await?.status;
    if status.is_some_and(|status| status.allowed) {
        return Ok(());
    }
    let mut what = action.resource.unwrap_or_default();
    if let Some(part) = action.subresource.filter(|part| !part.is_empty()) {
        what = format!("{what}/{part}");
    }
    if let Some(namespace) = action.namespace {
        what = format!("{what} in {namespace}");
    }
    let verb = action.verb.unwrap_or_default();
    Err(forbidden(format!("{user} may not {verb} {what}")))
}
