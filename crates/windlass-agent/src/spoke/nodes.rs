//! Finding each Machine's Node, checking the path to its kubelet, and draining and deleting it on order.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    sync::Arc,
    time::{Duration, Instant},
};

use anyhow::Result;
use jiff::Timestamp;
use k8s_openapi::api::core::v1::{Node, Pod};
use kube::{
    Api, Client, ResourceExt,
    api::{DeleteParams, EvictParams, ListParams, Patch, Preconditions},
};
use serde_json::json;
use windlass_api::{
    Uid,
    objects::provider_id,
    protocol::{NodeOrder, NodeState, Peer},
};
use windlass_checks::{must_be_evicted, node_trouble, pod_name};

use crate::client::{has_status, plain, probe};

/// How long a kubelet that has answered is taken to be reachable.
const PROBE_EVERY: Duration = Duration::from_secs(15);

/// On a Node: when its drain began.
const DRAIN_BEGAN: &str = "windlass.dev/drain-began";

#[derive(Default)]
pub(super) struct Nodes {
    reached: HashMap<Uid, Instant>,
}

fn provider_id_of(node: &Node) -> Option<&str> {
    node.spec.as_ref()?.provider_id.as_deref()
}

impl Nodes {
    pub async fn keep(
        &mut self,
        client: &Client,
        cached: &[Arc<Node>],
        workers: &BTreeMap<Uid, Peer>,
        orders: &BTreeMap<Uid, NodeOrder>,
    ) -> BTreeMap<Uid, NodeState> {
        self.reached.retain(|_, reached| reached.elapsed() < PROBE_EVERY);
        let nodes: HashMap<_, _> = cached.iter().filter_map(|node| Some((provider_id_of(node)?, &**node))).collect();
        let machines: BTreeSet<Uid> = workers.keys().chain(orders.keys()).copied().collect();
        let (nodes, reached) = (&nodes, &self.reached);
        let states = machines.into_iter().map(|machine| async move {
            let state = match (orders.get(&machine), nodes.get(provider_id(machine).as_str())) {
                (Some(order), _) => obey(client, machine, *order)
                    .await
                    .unwrap_or_else(|error| NodeState::Draining(vec![format!("{error:#}")])),
                (None, Some(node)) => check(client, node, reached.contains_key(&machine)).await,
                (None, None) => NodeState::Absent,
            };
            (machine, state)
        });
        let states = BTreeMap::from_iter(futures::future::join_all(states).await);
        for (machine, _) in states.iter().filter(|(_, state)| **state == NodeState::Ready) {
            self.reached.entry(*machine).or_insert_with(Instant::now);
        }
        states
    }
}

async fn check(client: &Client, node: &Node, was_reached: bool) -> NodeState {
    match node_trouble(node) {
        Some(trouble) => NodeState::NotReady(trouble),
        None if was_reached => NodeState::Ready,
        None => match probe(client, &format!("/api/v1/nodes/{}/proxy/healthz", node.name_any())).await {
            Ok(()) => NodeState::Ready,
            Err(error) => NodeState::Unreachable(format!("{error:#}")),
        },
    }
}

/// Asks the API server, not the cache: what is said here lets a host be destroyed.
async fn obey(client: &Client, machine: Uid, order: NodeOrder) -> Result<NodeState> {
    let nodes = Api::<Node>::all(client.clone());
    let all = nodes.list(&ListParams::default()).await.map_err(plain)?;
    let node = all.into_iter().find(|node| provider_id_of(node) == Some(&provider_id(machine)));
    match (order, node) {
        (NodeOrder::Drain, None) => Ok(NodeState::Drained),
        (NodeOrder::Drain, Some(node)) => drain(client, &node).await,
        (NodeOrder::Remove, None) => Ok(NodeState::Removed),
        (NodeOrder::Remove, Some(node)) => {
            let this_one =
                DeleteParams::default().preconditions(Preconditions { uid: node.uid(), resource_version: None });
            nodes.delete(&node.name_any(), &this_one).await.map_err(plain)?;
            Ok(NodeState::Removed)
        }
    }
}

async fn drain(client: &Client, node: &Node) -> Result<NodeState> {
    let name = node.name_any();
    let stored = node.annotations().get(DRAIN_BEGAN).and_then(|began| began.parse().ok());
    let began = stored.unwrap_or_else(Timestamp::now);
    if stored.is_none() || node.spec.as_ref().is_none_or(|spec| spec.unschedulable != Some(true)) {
        let cordon = json!({"metadata": {"annotations": {DRAIN_BEGAN: began}}, "spec": {"unschedulable": true}});
        Api::<Node>::all(client.clone())
            .patch(&name, &Default::default(), &Patch::Merge(cordon))
            .await
            .map_err(plain)?;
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
        } else {
            evict(client, pod).await
        };
        remaining.extend(state.map(|state: String| format!("pod {} {state}", pod_name(pod))));
    }
    Ok(if remaining.is_empty() { NodeState::Drained } else { NodeState::Draining(remaining) })
}

/// What keeps the pod on its node, if anything does.
async fn evict(client: &Client, pod: &Pod) -> Option<String> {
    let pods = Api::<Pod>::namespaced(client.clone(), &pod.namespace().unwrap_or_default());
    match pods.evict(&pod.name_any(), &EvictParams::default()).await {
        Ok(_) => Some("is stopping".into()),
        Err(error) if has_status(&error, 404) => None,
        Err(kube::Error::Api(status)) => {
            let budget = status.details.iter().flat_map(|details| &details.causes).next();
            Some(format!("cannot be evicted: {}", budget.map_or(&status.message, |cause| &cause.message)))
        }
        Err(error) => Some(format!("cannot be evicted: {error}")),
    }
}
