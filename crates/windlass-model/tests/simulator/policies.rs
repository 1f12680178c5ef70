//! Stories of tuning.

use std::collections::BTreeSet;

use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};
use windlass_api::forecast::Verb;
use windlass_api::protocol::MachineReport;
use windlass_api::tuning::Tuning;
use windlass_api::{Code, Kind, Meta, RETRY};
use windlass_plan::{World, Write, plan};

use crate::scenarios::{break_down, codes, demo, on_metal, root_cause};
use crate::simulation::Simulation;
use crate::users::{self, FATAL_MAX_PODS, apply, set, subject};

pub fn tune(simulation: &mut Simulation, name: &str, mut spec: Value) {
    spec["pool"] = "workers".into();
    apply(simulation, Kind::NodePolicy, name, spec);
}

/// What has been done to nodes since this was last asked, once all is at rest.
pub fn done(simulation: &mut Simulation) -> Vec<Verb> {
    simulation.settle();
    simulation
        .hosts
        .events
        .drain(..)
        .map(|event| event.action)
        .collect()
}

#[test]
fn changes_of_several_policies_share_one_reboot_of_each_node_in_turn() {
    let (simulation, _) = &mut on_metal(3);
    tune(simulation, "isolate", json!({"kernelArgs": ["isolcpus=1"]}));
    simulation.steps(20);
    tune(
        simulation,
        "pages",
        json!({"hugepages": {"2Mi": 8}, "kubelet": {"maxPods": 64}}),
    );
    assert_eq!(
        done(simulation),
        [Verb::Drain, Verb::Reboot, Verb::Drain, Verb::Reboot]
    );
    assert_eq!(root_cause(simulation, Kind::NodePolicy, "pages"), None);
}

#[test]
fn setting_that_stops_the_kubelet_harms_one_node_whatever_the_budget() {
    let (simulation, _) = &mut on_metal(4);
    set(
        simulation,
        &subject(Kind::NodePool, "workers"),
        "maxUnavailable",
        3.into(),
    );
    tune(
        simulation,
        "bad",
        json!({"kernelArgs": ["nosmt"], "kubelet": {"maxPods": FATAL_MAX_PODS}}),
    );
    assert_eq!(done(simulation), [Verb::Drain, Verb::Reboot, Verb::Reboot]);
    assert_eq!(
        root_cause(simulation, Kind::NodePolicy, "bad").unwrap(),
        Code::RolloutStopped
    );
    // A node that is added meanwhile gets what works.
    users::join(simulation);
    set(
        simulation,
        &subject(Kind::NodePool, "workers"),
        "replicas",
        4.into(),
    );
    simulation.restart_hub();
    assert_eq!(done(simulation), []);
    assert!(
        simulation
            .hosts
            .tunings
            .values()
            .eq([&Tuning::default(); 4])
    );
    tune(simulation, "bad", json!({"kubelet": {"maxPods": 64}}));
    assert_eq!(done(simulation), [Verb::Restart; 4]);
}

#[test]
fn new_pool_whose_policy_fails_starts_no_node_untuned() {
    let simulation = &mut Simulation::new(0);
    simulation.apply_cluster(users::cluster("stable", "sandbox-api"));
    tune(
        simulation,
        "bad",
        json!({"kubelet": {"maxPods": FATAL_MAX_PODS}}),
    );
    simulation.apply_pool(users::pool("demo", 3));
    assert_eq!(done(simulation), [Verb::Tune]);
    assert!(codes(simulation, Kind::Cluster, "demo").contains(&Code::RolloutStopped));
    assert!(
        simulation
            .hosts
            .clusters
            .values()
            .all(|inside| inside.nodes.is_empty())
    );
    tune(simulation, "bad", json!({"kubelet": {"maxPods": 64}}));
    assert_eq!(root_cause(simulation, Kind::Cluster, "demo"), None);
}

