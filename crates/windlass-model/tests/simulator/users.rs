//! Simulated users: they reuse a few names, so that objects meet their predecessors' remains.

use std::collections::BTreeMap;
use std::net::Ipv4Addr;

use rand::RngExt;
use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use serde_json::{Value, json};
use windlass_api::balancing::{Forward, Protocol};
use windlass_api::objects::{
    Object, REQUIRED_PROGRAMS, Restore, RestoreSpec, ServiceReference, Snapshot,
};
use windlass_api::protocol::{NodePorts, ServiceReport};
use windlass_api::tuning::Tuning;
use windlass_api::{
    API_VERSION, Addresses, Digest, Family, HostId, Kind, Meta, ServiceId, Subject, Uid,
};
use windlass_model::{Host, key_of};
use windlass_plan::Write;

use crate::simulation::{Announcer, Simulation};

/// With this, a simulated kubelet does not start.
pub const FATAL_MAX_PODS: u32 = 13;

/// What every restore starts from.
pub const SNAPSHOT: Snapshot = Snapshot {
    sha256: Digest([0; 32]),
    size: 1,
    source: None,
    copy: false,
};

pub fn is_fatal(tuning: &Tuning) -> bool {
    tuning.kubelet.get("maxPods") == Some(&FATAL_MAX_PODS.into())
}

pub fn subject(kind: Kind, name: &str) -> Subject {
    Subject::new(
        kind,
        Some(&"default".parse().unwrap()),
        &name.parse().unwrap(),
    )
}

pub fn id_of<I: From<Uid>>(simulation: &Simulation, kind: Kind, name: &str) -> I {
    let object = simulation.store.objects.get(&subject(kind, name));
    object.unwrap().reference().uid.into()
}

/// An object with this spec, as it would be written.
pub fn object(simulation: &Simulation, kind: Kind, name: &str, spec: Value) -> Object {
    let stored = simulation.store.objects.metadata(&subject(kind, name));
    let metadata = stored.map_or(
        json!({"name": name, "namespace": kind.is_namespaced().then_some("default")}),
        |metadata| json!(metadata),
    );
    let object = json!({"apiVersion": API_VERSION, "kind": kind.as_str(), "metadata": metadata, "spec": spec});
    Object::from_json(kind, &object).unwrap()
}

/// Creates an object, or replaces its spec.
pub fn apply(simulation: &mut Simulation, kind: Kind, name: &str, spec: Value) {
    let object = object(simulation, kind, name, spec);
    let how = if object.metadata().uid.is_some() {
        Write::Update
    } else {
        Write::Create
    };
    assert!(simulation.store.write(how, object, simulation.now));
}

/// Most stories have the cluster `demo`, with the pool `workers`.
impl Simulation {
    pub fn apply_cluster(&mut self, spec: Value) {
        apply(self, Kind::Cluster, "demo", spec);
    }

    pub fn apply_pool(&mut self, spec: Value) {
        apply(self, Kind::NodePool, "workers", spec);
    }
}

/// Sets one field of an object's spec.
pub fn set(simulation: &mut Simulation, subject: &Subject, field: &str, value: Value) {
    let mut spec = json!(simulation.store.objects.get(subject))["spec"].take();
    spec[field] = value;
    apply(simulation, subject.kind, subject.key.name.as_str(), spec);
}

pub fn resume_every_host(simulation: &mut Simulation) {
    for host in simulation.store.objects.subjects(Kind::Host) {
        set(simulation, &host, "drain", false.into());
    }
}

/// A policy that takes any one disruption, or several. One for sandboxes never takes a reboot.
pub fn random_policy(random: &mut StdRng, pool: &str, is_for_metal: bool) -> Value {
    let mut spec = json!({"pool": pool, "kubelet": {}});
    let mut choose = |choices: Value| choices.as_array().unwrap().choose(random).unwrap().clone();
    spec["sysctls"] = choose(json!([{}, {"net.core.somaxconn": "1"}, {"net.core.somaxconn": "2"}]));
    spec["kubelet"]["maxPods"] = choose(json!([null, null, 64, 99]));
    spec["kubelet"]["cpuManagerPolicy"] = choose(json!([null, null, "static"]));
    spec["kernelArgs"] = choose(if is_for_metal {
        json!([[], ["nosmt"], ["isolcpus=1"]])
    } else {
        json!([[]])
    });
    spec
}

