//! What must hold once all is at rest.

use std::collections::{BTreeMap, BTreeSet};

use windlass_api::objects::{
    Admitted, Cluster, Machine, NodePool, Object, Provider, Role, Stage, Usage,
};
use windlass_api::{Code, Finding, Kind, Meta, Subject};
use windlass_explain::root_causes;
use windlass_plan::{Objects, meant_by};

use crate::excuses::{Facts, sum_of};
use crate::invariants::{all_differ, in_service};
use crate::simulation::Simulation;

/// These only pass on what something else waits for.
const RELAYS: [Code; 8] = [
    Code::ControlPlaneNotServing,
    Code::MemberQueued,
    Code::RollingOut,
    Code::AwaitingTuning,
    Code::NodesNotReady,
    Code::EtcdUnhealthy,
    Code::Restoring,
    Code::Snapshotting,
];

/// A Cluster or a NodePool may be Ready in spite of these.
const PLANNED: [Code; 3] = [Code::OutsideWindow, Code::RolloutPaused, Code::HostDrained];

pub fn findings(objects: &Objects, subject: &Subject) -> Vec<Finding> {
    let tree = root_causes(objects, subject).into_iter();
    tree.map(|(_, waiting)| waiting.finding).collect()
}

/// Once a minor version has served there is no way back, so only a user can name a release of it that works. The
/// cluster must then say what fails.
fn is_stranded(simulation: &Simulation, cluster: &Cluster) -> bool {
    let Some(upgrade) = cluster.upgrade() else {
        return false;
    };
    let findings = findings(&simulation.store.objects, &cluster.subject());
    upgrade.has_served
        && simulation.hosts.stops_api.contains(&upgrade.to.uid)
        && findings
            .iter()
            .any(|finding| finding.code == Code::ComponentFailing)
}

/// A restore can be left with no host for its new replica.
fn awaits_a_replica(cluster: &Cluster) -> bool {
    cluster.restore().is_some() && cluster.members().is_empty()
}

/// No worker is drained while its cluster has no API.
fn is_held(simulation: &Simulation, objects: &Objects, machine: &Machine) -> bool {
    let has_no_api = |cluster| is_stranded(simulation, cluster) || awaits_a_replica(cluster);
    machine.is_deleting() && in_service(objects, machine.spec.cluster.uid).is_some_and(has_no_api)
}

/// The objects with the specs that the hub has accepted.
fn in_force(stored: &Objects) -> Objects {
    let mut objects = Objects::default();
    for object in stored.all() {
        if !matches!(&object, Object::NodePolicy(policy) if !policy.has_accepted_spec()) {
            objects.insert(object.before_its_edit().unwrap_or(object));
        }
    }
    objects
}

/// Whether it is Ready, or would be but for an edit that has been refused.
fn has_met_its_spec(objects: &Objects, object: &impl Meta) -> bool {
    let is_harmless = |finding: &Finding| match finding.code {
        Code::InvalidSpec => finding
            .evidence
            .iter()
            .any(|line| line.contains("in force")),
        code => code == Code::DependencyNotReady,
    };
    !object.is_deleting() && findings(objects, &object.subject()).iter().all(is_harmless)
}

/// Once at rest: each object is what its spec asks for, or names a cause that only a user can remove.
pub fn check_converged(simulation: &Simulation) {
    let objects = &in_force(&simulation.store.objects);
    for object in objects.all() {
        if object.subject().kind != Kind::AddressClaim {
            check_ready_or_excused(simulation, objects, &object);
        }
    }
    for pool in objects.pools.values() {
        if pool.has_accepted_spec() && has_met_its_spec(objects, pool) {
            check_pool(simulation, objects, pool);
        }
    }
    for cluster in objects.clusters.values() {
        if in_service(objects, cluster.id()).is_some() && has_spoke(simulation, cluster) {
            check_cluster(simulation, objects, cluster);
        }
    }
    check_machines(simulation, objects);
    check_claims(simulation, objects);
}