#[test]
fn node_that_was_broken_already_neither_stops_a_rollout_nor_vouches_for_it() {
    let simulation = &mut demo();
    let broken = simulation.first_worker().id();
    simulation.hosts.ailing.insert(
        broken,
        MachineReport {
            error: Some("no room".into()),
            ..MachineReport::default()
        },
    );
    tune(simulation, "any", json!({"labels": {"a": "b"}}));
    for _ in 0..7 {
        simulation.steps(10);
        simulation.now += SignedDuration::from_secs(1);
    }
    let rollout = simulation.pool().rollout().unwrap();
    assert!(
        rollout
            .nodes
            .values()
            .all(|node| node.turn.is_some() || !node.vouches),
        "{rollout:#?}"
    );
    assert_eq!(root_cause(simulation, Kind::NodePolicy, "any"), None);
}

#[test]
fn node_that_was_only_starting_is_reverted_from_a_change_that_breaks_it() {
    let simulation = &mut demo();
    let starting = simulation.first_worker().id();
    simulation
        .hosts
        .ailing
        .insert(starting, MachineReport::default());
    tune(
        simulation,
        "bad",
        json!({"kubelet": {"maxPods": FATAL_MAX_PODS}}),
    );
    while simulation.hosts.tunings[&starting] == Tuning::default() {
        simulation.step(false);
        simulation.now += SignedDuration::from_secs(1);
    }
    simulation.hosts.ailing.clear();
    assert_eq!(
        root_cause(simulation, Kind::NodePolicy, "bad").unwrap(),
        Code::RolloutStopped
    );
    assert!(
        simulation
            .hosts
            .tunings
            .values()
            .eq([&Tuning::default(); 2])
    );
}

#[test]
fn stopped_rollout_is_tried_again_on_request() {
    let simulation = &mut demo();
    tune(
        simulation,
        "bad",
        json!({"kubelet": {"maxPods": FATAL_MAX_PODS}}),
    );
    assert_eq!(done(simulation), [Verb::Restart; 2]);
    simulation.hosts.stops_kubelet = None;
    assert_eq!(done(simulation), []);
    let mut pool = simulation.pool().clone();
    pool.metadata.annotations = Some([(RETRY.into(), "1".into())].into());
    simulation.store.commit(pool.into());
    assert_eq!(
        (
            done(simulation),
            root_cause(simulation, Kind::Cluster, "demo")
        ),
        (vec![Verb::Restart; 2], None)
    );
}

#[test]
fn policies_that_disagree_leave_the_nodes_as_they_are() {
    let simulation = &mut demo();
    tune(simulation, "first", json!({"kubelet": {"maxPods": 64}}));
    done(simulation);
    tune(
        simulation,
        "second",
        json!({"kubelet": {"maxPods": 65}, "labels": {"a": "b"}}),
    );
    assert_eq!(
        (
            done(simulation),
            root_cause(simulation, Kind::Cluster, "demo").unwrap()
        ),
        (vec![], Code::PolicyConflict)
    );
    users::delete(simulation, &subject(Kind::NodePolicy, "second"));
    assert_eq!(
        (
            done(simulation),
            root_cause(simulation, Kind::Cluster, "demo")
        ),
        (vec![], None)
    );
}

#[test]
fn pause_holds_every_change_and_a_window_those_that_disrupt() {
    let (simulation, cluster) = (&mut demo(), subject(Kind::Cluster, "demo"));
    set(simulation, &cluster, "maintenance", json!({"paused": true}));
    tune(simulation, "any", json!({"labels": {"a": "b"}}));
    assert_eq!(
        (
            done(simulation),
            codes(simulation, Kind::Cluster, "demo").pop().unwrap()
        ),
        (vec![], Code::RolloutPaused)
    );
    // The simulation starts at 08:00 UTC.
    set(
        simulation,
        &cluster,
        "maintenance",
        json!({"window": {"start": "22:00", "end": "02:00"}}),
    );
    assert_eq!(done(simulation), [Verb::Tune; 2]);
    tune(simulation, "any", json!({"kubelet": {"maxPods": 64}}));
    assert_eq!(
        (
            done(simulation),
            codes(simulation, Kind::Cluster, "demo").pop().unwrap()
        ),
        (vec![], Code::OutsideWindow)
    );
    simulation.now += SignedDuration::from_hours(14);
    assert_eq!(done(simulation), [Verb::Restart; 2]);
}

#[test]
fn dead_node_spends_the_budget() {
    let (simulation, workers) = &mut on_metal(3);
    break_down(simulation, &workers[..1]);
    tune(simulation, "any", json!({"kubelet": {"maxPods": 64}}));
    assert_eq!(
        (
            done(simulation),
            codes(simulation, Kind::NodePool, "workers").remove(0)
        ),
        (vec![], Code::BudgetSpent)
    );
}

