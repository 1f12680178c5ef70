//! What must hold, checked against the true state and written apart from the planner.

use std::collections::{BTreeMap, BTreeSet};
use std::net::IpAddr;

use serde_json::json;
use windlass_api::objects::{Cluster, Purpose, Role};
use windlass_api::protocol::{ClusterFacts, Duty, MachineAssignment};
use windlass_api::provisioning::Order;
use windlass_api::tuning::Disruption;
use windlass_api::{ClusterId, HostId, MachineId, Meta, Version};
use windlass_model::{Hosts, peer_of};
use windlass_plan::{Action, Contact, Decision, Objects, Plan, World, Write, plan};

use crate::mistakes::{BAD_SYSCTL, TINY_MEMORY};
use crate::simulation::Simulation;

/// The cluster with this UID, if it may hold users' data and no one has asked for its deletion.
pub fn in_service(objects: &Objects, uid: ClusterId) -> Option<&Cluster> {
    let cluster = objects.clusters.with_uid(uid);
    cluster.filter(|cluster| !cluster.is_deleting() && cluster.is_initialized())
}

/// The same for the UID by which hosts know it. A spare that has been asked for is no longer a cluster of its own.
fn known_as(objects: &Objects, uid: ClusterId) -> Option<&Cluster> {
    let is_taken = |spare: &Cluster| spare.status.iter().any(|it| it.taken_by.is_some());
    let mut all = objects.clusters.values();
    let cluster = all.find(|cluster| cluster.first_id() == uid && !is_taken(cluster))?;
    in_service(objects, cluster.id())
}

pub fn all_differ<T: Ord>(items: impl IntoIterator<Item = T>) -> bool {
    let mut items = Vec::from_iter(items);
    items.sort_unstable();
    items.windows(2).all(|pair| pair[0] != pair[1])
}

/// Of each plan: nothing is deleted without a reason.
pub fn check_reasons(plan: &Plan) {
    for (_, action) in &plan.actions {
        if let Action::Write(Write::Delete, object) = action {
            let subject = object.subject();
            let explains =
                |decision: &Decision| decision.write == subject && decision.reason.is_deletion();
            assert!(
                plan.decisions.iter().any(explains),
                "{subject} is deleted without a reason"
            );
        }
    }
}

/// Before each action: nothing is destroyed that holds data or work.
pub fn check_action(simulation: &mut Simulation, action: &Action) {
    let objects = &simulation.store.objects;
    match action {
        Action::DeleteKeys(cluster, ..) => assert!(
            in_service(objects, *cluster).is_none(),
            "a cluster loses its keys"
        ),
        Action::DropKeys(cluster, set, _) => assert!(
            in_service(objects, *cluster)
                .is_none_or(|it| *set < it.keys().replicas.set
                    && it.keys().replicas.old_set() != Some(*set)),
            "a cluster loses keys that it trusts"
        ),
        Action::CreateKeys(cluster)
            if simulation
                .store
                .keys
                .keys()
                .all(|(of, _)| *of != cluster.uid) =>
        {
            assert!(
                in_service(objects, cluster.uid).is_none(),
                "a cluster is given other keys"
            );
        }
        Action::Provision(Order::Stop, host)
            if simulation.world.contacts.get(host) != Some(&Contact::Silent) =>
        {
            let stored = simulation.world.objects.hosts.with_uid(*host).unwrap();
            let report = simulation.world.host_report(stored);
            let mut machines = report.iter().flat_map(|report| report.machines.values());
            assert!(
                stored.spec.powered_off || machines.any(|it| it.nap.is_some()),
                "a worker loses its power before its pods have ended"
            );
        }
        Action::Provision(Order::Destroy, host) => {
            let guest = simulation.hosts.all.get(host);
            if let Some(machine) = guest.and_then(|guest| guest.made_for) {
                check_destruction(simulation, *host, machine);
            }
        }
        _ => {}
    }
}

