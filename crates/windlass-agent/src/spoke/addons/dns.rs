//! Checking cluster DNS, and keeping it on more than one node, so that it survives the loss of any.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::Result;
use k8s_openapi::api::apps::v1::Deployment;
use k8s_openapi::api::core::v1::{Node, Pod, Service};
use k8s_openapi::api::policy::v1::PodDisruptionBudget;
use kube::api::ListParams;
use kube::core::{Selector, SelectorExt};
use kube::{Api, Client, ResourceExt};
use serde_json::{Value, json};
use windlass_api::protocol::Obstacle;
use windlass_checks::workloads::shortfall;
use windlass_checks::{deployment_troubles, has_finished, node_trouble, pod_name, pod_trouble};
use windlass_client::kubernetes::{api_error, probe};

use super::health::Troubles;
use crate::error::describe;
use crate::spoke::context::NAMESPACE;

/// Selects CoreDNS's pods.
pub(in crate::spoke) const PODS: &str = "k8s-app=kube-dns";
const READY_PORT: u16 = 8181;

/// The name of CoreDNS's disruption budget, in [`NAMESPACE`].
pub(in crate::spoke) const BUDGET: &str = "windlass-coredns";
/// How soon a move is tried again, if the scheduler has put the pod back where it was. Each such try doubles it.
const AGAIN: Duration = Duration::from_secs(300);

/// Whether it is a pod of the cluster's DNS.
pub(in crate::spoke) fn is_dns(pod: &Pod) -> bool {
    let app = pod.labels().get("k8s-app").map(String::as_str);
    pod.namespace().as_deref() == Some(NAMESPACE) && app == Some("kube-dns")
}

/// The budget, unless a user has one for the same pods. A pod under two can never be evicted.
pub(super) async fn budget(client: &Client) -> Result<Option<Value>> {
    let labels = [("k8s-app".to_owned(), "kube-dns".to_owned())].into();
    let budgets = Api::<PodDisruptionBudget>::namespaced(client.clone(), NAMESPACE);
    for budget in budgets.list(&Default::default()).await.map_err(api_error)? {
        let is_users = budget.name_any() != BUDGET;
        let selector = budget.spec.and_then(|spec| spec.selector);
        let selector = selector.and_then(|selector| Selector::try_from(selector).ok());
        if is_users && selector.is_some_and(|selector| selector.matches(&labels)) {
            return Ok(None);
        }
    }
    Ok(Some(json!({
        "apiVersion": "policy/v1",
        "kind": "PodDisruptionBudget",
        "metadata": {"name": BUDGET, "namespace": NAMESPACE},
        "spec": {"maxUnavailable": 1, "unhealthyPodEvictionPolicy": "AlwaysAllow", "selector": {"matchLabels": labels}},
    })))
}

/// The port that the Service must keep leading to, because the only pods that are ready name none.
pub(super) async fn port_in_use(client: &Client, pods: &[Arc<Pod>]) -> Result<Option<i32>> {
    let names_ports = |pod: &Arc<Pod>| {
        pod.spec
            .iter()
            .flat_map(|spec| &spec.containers)
            .any(|container| container.ports.is_some())
    };
    let ready = Vec::from_iter(pods.iter().filter(|pod| pod_trouble(pod).is_none()));
    if ready.is_empty() || ready.into_iter().any(names_ports) {
        return Ok(None);
    }
    let service = Api::<Service>::namespaced(client.clone(), NAMESPACE)
        .get_opt("kube-dns")
        .await
        .map_err(api_error)?;
    let port = json!(service)["spec"]["ports"][0]["targetPort"].as_i64();
    Ok(port.and_then(|port| port.try_into().ok()))
}

