//! Checks on objects. Each goes by kinds and references, never by names, and takes what is missing
//! for unknown.

mod addresses;
mod lifecycle;
mod machines;
mod pods;
mod preflight;
mod releases;

use windlass_api::Version;

use crate::cluster::Cluster;
use crate::diagnosis::Diagnosis;
use crate::text::one_line;

pub(crate) fn run(clusters: &[Cluster], upgrade_to: Option<Version>) -> Vec<Diagnosis> {
    let mut all = Vec::new();
    for cluster in clusters {
        let pods = pods::Pods::of(cluster);
        let found = [
            preflight::run(cluster, &pods, upgrade_to),
            pods.findings,
            machines::without_nodes(cluster, clusters),
            addresses::outside_their_networks(cluster),
            releases::unusable(cluster),
            lifecycle::replaced_owners(cluster),
            lifecycle::stuck_deletes(cluster),
        ];
        let name = one_line(&cluster.scope.name, 600);
        for mut diagnosis in found.into_iter().flatten() {
            diagnosis.cluster = (!name.is_empty()).then(|| name.clone());
            all.push(diagnosis);
        }
    }
    all
}