pub fn delete(simulation: &mut Simulation, subject: &Subject) {
    if let Some(object) = simulation.store.objects.get(subject) {
        simulation
            .store
            .write(Write::Delete, object, simulation.now);
    }
}

/// Deletes an object and removes its finalizers, as an impatient user does.
pub fn force_delete(simulation: &mut Simulation, subject: &Subject) {
    delete(simulation, subject);
    if let Some(mut object) = simulation.store.objects.get(subject) {
        simulation.forced.insert(object.reference().uid);
        object.metadata_mut().finalizers = None;
        simulation
            .store
            .write(Write::Finalizers, object, simulation.now);
    }
}

pub fn release() -> Value {
    release_of("v1.34.3")
}

pub fn release_of(version: &str) -> Value {
    let download = json!({"conda": "all.conda", "sha256": "0".repeat(64), "size": 1, "programs": REQUIRED_PROGRAMS});
    let images = json!([{"role": "Pause", "name": "pause"}, {"role": "Dns", "name": "dns", "program": "etcd"}]);
    json!({"kubernetes": version, "artifacts": [{"architecture": "amd64", "downloads": [download], "images": images}]})
}

pub fn network(range: &str, purpose: &str) -> Value {
    json!({"cidr": "10.77.0.0/16", "ranges": [range], "purposes": [purpose]})
}

/// The same Network, announced in that way. Avi has a few addresses around the first of its range.
pub fn announced(announcer: Announcer, mut spec: Value) -> Value {
    match announcer {
        Announcer::Segment => {}
        Announcer::Bgp => {
            spec["bgp"] = json!({"asn": 64512, "peers": [{"address": "10.77.0.1", "asn": 64500}]})
        }
        Announcer::Avi => {
            let range: windlass_api::AddressRange =
                spec["ranges"][0].as_str().unwrap().parse().unwrap();
            spec["cidr"] = json!(ipnet::IpNet::new_assert(range.first, 30).trunc());
            spec["ranges"] = json!([]);
            spec["avi"] = json!({"server": "avi", "credentials": "avi", "network": "vips"});
        }
    }
    spec
}

pub fn cluster(release: &str, network: &str) -> Value {
    json!({"release": release, "controlPlane": {"network": network, "hosts": {"sandbox": {}}}})
}

/// The same Cluster, with this many replicas.
pub fn replicated(mut spec: Value, replicas: u32) -> Value {
    spec["controlPlane"]["replicas"] = replicas.into();
    spec
}

/// Creates a Service of type LoadBalancer inside a cluster, or changes what it asks for.
pub fn expose(simulation: &mut Simulation, cluster: &str, name: &str, asks: Option<Ipv4Addr>) {
    let uid = ServiceId(Uid(uuid::Uuid::from_u128(simulation.random.random())));
    let Some(services) = services_of(simulation, cluster) else {
        return;
    };
    let service = ServiceReference {
        namespace: "default".parse().unwrap(),
        name: name.parse().unwrap(),
        uid,
    };
    let uid = services
        .values()
        .find(|known| known.service.name == service.name)
        .map_or(uid, |known| known.service.uid);
    services
        .entry(uid)
        .or_insert(ServiceReport {
            service,
            families: vec![Family::IPv4],
            ports: ["80/TCP".into()].into(),
            sharing_key: None,
            asks: Ok(None),
            has: None,
            health_port: None,
            node_ports: Some(Ok(NodePorts {
                ports: vec![Forward {
                    port: 80,
                    protocol: Protocol::Tcp,
                    to: 30080,
                }],
                is_sticky: false,
            })),
        })
        .asks = Ok(asks.map(Addresses::one));
}

