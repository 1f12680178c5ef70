//! What is wrong with an add-on's objects, down to their pods.

use k8s_openapi::api::core::v1::Pod;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use kube::api::{DynamicObject, ListParams};
use kube::core::Selector;
use kube::{Api, Client, ResourceExt};
use serde_json::json;
use windlass_checks::workloads::shortfall;
use windlass_checks::{has_finished, pod_trouble};

use super::key::ObjectKey;

/// Bounds the calls of one look, and the size of the report.
const MOST_OBJECTS: usize = 5;
const MOST_PODS: usize = 3;

pub(super) async fn troubles(client: &Client, live: &[DynamicObject]) -> Vec<String> {
    let lacking: Vec<_> = live
        .iter()
        .filter_map(|object| Some((object, shortfall(&json!(object))?)))
        .collect();
    let mut troubles = Vec::new();
    for (object, lack) in lacking.into_iter().take(MOST_OBJECTS) {
        troubles.push(format!("{} {lack:.400}", ObjectKey::of(object)));
        let mut pods = pods_of(client, object).await.unwrap_or_default();
        pods.retain(|pod| pod.metadata.deletion_timestamp.is_none() && !has_finished(pod));
        troubles.extend(pods.iter().filter_map(pod_trouble).take(MOST_PODS));
    }
    troubles
}

async fn pods_of(client: &Client, object: &DynamicObject) -> Option<Vec<Pod>> {
    if object.types.as_ref()?.kind == "Pod" {
        return Some(vec![object.clone().try_parse().ok()?]);
    }
    let selector: LabelSelector =
        serde_json::from_value(object.data["spec"]["selector"].clone()).ok()?;
    let selector = Selector::try_from(selector).ok()?;
    if selector.selects_all() {
        return None;
    }
    let selected = ListParams::default().labels_from(&selector).limit(500);
    let pods = Api::namespaced(client.clone(), &object.namespace()?);
    Some(pods.list(&selected).await.ok()?.items)
}