#[test]
fn new_node_is_tuned_before_it_registers_and_needs_no_drain() {
    let (simulation, _) = &mut on_metal(2);
    tune(simulation, "any", json!({"kernelArgs": ["nosmt"]}));
    done(simulation);
    users::join(simulation);
    set(
        simulation,
        &subject(Kind::NodePool, "workers"),
        "replicas",
        2.into(),
    );
    assert_eq!(
        (
            done(simulation),
            root_cause(simulation, Kind::Cluster, "demo")
        ),
        (vec![Verb::Reboot], None)
    );
}

#[test]
fn sandboxes_refuse_what_would_reach_their_machine() {
    let simulation = &mut demo();
    for spec in [
        json!({"hugepages": {"2Mi": 1}}),
        json!({"sysctls": {"vm.swappiness": "1"}}),
        json!({"kernelModules": ["sctp"]}),
    ] {
        tune(simulation, "any", spec);
        assert_eq!(
            (
                done(simulation),
                root_cause(simulation, Kind::NodePolicy, "any").unwrap()
            ),
            (vec![], Code::PolicyUnsupported)
        );
    }
}

#[test]
fn recreated_cluster_inherits_no_policy() {
    let all = [(Kind::Cluster, "demo"), (Kind::NodePool, "workers")]
        .map(|(kind, name)| subject(kind, name));
    for forced in [&all[..1], &all[..]] {
        let (simulation, workers) = &mut on_metal(2);
        tune(simulation, "old", json!({"kernelArgs": ["nosmt"]}));
        done(simulation);
        break_down(simulation, workers);
        for subject in forced {
            users::force_delete(simulation, subject);
        }
        for machine in &simulation.store.objects.subjects(Kind::Machine) {
            users::force_delete(simulation, machine);
        }
        simulation.apply_cluster(users::joined(users::cluster("stable", "sandbox-api")));
        if forced.len() == 1 {
            simulation.settle();
        }
        simulation.apply_pool(users::joined(users::pool("demo", 1)));
        simulation.settle();
        simulation.broken.clear();
        // The one reboot is the wipe's.
        assert_eq!(
            (
                done(simulation),
                root_cause(simulation, Kind::Cluster, "demo")
            ),
            (vec![Verb::Reboot], None)
        );
        for _ in 0..10 {
            simulation.restart_hub();
            assert_eq!(done(simulation), []);
        }
        assert!(simulation.store.objects.policies.is_empty());
        assert_eq!(
            BTreeSet::from_iter(
                simulation
                    .hosts
                    .tunings
                    .values()
                    .map(|tuning| json!(tuning).to_string())
            ),
            [json!(Tuning::default()).to_string()].into()
        );
    }
}

#[test]
fn worker_that_the_first_rollout_has_missed_is_not_taken_for_a_new_one() {
    let simulation = &mut demo();
    tune(
        simulation,
        "any",
        json!({"kubelet": {"cpuManagerPolicy": "static"}}),
    );
    let mut pool = simulation.pool().clone();
    pool.status.as_mut().unwrap().rollout = Some(Default::default());
    simulation
        .store
        .write(Write::Status, pool.into(), simulation.now);
    // The simulator checks each assignment, and fails if a node with pods is re-pinned without a drain.
    assert_eq!(root_cause(simulation, Kind::Cluster, "demo"), None);
}

#[test]
fn worker_does_not_start_while_its_pools_first_rollout_is_being_stored() {
    let simulation = &mut demo();
    let worker = simulation.first_worker().id();
    let is_assigned = |world: &World| {
        let assignments = plan(world, Timestamp::UNIX_EPOCH).assignments;
        assignments
            .values()
            .any(|host| host.machines.contains_key(&worker))
    };
    let mut world = simulation.world.clone();
    world.contacts.clear();
    assert!(is_assigned(&world));
    tune(simulation, "any", json!({"kubelet": {"maxPods": 64}}));
    simulation.settle();
    for policy in simulation.store.objects.policies.values() {
        world.objects.insert(policy.clone().into());
    }
    assert!(!is_assigned(&world));
}
