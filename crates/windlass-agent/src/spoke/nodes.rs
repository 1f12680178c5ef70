//! Finding each Machine's Node, and checking it and the path to its kubelet.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;
use std::time::{Duration, Instant};

use k8s_openapi::api::core::v1::{Node, PersistentVolume};
use kube::api::Patch;
use kube::{Api, Client, ResourceExt};
use serde_json::json;
use windlass_api::Uid;
use windlass_api::objects::machine_with;
use windlass_api::protocol::{NodeOrder, NodeState, Peer};
use windlass_checks::{is_kept_on, node_trouble};

use super::drain::obey;
use crate::client::{plain, probe};

/// How long a kubelet that has answered is taken to be reachable.
const PROBE_EVERY: Duration = Duration::from_secs(15);

#[derive(Default)]
pub(super) struct Nodes {
    reached: HashMap<Uid, Instant>,
    /// For each Node that is being drained.
    arrivals: HashMap<Uid, super::drain::Arrivals>,
}

/// The Machine that a Node belongs to, if Windlass made it.
pub(super) fn machine_of(node: &Node) -> Option<Uid> {
    machine_with(node.spec.as_ref()?.provider_id.as_deref()?)
}

impl Nodes {
    /// Has these kubelets asked again, however lately they have answered.
    pub fn forget(&mut self, machines: &[Uid]) {
        self.reached
            .retain(|machine, _| !machines.contains(machine));
    }

    pub async fn keep(
        &mut self,
        client: &Client,
        cached: &[Arc<Node>],
        workers: &BTreeMap<Uid, Peer>,
        orders: &BTreeMap<Uid, NodeOrder>,
    ) -> BTreeMap<Uid, NodeState> {
        self.reached
            .retain(|_, reached| reached.elapsed() < PROBE_EVERY);
        let nodes: HashMap<_, _> = cached
            .iter()
            .filter_map(|node| Some((machine_of(node)?, &**node)))
            .collect();
        let machines: BTreeSet<Uid> = workers.keys().chain(orders.keys()).copied().collect();
        let (nodes, reached) = (&nodes, &self.reached);
        let mut before = std::mem::take(&mut self.arrivals);
        let machines = Vec::from_iter(
            machines
                .into_iter()
                .map(|it| (it, before.remove(&it).unwrap_or_default())),
        );
        let states = machines
            .into_iter()
            .map(|(machine, mut arrivals)| async move {
                let state = match (orders.get(&machine), nodes.get(&machine)) {
                    (Some(order), _) => obey(client, machine, *order, &mut arrivals)
                        .await
                        .unwrap_or_else(|error| NodeState::Draining(vec![format!("{error:#}")])),
                    (None, Some(node)) => {
                        publish_pod_range(client, node, workers.get(&machine)).await;
                        check(client, node, reached.contains_key(&machine)).await
                    }
                    (None, None) => NodeState::Absent,
                };
                ((machine, state), (machine, arrivals))
            });
        let (states, arrivals): (BTreeMap<_, _>, _) =
            futures::future::join_all(states).await.into_iter().unzip();
        self.arrivals = arrivals;
        self.arrivals
            .retain(|machine, _| orders.contains_key(machine));
        for (machine, _) in states
            .iter()
            .filter(|(_, state)| **state == NodeState::Ready)
        {
            self.reached.entry(*machine).or_insert_with(Instant::now);
        }
        states
    }
}

async fn check(client: &Client, node: &Node, was_reached: bool) -> NodeState {
    match node_trouble(node) {
        Some(trouble) => NodeState::NotReady(trouble),
        None if was_reached => NodeState::Ready,
        None => match probe(
            client,
            &format!("/api/v1/nodes/{}/proxy/healthz", node.name_any()),
        )
        .await
        {
            Ok(()) => NodeState::Ready,
            Err(error) => NodeState::Unreachable(format!("{error:#}")),
        },
    }
}

/// A pod network of the user's own may read each node's share of the pod range from its Node.
async fn publish_pod_range(client: &Client, node: &Node, peer: Option<&Peer>) {
    if let Some(peer) = peer.filter(|_| {
        node.spec
            .as_ref()
            .is_some_and(|spec| spec.pod_cidr.is_none())
    }) {
        let range =
            Patch::Merge(json!({"spec": {"podCIDR": peer.pod_cidr, "podCIDRs": [peer.pod_cidr]}}));
        if let Err(error) = Api::<Node>::all(client.clone())
            .patch(&node.name_any(), &Default::default(), &range)
            .await
        {
            tracing::warn!(
                "cannot give node {} its pod range: {}",
                peer.name,
                plain(error)
            );
        }
    }
}

/// For each Node that is not Ready or is `outdated`, the volumes whose data is on it. A failure to look counts as one.
pub(super) async fn local_volumes(
    client: &Client,
    workers: &BTreeMap<Uid, Peer>,
    states: &BTreeMap<Uid, NodeState>,
    outdated: &BTreeSet<Uid>,
) -> BTreeMap<Uid, Vec<String>> {
    let is_down = |(machine, _): &(&Uid, &Peer)| {
        outdated.contains(machine)
            || matches!(
                states.get(machine),
                Some(NodeState::NotReady(_) | NodeState::Absent)
            )
    };
    let down: Vec<_> = workers.iter().filter(is_down).collect();
    if down.is_empty() {
        return BTreeMap::new();
    }
    let volumes = Api::<PersistentVolume>::all(client.clone())
        .list(&Default::default())
        .await
        .map_err(plain);
    let on = |peer: &Peer| match &volumes {
        Ok(all) => all
            .iter()
            .filter(|it| is_kept_on(it, peer.name.as_str()))
            .map(|it| format!("volume {}", it.name_any()))
            .collect(),
        Err(error) => vec![format!("volumes cannot be listed: {error:#}")],
    };
    down.into_iter()
        .map(|(machine, peer)| (*machine, on(peer)))
        .collect()
}

/// Whether Windlass has made a Node, for none of the `known` Machines.
pub(super) fn is_stray<T>(node: &Node, known: &BTreeMap<Uid, T>) -> bool {
    machine_of(node).is_some_and(|it| !known.contains_key(&it))
        && node.labels().contains_key("windlass.dev/pool")
}

pub(super) fn strays(cached: &[Arc<Node>], known: &BTreeMap<Uid, NodeState>) -> Vec<String> {
    BTreeSet::from_iter(
        cached
            .iter()
            .filter(|it| is_stray(it, known))
            .map(|it| it.name_any()),
    )
    .into_iter()
    .collect()
}

/// The Machines whose Nodes are in some state.
pub(super) fn machines_where(cached: &[Arc<Node>], is_so: impl Fn(&Node) -> bool) -> BTreeSet<Uid> {
    cached
        .iter()
        .filter(|node| is_so(node))
        .filter_map(|node| machine_of(node))
        .collect()
}