fn check_ready_or_excused(simulation: &Simulation, objects: &Objects, object: &Object) {
    let subject = object.subject();
    let findings = findings(objects, &subject);
    let codes = Vec::from_iter(findings.iter().map(|finding| finding.code));
    let is_ready = codes.is_empty();
    let is_only_put_off = matches!(subject.kind, Kind::Cluster | Kind::NodePool)
        && codes.iter().any(|code| PLANNED.contains(code))
        && codes
            .iter()
            .all(|code| PLANNED.contains(code) || code.is_pointer() || *code == Code::RollingOut);
    assert!(
        object.is_ready() == is_ready || (object.is_ready() && is_only_put_off),
        "{subject} has the waits {codes:?}"
    );
    let facts = Facts::of(simulation, objects, &subject);
    let is_excused = |code: &Code| facts.excuses(*code);
    let is_harmless = |code: &Code| is_excused(code) || code.is_pointer() || RELAYS.contains(code);
    let is_explained = codes.iter().all(is_harmless) && codes.iter().any(is_excused);
    let cluster = facts
        .cluster
        .and_then(|cluster| in_service(objects, cluster.id()));
    assert!(
        is_ready || is_explained || cluster.is_some_and(|cluster| is_stranded(simulation, cluster)),
        "{subject} is stuck on {codes:?}: {findings:#?}"
    );
}

fn check_pool(simulation: &Simulation, objects: &Objects, pool: &NodePool) {
    let hosts = &simulation.hosts;
    let machines = objects.machines.values();
    let own = machines.filter(|machine| machine.spec.owner().uid == pool.uid());
    assert_eq!(own.clone().count(), pool.size() as usize);
    let sum = sum_of(objects, pool).unwrap();
    for machine in own {
        let tuning = &hosts.tunings[&machine.id()];
        assert_eq!(*tuning, sum, "a node has other tuning than its own pool's");
        let cluster = objects.clusters.with_uid(machine.spec.cluster.uid).unwrap();
        let nodes = &hosts.clusters[&cluster.first_id()].nodes;
        assert!(!nodes[&machine.id()], "a node is left cordoned");
    }
}

/// With no API there is no spoke, and so nothing inside a cluster follows the hub.
fn has_spoke(simulation: &Simulation, cluster: &Cluster) -> bool {
    let hosts = &simulation.hosts;
    let members = cluster.members().iter();
    let mut voters = members.filter(|member| member.stage == Stage::Voting);
    let all_fail = voters.all(|voter| hosts.runs_one_of(voter.machine.uid, &hosts.stops_api));
    !(awaits_a_replica(cluster) || (all_fail && is_stranded(simulation, cluster)))
}

fn check_cluster(simulation: &Simulation, objects: &Objects, cluster: &Cluster) {
    let hosts = &simulation.hosts;
    let inside = &hosts.clusters[&cluster.first_id()];
    let machines = objects.machines.values();
    let own = machines.filter(|machine| machine.spec.cluster.uid == cluster.id());
    let workers = own
        .clone()
        .filter(|machine| machine.spec.role == Role::Worker);
    let has_started = |id: &_| hosts.all.values().any(|host| host.started.contains(id));
    let started = BTreeSet::from_iter(workers.map(Meta::id).filter(has_started));
    let nodes = BTreeSet::from_iter(inside.nodes.keys().copied());
    assert_eq!(nodes, started, "Nodes and Machines differ");

    let peers = BTreeSet::from_iter(cluster.members().iter().map(|member| member.peer));
    let members = BTreeSet::from_iter(inside.members.keys().copied());
    assert_eq!(peers, members, "etcd and the hub differ on who is a member");
    let all_vote = inside.members.values().all(|(_, votes)| *votes);
    assert!(all_vote, "a learner is left");

    let is_refused =
        |pool: &NodePool| pool.spec.cluster == cluster.name() && !pool.has_accepted_spec();
    if has_met_its_spec(objects, cluster) && !objects.pools.values().any(is_refused) {
        for machine in own {
            let pool = machine.spec.pool.as_ref();
            let pinned =
                pool.and_then(|pool| objects.pools[&pool.subject().key].spec.release.as_ref());
            let name = pinned.unwrap_or(&cluster.spec.release);
            let meant = meant_by(objects, name).unwrap().id();
            assert_eq!(
                [machine.spec.release.uid, hosts.releases[&machine.id()]],
                [meant; 2],
                "a machine runs another release"
            );
        }
        assert_eq!(peers.len(), cluster.spec.control_plane.replicas as usize);
        for service in inside.services.values() {
            let is_served = service.has.is_some() == cluster.service_network().is_some();
            assert!(
                is_served || service.asks != Ok(None),
                "a Service is left waiting"
            );
        }
    }

    let mut claimed = BTreeSet::new();
    for claim in objects.claims.values() {
        let is_in_use = claim.spec.owner.uid == cluster.uid() && claim.usage() == Usage::InUse;
        let services = claim.services().iter().filter(|_| is_in_use);
        claimed.extend(
            services
                .clone()
                .map(|service| (service.uid, claim.spec.address)),
        );
        let ports = services.flat_map(|service| &inside.services[&service.uid].ports);
        assert!(all_differ(ports), "Services share an address and a port");
    }
    let services = inside.services.iter();
    let served = services.filter_map(|(id, service)| Some((*id, service.has?)));
    let published = served.flat_map(|(id, has)| has.iter().map(move |address| (id, address)));
    assert_eq!(claimed, published.collect(), "claims and Services differ");
}

