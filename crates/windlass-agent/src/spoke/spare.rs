//! What a drain waits a little for, although Kubernetes would let it go on.

use jiff::{SignedDuration, Timestamp};
use k8s_openapi::api::apps::v1::{ReplicaSet, StatefulSet};
use k8s_openapi::api::coordination::v1::Lease;
use k8s_openapi::api::core::v1::Pod;
use k8s_openapi::api::policy::v1::PodDisruptionBudget;
use kube::api::ListParams;
use kube::core::Selector;
use kube::{Api, Client, ResourceExt};
use windlass_checks::pod_trouble;

/// How long after the start of a drain a pod may be spared.
const PATIENCE: SignedDuration = SignedDuration::from_secs(60);

/// A controller-manager renews its Lease every two seconds, and a successor waits for fifteen.
const RENEWAL: SignedDuration = SignedDuration::from_secs(5);
const ELECTION: SignedDuration = SignedDuration::from_secs(20);

/// Whether the controllers are between leaders, as after a replica's restart. A pod that was evicted now would go on
/// getting traffic, and have no successor.
pub(super) async fn has_no_controllers(client: &Client, began: Timestamp) -> bool {
    let lease = Api::<Lease>::namespaced(client.clone(), "kube-system")
        .get_opt("kube-controller-manager")
        .await;
    let renewed = lease
        .ok()
        .flatten()
        .and_then(|lease| lease.spec?.renew_time);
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
    let Some(others) = fellows(client, pod).await else {
        return false;
    };

    !others
        .iter()
        .filter(|it| it.metadata.deletion_timestamp.is_none())
        .any(|it| pod_trouble(it).is_none() || has_no_place(it))
}

fn has_no_place(pod: &Pod) -> bool {
    let mut conditions = pod
        .status
        .iter()
        .flat_map(|status| status.conditions.iter().flatten());
    conditions.any(|condition| condition.reason.as_deref() == Some("Unschedulable"))
}

/// Whether it is a pod of CoreDNS, and no other node could run one. Its budget would then hold the drain for ever.
pub(super) async fn is_last_possible_dns(client: &Client, pod: &Pod) -> bool {
    let is_dns = pod.namespace().as_deref() == Some(super::addons::NAMESPACE)
        && pod
            .labels()
            .get("k8s-app")
            .is_some_and(|app| app == "kube-dns");
    if !is_dns {
        return false;
    }
    let budgets = Api::<PodDisruptionBudget>::namespaced(client.clone(), super::addons::NAMESPACE);
    let is_ours = matches!(
        budgets.get_metadata_opt(super::addons::DNS_BUDGET).await,
        Ok(Some(_))
    );
    is_ours
        && fellows(client, pod)
            .await
            .is_some_and(|others| others.iter().any(has_no_place))
}

/// The other pods of its set, if that is to have any.
async fn fellows(client: &Client, pod: &Pod) -> Option<Vec<Pod>> {
    let (owner, namespace) = (
        pod.owner_references()
            .iter()
            .find(|it| it.controller == Some(true))?,
        pod.namespace()?,
    );
    let (replicas, selector) = match owner.kind.as_str() {
        "ReplicaSet" => {
            let spec = Api::<ReplicaSet>::namespaced(client.clone(), &namespace)
                .get(&owner.name)
                .await
                .ok()?
                .spec?;
            (spec.replicas, spec.selector)
        }
        "StatefulSet" => {
            let spec = Api::<StatefulSet>::namespaced(client.clone(), &namespace)
                .get(&owner.name)
                .await
                .ok()?
                .spec?;
            (spec.replicas, spec.selector)
        }
        _ => return None,
    };
    let of_it = ListParams::default().labels_from(
        &Selector::try_from(selector)
            .ok()
            .filter(|_| replicas > Some(1))?,
    );
    let all = Api::<Pod>::namespaced(client.clone(), &namespace)
        .list(&of_it)
        .await
        .ok()?;
    Some(
        all.into_iter()
            .filter(|other| other.uid() != pod.uid())
            .collect(),
    )
}
