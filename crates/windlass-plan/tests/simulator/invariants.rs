//! What must hold, checked against the true state and written apart from the planner.

use std::collections::{BTreeMap, BTreeSet};

use windlass_api::{
    Kind, Meta, Name, Reference, Uid,
    objects::{Cluster, Machine, NodePool, Object, Provider, Purpose, Role, Stage, Usage},
    protocol::{Duty, MachineAssignment, ServiceReport},
    tuning::{Disruption, Tuning},
};
use windlass_plan::{
    Action, Objects, World,
    model::{Hosts, peer_of},
    plan, root_causes,
};

use crate::simulation::Simulation;

/// The cluster with this UID, if it may hold users' data and no one has asked for its deletion.
fn in_service(objects: &Objects, uid: Uid) -> Option<&Cluster> {
    objects.clusters.with_uid(uid).filter(|cluster| !cluster.is_deleting() && cluster.is_founded())
}

fn all_differ<T: Ord>(items: impl Iterator<Item = T>) -> bool {
    let mut items = Vec::from_iter(items);
    items.sort_unstable();
    items.windows(2).all(|pair| pair[0] != pair[1])
}

/// Before each action: nothing is destroyed that holds data or work.
pub fn check_action(simulation: &mut Simulation, action: &Action) {
    let objects = &simulation.store.objects;
    match action {
        Action::DeleteKeys(cluster, _) => assert!(in_service(objects, *cluster).is_none(), "a cluster loses its keys"),
        Action::CreateKeys(cluster) if !simulation.store.keys.contains_key(&cluster.uid) => {
            assert!(in_service(objects, cluster.uid).is_none(), "a cluster is given other keys");
        }
        Action::DestroySandbox(host) | Action::Vm(windlass_plan::VmOrder::Destroy, Reference { uid: host, .. }) => {
            if let Some(machine) = simulation.hosts.all.get(host).and_then(|host| host.made_for) {
                check_destruction(simulation, *host, machine);
            }
        }
        _ => {}
    }
}

