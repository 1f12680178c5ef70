//! Giving a Machine a host, with its ports and user, in one write to that Host.

use std::{collections::HashSet, net::Ipv4Addr};

use windlass_api::{
    Key, Meta,
    objects::{Binding, Cluster, Host, HostSpec, Machine, Ports, Provider, REPLICA_PORTS, Role, Selector, Usage},
    protocol::{FLOATING, LASTING, UPGRADING, VIRTUAL},
};

use crate::{
    Code, Wait, address, cluster,
    pass::{Pass, Step},
    policy,
    replicas::replicas_in_zone_of,
    view::View,
    vm,
};

/// Each cluster has one API port from here up, and each replica three ports and a user by its slot on its host.
const FIRST_API_PORT: u16 = 16443;
const FIRST_USER: u32 = 61000;
const SLOTS: u16 = (REPLICA_PORTS.end - REPLICA_PORTS.start) / 3;

/// The lowest port that no cluster has, so that any clusters can share a host.
pub(crate) fn free_api_port(pass: &mut Pass) -> u16 {
    let objects = &pass.view.world.objects;
    if pass.api_ports.is_empty() {
        let of_clusters = objects.clusters.values().filter_map(|cluster| cluster.status.as_ref()?.api_port);
        let bindings = objects.hosts.values().flat_map(|host| &host.spec.bindings);
        pass.api_ports = of_clusters.chain(bindings.filter_map(|binding| Some(binding.ports?.api))).collect();
    }
    (FIRST_API_PORT..30000).find(|port| pass.api_ports.insert(*port)).unwrap_or(FIRST_API_PORT)
}

pub(crate) fn place<'v>(pass: &mut Pass<'v>, machine: &Machine) -> Step<&'v Host> {
    let cluster = cluster::live(pass, &machine.spec.cluster)?;
    match (pass.view.host_of(machine), &machine.spec.host, &machine.spec.hosts.selector) {
        (Some(host), Some(_), _) => return Ok(host),
        (Some(host), None, _) => {
            let mut bound = machine.clone();
            bound.spec.host = Some(host.name());
            pass.update(bound);
        }
        (None, Some(_), _) => return Err(Wait::new(Code::ControlPlaneLost)),
        (None, None, Some(selector)) => choose(pass, machine, cluster, selector)?,
        (None, None, None) => make_host(pass, machine, cluster)?,
    }
    Err(Wait::new(Code::Allocating))
}

/// A sandbox or a VM of the Machine's own.
fn make_host(pass: &mut Pass, machine: &Machine, cluster: &Cluster) -> Step {
    let world = pass.view.world;
    let spec = match &machine.spec.hosts.vsphere {
        None if world.subnet.is_none() => return Err(Wait::new(Code::NoSandboxes)),
        _ if world.objects.hosts.contains_key(&Key::global(&machine.name())) => {
            return Err(Wait::new(Code::HostNameTaken));
        }
        None => {
            let address = Some(address::claim(pass, &address::Request::for_sandbox(machine.reference()))?);
            HostSpec { address, ..HostSpec::new(Provider::Sandbox) }
        }
        Some(source) => {
            let vm = vm::design(pass, machine, cluster, source)?;
            let address = vm.address_of(0).map(|first| first.address.addr());
            HostSpec { address, vm: Some(vm.into()), ..HostSpec::new(Provider::Vsphere) }
        }
    };
    let bindings = Vec::from_iter(share(pass.view, &[], machine, cluster).ok());
    pass.create(machine.id(), Host::new(machine.name().as_str(), HostSpec { bindings, ..spec }));
    Ok(())
}

/// A worker has a host to itself. Control planes share: each replica goes to the zone that has fewest of its
/// cluster, and there to the host that has fewest of any.
fn choose(pass: &mut Pass, machine: &Machine, cluster: &Cluster, selector: &Selector) -> Step {
    let hosts = pass.view.world.objects.hosts.values();
    // A host that is kept for others is not even named.
    let hosts = hosts.filter(|host| windlass_api::objects::is_open_to(&host.spec.namespaces, &machine.key()));
    let matching: Vec<_> =
        hosts.filter(|host| !host.spec.provider.is_for_one_machine() && selector.matches(*host)).collect();
    let (mut offers, mut refusals) = (Vec::new(), Vec::new());
    for host in &matching {
        match check(pass, host, machine, cluster).and_then(|()| share(pass.view, &host.spec.bindings, machine, cluster))
        {
            Ok(binding) => offers.push((*host, binding)),
            Err(reason) => refusals.push(format!("{} {reason}", host.subject())),
        }
    }
    if offers.is_empty() {
        let cause = match matching.len() {
            0 => format!("no host has the labels {selector}, of those that are open to this namespace"),
            _ => format!("no host with the labels {selector} can take it"),
        };
        return Err(Wait::new(Code::TooFewHosts).cause(cause).evidence(refusals));
    }
    let is_replica = machine.spec.role == Role::ControlPlane;
    let crowd = |host: &Host| if is_replica { replicas_in_zone_of(pass.view, cluster, host) } else { 0 };
    let emptiest = offers.iter().map(|(host, _)| crowd(host)).min();
    // A host that this pass already writes is looked at again in the next.
    let open = offers.into_iter().filter(|(host, _)| Some(crowd(host)) == emptiest && !pass.writes(*host));
    if let Some((host, binding)) = open.min_by_key(|(host, _)| host.spec.bindings.len())
        && (!is_replica || pass.placing.insert(cluster.id()))
    {
        let mut bound = host.clone();
        bound.spec.bindings.push(binding);
        pass.update(bound);
    }
    Ok(())
}

