//! ClusterTemplates: spares, and changes that go in waves.

use serde_json::{Value, json};
use windlass_api::objects::{Cluster, FollowingStage, Judged};
use windlass_api::{Code, FROZEN, Kind, MachineId, Meta};

use crate::convergence::check_converged;
use crate::scenarios::root_cause;
use crate::simulation::Simulation;
use crate::users;

pub fn template(spares: u32) -> Value {
    json!({
        "spares": spares,
        "cluster": users::cluster("stable", "sandbox-api"),
        "pools": {"workers": {"replicas": 2, "hosts": {"sandbox": {}}}},
        "policies": {"pods": {"pool": "workers", "kubelet": {"maxPods": 64}}},
        "addons": {"web": {"manifests": "{apiVersion: v1, kind: ConfigMap, metadata: {name: web}}"}},
    })
}

fn with_template(spec: Value) -> Simulation {
    let mut simulation = Simulation::new(0);
    change(&mut simulation, spec);
    assert_eq!(
        root_cause(&mut simulation, Kind::ClusterTemplate, "t"),
        None
    );
    simulation
}

fn change(simulation: &mut Simulation, spec: Value) {
    users::apply(simulation, Kind::ClusterTemplate, "t", spec);
}

fn create(simulation: &mut Simulation, name: &str) {
    users::apply(simulation, Kind::Cluster, name, json!({"template": "t"}));
}

fn cluster<'s>(simulation: &'s Simulation, name: &str) -> &'s Cluster {
    &simulation.store.objects.clusters[&users::subject(Kind::Cluster, name).key]
}

fn machines_of(simulation: &Simulation, cluster: &Cluster) -> Vec<MachineId> {
    let own = simulation
        .machines()
        .filter(|it| it.spec.cluster == cluster.reference());
    own.map(Meta::id).collect()
}

fn spares(simulation: &Simulation) -> Vec<&Cluster> {
    let all = simulation.store.objects.clusters.values();
    all.filter(|it| it.spec.spare_of.is_some()).collect()
}

#[test]
fn cluster_takes_a_spare_without_a_restart_wherever_the_hub_dies_and_another_is_made() {
    for crash_at in 0..14 {
        let simulation = &mut with_template(template(1));
        let machines = machines_of(simulation, simulation.cluster());
        let endpoint = simulation.cluster().endpoint().cloned();
        simulation.hosts.events.clear();
        create(simulation, "a");
        for step in 0..14 {
            simulation.step(step == crash_at);
        }
        simulation.settle();
        check_converged(simulation);
        let taker = cluster(simulation, "a");
        // A new hub knows of no spare that is ready until its hosts have called.
        if crash_at < 3 && taker.spare().is_none() {
            continue;
        }
        assert_eq!(machines_of(simulation, taker), machines);
        assert_eq!(taker.endpoint(), endpoint.as_ref());
        let events = simulation.hosts.events.iter();
        assert_eq!(
            events.filter(|it| machines.contains(&it.machine)).count(),
            0
        );
        assert_eq!(spares(simulation).len(), 1);
        assert_eq!(simulation.store.keys.len(), 2);
    }
}

#[test]
fn only_one_of_two_gets_the_spare_and_one_with_other_settings_does_not() {
    let simulation = &mut with_template(template(1));
    let own = json!({"template": "t", "podCidrs": ["10.50.0.0/16"]});
    users::apply(simulation, Kind::Cluster, "a", own);
    let own = json!({"template": "t", "sleep": {"afterSeconds": 5}});
    users::apply(simulation, Kind::Cluster, "b", own);
    create(simulation, "c");
    simulation.settle();
    check_converged(simulation);
    let have_spares = ["a", "b", "c"].map(|name| cluster(simulation, name).spare().is_some());
    assert_eq!(have_spares, [false, true, false]);
    assert_eq!(
        cluster(simulation, "a").spec.pod_cidrs.to_string(),
        "10.50.0.0/16"
    );
    assert!(cluster(simulation, "b").backup_plan().enabled);
}

#[test]
fn spare_that_someone_has_touched_is_never_handed_out() {
    let edits: [fn(&mut Simulation, &str); 3] = [
        |it, spare| {
            users::apply(
                it,
                Kind::Addon,
                "own",
                json!({"cluster": spare, "manifests": "a"}),
            )
        },
        |it, spare| users::apply(it, Kind::NodePool, "own", users::pool(spare, 1)),
        |it, spare| {
            users::set(
                it,
                &users::subject(Kind::NodePool, &format!("{spare}-workers")),
                "replicas",
                3.into(),
            )
        },
    ];
    for edit in edits {
        let simulation = &mut with_template(template(1));
        let spare = simulation.cluster().reference();
        edit(simulation, spare.name.as_str());
        create(simulation, "a");
        simulation.settle();
        assert_eq!(cluster(simulation, "a").spare(), None);
        assert!(
            simulation
                .store
                .objects
                .clusters
                .with_uid(spare.uid)
                .is_none()
        );
    }
}

#[test]
fn spare_that_a_restored_hub_has_frozen_is_neither_handed_out_nor_deleted() {
    let simulation = &mut with_template(template(1));
    let spare = simulation.cluster().reference();
    for annotations in [Some([(FROZEN.into(), "true".into())].into()), None] {
        let mut edited = simulation.store.objects.get(&spare.subject()).unwrap();
        edited.metadata_mut().annotations = annotations;
        simulation.store.commit(edited);
        simulation.settle();
    }
    create(simulation, "a");
    simulation.settle();
    check_converged(simulation);
    assert_ne!(cluster(simulation, "a").first_id(), spare.uid);
    let kept = cluster(simulation, spare.name.as_str());
    assert_eq!((kept.id(), &kept.spec.spare_of), (spare.uid, &None));
}

