//! The pods that no drain could evict now, so that `plan` can say so beforehand.

use std::collections::BTreeMap;
use std::sync::Arc;

use k8s_openapi::api::core::v1::Pod;
use k8s_openapi::api::policy::v1::PodDisruptionBudget;
use kube::api::ListParams;
use kube::core::Selector;
use kube::{Api, Client, ResourceExt};
use windlass_api::Uid;
use windlass_api::protocol::Peer;
use windlass_checks::{blocks_drains, must_be_evicted, pod_name, pod_trouble};

/// Bounds the calls of one look, and the size of the report.
const MOST_BUDGETS: usize = 50;
const MOST_ON_A_NODE: usize = 3;

/// By the UID of each Node's Machine.
pub(super) async fn guarded(
    client: &Client,
    budgets: &[Arc<PodDisruptionBudget>],
    workers: &BTreeMap<Uid, Peer>,
) -> BTreeMap<Uid, Vec<String>> {
    // CoreDNS's own holds a drain only while one of its pods is starting, and the add-on says so itself.
    let mut spent: Vec<_> = budgets
        .iter()
        .filter(|it| blocks_drains(it) && it.name_any() != super::addons::DNS_BUDGET)
        .collect();
    spent.sort_by_key(|budget| (budget.namespace(), budget.name_any()));
    let mut guarded = BTreeMap::<Uid, Vec<String>>::new();
    for budget in spent.into_iter().take(MOST_BUDGETS) {
        let Some(Ok(selector)) = budget
            .spec
            .as_ref()
            .and_then(|spec| spec.selector.clone())
            .map(Selector::try_from)
        else {
            continue;
        };
        let pods = Api::<Pod>::namespaced(client.clone(), &budget.namespace().unwrap_or_default());
        let pods = pods
            .list(&ListParams::default().labels_from(&selector).limit(500))
            .await
            .map(|list| list.items);
        for pod in pods
            .iter()
            .flatten()
            .filter(|pod| must_be_evicted(pod) && pod_trouble(pod).is_none())
        {
            let node = pod.spec.as_ref().and_then(|spec| spec.node_name.as_deref());
            if let Some((machine, _)) = workers
                .iter()
                .find(|(_, peer)| Some(peer.name.as_str()) == node)
            {
                let lines = guarded.entry(*machine).or_default();
                lines.push(format!(
                    "pod {} cannot be evicted: the budget {} allows no disruption",
                    pod_name(pod),
                    budget.name_any()
                ));
                lines.truncate(MOST_ON_A_NODE);
            }
        }
    }
    guarded
}