/// Changes a Service that has been exposed, if it still exists.
pub fn edit_service(
    simulation: &mut Simulation,
    cluster: &str,
    name: &str,
    edit: impl FnOnce(&mut ServiceReport),
) {
    let mut all = services_of(simulation, cluster)
        .into_iter()
        .flat_map(BTreeMap::values_mut);
    if let Some(service) = all.find(|known| known.service.name.as_str() == name) {
        edit(service);
    }
}

pub fn unexpose(simulation: &mut Simulation, cluster: &str, name: &str) {
    if let Some(all) = services_of(simulation, cluster) {
        all.retain(|_, known| known.service.name.as_str() != name);
    }
}

pub fn services_of<'s>(
    simulation: &'s mut Simulation,
    cluster: &str,
) -> Option<&'s mut BTreeMap<ServiceId, ServiceReport>> {
    let key = subject(Kind::Cluster, cluster).key;
    let cluster = simulation.store.objects.clusters.get(&key)?.id();
    Some(&mut simulation.hosts.clusters.get_mut(&cluster)?.services)
}

pub fn pool(cluster: &str, replicas: u32) -> Value {
    json!({"cluster": cluster, "replicas": replicas, "hosts": {"sandbox": {}}})
}

fn hosts_of(spec: &mut Value) -> &mut Value {
    if spec.get("hosts").is_some() {
        &mut spec["hosts"]
    } else {
        &mut spec["controlPlane"]["hosts"]
    }
}

/// The same spec, on joined hosts.
pub fn joined(mut spec: Value) -> Value {
    *hosts_of(&mut spec) = json!({"selector": {}});
    spec
}

/// The same spec, on VMs of this size.
pub fn on_vsphere(mut spec: Value, cpus: u32) -> Value {
    *hosts_of(&mut spec) = json!({"vsphere": {
        "server": "vcenter", "credentials": "vcenter", "datacenter": "dc", "resourcePool": "pool", "datastore": "disks",
        "template": "debian", "cpus": cpus, "networks": [{"name": "lan", "addressFrom": "sandbox-hosts"}],
    }});
    spec
}

/// Enrols a machine, and returns its Host's UID.
pub fn join(simulation: &mut Simulation) -> HostId {
    let name_of = |number: u8| format!("metal-{number}");
    let is_free = |number: &u8| {
        let place = subject(Kind::Host, &name_of(*number));
        simulation.store.objects.metadata(&place).is_none()
    };
    let number = (0..).find(is_free).unwrap();
    let name = name_of(number);
    let address = Ipv4Addr::new(10, 77, 9, number + 1);
    let mut spec = json!({"provider": "Joined", "approved": true, "address": address});
    apply(simulation, Kind::Host, &name, spec.clone());
    let uid = id_of(simulation, Kind::Host, &name);
    spec["key"] = json!(key_of(uid));
    apply(simulation, Kind::Host, &name, spec);
    simulation.hosts.all.insert(uid, Host::new(None, address));
    uid
}

pub fn join_several(simulation: &mut Simulation, count: u32) -> Vec<HostId> {
    (0..count).map(|_| join(simulation)).collect()
}

pub fn install_built_ins(simulation: &mut Simulation) {
    for (name, version) in [
        ("stable", "v1.34.3"),
        ("next", "v1.35.0"),
        ("after", "v1.36.0"),
        ("broken", "v1.35.0"),
    ] {
        apply(simulation, Kind::Release, name, release_of(version));
    }
    let broken = id_of(simulation, Kind::Release, "broken");
    simulation.hosts.stops_api.insert(broken);
    for (name, range, purpose) in [
        ("sandbox-hosts", "10.77.0.2-10.77.0.149", "Host"),
        ("sandbox-api", "10.77.0.150-10.77.0.199", "ControlPlane"),
        (
            "sandbox-services",
            "10.77.0.200-10.77.0.204",
            "LoadBalancer",
        ),
    ] {
        apply(simulation, Kind::Network, name, network(range, purpose));
    }
    simulation.hosts.squatted = [Ipv4Addr::new(10, 77, 0, 150), Ipv4Addr::new(10, 77, 0, 201)]
        .map(Into::into)
        .into();
}

