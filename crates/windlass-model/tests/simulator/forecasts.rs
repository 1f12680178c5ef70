//! `plan` against what then happens.

use std::collections::{BTreeMap, BTreeSet};

use rand::RngExt;
use rand::seq::IndexedRandom;
use serde_json::{Value, json};
use windlass_api::forecast::{Forecast, Verb};
use windlass_api::objects::{Cluster, Judged, Object};
use windlass_api::protocol::AddonReport;
use windlass_api::{Code, Kind, MachineId, Meta};
use windlass_model::forecast;

use crate::scenarios::demo;
use crate::seeds::for_each_seed;
use crate::simulation::Simulation;
use crate::users::{self, apply, set, subject};

type Edit = (Kind, &'static str, Value);

fn foresee(simulation: &Simulation, edits: &[Edit]) -> Forecast {
    let objects: Vec<_> = edits
        .iter()
        .map(|(kind, name, spec)| users::object(simulation, *kind, name, spec.clone()))
        .collect();
    forecast(&simulation.world, simulation.now, &objects, || false)
}

/// One edit of a cluster with a pool of sandboxes and one of joined hosts.
fn random_edit(simulation: &mut Simulation) -> Edit {
    let mut cluster = json!(simulation.cluster().spec);
    let random = &mut simulation.random;
    let (pool, is_metal) = *[("sand", false), ("metal", true)].choose(random).unwrap();
    match random.random_range(0..7) {
        0 => (
            Kind::Cluster,
            "demo",
            users::replicated(cluster, *[1, 3].choose(random).unwrap()),
        ),
        6 => {
            cluster["release"] = if cluster["release"] == "stable" && random.random() {
                "next"
            } else {
                "after"
            }
            .into();
            (Kind::Cluster, "demo", cluster)
        }
        1 => {
            let mut spec = users::pool("demo", random.random_range(1..4));
            spec["maxUnavailable"] = random.random_range(1..3).into();
            (
                Kind::NodePool,
                pool,
                if is_metal { users::joined(spec) } else { spec },
            )
        }
        _ => (
            Kind::NodePolicy,
            pool,
            users::random_policy(random, pool, is_metal),
        ),
    }
}

fn names(simulation: &Simulation) -> BTreeMap<MachineId, String> {
    simulation
        .machines()
        .map(|machine| (machine.id(), machine.subject().to_string()))
        .collect()
}

fn check_budgets(simulation: &Simulation) {
    let objects = &simulation.store.objects;
    for pool in objects.pools.values() {
        let kept = objects
            .machines
            .values()
            .filter(|machine| machine.spec.owner().uid == pool.uid() && !machine.is_deleting());
        let drained = kept.filter(|machine| {
            simulation
                .hosts
                .clusters
                .values()
                .any(|inside| inside.nodes.get(&machine.id()) == Some(&true))
        });
        assert!(
            drained.count() <= pool.spec.max_unavailable as usize,
            "more nodes are drained than the budget allows"
        );
    }
}

/// What happens has stale reads, late writes and crashes of the hub, and the forecast has none.
#[test]
fn disruptions_that_plan_predicts_are_those_that_then_happen() {
    for_each_seed(|seed| {
        let simulation = &mut Simulation::new(seed);
        simulation.hosts_fail = false;
        users::join_several(simulation, 3);
        simulation.apply_cluster(users::cluster("stable", "sandbox-api"));
        apply(simulation, Kind::NodePool, "sand", users::pool("demo", 2));
        apply(
            simulation,
            Kind::NodePool,
            "metal",
            users::joined(users::pool("demo", 2)),
        );
        for _ in 0..3 {
            simulation.settle();
            simulation.hosts.events.clear();
            let (edit, mut known) = (random_edit(simulation), names(simulation));
            let before = known.clone();
            let foreseen = foresee(simulation, std::slice::from_ref(&edit));
            assert!(
                foreseen.complete && foreseen.findings.is_empty(),
                "{foreseen:#?}"
            );

            apply(simulation, edit.0, edit.1, edit.2);
            for _ in 0..60 {
                simulation.random_fault_or_progress();
                check_budgets(simulation);
                known.extend(names(simulation));
            }
            simulation.settle();
            let left = names(simulation);
            known.extend(left.clone());
            // A late write can make a spare Machine, which is deleted again before it has any work.
            let gone = before
                .iter()
                .filter(|(uid, _)| !left.contains_key(uid))
                .map(|(_, name)| (name.clone(), Verb::Delete));
            let events = simulation
                .hosts
                .events
                .iter()
                .map(|event| (known[&event.machine].clone(), event.action));
            // The sort is stable, so each Machine's own steps stay in their order.
            let by_machine = |steps: Vec<(String, Verb)>| {
                let mut steps: Vec<_> = steps
                    .into_iter()
                    .filter(|(_, action)| action.disrupts())
                    .collect();
                steps.sort_by_key(|(subject, _)| subject.clone());
                steps
            };
            let predicted = foreseen
                .steps
                .into_iter()
                .map(|step| (step.subject, step.action))
                .collect();
            assert_eq!(
                by_machine(predicted),
                by_machine(events.chain(gone).collect())
            );
        }
    });
}

#[test]
fn plan_of_what_a_change_reaches_is_that_of_the_whole_fleet() {
    let simulation = &mut Simulation::new(0);
    // A cluster with a notice is always planned.
    simulation.hosts.squatted.clear();
    let cluster = |release| {
        let mut spec = users::joined(users::cluster(release, "sandbox-api"));
        spec["backup"] = json!({"enabled": false});
        spec
    };
    users::join_several(simulation, 5);
    // The last cluster waits for a host.
    for name in ["demo", "other", "late"] {
        apply(simulation, Kind::Cluster, name, cluster("stable"));
        simulation.settle();
    }
    for name in ["demo", "other", "late"] {
        let pool = users::joined(users::pool(name, 1));
        apply(simulation, Kind::NodePool, name, pool);
        simulation.settle();
    }
    let objects = &simulation.world.objects;
    let is_quiet =
        |cluster: &&Cluster| cluster.is_at_rest() && cluster.health().unwrap().notices.is_empty();
    assert_eq!(objects.clusters.values().filter(is_quiet).count(), 2);
    let edited = |kind, name, spec| users::object(simulation, kind, name, spec);
    let pin = json!({"pool": "other", "kubelet": {"cpuManagerPolicy": "static"}});
    let mut changes = vec![
        edited(
            Kind::NodePool,
            "demo",
            users::joined(users::pool("demo", 0)),
        ),
        edited(Kind::NodePolicy, "pin", pin),
        edited(Kind::Cluster, "other", cluster("next")),
    ];
    for mut object in objects.all() {
        if let Object::Host(host) = &object {
            let mut drained = host.clone();
            drained.spec.drain = true;
            changes.push(Object::Host(drained));
        }
        object.metadata_mut().deletion_timestamp = object.metadata().creation_timestamp.clone();
        changes.push(object);
    }
    let stable = objects.get(&subject(Kind::Release, "stable")).unwrap();
    // A new Machine has another UID in each run.
    let outline = |changes: &[Object]| {
        let foreseen = forecast(&simulation.world, simulation.now, changes, || false);
        let steps = foreseen.steps.into_iter();
        let steps = steps.map(|step| (step.subject, step.action, step.under_way));
        (BTreeSet::from_iter(steps), foreseen.findings.len())
    };
    for change in changes {
        // Any Release reaches every cluster, even one that stays as it is.
        let whole = outline(&[stable.clone(), change.clone()]);
        assert_eq!(outline(std::slice::from_ref(&change)), whole, "{change:?}");
    }
}

#[test]
fn plan_of_a_deletion_names_all_that_goes_with_it_and_deletes_nothing() {
    let simulation = demo();
    let mut cluster = simulation.cluster().clone();
    cluster.metadata.deletion_timestamp = cluster.metadata.creation_timestamp.clone();
    let foreseen = forecast(&simulation.world, simulation.now, &[cluster.into()], || {
        false
    });
    let deleted = foreseen
        .steps
        .iter()
        .filter(|step| step.action == Verb::Delete);
    let machines = simulation
        .machines()
        .map(|machine| machine.subject().to_string());
    assert_eq!(
        BTreeSet::from_iter(deleted.map(|step| step.subject.clone())),
        machines
            .chain(["cluster/demo".into(), "nodepool/workers".into()])
            .collect()
    );
}

#[test]
fn plan_of_revoking_a_replicas_host_needs_the_mark_that_the_store_does() {
    let simulation = &mut Simulation::new(0);
    users::join_several(simulation, 3);
    let cluster = users::replicated(users::cluster("stable", "sandbox-api"), 3);
    simulation.apply_cluster(users::joined(cluster));
    simulation.settle();
    let mut host = simulation
        .world
        .objects
        .hosts
        .values()
        .next()
        .unwrap()
        .clone();
    assert!(!host.spec.bindings.is_empty());
    host.metadata.deletion_timestamp = host.metadata.creation_timestamp.clone();
    let is_deleted = |host: &windlass_api::objects::Host| {
        let foreseen = forecast(
            &simulation.world,
            simulation.now,
            &[host.clone().into()],
            || false,
        );
        foreseen
            .steps
            .iter()
            .any(|step| step.action == Verb::Delete)
    };
    assert!(!is_deleted(&host));
    host.metadata.annotations = Some([(windlass_api::ABANDON.into(), "true".into())].into());
    assert!(is_deleted(&host));
}

#[test]
fn plan_sees_a_change_of_labels_alone() {
    let simulation = demo();
    let steps = |labels| {
        let mut cluster = simulation.cluster().clone();
        cluster.metadata.labels = labels;
        let foreseen = forecast(&simulation.world, simulation.now, &[cluster.into()], || {
            false
        });
        Vec::from_iter(foreseen.steps.iter().map(|step| step.action))
    };
    assert_eq!(steps(None), []);
    assert_eq!(
        steps(Some([("site".into(), "harbour".into())].into())),
        [Verb::Change]
    );
}

#[test]
fn plan_names_the_window_and_the_budget_that_would_hold_it_up() {
    let simulation = &mut demo();
    set(
        simulation,
        &subject(Kind::Cluster, "demo"),
        "maintenance",
        json!({"window": {"start": "22:00", "end": "02:00"}}),
    );
    let last = simulation
        .machines()
        .max_by_key(|machine| machine.spec.ordinal)
        .unwrap()
        .id();
    simulation.inside().guarded = [(last, vec!["pod default/db is guarded".into()])].into();
    simulation.settle();
    let pin = json!({"pool": "workers", "kubelet": {"cpuManagerPolicy": "static"}});
    let foreseen = foresee(simulation, &[(Kind::NodePolicy, "pin", pin)]);
    let actions: Vec<_> = foreseen.steps.iter().map(|step| step.action).collect();
    assert_eq!(
        actions[..4],
        [Verb::Create, Verb::Wait, Verb::Drain, Verb::Restart]
    );
    assert!(
        foreseen
            .findings
            .iter()
            .any(|finding| finding.evidence == ["pod default/db is guarded"]),
        "{foreseen:#?}"
    );
}

#[test]
fn plan_takes_an_addon_whose_pods_start_for_broken_only_once_it_is_overdue() {
    for is_built_in in [true, false] {
        let simulation = &mut demo();
        let addon = json!({"cluster": "demo", "manifests": "a"});
        apply(simulation, Kind::Addon, "probe", addon);
        simulation.settle();
        let (inside, starting) = (simulation.inside(), vec!["1 of 2 pods ready".into()]);
        match inside.user_addons.values_mut().next() {
            Some(AddonReport::Applied(_, troubles)) if !is_built_in => *troubles = starting,
            _ => inside.addons = [("coredns".parse().unwrap(), starting)].into(),
        }
        let would_wait = |simulation: &mut Simulation| {
            simulation.settle();
            let pin = json!({"pool": "workers", "kubelet": {"maxPods": 50}});
            let findings = foresee(simulation, &[(Kind::NodePolicy, "pin", pin)]).findings;
            findings.iter().any(|it| it.code == Code::AddonUnhealthy)
        };
        assert!(!would_wait(simulation));
        simulation.now += Code::AddonUnhealthy.deadline();
        assert!(would_wait(simulation));
    }
}
