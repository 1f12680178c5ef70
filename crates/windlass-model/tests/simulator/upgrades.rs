//! Upgrades, and all that holds or reverts one.

use std::collections::BTreeSet;

use jiff::SignedDuration;
use serde_json::{Value, json};
use windlass_api::forecast::Verb;
use windlass_api::objects::{COMPATIBLE, Role, UpgradeStage};
use windlass_api::protocol::{AddonReport, Disk};
use windlass_api::{Code, Kind, MachineId, Meta, RETRY, Subject, Version};
use windlass_explain::preflight;

use crate::policies::tune;
use crate::scenarios::{codes, demo, root_cause};
use crate::seeds::for_each_seed;
use crate::simulation::Simulation;
use crate::users::{self, apply, id_of, set, subject};

fn three_replicas(seed: u64) -> Simulation {
    let mut simulation = Simulation::new(seed);
    simulation.hosts_fail = false;
    simulation.apply_cluster(users::replicated(
        users::cluster("stable", "sandbox-api"),
        3,
    ));
    simulation.apply_pool(users::pool("demo", 3));
    assert_eq!(root_cause(&mut simulation, Kind::Cluster, "demo"), None);
    simulation.hosts.events.clear();
    simulation
}

fn edit(simulation: &mut Simulation, field: &str, value: Value) {
    set(simulation, &subject(Kind::Cluster, "demo"), field, value);
}

fn go_to(simulation: &mut Simulation, release: &str) -> Option<Code> {
    edit(simulation, "release", release.into());
    simulation.settle();
    codes(simulation, Kind::Cluster, "demo").into_iter().next()
}

/// The names of the Releases that the Machines of one role really run.
fn running(simulation: &Simulation, role: Role) -> Vec<String> {
    let (objects, releases) = (&simulation.store.objects, &simulation.hosts.releases);
    let machines = objects
        .machines
        .values()
        .filter(|machine| machine.spec.role == role);
    let release = |machine| {
        objects
            .releases
            .with_uid(releases[&machine])
            .unwrap()
            .name()
            .to_string()
    };
    BTreeSet::from_iter(machines.map(|machine| release(machine.id())))
        .into_iter()
        .collect()
}

#[test]
fn upgrade_walks_each_minor_in_order_and_one_at_a_time_whenever_the_hub_crashes() {
    for_each_seed(|seed| {
        let simulation = &mut three_replicas(seed);
        edit(simulation, "release", "after".into());
        for _ in 0..250 {
            simulation.random_fault_or_progress();
            let mut resting = 0;
            for (id, machine) in simulation.hosts.machines() {
                resting += u32::from(
                    machine
                        .replica_duty()
                        .is_some_and(|duty| duty.is_resting(*id)),
                );
            }
            assert!(resting <= 1, "two replicas rest at once");
            let nodes = simulation.inside().nodes.values();
            assert!(nodes.filter(|is_drained| **is_drained).count() <= 1);
        }
        assert_eq!(root_cause(simulation, Kind::Cluster, "demo"), None);
        let is_replica = |uid| {
            simulation
                .cluster()
                .members()
                .iter()
                .any(|member| member.machine.uid == uid)
        };
        let restarts = simulation
            .hosts
            .events
            .iter()
            .filter(|event| event.action == Verb::Restart);
        let order = Vec::from_iter(restarts.map(|event| {
            (
                is_replica(event.machine),
                event.detail.rsplit(' ').next().unwrap(),
            )
        }));
        let expected = [
            (true, "v1.35.0"),
            (false, "v1.35.0"),
            (true, "v1.36.0"),
            (false, "v1.36.0"),
        ];
        assert_eq!(order, expected.map(|step| [step; 3]).concat());
        assert!(
            simulation
                .cluster()
                .status
                .as_ref()
                .unwrap()
                .snapshot
                .is_some()
        );
    });
}

