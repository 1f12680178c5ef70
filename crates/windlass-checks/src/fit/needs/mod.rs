//! How many nodes each pool needs: pods that wait are placed first, and then each node is tried without its pods.

mod board;
mod growth;
mod shrinkage;

use std::collections::BTreeMap;
use std::sync::Arc;

use k8s_openapi::api::apps::v1::DaemonSet;
use k8s_openapi::api::core::v1::{Namespace, Node, PersistentVolume, PersistentVolumeClaim, Pod};
use k8s_openapi::api::policy::v1::PodDisruptionBudget;
use k8s_openapi::api::storage::v1::StorageClass;
use k8s_openapi::jiff::Timestamp;
use windlass_api::protocol::{PoolNeeds, ScalingOrder, ScalingReport};
use windlass_api::{MachineId, PoolId};

use self::board::Board;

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

/// `serves_others` tells the pods that are of no use by themselves, such as CoreDNS's. They count only beside others.
pub fn needs(
    workloads: &Workloads,
    pools: &[Pool],
    serves_others: fn(&Pod) -> bool,
    now: Timestamp,
) -> ScalingReport {
    let mut board = Board::new(workloads, pools, serves_others);
    let mut report = ScalingReport::default();
    for pool in pools {
        let needs = PoolNeeds {
            size: pool.order.size,
            allocatable: board.sites_of(pool).last().map(|it| it.allocatable.clone()),
            ..PoolNeeds::default()
        };
        report.pools.insert(pool.id, needs);
    }
    let unused = growth::place_waiting_pods(&mut board, pools, now, &mut report);
    shrinkage::judge_workers(&mut board, pools, &unused, &mut report);
    report
}

/// The value of one of cluster-autoscaler's annotations.
fn annotation<'o>(object: &'o impl kube::ResourceExt, name: &str) -> Option<&'o str> {
    let key = format!("cluster-autoscaler.kubernetes.io/{name}");
    object.annotations().get(&key).map(String::as_str)
}