#[test]
fn cluster_that_has_left_gets_nothing_from_the_next_template_of_that_name() {
    let mut bare = template(0);
    bare["addons"] = json!({});
    let simulation = &mut with_template(bare);
    create(simulation, "a");
    simulation.settle();
    users::set(
        simulation,
        &users::subject(Kind::Cluster, "a"),
        "template",
        Value::Null,
    );
    users::delete(simulation, &users::subject(Kind::ClusterTemplate, "t"));
    simulation.settle();
    assert!(simulation.store.objects.templates.is_empty());
    change(simulation, template(0));
    simulation.settle();
    let addons = simulation.store.objects.addons.values();
    assert_eq!(Vec::from_iter(addons.map(|it| it.reached().len())), [0]);
}

#[test]
fn cluster_that_is_deleted_at_any_step_of_its_making_leaves_no_pool_or_policy() {
    for steps in 0..12 {
        let simulation = &mut with_template(template(0));
        create(simulation, "a");
        simulation.steps(steps);
        users::delete(simulation, &users::subject(Kind::Cluster, "a"));
        simulation.settle();
        let objects = &simulation.store.objects;
        assert_eq!((objects.pools.len(), objects.policies.len()), (0, 0));
    }
}

const NAMES: [&str; 5] = ["a", "b", "c", "d", "e"];

fn fleet() -> Simulation {
    let mut simulation = with_template(template(0));
    for name in NAMES {
        create(&mut simulation, name);
    }
    simulation.settle();
    simulation
}

#[test]
fn change_goes_to_one_cluster_and_then_to_three_and_leaves_what_users_have_set() {
    let simulation = &mut fleet();
    users::set(
        simulation,
        &users::subject(Kind::NodePool, "a-workers"),
        "replicas",
        1.into(),
    );
    simulation.settle();
    let mut spec = template(0);
    spec["pools"]["workers"]["replicas"] = 3.into();
    spec["policies"] = json!({});
    spec["cluster"]["release"] = "next".into();
    change(simulation, spec);
    let mut waves = Vec::new();
    for _ in 0..900 {
        simulation.now += jiff::SignedDuration::from_secs(1);
        simulation.step(false);
        let is_in_turn = |name: &&str| {
            cluster(simulation, name).following().unwrap().stage != FollowingStage::Done
        };
        waves.push(NAMES.into_iter().filter(is_in_turn).collect::<String>());
    }
    waves.dedup_by(|next, wave| next.chars().all(|name| wave.contains(name)));
    assert_eq!(waves, ["", "a", "bcd", "e"]);
    check_converged(simulation);
    let objects = &simulation.store.objects;
    assert_eq!(
        Vec::from_iter(objects.pools.values().map(|it| it.spec.replicas)),
        [1, 3, 3, 3, 3]
    );
    assert!(objects.policies.is_empty());
}

#[test]
fn edit_of_a_cluster_in_its_turn_is_no_failure_of_the_change() {
    let simulation = &mut fleet();
    let mut spec = template(0);
    spec["pools"]["workers"]["replicas"] = 3.into();
    change(simulation, spec);
    simulation.steps(30);
    let first = cluster(simulation, "a");
    assert_eq!(first.following().unwrap().stage, FollowingStage::Trying);
    users::set(simulation, &first.subject(), "release", "next".into());
    for _ in 0..10 {
        simulation.step(false);
        let template = simulation.store.objects.templates.values().next().unwrap();
        let health = template.health().unwrap();
        assert_eq!(health.waiting(Code::TemplateStopped), None);
    }
}

#[test]
fn change_that_fails_stops_at_the_first_cluster_and_a_correction_goes_there_first() {
    let simulation = &mut fleet();
    let mut spec = template(0);
    spec["policies"]["pods"]["kubelet"]["maxPods"] = users::FATAL_MAX_PODS.into();
    change(simulation, spec);
    for _ in 0..3 {
        simulation.settle();
        simulation.now += jiff::SignedDuration::from_hours(1);
    }
    let template_status = simulation.store.objects.templates.values().next().unwrap();
    assert!(
        template_status
            .health()
            .unwrap()
            .waiting(Code::TemplateStopped)
            .is_some()
    );
    let policies = simulation.store.objects.policies.values();
    assert_eq!(
        policies.filter(|it| users::is_fatal(&it.tuning())).count(),
        1
    );

    change(simulation, template(0));
    simulation.settle();
    check_converged(simulation);
    assert_eq!(root_cause(simulation, Kind::ClusterTemplate, "t"), None);
}

#[test]
fn template_outlasts_its_clusters_and_takes_its_spares_with_it() {
    let simulation = &mut Simulation::new(0);
    create(simulation, "a");
    assert_eq!(
        root_cause(simulation, Kind::Cluster, "a"),
        Some(Code::TemplateMissing)
    );
    change(simulation, template(2));
    assert_eq!(root_cause(simulation, Kind::Cluster, "a"), None);
    users::delete(simulation, &users::subject(Kind::ClusterTemplate, "t"));
    assert_eq!(
        root_cause(simulation, Kind::ClusterTemplate, "t"),
        Some(Code::StillInUse)
    );
    assert_eq!(
        (
            spares(simulation).len(),
            simulation.store.objects.addons.len()
        ),
        (0, 1)
    );
    users::delete(simulation, &users::subject(Kind::Cluster, "a"));
    simulation.settle();
    let objects = &simulation.store.objects;
    assert!(objects.templates.is_empty() && objects.addons.is_empty() && objects.hosts.is_empty());
}