#[test]
fn preflight_names_everything_at_once_touches_nothing_and_honours_each_waiver() {
    let simulation = &mut three_replicas(0);
    apply(
        simulation,
        Kind::Addon,
        "probe",
        json!({"cluster": "demo", "manifests": "a"}),
    );
    simulation.settle();
    let worker = simulation.first_worker().id();
    let harmed = simulation.inside();
    if let Some(AddonReport::Applied(_, troubles)) = harmed.user_addons.values_mut().next() {
        troubles.push("pod probe has not started".into());
    }
    harmed.guarded = [(worker, vec!["pod db cannot be evicted".into()])].into();
    harmed.survey.unavailable_apis.push("apiservice a".into());
    harmed.survey.unserved_webhooks.push("webhook b".into());
    harmed.survey.expiring_apis = [
        ("c".into(), Version(1, 35, 0)),
        ("d".into(), Version(1, 36, 0)),
    ]
    .into();
    simulation.hosts.all.values_mut().next().unwrap().low_disk = Some(Disk {
        folder: "/".into(),
        free: 1 << 30,
        size: 1 << 40,
    });
    let holds = [
        Code::DiskLow,
        Code::ApiServiceUnavailable,
        Code::WebhookUnserved,
        Code::DrainBlocked,
        Code::RemovedApiInUse,
        Code::AddonUnhealthy,
    ];

    for waived in 0..holds.len() {
        let waivers = holds.iter().enumerate().map(
            |(at, code)| json!({"check": code, "release": if at < waived { "next" } else { "after" }}),
        );
        edit(simulation, "waivers", waivers.collect());
        go_to(simulation, "next");
        let (findings, is_complete) =
            preflight(&simulation.world, simulation.now, simulation.cluster());
        assert!(
            is_complete
                && findings
                    .iter()
                    .map(|finding| &finding.code)
                    .eq(&holds[waived..]),
            "{findings:#?}"
        );
        assert_eq!(
            codes(simulation, Kind::Cluster, "demo")[..holds.len() - waived],
            holds[waived..]
        );
        assert!(
            findings
                .iter()
                .all(|finding| finding.code != Code::RemovedApiInUse
                    || finding.evidence == ["c is removed in v1.35.0"])
        );
        assert_eq!(
            (&simulation.hosts.events, simulation.cluster().upgrade()),
            (&Vec::new(), None)
        );
    }
    simulation.inside().guarded.clear();
    apply(
        simulation,
        Kind::Addon,
        "probe",
        json!({"cluster": "demo", "manifests": "mended"}),
    );
    assert_eq!(root_cause(simulation, Kind::Cluster, "demo"), None);
    assert_eq!(running(simulation, Role::Worker), ["next"]);
}

#[test]
fn first_replica_that_does_not_come_up_goes_back_and_is_tried_again_only_when_asked() {
    for simulation in [&mut three_replicas(0), &mut demo()] {
        assert_eq!(go_to(simulation, "broken").unwrap(), Code::UpgradeReverted);
        let failure = &simulation.cluster().upgrade_failure().unwrap().finding;
        assert!(
            failure.cause.contains("kube-apiserver exited") && failure.evidence == ["bad setting"],
            "{failure:?}"
        );
        assert_eq!(
            (
                running(simulation, Role::ControlPlane),
                simulation.hosts.events.len()
            ),
            (vec!["stable".into()], 2)
        );

        simulation.hosts.stops_api.clear();
        assert_eq!(
            root_cause(simulation, Kind::Cluster, "demo").unwrap(),
            Code::UpgradeReverted
        );
        let mut retried = simulation.cluster().clone();
        retried.metadata.annotations = Some([(RETRY.into(), "1".into())].into());
        simulation.store.commit(retried.into());
        assert_eq!(root_cause(simulation, Kind::Cluster, "demo"), None);
        assert_eq!(running(simulation, Role::Worker), ["broken"]);
    }
}

#[test]
fn replica_that_does_not_come_up_goes_back_as_soon_although_it_is_being_deleted() {
    let simulation = &mut demo();
    edit(simulation, "release", "broken".into());
    while simulation
        .cluster()
        .upgrade()
        .is_none_or(|upgrade| upgrade.replicas.is_empty())
    {
        simulation.step(false);
    }
    let replica = simulation.cluster().members()[0].machine.subject();
    users::delete(simulation, &replica);
    simulation.steps(5);
    assert!(
        codes(simulation, Kind::Machine, replica.key.name.as_str())
            .contains(&Code::ComponentFailing)
    );
    simulation.settle();
    assert!(codes(simulation, Kind::Cluster, "demo").contains(&Code::UpgradeReverted));
    assert_eq!(running(simulation, Role::ControlPlane), ["stable"]);
}