pub fn random_edit(simulation: &mut Simulation) {
    let random = &mut simulation.random;
    let name = *["red", "blue"].choose(random).unwrap();
    let release_name = *["stable", "stable", "stable", "late"]
        .choose(random)
        .unwrap();
    let pool_name = format!("{name}-{}", random.random_range(0..2));
    let replicas = random.random_range(0..4);
    let kind = *[
        Kind::Cluster,
        Kind::NodePool,
        Kind::Machine,
        Kind::Machine,
        Kind::Host,
        Kind::AddressClaim,
    ]
    .choose(random)
    .unwrap();
    let mut victims = simulation.store.objects.subjects(kind);
    // `mistakes` deletes joined hosts, and switches them off.
    victims.retain(|victim| !victim.key.name.as_str().starts_with("metal-"));
    let victim = victims.choose(random).cloned();
    let sources: [fn(Value) -> Value; 6] = [
        joined,
        joined,
        |spec| spec,
        |spec| spec,
        |spec| on_vsphere(spec, 2),
        |spec| on_vsphere(spec, 4),
    ];
    let source = *sources.choose(random).unwrap();
    let network_name = if name == "red" { "sandbox-api" } else { "late" };
    let mut spec = replicated(
        cluster(release_name, network_name),
        *[1, 1, 3, 3, 5].choose(random).unwrap(),
    );
    let services = if name == "red" {
        "sandbox-services"
    } else {
        "late-services"
    };
    spec["loadBalancer"] = json!({"network": services, "enabled": random.random_ratio(5, 6)});
    let service = format!("web-{}", random.random_range(0..4));
    let asks = random
        .random_ratio(1, 4)
        .then(|| Ipv4Addr::new(10, 77, 0, random.random_range(200..206)));
    let policy_name = format!("{pool_name}-{}", random.random_range(0..4) / 3);
    let is_for_metal = random.random_ratio(1, 3);
    let mut policy = random_policy(random, &pool_name, is_for_metal);
    if random.random_ratio(1, 6) {
        policy["kubelet"]["maxPods"] = FATAL_MAX_PODS.into();
    }
    let host = simulation
        .store
        .objects
        .subjects(Kind::Host)
        .choose(random)
        .cloned();
    let newer = *["next", "next", "after", "broken"].choose(random).unwrap();
    let addon = [
        json!({"cluster": name, "manifests": "a"}),
        json!({"cluster": name, "manifestsFrom": {"secret": "none"}}),
    ];
    let cluster = simulation
        .store
        .objects
        .clusters
        .get(&subject(Kind::Cluster, name).key)
        .filter(|cluster| cluster.is_initialized());
    let is_initialized = cluster.is_some();
    // Most edits leave the release as it is.
    if let Some(cluster) = cluster
        && random.random_ratio(3, 4)
    {
        spec["release"] = json!(cluster.spec.release);
    }
    let mut pool_spec = pool(name, replicas);
    pool_spec["release"] = json!(random.random_ratio(1, 6).then_some(release_name));
    if !source(pool_spec.clone())["hosts"]["selector"].is_object() {
        pool_spec["maxSurge"] = u32::from(random.random_ratio(1, 3)).into();
    }
    spec["backup"] = json!({"enabled": random.random_ratio(7, 8)});
    spec["controlPlane"]["limits"] = [
        json!({}),
        json!({}),
        json!({"memory": "8Gi"}),
        json!({"etcdSize": "4Gi"}),
    ]
    .choose(random)
    .unwrap()
    .clone();
    if random.random_ratio(1, 6) {
        spec["controlPlane"]["apiServer"] = json!({"extraArgs": {"event-ttl": "2h"}});
    }
    match (random.random_range(0..47), victim) {
        (46, _) => delete(simulation, &subject(Kind::Addon, name)),
        (45, _) => apply(
            simulation,
            Kind::Addon,
            name,
            addon[replicas as usize / 3].clone(),
        ),
        (40.., _) if is_initialized => set(
            simulation,
            &subject(Kind::Cluster, name),
            "release",
            newer.into(),
        ),
        (40.., _) => {}
        (38.., _) => {
            if let Some(host) = &host {
                set(simulation, host, "drain", (replicas > 0).into());
            }
        }
        (37, _) => delete(simulation, &subject(Kind::NodePolicy, &policy_name)),
        (32.., _) => apply(simulation, Kind::NodePolicy, &policy_name, policy),
        (31, _) => apply(
            simulation,
            Kind::Network,
            "late-services",
            announced(
                simulation.announcer,
                network("10.77.30.10-10.77.30.12", "LoadBalancer"),
            ),
        ),
        (29.., _) => unexpose(simulation, name, &service),
        (25.., _) => {
            expose(simulation, name, &service, asks);
            // Some ports clash, and some do not.
            let port = format!("{}/TCP", 80 + replicas % 2);
            edit_service(simulation, name, &service, |service| {
                service.ports = [port].into()
            });
        }
        (23 | 24, _) => apply(simulation, Kind::Cluster, name, source(spec)),
        (20.., _) if simulation.hosts.all.len() < 16 => {
            join(simulation);
        }
        (0..4, _) => apply(simulation, Kind::Cluster, name, source(spec)),
        (4..11, _) => apply(simulation, Kind::NodePool, &pool_name, source(pool_spec)),
        (11, _) => apply(simulation, Kind::Release, "late", release()),
        (12 | 13, _) => apply(
            simulation,
            Kind::Network,
            "late",
            announced(simulation.announcer, network("10.77.20.10", "ControlPlane")),
        ),
        (14, _) if replicas < 2 => delete(simulation, &subject(Kind::Release, "late")),
        (14, _) => delete(simulation, &subject(Kind::Network, "late")),
        (15, Some(victim)) if matches!(kind, Kind::Cluster | Kind::NodePool) => {
            force_delete(simulation, &victim)
        }
        (_, Some(victim)) => delete(simulation, &victim),
        (_, None) => {}
    }
}

