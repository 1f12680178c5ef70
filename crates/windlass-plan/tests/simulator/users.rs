//! Simulated users: they reuse a few names, so that objects meet their predecessors' remains.

use std::net::Ipv4Addr;

use rand::{RngExt, seq::IndexedRandom};
use serde_json::{Value, json};
use windlass_api::{
    API_VERSION, Kind, Subject, Uid,
    objects::{Object, REQUIRED_PROGRAMS},
};
use windlass_plan::Write;

use crate::{
    hosts::Host,
    simulation::{Simulation, key_of},
};

pub fn subject(kind: Kind, name: &str) -> Subject {
    Subject::new(kind, Some(&"default".parse().unwrap()), &name.parse().unwrap())
}

/// Creates an object, or replaces its spec.
pub fn apply(simulation: &mut Simulation, kind: Kind, name: &str, spec: Value) {
    let stored = simulation.store.objects.metadata(&subject(kind, name)).cloned();
    let how = if stored.is_some() { Write::Update } else { Write::Create };
    let metadata =
        stored.map_or(json!({"name": name, "namespace": kind.is_namespaced().then_some("default")}), |it| json!(it));
    let object = json!({"apiVersion": API_VERSION, "kind": kind.as_str(), "metadata": metadata, "spec": spec});
    assert!(simulation.store.write(how, Object::from_json(kind, &object).unwrap(), simulation.now));
}

pub fn delete(simulation: &mut Simulation, subject: &Subject) {
    if let Some(object) = simulation.store.objects.get(subject) {
        simulation.store.write(Write::Delete, object, simulation.now);
    }
}

/// Deletes an object and removes its finalizers, as an impatient user does.
pub fn force_delete(simulation: &mut Simulation, subject: &Subject) {
    delete(simulation, subject);
    if let Some(mut object) = simulation.store.objects.get(subject) {
        simulation.forced.insert(object.reference().uid);
        object.metadata_mut().finalizers = None;
        simulation.store.write(Write::Finalizers, object, simulation.now);
    }
}

pub fn release() -> Value {
    let download = json!({"conda": "all.conda", "sha256": "0".repeat(64), "size": 1, "programs": REQUIRED_PROGRAMS});
    let images = json!([{"role": "Pause", "name": "pause"}, {"role": "Dns", "name": "dns", "program": "etcd"}]);
    json!({"kubernetes": "v1.34.3", "artifacts": [{"architecture": "amd64", "downloads": [download], "images": images}]})
}

pub fn network(range: &str, purpose: &str) -> Value {
    json!({"cidr": "10.77.0.0/16", "ranges": [range], "purposes": [purpose]})
}

pub fn cluster(release: &str, network: &str) -> Value {
    json!({"release": release, "controlPlane": {"network": network, "hosts": {"sandbox": {}}}})
}

pub fn pool(cluster: &str, replicas: u32) -> Value {
    json!({"cluster": cluster, "replicas": replicas, "hosts": {"sandbox": {}}})
}

/// The same spec, on joined hosts.
pub fn joined(mut spec: Value) -> Value {
    let hosts = if spec.get("hosts").is_some() { &mut spec["hosts"] } else { &mut spec["controlPlane"]["hosts"] };
    *hosts = json!({"selector": {}});
    spec
}

/// Enrols a machine, and returns its Host's UID.
pub fn join(simulation: &mut Simulation) -> Uid {
    let number = simulation.hosts.0.values().filter(|host| host.made_for.is_none()).count() as u8;
    let (name, address) = (format!("metal-{number}"), Ipv4Addr::new(10, 77, 9, number + 1));
    let mut spec = json!({"provider": "Joined", "approved": true, "address": address});
    apply(simulation, Kind::Host, &name, spec.clone());
    let uid = simulation.store.objects.get(&subject(Kind::Host, &name)).unwrap().reference().uid;
    spec["key"] = json!(key_of(uid));
    apply(simulation, Kind::Host, &name, spec);
    simulation.hosts.0.insert(uid, Host::new(None, address));
    uid
}

pub fn install_built_ins(simulation: &mut Simulation) {
    apply(simulation, Kind::Release, "stable", release());
    apply(simulation, Kind::Network, "sandbox-hosts", network("10.77.0.2-10.77.0.149", "Host"));
    apply(simulation, Kind::Network, "sandbox-api", network("10.77.0.150-10.77.0.199", "ControlPlane"));
}

pub fn random_edit(simulation: &mut Simulation) {
    let random = &mut simulation.random;
    let name = *["red", "blue"].choose(random).unwrap();
    let release_name = *["stable", "stable", "stable", "late"].choose(random).unwrap();
    let pool_name = format!("{name}-{}", random.random_range(0..2));
    let replicas = random.random_range(0..4);
    let kind = *[Kind::Cluster, Kind::NodePool, Kind::Machine, Kind::Machine, Kind::Host, Kind::AddressClaim]
        .choose(random)
        .unwrap();
    let mut victims = simulation.store.objects.subjects(kind);
    // A revoked host goes on running what it had, out of the hub's reach, so no invariant could hold for it.
    victims.retain(|victim| !victim.key.name.as_str().starts_with("metal-"));
    let victim = victims.choose(random).cloned();
    let source = if random.random_bool(0.5) { joined } else { std::convert::identity };
    let network_name = if name == "red" { "sandbox-api" } else { "late" };
    match (random.random_range(0..23), victim) {
        (20.., _) if simulation.hosts.0.len() < 9 => _ = join(simulation),
        (0..4, _) => apply(simulation, Kind::Cluster, name, source(cluster(release_name, network_name))),
        (4..11, _) => apply(simulation, Kind::NodePool, &pool_name, source(pool(name, replicas))),
        (11, _) => apply(simulation, Kind::Release, "late", release()),
        (12 | 13, _) => apply(simulation, Kind::Network, "late", network("10.77.20.10", "ControlPlane")),
        (14, _) => delete(simulation, &subject(if replicas < 2 { Kind::Release } else { Kind::Network }, "late")),
        (15, Some(victim)) if matches!(kind, Kind::Cluster | Kind::NodePool) => force_delete(simulation, &victim),
        (_, Some(victim)) => delete(simulation, &victim),
        (_, None) => {}
    }
}

pub fn delete_everything(simulation: &mut Simulation) {
    for kind in [Kind::Release, Kind::Network, Kind::Cluster, Kind::NodePool] {
        simulation.store.objects.subjects(kind).iter().for_each(|subject| delete(simulation, subject));
    }
}
