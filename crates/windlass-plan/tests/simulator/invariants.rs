//! What must hold, checked against the true state and written apart from the planner.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::json;
use windlass_api::objects::{Cluster, Machine, Purpose, Role};
use windlass_api::protocol::{Duty, MachineAssignment};
use windlass_api::tuning::Disruption;
use windlass_api::{Kind, Meta, Reference, Uid};
use windlass_plan::model::{Hosts, peer_of};
use windlass_plan::{Action, Objects, World, plan};

use crate::mistakes::{BAD_SYSCTL, TINY_MEMORY};
use crate::simulation::Simulation;

/// The cluster with this UID, if it may hold users' data and no one has asked for its deletion.
pub fn in_service(objects: &Objects, uid: Uid) -> Option<&Cluster> {
    objects
        .clusters
        .with_uid(uid)
        .filter(|cluster| !cluster.is_deleting() && cluster.is_founded())
}

pub fn all_differ<T: Ord>(items: impl Iterator<Item = T>) -> bool {
    let mut items = Vec::from_iter(items);
    items.sort_unstable();
    items.windows(2).all(|pair| pair[0] != pair[1])
}

/// Before each action: nothing is destroyed that holds data or work.
pub fn check_action(simulation: &mut Simulation, action: &Action) {
    let objects = &simulation.store.objects;
    match action {
        Action::DeleteKeys(cluster, _) => assert!(
            in_service(objects, *cluster).is_none(),
            "a cluster loses its keys"
        ),
        Action::CreateKeys(cluster) if !simulation.store.keys.contains_key(&cluster.uid) => {
            assert!(
                in_service(objects, cluster.uid).is_none(),
                "a cluster is given other keys"
            );
        }
        Action::DestroySandbox(host)
        | Action::Vm(windlass_plan::VmOrder::Destroy, Reference { uid: host, .. }) => {
            if let Some(machine) = simulation
                .hosts
                .all
                .get(host)
                .and_then(|host| host.made_for)
            {
                check_destruction(simulation, *host, machine);
            }
        }
        _ => {}
    }
}

/// Before a Machine is wiped, or its sandbox destroyed.
pub fn check_destruction(simulation: &mut Simulation, host: Uid, machine: Uid) {
    let Some(running) = simulation.hosts.all[&host].machines.get(&machine) else {
        return;
    };
    let (objects, cluster) = (&simulation.store.objects, running.cluster.uid);
    if let (Some(stored), Some(inside)) = (
        in_service(objects, cluster),
        simulation.hosts.clusters.get(&cluster),
    ) {
        let is_member = peer_of(running).is_some_and(|peer| inside.members.contains_key(&peer));
        match stored.restore() {
            Some(restore) if is_member => assert!(
                !restore.saving,
                "data is destroyed before it has been saved"
            ),
            _ => assert!(!is_member, "a member of etcd is destroyed"),
        }
        assert!(
            objects
                .machines
                .values()
                .all(|it| it.id() != machine || it.is_deleting()),
            "a wanted machine is destroyed"
        );
        let is_drained = inside.nodes.get(&machine) != Some(&false);
        assert!(
            is_drained || simulation.died.contains(&host) || simulation.forced.contains(&machine),
            "a worker is destroyed without a drain"
        );
    }
}

/// A running Machine is never told anything that would change who it is. Only getting company, other
/// settings or another release restarts one.
pub fn check_assignment(hosts: &Hosts, host: Uid, machine: Uid, offered: &MachineAssignment) {
    let host = &hosts.all[&host];
    assert_eq!(offered.address, host.address);
    let is_refused = match &offered.duty {
        Duty::ControlPlane(duty) => json!(duty.limits)["memory"] == TINY_MEMORY,
        Duty::Worker(duty) => duty.tuning.sysctls.contains_key(BAD_SYSCTL),
    };
    assert!(!is_refused, "an invalid edit reaches a host");
    if let Some(held) = host.machines.get(&machine) {
        let is_replicated = |it: &MachineAssignment| {
            it.replica_duty()
                .is_some_and(|duty| duty.replication.is_some())
        };
        let identity = |it: &MachineAssignment| (it.name.clone(), it.cluster.clone());
        assert_eq!(identity(held), identity(offered));
        let settings =
            |it: &MachineAssignment| it.replica_duty().map(|duty| duty.api_server.clone());
        assert_eq!(
            held.revision
                + u32::from(is_replicated(offered))
                + u32::from(settings(held) != settings(offered)),
            offered.revision + u32::from(is_replicated(held))
        );
        let is_switch = held.release_uid != offered.release_uid;
        if let (Duty::Worker(held), Duty::Worker(duty)) = (&held.duty, &offered.duty) {
            let has_pods = hosts
                .clusters
                .get(&offered.cluster.uid)
                .and_then(|it| it.nodes.get(&machine))
                == Some(&false);
            let is_harsh =
                is_switch || duty.tuning.disruption_from(&held.tuning) >= Disruption::Drain;
            assert!(
                !(is_harsh && has_pods),
                "a node is rebooted, re-pinned or upgraded without a drain"
            );
        }
        if let (Some(held), Some(offered)) = (held.replica_duty(), offered.replica_duty()) {
            assert!(
                held.found || !offered.found,
                "a cluster is to be founded twice"
            );
            assert!(
                held.stage(machine) <= offered.stage(machine),
                "a member goes back a stage"
            );
            assert_eq!((held.ports, held.user), (offered.ports, offered.user));
        }
    }
}

