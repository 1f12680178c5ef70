//! What an API server depends on, and what its clients depend on.

use std::collections::BTreeMap;

use k8s_openapi::api::admissionregistration::v1::{
    MutatingWebhookConfiguration, ServiceReference, ValidatingWebhookConfiguration,
};
use k8s_openapi::api::discovery::v1::EndpointSlice;
use serde_json::Value;
use windlass_api::Version;

/// Why an aggregated API does not answer. While it does not, namespaces cannot be deleted and discovery fails.
pub fn api_service_trouble(api_service: &Value) -> Option<String> {
    let (name, service) = (
        api_service["metadata"]["name"].as_str()?,
        api_service["spec"]["service"].as_object(),
    );
    service
        .and(crate::workloads::unmet(api_service, "Available"))
        .map(|why| format!("apiservice {name} {why}"))
}

/// Each webhook that refuses requests when its Service does not answer, with that Service.
pub fn strict_webhooks(
    validating: &[ValidatingWebhookConfiguration],
    mutating: &[MutatingWebhookConfiguration],
) -> Vec<(String, ServiceReference)> {
    let validating = validating
        .iter()
        .flat_map(|it| it.webhooks.iter().flatten());
    let mutating = mutating.iter().flat_map(|it| it.webhooks.iter().flatten());
    (validating.map(|it| (&it.name, &it.failure_policy, &it.client_config)))
        .chain(mutating.map(|it| (&it.name, &it.failure_policy, &it.client_config)))
        .filter(|(_, policy, _)| policy.as_deref() != Some("Ignore"))
        .filter_map(|(name, _, client)| Some((name.clone(), client.service.clone()?)))
        .collect()
}

/// What to say of such a webhook when its Service has no endpoint.
pub fn unserved(
    webhook: &str,
    ServiceReference {
        namespace, name, ..
    }: &ServiceReference,
) -> String {
    format!(
        "webhook {webhook} calls service {namespace}/{name}, which has no endpoint that is ready"
    )
}

/// Whether the Service whose slices these are has an endpoint that is ready.
pub fn has_endpoint(slices: &[EndpointSlice]) -> bool {
    let mut endpoints = slices.iter().flat_map(|slice| &slice.endpoints);
    endpoints.any(|endpoint| endpoint.conditions.as_ref().and_then(|it| it.ready) != Some(false))
}

/// The APIs that an API server has been asked for since it started and that are to be removed, each with the first
/// version that lacks it. `metrics` is what it serves at `/metrics`.
pub fn expiring_apis(metrics: &str) -> BTreeMap<String, Version> {
    let read = |line: &str| {
        let (labels, _) = line
            .strip_prefix("apiserver_requested_deprecated_apis{")?
            .split_once('}')?;
        let label = |name: &str| {
            labels.split(',').find_map(|pair| {
                Some(
                    pair.strip_prefix(name)?
                        .strip_prefix('=')?
                        .trim_matches('"'),
                )
            })
        };
        let api_version = [label("group")?, label("version")?].join("/");
        let api = format!(
            "{} of {}",
            label("resource")?,
            api_version.trim_start_matches('/')
        );
        Some((
            api,
            format!("{}.0", label("removed_release")?).parse().ok()?,
        ))
    };
    metrics.lines().filter_map(read).collect()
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
        assert_eq!(Vec::from_iter(strict.iter().map(|it| it.0.as_str())), ["a"]);
    }
}
