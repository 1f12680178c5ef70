//! Kubernetes Events: a Warning for a wait that has lasted too long, and a Normal one for each decision.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use k8s_openapi::api::core::v1::{Event, EventSource, ObjectReference};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use windlass_api::operator::EVENT_OF;
use windlass_api::{API_VERSION, Finding, Name, Reference};
use windlass_client::kubernetes::api_error;
use windlass_client::store::MANAGER;
use windlass_plan::{Action, Decision};

use crate::hub::Hub;

/// How long the Events of one plan may take. The rest are dropped, so that they do not pile up while the store is slow.
const PATIENCE: Duration = Duration::from_secs(60);

pub(super) async fn announce(hub: &Hub, object: &Reference, finding: &Finding) {
    let code = finding.code.to_string();
    tracing::warn!(code, "{}: {}", object.subject(), finding.cause);
    let message = format!("{}. {}", finding.cause, finding.fix);
    record(hub, object, "Warning", code, message).await;
}

/// Records the decisions whose writes have succeeded. That happens beside planning, and holds nothing up.
pub(super) fn record_decisions(hub: &Arc<Hub>, mut decisions: Vec<Decision>, done: &[&Action]) {
    let written: BTreeSet<_> = done.iter().filter_map(|action| action.target()).collect();
    decisions.retain(|decision| written.contains(&decision.write));
    let hub = hub.clone();
    tokio::spawn(tokio::time::timeout(PATIENCE, async move {
        for Decision { about, reason, .. } in decisions {
            record(
                &hub,
                &about,
                "Normal",
                format!("{reason:?}"),
                reason.to_string(),
            )
            .await;
        }
    }));
}

async fn record(hub: &Hub, object: &Reference, type_: &str, reason: String, message: String) {
    let now = Time(Timestamp::now());
    let mut event = Event {
        involved_object: ObjectReference {
            api_version: Some(API_VERSION.into()),
            kind: Some(object.kind.as_str().into()),
            namespace: object.namespace.as_ref().map(Name::to_string),
            name: Some(object.name.to_string()),
            uid: Some(object.uid.to_string()),
            ..ObjectReference::default()
        },
        type_: Some(type_.into()),
        reason: Some(reason),
        message: Some(message),
        source: Some(EventSource {
            component: Some(MANAGER.into()),
            host: None,
        }),
        first_timestamp: Some(now.clone()),
        last_timestamp: Some(now),
        ..Event::default()
    };
    event.metadata.generate_name = Some(format!("{}-", object.name));
    let about = hub.world(|world| world.objects.get(&object.subject()));
    if let Some(cluster) = about.and_then(|about| about.cluster()) {
        event.metadata.labels = Some([(EVENT_OF.into(), cluster.to_string())].into());
    }
    let events = hub.api(object.subject().key.namespace_or_default());
    // An Event is a courtesy. A namespace that is being deleted takes none, and that must hold up no status.
    if let Err(error) = events.create(&Default::default(), &event).await {
        tracing::warn!("cannot record an Event: {}", api_error(error));
    }
}
