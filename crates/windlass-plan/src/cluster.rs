//! Clusters: bound to a release and an address, given keys and a control plane, and ready when all their parts are.

use std::net::SocketAddrV4;

use windlass_api::{
    Kind, Meta, Name, Reference,
    objects::{API_PORT, Cluster, ClusterStatus, Cni, Flaw, Purpose, SANDBOX_API},
};

use crate::{
    Action, Code, Wait, address, machine,
    pass::{Pass, Step, ready},
    placement, release,
    view::Fate,
};

pub(crate) fn plan(pass: &mut Pass, cluster: &Cluster) {
    if !pass.hold(cluster) {
        return;
    }
    let mut judged = cluster.clone();
    let status = judged.status.get_or_insert_default();
    let pools = pass.view.pools_of(cluster);
    status.workers = pools.iter().filter(|pool| !pool.is_deleting()).map(|pool| pool.spec.replicas).sum();
    status.ready_workers = pools.iter().filter_map(|pool| pool.status.as_ref()).map(|it| it.ready_replicas).sum();

    let waits = if let Some(unreadable) = pass.view.unreadable_child() {
        vec![Wait::unreadable(unreadable)]
    } else if cluster.is_deleting() {
        remove(pass, cluster)
    } else {
        match found(pass, cluster, status) {
            Err(wait) => vec![wait],
            Ok(()) => shortfalls(pass, cluster, status),
        }
    };
    pass.judge(cluster, &mut status.health, waits);
    if cluster.spec.cni == Cni::Builtin && pass.view.spoke_of(cluster.id()).is_some_and(|it| it.has_network_policies) {
        status.health.notices.push(Wait::new(Code::NetworkPolicyIgnored).finding(&cluster.subject(), true));
    }
    if let Some(spoke) = pass.view.spoke_of(cluster.id()).filter(|spoke| !spoke.strays.is_empty()) {
        let wait = Wait::new(Code::StrayNode).evidence(spoke.strays.iter().map(|node| format!("node {node}")));
        status.health.notices.push(wait.finding(&cluster.subject(), true));
    }
    pass.record(cluster, judged);
}

/// Everything up to the first time that the API serves. Until then there is no data, and a newer spec starts over.
fn found(pass: &mut Pass, cluster: &Cluster, status: &mut ClusterStatus) -> Step {
    if status.founded {
        return Ok(());
    }
    let view = pass.view;
    if let Some(flaw) = cluster.flaws().into_iter().next().or_else(|| cluster.clash_with(view.world.subnet?)) {
        return Err(Wait::invalid(flaw));
    }
    let control_plane = &cluster.spec.control_plane;
    if view.world.subnet.is_none() && control_plane.hosts.sandbox.is_some() {
        return Err(Wait::new(Code::NoSandboxes));
    } else if view.world.subnet.is_none() && control_plane.network.is_none() {
        let fix = "name the Network that the API address is to come from";
        return Err(Wait::invalid(Flaw::new("spec.controlPlane.network", "is missing", fix)));
    }
    let release = match &status.release {
        Some(bound) if bound.name == cluster.spec.release && view.release(bound).is_some() => bound.clone(),
        _ => release::usable(pass, &cluster.spec.release)?,
    };
    let has_keys = view.world.keys.contains_key(&cluster.id());
    if !has_keys {
        pass.act(cluster.id(), Action::CreateKeys(cluster.reference()));
    }
    if status.endpoint.is_none() {
        let request = address::Request {
            owner: cluster.reference(),
            network: network_of(cluster),
            purpose: Purpose::ControlPlane,
            pinned: control_plane.address,
            is_for_sandbox: control_plane.hosts.sandbox.is_some(),
        };
        status.endpoint = Some(SocketAddrV4::new(address::claim(pass, request)?, API_PORT));
        status.api_port = Some(placement::free_api_port(pass));
    }
    // Machines are made only from what the store already holds.
    if status.release.replace(release.clone()).as_ref() != Some(&release) || !has_keys {
        return Err(Wait::new(Code::Allocating));
    }
    let Some(replica) = view.control_plane_of(cluster.id()).next() else {
        let replica = machine::control_plane(cluster, release, status.machines_named);
        pass.create(cluster.id(), replica);
        return Err(Wait::new(Code::Allocating));
    };
    status.machines_named = status.machines_named.max(replica.spec.ordinal + 1);
    status.founded = replica.spec.release == release
        && !replica.is_deleting()
        && view.report_of(replica).is_some_and(|report| report.spoke.is_some());
    if status.founded { Ok(()) } else { Err(Wait::on(replica)) }
}