/// A pod's status can be stale after a restart, so each pod is also asked itself, through the tunnel.
pub(super) async fn troubles(
    client: &Client,
    spread: &mut Spread,
    nodes: &[Arc<Node>],
) -> Result<Troubles> {
    let deployments = Api::<Deployment>::namespaced(client.clone(), NAMESPACE);
    let deployment = deployments.get("coredns").await.map_err(api_error)?;
    let pods = Api::<Pod>::namespaced(client.clone(), NAMESPACE);
    let pods = pods.list(&ListParams::default().labels(PODS)).await;
    let mut pods = pods.map_err(api_error)?.items;
    let mut troubles = deployment_troubles(&deployment, &pods);
    if deployment.spec.as_ref().and_then(|spec| spec.replicas) == Some(0) {
        troubles.push("it has been scaled to zero".into());
    }
    if troubles.is_empty()
        && let Some(lack) = shortfall(&json!(deployment))
    {
        troubles.push(format!("deployment {NAMESPACE}/coredns {lack}"));
        troubles.extend(pods.iter().filter_map(pod_trouble));
    }
    pods.retain(|pod| pod.metadata.deletion_timestamp.is_none() && !has_finished(pod));
    let mut troubles = Troubles::from(troubles);
    if !troubles.lines.is_empty() {
        troubles.look_into(client, &json!(deployment), &pods).await;
        if pods.iter().any(|pod| pod_trouble(pod).is_none()) {
            troubles.obstacle.get_or_insert(Obstacle::Replacing);
        }
        return Ok(troubles);
    }
    pods.retain(|pod| pod_trouble(pod).is_none());
    for pod in &pods {
        let name = pod.name_any();
        let path = format!("/api/v1/namespaces/{NAMESPACE}/pods/{name}:{READY_PORT}/proxy/ready");
        // After a reload, CoreDNS says this for good on the connection that the API server has kept open.
        if let Err(error) = probe(client, &path).await.map_err(describe)
            && !error.contains("Shutting down")
        {
            return Ok(vec![format!("pod {} does not answer: {error}", pod_name(pod))].into());
        }
    }
    if let Some(news) = spread.reconcile(client, &pods, nodes).await? {
        troubles.lines.push(news);
        troubles.obstacle = Some(Obstacle::Replacing);
    }
    Ok(troubles)
}

/// The scheduler spreads pods only as it places them, and a drain leaves them all on the node that stayed.
#[derive(Default)]
pub(super) struct Spread {
    /// When a pod was last moved, and the nodes that could then take one.
    moved: Option<(Instant, BTreeSet<String>)>,
    /// How many moves in a row have left both on one node.
    tries: u32,
}

fn takes_dns(node: &Node) -> bool {
    let spec = node.spec.clone().unwrap_or_default();
    let mut taints = spec.taints.iter().flatten();
    let is_tainted = taints.any(|taint| taint.effect != "PreferNoSchedule");
    node_trouble(node).is_none() && spec.unschedulable != Some(true) && !is_tainted
}

impl Spread {
    /// `pods` are all ready. If they share a node and another would do, this moves one, and says so.
    async fn reconcile(
        &mut self,
        client: &Client,
        pods: &[Pod],
        nodes: &[Arc<Node>],
    ) -> Result<Option<String>> {
        let node_of = |pod: &Pod| pod.spec.as_ref()?.node_name.clone();
        let used: BTreeSet<_> = pods.iter().filter_map(node_of).collect();
        let open = nodes.iter().filter(|node| takes_dns(node));
        let open: BTreeSet<_> = open.map(|node| node.name_any()).collect();
        if let Some((when, before)) = &self.moved {
            if used.len() > 1 || *before != open {
                self.tries = 0;
            } else if when.elapsed() > AGAIN * 2u32.saturating_pow(self.tries) {
                self.tries += 1;
            } else {
                return Ok(None);
            }
            self.moved = None;
        }
        if pods.len() <= 1 || used.len() != 1 || open.is_subset(&used) {
            return Ok(None);
        }
        let Some(newest) = pods.iter().max_by_key(|pod| pod.creation_timestamp()) else {
            return Ok(None);
        };
        // An eviction would be refused until the budget's status has caught up, and the other pod is known to answer.
        let api = Api::<Pod>::namespaced(client.clone(), NAMESPACE);
        let deleted = api.delete(&newest.name_any(), &Default::default()).await;
        deleted.map_err(api_error)?;
        self.moved = Some((Instant::now(), open));
        let pod = pod_name(newest);
        let news = format!("pod {pod} is being moved, so that DNS is on two nodes");
        Ok(Some(news))
    }
}