/// Before a Machine is wiped, or its sandbox destroyed.
pub fn check_destruction(simulation: &mut Simulation, host: HostId, machine: MachineId) {
    let Some(running) = simulation.hosts.all[&host].machines.get(&machine) else {
        return;
    };
    let objects = &simulation.store.objects;
    if let Some(stored) = known_as(objects, running.cluster.uid)
        && let Some(inside) = simulation.hosts.clusters.get(&running.cluster.uid)
    {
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
                .with_uid(machine)
                .is_none_or(Meta::is_deleting),
            "a wanted machine is destroyed"
        );
        let is_drained = inside.nodes.get(&machine) != Some(&false);
        assert!(
            is_drained
                || simulation.died.contains(&host)
                || simulation.forced.contains(&machine.into()),
            "a worker is destroyed without a drain"
        );
    }
}

/// A running Machine is never told anything that would change who it is. Only more replicas, other
/// settings or another release restarts one.
pub fn check_assignment(
    hosts: &Hosts,
    host: HostId,
    machine: MachineId,
    offered: &MachineAssignment,
) {
    let host = &hosts.all[&host];
    assert_eq!(offered.address, host.address);
    let is_refused = match &offered.duty {
        Duty::ControlPlane(duty) => json!(duty.limits)["memory"] == TINY_MEMORY,
        Duty::Worker(duty) => duty.tuning.sysctls.contains_key(BAD_SYSCTL),
    };
    assert!(!is_refused, "an invalid edit reaches a host");
    let Some(held) = host.machines.get(&machine) else {
        return;
    };
    // A spare that is taken gets another name.
    let renamed = ClusterFacts {
        name: offered.cluster.name.clone(),
        ..held.cluster.clone()
    };
    assert_eq!((&held.name, &renamed), (&offered.name, &offered.cluster));
    match (&held.duty, &offered.duty) {
        (Duty::Worker(old), Duty::Worker(new)) => {
            assert_eq!(held.revision, offered.revision);
            let inside = hosts.clusters.get(&offered.cluster.uid);
            let has_pods = inside.and_then(|inside| inside.nodes.get(&machine)) == Some(&false);
            let is_switch = held.release_uid != offered.release_uid;
            let is_harsh =
                is_switch || new.tuning.disruption_from(&old.tuning) >= Disruption::Drain;
            assert!(
                !(is_harsh && has_pods),
                "a node is rebooted, re-pinned or upgraded without a drain"
            );
        }
        (Duty::ControlPlane(old), Duty::ControlPlane(new)) => {
            assert_eq!(
                held.revision
                    + u32::from(new.replication.is_some())
                    + u32::from(old.api_server != new.api_server),
                offered.revision + u32::from(old.replication.is_some())
            );
            assert!(
                old.may_start_empty || !new.may_start_empty,
                "a cluster is to start empty twice"
            );
            assert!(
                old.stage(machine) <= new.stage(machine),
                "a member goes back a stage"
            );
            assert_eq!((old.ports, old.user), (new.ports, new.user));
        }
        _ => panic!("a Machine changes its role"),
    }
}

