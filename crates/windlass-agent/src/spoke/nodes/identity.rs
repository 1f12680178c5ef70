//! Which Machine a Node belongs to.

use std::collections::BTreeMap;
use std::sync::Arc;

use k8s_openapi::api::core::v1::Node;
use kube::ResourceExt;
use windlass_api::MachineId;
use windlass_api::objects::machine_with;

/// The Machine that a Node belongs to, if Windlass made it.
pub(super) fn machine_of(node: &Node) -> Option<MachineId> {
    machine_with(node.spec.as_ref()?.provider_id.as_deref()?)
}

pub(super) fn by_machine(nodes: &[Arc<Node>]) -> BTreeMap<MachineId, &Node> {
    let nodes = nodes.iter().map(Arc::as_ref);
    let entries = nodes.filter_map(|node| Some((machine_of(node)?, node)));
    entries.collect()
}

/// Whether Windlass has made a Node, for none of the `known` Machines.
pub(in crate::spoke) fn is_stray<T>(node: &Node, known: &BTreeMap<MachineId, T>) -> bool {
    machine_of(node).is_some_and(|machine| !known.contains_key(&machine))
        && node.labels().contains_key("windlass.dev/pool")
}
