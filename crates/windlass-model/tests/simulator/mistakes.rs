//! What users do that could cost a cluster: invalid edits, objects that cannot be read, restores, and deleted hosts.

use rand::RngExt;
use rand::seq::IndexedRandom;
use serde_json::json;
use windlass_api::objects::{Host, Object, Provider, Stage};
use windlass_api::{ABANDON, Kind, Meta, Subject};
use windlass_model::peer_of;
use windlass_plan::Write;

use crate::simulation::Simulation;
use crate::users::{self, subject};

/// No host may ever be given one of these.
pub const TINY_MEMORY: &str = "4Mi";
pub const BAD_SYSCTL: &str = "not a sysctl";

/// Does `harm` to an object of one of these kinds, if the chosen kind has any.
fn do_to_any(simulation: &mut Simulation, kinds: &[Kind], harm: fn(&mut Simulation, &Subject)) {
    let kind = *kinds.choose(&mut simulation.random).unwrap();
    let subjects = simulation.store.objects.subjects(kind);
    if let Some(subject) = subjects.choose(&mut simulation.random) {
        harm(simulation, subject);
    }
}

pub fn random_risk(simulation: &mut Simulation) {
    let cluster = *["red", "blue"].choose(&mut simulation.random).unwrap();
    let edited = [Kind::Cluster, Kind::NodePool, Kind::NodePolicy];
    let all = [
        Kind::Cluster,
        Kind::NodePool,
        Kind::NodePolicy,
        Kind::Machine,
        Kind::Host,
        Kind::Addon,
        Kind::Backup,
    ];
    match simulation.random.random_range(0..12) {
        0..3 => do_to_any(simulation, &edited, edit_wrongly),
        3 | 4 => do_to_any(simulation, &all, garble),
        5 => {
            let name = format!("by-hand-{}", simulation.store.version);
            users::apply(simulation, Kind::Backup, &name, json!({"cluster": cluster}));
        }
        6 => do_to_any(simulation, &[Kind::Backup], users::delete),
        7 | 8 => users::restore(simulation, cluster, false),
        9 => mend_what_was_never_read(simulation),
        _ => do_to_any(simulation, &[Kind::Host], delete_joined_host),
    }
}

/// As a store without rules would take it.
pub fn edit_wrongly(simulation: &mut Simulation, subject: &Subject) {
    let mut spec = json!(simulation.store.objects.get(subject))["spec"].take();
    match subject.kind {
        Kind::Cluster => spec["controlPlane"]["limits"]["memory"] = TINY_MEMORY.into(),
        Kind::NodePool => spec["hosts"] = json!({"selector": {"matchLabels": {"not a key": "x"}}}),
        _ => spec["sysctls"] = json!({BAD_SYSCTL: "1"}),
    }
    users::apply(simulation, subject.kind, subject.key.name.as_str(), spec);
}

/// Makes its spec unreadable to the hub, until it is next replaced.
pub fn garble(simulation: &mut Simulation, subject: &Subject) {
    let mut object = simulation.store.objects.get(subject).unwrap();
    *object.metadata_mut().generation.get_or_insert(0) += 1;
    simulation.store.garbled.insert(object.reference().uid);
    simulation.store.commit(object);
}

/// An object with no accepted spec to fall back on waits for a user, however it is deleted.
pub fn mend_what_was_never_read(simulation: &mut Simulation) {
    let store = &mut simulation.store;
    for object in Vec::from_iter(store.objects.all()) {
        let is_garbled = store.garbled.contains(&object.reference().uid);
        if is_garbled && json!(object)["status"]["accepted"].is_null() {
            assert!(store.write(Write::Update, object, simulation.now));
        }
    }
}

/// Whether each of its replicas can be lost, as `windlass delete host` asks before it overrules the store.
fn can_be_lost(simulation: &Simulation, host: &Host) -> bool {
    let (objects, hosts) = (&simulation.store.objects, &simulation.hosts);
    let machines = host
        .spec
        .bindings
        .iter()
        .filter_map(|binding| objects.machines.with_uid(binding.machine.uid));
    machines
        .filter_map(|machine| objects.clusters.with_uid(machine.spec.cluster.uid))
        .all(|cluster| {
            let members = cluster.members();
            let runs = |peer| {
                hosts
                    .machines()
                    .any(|(uid, machine)| peer_of(machine) == Some(peer) && hosts.is_on(*uid))
            };
            members.len() >= 3
                && cluster.upgrade().is_none()
                && members
                    .iter()
                    .all(|member| member.stage == Stage::Voting && runs(member.peer))
        })
}

/// If the store lets it go, the machine is switched off for good.
pub fn delete_joined_host(simulation: &mut Simulation, place: &Subject) {
    let mut host = simulation.store.objects.hosts[&place.key].clone();
    if host.spec.provider != Provider::Joined {
        return;
    }
    if can_be_lost(simulation, &host) {
        host.metadata.annotations = Some([(ABANDON.into(), "true".into())].into());
        simulation.store.commit(host.clone().into());
    }
    let stored: Object = simulation
        .store
        .objects
        .get(&subject(Kind::Host, host.name().as_str()))
        .unwrap();
    if simulation
        .store
        .write(Write::Delete, stored, simulation.now)
    {
        simulation.hosts.all.remove(&host.id());
        simulation.world.contacts.remove(&host.id());
    }
}
