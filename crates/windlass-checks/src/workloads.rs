//! Whether an object of any kind has become what it asks for, by its own status.

use serde_json::Value;

/// The condition of that type in an object's status.
pub fn condition<'v>(object: &'v Value, name: &str) -> Option<&'v Value> {
    let all = object["status"]["conditions"].as_array()?;
    all.iter().find(|condition| condition["type"] == name)
}

/// A condition's message, or else its reason.
pub fn explanation(condition: &Value) -> &str {
    let field = |name| condition[name].as_str().filter(|text| !text.is_empty());
    let words = field("message").or(field("reason"));
    words.unwrap_or("it gives no reason")
}

/// Why a condition that must be true is not.
pub(crate) fn unmet(object: &Value, name: &str) -> Option<String> {
    match condition(object, name) {
        Some(condition) if condition["status"] == "True" => None,
        Some(condition) => Some(format!("is not {name}: {}", explanation(condition))),
        None => Some(format!("is not {name} yet")),
    }
}

/// What an object lacks, as words to follow its name. One whose kind is not known here is judged by
/// a `Ready` condition, if it has one.
pub fn shortfall(object: &Value) -> Option<String> {
    let api_version = object["apiVersion"].as_str().unwrap_or_default();
    let group = api_version.split('/').next().unwrap_or_default();
    match (group, object["kind"].as_str().unwrap_or_default()) {
        ("apps", kind @ ("Deployment" | "ReplicaSet" | "StatefulSet" | "DaemonSet")) => {
            missing_pods(object, kind)
        }
        ("batch", "Job") if object["spec"]["suspend"] == true => None,
        ("batch", "Job") => match condition(object, "Failed") {
            Some(failed) if failed["status"] == "True" => {
                Some(format!("has failed: {}", explanation(failed)))
            }
            _ => unmet(object, "Complete"),
        },
        ("v1", "Pod") if object["status"]["phase"] == "Succeeded" => None,
        ("v1", "Pod") => unmet(object, "Ready"),
        ("apiextensions.k8s.io", "CustomResourceDefinition") => unmet(object, "Established"),
        ("apiregistration.k8s.io", "APIService") => unmet(object, "Available"),
        _ => condition(object, "Ready").and_then(|_| unmet(object, "Ready")),
    }
}

fn missing_pods(object: &Value, kind: &str) -> Option<String> {
    let status = &object["status"];
    if !object["metadata"]["deletionTimestamp"].is_null() {
        return Some("is being deleted".into());
    }
    if status["observedGeneration"].as_i64() < object["metadata"]["generation"].as_i64() {
        return Some("has not been seen by its controller yet".into());
    }
    let count = |field: &str| status[field].as_u64().unwrap_or(0);
    let replicas = object["spec"]["replicas"].as_u64().unwrap_or(1);
    let (wanted, ready) = match kind {
        "DaemonSet" => (count("desiredNumberScheduled"), count("numberAvailable")),
        "StatefulSet" => (replicas, count("readyReplicas")),
        _ => (replicas, count("availableReplicas")),
    };
    if ready < wanted {
        return Some(format!("has {ready} of {wanted} pods ready"));
    }
    let strategy = &object["spec"]["updateStrategy"];
    let is_partitioned = strategy["rollingUpdate"]["partition"].as_u64() > Some(0);
    let is_rolled_by_hand = strategy["type"] == "OnDelete" || is_partitioned;
    let outdated = match kind {
        "ReplicaSet" => 0,
        "StatefulSet" | "DaemonSet" if is_rolled_by_hand => 0,
        "DaemonSet" => wanted.saturating_sub(count("updatedNumberScheduled")),
        _ => count("replicas").saturating_sub(count("updatedReplicas")),
    };
    (outdated > 0).then(|| format!("has {outdated} pods that are yet to be replaced"))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn of(api_version: &str, kind: &str, spec: Value, status: Value) -> Option<String> {
        shortfall(
            &json!({"apiVersion": api_version, "kind": kind, "metadata": {"generation": 2}, "spec": spec, "status": status}),
        )
    }

    #[test]
    fn deployment_is_healthy_only_once_its_present_spec_has_rolled_out() {
        let deployment = |seen, all, updated, available| {
            let status = json!({"observedGeneration": seen, "replicas": all, "updatedReplicas": updated, "availableReplicas": available});
            of("apps/v1", "Deployment", json!({"replicas": 2}), status)
        };
        assert_eq!(deployment(2, 2, 2, 2), None);
        assert_eq!(
            deployment(1, 2, 2, 2).unwrap(),
            "has not been seen by its controller yet"
        );
        assert_eq!(deployment(2, 2, 2, 1).unwrap(), "has 1 of 2 pods ready");
        assert_eq!(
            deployment(2, 3, 1, 2).unwrap(),
            "has 2 pods that are yet to be replaced"
        );
    }

    #[test]
    fn set_that_its_user_rolls_by_hand_is_healthy_with_old_pods() {
        let status =
            json!({"observedGeneration": 2, "desiredNumberScheduled": 1, "numberAvailable": 1});
        assert_eq!(
            of(
                "apps/v1",
                "DaemonSet",
                json!({"updateStrategy": {"type": "OnDelete"}}),
                status.clone()
            ),
            None
        );
        assert!(of("apps/v1", "DaemonSet", json!({}), status).is_some());
    }

    #[test]
    fn other_kinds_are_judged_by_their_conditions() {
        let says = |name, status| json!({"conditions": [{"type": name, "status": status, "message": "because"}]});
        assert_eq!(
            of("batch/v1", "Job", json!({}), says("Failed", "True")).unwrap(),
            "has failed: because"
        );
        assert_eq!(
            of("a.example/v1", "Job", json!({}), says("Ready", "False")).unwrap(),
            "is not Ready: because"
        );
        assert_eq!(of("v1", "ConfigMap", Value::Null, Value::Null), None);
    }
}
