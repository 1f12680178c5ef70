//! What must hold once all is at rest.

use std::collections::{BTreeMap, BTreeSet};

use windlass_api::objects::{Admitted, Cluster, Machine, Object, Provider, Role, Stage, Usage};
use windlass_api::protocol::ServiceReport;
use windlass_api::{Finding, Kind, Meta, Reference, Subject};
use windlass_plan::{Objects, root_causes};

use crate::excuses::{Facts, sum_of};
use crate::invariants::{all_differ, in_service};
use crate::simulation::Simulation;

/// Once a minor version has served there is no way back, so only a user can name a release of it that works. The
/// cluster must then say what fails.
fn is_stranded(simulation: &Simulation, cluster: &Cluster) -> bool {
    let causes = || root_causes(&simulation.store.objects, &cluster.subject());
    cluster
        .upgrade()
        .is_some_and(|it| it.has_served && simulation.hosts.stops_api.contains(&it.to.uid))
        && causes()
            .iter()
            .any(|(_, it)| it.finding.code == "ComponentFailing")
}

/// A restore can be left with no host for its new replica.
fn awaits_a_replica(cluster: &Cluster) -> bool {
    cluster.restore().is_some() && cluster.members().is_empty()
}

/// The objects with the specs that the hub has accepted.
fn in_force(stored: &Objects) -> Objects {
    let all = Kind::ALL
        .into_iter()
        .flat_map(|kind| stored.subjects(kind))
        .filter_map(|subject| stored.get(&subject));
    let is_ignored =
        |it: &Object| matches!(it, Object::NodePolicy(policy) if !policy.has_accepted_spec());
    all.filter(|it| !is_ignored(it))
        .map(|it| it.before_its_edit().unwrap_or(it))
        .collect()
}

/// Whether it is Ready, or would be but for an edit that has been refused.
fn has_met_its_spec(objects: &Objects, subject: &Subject) -> bool {
    let is_refused_edit = |it: &Finding| {
        it.code == "InvalidSpec" && it.evidence.iter().any(|it| it.contains("in force"))
    };
    let is_harmless = |it: &Finding| is_refused_edit(it) || it.code == "DependencyNotReady";
    objects
        .get(subject)
        .is_some_and(|it| it.metadata().deletion_timestamp.is_none())
        && root_causes(objects, subject)
            .iter()
            .all(|(_, waiting)| is_harmless(&waiting.finding))
}

