//! Stories of addresses.

use std::collections::BTreeSet;
use std::net::Ipv4Addr;

use serde_json::json;
use windlass_api::manifest::Manifest;
use windlass_api::objects::{Object, Usage};
use windlass_api::{Code, Family, Kind};
use windlass_plan::Write;

use crate::scenarios::{break_down, demo, root_cause};
use crate::simulation::Simulation;
use crate::users::{self, apply, edit_service, expose, subject, unexpose};

fn addresses(simulation: &mut Simulation, cluster: &str) -> BTreeSet<Ipv4Addr> {
    simulation.settle();
    users::services_of(simulation, cluster)
        .unwrap()
        .values()
        .filter_map(|service| service.has?.to_string().parse().ok())
        .collect()
}

fn notices(simulation: &Simulation, kind: Kind, name: &str) -> Vec<String> {
    let object = simulation.store.objects.get(&subject(kind, name)).unwrap();
    object
        .health()
        .unwrap()
        .notices
        .iter()
        .map(|notice| format!("{}: {}", notice.code, notice.evidence.join("; ")))
        .collect()
}

fn at(last: u8) -> Ipv4Addr {
    Ipv4Addr::new(10, 77, 0, last)
}

fn orders<T: Clone>(items: &[T]) -> Vec<Vec<T>> {
    let starting_with = |index: usize| {
        let rests = orders(&[&items[..index], &items[index + 1..]].concat());
        rests
            .into_iter()
            .map(move |rest| [vec![items[index].clone()], rest].concat())
    };
    if items.is_empty() {
        vec![Vec::new()]
    } else {
        (0..items.len()).flat_map(starting_with).collect()
    }
}

#[test]
fn addresses_come_from_the_named_networks_in_every_order_of_objects_and_crashes() {
    let text = include_bytes!("../../../../examples/separate-networks.yaml").as_slice();
    let objects: Vec<Object> = Manifest::read("example", Ok(text), None)
        .unwrap()
        .entries
        .into_iter()
        .map(|entry| entry.object)
        .collect();
    assert_eq!(orders(&objects).len(), 24);
    for (order, steps) in orders(&objects)
        .into_iter()
        .flat_map(|order| [0, 1, 2, 3, 5, 30].map(|steps| (order.clone(), steps)))
    {
        let simulation = &mut Simulation::new(steps);
        apply(simulation, Kind::Release, "v1.34.3", users::release());
        for object in order {
            assert!(
                simulation
                    .store
                    .write(Write::Create, object, simulation.now)
            );
            for step in 0..=steps {
                simulation.step(step == steps);
            }
            expose(simulation, "edge", "web", None);
        }
        assert_eq!(root_cause(simulation, Kind::Cluster, "edge"), None);
        expose(simulation, "edge", "web", None);
        assert_eq!(
            addresses(simulation, "edge"),
            [Ipv4Addr::new(10, 77, 30, 10)].into()
        );
        let status = simulation.cluster().status.as_ref().unwrap();
        assert_eq!(
            (status.api_address(), status.members.len()),
            (Some(Ipv4Addr::new(10, 77, 20, 10)), 3)
        );
        crate::convergence::check_converged(simulation);
    }
}

#[test]
fn address_that_another_machine_has_is_skipped_reported_and_used_once_it_is_free() {
    let simulation = &mut demo();
    for n in 0..5 {
        expose(simulation, "demo", &format!("web-{n}"), None);
    }
    assert_eq!(
        addresses(simulation, "demo"),
        [200, 202, 203, 204].map(at).into()
    );
    assert_eq!(
        root_cause(simulation, Kind::Cluster, "demo").unwrap(),
        Code::NetworkFull
    );
    assert_eq!(
        notices(simulation, Kind::Network, "sandbox-api"),
        ["AddressConflict: 02:02:02:02:02:02 answers for 10.77.0.150"]
    );
    simulation.hosts.squatted.clear();
    assert_eq!(
        (
            addresses(simulation, "demo").len(),
            root_cause(simulation, Kind::Cluster, "demo")
        ),
        (5, None)
    );
    assert!(
        simulation
            .store
            .objects
            .claims
            .values()
            .all(|claim| claim.usage() == Usage::InUse)
    );
}

