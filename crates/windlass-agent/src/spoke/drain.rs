//! Draining and deleting a Node, on the hub's order.

use std::collections::{HashMap, HashSet};

use anyhow::Result;
use jiff::Timestamp;
use k8s_openapi::api::core::v1::{Node, PersistentVolume, Pod};
use k8s_openapi::api::storage::v1::VolumeAttachment;
use kube::api::{DeleteParams, EvictParams, ListParams, Patch, Preconditions};
use kube::{Api, Client, ResourceExt};
use serde_json::json;
use windlass_api::Uid;
use windlass_api::protocol::{NodeOrder, NodeState};
use windlass_checks::{has_finished, must_be_evicted, node_trouble, pod_name};

use super::nodes::machine_of;
use super::spare::{has_no_controllers, is_spared};
use crate::client::{has_status, plain};

/// On a Node: when its drain began.
pub(super) const DRAIN_BEGAN: &str = "windlass.dev/drain-began";
/// On a Node that someone else had cordoned by then, so that it stays so afterwards.
pub(super) const WAS_CORDONED: &str = "windlass.dev/was-cordoned";

/// How often a controller must have put a pod back on a cordoned node before that pod counts as the node's own.
const COMEBACKS: usize = 2;

/// Whether a Node is cordoned, and would be without Windlass.
pub(super) fn is_cordoned_by_hand(node: &Node) -> bool {
    let notes = node.annotations();
    is_cordoned(node) && (!notes.contains_key(DRAIN_BEGAN) || notes.contains_key(WAS_CORDONED))
}

fn is_cordoned(node: &Node) -> bool {
    node.spec
        .as_ref()
        .is_some_and(|spec| spec.unschedulable == Some(true))
}

/// What has come to one node since it was cordoned. All of that is evicted too. But a controller whose pods ignore
/// the cordon answers each eviction with another pod, and is in the end treated as a DaemonSet is.
#[derive(Default)]
pub(super) struct Arrivals {
    /// The UIDs of the pods that were there at first.
    first: Option<HashSet<String>>,
    /// Those of the later ones, in order, by the UID of their controller.
    later: HashMap<String, Vec<String>>,
}

impl Arrivals {
    /// Those of `pods` that their controllers keep putting back.
    fn insistent(&mut self, pods: &[Pod]) -> HashSet<String> {
        let first = self
            .first
            .get_or_insert_with(|| pods.iter().filter_map(Pod::uid).collect());
        let mut insistent = HashSet::new();
        for pod in pods {
            let controller = pod
                .owner_references()
                .iter()
                .find(|owner| owner.controller == Some(true));
            let Some((uid, controller)) =
                pod.uid().filter(|uid| !first.contains(uid)).zip(controller)
            else {
                continue;
            };
            let arrived = self.later.entry(controller.uid.clone()).or_default();
            if !arrived.contains(&uid) {
                arrived.push(uid.clone());
            }
            let gone = arrived.iter().filter(|it| {
                pods.iter()
                    .all(|pod| pod.metadata.uid.as_ref() != Some(*it))
            });
            insistent.extend((gone.count() >= COMEBACKS).then_some(uid));
        }
        insistent
    }
}

/// Asks the API server, not the cache: what is said here lets a host be destroyed.
pub(super) async fn obey(
    client: &Client,
    machine: Uid,
    order: NodeOrder,
    arrivals: &mut Arrivals,
) -> Result<NodeState> {
    let nodes = Api::<Node>::all(client.clone());
    let all = nodes.list(&ListParams::default()).await.map_err(plain)?;
    let node = all
        .into_iter()
        .find(|node| machine_of(node) == Some(machine));
    match (order, node) {
        (NodeOrder::Drain | NodeOrder::Force, None) => Ok(NodeState::Drained),
        (NodeOrder::Drain | NodeOrder::Force, Some(node)) => {
            drain(client, &node, order, arrivals).await
        }
        (NodeOrder::Remove, None) => Ok(NodeState::Removed),
        (NodeOrder::Remove, Some(node)) => {
            let this_one = DeleteParams::default().preconditions(Preconditions {
                uid: node.uid(),
                resource_version: None,
            });
            nodes
                .delete(&node.name_any(), &this_one)
                .await
                .map_err(plain)?;
            Ok(NodeState::Removed)
        }
    }
}

