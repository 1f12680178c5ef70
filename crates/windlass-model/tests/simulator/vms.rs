//! VMs that boot and join, which those of VMware's simulator do not.

use std::collections::BTreeSet;

use jiff::SignedDuration;
use serde_json::json;
use windlass_api::forecast::Verb;
use windlass_api::objects::{Judged, Object};
use windlass_api::provisioning::ProviderError;
use windlass_api::{Code, HostId, Kind, Meta};
use windlass_model::forecast;
use windlass_plan::{Action, Write, plan};

use crate::scenarios::{codes, going_after, root_cause};
use crate::simulation::Simulation;
use crate::users::{self, apply, on_vsphere};

fn cluster(replicas: u32, cpus: u32) -> serde_json::Value {
    on_vsphere(
        users::replicated(users::cluster("stable", "sandbox-api"), replicas),
        cpus,
    )
}

fn on_vms(replicas: u32) -> Simulation {
    let mut simulation = Simulation::new(0);
    simulation.apply_cluster(cluster(replicas, 2));
    simulation.apply_pool(on_vsphere(users::pool("demo", 3), 2));
    assert_eq!(root_cause(&mut simulation, Kind::Cluster, "demo"), None);
    simulation
}

/// The Hosts of the workers, or of the replicas.
fn hosts(simulation: &Simulation, of_workers: bool) -> BTreeSet<HostId> {
    let hosts = simulation.store.objects.hosts.values();
    hosts
        .filter(|host| host.spec.bindings[0].ports.is_none() == of_workers)
        .map(Meta::id)
        .collect()
}

#[test]
fn new_size_replaces_every_vm_new_before_old_as_plan_says() {
    let simulation = &mut on_vms(3);
    let changes = [
        (Kind::Cluster, "demo", cluster(3, 8)),
        (
            Kind::NodePool,
            "workers",
            on_vsphere(users::pool("demo", 3), 8),
        ),
    ];
    let objects = changes
        .clone()
        .map(|(kind, name, spec)| users::object(simulation, kind, name, spec));
    let steps = forecast(&simulation.world, simulation.now, &objects, || false).steps;
    let of_workers = steps
        .iter()
        .filter(|step| step.subject.starts_with("machine/workers"))
        .map(|step| step.action);
    assert_eq!(
        Vec::from_iter(of_workers),
        [Verb::Create, Verb::Drain, Verb::Delete].repeat(3)
    );

    let old = simulation.hosts.vms.clone();
    for (kind, name, spec) in changes {
        apply(simulation, kind, name, spec);
    }
    for step in 0..400 {
        simulation.step(step % 7 == 0);
        let inside = simulation.inside();
        let open = inside.nodes.values().filter(|is_drained| !**is_drained);
        assert!(open.count() >= 3 && inside.members.len() >= 3);
        assert!(hosts(simulation, true).len() <= 4 && hosts(simulation, false).len() <= 4);
    }
    assert_eq!(root_cause(simulation, Kind::Cluster, "demo"), None);
    assert!(simulation.hosts.vms.is_disjoint(&old) && simulation.hosts.vms.len() == 6);
}

#[test]
fn new_certificate_or_folder_replaces_nothing() {
    let simulation = &mut on_vms(1);
    let (old, mut pool) = (
        simulation.hosts.vms.clone(),
        on_vsphere(users::pool("demo", 3), 2),
    );
    pool["hosts"]["vsphere"]["fingerprint"] = json!("1".repeat(64));
    pool["hosts"]["vsphere"]["folder"] = json!("new");
    simulation.apply_pool(pool);
    assert_eq!(
        (
            root_cause(simulation, Kind::Cluster, "demo"),
            &simulation.hosts.vms
        ),
        (None, &old)
    );
    let sources = simulation
        .store
        .objects
        .hosts
        .values()
        .filter_map(|host| host.spec.vm.as_ref());
    assert_eq!(
        sources
            .filter(|vm| json!(vm.source)["fingerprint"].is_string())
            .count(),
        3
    );
}

#[test]
fn replacement_waits_while_paused_and_spares_a_worker_with_local_volumes() {
    let simulation = &mut on_vms(1);
    let (old, demo) = (
        simulation.hosts.vms.clone(),
        users::subject(Kind::Cluster, "demo"),
    );
    let inside = simulation.inside();
    inside.local_volumes.insert(
        *inside.nodes.keys().next().unwrap(),
        vec!["volume data".into()],
    );
    users::set(simulation, &demo, "maintenance", json!({"paused": true}));
    simulation.apply_pool(on_vsphere(users::pool("demo", 3), 8));
    assert_eq!(
        (
            root_cause(simulation, Kind::NodePool, "workers").unwrap(),
            &simulation.hosts.vms
        ),
        (Code::RolloutPaused, &old)
    );
    users::set(simulation, &demo, "maintenance", json!({}));
    assert_eq!(
        root_cause(simulation, Kind::NodePool, "workers").unwrap(),
        Code::HoldsLocalVolumes
    );
    assert_eq!(
        (
            simulation.hosts.vms.intersection(&old).count(),
            simulation.hosts.vms.len()
        ),
        (2, 4)
    );
}

