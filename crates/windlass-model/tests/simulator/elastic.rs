//! Spares, sleep and autoscaling all at once, among upgrades, crashes and stale reads.

use rand::RngExt;
use rand::seq::IndexedRandom;
use serde_json::json;
use windlass_api::objects::{FollowingStage, Judged};
use windlass_api::{Kind, Meta};

use crate::convergence::{check_converged, check_nothing_is_left};
use crate::seeds::for_each_seed;
use crate::simulation::Simulation;
use crate::{templates, users};

#[test]
fn spares_sleep_and_autoscaling_converge_among_upgrades_and_crashes() {
    for_each_seed(run);
}

fn run(seed: u64) {
    let simulation = &mut Simulation::new(seed);
    let mut patch = 3;
    add_patch(simulation, &mut patch);
    change_template(simulation);
    for _ in 0..2 {
        simulation.settle();
        // Hosts that keep failing would let nothing become Ready, and so nothing sleep or be taken.
        simulation.hosts_fail = simulation.random.random_ratio(1, 3);
        for _ in 0..200 {
            match simulation.random.random_range(0..16) {
                0 => random_edit(simulation, &mut patch),
                1 => drop(simulation.step(false)),
                _ => simulation.random_fault_or_progress(),
            }
        }
        simulation.settle();
        check_idle_ones_sleep(simulation);
        for _ in 0..2 {
            for inside in simulation.hosts.clusters.values_mut() {
                inside.is_called = true;
            }
            simulation.settle();
        }
        check_converged(simulation);
        check_sizes_and_templates(simulation);
    }
    for _ in 0..2 {
        users::delete_everything(simulation);
        for _ in 0..20 {
            simulation.random_fault_or_progress();
        }
        simulation.settle();
    }
    simulation.now += jiff::SignedDuration::from_hours(7 * 24 + 1);
    simulation.settle();
    check_nothing_is_left(simulation);
}

fn add_patch(simulation: &mut Simulation, patch: &mut u32) {
    *patch += 1;
    let version = format!("v1.34.{patch}");
    users::apply(
        simulation,
        Kind::Release,
        &version,
        users::release_of(&version),
    );
}

fn change_template(simulation: &mut Simulation) {
    let random = &mut simulation.random;
    let mut spec = templates::template(random.random_range(1..3));
    spec["cluster"]["release"] = "v1.34".into();
    spec["cluster"]["sleep"] = json!({"afterSeconds": random.random_range(1..3)});
    spec["policies"]["pods"] = users::random_policy(random, "workers", false);
    spec["pools"]["workers"]["replicas"] = 1.into();
    spec["pools"]["workers"]["autoscaling"] =
        json!({"min": random.random_range(0..2), "max": 3, "scaleDownAfterSeconds": 5});
    if random.random_ratio(1, 3) {
        spec["pools"]["vms"] =
            users::on_vsphere(json!({"hosts": {}, "deletionProtection": false}), 2);
    }
    users::apply(simulation, Kind::ClusterTemplate, "t", spec);
}

fn random_edit(simulation: &mut Simulation, patch: &mut u32) {
    let random = &mut simulation.random;
    let name = *["red", "blue"].choose(random).unwrap();
    let place = users::subject(Kind::Cluster, name);
    let objects = &simulation.store.objects;
    let kind = *[Kind::Cluster, Kind::Machine].choose(random).unwrap();
    let victim = objects.subjects(kind).choose(random).cloned();
    let Some(cluster) = objects.clusters.get(&place.key) else {
        return users::apply(simulation, Kind::Cluster, name, json!({"template": "t"}));
    };
    let pool = objects
        .pools
        .get(&users::subject(Kind::NodePool, &format!("{name}-workers")).key);
    let inside = simulation.hosts.clusters.get_mut(&cluster.first_id());
    match (random.random_range(0..12), inside) {
        (0, _) => add_patch(simulation, patch),
        (1, _) => change_template(simulation),
        (2, _) => victim.iter().for_each(|it| users::delete(simulation, it)),
        (3..7, Some(inside)) => inside.is_idle = true,
        (7..9, Some(inside)) => inside.is_called = true,
        (_, Some(inside)) => inside
            .demand
            .extend(pool.map(|it| (it.id(), random.random_range(0..5)))),
        (_, None) => {}
    }
}

fn check_idle_ones_sleep(simulation: &Simulation) {
    for cluster in simulation.store.objects.clusters.values() {
        let is_idle = simulation.hosts.clusters[&cluster.first_id()].is_idle;
        assert!(cluster.is_at_rest(), "{:#?}", cluster.status);
        assert_eq!(cluster.is_asleep(), is_idle, "{:#?}", cluster.status);
    }
}

fn check_sizes_and_templates(simulation: &Simulation) {
    let objects = &simulation.store.objects;
    let template = objects.templates.values().next().unwrap();
    let spares = objects
        .clusters
        .values()
        .filter(|it| it.spec.spare_of.is_some());
    assert_eq!(spares.count(), template.spec.spares as usize);
    for cluster in objects.clusters.values() {
        let following = cluster.following().unwrap();
        assert_eq!(following.stage, FollowingStage::Done);
        assert_eq!(
            following.given,
            std::slice::from_ref(&template.spec.blueprint)
        );
        for (_, wanted) in template.spec.blueprint.parts_for(cluster) {
            let wanted = wanted.unwrap();
            assert_eq!(
                json!(objects.get(&wanted.subject()))["spec"],
                json!(wanted)["spec"]
            );
        }
        for (pool, demand) in &simulation.hosts.clusters[&cluster.first_id()].demand {
            if let Some(pool) = objects.pools.with_uid(*pool) {
                let bounds = pool.spec.autoscaling.unwrap();
                assert_eq!(pool.size(), *demand.clamp(&bounds.min, &bounds.max));
            }
        }
    }
    assert_eq!(
        objects.pools.len(),
        objects.clusters.len() * template.spec.blueprint.pools.len()
    );
}
