//! Rotations of keys, alone and among other changes.

use jiff::SignedDuration;
use rand::RngExt;
use rand::seq::IndexedRandom;
use serde_json::{Value, json};
use windlass_api::objects::{Judged, KeyGeneration, KeyRole, KeySet, Role, RotationStage};
use windlass_api::protocol::{KeyringReport, Leftovers};
use windlass_api::{Code, Kind, Meta};

use crate::convergence::{check_converged, check_nothing_is_left, findings};
use crate::scenarios::demo;
use crate::seeds::for_each_seed;
use crate::simulation::Simulation;
use crate::users;

fn set(simulation: &mut Simulation, field: &str, value: Value) {
    let cluster = simulation.cluster().subject();
    users::set(simulation, &cluster, field, value);
}

fn rotate(simulation: &mut Simulation, keys: &[&str]) {
    simulation.now += SignedDuration::from_secs(1);
    let asked = json!({"requested": simulation.now, "keys": keys});
    set(simulation, "rotation", asked);
}

fn confirm(simulation: &mut Simulation) {
    let requested = simulation.cluster().rotation().unwrap().requested;
    let mut asked = json!(simulation.cluster().spec)["rotation"].take();
    asked["confirmed"] = json!(requested);
    set(simulation, "rotation", asked);
    simulation.settle();
}

fn stage(simulation: &Simulation) -> Option<RotationStage> {
    Some(simulation.cluster().rotation()?.stage)
}

fn alone(set: u32) -> KeyGeneration {
    let (set, role) = (KeySet(set), KeyRole::Alone);
    KeyGeneration { set, role }
}

fn stored_sets(simulation: &Simulation) -> Vec<u32> {
    simulation.store.keys.keys().map(|(_, set)| set.0).collect()
}

/// How often the replicas and the workers have been restarted, since this was last asked.
fn restarts(simulation: &mut Simulation) -> [usize; 2] {
    let events = std::mem::take(&mut simulation.hosts.events);
    ["its control plane", "kubelet"].map(|what| {
        events
            .iter()
            .filter(|it| it.detail.starts_with(what))
            .count()
    })
}

fn notices(simulation: &Simulation) -> Vec<Code> {
    let notices = &simulation.cluster().health().unwrap().notices;
    notices.iter().map(|notice| notice.code).collect()
}

fn keyring(simulation: &Simulation, due_in_days: i64, can_bridge: bool) -> KeyringReport {
    let due = simulation.now + SignedDuration::from_hours(24 * due_in_days);
    KeyringReport {
        due,
        expires: due + SignedDuration::from_hours(24 * 365),
        can_bridge,
        has_own_encryption: false,
    }
}

fn in_use() -> Option<Result<Leftovers, String>> {
    let users = vec!["pods: default/web".into()];
    Some(Ok(Leftovers {
        users,
        has_old_dns: false,
    }))
}

/// In every state: each Machine that is on trusts what any replica signs, and the other way round; and the store has the
/// keys of every replica. It is for rotations that replace the CAs.
fn check_all_work_together(simulation: &Simulation) {
    let signs = |it: KeyGeneration| {
        if it.role == KeyRole::Trusted {
            it.set.previous()
        } else {
            it.set
        }
    };
    let trusts = |it: KeyGeneration, set| it.set == set || it.old_set() == Some(set);
    let cluster = simulation.cluster();
    let is_member = |id| cluster.members().iter().any(|it| it.machine.uid == id);
    let wanted = simulation
        .machines()
        .filter(|it| !it.is_deleting() && (it.spec.role == Role::Worker || is_member(it.id())));
    let held = Vec::from_iter(
        wanted.filter_map(|it| Some((it.spec.role, *simulation.hosts.keys.get(&it.id())?))),
    );
    for (_, replica) in held.iter().filter(|(role, _)| *role == Role::ControlPlane) {
        for (_, other) in &held {
            assert!(
                trusts(*replica, signs(*other)) && trusts(*other, signs(*replica)),
                "{held:?}"
            );
        }
        assert!(stored_sets(simulation).contains(&signs(*replica).0));
    }
    let turns = cluster.rotation().into_iter().flat_map(|it| &it.turns);
    let replicas = turns.filter(|id| is_member(**id)).count();
    let upgrades = cluster
        .upgrade()
        .iter()
        .filter(|it| it.turn.is_some())
        .count();
    assert!(replicas <= 1 && upgrades <= 1);
}

