//! What must hold, checked against the true state and written apart from the planner.

use std::collections::BTreeSet;

use windlass_api::{
    Kind, Meta, Reference, Uid,
    objects::{Cluster, Machine, Object, Provider, Role},
    protocol::{Duty, MachineAssignment},
};
use windlass_plan::{Action, Objects, root_causes};

use crate::{
    hosts::{Host, Running},
    simulation::Simulation,
};

/// The cluster with this UID, if it may hold users' data and no one has asked for its deletion.
fn in_service(objects: &Objects, uid: Uid) -> Option<&Cluster> {
    let is_founded = |cluster: &Cluster| cluster.status.as_ref().is_some_and(|status| status.founded);
    objects.clusters.values().find(|cluster| cluster.id() == uid && !cluster.is_deleting() && is_founded(cluster))
}

fn all_differ<T: Ord>(mut items: impl Iterator<Item = T>) -> bool {
    let mut seen = BTreeSet::new();
    items.all(|item| seen.insert(item))
}

/// Before each action: nothing is destroyed that holds data or work.
pub fn check_action(simulation: &mut Simulation, action: &Action) {
    let objects = &simulation.store.objects;
    match action {
        Action::DeleteKeys(cluster, _) => assert!(in_service(objects, *cluster).is_none(), "a cluster loses its keys"),
        Action::CreateKeys(cluster) if !simulation.store.keys.contains_key(&cluster.uid) => {
            assert!(in_service(objects, cluster.uid).is_none(), "a cluster is given other keys");
        }
        Action::DestroySandbox(host) => {
            if let Some(machine) = simulation.hosts.0.get(host).and_then(|host| host.made_for) {
                check_destruction(simulation, *host, machine);
            }
        }
        _ => {}
    }
}

/// Before a Machine is wiped, or its sandbox destroyed.
pub fn check_destruction(simulation: &mut Simulation, host: Uid, machine: Uid) {
    let Some(running) = simulation.hosts.0[&host].machines.get(&machine) else { return };
    let (objects, cluster) = (&simulation.store.objects, running.assignment.cluster.uid);
    if in_service(objects, cluster).is_some() {
        assert!(!running.is_control_plane(), "the only copy of a cluster's data is destroyed");
        assert!(
            objects.machines.values().all(|it| it.id() != machine || it.is_deleting()),
            "a wanted worker is destroyed"
        );
        let drained = simulation.hosts.nodes_of(cluster, |_| true).and_then(|nodes| nodes.get(&machine).copied());
        assert!(
            drained != Some(false) || simulation.forced.contains(&machine),
            "a worker is destroyed without a drain"
        );
    }
}

/// A running Machine is never told anything that would restart it or change who it is.
pub fn check_assignment(host: &Host, machine: Uid, offered: &MachineAssignment) {
    assert_eq!(offered.address, host.address);
    if let Some(Running { assignment: held, .. }) = host.machines.get(&machine) {
        let identity = |it: &MachineAssignment| (it.revision, it.name.clone(), it.cluster.clone(), it.release.clone());
        assert_eq!(identity(held), identity(offered));
        if let (Duty::ControlPlane(held), Duty::ControlPlane(offered)) = (&held.duty, &offered.duty) {
            assert!(held.found || !offered.found, "a cluster is to be founded twice");
            assert_eq!((held.ports, held.user), (offered.ports, offered.user));
        }
    }
}

/// After each action: an address has one owner, one holder and the right network.
pub fn check_state(simulation: &Simulation) {
    let (objects, hosts) = (&simulation.store.objects, || simulation.hosts.0.values());
    let assignments = || simulation.hosts.machines().map(|(_, running)| &running.assignment);
    let owner_of =
        |address| objects.claims.values().find(|claim| claim.spec.address == address).map(|it| it.spec.owner.uid);
    for host in hosts() {
        assert_eq!(owner_of(host.address), host.made_for, "a host answers at an address that is not its own");
        let duty =
            |it: &Running| if let Duty::ControlPlane(duty) = &it.assignment.duty { Some(duty.clone()) } else { None };
        let planes: Vec<_> = host.machines.values().filter_map(duty).collect();
        assert!(planes.len() == host.machines.len() || host.machines.len() == 1, "a worker shares its host");
        let ports = planes.iter().flat_map(|it| [it.ports.api, it.ports.etcd, it.ports.etcd_peer, it.ports.tunnel]);
        assert!(
            all_differ(ports) && all_differ(planes.iter().map(|it| it.user)),
            "control planes share a port or a user"
        );
    }
    assert!(all_differ(simulation.hosts.machines().map(|(machine, _)| machine)), "a machine runs on two hosts");
    let replicas = || assignments().filter(|it| matches!(it.duty, Duty::ControlPlane(_)));
    assert!(all_differ(replicas().map(|it| it.cluster.endpoint)), "two hosts hold one API address");
    for replica in replicas() {
        assert_eq!(
            owner_of(*replica.cluster.endpoint.ip()),
            Some(replica.cluster.uid),
            "an API address is not claimed"
        );
    }
    for claim in objects.claims.values() {
        let cluster = objects.clusters.values().find(|cluster| cluster.id() == claim.spec.owner.uid);
        let named = cluster.and_then(|cluster| cluster.spec.control_plane.network.as_ref());
        assert!(named.is_none_or(|named| *named == claim.spec.network.name), "an address is from the wrong network");
    }
    let pod_ranges = assignments()
        .filter_map(|it| if let Duty::Worker(duty) = &it.duty { Some((it.cluster.uid, duty.pod_cidr)) } else { None });
    assert!(all_differ(pod_ranges), "two nodes share a pod range");
}

