//! Simulated users: they reuse a few names, so that objects meet their predecessors' remains.

use rand::{RngExt, seq::IndexedRandom};
use serde_json::{Value, json};
use windlass_api::{
    API_VERSION, Kind, Subject,
    objects::{Object, REQUIRED_PROGRAMS},
};
use windlass_plan::Write;

use crate::simulation::Simulation;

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
    let victim = simulation.store.objects.subjects(kind).choose(random).cloned();
    match (random.random_range(0..20), victim) {
        (0..4, _) => apply(
            simulation,
            Kind::Cluster,
            name,
            cluster(release_name, if name == "red" { "sandbox-api" } else { "late" }),
        ),
        (4..11, _) => apply(simulation, Kind::NodePool, &pool_name, pool(name, replicas)),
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
