//! No single mistake costs a cluster.

use jiff::SignedDuration;
use serde_json::json;
use windlass_api::objects::{Backup, Machine, Occasion, Role};
use windlass_api::{Code, Kind, MachineId, Meta};

use crate::mistakes::{delete_joined_host, edit_wrongly, garble};
use crate::scenarios::{break_down, codes, demo, on_metal, root_cause};
use crate::simulation::Simulation;
use crate::users::{self, apply, set, subject};

fn machines(simulation: &Simulation, role: Role) -> Vec<Machine> {
    simulation
        .machines()
        .filter(|machine| machine.spec.role == role)
        .cloned()
        .collect()
}

fn backups(simulation: &Simulation) -> Vec<Backup> {
    simulation
        .store
        .objects
        .backups
        .values()
        .filter(|backup| backup.file().is_some())
        .cloned()
        .collect()
}

fn pass_hours(simulation: &mut Simulation, hours: i64) {
    simulation.now += SignedDuration::from_hours(hours);
    simulation.settle();
}

fn drained(simulation: &Simulation) -> Vec<MachineId> {
    let drains = simulation
        .hosts
        .events
        .iter()
        .filter(|event| event.action == windlass_api::forecast::Verb::Drain);
    drains.map(|event| event.machine).collect()
}

fn pin_cpus(simulation: &mut Simulation) {
    apply(
        simulation,
        Kind::NodePolicy,
        "pin",
        json!({"pool": "workers", "kubelet": {"cpuManagerPolicy": "static"}}),
    );
}

#[test]
fn cluster_and_pool_heal_as_before_while_an_edit_is_refused_or_unreadable() {
    for spoil in [edit_wrongly, garble] {
        let simulation = &mut demo();
        spoil(simulation, &subject(Kind::Cluster, "demo"));
        spoil(simulation, &subject(Kind::NodePool, "workers"));
        let lost =
            [Role::ControlPlane, Role::Worker].map(|role| machines(simulation, role).remove(0));
        for machine in &lost {
            users::delete(simulation, &machine.subject());
        }
        simulation.settle();
        assert_eq!(
            codes(simulation, Kind::Cluster, "demo"),
            [
                Code::InvalidSpec,
                Code::DependencyNotReady,
                Code::InvalidSpec
            ]
        );
        let all = [Role::ControlPlane, Role::Worker].map(|role| machines(simulation, role));
        assert_eq!((all[0].len(), all[1].len()), (1, 2));
        assert!(
            all.concat()
                .iter()
                .all(|machine| lost.iter().all(|lost| lost.id() != machine.id()))
        );
    }
}

#[test]
fn unreadable_machine_holds_up_no_other_cluster() {
    let simulation = &mut demo();
    let worker = machines(simulation, Role::Worker).remove(0);
    garble(simulation, &worker.subject());
    apply(
        simulation,
        Kind::Cluster,
        "other",
        users::cluster("stable", "sandbox-api"),
    );
    apply(
        simulation,
        Kind::NodePool,
        "others",
        users::pool("other", 1),
    );
    assert_eq!(root_cause(simulation, Kind::Cluster, "other"), None);
    users::delete(simulation, &subject(Kind::Cluster, "other"));
    simulation.settle();
    assert_eq!(
        (
            simulation.store.objects.clusters.len(),
            simulation.hosts.all.len()
        ),
        (1, 3)
    );
}

#[test]
fn only_copy_cannot_be_deleted_while_it_is_down() {
    let (mut simulation, workers) = on_metal(2);
    let host = *simulation
        .hosts
        .all
        .keys()
        .find(|host| !workers.contains(host))
        .unwrap();
    break_down(&mut simulation, &[host]);
    let replica = machines(&simulation, Role::ControlPlane).remove(0);
    users::delete(&mut simulation, &replica.subject());
    let place = simulation
        .store
        .objects
        .hosts
        .with_uid(host)
        .unwrap()
        .subject();
    delete_joined_host(&mut simulation, &place);
    simulation.broken.clear();
    assert_eq!(root_cause(&mut simulation, Kind::Cluster, "demo"), None);
    assert_eq!(
        machines(&simulation, Role::ControlPlane)[0].id(),
        replica.id()
    );
}

#[test]
fn limits_reach_one_replica_at_a_time() {
    let simulation = &mut demo();
    let mut spec = users::replicated(users::cluster("stable", "sandbox-api"), 3);
    simulation.apply_cluster(spec.clone());
    simulation.settle();
    spec["controlPlane"]["limits"] = json!({"memory": "8Gi"});
    simulation.apply_cluster(spec);
    let mut counts = Vec::from_iter((0..60).map(|_| {
        simulation.step(false);
        simulation.now += SignedDuration::from_secs(1);
        let limits = simulation
            .hosts
            .machines()
            .filter_map(|(_, machine)| machine.replica_duty())
            .map(|duty| json!(duty.limits));
        limits.filter(|limits| limits["memory"] == "8Gi").count()
    }));
    counts.dedup();
    assert_eq!(counts, [0, 1, 2, 3]);
}

