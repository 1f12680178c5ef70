//! Whether cordons and taints leave no node for an ordinary pod.

use std::sync::Arc;

use k8s_openapi::api::core::v1::Node;
use kube::ResourceExt;
use windlass_api::protocol::ControlPlaneDuty;
use windlass_checks::node_trouble;

use super::drain::is_cordoned_by_hand;
use super::identity::machine_of;

/// These only follow a Node's condition or its cordon, and lag behind it.
const ECHOES: [&str; 3] = ["not-ready", "unreachable", "unschedulable"];

/// What closes each Ready Node, if all are closed. What Windlass has been asked to put on a Node does not count.
pub(super) fn reasons(nodes: &[Arc<Node>], duty: &ControlPlaneDuty) -> Vec<String> {
    let ready = nodes.iter().filter(|node| node_trouble(node).is_none());
    let mut reasons: Vec<_> = ready
        .map(|node| reason(node, duty))
        .collect::<Option<_>>()
        .unwrap_or_default();
    reasons.sort();
    reasons.truncate(10);
    reasons
}

fn reason(node: &Node, duty: &ControlPlaneDuty) -> Option<String> {
    let name = node.name_any();
    if is_cordoned_by_hand(node) {
        return Some(format!("node {name} is cordoned"));
    }
    let marks = machine_of(node).and_then(|machine| duty.marks.get(&machine));
    let taint = node.spec.as_ref()?.taints.iter().flatten().find(|taint| {
        let is_echo = taint
            .key
            .strip_prefix("node.kubernetes.io/")
            .is_some_and(|key| ECHOES.contains(&key));
        let is_ordered = taint.key == windlass_api::UNNEEDED
            || marks.is_some_and(|marks| marks.taints.iter().any(|own| own.key == taint.key));
        taint.effect != "PreferNoSchedule" && !is_echo && !is_ordered
    })?;
    Some(format!(
        "node {name} has the taint {}:{}",
        taint.key, taint.effect
    ))
}
