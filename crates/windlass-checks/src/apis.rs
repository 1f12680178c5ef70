//! What an API server depends on, and what its clients depend on.

use std::collections::BTreeMap;

use k8s_openapi::api::admissionregistration::v1::{
    MutatingWebhookConfiguration, ServiceReference, ValidatingWebhookConfiguration,
};
use k8s_openapi::api::discovery::v1::EndpointSlice;
use serde_json::Value;
use windlass_api::Version;

use crate::workloads::unmet;

/// Why an aggregated API does not answer. While it does not, namespaces cannot be deleted and
/// discovery fails.
pub fn api_service_trouble(api_service: &Value) -> Option<String> {
    if !api_service["spec"]["service"].is_object() {
        return None;
    }
    let name = api_service["metadata"]["name"].as_str()?;
    unmet(api_service, "Available").map(|why| format!("apiservice {name} {why}"))
}

/// Each webhook that refuses requests when its Service does not answer, with that Service.
pub fn strict_webhooks(
    validating: &[ValidatingWebhookConfiguration],
    mutating: &[MutatingWebhookConfiguration],
) -> Vec<(String, ServiceReference)> {
    let validating = validating.iter().flat_map(|all| &all.webhooks).flatten();
    let validating = validating.map(|hook| (&hook.name, &hook.failure_policy, &hook.client_config));
    let mutating = mutating.iter().flat_map(|all| &all.webhooks).flatten();
    let mutating = mutating.map(|hook| (&hook.name, &hook.failure_policy, &hook.client_config));
    validating
        .chain(mutating)
        .filter(|(_, policy, _)| policy.as_deref() != Some("Ignore"))
        .filter_map(|(name, _, client)| Some((name.clone(), client.service.clone()?)))
        .collect()
}

/// What to say of such a webhook when its Service has no endpoint.
pub fn unserved(webhook: &str, service: &ServiceReference) -> String {
    let service = format!("{}/{}", service.namespace, service.name);
    format!("webhook {webhook} calls service {service}, which has no endpoint that is ready")
}

/// Whether the Service whose slices these are has an endpoint that is ready.
pub fn has_endpoint(slices: &[EndpointSlice]) -> bool {
    let endpoints = slices.iter().flat_map(|slice| &slice.endpoints);
    let mut readiness = endpoints.map(|endpoint| endpoint.conditions.as_ref()?.ready);
    readiness.any(|ready| ready != Some(false))
}

/// The APIs that an API server has been asked for since it started and that are to be removed, each
/// with the first version that lacks it. `metrics` is what it serves at `/metrics`.
pub fn expiring_apis(metrics: &str) -> BTreeMap<String, Version> {
    metrics.lines().filter_map(expiring_api).collect()
}

fn expiring_api(line: &str) -> Option<(String, Version)> {
    let line = line.strip_prefix("apiserver_requested_deprecated_apis{")?;
    let (labels, _) = line.split_once('}')?;
    let pairs = labels.split(',').filter_map(|pair| pair.split_once('='));
    let labels: BTreeMap<_, _> = pairs.collect();
    let label = |name| Some(labels.get(name)?.trim_matches('"'));
    let api_version = format!("{}/{}", label("group")?, label("version")?);
    let api_version = api_version.trim_start_matches('/');
    let removed = format!("{}.0", label("removed_release")?).parse().ok()?;
    Some((format!("{} of {api_version}", label("resource")?), removed))
}

#[cfg(test)]
mod tests {
    use serde_json::{from_value, json};

    use super::*;

    #[test]
    fn only_apis_with_a_date_of_removal_are_expiring() {
        let line = |group: &str, removed: &str| {
            format!(
                "apiserver_requested_deprecated_apis{{group=\"{group}\",removed_release=\"{removed}\",\
                 resource=\"things\",subresource=\"\",version=\"v1beta1\"}} 1\n"
            )
        };
        let metrics = "# TYPE apiserver_requested_deprecated_apis gauge\n".to_owned()
            + &line("a.io", "1.33")
            + &line("", "");
        assert_eq!(
            expiring_apis(&metrics),
            [("things of a.io/v1beta1".into(), Version(1, 33, 0))].into()
        );
    }

    #[test]
    fn webhook_that_may_fail_or_is_outside_the_cluster_is_not_strict() {
        let hook = |name, policy, client| json!({"name": name, "failurePolicy": policy, "clientConfig": client, "sideEffects": "None", "admissionReviewVersions": []});
        let inside = json!({"service": {"namespace": "n", "name": "s"}});
        let hooks = [
            hook("a", "Fail", &inside),
            hook("b", "Ignore", &inside),
            hook("c", "Fail", &json!({"url": "https://c"})),
        ];
        let strict = strict_webhooks(&[from_value(json!({"webhooks": hooks})).unwrap()], &[]);
        assert_eq!(Vec::from_iter(strict.iter().map(|(name, _)| name)), ["a"]);
    }
}