/// Once at rest: each object is what its spec asks for, or names a cause that only a user can remove.
pub fn check_converged(simulation: &Simulation) {
    const USERS_OWN: [&str; 8] = [
        "TooFewHosts",
        "ReleaseMissing",
        "NetworkMissing",
        "NetworkFull",
        "ClusterMissing",
        "ChangeUnsupported",
        "LastControlPlane",
        "StillInUse",
    ];
    let objects = &simulation.store.objects;
    for subject in
        Kind::ALL.into_iter().filter(|kind| *kind != Kind::AddressClaim).flat_map(|kind| objects.subjects(kind))
    {
        let causes: Vec<_> =
            root_causes(objects, &subject).into_iter().map(|(_, waiting)| waiting.finding.code).collect();
        let is_ready = objects.get(&subject).as_ref().is_some_and(Object::is_ready);
        assert_eq!(is_ready, causes.is_empty(), "{subject} has the waits {causes:?}");
        let is_own = |code: &String| USERS_OWN.contains(&code.as_str());
        let is_explained = causes
            .iter()
            .all(|code| is_own(code) || code.starts_with("Dependency") || code == "ControlPlaneNotServing")
            && causes.iter().any(is_own);
        assert!(is_ready || is_explained, "{subject} is stuck on {causes:?}");
    }
    for pool in objects.pools.values().filter(|pool| Object::from((*pool).clone()).is_ready()) {
        let machines = objects.machines.values().filter(|machine| machine.spec.owner().uid == pool.id());
        assert_eq!(machines.count(), pool.spec.replicas as usize);
    }
    for machine in objects.machines.values() {
        let owner = objects.get(&machine.spec.owner().subject()).map(|owner| owner.reference().uid);
        assert_eq!(owner, Some(machine.spec.owner().uid), "a machine outlives its owner");
        assert!(!simulation.forced.contains(&machine.spec.cluster.uid), "a machine outlives its cluster");
    }
    for (_, replica) in simulation
        .hosts
        .machines()
        .filter(|(_, it)| it.is_control_plane() && in_service(objects, it.assignment.cluster.uid).is_some())
    {
        let is_worker =
            |it: &&Machine| it.spec.cluster.uid == replica.assignment.cluster.uid && it.spec.role == Role::Worker;
        let workers = objects.machines.values().filter(is_worker).filter(|it| it.spec.host.is_some()).map(Meta::id);
        assert_eq!(BTreeSet::from_iter(replica.nodes.keys().copied()), workers.collect(), "Nodes and Machines differ");
    }
    let placed = objects.machines.values().filter(|machine| machine.spec.host.is_some()).count();
    let bindings = objects.hosts.values().map(|host| host.spec.bindings.len()).sum::<usize>();
    assert_eq!((simulation.hosts.machines().count(), bindings), (placed, placed));
    let owners = || objects.claims.values().map(|claim| &claim.spec.owner);
    let exists = |owner: &Reference| objects.get(&owner.subject()).is_some_and(|found| found.reference() == *owner);
    assert!(owners().all(exists) && all_differ(owners().map(|owner| owner.uid)), "an address is claimed for nothing");
}

pub fn check_nothing_is_left(simulation: &Simulation) {
    let objects = &simulation.store.objects;
    assert_eq!(Objects { hosts: Default::default(), ..objects.clone() }, Objects::default());
    assert!(objects.hosts.values().all(|host| host.spec.provider == Provider::Joined && host.spec.bindings.is_empty()));
    assert!(simulation.hosts.0.values().all(|host| host.made_for.is_none() && host.machines.is_empty()));
    assert!(simulation.store.keys.is_empty());
}
