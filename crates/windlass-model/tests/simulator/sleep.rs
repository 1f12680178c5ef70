//! Clusters that sleep, and what wakes them.

use jiff::SignedDuration;
use serde_json::json;
use windlass_api::objects::Judged;
use windlass_api::{Code, Kind, Memory, Meta};

use crate::convergence::{check_converged, check_nothing_is_left};
use crate::scenarios::{demo, root_cause};
use crate::simulation::Simulation;
use crate::users;

fn set(simulation: &mut Simulation, field: &str, value: serde_json::Value) {
    let cluster = simulation.cluster().subject();
    users::set(simulation, &cluster, field, value);
}

fn hosts_that_are_on(simulation: &Simulation) -> usize {
    simulation
        .hosts
        .all
        .values()
        .filter(|host| host.is_on)
        .count()
}

fn put_to_sleep(mut simulation: Simulation) -> Simulation {
    set(&mut simulation, "sleep", json!({"afterSeconds": 60}));
    simulation.inside().is_idle = true;
    simulation.settle();
    assert!(simulation.cluster().is_asleep());
    assert_eq!(hosts_that_are_on(&simulation), 1);
    simulation
}

fn pass_hours(simulation: &mut Simulation, hours: i64) {
    for _ in 0..hours {
        simulation.now += SignedDuration::from_hours(1);
        simulation.settle();
    }
}

#[test]
fn sandboxes_and_vms_stay_off_for_days_under_new_hubs_and_are_the_same_afterwards() {
    let mut on_vms = demo();
    users::delete(&mut on_vms, &users::subject(Kind::NodePool, "workers"));
    on_vms.settle();
    on_vms.apply_pool(users::on_vsphere(users::pool("demo", 2), 2));
    on_vms.settle();
    for simulation in &mut [demo(), on_vms].map(put_to_sleep) {
        let machines = Vec::from_iter(simulation.machines().map(Meta::id));
        let since = simulation.cluster().nap().unwrap().since;
        for _ in 0..3 {
            simulation.restart_hub();
            pass_hours(simulation, 24);
        }
        assert_eq!(simulation.cluster().nap().unwrap().since, since);
        let backups = simulation.store.objects.backups.values();
        assert_eq!(
            backups
                .filter(|it| it.file().unwrap().taken > since)
                .count(),
            1
        );

        simulation.inside().is_called = true;
        simulation.settle();
        check_converged(simulation);
        assert_eq!(hosts_that_are_on(simulation), 3);
        assert_eq!(
            Vec::from_iter(simulation.machines().map(Meta::id)),
            machines
        );
    }
}

#[test]
fn request_is_for_one_sleep_and_waits_for_a_cluster_that_is_not_ready() {
    let simulation = &mut demo();
    simulation.apply_pool(users::joined(users::pool("demo", 3)));
    set(simulation, "sleep", json!({"requested": simulation.now}));
    simulation.settle();
    let notices = &simulation.cluster().health().unwrap().notices;
    assert_eq!(notices.last().unwrap().code, Code::SleepHeld);
    users::join(simulation);
    simulation.settle();
    assert!(simulation.cluster().is_asleep());
    simulation.inside().is_called = true;
    simulation.settle();
    assert!(simulation.cluster().is_at_rest() && !simulation.cluster().is_asleep());
}

#[test]
fn each_edit_is_carried_out_and_the_cluster_then_sleeps_again() {
    let simulation = &mut put_to_sleep(demo());
    let edits: [fn(&mut Simulation); 5] = [
        |it| it.apply_pool(users::pool("demo", 3)),
        |it| {
            users::apply(
                it,
                Kind::NodePolicy,
                "pods",
                json!({"pool": "workers", "kubelet": {"maxPods": 50}}),
            )
        },
        |it| {
            users::apply(
                it,
                Kind::Addon,
                "own",
                json!({"cluster": "demo", "manifests": "a"}),
            )
        },
        |it| {
            users::apply(
                it,
                Kind::Addon,
                "all",
                json!({"clusterSelector": {}, "manifests": "a"}),
            )
        },
        |it| set(it, "release", "next".into()),
    ];
    for edit in edits {
        let before = simulation.cluster().nap().unwrap().since;
        pass_hours(simulation, 1);
        edit(simulation);
        simulation.settle();
        pass_hours(simulation, 1);
        assert!(simulation.cluster().nap().unwrap().since > before);
    }
    assert_eq!(root_cause(simulation, Kind::Addon, "all"), None);
    assert_eq!(simulation.inside().user_addons.len(), 2);
    simulation.inside().is_called = true;
    simulation.settle();
    check_converged(simulation);
}