/// After each action: an address has one owner, one holder and the right network.
pub fn check_state(simulation: &Simulation) {
    let objects = &simulation.store.objects;
    let hosts = &simulation.hosts;
    let assignments = || hosts.machines().map(|(_, assignment)| assignment);
    let claim_of = |address: IpAddr| {
        let mut claims = objects.claims.values();
        claims.find(|claim| claim.spec.address == address)
    };
    for inside in hosts.clusters.values() {
        assert_eq!(inside.harm.first(), None);
    }
    for host in hosts.all.values() {
        assert_eq!(
            claim_of(host.address.into()).map(|claim| claim.spec.owner.uid),
            host.made_for.map(Into::into),
            "a host answers at an address that is not its own"
        );
        let assigned = host.machines.values();
        let planes = Vec::from_iter(assigned.filter_map(|machine| machine.replica_duty()));
        assert!(
            planes.len() == host.machines.len() || host.machines.len() == 1,
            "a worker shares its host"
        );
        let ports = planes.iter().map(|duty| duty.ports);
        let ports = ports.flat_map(|ports| [ports.api, ports.etcd, ports.etcd_peer, ports.tunnel]);
        assert!(
            all_differ(ports) && all_differ(planes.iter().map(|duty| duty.user)),
            "control planes share a port or a user"
        );
    }
    let machines = hosts.machines().map(|(machine, _)| machine);
    assert!(all_differ(machines), "a machine runs on two hosts");
    let mut pod_ranges = Vec::new();
    for assignment in assignments() {
        let cluster = &assignment.cluster;
        let (addresses, purpose) = match &assignment.duty {
            Duty::ControlPlane(duty) => {
                let replicas = assignments().filter(|other| other.replica_duty().is_some());
                let rivals = replicas.filter(|other| other.cluster.endpoint == cluster.endpoint);
                assert!(
                    duty.replication.is_some() || rivals.count() == 1,
                    "a replica holds an API address for good, and has a rival"
                );
                let addresses = Vec::from_iter(cluster.endpoint.address().map(IpAddr::V4));
                (addresses, Purpose::ControlPlane)
            }
            Duty::Worker(duty) => {
                pod_ranges.push((cluster.uid, duty.pod_cidrs));
                let addresses = duty.balancing.addresses.keys().copied().collect();
                (addresses, Purpose::LoadBalancer)
            }
        };
        for address in addresses {
            let owner = claim_of(address).map(|claim| {
                let uid = claim.spec.owner.uid.into();
                (
                    *simulation.first_ids.get(&uid).unwrap_or(&uid),
                    claim.spec.purpose,
                )
            });
            let expected = (cluster.uid, purpose);
            assert_eq!(owner, Some(expected), "{address} is held without a claim");
            let is_taken = hosts.squatted.contains(&address);
            assert!(!is_taken, "{address} is taken from another machine");
        }
    }
    assert!(all_differ(pod_ranges), "two nodes share a pod range");
    for claim in objects.claims.values() {
        let cluster = objects.clusters.with_uid(claim.spec.owner.uid.into());
        let named = cluster.and_then(|cluster| match claim.spec.purpose {
            Purpose::LoadBalancer if claim.spec.address.is_ipv6() => {
                let balancer = cluster.spec.load_balancer.as_ref()?;
                balancer.ipv6_network.as_ref().or(balancer.network.as_ref())
            }
            Purpose::LoadBalancer => cluster.spec.load_balancer.as_ref()?.network.as_ref(),
            _ => cluster.spec.control_plane.network.as_ref(),
        });
        assert!(
            named.is_none_or(|named| *named == claim.spec.network.name),
            "an address is from the wrong network"
        );
    }
    check_skew(simulation);
}

/// Kubernetes' own policy, among the Machines that are on and have been started.
fn check_skew(simulation: &Simulation) {
    let hosts = &simulation.hosts;
    let objects = &simulation.store.objects;
    let mut minors = BTreeMap::<ClusterId, [BTreeSet<_>; 2]>::new();
    for id in hosts.all.values().flat_map(|host| &host.started) {
        if let Some(machine) = objects.machines.with_uid(*id)
            && !machine.is_deleting()
            && in_service(objects, machine.spec.cluster.uid).is_some()
            && let Some(release) = hosts.releases.get(id)
            && let Some(release) = objects.releases.with_uid(*release)
        {
            let [replicas, workers] = minors.entry(machine.spec.cluster.uid).or_default();
            let Version(_, minor, _) = release.spec.kubernetes;
            match machine.spec.role {
                Role::ControlPlane => replicas.insert(minor),
                Role::Worker => workers.insert(minor),
            };
        }
    }
    for [replicas, workers] in minors.values() {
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
    let all = Vec::from_iter(world.objects.all());
    for object in &all {
        let found = world.objects.metadata_of(&object.reference());
        assert_eq!(found, Some(object.metadata()), "a UID is lost");
    }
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
