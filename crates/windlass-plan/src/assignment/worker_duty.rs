//! What a worker is told.

use std::collections::{BTreeMap, BTreeSet};
use std::net::{Ipv4Addr, SocketAddrV4};

use windlass_api::objects::{
    AddressClaim, AdoptionStage, Announcer, Bgp, Cluster, Host, Machine, Stage, Usage,
};
use windlass_api::protocol::{Balancing, Routed, WorkerDuty};
use windlass_api::{Family, Meta, ZONE};

use crate::facts::{View, adoption, nodes, sleep, traffic, tuning};
use crate::network::request::Request;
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
        labels: labels(worker, host),
        tunnels: tunnels(view, cluster, worker),
        tuning: tuning.into(),
        attempt: nodes::attempt(view, worker),
        id_scheme: host.spec.provider.id_scheme(),
        custody: adoption::custody(view, cluster, worker),
        nap: sleep::order_for(view, worker),
        restored: cluster.status.as_ref()?.restored,
        images: Vec::from_iter(images.iter().map(|image| image.spec.archive.clone())),
        balancing: balancing(view, cluster, worker, host.spec.address?)?,
    })
}

/// A kubelet waits for its tunnel, so no Node registers before the hub knows that there can be any, nor after it has
/// found that there is none to drain.
fn tunnels(view: &View, cluster: &Cluster, worker: &Machine) -> BTreeSet<SocketAddrV4> {
    let mut tunnels = BTreeSet::new();
    let is_drained = worker.status.iter().any(|status| status.drained);
    // A new node needs the spoke from its first moment, and an adopted one opens the way for that.
    let is_early = cluster
        .adoption()
        .is_some_and(|adoption| adoption.stage < AdoptionStage::Beside)
        && adoption::node_of(view, worker).is_none();
    if !cluster.is_initialized() || nodes::is_held_back(view, worker) || is_drained || is_early {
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

/// Its part in holding the addresses of Services. Nothing, while it is not known how one of them is announced.
fn balancing(view: &View, cluster: &Cluster, worker: &Machine, own: Ipv4Addr) -> Option<Balancing> {
    let claims = |usage| services::claims(view, cluster, usage);
    let nothing_from = |bgp: &Bgp| Routed {
        bgp: bgp.for_host(own),
        addresses: BTreeMap::new(),
    };
    let mut addresses = BTreeMap::new();
    let mut routed = BTreeMap::new();
    // Sessions come up before the first Service, so that a mistake shows early.
    for family in [Family::IPv4, Family::IPv6] {
        let request = cluster
            .service_network_of(family)
            .map(|name| Request::for_services(cluster, name, family));
        if let Some(Ok(network)) = request.map(|request| request.network(view))
            && let Announcer::Bgp(bgp) = network.announcer()
        {
            routed.insert(network.id(), nothing_from(bgp));
        }
    }
    for claim in claims(Usage::InUse) {
        let port = match &claim.status {
            Some(status) => status.health_port,
            // A claim that a restored hub has adopted is in use before it has a status.
            None => reported_health_port(view, cluster, claim),
        };
        let own = match view.announcer_of(claim)? {
            Announcer::Segment => &mut addresses,
            Announcer::Bgp(bgp) => {
                &mut routed
                    .entry(claim.spec.network.uid)
                    .or_insert_with(|| nothing_from(bgp))
                    .addresses
            }
            Announcer::Avi(_) => continue,
        };
        own.insert(claim.spec.address, port);
    }
    let workers = view.workers_of(cluster.id());
    let mut hosts = workers.filter_map(|worker| view.host_of(worker));
    Some(Balancing {
        addresses,
        withdrawal: (!routed.is_empty())
            .then(|| traffic::withdrawal(view, worker))
            .flatten(),
        routed: routed.into_values().collect(),
        releases: claims(Usage::Releasing).map(Meta::id).collect(),
        // An agent that is too old may not sign. If it were ignored, its addresses would have two holders.
        demands_signatures: !hosts.any(|host| view.is_too_old(host)),
        step_aside: traffic::steps_aside(view, worker),
    })
}

/// The labels that its Node registers with.
fn labels(worker: &Machine, host: &Host) -> BTreeMap<String, String> {
    let own = worker
        .spec
        .labels()
        .into_iter()
        .map(|(label, owner)| (label, owner.to_string()));
    let of_host = host.metadata.labels.iter().flatten();
    let topology = of_host
        .filter(|(label, _)| [ZONE, "topology.kubernetes.io/region"].contains(&label.as_str()));
    own.chain(topology.map(|(label, value)| (label.clone(), value.clone())))
        .collect()
}