#[test]
fn new_patch_wakes_a_cluster_that_follows_its_minor_version_only_in_the_window() {
    let mut simulation = demo();
    users::apply(
        &mut simulation,
        Kind::Release,
        "v1.34.4",
        users::release_of("v1.34.4"),
    );
    set(&mut simulation, "release", "v1.34".into());
    simulation.settle();
    let in_hours = |hours| {
        (simulation.now + SignedDuration::from_hours(hours))
            .strftime("%H:00")
            .to_string()
    };
    let window = json!({"window": {"start": in_hours(5), "end": in_hours(7)}});
    set(&mut simulation, "maintenance", window);
    let simulation = &mut put_to_sleep(simulation);
    for (name, version) in [
        ("v1.34.10", "v1.34.10"),
        ("v1.34.9", "v1.34.9"),
        ("v1.34.11-mine", "v1.34.11"),
        ("v1.35.1", "v1.35.1"),
    ] {
        users::apply(simulation, Kind::Release, name, users::release_of(version));
    }
    let releases = |simulation: &Simulation| {
        Vec::from_iter(
            simulation
                .machines()
                .map(|it| it.spec.release.name.to_string()),
        )
    };
    let since = simulation.cluster().nap().unwrap().since;
    pass_hours(simulation, 3);
    assert_eq!(simulation.cluster().nap().unwrap().since, since);
    assert_eq!(releases(simulation), ["v1.34.4"; 3]);
    pass_hours(simulation, 3);
    assert_eq!(releases(simulation), ["v1.34.10"; 3]);
    assert!(simulation.cluster().is_asleep());
}

#[test]
fn patch_that_fails_is_not_tried_again_but_the_next_one_is() {
    let simulation = &mut demo();
    set(simulation, "release", "v1.34".into());
    let mut runs_after = |version: &str, is_broken: bool| {
        users::apply(
            simulation,
            Kind::Release,
            version,
            users::release_of(version),
        );
        let id: windlass_api::ReleaseId = users::id_of(simulation, Kind::Release, version);
        simulation.hosts.stops_api.extend(is_broken.then_some(id));
        pass_hours(simulation, 2);
        let runs = simulation.cluster().release().unwrap().name.to_string();
        (runs, root_cause(simulation, Kind::Cluster, "demo"))
    };
    assert_eq!(runs_after("v1.34.4", false), ("v1.34.4".into(), None));
    assert_eq!(
        runs_after("v1.34.5", true),
        ("v1.34.4".into(), Some(Code::UpgradeReverted))
    );
    assert_eq!(runs_after("v1.34.6", false), ("v1.34.6".into(), None));
}

#[test]
fn cluster_that_could_not_be_woken_is_not_ready_and_one_that_sleeps_can_be_deleted() {
    let simulation = &mut put_to_sleep(demo());
    let replica = simulation
        .machines()
        .find(|it| it.spec.pool.is_none())
        .unwrap();
    let host = users::subject(Kind::Host, replica.name().as_str());
    users::set(simulation, &host, "poweredOff", true.into());
    assert_eq!(
        root_cause(simulation, Kind::Cluster, "demo"),
        Some(Code::HostPoweredOff)
    );
    users::delete_everything(simulation);
    simulation.settle();
    simulation.now += SignedDuration::from_hours(7 * 24 + 1);
    simulation.settle();
    check_nothing_is_left(simulation);
}

#[test]
fn hub_wakes_a_cluster_for_an_edit_only_once_there_is_memory() {
    let simulation = &mut put_to_sleep(demo());
    simulation.inside().is_idle = false;
    simulation.world.machine_size.1 = Memory(1200 << 20);
    set(simulation, "deletionProtection", true.into());
    let cause = root_cause(simulation, Kind::Cluster, "demo");
    assert_eq!(cause, Some(Code::MemoryShort));
    assert_eq!(hosts_that_are_on(simulation), 1);
    simulation.world.machine_size.1 = Memory(2 << 30);
    simulation.restart_hub();
    simulation.settle();
    assert_eq!(hosts_that_are_on(simulation), 3);
}

#[test]
fn reason_of_the_ready_condition_tells_of_a_sleep_and_of_all_of_a_wake() {
    let simulation = &mut put_to_sleep(demo());
    let mut reasons = Vec::new();
    simulation.inside().is_called = true;
    for _ in 0..60 {
        let health = simulation.cluster().health().unwrap();
        reasons.push(health.conditions[0].reason.clone());
        simulation.step(false);
    }
    reasons.dedup();
    assert_eq!(reasons, ["Asleep", "Waking", "Ready"]);
}