async fn drain(
    client: &Client,
    node: &Node,
    order: NodeOrder,
    arrivals: &mut Arrivals,
) -> Result<NodeState> {
    let (name, is_cordoned) = (node.name_any(), is_cordoned(node));
    let stored = node
        .annotations()
        .get(DRAIN_BEGAN)
        .and_then(|began| began.parse().ok())
        .filter(|_| is_cordoned);
    let began = stored.unwrap_or_else(Timestamp::now);
    if stored.is_none() {
        *arrivals = Arrivals::default();
        let notes = json!({DRAIN_BEGAN: began, WAS_CORDONED: is_cordoned.then_some("true")});
        let cordon = json!({"metadata": {"annotations": notes}, "spec": {"unschedulable": true}});
        Api::<Node>::all(client.clone())
            .patch(&name, &Default::default(), &Patch::Merge(cordon))
            .await
            .map_err(plain)?;
    }
    if order == NodeOrder::Drain && has_no_controllers(client, began).await {
        return Ok(NodeState::Draining(vec![
            "the controller-manager is electing a leader".into(),
        ]));
    }
    let on_node = ListParams::default().fields(&format!("spec.nodeName={name}"));
    let pods = Api::<Pod>::all(client.clone())
        .list(&on_node)
        .await
        .map_err(plain)?;
    let insistent = arrivals.insistent(&pods.items);
    let is_insistent = |pod: &Pod| pod.uid().is_some_and(|uid| insistent.contains(&uid));
    let mut remaining = Vec::new();
    for pod in pods.iter().filter(|pod| must_be_evicted(pod)) {
        let state = if pod.metadata.deletion_timestamp.is_some() {
            // A kubelet that is gone never confirms the end of its pods.
            node_trouble(node).is_none().then(|| "is stopping".into())
        } else if is_insistent(pod) {
            // It will stop with its host, so its budget must allow that.
            let dry_run = EvictParams {
                delete_options: Some(DeleteParams::default().dry_run()),
                ..Default::default()
            };
            let pods = Api::<Pod>::namespaced(client.clone(), &pod.namespace().unwrap_or_default());
            let refusal = pods
                .evict(&pod.name_any(), &dry_run)
                .await
                .err()
                .filter(|_| order == NodeOrder::Drain);
            refusal.map(|error| {
                format!(
                    "ignores the cordon, and cannot be stopped: {}",
                    plain(error)
                )
            })
        } else if order == NodeOrder::Drain && is_spared(client, pod, began).await {
            Some(
                "is the last of its set that is ready, and waits a minute at most for another"
                    .into(),
            )
        } else {
            evict(client, pod, order).await
        };
        remaining.extend(state.map(|state: String| format!("pod {} {state}", pod_name(pod))));
    }
    // A disk that is still attached would go with its host, or be locked to it.
    if remaining.is_empty() {
        let staying = pods
            .iter()
            .filter(|pod| !must_be_evicted(pod) || is_insistent(pod));
        remaining = attached_volumes(client, &name, staying.collect()).await?;
    }
    Ok(if remaining.is_empty() {
        NodeState::Drained
    } else {
        NodeState::Draining(remaining)
    })
}

/// The volumes that have yet to detach from a node. Those of pods that stay, such as a DaemonSet's, never would.
async fn attached_volumes(client: &Client, node: &str, staying: Vec<&Pod>) -> Result<Vec<String>> {
    let attachments = Api::<VolumeAttachment>::all(client.clone())
        .list(&ListParams::default())
        .await
        .map_err(plain)?;
    let mut attached = Vec::new();
    for attachment in attachments
        .iter()
        .filter(|attachment| attachment.spec.node_name == node)
    {
        let name = attachment
            .spec
            .source
            .persistent_volume_name
            .clone()
            .unwrap_or_else(|| attachment.name_any());
        let volume = Api::<PersistentVolume>::all(client.clone())
            .get_opt(&name)
            .await
            .map_err(plain)?;
        let claim = volume
            .and_then(|volume| volume.spec?.claim_ref)
            .unwrap_or_default();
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
        attached.extend(
            (!staying.iter().any(uses_it)).then(|| format!("volume {name} is still attached")),
        );
    }
    Ok(attached)
}

/// What keeps the pod on its node, if anything does.
async fn evict(client: &Client, pod: &Pod, order: NodeOrder) -> Option<String> {
    let pods = Api::<Pod>::namespaced(client.clone(), &pod.namespace().unwrap_or_default());
    let evicted =
        if order == NodeOrder::Force || super::spare::is_last_possible_dns(client, pod).await {
            pods.delete(&pod.name_any(), &DeleteParams::default())
                .await
                .map(drop)
        } else {
            pods.evict(&pod.name_any(), &EvictParams::default())
                .await
                .map(drop)
        };
    match evicted {
        Ok(()) => Some("is stopping".into()),
        Err(error) if has_status(&error, 404) => None,
        Err(kube::Error::Api(status)) => {
            let budget = status
                .details
                .iter()
                .flat_map(|details| &details.causes)
                .next();
            Some(format!(
                "cannot be evicted: {}",
                budget.map_or(&status.message, |cause| &cause.message)
            ))
        }
        Err(error) => Some(format!("cannot be evicted: {error}")),
    }
}
