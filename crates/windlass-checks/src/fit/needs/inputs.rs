//! What the size of pools is worked out from.

use std::collections::BTreeMap;
use std::sync::Arc;

use k8s_openapi::api::apps::v1::DaemonSet;
use k8s_openapi::api::core::v1::{Namespace, Node, PersistentVolume, PersistentVolumeClaim, Pod};
use k8s_openapi::api::policy::v1::PodDisruptionBudget;
use k8s_openapi::api::storage::v1::StorageClass;
use windlass_api::protocol::ScalingOrder;
use windlass_api::{MachineId, PoolId};

/// What is in a cluster.
#[derive(Default)]
#[expect(missing_docs, reason = "each holds all the objects of its kind")]
pub struct Workloads {
    pub nodes: Vec<Arc<Node>>,
    pub pods: Vec<Arc<Pod>>,
    pub daemon_sets: Vec<Arc<DaemonSet>>,
    pub budgets: Vec<Arc<PodDisruptionBudget>>,
    pub claims: Vec<Arc<PersistentVolumeClaim>>,
    pub volumes: Vec<Arc<PersistentVolume>>,
    pub classes: Vec<Arc<StorageClass>>,
    pub namespaces: Vec<Arc<Namespace>>,
}

/// A pool that follows its pods.
pub struct Pool {
    /// Its UID.
    pub id: PoolId,
    /// What the hub says of it.
    pub order: ScalingOrder,
    /// The name of each worker's Node, if it has one.
    pub nodes: BTreeMap<MachineId, String>,
}

/// The value of one of cluster-autoscaler's annotations.
pub(super) fn annotation<'o>(object: &'o impl kube::ResourceExt, name: &str) -> Option<&'o str> {
    let key = format!("cluster-autoscaler.kubernetes.io/{name}");
    object.annotations().get(&key).map(String::as_str)
}
