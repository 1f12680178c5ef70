//! Draining and deleting a Node, on the hub's order.

use anyhow::Result;
use jiff::Timestamp;
use k8s_openapi::api::{
    core::v1::{Node, PersistentVolume, Pod},
    storage::v1::VolumeAttachment,
};
use kube::{
    Api, Client, ResourceExt,
    api::{DeleteParams, EvictParams, ListParams, Patch, Preconditions},
};
use serde_json::json;
use windlass_api::{
    Uid,
    protocol::{NodeOrder, NodeState},
};
use windlass_checks::{has_finished, must_be_evicted, node_trouble, pod_name};

use super::{
    nodes::machine_of,
    spare::{has_no_controllers, is_spared},
};
use crate::client::{has_status, plain};

/// On a Node: when its drain began.
pub(super) const DRAIN_BEGAN: &str = "windlass.dev/drain-began";
/// On a Node that someone else had cordoned by then, so that it stays so afterwards.
pub(super) const WAS_CORDONED: &str = "windlass.dev/was-cordoned";

/// Asks the API server, not the cache: what is said here lets a host be destroyed.
pub(super) async fn obey(client: &Client, machine: Uid, order: NodeOrder) -> Result<NodeState> {
    let nodes = Api::<Node>::all(client.clone());
    let all = nodes.list(&ListParams::default()).await.map_err(plain)?;
    let node = all.into_iter().find(|node| machine_of(node) == Some(machine));
    match (order, node) {
        (NodeOrder::Drain | NodeOrder::Force, None) => Ok(NodeState::Drained),
        (NodeOrder::Drain | NodeOrder::Force, Some(node)) => drain(client, &node, order).await,
        (NodeOrder::Remove, None) => Ok(NodeState::Removed),
        (NodeOrder::Remove, Some(node)) => {
            let this_one =
                DeleteParams::default().preconditions(Preconditions { uid: node.uid(), resource_version: None });
            nodes.delete(&node.name_any(), &this_one).await.map_err(plain)?;
            Ok(NodeState::Removed)
        }
    }
}

async fn drain(client: &Client, node: &Node, order: NodeOrder) -> Result<NodeState> {
    let name = node.name_any();
    let stored = node.annotations().get(DRAIN_BEGAN).and_then(|began| began.parse().ok());
    let began = stored.unwrap_or_else(Timestamp::now);
    let is_cordoned = node.spec.as_ref().is_some_and(|spec| spec.unschedulable == Some(true));
    if stored.is_none() || !is_cordoned {
        let notes = json!({DRAIN_BEGAN: began, WAS_CORDONED: is_cordoned.then_some("true")});
        let cordon = json!({"metadata": {"annotations": notes}, "spec": {"unschedulable": true}});
        Api::<Node>::all(client.clone())
            .patch(&name, &Default::default(), &Patch::Merge(cordon))
            .await
            .map_err(plain)?;
    }
    if order == NodeOrder::Drain && has_no_controllers(client, began).await {
        return Ok(NodeState::Draining(vec!["the controller-manager is electing a leader".into()]));
    }
    let on_node = ListParams::default().fields(&format!("spec.nodeName={name}"));
    let pods = Api::<Pod>::all(client.clone()).list(&on_node).await.map_err(plain)?;
    // A pod that ignores the cordon comes straight back, and evicting its successors would never end.
    let was_there = |pod: &Pod| pod.creation_timestamp().is_none_or(|created| created.0 <= began);
    let mut remaining = Vec::new();
    for pod in pods.iter().filter(|pod| must_be_evicted(pod) && was_there(pod)) {
        let state = if pod.metadata.deletion_timestamp.is_some() {
            // A kubelet that is gone never confirms the end of its pods.
            node_trouble(node).is_none().then(|| "is stopping".into())
        } else if order == NodeOrder::Drain && is_spared(client, pod, began).await {
            Some("is the last of its set that is ready, and waits a minute at most for another".into())
        } else {
            evict(client, pod, order).await
        };
        remaining.extend(state.map(|state: String| format!("pod {} {state}", pod_name(pod))));
    }
    // A disk that is still attached would go with its host, or be locked to it.
    if remaining.is_empty() {
        let staying = pods.iter().filter(|pod| !(must_be_evicted(pod) && was_there(pod)));
        remaining = attached_volumes(client, &name, staying.collect()).await?;
    }
    Ok(if remaining.is_empty() { NodeState::Drained } else { NodeState::Draining(remaining) })
}

/// The volumes that have yet to detach from a node. Those of pods that stay, such as a DaemonSet's, never would.
async fn attached_volumes(client: &Client, node: &str, staying: Vec<&Pod>) -> Result<Vec<String>> {
    let attachments = Api::<VolumeAttachment>::all(client.clone()).list(&ListParams::default()).await.map_err(plain)?;
    let mut attached = Vec::new();
    for attachment in attachments.iter().filter(|attachment| attachment.spec.node_name == node) {
        let name = attachment.spec.source.persistent_volume_name.clone().unwrap_or_else(|| attachment.name_any());
        let volume = Api::<PersistentVolume>::all(client.clone()).get_opt(&name).await.map_err(plain)?;
        let claim = volume.and_then(|volume| volume.spec?.claim_ref).unwrap_or_default();
        let uses_it = |pod: &&Pod| {
            let mut claims = pod
                .spec
                .iter()
                .flat_map(|spec| spec.volumes.iter().flatten())
                .filter_map(|it| it.persistent_volume_claim.as_ref());
            pod.namespace() == claim.namespace
                && !has_finished(pod)
                && claims.any(|it| Some(&it.claim_name) == claim.name.as_ref())
        };
        attached.extend((!staying.iter().any(uses_it)).then(|| format!("volume {name} is still attached")));
    }
    Ok(attached)
}

/// What keeps the pod on its node, if anything does.
async fn evict(client: &Client, pod: &Pod, order: NodeOrder) -> Option<String> {
    let pods = Api::<Pod>::namespaced(client.clone(), &pod.namespace().unwrap_or_default());
    let evicted = match order {
        NodeOrder::Force => pods.delete(&pod.name_any(), &DeleteParams::default()).await.map(drop),
        _ => pods.evict(&pod.name_any(), &EvictParams::default()).await.map(drop),
    };
    match evicted {
        Ok(()) => Some("is stopping".into()),
        Err(error) if has_status(&error, 404) => None,
        Err(kube::Error::Api(status)) => {
            let budget = status.details.iter().flat_map(|details| &details.causes).next();
            Some(format!("cannot be evicted: {}", budget.map_or(&status.message, |cause| &cause.message)))
        }
        Err(error) => Some(format!("cannot be evicted: {error}")),
    }
}
