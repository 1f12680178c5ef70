//! How many nodes each pool needs: pods that wait are placed first, and then each node is tried without its pods.

mod board;
mod growth;
mod inputs;
mod shrinkage;

use k8s_openapi::api::core::v1::Pod;
use k8s_openapi::jiff::Timestamp;
use windlass_api::protocol::{PoolNeeds, ScalingReport};

use self::board::Board;
pub use self::inputs::{Pool, Workloads};
use super::site::Site;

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
        let sites = board.sites_of(pool);
        let mut labels = sites.last().map(|it| it.labels.clone()).unwrap_or_default();
        // One that names its node would not be on another.
        labels.retain(|key, value| {
            let has_it = |site: &&Site| site.labels.get(key) == Some(value) && site.name != *value;
            sites.iter().all(has_it)
        });
        let needs = PoolNeeds {
            size: pool.order.size,
            allocatable: sites.last().map(|it| it.allocatable.clone()),
            labels,
            ..PoolNeeds::default()
        };
        report.pools.insert(pool.id, needs);
    }
    let unused = growth::place_waiting_pods(&mut board, pools, now, &mut report);
    shrinkage::judge_workers(&mut board, pools, &unused, &mut report);
    report
}
