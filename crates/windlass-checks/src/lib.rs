//! Pure health checks over Kubernetes objects. Each says what is wrong, in a sentence, or nothing.

pub mod apis;
pub mod etcd;
pub mod workloads;

use k8s_openapi::api::apps::v1::Deployment;
use k8s_openapi::api::core::v1::{Node, PersistentVolume, Pod};
use k8s_openapi::api::policy::v1::PodDisruptionBudget;
use windlass_api::Version;

/// Why a Node is not Ready.
pub fn node_trouble(node: &Node) -> Option<String> {
    let conditions = node
        .status
        .iter()
        .flat_map(|status| status.conditions.iter().flatten());
    match conditions
        .into_iter()
        .find(|condition| condition.type_ == "Ready")
    {
        Some(ready) if ready.status == "True" => None,
        Some(ready) => Some(
            ready
                .message
                .clone()
                .or(ready.reason.clone())
                .unwrap_or("it gives no reason".into()),
        ),
        None => Some("its kubelet has posted no status".into()),
    }
}

/// Whether a Node's kubelet evicts pods for want of disk space.
pub fn has_disk_pressure(node: &Node) -> bool {
    let mut conditions = node
        .status
        .iter()
        .flat_map(|status| status.conditions.iter().flatten());
    conditions.any(|condition| condition.type_ == "DiskPressure" && condition.status == "True")
}

/// Why a pod is not Ready.
pub fn pod_trouble(pod: &Pod) -> Option<String> {
    let status = pod.status.clone().unwrap_or_default();
    let condition = |name: &str| {
        status
            .conditions
            .iter()
            .flatten()
            .find(|condition| condition.type_ == name)
    };
    if condition("Ready").is_some_and(|ready| ready.status == "True") {
        return None;
    }
    let mut containers = status
        .init_container_statuses
        .iter()
        .chain(&status.container_statuses)
        .flatten();
    let waiting = containers.find_map(|container| {
        let reason = container
            .state
            .as_ref()?
            .waiting
            .as_ref()?
            .reason
            .as_ref()?;
        Some(if reason.contains("Image") && !container.image.is_empty() {
            format!("{reason} ({})", container.image)
        } else {
            reason.clone()
        })
    });
    let name = pod_name(pod);
    Some(
        match (
            pod.spec.as_ref().and_then(|spec| spec.node_name.as_ref()),
            waiting,
        ) {
            (Some(node), Some(reason)) => {
                format!("pod {name} on node {node} has not started: {reason}")
            }
            (Some(node), None) => format!("pod {name} on node {node} is not ready"),
            (None, _) => {
                match condition("PodScheduled").and_then(|scheduled| scheduled.message.as_ref()) {
                    Some(message) => format!("pod {name} has no node: {message}"),
                    None => format!("pod {name} has no node yet"),
                }
            }
        },
    )
}

/// Why a Deployment, whose pods these are, is not fully available.
pub fn deployment_troubles(deployment: &Deployment, pods: &[Pod]) -> Vec<String> {
    let wanted = deployment
        .spec
        .as_ref()
        .and_then(|spec| spec.replicas)
        .unwrap_or(1) as usize;
    let staying = || {
        pods.iter()
            .filter(|pod| pod.metadata.deletion_timestamp.is_none() && !has_finished(pod))
    };
    let ready = staying().filter(|pod| pod_trouble(pod).is_none()).count();
    if ready >= wanted {
        return Vec::new();
    }
    [format!("{ready} of {wanted} pods ready")]
        .into_iter()
        .chain(staying().filter_map(pod_trouble))
        .collect()
}

/// Whether a budget guards pods that run, and would let none of them go.
pub fn blocks_drains(budget: &PodDisruptionBudget) -> bool {
    budget
        .status
        .as_ref()
        .is_some_and(|status| status.disruptions_allowed == 0 && status.current_healthy > 0)
}

/// Whether Kubernetes lets a kubelet of one version work for an API server of another.
pub fn is_within_skew(kubelet: Version, server: Version) -> bool {
    (0..=3).contains(&server.minors_ahead_of(kubelet))
}

/// Whether a drain must evict this pod. Pods that belong to their node, and pods that have finished, may stay.
pub fn must_be_evicted(pod: &Pod) -> bool {
    let is_of_daemon_set = pod
        .metadata
        .owner_references
        .iter()
        .flatten()
        .any(|owner| owner.kind == "DaemonSet");
    let is_static = pod
        .metadata
        .annotations
        .as_ref()
        .is_some_and(|all| all.contains_key("kubernetes.io/config.mirror"));
    !is_of_daemon_set && !is_static && !has_finished(pod)
}

/// Whether a drain would delete this pod, and nothing would make another.
pub fn is_bare(pod: &Pod) -> bool {
    let has_controller = pod
        .metadata
        .owner_references
        .iter()
        .flatten()
        .any(|owner| owner.controller == Some(true));
    must_be_evicted(pod) && !has_controller && pod.metadata.deletion_timestamp.is_none()
}

/// Whether a pod has run to its end.
pub fn has_finished(pod: &Pod) -> bool {
    matches!(
        pod.status
            .as_ref()
            .and_then(|status| status.phase.as_deref()),
        Some("Succeeded" | "Failed")
    )
}

/// Whether a volume's data is on this node. Such a volume names its node in its affinity, under one label or another.
pub fn is_kept_on(volume: &PersistentVolume, node: &str) -> bool {
    let affinity = volume
        .spec
        .as_ref()
        .and_then(|spec| spec.node_affinity.as_ref()?.required.as_ref());
    let terms = affinity
        .iter()
        .flat_map(|affinity| &affinity.node_selector_terms);
    let mut rules = terms.flat_map(|term| {
        term.match_expressions
            .iter()
            .chain(&term.match_fields)
            .flatten()
    });
    rules.any(|rule| {
        rule.operator == "In" && rule.values.iter().flatten().any(|value| value == node)
    })
}

/// A pod as `namespace/name`.
pub fn pod_name(pod: &Pod) -> String {
    let part = |part: &Option<String>| part.clone().unwrap_or_default();
    format!(
        "{}/{}",
        part(&pod.metadata.namespace),
        part(&pod.metadata.name)
    )
}

#[cfg(test)]
mod tests {
    use serde_json::{from_value, json};

    use super::*;

    #[test]
    fn node_that_has_said_nothing_is_not_ready() {
        assert!(node_trouble(&Node::default()).is_some());
    }

    #[test]
    fn unhealthy_deployment_names_pod_node_and_reason() {
        let container = json!({"name": "c", "state": {"waiting": {"reason": "ErrImageNeverPull"}}});
        let pod = json!({
            "metadata": {"namespace": "kube-system", "name": "dns-1"},
            "spec": {"nodeName": "n1", "containers": []},
            "status": {"containerStatuses": [container]},
        });
        assert_eq!(
            deployment_troubles(&Deployment::default(), &[from_value(pod).unwrap()]),
            [
                "0 of 1 pods ready",
                "pod kube-system/dns-1 on node n1 has not started: ErrImageNeverPull"
            ]
        );
    }
}
