//! Whether an object of any kind has become what it asks for, by its own status.

use serde_json::Value;

fn condition<'v>(object: &'v Value, name: &str) -> Option<&'v Value> {
    object["status"]["conditions"]
        .as_array()?
        .iter()
        .find(|condition| condition["type"] == name)
}

fn words(condition: &Value) -> &str {
    let texts = [&condition["message"], &condition["reason"]].map(Value::as_str);
    texts
        .into_iter()
        .flatten()
        .find(|text| !text.is_empty())
        .unwrap_or("it gives no reason")
}

/// Why a condition that must be true is not.
pub(crate) fn unmet(object: &Value, name: &str) -> Option<String> {
    match condition(object, name) {
        Some(condition) if condition["status"] == "True" => None,
        Some(condition) => Some(format!("is not {name}: {}", words(condition))),
        None => Some(format!("is not {name} yet")),
    }
}

/// What an object lacks, as words to follow its name. One whose kind is not known here is judged by a `Ready`
/// condition, if it has one.
pub fn shortfall(object: &Value) -> Option<String> {
    let (spec, status) = (&object["spec"], &object["status"]);
    let count = |field: &str| status[field].as_u64().unwrap_or(0);
    let is_seen =
        status["observedGeneration"].as_i64() >= object["metadata"]["generation"].as_i64();
    let rolls = |strategy: &Value| {
        strategy["type"] != "OnDelete" && strategy["rollingUpdate"]["partition"].as_u64() < Some(1)
    };
    let pods = |wanted: u64, ready: u64, outdated: u64| match () {
        _ if !object["metadata"]["deletionTimestamp"].is_null() => Some("is being deleted".into()),
        _ if !is_seen => Some("has not been seen by its controller yet".into()),
        _ if ready < wanted => Some(format!("has {ready} of {wanted} pods ready")),
        _ => (outdated > 0).then(|| format!("has {outdated} pods that are yet to be replaced")),
    };
    let (wanted, outdated) = (
        spec["replicas"].as_u64().unwrap_or(1),
        count("replicas").saturating_sub(count("updatedReplicas")),
    );
    let group = object["apiVersion"]
        .as_str()
        .unwrap_or_default()
        .split('/')
        .next()
        .unwrap_or_default();
    match (group, object["kind"].as_str().unwrap_or_default()) {
        ("apps", "Deployment") => pods(wanted, count("availableReplicas"), outdated),
        ("apps", "ReplicaSet") => pods(wanted, count("availableReplicas"), 0),
        ("apps", "StatefulSet") => pods(
            wanted,
            count("readyReplicas"),
            outdated * u64::from(rolls(&spec["updateStrategy"])),
        ),
        ("apps", "DaemonSet") => {
            let wanted = count("desiredNumberScheduled");
            let outdated = wanted.saturating_sub(count("updatedNumberScheduled"));
            pods(
                wanted,
                count("numberAvailable"),
                outdated * u64::from(rolls(&spec["updateStrategy"])),
            )
        }
        ("batch", "Job") if spec["suspend"] == true => None,
        ("batch", "Job") => {
            match condition(object, "Failed").filter(|failed| failed["status"] == "True") {
                Some(failed) => Some(format!("has failed: {}", words(failed))),
                None => unmet(object, "Complete"),
            }
        }
        ("v1", "Pod") => unmet(object, "Ready").filter(|_| status["phase"] != "Succeeded"),
        ("apiextensions.k8s.io", "CustomResourceDefinition") => unmet(object, "Established"),
        ("apiregistration.k8s.io", "APIService") => unmet(object, "Available"),
        _ => condition(object, "Ready").and_then(|_| unmet(object, "Ready")),
    }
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
