//! The pods that Windlass itself runs in a cluster.

use crate::pod::Pod;

/// Where Windlass keeps its own objects in a cluster.
pub const NAMESPACE: &str = "kube-system";
/// The label of the pod that is tried on a node that has been changed.
pub const TRIAL: &str = "windlass.dev/trial";
/// The label of the pod that is tried on a node on which others do not start.
pub const CHECK: &str = "windlass.dev/check";

/// Such a pod judges its node, so no NetworkPolicy applies to it.
pub fn is_trial(pod: &Pod) -> bool {
    pod.namespace == NAMESPACE
        && [TRIAL, CHECK]
            .iter()
            .any(|label| pod.labels.contains_key(*label))
}

/// Whether it is one of the cluster's DNS servers.
pub fn is_dns(pod: &Pod) -> bool {
    pod.namespace == NAMESPACE
        && pod
            .labels
            .get("k8s-app")
            .is_some_and(|app| app == "kube-dns")
}
