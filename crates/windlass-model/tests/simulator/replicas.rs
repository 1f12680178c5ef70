//! Stories of control planes with several replicas.

use std::collections::BTreeSet;

use windlass_api::objects::{Machine, Object, Stage};
use windlass_api::{Code, HostId, Kind, Meta};
use windlass_model::Inside;

use crate::scenarios::{break_down, codes, demo, going_after, root_cause};
use crate::simulation::Simulation;
use crate::users::{self, subject};

fn scale(simulation: &mut Simulation, replicas: u32, is_joined: bool) {
    let spec = users::replicated(users::cluster("stable", "sandbox-api"), replicas);
    simulation.apply_cluster(if is_joined { users::joined(spec) } else { spec });
}

fn etcd(simulation: &Simulation) -> &Inside {
    &simulation.hosts.clusters[&simulation.cluster().id()]
}

fn members(simulation: &Simulation) -> Vec<Machine> {
    let machine = |member: &windlass_api::objects::Member| {
        simulation.store.objects.machines[&member.machine.subject().key].clone()
    };
    simulation.cluster().members().iter().map(machine).collect()
}

fn host_of(simulation: &Simulation, machine: &Machine) -> HostId {
    *simulation
        .hosts
        .all
        .iter()
        .find(|(_, host)| host.machines.contains_key(&machine.id()))
        .unwrap()
        .0
}

/// Three replicas on joined hosts, which are in these zones.
fn three_among(zones: &str) -> Simulation {
    let mut simulation = Simulation::new(0);
    for zone in zones.chars() {
        let uid = users::join(&mut simulation);
        let mut host = simulation
            .store
            .objects
            .hosts
            .values()
            .find(|host| host.id() == uid)
            .unwrap()
            .clone();
        host.metadata.labels = Some([("topology.kubernetes.io/zone".into(), zone.into())].into());
        simulation.store.commit(host.into());
    }
    simulation.settle();
    scale(&mut simulation, 3, true);
    simulation.settle();
    simulation
}

#[test]
fn replicas_go_from_one_to_five_and_back_whenever_the_hub_crashes() {
    for crash_at in 0..45 {
        let simulation = &mut demo();
        for replicas in [5, 1] {
            scale(simulation, replicas, false);
            for step in 0..45 {
                simulation.step(step == crash_at);
            }
            assert_eq!(root_cause(simulation, Kind::Cluster, "demo"), None);
            crate::convergence::check_converged(simulation);
        }
        // Each newcomer was added, promoted and removed once.
        assert_eq!(etcd(simulation).changes, 4 * 3);
    }
}

#[test]
fn growth_that_is_reverted_at_any_moment_leaves_no_half_joined_member() {
    for steps in 0..30 {
        let simulation = &mut demo();
        scale(simulation, 3, false);
        simulation.steps(steps);
        scale(simulation, 1, false);
        assert_eq!(root_cause(simulation, Kind::Cluster, "demo"), None);
        crate::convergence::check_converged(simulation);
    }
}

#[test]
fn replicas_are_spread_over_zones() {
    let simulation = &three_among("aaabbc");
    let host = |replica: &Machine| {
        simulation.store.objects.get(&subject(
            Kind::Host,
            replica.spec.host.as_ref().unwrap().as_str(),
        ))
    };
    let zones = members(simulation)
        .into_iter()
        .map(|replica| host(&replica).unwrap().metadata().labels.clone());
    assert_eq!(BTreeSet::from_iter(zones).len(), 3);
}

#[test]
fn control_plane_stays_at_one_voter_until_it_can_have_three() {
    let simulation = &mut three_among("ab");
    assert_eq!(etcd(simulation).members.len(), 1);
    assert!(codes(simulation, Kind::Cluster, "demo").contains(&Code::TooFewHosts));
    users::join(simulation);
    assert_eq!(
        (
            root_cause(simulation, Kind::Cluster, "demo"),
            etcd(simulation).members.len()
        ),
        (None, 3)
    );
}

