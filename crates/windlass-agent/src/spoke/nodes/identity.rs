//! Which Machine a Node belongs to.

use std::collections::BTreeMap;
use std::sync::Arc;

use k8s_openapi::api::core::v1::Node;
use kube::api::Patch;
use kube::{Api, Client, ResourceExt};
use serde_json::{Value, json};
use windlass_api::objects::{NODE_OWNER, POOL_LABEL, machine_with};
use windlass_api::protocol::{ControlPlaneDuty, OldNodes};
use windlass_api::{MachineId, Name};
use windlass_client::kubernetes::api_error;

/// Labels each Node of kubeadm's that is to have a Machine, since no provider ID can change. It says whether all had that.
pub(super) async fn claim(client: &Client, nodes: &[Arc<Node>], old: &OldNodes) -> bool {
    let mut is_settled = true;
    for node in nodes {
        let name = node.name_any();
        let owner = name.parse().ok().and_then(|name| old.owners.get(&name));
        if let Some(owner) = owner.filter(|owner| machine_of(node) != Some(**owner)) {
            is_settled = false;
            label(client, &name, json!({NODE_OWNER: owner})).await;
        }
    }
    is_settled
}

/// Has the Nodes that a Cluster has taken from a spare name their new cluster and pool.
pub(super) async fn relabel(client: &Client, nodes: &[Arc<Node>], duty: &ControlPlaneDuty) {
    for (machine, node) in by_machine(nodes) {
        let has = |(key, name): (&String, &Name)| {
            node.labels().get(key).is_some_and(|it| it == name.as_str())
        };
        if let Some(labels) = duty
            .owner_labels
            .get(&machine)
            .filter(|all| !all.iter().all(has))
        {
            label(client, &node.name_any(), json!(labels)).await;
        }
    }
}

async fn label(client: &Client, node: &str, labels: Value) {
    let patch = Patch::Merge(json!({"metadata": {"labels": labels}}));
    let api = Api::<Node>::all(client.clone());
    if let Err(error) = api.patch_metadata(node, &Default::default(), &patch).await {
        tracing::warn!("cannot label node {node}: {}", api_error(error));
    }
}

/// The Machine that a Node belongs to, if Windlass has made or adopted it.
pub(super) fn machine_of(node: &Node) -> Option<MachineId> {
    if let Some(owner) = node.labels().get(NODE_OWNER) {
        return owner.parse().ok();
    }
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
        && node.labels().contains_key(POOL_LABEL)
}
