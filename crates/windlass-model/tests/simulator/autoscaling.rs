//! Pools that follow their pods.

use serde_json::{Value, json};
use windlass_api::objects::Judged;
use windlass_api::{Code, Kind, Memory, Meta, Reason};

use crate::scenarios::{demo, root_cause};
use crate::simulation::Simulation;
use crate::users;

fn pool(replicas: u32, min: u32, max: u32) -> Value {
    let mut spec = users::pool("demo", replicas);
    spec["autoscaling"] = json!({"min": min, "max": max});
    spec
}

/// Has the pods need this many nodes, and returns how many workers there are once all is at rest.
fn workers_for(simulation: &mut Simulation, demand: u32) -> usize {
    let pool = simulation.pool().id();
    simulation.inside().demand.insert(pool, demand);
    simulation.settle();
    simulation.workers().count()
}

fn notices(object: &impl Judged) -> Vec<Code> {
    object
        .health()
        .unwrap()
        .notices
        .iter()
        .map(|it| it.code)
        .collect()
}

#[test]
fn pool_follows_its_pods_between_its_bounds_and_says_when_those_hold_it() {
    let simulation = &mut demo();
    simulation.apply_pool(pool(2, 0, 4));
    assert_eq!([0, 3, 9].map(|it| workers_for(simulation, it)), [0, 3, 4]);
    assert_eq!(
        notices(simulation.cluster()).last(),
        Some(&Code::PoolAtMaximum)
    );
    assert_eq!(
        notices(simulation.pool()),
        [Code::PoolAtMaximum, Code::NodesNeeded]
    );
    simulation.apply_pool(pool(2, 1, 4));
    assert_eq!(workers_for(simulation, 0), 1);
    let reasons = simulation
        .decided
        .iter()
        .filter(|it| it.about.kind == Kind::Machine);
    assert_eq!(
        Vec::from_iter(reasons.map(|it| it.reason)),
        [Reason::Unneeded; 5]
    );
}

#[test]
fn applying_the_same_replicas_again_does_not_fight_it_and_a_new_number_counts_once() {
    let simulation = &mut demo();
    simulation.apply_pool(pool(2, 0, 9));
    assert_eq!(workers_for(simulation, 4), 4);
    simulation.inside().demand.clear();
    for (spec, workers) in [
        (pool(2, 0, 8), 4),
        (pool(6, 0, 8), 6),
        (users::pool("demo", 1), 1),
    ] {
        simulation.apply_pool(spec);
        simulation.settle();
        assert_eq!(simulation.workers().count(), workers);
    }
}

#[test]
fn pool_shrinks_only_after_its_delay_within_its_budget_and_stays_ready_meanwhile() {
    let simulation = &mut demo();
    simulation.apply_pool(pool(4, 0, 9));
    assert_eq!(workers_for(simulation, 4), 4);
    let id = simulation.pool().id();
    simulation.inside().demand.insert(id, 1);
    simulation.steps(20);
    assert_eq!(simulation.pool().size(), 4);
    assert!(notices(simulation.pool()).contains(&Code::NodesUnneeded));
    simulation.now += jiff::SignedDuration::from_secs(31);
    for _ in 0..150 {
        simulation.step(false);
        assert!(simulation.workers().filter(|it| it.is_deleting()).count() <= 1);
        assert!(
            simulation.cluster().is_ready(),
            "{:#?}",
            simulation.pool().status
        );
    }
    assert_eq!(simulation.workers().count(), 1);
}

#[test]
fn paused_cluster_grows_but_does_not_shrink() {
    let simulation = &mut demo();
    let cluster = simulation.cluster().subject();
    users::set(simulation, &cluster, "maintenance", json!({"paused": true}));
    simulation.apply_pool(pool(2, 0, 9));
    assert_eq!([3, 0].map(|it| workers_for(simulation, it)), [3, 3]);
}

#[test]
fn no_more_sandboxes_or_replicas_are_placed_than_there_is_memory_for() {
    let simulation = &mut demo();
    simulation.world.machine_size.1 = Memory(2 << 30);
    simulation.last = None;
    simulation.apply_pool(users::pool("demo", 9));
    assert_eq!(
        root_cause(simulation, Kind::NodePool, "workers"),
        Some(Code::MemoryShort)
    );
    assert_eq!(simulation.world.sandboxes.len(), 5);

    let host = users::join(simulation);
    simulation
        .hosts
        .all
        .get_mut(&host)
        .unwrap()
        .inventory
        .memory = 800 << 20;
    for name in ["a", "b", "c"] {
        users::apply(
            simulation,
            Kind::Cluster,
            name,
            users::joined(users::cluster("stable", "sandbox-api")),
        );
        simulation.settle();
    }
    let causes = ["a", "b", "c"].map(|name| root_cause(simulation, Kind::Cluster, name));
    assert_eq!(causes, [None, None, Some(Code::TooFewHosts)]);
}