/// Once at rest: each object is what its spec asks for, or names a cause that only a user can remove.
pub fn check_converged(simulation: &Simulation) {
    /// These only pass on what something else waits for.
    const RELAYS: [&str; 8] = [
        "ControlPlaneNotServing",
        "MemberQueued",
        "RollingOut",
        "AwaitingTuning",
        "NodesNotReady",
        "EtcdUnhealthy",
        "Restoring",
        "Snapshotting",
    ];
    let objects = &in_force(&simulation.store.objects);
    for subject in Kind::ALL
        .into_iter()
        .filter(|kind| *kind != Kind::AddressClaim)
        .flat_map(|kind| objects.subjects(kind))
    {
        let causes: Vec<_> = root_causes(objects, &subject)
            .into_iter()
            .map(|(_, waiting)| waiting.finding.code)
            .collect();
        let is_ready = objects.get(&subject).as_ref().is_some_and(Object::is_ready);
        assert_eq!(
            is_ready,
            causes.is_empty(),
            "{subject} has the waits {causes:?}"
        );
        let facts = Facts::of(simulation, objects, &subject);
        let is_relay = |code: &str| code.starts_with("Dependency") || RELAYS.contains(&code);
        let is_explained = causes
            .iter()
            .all(|code| facts.excuses(code) || is_relay(code))
            && causes.iter().any(|code| facts.excuses(code));
        let cluster = facts.cluster.and_then(|it| in_service(objects, it.id()));
        assert!(
            is_ready || is_explained || cluster.is_some_and(|it| is_stranded(simulation, it)),
            "{subject} is stuck on {causes:?}: {:?}",
            Vec::from_iter(root_causes(objects, &subject).into_iter().map(|(_, it)| (
                it.finding.subject,
                it.finding.cause,
                it.finding.evidence
            )))
        );
    }
    for pool in objects
        .pools
        .values()
        .filter(|pool| pool.has_accepted_spec() && has_met_its_spec(objects, &pool.subject()))
    {
        let machines = objects
            .machines
            .values()
            .filter(|machine| machine.spec.owner().uid == pool.id());
        assert_eq!(machines.clone().count(), pool.spec.replicas as usize);
        let sum = sum_of(objects, pool).unwrap();
        for machine in machines {
            assert_eq!(
                simulation.hosts.tunings[&machine.id()],
                sum,
                "a node has other tuning than its own pool's"
            );
            assert!(
                !simulation.hosts.clusters[&machine.spec.cluster.uid].nodes[&machine.id()],
                "a node is left cordoned"
            );
        }
    }
    // No worker is drained while its cluster has no API.
    let is_held = |machine: &Machine| {
        machine.is_deleting()
            && in_service(objects, machine.spec.cluster.uid)
                .is_some_and(|it| is_stranded(simulation, it) || awaits_a_replica(it))
    };
    for machine in objects.machines.values().filter(|it| !is_held(it)) {
        let owner = objects
            .get(&machine.spec.owner().subject())
            .map(|owner| owner.reference().uid);
        assert_eq!(
            owner,
            Some(machine.spec.owner().uid),
            "a machine outlives its owner"
        );
        assert!(
            !simulation.forced.contains(&machine.spec.cluster.uid),
            "a machine outlives its cluster"
        );
    }
    for cluster in objects
        .clusters
        .values()
        .filter(|cluster| in_service(objects, cluster.id()).is_some())
    {
        // With no API there is no spoke, and so nothing inside it follows the hub.
        let mut voters = cluster
            .members()
            .iter()
            .filter(|member| member.stage == Stage::Voting);
        let is_broken = |uid| {
            simulation
                .hosts
                .releases
                .get(uid)
                .is_some_and(|it| simulation.hosts.stops_api.contains(it))
        };
        if awaits_a_replica(cluster)
            || (is_stranded(simulation, cluster)
                && voters.all(|voter| is_broken(&voter.machine.uid)))
        {
            continue;
        }
        let inside = &simulation.hosts.clusters[&cluster.id()];
        let is_worker =
            |it: &&Machine| it.spec.cluster.uid == cluster.id() && it.spec.role == Role::Worker;
        let workers = objects
            .machines
            .values()
            .filter(is_worker)
            .map(Meta::id)
            .filter(|it| {
                simulation
                    .hosts
                    .all
                    .values()
                    .any(|host| host.started.contains(it))
            });
        assert_eq!(
            BTreeSet::from_iter(inside.nodes.keys().copied()),
            workers.collect(),
            "Nodes and Machines differ"
        );
        let peers = BTreeSet::from_iter(cluster.members().iter().map(|member| member.peer));
        assert_eq!(
            peers,
            inside.members.keys().copied().collect(),
            "etcd and the hub differ on who is a member"
        );
        assert!(
            inside.members.values().all(|(_, votes)| *votes),
            "a learner is left"
        );
        if has_met_its_spec(objects, &cluster.subject())
            && objects
                .pools
                .values()
                .all(|pool| pool.spec.cluster != cluster.name() || pool.has_accepted_spec())
        {
            for machine in objects
                .machines
                .values()
                .filter(|it| it.spec.cluster.uid == cluster.id())
            {
                let pool = machine
                    .spec
                    .pool
                    .as_ref()
                    .map(|pool| &objects.pools[&pool.subject().key]);
                let name = pool
                    .and_then(|pool| pool.spec.release.as_ref())
                    .unwrap_or(&cluster.spec.release);
                let runs = simulation.hosts.releases[&machine.id()];
                assert_eq!(
                    (&machine.spec.release.name, machine.spec.release.uid),
                    (name, runs),
                    "a machine runs another release"
                );
            }
            assert_eq!(peers.len(), cluster.spec.control_plane.replicas as usize);
            let is_served =
                |it: &ServiceReport| it.has.is_some() == cluster.service_network().is_some();
            assert!(
                inside
                    .services
                    .values()
                    .all(|it| is_served(it) || it.asks != Ok(None)),
                "a Service is left waiting"
            );
        }
        let of_cluster = objects
            .claims
            .values()
            .filter(|it| it.spec.owner.uid == cluster.id() && it.usage() == Usage::InUse);
        let claimed = of_cluster
            .filter_map(|claim| Some((claim.spec.service.as_ref()?.uid, claim.spec.address)));
        let published = inside
            .services
            .iter()
            .filter_map(|(uid, service)| Some((*uid, service.has?)));
        assert_eq!(
            BTreeSet::from_iter(claimed),
            published.collect(),
            "claims and Services differ"
        );
    }
    let placed = objects
        .machines
        .values()
        .filter(|it| it.spec.host.is_some() && !is_held(it))
        .count();
    let bound = objects.hosts.values().flat_map(|host| &host.spec.bindings);
    assert_eq!(
        bound
            .filter(|it| !objects
                .machines
                .with_uid(it.machine.uid)
                .is_some_and(is_held))
            .count(),
        placed
    );
    assert!(
        simulation
            .hosts
            .machines()
            .all(|(uid, _)| objects.machines.values().any(|it| it.id() == *uid))
    );
    let exists = |owner: &Reference| {
        objects
            .get(&owner.subject())
            .is_some_and(|found| found.reference() == *owner)
    };
    for claim in objects.claims.values() {
        assert!(exists(&claim.spec.owner), "a claim outlives its owner");
        let is_awaited = objects
            .machines
            .values()
            .any(|it| it.spec.cluster == claim.spec.owner && is_held(it));
        assert!(
            claim.usage() != Usage::Releasing || is_awaited,
            "an address is never released"
        );
    }
    let used = objects
        .claims
        .values()
        .filter(|claim| claim.usage() == Usage::InUse)
        .map(|claim| &claim.spec);
    assert!(
        all_differ(used.map(|it| (it.owner.uid, it.service.as_ref().map(|it| it.uid)))),
        "an address is claimed for nothing"
    );
}

pub fn check_nothing_is_left(simulation: &Simulation) {
    let objects = &simulation.store.objects;
    assert_eq!(
        Objects {
            hosts: Default::default(),
            ..objects.clone()
        },
        Objects::default()
    );
    assert!(
        objects
            .hosts
            .values()
            .all(|host| host.spec.provider == Provider::Joined && host.spec.bindings.is_empty())
    );
    assert!(
        simulation
            .hosts
            .all
            .values()
            .all(|host| host.made_for.is_none() && host.machines.is_empty())
    );
    assert_eq!(
        (&simulation.store.keys, &simulation.hosts.vms),
        (&BTreeMap::new(), &BTreeSet::new())
    );
}