#[test]
fn upgrade_that_is_called_off_at_any_step_goes_back_whole_or_on_whole() {
    let mut outcomes = BTreeSet::new();
    for steps in 0..30 {
        let simulation = &mut three_replicas(0);
        edit(simulation, "release", "next".into());
        simulation.steps(steps);
        let outcome = go_to(simulation, "stable");
        let has_served = simulation
            .hosts
            .served
            .values()
            .any(|(_, version)| version.1 == 35);
        assert_eq!(
            outcome,
            has_served.then_some(Code::DowngradeRefused),
            "after {steps} steps"
        );
        assert_eq!(
            running(simulation, Role::ControlPlane),
            [if has_served { "next" } else { "stable" }]
        );
        outcomes.insert(has_served);
    }
    assert_eq!(outcomes.len(), 2);
}

#[test]
fn release_that_fails_after_one_replica_has_served_is_replaced_by_another_of_its_minor() {
    let simulation = &mut three_replicas(0);
    apply(
        simulation,
        Kind::Release,
        "mended",
        users::release_of("v1.35.1"),
    );
    edit(simulation, "release", "next".into());
    while !simulation
        .cluster()
        .upgrade()
        .is_some_and(|upgrade| upgrade.has_served)
    {
        simulation.step(false);
    }
    simulation
        .hosts
        .stops_api
        .insert(id_of(simulation, Kind::Release, "next"));
    assert_eq!(go_to(simulation, "next").unwrap(), Code::Upgrading);
    assert_eq!(
        simulation.cluster().upgrade().unwrap().stage,
        UpgradeStage::Replicas
    );
    assert_eq!(go_to(simulation, "mended"), None);
    assert_eq!(running(simulation, Role::ControlPlane), ["mended"]);
}

#[test]
fn replicas_that_fail_alike_do_not_wait_for_each_other_to_be_mended() {
    let simulation = &mut three_replicas(0);
    apply(
        simulation,
        Kind::Release,
        "mended",
        users::release_of("v1.35.1"),
    );
    edit(simulation, "release", "next".into());
    while simulation
        .cluster()
        .upgrade()
        .is_none_or(|upgrade| upgrade.replicas.len() < 2)
    {
        simulation.step(false);
        simulation.now += SignedDuration::from_secs(1);
    }
    simulation
        .hosts
        .stops_api
        .insert(id_of(simulation, Kind::Release, "next"));
    assert_eq!(go_to(simulation, "mended"), None);
    assert_eq!(running(simulation, Role::ControlPlane), ["mended"]);
}

#[test]
fn control_plane_that_has_failed_as_a_whole_is_mended_although_a_replica_is_being_deleted() {
    let mut without_a_spare_host = Simulation::new(0);
    users::join_several(&mut without_a_spare_host, 3);
    let spec = users::joined(users::replicated(
        users::cluster("stable", "sandbox-api"),
        3,
    ));
    without_a_spare_host.apply_cluster(spec);
    without_a_spare_host.apply_pool(users::pool("demo", 1));
    without_a_spare_host.settle();
    for mut simulation in [demo(), three_replicas(0), without_a_spare_host] {
        let simulation = &mut simulation;
        apply(
            simulation,
            Kind::Release,
            "mended",
            users::release_of("v1.35.1"),
        );
        until_first_turn(simulation, true);
        simulation.inside().addons =
            [("coredns".parse().unwrap(), vec!["it crashes".into()])].into();
        simulation.settle();
        simulation
            .hosts
            .stops_api
            .insert(id_of(simulation, Kind::Release, "next"));
        simulation.inside().addons.clear();
        let replica = simulation.cluster().members()[0].machine.subject();
        users::delete(simulation, &replica);
        simulation.settle();
        assert_eq!(go_to(simulation, "mended"), None);
        assert_eq!(running(simulation, Role::ControlPlane), ["mended"]);
    }
}

#[test]
fn failed_replica_is_mended_although_the_only_one_that_serves_is_being_deleted() {
    let simulation = &mut three_replicas(0);
    apply(
        simulation,
        Kind::Release,
        "mended",
        users::release_of("v1.35.1"),
    );
    let first = until_first_turn(simulation, true);
    while !simulation
        .cluster()
        .upgrade()
        .is_some_and(|upgrade| upgrade.has_served)
    {
        simulation.step(false);
    }
    simulation
        .hosts
        .stops_api
        .insert(id_of(simulation, Kind::Release, "next"));
    simulation.apply_cluster(users::cluster("next", "sandbox-api"));
    let others = simulation
        .cluster()
        .members()
        .iter()
        .filter(|member| member.machine.uid != first);
    for replica in &Vec::from_iter(others.map(|replica| replica.machine.subject())) {
        users::delete(simulation, replica);
    }
    simulation.settle();
    assert_eq!(go_to(simulation, "mended"), None);
    assert_eq!(simulation.cluster().members().len(), 1);
}

