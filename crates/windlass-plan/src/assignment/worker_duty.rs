//! What a worker is told.

use std::collections::BTreeSet;
use std::net::SocketAddrV4;

use windlass_api::Meta;
use windlass_api::objects::{AddressClaim, Cluster, Host, Machine, Stage, Usage};
use windlass_api::protocol::{Balancing, WorkerDuty};

use crate::facts::{View, nodes, tuning};
use crate::network::services;

pub(super) fn of(
    view: &View,
    cluster: &Cluster,
    worker: &Machine,
    host: &Host,
) -> Option<WorkerDuty> {
    let pool = view.pool_of(worker)?;
    // The pool's first rollout may be on its way to the store, and take this worker for one that has never run.
    let awaits_rollout = pool.rollout().is_none() && !view.policies_of(pool).is_empty();
    if awaits_rollout && !nodes::has_registered(view, worker) {
        return None;
    }
    let mut images = view.parts_of(&view.objects.images, cluster);
    images.retain(|image| !image.is_deleting());
    images.sort_by_key(|image| image.spec.loaded);
    let tuning = nodes::tuning(view, worker);
    let replicas = view.control_plane_of(cluster.id());
    let mut hosts = replicas.filter_map(|replica| view.host_of(replica));
    Some(WorkerDuty {
        lacks_policy_role: hosts.any(|host| view.is_too_old(host)),
        logins: tuning::logins(view, &worker.key(), &tuning).ok(),
        pod_cidrs: worker.spec.pod_cidr?,
        labels: worker.spec.labels(),
        tunnels: tunnels(view, cluster, worker),
        tuning: tuning.into(),
        attempt: nodes::attempt(view, worker),
        id_scheme: host.spec.provider.id_scheme(),
        restored: cluster.status.as_ref()?.restored,
        images: Vec::from_iter(images.iter().map(|image| image.spec.archive.clone())),
        balancing: balancing(view, cluster, worker),
    })
}

/// A kubelet waits for its tunnel, so no Node registers before the hub knows that there can be any, nor after it has
/// found that there is none to drain.
fn tunnels(view: &View, cluster: &Cluster, worker: &Machine) -> BTreeSet<SocketAddrV4> {
    let mut tunnels = BTreeSet::new();
    let is_drained = worker.status.iter().any(|status| status.drained);
    if !cluster.is_initialized() || nodes::is_held_back(view, worker) || is_drained {
        return tunnels;
    }
    for replica in view.control_plane_of(cluster.id()) {
        let member = view.member(replica.id());
        let has_joined = member.is_some_and(|member| member.stage > Stage::Adding);
        if let Some((address, ports)) = view.ports_of(replica)
            && (has_joined || cluster.is_deleting())
        {
            tunnels.insert(SocketAddrV4::new(address, ports.tunnel));
        }
    }
    tunnels
}

fn reported_health_port(view: &View, cluster: &Cluster, claim: &AddressClaim) -> Option<u16> {
    let services = view.services_of(cluster.id())?;
    services.get(&claim.spec.service.as_ref()?.uid)?.health_port
}

/// Its part in holding the addresses of Services.
fn balancing(view: &View, cluster: &Cluster, worker: &Machine) -> Balancing {
    let claims = |usage| services::claims(view, cluster, usage);
    let with_port = |claim: &AddressClaim| {
        let port = match &claim.status {
            Some(status) => status.health_port,
            // A claim that a restored hub has adopted is in use before it has a status.
            None => reported_health_port(view, cluster, claim),
        };
        (claim.spec.address, port)
    };
    let workers = view.workers_of(cluster.id());
    let mut hosts = workers.filter_map(|worker| view.host_of(worker));
    Balancing {
        addresses: claims(Usage::InUse).map(with_port).collect(),
        releases: claims(Usage::Releasing).map(Meta::id).collect(),
        // An agent that is too old may not sign. If it were ignored, its addresses would have two holders.
        demands_signatures: !hosts.any(|host| view.is_too_old(host)),
        step_aside: worker.is_deleting()
            || view.progress_of(worker).is_some_and(nodes::is_cordoned),
    }
}