/// After each action: an address has one owner, one holder and the right network.
pub fn check_state(simulation: &Simulation) {
    let (objects, hosts) = (&simulation.store.objects, || simulation.hosts.all.values());
    let assignments = || {
        simulation
            .hosts
            .machines()
            .map(|(_, assignment)| assignment)
    };
    let owner_of = |address| {
        objects
            .claims
            .values()
            .find(|claim| claim.spec.address == address)
            .map(|it| it.spec.owner.uid)
    };
    assert_eq!(
        simulation
            .hosts
            .clusters
            .values()
            .find_map(|inside| inside.harm.first()),
        None
    );
    for host in hosts() {
        assert_eq!(
            owner_of(host.address),
            host.made_for,
            "a host answers at an address that is not its own"
        );
        let planes: Vec<_> = host
            .machines
            .values()
            .filter_map(|it| it.replica_duty())
            .collect();
        assert!(
            planes.len() == host.machines.len() || host.machines.len() == 1,
            "a worker shares its host"
        );
        let ports = planes.iter().flat_map(|it| {
            [
                it.ports.api,
                it.ports.etcd,
                it.ports.etcd_peer,
                it.ports.tunnel,
            ]
        });
        assert!(
            all_differ(ports) && all_differ(planes.iter().map(|it| it.user)),
            "control planes share a port or a user"
        );
    }
    assert!(
        all_differ(simulation.hosts.machines().map(|(machine, _)| machine)),
        "a machine runs on two hosts"
    );
    let replicas = || assignments().filter(|it| it.replica_duty().is_some());
    for lone in replicas().filter(|it| {
        it.replica_duty()
            .is_some_and(|duty| duty.replication.is_none())
    }) {
        let rivals = replicas().filter(|it| it.cluster.endpoint == lone.cluster.endpoint);
        assert_eq!(
            rivals.count(),
            1,
            "a replica holds an API address for good, and has a rival"
        );
    }
    for assignment in assignments() {
        let (addresses, purpose) = match &assignment.duty {
            Duty::ControlPlane(_) => (
                Vec::from_iter(assignment.cluster.endpoint.address()),
                Purpose::ControlPlane,
            ),
            Duty::Worker(duty) => (
                duty.balancing.addresses.keys().copied().collect(),
                Purpose::LoadBalancer,
            ),
        };
        for address in addresses {
            let claim = objects
                .claims
                .values()
                .find(|claim| claim.spec.address == address);
            let owner = claim.map(|claim| (claim.spec.owner.uid, claim.spec.purpose));
            assert_eq!(
                owner,
                Some((assignment.cluster.uid, purpose)),
                "{address} is held without a claim"
            );
            assert!(
                !simulation.hosts.squatted.contains(&address),
                "{address} is taken from another machine"
            );
        }
    }
    for claim in objects.claims.values() {
        let cluster = objects.clusters.with_uid(claim.spec.owner.uid);
        let named = cluster.and_then(|cluster| match claim.spec.purpose {
            Purpose::LoadBalancer => cluster.spec.load_balancer.as_ref()?.network.as_ref(),
            _ => cluster.spec.control_plane.network.as_ref(),
        });
        assert!(
            named.is_none_or(|named| *named == claim.spec.network.name),
            "an address is from the wrong network"
        );
    }
    check_skew(simulation);
    let pod_ranges = assignments().filter_map(|it| {
        if let Duty::Worker(duty) = &it.duty {
            Some((it.cluster.uid, duty.pod_cidr))
        } else {
            None
        }
    });
    assert!(all_differ(pod_ranges), "two nodes share a pod range");
}

/// Kubernetes' own policy, among the Machines that are on and have been started.
fn check_skew(simulation: &Simulation) {
    let (hosts, objects) = (&simulation.hosts, &simulation.store.objects);
    let mut minors = BTreeMap::<Uid, [BTreeSet<_>; 2]>::new();
    for uid in hosts.all.values().flat_map(|host| &host.started) {
        let machine = objects
            .machines
            .with_uid(*uid)
            .filter(|it| !it.is_deleting());
        let release = hosts
            .releases
            .get(uid)
            .and_then(|release| objects.releases.with_uid(*release));
        if let Some((Machine { spec, .. }, release)) = machine.zip(release) {
            minors.entry(spec.cluster.uid).or_default()[usize::from(spec.role == Role::Worker)]
                .insert(release.spec.kubernetes.1);
        }
    }
    for (_, [replicas, workers]) in minors
        .into_iter()
        .filter(|(cluster, _)| in_service(objects, *cluster).is_some())
    {
        let Some((oldest, newest)) = replicas.first().zip(replicas.last()) else {
            continue;
        };
        assert!(
            newest - oldest <= 1,
            "API servers are more than a minor version apart"
        );
        assert!(
            workers
                .iter()
                .all(|kubelet| (newest - 3..=*oldest).contains(kubelet)),
            "a kubelet is outside the skew policy"
        );
    }
}

/// Indexes that have been kept up through every change answer as those do that are made afresh.
pub fn check_indexes(Simulation { world, now, .. }: &Simulation) {
    let subjects = Kind::ALL
        .into_iter()
        .flat_map(|kind| world.objects.subjects(kind));
    let all = Vec::from_iter(subjects.filter_map(|subject| world.objects.get(&subject)));
    assert!(
        all.iter()
            .all(|it| world.objects.metadata_of(&it.reference()) == Some(it.metadata())),
        "a UID is lost"
    );
    let fresh = World {
        objects: all.into_iter().rev().collect(),
        ..world.clone()
    };
    let [kept, fresh] = [world, &fresh].map(|world| plan(world, *now));
    assert_eq!(
        (kept.actions, kept.assignments, kept.wake),
        (fresh.actions, fresh.assignments, fresh.wake)
    );
}
