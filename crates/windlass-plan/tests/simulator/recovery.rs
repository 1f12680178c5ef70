//! Restoring a cluster, and restoring the hub.

use std::collections::BTreeMap;

use serde_json::json;
use windlass_api::objects::{Judged, Object};
use windlass_api::protocol::{Assignment, MachineReport};
use windlass_api::{Digest, FROZEN, Kind, Meta};
use windlass_plan::model::key_of;
use windlass_plan::recall::compare;
use windlass_plan::{Action, Write, plan};

use crate::scenarios::{break_down, codes, demo, root_cause};
use crate::simulation::Simulation;
use crate::users::{
    apply, subject, {self},
};

#[test]
fn three_lost_replicas_are_restored_wherever_the_hub_is_killed() {
    for seed in 0..10 {
        let simulation = &mut Simulation::new(seed);
        let lost = Vec::from_iter((0..3).map(|_| users::join(simulation)));
        apply(
            simulation,
            Kind::Cluster,
            "demo",
            users::joined(users::replicated(
                users::cluster("stable", "sandbox-api"),
                3,
            )),
        );
        apply(
            simulation,
            Kind::NodePool,
            "workers",
            users::pool("demo", 2),
        );
        simulation.settle();
        let workers = |it: &Simulation| {
            Vec::from_iter(
                it.store
                    .objects
                    .machines
                    .values()
                    .filter(|it| it.spec.pool.is_some())
                    .map(Meta::id),
            )
        };
        let before = workers(simulation);
        break_down(simulation, &lost);
        (0..3).for_each(|_| _ = users::join(simulation));

        users::restore(simulation, "demo", false);
        assert_eq!(
            root_cause(simulation, Kind::Cluster, "demo").unwrap(),
            "HostCannotBeWiped"
        );
        users::restore(simulation, "demo", true);
        for step in 0..60 {
            simulation.step(step % 5 == seed % 5);
            // Each new hub finds them silent in time.
            lost.iter().for_each(|host| simulation.power_off(*host));
        }
        assert_eq!(
            (
                root_cause(simulation, Kind::Cluster, "demo"),
                workers(simulation)
            ),
            (None, before)
        );
        assert_eq!(
            simulation
                .hosts
                .clusters
                .values()
                .next()
                .unwrap()
                .members
                .len(),
            3
        );
    }
}

#[test]
fn cluster_that_has_changed_since_the_hubs_backup_is_frozen_and_left_alone() {
    let changes = [
        (
            Kind::NodePool,
            "workers",
            users::pool("demo", 3),
            "knows of other workers",
        ),
        (
            Kind::NodePool,
            "workers",
            users::pool("demo", 1),
            "has not said what it runs",
        ),
        (
            Kind::NodePolicy,
            "quiet",
            json!({"pool": "workers", "kubelet": {"maxPods": 64}}),
            "has other tuning",
        ),
        (
            Kind::Cluster,
            "demo",
            users::cluster("next", "sandbox-api"),
            "runs another release",
        ),
        (
            Kind::Cluster,
            "demo",
            users::replicated(users::cluster("stable", "sandbox-api"), 3),
            "and is not known",
        ),
    ];
    for (kind, name, spec, words) in changes {
        let simulation = &mut demo();
        let held = |it: &Simulation| {
            let hosts = it.hosts.all.iter();
            BTreeMap::from_iter(hosts.map(|(uid, host)| {
                (
                    key_of(*uid),
                    Assignment {
                        machines: host.machines.clone(),
                        ..Default::default()
                    },
                )
            }))
        };
        let backup = simulation.store.objects.clone();
        assert_eq!(
            compare(&simulation.world, simulation.now, &held(simulation)).differences,
            Default::default()
        );
        apply(simulation, kind, name, spec);
        simulation.settle();
        assert!(codes(simulation, Kind::Cluster, "demo").is_empty());

        let mut world = simulation.world.clone();
        world.objects = backup;
        let comparison = compare(&world, simulation.now, &held(simulation));
        assert!(
            comparison
                .differences
                .findings
                .iter()
                .flat_map(|it| &it.evidence)
                .any(|it| it.contains(words)),
            "{comparison:#?}"
        );
        assert_eq!(
            Vec::from_iter(comparison.frozen),
            [subject(Kind::Cluster, "demo")]
        );
        for mut cluster in world.objects.clusters.clone().values().cloned() {
            cluster.metadata.annotations = Some([(FROZEN.into(), String::new())].into());
            world.objects.insert(cluster.into());
        }
        comparison
            .claims
            .into_iter()
            .for_each(|claim| world.objects.insert(Object::from(claim)));
        let plan = plan(&world, simulation.now);
        assert!(
            plan.assignments
                .values()
                .all(|it| it.machines.is_empty() && it.wipes.is_empty())
        );
        let says_frozen = |(_, action): &&(_, Action)| match action {
            Action::Write(_, Object::Machine(machine)) => {
                machine.health().unwrap().waiting("Frozen").is_some()
            }
            _ => false,
        };
        assert_eq!(plan.actions.iter().filter(says_frozen).count(), 3);
        let is_harmless = |action: &Action| {
            matches!(
                action,
                Action::Write(Write::Status, _) | Action::Announce(..)
            )
        };
        assert!(
            plan.actions.iter().all(|(_, action)| is_harmless(action)),
            "{:#?}",
            plan.actions
        );
    }
}

#[test]
fn restored_hub_lets_no_stranger_take_a_live_address() {
    let simulation = &mut demo();
    let hosts = simulation.hosts.all.iter();
    let mut held = BTreeMap::from_iter(hosts.map(|(uid, it)| {
        (
            key_of(*uid),
            Assignment {
                machines: it.machines.clone(),
                ..Default::default()
            },
        )
    }));
    let mut forged = held.values().next().unwrap().clone();
    forged
        .machines
        .values_mut()
        .for_each(|machine| machine.cluster.uid = Default::default());
    held.insert(Digest([7; 32]), forged);

    let comparison = compare(&simulation.world, simulation.now, &held);
    assert_eq!(comparison.claims, []);
    assert_eq!(comparison.frozen, Default::default());
}

#[test]
fn settings_with_which_an_api_server_runs_but_never_serves_are_taken_back() {
    let simulation = &mut demo();
    let replica = |it: &Simulation| {
        it.store
            .objects
            .machines
            .values()
            .find(|it| it.spec.pool.is_none())
            .unwrap()
            .clone()
    };
    let report = MachineReport {
        unhealthy: Some("no answer".into()),
        ..Default::default()
    };
    let mut cluster = users::cluster("stable", "sandbox-api");
    cluster["controlPlane"]["apiServer"] = json!({"extraArgs": {"event-ttl": "1h"}});
    apply(simulation, Kind::Cluster, "demo", cluster);
    while replica(simulation).spec.revision == 1 {
        simulation.step(false);
    }
    simulation
        .hosts
        .ailing
        .insert(replica(simulation).id(), report);
    simulation.settle();
    simulation.now += jiff::SignedDuration::from_secs(200);
    simulation.settle();
    assert!(codes(simulation, Kind::Cluster, "demo").contains(&"SettingsReverted".into()));
    assert!(replica(simulation).spec.api_server.is_plain());
}