#[test]
fn each_kind_of_key_restarts_only_what_has_it() {
    let simulation = &mut demo();
    restarts(simulation);
    for (keys, expected, set) in [
        (&[][..], [3, 6], 1),
        (&["ca"], [3, 6], 2),
        (&["service-account-key"], [3, 2], 3),
        (&["encryption-key"], [3, 0], 4),
    ] {
        rotate(simulation, keys);
        simulation.settle();
        check_converged(simulation);
        assert_eq!(
            (restarts(simulation), stored_sets(simulation)),
            (expected, vec![set])
        );
        let status = simulation.cluster().keys();
        assert_eq!(
            (status.replicas, status.oldest_authority),
            (alone(set), KeySet(set.min(2)))
        );
    }
}

#[test]
fn old_keys_stay_while_they_are_used_until_a_user_agrees() {
    let simulation = &mut demo();
    simulation.inside().leftovers = in_use();
    rotate(simulation, &[]);
    simulation.settle();
    simulation.restart_hub();
    simulation.now += SignedDuration::from_hours(24);
    simulation.settle();
    assert_eq!(stage(simulation), Some(RotationStage::Checking));
    assert!(simulation.cluster().is_ready());
    assert!(notices(simulation).contains(&Code::OldKeysInUse));
    assert_eq!(stored_sets(simulation), [0, 1]);
    confirm(simulation);
    assert_eq!(
        (stage(simulation), stored_sets(simulation)),
        (None, vec![1])
    );

    // That agreement was for that rotation alone.
    simulation.inside().leftovers = in_use();
    let mut asked = json!(simulation.cluster().spec)["rotation"].take();
    asked["requested"] = json!(simulation.now);
    set(simulation, "rotation", asked);
    simulation.settle();
    assert_eq!(stage(simulation), Some(RotationStage::Checking));
}

#[test]
fn key_is_not_dropped_while_a_secret_cannot_be_written_again() {
    let simulation = &mut demo();
    simulation.inside().leftovers = Some(Err("a webhook refuses".into()));
    rotate(simulation, &["encryption-key"]);
    simulation.settle();
    confirm(simulation);
    assert_eq!(stage(simulation), Some(RotationStage::Rewriting));
    let said = findings(&simulation.store.objects, &simulation.cluster().subject());
    assert!(said[0].code == Code::RotationFailing && said[0].cause.contains("a webhook refuses"));
}

#[test]
fn host_that_is_off_is_waited_for_by_name_unless_it_is_drained_and_then_catches_up() {
    let simulation = &mut demo();
    let worker = simulation.first_worker().clone();
    let host = users::subject(Kind::Host, worker.name().as_str());
    users::set(simulation, &host, "poweredOff", true.into());
    simulation.settle();
    rotate(simulation, &[]);
    simulation.settle();
    assert_eq!(stage(simulation), Some(RotationStage::Trusting));
    let said = findings(&simulation.store.objects, &simulation.cluster().subject());
    let held = said
        .iter()
        .find(|it| it.code == Code::RotationHeld)
        .unwrap();
    assert_eq!(
        held.evidence,
        [format!("{host} is off, or does not answer")]
    );

    users::set(simulation, &host, "drain", true.into());
    simulation.settle();
    assert_eq!(stage(simulation), None);
    assert!(simulation.hosts.keys[&worker.id()].is_first());
    for field in ["poweredOff", "drain"] {
        users::set(simulation, &host, field, false.into());
    }
    simulation.settle();
    check_converged(simulation);
    assert_eq!(simulation.hosts.keys[&worker.id()], alone(1));
}

