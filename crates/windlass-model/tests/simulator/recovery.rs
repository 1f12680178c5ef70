//! Restoring a cluster, and restoring the hub.

use std::collections::BTreeMap;

use serde_json::json;
use windlass_api::objects::{Fault, FaultKind, Judged, Object};
use windlass_api::protocol::{Assignment, MachineReport};
use windlass_api::{Code, Digest, FROZEN, Kind, Meta};
use windlass_model::key_of;
use windlass_plan::recovery::compare;
use windlass_plan::{Action, plan};

use crate::scenarios::{break_down, codes, demo, is_harmless, root_cause};
use crate::simulation::Simulation;
use crate::users::{self, apply, subject};

/// What each host runs, by its agent's key.
fn held(simulation: &Simulation) -> BTreeMap<Digest, Assignment> {
    let mut held = BTreeMap::<_, Assignment>::new();
    for (id, host) in &simulation.hosts.all {
        held.entry(key_of(*id)).or_default().machines = host.machines.clone();
    }
    held
}

#[test]
fn restore_waits_for_its_snapshot_and_runs_once() {
    let simulation = &mut demo();
    let replica = |simulation: &Simulation| simulation.cluster().members()[0].machine.uid;
    let first = replica(simulation);
    users::order_restore(simulation, "demo", false);
    simulation.settle();
    let order = simulation.store.objects.subjects(Kind::Restore).remove(0);
    let is_done =
        |simulation: &Simulation| simulation.store.objects.get(&order).unwrap().is_ready();
    assert!(!is_done(simulation) && simulation.cluster().last_restore().is_none());
    assert_eq!(replica(simulation), first);

    simulation.world.snapshots.insert(users::SNAPSHOT.sha256);
    assert_eq!(root_cause(simulation, Kind::Cluster, "demo"), None);
    let second = replica(simulation);
    assert!(is_done(simulation) && second != first);

    simulation.now += jiff::SignedDuration::from_hours(1);
    simulation.restart_hub();
    assert_eq!(root_cause(simulation, Kind::Cluster, "demo"), None);
    assert_eq!(replica(simulation), second);
}

#[test]
fn three_lost_replicas_are_restored_wherever_the_hub_is_killed() {
    for seed in 0..10 {
        let simulation = &mut Simulation::new(seed);
        let lost = users::join_several(simulation, 3);
        simulation.apply_cluster(users::joined(users::replicated(
            users::cluster("stable", "sandbox-api"),
            3,
        )));
        simulation.apply_pool(users::pool("demo", 2));
        simulation.settle();
        let workers = |simulation: &Simulation| Vec::from_iter(simulation.workers().map(Meta::id));
        let before = workers(simulation);
        break_down(simulation, &lost);
        users::join_several(simulation, 3);

        users::restore(simulation, "demo", false);
        assert_eq!(
            root_cause(simulation, Kind::Cluster, "demo").unwrap(),
            Code::HostCannotBeWiped
        );
        users::restore(simulation, "demo", true);
        for step in 0..60 {
            simulation.step(step % 5 == seed % 5);
            // Each new hub finds them silent in time.
            for host in &lost {
                simulation.power_off(*host);
            }
        }
        assert_eq!(
            (
                root_cause(simulation, Kind::Cluster, "demo"),
                workers(simulation)
            ),
            (None, before)
        );
        assert_eq!(simulation.inside().members.len(), 3);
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
                .flat_map(|finding| &finding.evidence)
                .any(|line| line.contains(words)),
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
        for claim in comparison.claims {
            world.objects.insert(Object::from(claim));
        }
        for mut machine in world.objects.machines.clone().values().cloned() {
            let since = simulation.now;
            machine.status.as_mut().unwrap().fault = Some(Fault {
                kind: FaultKind::Dead,
                since,
            });
            world.objects.insert(machine.into());
        }
        let plan = plan(&world, simulation.now);
        assert!(
            plan.assignments
                .values()
                .all(|host| host.machines.is_empty() && host.wipes.is_empty())
        );
        let says_frozen = |(_, action): &&(_, Action)| match action {
            Action::Write(_, Object::Machine(machine)) => {
                assert_eq!(
                    machine.status.as_ref().unwrap().fault,
                    None,
                    "its clock runs on"
                );
                machine.health().unwrap().waiting(Code::Frozen).is_some()
            }
            _ => false,
        };
        assert_eq!(plan.actions.iter().filter(says_frozen).count(), 3);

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
    let mut held = held(simulation);
    let mut forged = held.values().next().unwrap().clone();
    for machine in forged.machines.values_mut() {
        machine.cluster.uid = Default::default();
    }
    held.insert(Digest([7; 32]), forged);

    let comparison = compare(&simulation.world, simulation.now, &held);
    assert_eq!(comparison.claims, []);
    assert_eq!(comparison.frozen, Default::default());
}

#[test]
fn settings_with_which_an_api_server_runs_but_never_serves_are_taken_back() {
    let simulation = &mut demo();
    let replica = |simulation: &Simulation| {
        let mut machines = simulation.machines();
        machines
            .find(|machine| machine.spec.pool.is_none())
            .unwrap()
            .clone()
    };
    let report = MachineReport {
        unhealthy: Some("no answer".into()),
        ..Default::default()
    };
    let mut cluster = users::cluster("stable", "sandbox-api");
    cluster["controlPlane"]["apiServer"] = json!({"extraArgs": {"event-ttl": "1h"}});
    simulation.apply_cluster(cluster);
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
    assert!(codes(simulation, Kind::Cluster, "demo").contains(&Code::SettingsReverted));
    assert!(replica(simulation).spec.api_server.is_plain());
}
