//! Keeping cluster DNS on more than one node, so that it survives the loss of any.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::Result;
use k8s_openapi::api::core::v1::{Node, Pod};
use k8s_openapi::api::policy::v1::PodDisruptionBudget;
use kube::core::{Selector, SelectorExt};
use kube::{Api, Client, ResourceExt};
use serde_json::{Value, json};
use windlass_checks::{node_trouble, pod_name};

use super::NAMESPACE;
use crate::client::plain;

/// The name of CoreDNS's disruption budget, in [`NAMESPACE`].
pub(in crate::spoke) const BUDGET: &str = "windlass-coredns";
/// How soon a move is tried again, if the scheduler has put the pod back where it was. Each such try doubles it.
const AGAIN: Duration = Duration::from_secs(300);

/// The budget, unless a user has one for the same pods. A pod under two can never be evicted.
pub(super) async fn budget(client: &Client) -> Result<Option<Value>> {
    let labels = [("k8s-app".to_owned(), "kube-dns".to_owned())].into();
    let covers_dns = |budget: PodDisruptionBudget| {
        let selector = budget
            .spec
            .and_then(|spec| Selector::try_from(spec.selector?).ok());
        selector.is_some_and(|selector| selector.matches(&labels))
    };
    let all = Api::<PodDisruptionBudget>::namespaced(client.clone(), NAMESPACE)
        .list(&Default::default())
        .await;
    let has_users = all
        .map_err(plain)?
        .into_iter()
        .filter(|budget| budget.name_any() != BUDGET)
        .any(covers_dns);
    Ok((!has_users).then(|| {
        json!({
            "apiVersion": "policy/v1",
            "kind": "PodDisruptionBudget",
            "metadata": {"name": BUDGET, "namespace": NAMESPACE},
            "spec": {"maxUnavailable": 1, "unhealthyPodEvictionPolicy": "AlwaysAllow", "selector": {"matchLabels": labels}},
        })
    }))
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
    let is_tainted = spec
        .taints
        .iter()
        .flatten()
        .any(|taint| taint.effect != "PreferNoSchedule");
    node_trouble(node).is_none() && spec.unschedulable != Some(true) && !is_tainted
}

impl Spread {
    /// `pods` are all ready. If they share a node and another would do, this moves one, and says so.
    pub async fn keep(
        &mut self,
        client: &Client,
        pods: &[&Pod],
        nodes: &[Arc<Node>],
    ) -> Result<Option<String>> {
        let used = BTreeSet::from_iter(
            pods.iter()
                .filter_map(|pod| pod.spec.as_ref()?.node_name.clone()),
        );
        let open = BTreeSet::from_iter(
            nodes
                .iter()
                .filter(|node| takes_dns(node))
                .map(|node| node.name_any()),
        );
        if self
            .moved
            .take_if(|(_, before)| used.len() > 1 || *before != open)
            .is_some()
        {
            self.tries = 0;
        } else if self
            .moved
            .take_if(|(when, _)| when.elapsed() > AGAIN * 2u32.saturating_pow(self.tries))
            .is_some()
        {
            self.tries += 1;
        }
        let is_due =
            pods.len() > 1 && used.len() == 1 && !open.is_subset(&used) && self.moved.is_none();
        let Some(newest) = pods
            .iter()
            .max_by_key(|pod| pod.creation_timestamp())
            .filter(|_| is_due)
        else {
            return Ok(None);
        };
        // An eviction would be refused until the budget's status has caught up, and the other pod is known to answer.
        let api = Api::<Pod>::namespaced(client.clone(), NAMESPACE);
        api.delete(&newest.name_any(), &Default::default())
            .await
            .map_err(plain)?;
        self.moved = Some((Instant::now(), open));
        Ok(Some(format!(
            "pod {} is being moved, so that DNS is on two nodes",
            pod_name(newest)
        )))
    }
}
