//! Single stories, each with the answer that a user must get.

use jiff::SignedDuration;
use windlass_api::{Kind, Meta, objects::STALLED};
use windlass_plan::{Action, Write, plan, root_causes};

use crate::{
    simulation::Simulation,
    users::{self, apply, subject},
};

fn root_cause(simulation: &mut Simulation, kind: Kind, name: &str) -> Option<String> {
    simulation.settle();
    root_causes(&simulation.store.objects, &subject(kind, name)).pop().map(|(_, waiting)| waiting.finding.code)
}

fn demo() -> Simulation {
    let mut simulation = Simulation::new(0);
    apply(&mut simulation, Kind::Cluster, "demo", users::cluster("stable", "sandbox-api"));
    apply(&mut simulation, Kind::NodePool, "workers", users::pool("demo", 2));
    assert_eq!(root_cause(&mut simulation, Kind::Cluster, "demo"), None);
    simulation
}

#[test]
fn cluster_names_what_is_missing_and_goes_on_when_it_appears() {
    let simulation = &mut Simulation::new(0);
    apply(simulation, Kind::Cluster, "demo", users::cluster("late", "late"));
    assert_eq!(root_cause(simulation, Kind::Cluster, "demo").unwrap(), "ReleaseMissing");
    apply(simulation, Kind::Release, "late", users::release());
    assert_eq!(root_cause(simulation, Kind::Cluster, "demo").unwrap(), "NetworkMissing");
    assert!(simulation.store.objects.claims.is_empty());
    apply(simulation, Kind::Network, "late", users::network("10.77.20.10", "ControlPlane"));
    assert_eq!(root_cause(simulation, Kind::Cluster, "demo"), None);
    assert_eq!(simulation.announced, ["ReleaseMissing", "NetworkMissing"]);
}

#[test]
fn full_network_is_a_named_wait_that_ends_by_itself() {
    let simulation = &mut Simulation::new(0);
    apply(simulation, Kind::Network, "one", users::network("10.77.20.10", "ControlPlane"));
    for name in ["first", "second"] {
        apply(simulation, Kind::Cluster, name, users::cluster("stable", "one"));
    }
    assert_eq!(root_cause(simulation, Kind::Cluster, "second").unwrap(), "NetworkFull");
    users::delete(simulation, &subject(Kind::Cluster, "first"));
    assert_eq!(root_cause(simulation, Kind::Cluster, "second"), None);
}

#[test]
fn recreated_cluster_inherits_nothing() {
    let simulation = &mut demo();
    let old: Vec<_> = simulation.hosts.0.keys().copied().collect();
    users::force_delete(simulation, &subject(Kind::Cluster, "demo"));
    apply(simulation, Kind::Cluster, "demo", users::cluster("stable", "sandbox-api"));
    assert_eq!(root_cause(simulation, Kind::Cluster, "demo"), None);
    assert!(simulation.store.objects.pools.is_empty() && old.iter().all(|host| !simulation.hosts.0.contains_key(host)));
}

#[test]
fn owner_that_cannot_be_read_is_not_taken_for_deleted() {
    let mut world = demo().world;
    let (_, cluster) = world.objects.clusters.pop_first().unwrap();
    world.unreadable.insert(cluster.subject(), cluster.id());
    let actions = plan(&world, jiff::Timestamp::UNIX_EPOCH).actions;
    assert!(
        actions.iter().all(|(_, action)| matches!(action, Action::Write(Write::Status, _) | Action::Announce(..))),
        "{actions:#?}"
    );
}

#[test]
fn hosts_that_do_not_report_stall_at_their_deadline_and_are_left_alone() {
    let mut simulation = demo();
    simulation.restart_hub();
    let mut now = simulation.now;
    for is_overdue in [false, true] {
        let plan = plan(&simulation.world, now);
        for (_, action) in plan.actions {
            match action {
                Action::Write(Write::Status, object) => simulation.world.objects.insert(object),
                action => assert!(matches!(action, Action::Announce(..) | Action::FetchRelease(_)), "{action:?}"),
            }
        }
        let mut healths = simulation.world.objects.hosts.values().map(|host| &host.status.as_ref().unwrap().health);
        assert!(healths.all(|health| !health.is_ready() && health.condition(STALLED).is_some() == is_overdue));
        assert!(is_overdue || plan.wake == Some(now + SignedDuration::from_secs(30)));
        now += SignedDuration::from_secs(30);
    }
}
