//! Checks on objects. Each goes by kinds and references, never by names, and takes what is missing for unknown.

mod addresses;
mod lifecycle;
mod machines;
mod pods;
mod preflight;
mod releases;

use windlass_api::Version;

use crate::Diagnosis;
use crate::cluster::Cluster;

pub(crate) fn run(clusters: &[Cluster], upgrade_to: Option<Version>) -> Vec<Diagnosis> {
    let of_one = |cluster: &Cluster| {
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
        let name =
            Some(crate::diagnosis::tidy(&cluster.scope.name, 600)).filter(|name| !name.is_empty());
        found.into_iter().flatten().map(move |diagnosis| Diagnosis {
            cluster: name.clone(),
            ..diagnosis
        })
    };
    clusters.iter().flat_map(of_one).collect()
}