#[test]
fn backups_are_made_unasked_stay_few_and_go_a_week_after_their_cluster() {
    let simulation = &mut demo();
    assert_eq!(backups(simulation).len(), 1);
    for _ in 0..60 {
        pass_hours(simulation, 1);
    }
    assert_eq!(backups(simulation).len(), 7);
    users::delete(simulation, &subject(Kind::Cluster, "demo"));
    simulation.settle();
    pass_hours(simulation, 7 * 24 - 1);
    assert_eq!(backups(simulation).len(), 7);
    pass_hours(simulation, 2);
    assert_eq!(backups(simulation).len(), 0);
}

#[test]
fn upgrade_and_restore_each_begin_with_a_backup_unless_backups_are_off() {
    for enabled in [true, false] {
        let simulation = &mut demo();
        let cluster = subject(Kind::Cluster, "demo");
        set(simulation, &cluster, "backup", json!({"enabled": enabled}));
        set(simulation, &cluster, "release", "next".into());
        simulation.settle();
        users::restore(simulation, "demo", false);
        assert_eq!(root_cause(simulation, Kind::Cluster, "demo"), None);
        for occasion in [Occasion::Upgrade, Occasion::Restore] {
            assert_eq!(
                backups(simulation)
                    .iter()
                    .any(|backup| backup.spec.before == Some(occasion)),
                enabled
            );
        }
    }
}

#[test]
fn canary_that_starts_no_pod_stops_an_upgrade_before_another_node_is_drained() {
    let simulation = &mut demo();
    let next = users::id_of(simulation, Kind::Release, "next");
    simulation.hosts.stops_pods.insert(next);
    set(
        simulation,
        &subject(Kind::Cluster, "demo"),
        "release",
        "next".into(),
    );
    simulation.settle();
    assert!(codes(simulation, Kind::Cluster, "demo").contains(&Code::RolloutStopped));
    assert_eq!(drained(simulation).len(), 1);
}

#[test]
fn node_that_is_cordoned_by_hand_counts_against_the_budget() {
    let simulation = &mut demo();
    let cordoned = machines(simulation, Role::Worker)[1].id();
    simulation.inside().cordoned = [cordoned].into();
    simulation.settle();
    pin_cpus(simulation);
    simulation.settle();
    assert!(
        drained(simulation)
            .iter()
            .all(|machine| *machine == cordoned)
    );
    assert!(codes(simulation, Kind::NodePool, "workers").contains(&Code::BudgetSpent));
    simulation.inside().cordoned.clear();
    assert_eq!(root_cause(simulation, Kind::Cluster, "demo"), None);
}

#[test]
fn pool_with_a_surge_never_has_fewer_open_nodes_than_it_asks_for() {
    let simulation = &mut demo();
    let workers = |simulation: &Simulation| Vec::from_iter(simulation.workers().map(Meta::id));
    let before = workers(simulation);
    set(
        simulation,
        &subject(Kind::NodePool, "workers"),
        "maxSurge",
        1.into(),
    );
    pin_cpus(simulation);
    for _ in 0..200 {
        simulation.step(false);
        simulation.now += SignedDuration::from_secs(1);
        let nodes = &simulation.inside().nodes;
        assert!(nodes.values().filter(|is_drained| !**is_drained).count() >= 2);
    }
    assert_eq!(
        (
            root_cause(simulation, Kind::Cluster, "demo"),
            workers(simulation)
        ),
        (None, before)
    );
    assert!(drained(simulation).len() >= 2);
}

#[test]
fn backups_in_a_place_of_the_users_outlive_their_schedule() {
    for later in [json!({"enabled": false}), json!({"keep": 1})] {
        let (simulation, cluster) = (&mut demo(), subject(Kind::Cluster, "demo"));
        set(
            simulation,
            &cluster,
            "backup",
            json!({"to": "/shelf", "everySeconds": 3600, "keep": 90}),
        );
        for _ in 0..10 {
            pass_hours(simulation, 1);
        }
        set(simulation, &cluster, "backup", later);
        for _ in 0..3 {
            pass_hours(simulation, 12);
        }
        assert_eq!(
            backups(simulation)
                .iter()
                .filter(|backup| !backup.is_on_the_hub())
                .count(),
            10
        );
    }
}

#[test]
fn restore_destroys_nothing_while_the_backup_of_the_present_data_is_unfinished() {
    let (mut simulation, workers) = on_metal(2);
    let simulation = &mut simulation;
    let mut hosts = simulation.hosts.all.keys();
    let host = *hosts.find(|host| !workers.contains(host)).unwrap();
    users::restore(simulation, "demo", false);
    while simulation
        .store
        .objects
        .backups
        .values()
        .all(|backup| backup.spec.before.is_none())
    {
        simulation.step(false);
    }
    break_down(simulation, &[host]);
    pass_hours(simulation, 1);
    assert!(!machines(simulation, Role::ControlPlane)[0].is_deleting());
    simulation.broken.clear();
    assert_eq!(root_cause(simulation, Kind::Cluster, "demo"), None);
    assert!(
        backups(simulation)
            .iter()
            .any(|backup| backup.spec.before == Some(Occasion::Restore))
    );
}