fn no_answer() -> ProviderError {
    ProviderError {
        code: Code::VsphereUnreachable,
        message: "no answer".into(),
    }
}

fn delete_behind_our_back(simulation: &mut Simulation, host: HostId) {
    simulation.power_off(host);
    simulation.hosts.vms.remove(&host);
}

#[test]
fn deleted_vm_is_replaced_once_vcenter_says_so_but_never_a_sole_replicas() {
    let simulation = &mut on_vms(1);
    let worker = hosts(simulation, true).pop_first().unwrap();
    simulation.hosts.provider_errors.insert(worker, no_answer());
    delete_behind_our_back(simulation, worker);
    assert_eq!(going_after(simulation, 1), 0);
    simulation.hosts.provider_errors.clear();
    simulation.power_off(worker);
    assert_eq!(root_cause(simulation, Kind::Cluster, "demo"), None);
    assert!(!hosts(simulation, true).contains(&worker));

    let replica = hosts(simulation, false);
    delete_behind_our_back(simulation, *replica.first().unwrap());
    assert_eq!(
        (going_after(simulation, 3600), hosts(simulation, false)),
        (0, replica)
    );
    assert!(codes(simulation, Kind::Cluster, "demo").contains(&Code::VmGone));
}

#[test]
fn dead_node_stays_until_its_vm_is_off_whatever_its_budgets_say() {
    let simulation = &mut on_vms(1);
    let host = hosts(simulation, true).pop_first().unwrap();
    let machine = simulation.hosts.all[&host].made_for.unwrap();
    let has_node = |simulation: &Simulation| {
        simulation
            .hosts
            .clusters
            .values()
            .any(|inside| inside.nodes.contains_key(&machine))
    };
    simulation
        .inside()
        .guarded
        .insert(machine, vec!["pod db".into()]);
    simulation.hosts.hung.insert(host);
    simulation.hosts.provider_errors.insert(host, no_answer());
    simulation.power_off(host);
    simulation.settle();
    assert_eq!(
        (going_after(simulation, 300), has_node(simulation)),
        (1, true)
    );
    simulation.hosts.provider_errors.clear();
    simulation.power_off(host);
    assert_eq!(
        (going_after(simulation, 1), has_node(simulation)),
        (0, false)
    );
}

#[test]
fn no_vm_is_made_for_a_host_that_is_being_deleted() {
    let simulation = &mut on_vms(1);
    simulation.apply_pool(on_vsphere(users::pool("demo", 4), 2));
    let host = loop {
        simulation.step(false);
        let mut checked = simulation
            .store
            .objects
            .hosts
            .values()
            .filter(|host| host.vm_id().is_none());
        if let Some(host) = checked.find(|host| {
            host.status
                .as_ref()
                .is_some_and(|status| status.vm.is_some())
        }) {
            break host.reference();
        }
    };
    users::delete(simulation, &host.subject());
    while simulation.store.objects.hosts.with_uid(host.uid).is_some() {
        simulation.step(false);
        assert!(!simulation.hosts.vms.contains(&host.uid));
    }
    assert_eq!(root_cause(simulation, Kind::Cluster, "demo"), None);
}

#[test]
fn host_that_is_deleted_before_it_has_a_vm_waits_only_for_its_machine() {
    let simulation = &mut on_vms(1);
    let id = hosts(simulation, true).pop_first().unwrap();
    let mut world = simulation.world.clone();
    let mut host = world.objects.hosts.with_uid(id).unwrap().clone();
    let mut machine = world
        .objects
        .machines
        .with_uid(host.owner().unwrap().uid)
        .unwrap()
        .clone();
    host.spec.key = None;
    host.status.as_mut().unwrap().vm = Some(Default::default());
    host.metadata.deletion_timestamp = Some((simulation.now - SignedDuration::from_secs(5)).into());
    machine.metadata.deletion_timestamp = Some(simulation.now.into());
    world.contacts.remove(&id);
    world.objects.insert(host.into());
    world.objects.insert(machine.into());

    let actions = plan(&world, simulation.now).actions;
    let health = actions.iter().find_map(|(_, action)| match action {
        Action::Write(Write::Status, Object::Host(host)) if host.id() == id => host.health(),
        _ => None,
    });
    let waits = health.unwrap().waits.iter();
    assert_eq!(
        Vec::from_iter(waits.map(|wait| wait.finding.code)),
        [Code::StillInUse]
    );
    assert_eq!(health.unwrap().deletion_reason, None);
}