#[test]
fn node_that_does_not_come_up_on_a_release_goes_back_and_no_other_is_tried() {
    let simulation = &mut three_replicas(0);
    simulation
        .hosts
        .stops_workers
        .insert(id_of(simulation, Kind::Release, "next"));
    go_to(simulation, "after");
    assert!(codes(simulation, Kind::Cluster, "demo").contains(&Code::RolloutStopped));
    assert_eq!(
        [Role::ControlPlane, Role::Worker].map(|role| running(simulation, role)),
        [["next"], ["stable"]]
    );
    assert_eq!(
        simulation
            .hosts
            .events
            .iter()
            .filter(|event| event.action == Verb::Drain)
            .count(),
        1
    );
    set(
        simulation,
        &subject(Kind::NodePool, "workers"),
        "replicas",
        4.into(),
    );
    simulation.settle();
    assert_eq!(running(simulation, Role::Worker), ["stable"]);
}

#[test]
fn pool_stays_on_its_own_release_while_the_skew_policy_allows() {
    let (simulation, pool) = (&mut demo(), subject(Kind::NodePool, "workers"));
    set(simulation, &pool, "release", "stable".into());
    for minor in [37, 38] {
        apply(
            simulation,
            Kind::Release,
            &format!("r{minor}"),
            users::release_of(&format!("v1.{minor}.0")),
        );
    }
    assert_eq!(go_to(simulation, "r38").unwrap(), Code::VersionSkew);
    assert_eq!(running(simulation, Role::ControlPlane), ["stable"]);
    assert_eq!(go_to(simulation, "r37"), None);
    set(simulation, &pool, "replicas", 3.into());
    simulation.settle();
    assert_eq!(
        [Role::ControlPlane, Role::Worker].map(|role| running(simulation, role)),
        [["r37"], ["stable"]]
    );

    set(simulation, &pool, "release", "r38".into());
    assert_eq!(
        root_cause(simulation, Kind::NodePool, "workers").unwrap(),
        Code::VersionSkew
    );
    set(simulation, &pool, "release", Value::Null);
    users::delete(simulation, &subject(Kind::Release, "stable"));
    assert_eq!(root_cause(simulation, Kind::Cluster, "demo"), None);
    assert_eq!(running(simulation, Role::Worker), ["r37"]);
    assert!(
        simulation
            .store
            .objects
            .get(&subject(Kind::Release, "stable"))
            .is_none()
    );
}

#[test]
fn upgrade_that_cannot_be_made_says_why_and_touches_nothing() {
    let simulation = &mut demo();
    let with_etcd = |kubernetes, etcd| {
        let mut release = users::release_of(kubernetes);
        release["artifacts"][0]["downloads"][0]["conda"] = format!("etcd-{etcd}-0.conda").into();
        release
    };
    for (name, spec) in [
        ("old", users::release_of("v1.30.0")),
        ("far", users::release_of("v1.40.0")),
        ("two", users::release_of("v2.0.0")),
    ] {
        apply(simulation, Kind::Release, name, spec);
    }
    apply(
        simulation,
        Kind::Release,
        "low",
        with_etcd("v1.37.0", "3.4.16"),
    );
    apply(
        simulation,
        Kind::Release,
        "high",
        with_etcd("v1.38.0", "3.6.5"),
    );
    let refusals = [
        ("old", Code::DowngradeRefused),
        ("far", Code::UpgradePathMissing),
        ("two", Code::ReleaseIncompatible),
        ("high", Code::VersionSkew),
        ("late", Code::ReleaseMissing),
    ];
    for (release, code) in refusals {
        assert_eq!(go_to(simulation, release).unwrap(), code);
    }
    let compatible = |name| {
        simulation
            .store
            .objects
            .get(&subject(Kind::Release, name))?
            .health()?
            .condition(COMPATIBLE)
            .cloned()
    };
    assert_eq!(
        ["old", "far"].map(|name| compatible(name).unwrap().reason),
        ["ReleaseIncompatible", "Compatible"]
    );

    edit(simulation, "maintenance", json!({"paused": true}));
    assert_eq!(go_to(simulation, "next").unwrap(), Code::RolloutPaused);
    edit(
        simulation,
        "maintenance",
        json!({"window": {"start": "22:00", "end": "23:00"}}),
    );
    assert_eq!(go_to(simulation, "next").unwrap(), Code::OutsideWindow);
    edit(simulation, "maintenance", Value::Null);
    simulation
        .hosts
        .all
        .values_mut()
        .next()
        .unwrap()
        .inventory
        .protocol -= 1;
    go_to(simulation, "next");
    assert!(
        crate::scenarios::codes(simulation, Kind::Cluster, "demo").contains(&Code::AgentTooOld)
    );
    assert_eq!(simulation.hosts.events, []);
}