#[test]
fn dead_replica_is_removed_through_its_peers_and_replaced_after_the_grace_period() {
    let simulation = &mut three_among("abcd");
    let dead = members(simulation).remove(0);
    break_down(simulation, &[host_of(simulation, &dead)]);
    assert_eq!(
        (going_after(simulation, 299), going_after(simulation, 1)),
        (0, 1)
    );
    assert!(
        members(simulation)
            .iter()
            .all(|replica| replica.id() != dead.id() && Object::from(replica.clone()).is_ready())
    );
    assert_eq!(etcd(simulation).members.len(), 3);
}

#[test]
fn lost_quorum_is_named_and_nothing_is_replaced() {
    let simulation = &mut three_among("abcde");
    let hosts: Vec<_> = members(simulation)
        .iter()
        .map(|replica| host_of(simulation, replica))
        .collect();
    break_down(simulation, &hosts[1..]);
    assert_eq!(
        (
            going_after(simulation, 3600),
            codes(simulation, Kind::Cluster, "demo").remove(0)
        ),
        (0, Code::QuorumLost)
    );
}

#[test]
fn healthy_replica_is_not_let_go_while_another_is_down() {
    let simulation = &mut three_among("abcd");
    let all = members(simulation);
    break_down(simulation, &[host_of(simulation, &all[1])]);
    users::delete(simulation, &all[2].subject());
    simulation.settle();
    assert!(
        simulation
            .cluster()
            .members()
            .iter()
            .map(|member| member.stage)
            .eq([Stage::Voting; 3])
    );
    simulation.broken.clear();
    assert_eq!(root_cause(simulation, Kind::Cluster, "demo"), None);
}

#[test]
fn replica_is_replaced_on_its_own_host_when_there_is_no_other() {
    let simulation = &mut three_among("abc");
    let old = members(simulation);
    for replica in &old {
        users::delete(simulation, &replica.subject());
    }
    assert_eq!(root_cause(simulation, Kind::Cluster, "demo"), None);
    assert!(
        members(simulation)
            .iter()
            .all(|new| old.iter().all(|old| old.id() != new.id()))
    );
}

#[test]
fn five_replicas_without_a_spare_host_are_replaced_one_by_one() {
    let simulation = &mut three_among("abcde");
    scale(simulation, 5, true);
    simulation.settle();
    for replica in &members(simulation) {
        users::delete(simulation, &replica.subject());
    }
    for _ in 0..150 {
        simulation.step(false);
        assert!(etcd(simulation).members.len() >= 4);
    }
    assert_eq!(root_cause(simulation, Kind::Cluster, "demo"), None);
}

#[test]
fn lone_replica_hands_its_data_to_a_successor() {
    let simulation = &mut demo();
    let old = members(simulation).remove(0);
    users::delete(simulation, &old.subject());
    assert_eq!(root_cause(simulation, Kind::Cluster, "demo"), None);
    assert_eq!(
        (etcd(simulation).changes, etcd(simulation).nodes.len()),
        (3, 2)
    );
}

#[test]
fn cluster_with_an_older_agent_says_so_and_grows_once_that_is_new() {
    let simulation = &mut demo();
    let host = host_of(simulation, &members(simulation).remove(0));
    simulation
        .hosts
        .all
        .get_mut(&host)
        .unwrap()
        .inventory
        .protocol -= 1;
    scale(simulation, 3, false);
    simulation.settle();
    assert!(codes(simulation, Kind::Cluster, "demo").contains(&Code::AgentTooOld));
    assert_eq!(members(simulation).len(), 1);
    simulation
        .hosts
        .all
        .get_mut(&host)
        .unwrap()
        .inventory
        .protocol += 1;
    assert_eq!(root_cause(simulation, Kind::Cluster, "demo"), None);
}
