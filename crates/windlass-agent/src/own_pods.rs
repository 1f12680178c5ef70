//! The pods that Windlass itself runs in a cluster, as both the spoke and the workers know them.

use windlass_policy::Pod;

/// Where Windlass keeps its own objects in a cluster.
pub(crate) const NAMESPACE: &str = "kube-system";
/// The label of the pod that is tried on a node that has been changed.
pub(crate) const TRIAL: &str = "windlass.dev/trial";
/// The label of the pod that is tried on a node on which others do not start.
pub(crate) const CHECK: &str = "windlass.dev/check";

/// Such a pod judges its node, so no NetworkPolicy applies to it.
pub(crate) fn is_trial(pod: &Pod) -> bool {
    pod.namespace == NAMESPACE
        && [TRIAL, CHECK]
            .iter()
            .any(|label| pod.labels.contains_key(*label))
}

pub(crate) fn is_dns(pod: &Pod) -> bool {
    pod.namespace == NAMESPACE
        && pod
            .labels
            .get("k8s-app")
            .is_some_and(|app| app == "kube-dns")
}