/// Takes steps until the first replica has been told to hand over, or with `is_started`, to start the new release.
fn until_first_turn(simulation: &mut Simulation, is_started: bool) -> MachineId {
    edit(simulation, "release", "next".into());
    loop {
        simulation.step(false);
        let upgrade = simulation
            .cluster()
            .upgrade()
            .filter(|upgrade| upgrade.replicas.is_empty() != is_started);
        if let Some(turn) = upgrade.and_then(|upgrade| upgrade.turn.as_ref()) {
            return turn.machine.uid;
        }
    }
}

#[test]
fn replica_that_dies_while_it_hands_over_is_named_as_dead() {
    let simulation = &mut three_replicas(0);
    let replica = until_first_turn(simulation, false);
    let host = simulation
        .store
        .objects
        .hosts
        .values()
        .find(|host| host.spec.bindings[0].machine.uid == replica)
        .unwrap()
        .subject();
    set(simulation, &host, "poweredOff", true.into());
    simulation.power_off(id_of(simulation, Kind::Host, host.key.name.as_str()));
    simulation.settle();
    assert!(codes(simulation, Kind::Cluster, "demo").contains(&Code::ReplicaDead));
}

#[test]
fn no_healthy_member_leaves_while_another_is_being_upgraded() {
    let simulation = &mut three_replicas(0);
    let upgrading = until_first_turn(simulation, true);
    let other = simulation
        .cluster()
        .members()
        .iter()
        .find(|member| member.machine.uid != upgrading)
        .unwrap()
        .machine
        .clone();
    users::delete(simulation, &other.subject());
    simulation.steps(60);
    assert_eq!(simulation.inside().members.len(), 4);
    assert_eq!(root_cause(simulation, Kind::Cluster, "demo"), None);
    assert_eq!(
        (
            simulation.inside().members.len(),
            running(simulation, Role::ControlPlane)
        ),
        (3, vec!["next".into()])
    );
}

#[test]
fn pools_wait_for_addons_whatever_the_spec_says_and_skip_a_release_that_is_replaced() {
    let simulation = &mut three_replicas(0);
    apply(
        simulation,
        Kind::Release,
        "mended",
        users::release_of("v1.35.1"),
    );
    until_first_turn(simulation, true);
    simulation.inside().addons = [("coredns".parse().unwrap(), vec!["it crashes".into()])].into();
    for release in ["next", "stable", "slip", "after"] {
        go_to(simulation, release);
        assert_eq!(running(simulation, Role::Worker), ["stable"]);
    }
    go_to(simulation, "mended");
    simulation.inside().addons.clear();
    assert_eq!(root_cause(simulation, Kind::Cluster, "demo"), None);
    assert_eq!(
        simulation
            .hosts
            .events
            .iter()
            .filter(|event| event.action == Verb::Drain)
            .count(),
        3
    );
}

#[test]
fn pool_whose_policies_disagree_holds_the_upgrade() {
    let simulation = &mut demo();
    for pods in [64, 99] {
        apply(
            simulation,
            Kind::NodePolicy,
            &format!("p{pods}"),
            json!({"pool": "workers", "kubelet": {"maxPods": pods}}),
        );
    }
    assert_eq!(go_to(simulation, "next").unwrap(), Code::NodesNotReady);
}

/// A cluster on `next`, whose pool has stayed on `stable`. `patch` comes after `next`.
fn with_pool_behind() -> (Simulation, Subject) {
    let (mut simulation, pool) = (demo(), subject(Kind::NodePool, "workers"));
    apply(
        &mut simulation,
        Kind::Release,
        "patch",
        users::release_of("v1.35.1"),
    );
    set(&mut simulation, &pool, "release", "stable".into());
    assert_eq!(go_to(&mut simulation, "next"), None);
    (simulation, pool)
}