pub fn delete_everything(simulation: &mut Simulation) {
    for kind in [
        Kind::Release,
        Kind::Network,
        Kind::ClusterTemplate,
        Kind::Cluster,
        Kind::NodePool,
        Kind::NodePolicy,
        Kind::Addon,
    ] {
        for subject in &simulation.store.objects.subjects(kind) {
            delete(simulation, subject);
        }
    }
    // The hub's own go by themselves.
    let own = simulation
        .store
        .objects
        .backups
        .values()
        .filter(|backup| !backup.is_automatic());
    for backup in &Vec::from_iter(own.map(Meta::subject)) {
        delete(simulation, backup);
    }
}

/// Orders a restore in place, as the hub does once the snapshot has been seen to start.
pub fn restore(simulation: &mut Simulation, name: &str, abandon: bool) {
    simulation.world.snapshots.insert(SNAPSHOT.sha256);
    order_restore(simulation, name, abandon);
}

/// Ordering one that is unfinished again changes only `abandon`.
pub fn order_restore(simulation: &mut Simulation, name: &str, abandon: bool) {
    let objects = &simulation.store.objects;
    let cluster = objects.clusters.get(&subject(Kind::Cluster, name).key);
    let Some(cluster) = cluster.filter(|cluster| cluster.is_initialized()) else {
        return;
    };
    let under_way = cluster.restore().map(|progress| progress.since);
    let is_unfinished = |restore: &&Restore| {
        let has_begun =
            restore.spec.cluster.uid == cluster.id() && Some(restore.spec.since) == under_way;
        has_begun || restore.is_pending(cluster)
    };
    let spoke = cluster.status.as_ref().and_then(|status| status.spoke);
    let spec = RestoreSpec {
        cluster: cluster.reference(),
        snapshot: SNAPSHOT,
        since: simulation.now,
        abandon,
        term: spoke.map_or(0, |spoke| spoke.term),
    };
    let unfinished = objects.restores.values().find(is_unfinished).cloned();
    let mut restore = unfinished.unwrap_or(Restore::of(cluster, spec));
    restore.spec.abandon = abandon;
    apply(
        simulation,
        Kind::Restore,
        restore.name().as_str(),
        json!(restore.spec),
    );
}