#[test]
fn ageing_authority_is_rotated_unasked_even_in_its_sleep_and_its_users_hold_that_only_until_it_is_about_to_expire()
 {
    let simulation = &mut demo();
    simulation.inside().keyring = Some(keyring(simulation, 10, false));
    simulation.inside().is_idle = true;
    set(simulation, "sleep", json!({"afterSeconds": 60}));
    for (days, expected) in [
        (9, None),
        (2, Some(RotationStage::Checking)),
        (300, Some(RotationStage::Checking)),
        (40, None),
    ] {
        simulation.now += SignedDuration::from_hours(24 * days);
        simulation.settle();
        assert_eq!(stage(simulation), expected);
        assert!(simulation.cluster().is_asleep());
    }
    let status = simulation.cluster().keys();
    assert_eq!((status.replicas, status.unbridged), (alone(1), KeySet(1)));
}

#[test]
fn what_is_not_to_be_rotated_is_not_and_says_so() {
    let simulation = &mut demo();
    set(simulation, "rotation", json!({"automatic": false}));
    simulation.settle();
    simulation.inside().keyring = Some(KeyringReport {
        has_own_encryption: true,
        ..keyring(simulation, 0, true)
    });
    simulation.settle();
    assert!(notices(simulation).contains(&Code::AuthorityExpiring));
    let asked =
        json!({"automatic": false, "requested": simulation.now, "keys": ["encryption-key"]});
    set(simulation, "rotation", asked);
    simulation.settle();
    let said = findings(&simulation.store.objects, &simulation.cluster().subject());
    assert_eq!(
        (said[0].code, stored_sets(simulation)),
        (Code::ChangeUnsupported, vec![0])
    );

    let new = &mut Simulation::new(0);
    let mut spec = users::cluster("stable", "sandbox-api");
    spec["rotation"] = json!({"requested": new.now});
    new.apply_cluster(spec);
    new.settle();
    assert_eq!(stored_sets(new), [0]);
}

#[test]
fn rotations_converge_among_upgrades_restores_crashes_and_stale_reads() {
    for_each_seed(run);
}

fn run(seed: u64) {
    let simulation = &mut Simulation::new(seed);
    simulation.apply_cluster(users::replicated(
        users::cluster("stable", "sandbox-api"),
        3,
    ));
    simulation.apply_pool(users::pool("demo", 2));
    simulation.settle();
    simulation.inside().keyring = Some(keyring(simulation, 1000, seed.is_multiple_of(2)));
    for round in 1..3 {
        simulation.hosts_fail = simulation.random.random_ratio(1, 3);
        simulation.now += SignedDuration::from_secs(1);
        let now = simulation.now;
        set(
            simulation,
            "rotation",
            json!({"requested": now, "confirmed": now}),
        );
        for _ in 0..200 {
            match simulation.random.random_range(0..50) {
                0 => random_edit(simulation),
                1..20 => drop(simulation.step(false)),
                _ => simulation.random_fault_or_progress(),
            }
            check_all_work_together(simulation);
        }
        simulation.settle();
        check_converged(simulation);
        for machine in simulation.machines() {
            assert_eq!(simulation.hosts.keys[&machine.id()], alone(round));
        }
        assert_eq!(stored_sets(simulation), [round]);
    }
    rotate(simulation, &[]);
    let steps = simulation.random.random_range(0..40);
    simulation.steps(steps);
    users::delete_everything(simulation);
    simulation.settle();
    simulation.now += SignedDuration::from_hours(7 * 24 + 1);
    simulation.settle();
    check_nothing_is_left(simulation);
}

fn random_edit(simulation: &mut Simulation) {
    let machines = simulation.store.objects.subjects(Kind::Machine);
    let victim = machines.choose(&mut simulation.random).cloned();
    let workers = simulation.random.random_range(1..4);
    match simulation.random.random_range(0..6) {
        0 => set(simulation, "release", "next".into()),
        1 => users::restore(simulation, "demo", false),
        2 => simulation.apply_pool(users::pool("demo", workers)),
        3 => {
            let mut plane = json!(simulation.cluster().spec.control_plane);
            plane["apiServer"] = json!({"extraArgs": {"event-ttl": format!("{workers}h")}});
            set(simulation, "controlPlane", plane);
        }
        _ => victim.iter().for_each(|it| users::delete(simulation, it)),
    }
}