#[test]
fn nodes_that_have_yet_to_start_do_not_wait_for_the_upgrade_that_waits_for_them() {
    let (simulation, pool) = &mut with_pool_behind();
    tune(simulation, "any", json!({"kubelet": {"maxPods": 64}}));
    set(simulation, pool, "replicas", 0.into());
    simulation.settle();
    set(simulation, pool, "replicas", 2.into());
    while !simulation
        .machines()
        .any(|machine| machine.spec.pool.is_some() && machine.spec.host.is_some())
    {
        simulation.step(false);
    }
    set(simulation, pool, "release", Value::Null);
    assert_eq!(go_to(simulation, "patch"), None);
}

#[test]
fn new_node_that_cannot_take_its_pools_old_tuning_does_not_hold_the_upgrade_that_the_pool_waits_for()
 {
    let (simulation, pool) = &mut with_pool_behind();
    set(simulation, pool, "replicas", 0.into());
    simulation.settle();
    users::join(simulation);
    set(simulation, pool, "hosts", json!({"selector": {}}));
    set(simulation, pool, "replicas", 1.into());
    tune(simulation, "any", json!({"kernelArgs": ["isolcpus=1"]}));
    assert_eq!(root_cause(simulation, Kind::Cluster, "demo"), None);

    simulation.inside().addons = [("coredns".parse().unwrap(), vec!["it crashes".into()])].into();
    set(simulation, pool, "release", Value::Null);
    assert!(go_to(simulation, "patch").is_some());
    tune(simulation, "any", json!({"kubelet": {"maxPods": 64}}));
    set(simulation, pool, "hosts", json!({"sandbox": {}}));
    set(simulation, pool, "replicas", 2.into());
    simulation.settle();
    simulation.inside().addons.clear();
    assert_eq!(root_cause(simulation, Kind::Cluster, "demo"), None);
    assert_eq!(running(simulation, Role::Worker), ["patch"]);
}

#[test]
fn worker_whose_release_went_as_it_was_made_is_made_again_and_one_that_runs_is_kept() {
    let (simulation, release) = (&mut demo(), subject(Kind::Release, "own"));
    apply(simulation, Kind::Release, "own", users::release());
    let mut pool = users::pool("demo", 1);
    pool["release"] = "own".into();
    apply(simulation, Kind::NodePool, "pinned", pool);
    let pinned = |simulation: &Simulation| {
        simulation
            .machines()
            .find(|machine| machine.spec.release.name.as_str() == "own")
            .map(Meta::id)
    };
    while pinned(simulation).is_none() {
        simulation.step(false);
    }
    users::force_delete(simulation, &release);
    assert_eq!(
        root_cause(simulation, Kind::NodePool, "pinned").unwrap(),
        Code::ReleaseMissing
    );
    assert_eq!(pinned(simulation), None);

    apply(simulation, Kind::Release, "own", users::release());
    assert_eq!(root_cause(simulation, Kind::NodePool, "pinned"), None);
    let runs = pinned(simulation);
    users::force_delete(simulation, &release);
    simulation.settle();
    assert_eq!(pinned(simulation), runs);
}

#[test]
fn corrected_policy_frees_an_upgrade_although_its_pool_waits_for_that_upgrade() {
    let (simulation, pool) = &mut with_pool_behind();
    tune(
        simulation,
        "pods",
        json!({"kubelet": {"maxPods": users::FATAL_MAX_PODS}}),
    );
    simulation.settle();
    set(simulation, pool, "release", Value::Null);
    assert_eq!(go_to(simulation, "patch").unwrap(), Code::NodesNotReady);
    tune(simulation, "pods", json!({"kubelet": {"maxPods": 64}}));
    assert_eq!(root_cause(simulation, Kind::Cluster, "demo"), None);
}

#[test]
fn pool_that_is_behind_is_drained_once_for_two_releases_of_one_minor() {
    let (simulation, pool) = &mut with_pool_behind();
    set(simulation, pool, "release", Value::Null);
    assert_eq!(go_to(simulation, "patch"), None);
    assert_eq!(
        simulation
            .hosts
            .events
            .iter()
            .filter(|event| event.action == Verb::Drain)
            .count(),
        2
    );
}