fn check_machines(simulation: &Simulation, objects: &Objects) {
    let is_held = |machine: &Machine| is_held(simulation, objects, machine);
    let mut placed = 0;
    for machine in objects
        .machines
        .values()
        .filter(|machine| !is_held(machine))
    {
        let owner = machine.spec.owner();
        let found = objects.get(&owner.subject()).map(|found| found.reference());
        assert_eq!(found, Some(owner), "a machine outlives its owner");
        let is_orphan = simulation.forced.contains(&machine.spec.cluster.uid.into());
        assert!(!is_orphan, "a machine outlives its cluster");
        placed += usize::from(machine.spec.host.is_some());
    }
    let bindings = objects.hosts.values().flat_map(|host| &host.spec.bindings);
    let bound = bindings.map(|binding| objects.machines.with_uid(binding.machine.uid));
    let unheld = bound.filter(|machine| !machine.is_some_and(is_held));
    assert_eq!(unheld.count(), placed);
    for (running, _) in simulation.hosts.machines() {
        assert!(objects.machines.with_uid(*running).is_some());
    }
}

fn check_claims(simulation: &Simulation, objects: &Objects) {
    let mut users = Vec::new();
    for claim in objects.claims.values() {
        let owner = &claim.spec.owner;
        let found = objects.get(&owner.subject()).map(|found| found.reference());
        assert_eq!(found.as_ref(), Some(owner), "a claim outlives its owner");
        if claim.usage() == Usage::Releasing {
            let is_awaited = objects.machines.values().any(|machine| {
                machine.spec.cluster.untyped() == *owner && is_held(simulation, objects, machine)
            });
            assert!(is_awaited, "an address is never released");
        } else if claim.usage() == Usage::InUse {
            let network = objects.networks.with_uid(claim.spec.network.uid);
            if let Some(network) = network.filter(|network| network.spec.avi.is_some()) {
                let own = &simulation.hosts.balancers[&(owner.uid.into(), network.id())];
                let mut addresses = own.iter().filter_map(|balancer| balancer.address);
                assert!(
                    addresses.any(|address| address == claim.spec.address),
                    "Avi lacks an address that is in use"
                );
            }
            let user = |service| (owner.uid, service, claim.spec.address.is_ipv4());
            users.extend(
                claim
                    .services()
                    .iter()
                    .map(|service| user(Some(service.uid))),
            );
            users.extend(claim.services().is_empty().then(|| user(None)));
        }
    }
    assert!(all_differ(users), "an address is claimed for nothing");
}

pub fn check_nothing_is_left(simulation: &Simulation) {
    let mut objects = simulation.store.objects.clone();
    for host in std::mem::take(&mut objects.hosts).values() {
        assert!(host.spec.provider == Provider::Joined && host.spec.bindings.is_empty());
    }
    assert_eq!(objects, Objects::default());
    for host in simulation.hosts.all.values() {
        assert!(host.made_for.is_none() && host.machines.is_empty());
    }
    assert_eq!(simulation.store.keys, BTreeMap::new());
    assert_eq!(simulation.hosts.vms, BTreeSet::new());
    for (cluster, network) in simulation.hosts.balancers.keys() {
        let is_forced = |uid| simulation.forced.contains(uid);
        assert!(
            is_forced(&cluster.0) || is_forced(&network.0),
            "something is left in Avi"
        );
    }
}
