//! Each deletion and restart is given the reason that a user would give it.

use serde_json::json;
use windlass_api::objects::Judged;
use windlass_api::{Kind, Meta, Reason};

use crate::policies::tune;
use crate::scenarios::{break_down, demo, going_after, on_metal};
use crate::simulation::Simulation;
use crate::users::{self, set, subject};

/// The reasons of the Events of each Machine that has any, once all is at rest.
fn reasons(simulation: &mut Simulation) -> Vec<Vec<Reason>> {
    simulation.settle();
    let mut reasons = std::collections::BTreeMap::<_, Vec<_>>::new();
    for decision in &simulation.decided {
        if decision.about.kind == Kind::Machine {
            let own = reasons.entry(decision.about.uid).or_default();
            own.push(decision.reason);
        }
    }
    reasons.into_values().collect()
}

#[test]
fn dead_worker_goes_because_it_is_dead_and_says_so_while_it_goes() {
    let (simulation, workers) = &mut on_metal(4);
    users::join(simulation);
    break_down(simulation, &workers[..1]);
    assert_eq!(going_after(simulation, 300), 1);
    assert_eq!(reasons(simulation), [[Reason::Dead]]);
    let going = simulation.workers().find(|worker| worker.is_deleting());
    let health = going.unwrap().health().unwrap();
    assert_eq!(health.deletion_reason, Some(Reason::Dead));
}

#[test]
fn spare_worker_goes_because_its_pool_is_scaled_down() {
    let simulation = &mut demo();
    let pool = subject(Kind::NodePool, "workers");
    set(simulation, &pool, "replicas", 1.into());
    assert_eq!(reasons(simulation), [[Reason::ScaledDown]]);
}

#[test]
fn every_machine_restarts_because_of_an_upgrade() {
    let simulation = &mut demo();
    let cluster = subject(Kind::Cluster, "demo");
    set(simulation, &cluster, "release", "next".into());
    assert_eq!(reasons(simulation), [[Reason::Upgrade]; 3]);
}

#[test]
fn every_worker_restarts_because_of_a_policy() {
    let simulation = &mut demo();
    tune(simulation, "any", json!({"kubelet": {"maxPods": 64}}));
    assert_eq!(reasons(simulation), [[Reason::PolicyChanged]; 2]);
}