fn network_of(cluster: &Cluster) -> Name {
    cluster.spec.control_plane.network.clone().unwrap_or(Name::fixed(SANDBOX_API))
}

/// Every way in which a founded cluster falls short of its spec.
fn shortfalls(pass: &Pass, cluster: &Cluster, status: &ClusterStatus) -> Vec<Wait> {
    let view = pass.view;
    let mut waits = unsupported_changes(pass, cluster, status);
    if !view.world.keys.contains_key(&cluster.id()) {
        waits.push(Wait::new(Code::KeysLost));
    }
    if view.control_plane_of(cluster.id()).next().is_none() {
        waits.push(Wait::new(Code::ControlPlaneLost));
    }
    waits.extend(view.control_plane_of(cluster.id()).filter_map(|replica| ready(replica).err()));
    waits.extend(view.pools_of(cluster).into_iter().filter_map(|pool| ready(pool).err()));
    // With no worker to run on, an add-on is not expected to be healthy.
    if waits.is_empty() && status.workers > 0 {
        match view.spoke_of(cluster.id()) {
            None => waits.extend(view.control_plane_of(cluster.id()).map(Wait::on)),
            Some(spoke) => waits.extend(spoke.addons.iter().filter(|(_, troubles)| !troubles.is_empty()).map(
                |(name, troubles)| {
                    Wait::new(Code::AddonUnhealthy)
                        .cause(format!("add-on {name} is not healthy"))
                        .evidence(troubles.clone())
                },
            )),
        }
    }
    waits
}

fn unsupported_changes(pass: &Pass, cluster: &Cluster, status: &ClusterStatus) -> Vec<Wait> {
    let mut waits = Vec::new();
    let mut refuse = |cause: String| waits.push(Wait::new(Code::ChangeUnsupported).cause(cause));
    let (spec, claims) = (&cluster.spec, pass.view.claims_of(cluster.id()));
    if let Some(bound) = status.release.as_ref().filter(|bound| bound.name != spec.release) {
        refuse(format!("it runs {}, and cannot be moved to {}", bound.name, spec.release));
    }
    if let Some(claim) = claims.iter().find(|claim| status.endpoint.is_some_and(|it| *it.ip() == claim.spec.address)) {
        let (address, network) = (claim.spec.address, &claim.spec.network.name);
        if *network != network_of(cluster) || spec.control_plane.address.is_some_and(|pinned| pinned != address) {
            refuse(format!("its API address is {address} from network/{network}, and cannot be moved"));
        }
    }
    waits
}

/// Pools, Machines and claims each see that their owner is going, and go. The keys go last.
fn remove(pass: &mut Pass, cluster: &Cluster) -> Vec<Wait> {
    let view = pass.view;
    let mut waits: Vec<_> = view.pools_of(cluster).into_iter().map(Wait::on).collect();
    let has_pools = !waits.is_empty();
    let machines = view.machines_of(cluster.id()).iter().filter(|machine| machine.spec.pool.is_none() || !has_pools);
    waits.extend(machines.map(|machine| Wait::on(*machine)));
    if waits.is_empty() {
        waits.extend(view.claims_of(cluster.id()).iter().map(|claim| Wait::on(*claim)));
        if let Some(place) = view.world.keys.get(&cluster.id()) {
            pass.act(cluster.id(), Action::DeleteKeys(cluster.id(), place.clone()));
            waits.push(Wait::new(Code::DependencyDeleting).cause("its keys are being deleted"));
        }
    }
    waits
}

/// For a cluster whose finalizer was removed by hand.
pub(crate) fn remove_orphaned_keys(pass: &mut Pass) {
    let world = pass.view.world;
    let clusters: std::collections::HashSet<_> = world.objects.clusters.values().map(Meta::id).collect();
    for (&uid, place) in &world.keys {
        if !clusters.contains(&uid) && !world.unreadable.values().any(|unreadable| *unreadable == uid) {
            pass.act(uid, Action::DeleteKeys(uid, place.clone()));
        }
    }
}

/// The cluster that a reference is bound to, while that can be read and is not going.
pub(crate) fn live<'v>(pass: &Pass<'v>, reference: &Reference) -> Step<&'v Cluster> {
    debug_assert_eq!(reference.kind, Kind::Cluster);
    match (pass.view.cluster(reference), pass.view.fate(reference)) {
        (Some(cluster), Fate::Live) => Ok(cluster),
        (_, Fate::Unreadable) => Err(Wait::unreadable(&reference.subject())),
        _ => Err(Wait::new(Code::ClusterMissing).cause(format!("{} has been deleted", reference.subject()))),
    }
}