/// The cluster's API address, or else the one that it is about to try.
fn api_address(view: &View, cluster: &Cluster) -> Option<Ipv4Addr> {
    let mut on_trial = view.claims_for(cluster.id(), None).iter().filter(|claim| claim.usage() != Usage::Skipped);
    cluster.status.as_ref()?.api_address().or_else(|| Some(on_trial.next()?.spec.address))
}

/// Why a host cannot take this Machine, whatever else it runs.
fn check(pass: &Pass, host: &Host, machine: &Machine, cluster: &Cluster) -> Result<(), String> {
    if host.spec.drain || host.spec.retire {
        return Err("is drained".into());
    } else if host.annotation(windlass_api::FROZEN).is_some() {
        return Err("is frozen".into());
    }
    let rollout = machine.spec.pool.as_ref().and_then(|pool| pass.view.pool(pool)?.rollout());
    if let Some(refusal) = rollout.and_then(|it| policy::refusal(pass.view, host, &it.tuning(it.target))) {
        return Err(refusal);
    }
    let inventory = host.inventory();
    // Binding another Machine changes a Host's spec, which makes it no less ready.
    let is_ready = !host.is_deleting() && host.status.as_ref().is_some_and(|status| status.health.is_ready());
    let (true, true, Some(inventory), Some(address)) = (host.spec.approved, is_ready, inventory, host.spec.address)
    else {
        let why = host.status.iter().flat_map(|it| &it.health.waits).next().map(|it| format!(": {}", it.finding.cause));
        return Err(if host.spec.approved {
            format!("is not ready{}", why.unwrap_or_default())
        } else {
            "is not approved".into()
        });
    };
    let release = pass.view.release(&machine.spec.release);
    let is_demanding = machine.spec.replicated || cluster.spec.control_plane.endpoint.is_some();
    let is_changing = release.is_some_and(|release| !release.spec.is_plain())
        || cluster.upgrade().is_some()
        || cluster.release().is_some_and(|bound| *bound != machine.spec.release);
    let minds_vms =
        machine.spec.pool.is_none() && pass.view.workers_of(cluster.id()).any(|it| it.spec.hosts.vsphere.is_some());
    let is_lasting =
        machine.spec.pool.is_none() && (cluster.restore().is_some() || !machine.spec.api_server.is_plain());
    let is_on_the_bridge = |address| pass.view.world.subnet.is_some_and(|subnet| subnet.contains(&address));
    if release.is_none_or(|release| release.spec.artifacts_for(inventory.architecture).is_none()) {
        Err(format!("is {}, for which the release has no artifacts", inventory.architecture))
    } else if (is_demanding && inventory.protocol < FLOATING)
        || (is_changing && inventory.protocol < UPGRADING)
        || (minds_vms && inventory.protocol < VIRTUAL)
        || (is_lasting && inventory.protocol < LASTING)
    {
        Err("has an agent that is too old for this cluster".into())
    } else if let Some(flaw) = cluster.clash_with(address.into()) {
        Err(format!("is at {address}, which {} would hide", flaw.field))
    } else if api_address(pass.view, cluster).is_some_and(is_on_the_bridge) && !is_on_the_bridge(address) {
        Err("is outside the sandbox subnet, where the cluster's API address is".into())
    } else {
        Ok(())
    }
}

/// The Machine's share of a host that already has `others`, or why it can have none.
fn share(view: &View, others: &[Binding], machine: &Machine, cluster: &Cluster) -> Result<Binding, String> {
    let is_worker = machine.spec.role == Role::Worker;
    let named = |other: &Binding| match other.machine.namespace == machine.key().namespace {
        true => other.machine.subject().to_string(),
        false => "a machine of another namespace".into(),
    };
    if let Some(other) = others.iter().find(|other| is_worker || other.ports.is_none()) {
        return Err(format!("is taken by {}", named(other)));
    } else if is_worker {
        return Ok(Binding { machine: machine.reference(), ports: None, user: None, holds: None });
    }
    let api = cluster.status.as_ref().and_then(|status| status.api_port).ok_or("cannot be given an API port yet")?;
    if let Some(other) = others.iter().find(|other| other.ports.is_some_and(|ports| ports.api == api)) {
        return Err(format!("already runs {}, on port {api}", named(other)));
    }
    let users: HashSet<_> = others.iter().filter_map(|other| other.user).collect();
    let slot = (0..SLOTS)
        .find(|slot| !users.contains(&(FIRST_USER + u32::from(*slot))))
        .ok_or("has no room for another control plane")?;
    let holds = api_address(view, cluster);
    let first = REPLICA_PORTS.start + 3 * slot;
    let ports = Ports { api, etcd: first, etcd_peer: first + 1, tunnel: first + 2 };
    Ok(Binding { machine: machine.reference(), ports: Some(ports), user: Some(FIRST_USER + u32::from(slot)), holds })
}