#[test]
fn pinned_address_that_another_machine_has_is_waited_for_or_changed() {
    for is_changed in [false, true] {
        let simulation = &mut Simulation::new(0);
        let mut spec = users::cluster("stable", "sandbox-api");
        spec["controlPlane"]["address"] = json!(at(150));
        simulation.apply_cluster(spec.clone());
        assert_eq!(
            root_cause(simulation, Kind::Cluster, "demo").unwrap(),
            Code::AddressConflict
        );
        if is_changed {
            spec["controlPlane"]["address"] = json!(at(160));
            simulation.apply_cluster(spec.clone());
        } else {
            simulation.hosts.squatted.clear();
        }
        assert_eq!(root_cause(simulation, Kind::Cluster, "demo"), None);
        let claims = simulation
            .store
            .objects
            .claims
            .values()
            .filter(|claim| claim.spec.owner.kind == Kind::Cluster);
        assert!(
            claims
                .map(|claim| json!(claim.spec.address))
                .eq([spec["controlPlane"]["address"].take()])
        );
    }
}

#[test]
fn service_keeps_its_address_until_it_can_have_the_one_that_it_asks_for() {
    let simulation = &mut demo();
    expose(simulation, "demo", "web", None);
    simulation.settle();
    expose(simulation, "demo", "web", Some(at(9)));
    assert_eq!(
        (
            addresses(simulation, "demo"),
            root_cause(simulation, Kind::Cluster, "demo")
        ),
        ([at(200)].into(), None)
    );
    let refusal = "ServiceRefused: service default/web: network/sandbox-services has no range that holds 10.77.0.9";
    assert!(notices(simulation, Kind::Cluster, "demo").contains(&refusal.into()));
    expose(simulation, "demo", "web", Some(at(204)));
    assert_eq!(addresses(simulation, "demo"), [at(204)].into());
}

#[test]
fn address_is_not_given_again_while_a_worker_that_is_away_may_hold_it() {
    let simulation = &mut Simulation::new(0);
    let worker = users::join(simulation);
    simulation.apply_cluster(users::cluster("stable", "sandbox-api"));
    apply(
        simulation,
        Kind::NodePool,
        "metal",
        users::joined(users::pool("demo", 1)),
    );
    simulation.apply_pool(users::pool("demo", 1));
    simulation.settle();
    expose(simulation, "demo", "old", None);
    simulation.settle();
    break_down(simulation, &[worker]);
    unexpose(simulation, "demo", "old");
    simulation.settle();
    expose(simulation, "demo", "new", Some(at(200)));
    assert_eq!(addresses(simulation, "demo"), [].into());
    assert!(
        notices(simulation, Kind::Network, "sandbox-services")[0]
            .contains("not free until machine/metal-")
    );
    simulation.broken.clear();
    assert_eq!(addresses(simulation, "demo"), [at(200)].into());
}

#[test]
fn network_that_is_shrunk_under_a_cluster_says_so_and_takes_nothing_away() {
    let simulation = &mut demo();
    apply(
        simulation,
        Kind::Network,
        "sandbox-api",
        users::network("10.77.0.160", "ControlPlane"),
    );
    assert_eq!(
        root_cause(simulation, Kind::Network, "sandbox-api").unwrap(),
        Code::InvalidSpec
    );
    assert_eq!(root_cause(simulation, Kind::Cluster, "demo"), None);
}

#[test]
fn claim_whose_network_goes_before_it_is_probed_is_given_up() {
    let simulation = &mut Simulation::new(0);
    apply(
        simulation,
        Kind::Network,
        "late",
        users::network("10.77.20.10", "ControlPlane"),
    );
    simulation.apply_cluster(users::cluster("stable", "late"));
    while simulation.store.objects.claims.is_empty() {
        simulation.step(false);
    }
    users::force_delete(simulation, &subject(Kind::Network, "late"));
    assert_eq!(
        root_cause(simulation, Kind::Cluster, "demo").unwrap(),
        Code::NetworkMissing
    );
    apply(
        simulation,
        Kind::Network,
        "late",
        users::network("10.77.20.10", "ControlPlane"),
    );
    assert_eq!(root_cause(simulation, Kind::Cluster, "demo"), None);
}

