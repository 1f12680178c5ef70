//! Giving a Machine a host, with its ports and user, in one write to that Host.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::net::Ipv4Addr;
use std::rc::Rc;

use foldhash::HashSet;
use windlass_api::objects::{
    Binding, Cluster, Health, Host, HostSpec, Inventory, Judged, Machine, Ports, Provider,
    REPLICA_PORTS, Role, Selector, Usage,
};
use windlass_api::{Key, Meta, Name};

use crate::pass::{Pass, Step};
use crate::replicas::{zone_of, zones_of};
use crate::view::View;
use crate::{Code, Wait, address, cluster, policy, vm};

/// Each cluster has one API port from here up, and each replica three ports and a user by its slot on its host.
const FIRST_API_PORT: u16 = 16443;
const FIRST_USER: u32 = 61000;
const SLOTS: u16 = (REPLICA_PORTS.end - REPLICA_PORTS.start) / 3;

/// The lowest port that no cluster has, so that any clusters can share a host.
pub(crate) fn free_api_port(pass: &mut Pass) -> u16 {
    let objects = &pass.view.world.objects;
    if pass.api_ports.is_empty() {
        let of_clusters = objects
            .clusters
            .values()
            .filter_map(|cluster| cluster.status.as_ref()?.api_port);
        let bindings = objects.hosts.values().flat_map(|host| &host.spec.bindings);
        pass.api_ports = of_clusters
            .chain(bindings.filter_map(|binding| Some(binding.ports?.api)))
            .collect();
    }
    (FIRST_API_PORT..30000)
        .find(|port| pass.api_ports.insert(*port))
        .unwrap_or(FIRST_API_PORT)
}

pub(crate) fn place<'v>(pass: &mut Pass<'v>, machine: &Machine) -> Step<&'v Host> {
    let cluster = cluster::live(pass, &machine.spec.cluster)?;
    match (
        pass.view.host_of(machine),
        &machine.spec.host,
        &machine.spec.hosts.selector,
    ) {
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
        _ if world
            .objects
            .hosts
            .contains_key(&Key::global(&machine.name())) =>
        {
            return Err(Wait::new(Code::HostNameTaken));
        }
        None => {
            let address = Some(address::claim(
                pass,
                &address::Request::for_sandbox(machine.reference()),
            )?);
            HostSpec {
                address,
                ..HostSpec::new(Provider::Sandbox)
            }
        }
        Some(source) => {
            let vm = vm::design(pass, machine, source)?;
            let address = vm.address_of(0).map(|first| first.address.addr());
            HostSpec {
                address,
                vm: Some(vm.into()),
                ..HostSpec::new(Provider::Vsphere)
            }
        }
    };
    let bindings = Vec::from_iter(share(pass.view, &[], machine, cluster).ok());
    pass.create(
        machine.id(),
        Host::new(machine.name().as_str(), HostSpec { bindings, ..spec }),
    );
    Ok(())
}

/// A namespace, and the labels that it asks for.
pub(crate) type Demand = (Option<Name>, BTreeMap<String, String>);

/// The hosts that one selector matches, worked out once in a pass for all the Machines that have it.
pub(crate) struct Market<'v> {
    matching: Vec<&'v Host>,
    /// Those that are fit for some Machine, the emptiest first.
    open: Vec<&'v Host>,
    /// How many at the start of `open` this pass has already written.
    spent: Cell<usize>,
}

impl<'v> Market<'v> {
    fn new(view: &View<'v>, selector: &Selector, user: &Key) -> Self {
        // A host that is kept for others is not even named.
        let hosts = view
            .world
            .objects
            .hosts
            .values()
            .filter(|host| host.is_open_to(user));
        let matching: Vec<_> = hosts
            .filter(|host| !host.spec.provider.is_for_one_machine() && selector.matches(*host))
            .collect();
        let mut open: Vec<_> = matching
            .iter()
            .copied()
            .filter(|host| at_work(host).is_ok())
            .collect();
        open.sort_by_key(|host| host.spec.bindings.len());
        Self {
            matching,
            open,
            spent: Cell::new(0),
        }
    }
}

