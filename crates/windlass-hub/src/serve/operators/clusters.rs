//! Reading the Cluster that a call is about.

use std::time::Duration;

use serde_json::json;
use windlass_api::objects::{Cluster, Object};
use windlass_api::{Kind, Meta, Subject};
use windlass_client::store;
use windlass_plan::World;

use crate::hub::Hub;
use crate::serve::refusal::{Answer, missing, not_now};

/// It comes from the store, since the caller may have seen a change that the hub has not. It has the accepted spec, so
/// that a refused edit does not stand in the way of a restore or a kubeconfig.
pub(super) async fn read(hub: &Hub, subject: &Subject) -> Answer<Cluster> {
    let api = store::api_of(&hub.client, subject);
    let Some(stored) = api.get_opt(subject.key.name.as_str()).await? else {
        return Err(missing(subject));
    };
    let Ok(Object::Cluster(cluster)) = Object::with_accepted_spec(Kind::Cluster, json!(stored))
    else {
        return Err(not_now(subject, "cannot be read"));
    };
    if cluster.is_deleting() {
        return Err(not_now(subject, "is being deleted"));
    }
    if let Some(template) = &cluster.spec.spare_of {
        let hint = format!(
            "is a spare, which no one may use; run `windlass create NAME --template {}`",
            template.name
        );
        return Err(not_now(subject, &hint));
    }
    // The planner would take an Image or a Restore for an orphan if it came before its Cluster.
    let is_seen = |world: &World| {
        let has_keys = !cluster.is_taking_a_spare() || world.has_keys(&cluster);
        has_keys && world.objects.clusters.with_uid(cluster.id()).is_some()
    };
    if !hub.until(Duration::from_secs(20), is_seen).await {
        return Err(not_now(subject, "is not known to the hub yet"));
    }
    Ok(*cluster)
}
