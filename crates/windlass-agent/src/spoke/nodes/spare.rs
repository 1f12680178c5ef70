//! What a drain waits a little for, although Kubernetes would let it go on.

use jiff::{SignedDuration, Timestamp};
use k8s_openapi::api::apps::v1::{ReplicaSet, StatefulSet};
use k8s_openapi::api::coordination::v1::Lease;
use k8s_openapi::api::core::v1::Pod;
use k8s_openapi::api::policy::v1::PodDisruptionBudget;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use kube::api::ListParams;
use kube::core::Selector;
use kube::{Api, Client, ResourceExt};
use windlass_checks::pod_trouble;

use crate::spoke::addons::{DNS_BUDGET, is_dns};
use crate::spoke::context::NAMESPACE;

/// How long after the start of a drain a pod may be spared.
const PATIENCE: SignedDuration = SignedDuration::from_secs(60);

/// A controller-manager renews its Lease every two seconds, and a successor waits for fifteen.
const RENEWAL: SignedDuration = SignedDuration::from_secs(5);
const ELECTION: SignedDuration = SignedDuration::from_secs(20);

/// Whether the controllers are between leaders, as after a replica's restart. A pod that was evicted now would go on
/// getting traffic, and have no successor.
pub(super) async fn has_no_controllers(client: &Client, began: Timestamp) -> bool {
    let leases = Api::<Lease>::namespaced(client.clone(), NAMESPACE);
    let lease = leases.get_opt("kube-controller-manager").await.ok();
    let renewed = lease.and_then(|lease| lease?.spec?.renew_time);
    let now = Timestamp::now();
    now.duration_since(began) < ELECTION
        && renewed.is_some_and(|renewed| now.duration_since(renewed.0) > RENEWAL)
}

/// Whether it is the last ready pod of a set of several, while another may yet become ready. It asks the API server
/// afresh, and so sees the evictions that have just been made.
pub(super) async fn is_spared(client: &Client, pod: &Pod, began: Timestamp) -> bool {
    if Timestamp::now().duration_since(began) > PATIENCE || pod_trouble(pod).is_some() {
        return false;
    }
    let Some(mut others) = siblings(client, pod).await else {
        return false;
    };
    others.retain(|other| other.metadata.deletion_timestamp.is_none());
    let may_become_ready = |other| pod_trouble(other).is_some() && !is_unschedulable(other);
    others.iter().all(may_become_ready)
}

fn is_unschedulable(pod: &Pod) -> bool {
    let conditions = pod.status.iter().flat_map(|status| &status.conditions);
    let mut conditions = conditions.flatten();
    conditions.any(|condition| condition.reason.as_deref() == Some("Unschedulable"))
}

/// Whether it is a pod of CoreDNS, and no other node could run one. Its budget would then hold the drain for ever.
pub(super) async fn is_last_possible_dns(client: &Client, pod: &Pod) -> bool {
    if !is_dns(pod) {
        return false;
    }
    let budgets = Api::<PodDisruptionBudget>::namespaced(client.clone(), NAMESPACE);
    if !matches!(budgets.get_metadata_opt(DNS_BUDGET).await, Ok(Some(_))) {
        return false;
    }
    let others = siblings(client, pod).await.unwrap_or_default();
    others.iter().any(is_unschedulable)
}

pub(super) fn controller_of(pod: &Pod) -> Option<&OwnerReference> {
    let mut owners = pod.owner_references().iter();
    owners.find(|owner| owner.controller == Some(true))
}

/// The other pods of its set, if that is to have any.
async fn siblings(client: &Client, pod: &Pod) -> Option<Vec<Pod>> {
    let owner = controller_of(pod)?;
    let namespace = pod.namespace()?;
    let (replicas, selector) = match owner.kind.as_str() {
        "ReplicaSet" => {
            let sets = Api::<ReplicaSet>::namespaced(client.clone(), &namespace);
            let spec = sets.get(&owner.name).await.ok()?.spec?;
            (spec.replicas, spec.selector)
        }
        "StatefulSet" => {
            let sets = Api::<StatefulSet>::namespaced(client.clone(), &namespace);
            let spec = sets.get(&owner.name).await.ok()?.spec?;
            (spec.replicas, spec.selector)
        }
        _ => return None,
    };
    if replicas? <= 1 {
        return None;
    }
    let in_set = ListParams::default().labels_from(&Selector::try_from(selector).ok()?);
    let pods = Api::<Pod>::namespaced(client.clone(), &namespace);
    let mut others = pods.list(&in_set).await.ok()?.items;
    others.retain(|other| other.uid() != pod.uid());
    Some(others)
}