/// A worker has a host to itself. Control planes share: each replica goes to the zone that has fewest of its
/// cluster, and there to the host that has fewest of any.
fn choose(pass: &mut Pass, machine: &Machine, cluster: &Cluster, selector: &Selector) -> Step {
    let (view, user, is_replica) = (
        pass.view,
        machine.key(),
        machine.spec.role == Role::ControlPlane,
    );
    let market = pass
        .markets
        .entry((user.namespace.clone(), selector.match_labels.clone()));
    let market = Rc::clone(market.or_insert_with(|| Market::new(view, selector, &user).into()));
    let offer = |host: &Host| {
        check(view, host, machine, cluster)
            .and_then(|()| share(view, &host.spec.bindings, machine, cluster))
    };
    let open = &market.open[..market
        .open
        .partition_point(|host| is_replica || host.spec.bindings.is_empty())];
    let zones = Vec::from_iter(zones_of(view, cluster).filter(|_| is_replica));
    let crowd = |host: &Host| {
        zones
            .iter()
            .filter(|zone| **zone == zone_of(cluster, host))
            .count()
    };
    let Some(least) = (0..=zones.len()).find(|least| {
        open.iter()
            .any(|host| crowd(host) == *least && offer(host).is_ok())
    }) else {
        let cause = match market.matching.len() {
            0 => format!(
                "no host has the labels {selector}, of those that are open to this namespace"
            ),
            _ => format!("no host with the labels {selector} can take it"),
        };
        let refusals = market
            .matching
            .iter()
            .filter_map(|host| Some(format!("{} {}", host.subject(), offer(host).err()?)));
        return Err(Wait::new(Code::TooFewHosts).cause(cause).evidence(refusals));
    };
    // A host that this pass already writes is looked at again in the next.
    market.spent.update(|spent| {
        spent
            + open
                .iter()
                .skip(spent)
                .take_while(|host| pass.writes(**host))
                .count()
    });
    let mut unwritten = open
        .iter()
        .skip(market.spent.get())
        .filter(|host| crowd(host) == least && !pass.writes(**host));
    if let Some((host, binding)) = unwritten.find_map(|host| Some((*host, offer(host).ok()?)))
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
    let mut on_trial = view
        .claims_for(cluster.id(), None)
        .iter()
        .filter(|claim| claim.usage() != Usage::Skipped);
    cluster
        .status
        .as_ref()?
        .api_address()
        .or_else(|| Some(on_trial.next()?.spec.address))
}

/// What a host has and where it is; or why it can take no Machine at all.
fn at_work(host: &Host) -> Result<(&Inventory, Ipv4Addr), String> {
    // Binding another Machine changes a Host's spec, which makes it no less ready.
    let is_ready = !host.is_deleting() && host.health().is_some_and(Health::is_ready);
    match host.inventory().zip(host.spec.address) {
        _ if host.spec.drain || host.spec.retire => Err("is drained".into()),
        _ if host.has_flag(windlass_api::FROZEN) => Err("is frozen".into()),
        _ if !host.spec.approved => Err("is not approved".into()),
        Some(known) if is_ready => Ok(known),
        _ => {
            let why = host
                .health()
                .and_then(|it| it.waits.first())
                .map(|it| format!(": {}", it.finding.cause));
            Err(format!("is not ready{}", why.unwrap_or_default()))
        }
    }
}

/// Why a host cannot take this Machine, whatever else it runs.
fn check(view: &View, host: &Host, machine: &Machine, cluster: &Cluster) -> Result<(), String> {
    let (inventory, address) = at_work(host)?;
    let rollout = machine
        .spec
        .pool
        .as_ref()
        .and_then(|pool| view.pool(pool)?.rollout());
    if let Some(refusal) = rollout.and_then(|it| policy::refusal(host, &it.tuning(it.target))) {
        return Err(refusal);
    }
    let release = view.release(&machine.spec.release);
    let is_on_the_bridge = |address| {
        view.world
            .subnet
            .is_some_and(|subnet| subnet.contains(&address))
    };
    if release.is_none_or(|release| release.spec.artifacts_for(inventory.architecture).is_none()) {
        Err(format!(
            "is {}, for which the release has no artifacts",
            inventory.architecture
        ))
    } else if let Some(flaw) = cluster.clash_with(address.into()) {
        Err(format!("is at {address}, which {} would hide", flaw.field))
    } else if api_address(view, cluster).is_some_and(is_on_the_bridge) && !is_on_the_bridge(address)
    {
        Err("is outside the sandbox subnet, where the cluster's API address is".into())
    } else {
        Ok(())
    }
}

/// The Machine's share of a host that already has `others`, or why it can have none.
fn share(
    view: &View,
    others: &[Binding],
    machine: &Machine,
    cluster: &Cluster,
) -> Result<Binding, String> {
    let is_worker = machine.spec.role == Role::Worker;
    let named = |other: &Binding| match other.machine.namespace == machine.key().namespace {
        true => other.machine.subject().to_string(),
        false => "a machine of another namespace".into(),
    };
    if let Some(other) = others
        .iter()
        .find(|other| is_worker || other.ports.is_none())
    {
        return Err(format!("is taken by {}", named(other)));
    } else if is_worker {
        return Ok(Binding {
            machine: machine.reference(),
            ports: None,
            user: None,
            holds: None,
        });
    }
    let api = cluster
        .status
        .as_ref()
        .and_then(|status| status.api_port)
        .ok_or("cannot be given an API port yet")?;
    if let Some(other) = others
        .iter()
        .find(|other| other.ports.is_some_and(|ports| ports.api == api))
    {
        return Err(format!("already runs {}, on port {api}", named(other)));
    }
    let users: HashSet<_> = others.iter().filter_map(|other| other.user).collect();
    let slot = (0..SLOTS)
        .find(|slot| !users.contains(&(FIRST_USER + u32::from(*slot))))
        .ok_or("has no room for another control plane")?;
    let holds = api_address(view, cluster);
    let first = REPLICA_PORTS.start + 3 * slot;
    let ports = Ports {
        api,
        etcd: first,
        etcd_peer: first + 1,
        tunnel: first + 2,
    };
    Ok(Binding {
        machine: machine.reference(),
        ports: Some(ports),
        user: Some(FIRST_USER + u32::from(slot)),
        holds,
    })
}