/// Before a Machine is wiped, or its sandbox destroyed.
pub fn check_destruction(simulation: &mut Simulation, host: Uid, machine: Uid) {
    let Some(running) = simulation.hosts.all[&host].machines.get(&machine) else { return };
    let (objects, cluster) = (&simulation.store.objects, running.cluster.uid);
    if let (Some(_), Some(inside)) = (in_service(objects, cluster), simulation.hosts.clusters.get(&cluster)) {
        // A killed hub's late write can admit one that is already going. It is never started, and never votes.
        let has_started = simulation.hosts.all[&host].started.contains(&machine);
        let member = peer_of(running).and_then(|peer| inside.members.get(&peer));
        assert!(member.is_none_or(|(_, votes)| !votes && !has_started), "a member of etcd is destroyed");
        assert!(
            objects.machines.values().all(|it| it.id() != machine || it.is_deleting()),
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
    if let Some(held) = host.machines.get(&machine) {
        let is_replicated = |it: &MachineAssignment| it.replica_duty().is_some_and(|duty| duty.replication.is_some());
        let identity = |it: &MachineAssignment| (it.name.clone(), it.cluster.clone());
        assert_eq!(identity(held), identity(offered));
        let settings = |it: &MachineAssignment| it.replica_duty().map(|duty| duty.api_server.clone());
        assert_eq!(
            held.revision + u32::from(is_replicated(offered)) + u32::from(settings(held) != settings(offered)),
            offered.revision + u32::from(is_replicated(held))
        );
        let is_switch = held.release_uid != offered.release_uid;
        if let (Duty::Worker(held), Duty::Worker(duty)) = (&held.duty, &offered.duty) {
            let has_pods =
                hosts.clusters.get(&offered.cluster.uid).and_then(|it| it.nodes.get(&machine)) == Some(&false);
            let is_harsh = is_switch || duty.tuning.disruption_from(&held.tuning) >= Disruption::Drain;
            assert!(
                !(is_harsh && has_pods) || duty.attempt.is_some_and(|it| it.is_first),
                "a node is rebooted, re-pinned or upgraded without a drain"
            );
        }
        if let (Some(held), Some(offered)) = (held.replica_duty(), offered.replica_duty()) {
            assert!(held.found || !offered.found, "a cluster is to be founded twice");
            assert!(held.stage(machine) <= offered.stage(machine), "a member goes back a stage");
            assert_eq!((held.ports, held.user), (offered.ports, offered.user));
        }
    }
}

/// After each action: an address has one owner, one holder and the right network.
pub fn check_state(simulation: &Simulation) {
    let (objects, hosts) = (&simulation.store.objects, || simulation.hosts.all.values());
    let assignments = || simulation.hosts.machines().map(|(_, assignment)| assignment);
    let owner_of =
        |address| objects.claims.values().find(|claim| claim.spec.address == address).map(|it| it.spec.owner.uid);
    assert_eq!(simulation.hosts.clusters.values().find_map(|inside| inside.harm.first()), None);
    for host in hosts() {
        assert_eq!(owner_of(host.address), host.made_for, "a host answers at an address that is not its own");
        let planes: Vec<_> = host.machines.values().filter_map(|it| it.replica_duty()).collect();
        assert!(planes.len() == host.machines.len() || host.machines.len() == 1, "a worker shares its host");
        let ports = planes.iter().flat_map(|it| [it.ports.api, it.ports.etcd, it.ports.etcd_peer, it.ports.tunnel]);
        assert!(
            all_differ(ports) && all_differ(planes.iter().map(|it| it.user)),
            "control planes share a port or a user"
        );
    }
    assert!(all_differ(simulation.hosts.machines().map(|(machine, _)| machine)), "a machine runs on two hosts");
    let replicas = || assignments().filter(|it| it.replica_duty().is_some());
    for lone in replicas().filter(|it| it.replica_duty().is_some_and(|duty| duty.replication.is_none())) {
        let rivals = replicas().filter(|it| it.cluster.endpoint == lone.cluster.endpoint);
        assert_eq!(rivals.count(), 1, "a replica holds an API address for good, and has a rival");
    }
    for assignment in assignments() {
        let (addresses, purpose) = match &assignment.duty {
            Duty::ControlPlane(_) => (Vec::from_iter(assignment.cluster.endpoint.address()), Purpose::ControlPlane),
            Duty::Worker(duty) => (duty.balancing.addresses.keys().copied().collect(), Purpose::LoadBalancer),
        };
        for address in addresses {
            let claim = objects.claims.values().find(|claim| claim.spec.address == address);
            let owner = claim.map(|claim| (claim.spec.owner.uid, claim.spec.purpose));
            assert_eq!(owner, Some((assignment.cluster.uid, purpose)), "{address} is held without a claim");
            assert!(!simulation.hosts.squatted.contains(&address), "{address} is taken from another machine");
        }
    }
    for claim in objects.claims.values() {
        let cluster = objects.clusters.with_uid(claim.spec.owner.uid);
        let named = cluster.and_then(|cluster| match claim.spec.purpose {
            Purpose::LoadBalancer => cluster.spec.load_balancer.as_ref()?.network.as_ref(),
            _ => cluster.spec.control_plane.network.as_ref(),
        });
        assert!(named.is_none_or(|named| *named == claim.spec.network.name), "an address is from the wrong network");
    }
    check_skew(simulation);
    let pod_ranges = assignments()
        .filter_map(|it| if let Duty::Worker(duty) = &it.duty { Some((it.cluster.uid, duty.pod_cidr)) } else { None });
    assert!(all_differ(pod_ranges), "two nodes share a pod range");
}

/// Kubernetes' own policy, among the Machines that are on and have been started.
fn check_skew(simulation: &Simulation) {
    let (hosts, objects) = (&simulation.hosts, &simulation.store.objects);
    let mut minors = BTreeMap::<Uid, [BTreeSet<_>; 2]>::new();
    for uid in hosts.all.values().flat_map(|host| &host.started) {
        let machine = objects.machines.with_uid(*uid).filter(|it| !it.is_deleting());
        let release = hosts.releases.get(uid).and_then(|release| objects.releases.with_uid(*release));
        if let Some((Machine { spec, .. }, release)) = machine.zip(release) {
            minors.entry(spec.cluster.uid).or_default()[usize::from(spec.role == Role::Worker)]
                .insert(release.spec.kubernetes.1);
        }
    }
    for (_, [replicas, workers]) in minors.into_iter().filter(|(cluster, _)| in_service(objects, *cluster).is_some()) {
        let Some((oldest, newest)) = replicas.first().zip(replicas.last()) else { continue };
        assert!(newest - oldest <= 1, "API servers are more than a minor version apart");
        assert!(
            workers.iter().all(|kubelet| (newest - 3..=*oldest).contains(kubelet)),
            "a kubelet is outside the skew policy"
        );
    }
}

/// What a pool's policies add up to, unless they disagree.
fn sum_of(objects: &Objects, pool: &NodePool) -> Option<Tuning> {
    let mut own =
        objects.policies.values().filter(|it| !it.is_deleting() && it.bound_pool() == Some(&pool.reference()));
    own.try_fold(Tuning::default(), |sum, policy| sum.with(&policy.tuning()).ok())
}

/// Once a minor version has served there is no way back, so only a user can name a release of it that works. The
/// cluster must then say what fails.
fn is_stranded(simulation: &Simulation, cluster: &Cluster) -> bool {
    let causes = || root_causes(&simulation.store.objects, &cluster.subject());
    cluster.upgrade().is_some_and(|it| it.has_served && simulation.hosts.stops_api.contains(&it.to.uid))
        && causes().iter().any(|(_, it)| it.finding.code == "ComponentFailing")
}

/// Once at rest: each object is what its spec asks for, or names a cause that only a user can remove.
pub fn check_converged(simulation: &Simulation) {
    const USERS_OWN: [&str; 19] = [
        "DowngradeRefused",
        "VersionSkew",
        "UpgradeReverted",
        "UpgradePathMissing",
        "AddonSourceMissing",
        "AddonUnhealthy",
        "PoolMissing",
        "PolicyConflict",
        "PolicyUnsupported",
        "RolloutStopped",
        "BudgetSpent",
        "TooFewHosts",
        "ReleaseMissing",
        "NetworkMissing",
        "NetworkFull",
        "ClusterMissing",
        "ChangeUnsupported",
        "AddressConflict",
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
        // Addresses for Services are probed by a worker, so they wait for a user to add one.
        let has_no_workers = |name: &Name| {
            objects
                .machines
                .values()
                .all(|it| it.spec.cluster.name != *name || it.spec.pool.is_none() || it.spec.host.is_none())
        };
        let is_own = |code: &String| is_own(code) || (code == "AddressProbing" && has_no_workers(&subject.key.name));
        // A new node stays on a tuning that has failed until there is another.
        let is_stopped =
            objects.pools.values().any(|pool| pool.rollout().is_some_and(|it| it.nodes.values().any(|it| it.is_new())));
        let is_own = |code: &String| is_own(code) || (code == "ComponentFailing" && is_stopped);
        // A pool that waits for its cluster's upgrade leaves it to the cluster to say that its rollout has stopped.
        let has_failed = objects.pools.values().any(|pool| {
            pool.rollout().is_some_and(|it| it.failure.is_some() && Some(it.tuning(it.target)) == sum_of(objects, pool))
        });
        let is_own = |code: &String| is_own(code) || (code == "NodesNotReady" && has_failed);
        let is_explained = causes.iter().all(|code| {
            is_own(code)
                || code.starts_with("Dependency")
                || [
                    "ControlPlaneNotServing",
                    "MemberQueued",
                    "RollingOut",
                    "AwaitingTuning",
                    "NodesNotReady",
                    "EtcdUnhealthy",
                ]
                .contains(&code.as_str())
        }) && causes.iter().any(is_own);
        let part = match objects.get(&subject) {
            Some(Object::Host(host)) => host.spec.bindings.first().and_then(|it| objects.get(&it.machine.subject())),
            Some(Object::NodePolicy(policy)) => policy.bound_pool().and_then(|pool| objects.get(&pool.subject())),
            other => other,
        };
        let cluster = part.and_then(|it| in_service(objects, it.cluster()?));
        assert!(
            is_ready || is_explained || cluster.is_some_and(|it| is_stranded(simulation, it)),
            "{subject} is stuck on {causes:?}: {:#?}",
            Vec::from_iter(root_causes(objects, &subject).into_iter().map(|(_, it)| (
                it.finding.subject,
                it.finding.cause,
                it.finding.evidence
            )))
        );
    }
    for pool in objects.pools.values().filter(|pool| Object::from((*pool).clone()).is_ready()) {
        let machines = objects.machines.values().filter(|machine| machine.spec.owner().uid == pool.id());
        assert_eq!(machines.clone().count(), pool.spec.replicas as usize);
        let sum = sum_of(objects, pool).unwrap();
        for machine in machines {
            assert_eq!(simulation.hosts.tunings[&machine.id()], sum, "a node has other tuning than its own pool's");
            assert!(
                !simulation.hosts.clusters[&machine.spec.cluster.uid].nodes[&machine.id()],
                "a node is left cordoned"
            );
        }
    }
    // No worker is drained while its cluster has no API.
    let is_held = |machine: &Machine| {
        machine.is_deleting()
            && in_service(objects, machine.spec.cluster.uid).is_some_and(|it| is_stranded(simulation, it))
    };
    for machine in objects.machines.values().filter(|it| !is_held(it)) {
        let owner = objects.get(&machine.spec.owner().subject()).map(|owner| owner.reference().uid);
        assert_eq!(owner, Some(machine.spec.owner().uid), "a machine outlives its owner");
        assert!(!simulation.forced.contains(&machine.spec.cluster.uid), "a machine outlives its cluster");
    }
    for cluster in objects.clusters.values().filter(|cluster| in_service(objects, cluster.id()).is_some()) {
        // With no API there is no spoke, and so nothing inside it follows the hub.
        let mut voters = cluster.members().iter().filter(|member| member.stage == Stage::Voting);
        let is_broken =
            |uid| simulation.hosts.releases.get(uid).is_some_and(|it| simulation.hosts.stops_api.contains(it));
        if is_stranded(simulation, cluster) && voters.all(|voter| is_broken(&voter.machine.uid)) {
            continue;
        }
        let inside = &simulation.hosts.clusters[&cluster.id()];
        let is_worker = |it: &&Machine| it.spec.cluster.uid == cluster.id() && it.spec.role == Role::Worker;
        let workers = objects
            .machines
            .values()
            .filter(is_worker)
            .map(Meta::id)
            .filter(|it| simulation.hosts.all.values().any(|host| host.started.contains(it)));
        assert_eq!(BTreeSet::from_iter(inside.nodes.keys().copied()), workers.collect(), "Nodes and Machines differ");
        let peers = BTreeSet::from_iter(cluster.members().iter().map(|member| member.peer));
        assert_eq!(peers, inside.members.keys().copied().collect(), "etcd and the hub differ on who is a member");
        assert!(inside.members.values().all(|(_, votes)| *votes), "a learner is left");
        if Object::from(cluster.clone()).is_ready() {
            for machine in objects.machines.values().filter(|it| it.spec.cluster.uid == cluster.id()) {
                let pool = machine.spec.pool.as_ref().map(|pool| &objects.pools[&pool.subject().key]);
                let name = pool.and_then(|pool| pool.spec.release.as_ref()).unwrap_or(&cluster.spec.release);
                let runs = simulation.hosts.releases[&machine.id()];
                assert_eq!(
                    (&machine.spec.release.name, machine.spec.release.uid),
                    (name, runs),
                    "a machine runs another release"
                );
            }
            assert_eq!(peers.len(), cluster.spec.control_plane.replicas as usize);
            let is_served = |it: &ServiceReport| it.has.is_some() == cluster.service_network().is_some();
            assert!(
                inside.services.values().all(|it| is_served(it) || it.asks != Ok(None)),
                "a Service is left waiting"
            );
        }
        let of_cluster =
            objects.claims.values().filter(|it| it.spec.owner.uid == cluster.id() && it.usage() == Usage::InUse);
        let claimed = of_cluster.filter_map(|claim| Some((claim.spec.service.as_ref()?.uid, claim.spec.address)));
        let published = inside.services.iter().filter_map(|(uid, service)| Some((*uid, service.has?)));
        assert_eq!(BTreeSet::from_iter(claimed), published.collect(), "claims and Services differ");
    }
    let placed = objects.machines.values().filter(|it| it.spec.host.is_some() && !is_held(it)).count();
    let bound = objects.hosts.values().flat_map(|host| &host.spec.bindings);
    assert_eq!(bound.filter(|it| !objects.machines.with_uid(it.machine.uid).is_some_and(is_held)).count(), placed);
    assert!(simulation.hosts.machines().all(|(uid, _)| objects.machines.values().any(|it| it.id() == *uid)));
    let exists = |owner: &Reference| objects.get(&owner.subject()).is_some_and(|found| found.reference() == *owner);
    assert!(objects.claims.values().all(|claim| exists(&claim.spec.owner) && claim.usage() != Usage::Releasing));
    let used = objects.claims.values().filter(|claim| claim.usage() == Usage::InUse).map(|claim| &claim.spec);
    assert!(
        all_differ(used.map(|it| (it.owner.uid, it.service.as_ref().map(|it| it.uid)))),
        "an address is claimed for nothing"
    );
}

pub fn check_nothing_is_left(simulation: &Simulation) {
    let objects = &simulation.store.objects;
    assert_eq!(Objects { hosts: Default::default(), ..objects.clone() }, Objects::default());
    assert!(objects.hosts.values().all(|host| host.spec.provider == Provider::Joined && host.spec.bindings.is_empty()));
    assert!(simulation.hosts.all.values().all(|host| host.made_for.is_none() && host.machines.is_empty()));
    assert_eq!((&simulation.store.keys, &simulation.hosts.vms), (&BTreeMap::new(), &BTreeSet::new()));
}

/// Indexes that have been kept up through every change answer as those do that are made afresh.
pub fn check_indexes(Simulation { world, now, .. }: &Simulation) {
    let subjects = Kind::ALL.into_iter().flat_map(|kind| world.objects.subjects(kind));
    let all = Vec::from_iter(subjects.filter_map(|subject| world.objects.get(&subject)));
    assert!(all.iter().all(|it| world.objects.metadata_of(&it.reference()) == Some(it.metadata())), "a UID is lost");
    let fresh = World { objects: all.into_iter().rev().collect(), ..world.clone() };
    let [kept, fresh] = [world, &fresh].map(|world| plan(world, *now));
    assert_eq!((kept.actions, kept.assignments, kept.wake), (fresh.actions, fresh.assignments, fresh.wake));
}