/// Each Service's addresses, as `name=address`.
fn published(simulation: &mut Simulation) -> String {
    simulation.settle();
    crate::convergence::check_converged(simulation);
    let services = users::services_of(simulation, "demo").unwrap().values();
    let lines = services.filter_map(|asker| Some(format!("{}={}", asker.service.name, asker.has?)));
    Vec::from_iter(BTreeSet::from_iter(lines)).join(" ")
}

#[test]
fn services_trade_pinned_addresses_in_any_order() {
    let before = [("a", 200), ("b", 202), ("c", 203)];
    for edits in orders(&[("a", 202), ("b", 203), ("c", 200)]) {
        let simulation = &mut demo();
        for (name, last) in before.into_iter().chain(edits) {
            expose(simulation, "demo", name, Some(at(last)));
            simulation.settle();
        }
        assert_eq!(
            published(simulation),
            "a=10.77.0.202 b=10.77.0.203 c=10.77.0.200"
        );
    }
}

#[test]
fn services_share_an_address_while_their_ports_differ_and_it_goes_with_the_last() {
    let simulation = &mut demo();
    let set_port = |simulation: &mut Simulation, name, port: &str| {
        edit_service(simulation, "demo", name, |service| {
            service.ports = [port.into()].into()
        });
    };
    for (name, port) in [("tcp", "53/TCP"), ("udp", "53/UDP")] {
        expose(simulation, "demo", name, Some(at(204)));
        set_port(simulation, name, port);
    }
    assert_eq!(published(simulation), "tcp=10.77.0.204 udp=10.77.0.204");

    expose(simulation, "demo", "late", Some(at(204)));
    set_port(simulation, "late", "53/UDP");
    assert_eq!(published(simulation), "tcp=10.77.0.204 udp=10.77.0.204");
    let said = notices(simulation, Kind::Cluster, "demo").concat();
    assert!(
        said.contains("to service default/udp, and both have the port 53/UDP"),
        "{said}"
    );

    unexpose(simulation, "demo", "tcp");
    unexpose(simulation, "demo", "udp");
    assert_eq!(published(simulation), "late=10.77.0.204");
    unexpose(simulation, "demo", "late");
    assert_eq!(published(simulation), "");
}

#[test]
fn service_of_another_namespace_shares_only_with_the_same_key() {
    let simulation = &mut demo();
    expose(simulation, "demo", "web", Some(at(204)));
    simulation.settle();
    expose(simulation, "demo", "guest", Some(at(204)));
    edit_service(simulation, "demo", "guest", |guest| {
        guest.service.namespace = "other".parse().unwrap();
        guest.ports = ["443/TCP".into()].into();
        guest.sharing_key = Some("key".into());
    });
    assert_eq!(published(simulation), "web=10.77.0.204");
    edit_service(simulation, "demo", "web", |web| {
        web.sharing_key = Some("key".into())
    });
    assert_eq!(published(simulation), "guest=10.77.0.204 web=10.77.0.204");
}

#[test]
fn dual_stack_service_gets_its_ipv6_address_once_the_cluster_names_a_network_for_it() {
    let simulation = &mut demo();
    expose(simulation, "demo", "web", None);
    edit_service(simulation, "demo", "web", |web| {
        web.families.push(Family::IPv6)
    });
    assert_eq!(published(simulation), "web=10.77.0.200");
    assert!(
        notices(simulation, Kind::Cluster, "demo")
            .concat()
            .contains("loadBalancer.ipv6Network")
    );

    let network = json!({"cidr": "fd77::/64", "ranges": ["fd77::10-fd77::ffff:ffff:ffff:fff0"], "purposes": ["LoadBalancer"]});
    apply(simulation, Kind::Network, "six", network);
    let mut spec = json!(simulation.cluster().spec);
    spec["loadBalancer"] = json!({"ipv6Network": "six"});
    simulation.apply_cluster(spec);
    assert_eq!(published(simulation), "web=10.77.0.200,fd77::10");
}
