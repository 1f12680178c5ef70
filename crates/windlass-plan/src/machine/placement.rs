//! Giving a Machine a host, with its ports and user, in one write to that Host.

use std::collections::BTreeMap;
use std::net::{IpAddr, Ipv4Addr};

use foldhash::{HashMap, HashSet};
use ipnet::Ipv4Net;
use windlass_api::objects::{
    Binding, Cluster, Health, Host, HostSpec, Inventory, Judged, KUBEADM_CLUSTER, Machine, Ports,
    REPLICA_PORTS, Role, Selector, Usage, Vm, VmAddress, VmSource,
};
use windlass_api::{Code, FROZEN, Key, Meta, Name, ZONE};

use super::zones;
use crate::engine::{Pass, Scarce};
use crate::facts::memory::Ledger;
use crate::facts::{View, tuning};
use crate::network::address;
use crate::network::request::Request;
use crate::wait;
use crate::wait::{Step, Wait};

/// Each replica has three ports and a user by its slot on its host.
const FIRST_USER: u32 = 61000;
const SLOTS: u16 = (REPLICA_PORTS.end - REPLICA_PORTS.start) / 3;

/// Places the Machines of one pass.
pub(crate) struct Placer<'v> {
    /// By namespace and by the labels that are asked for, worked out once for all the Machines that ask.
    candidates: HashMap<(Option<Name>, BTreeMap<String, String>), Candidates<'v>>,
    memory: Ledger,
}

/// The hosts that one selector matches.
struct Candidates<'v> {
    matching: Vec<&'v Host>,
    /// Those that are fit for some Machine, the emptiest first.
    open: Vec<&'v Host>,
    /// How many at the start of `open` this pass has already written.
    spent: usize,
}

impl<'v> Placer<'v> {
    pub fn new(memory: Ledger) -> Self {
        let candidates = HashMap::default();
        Self { candidates, memory }
    }

    /// A Machine's cluster and host, once it has one.
    pub fn place(
        &mut self,
        pass: &mut Pass<'v>,
        machine: &Machine,
    ) -> Step<(&'v Cluster, &'v Host)> {
        let view = pass.view;
        let cluster = view.live_cluster(&machine.spec.cluster)?;
        match (
            view.host_of(machine),
            &machine.spec.host,
            &machine.spec.hosts.selector,
        ) {
            (Some(host), Some(_), _) => return Ok((cluster, host)),
            (Some(host), None, _) => {
                pass.update(machine, |next| next.spec.host = Some(host.name()));
            }
            (None, Some(_), _) => return Err(Wait::new(Code::ControlPlaneLost)),
            (None, None, Some(selector)) => {
                let user = machine.key();
                let asked = (user.namespace.clone(), selector.match_labels.clone());
                let candidates = self.candidates.entry(asked);
                let candidates =
                    candidates.or_insert_with(|| Candidates::new(view, selector, &user));
                candidates.choose(pass, &mut self.memory, machine, cluster, selector)?;
            }
            (None, None, None) => make_host(pass, &mut self.memory, machine, cluster)?,
        }
        Err(Wait::new(Code::Allocating))
    }
}

/// A sandbox or a VM of the Machine's own.
fn make_host(pass: &mut Pass, memory: &mut Ledger, machine: &Machine, cluster: &Cluster) -> Step {
    let view = pass.view;
    let hosts = &machine.spec.hosts;
    if hosts.is_sandbox() && view.world.subnet.is_none() {
        return Err(Wait::new(Code::NoSandboxes));
    }
    if view
        .objects
        .hosts
        .contains_key(&Key::global(&machine.name()))
    {
        return Err(Wait::new(Code::HostNameTaken));
    }
    let mut spec = HostSpec::new(hosts.provider().ok_or(Wait::new(Code::TooFewHosts))?);
    let mut labels = None;
    if let Some(mut source) = hosts.vm() {
        if let Some((zone, in_zone)) = zones::choose(view, machine, &source) {
            labels = Some([(ZONE.into(), zone.to_string())].into());
            source = in_zone;
        }
        let addresses = claim_cards(pass, machine, &source)?;
        let vm = Vm { source, addresses };
        spec.address = vm.address_of(0).map(|first| first.address.addr());
        spec.vm = Some(vm.into());
    } else {
        let short = |why| Wait::new(Code::MemoryShort).cause(format!("the hub's machine {why}"));
        memory.check_hub(view, machine).map_err(short)?;
        memory.add(view, machine);
        spec.address = Some(address::allocate(pass, &Request::for_sandbox(machine))?);
    }
    spec.bindings.extend(share(view, &[], machine, cluster));
    let mut host = Host::new(machine.name().as_str(), spec);
    host.metadata.labels = labels;
    pass.create(machine.id(), host);
    Ok(())
}

/// The address of each of a VM's network cards that does not use DHCP.
fn claim_cards(pass: &mut Pass, machine: &Machine, source: &VmSource) -> Step<Vec<VmAddress>> {
    let mut addresses = Vec::new();
    for (card, name) in (0..).zip(source.networks()) {
        let Some(name) = name else { continue };
        let request = Request::for_vm(machine, name.clone());
        let network = &request.network(pass.view)?.spec;
        let address = address::allocate(pass, &request)?;
        addresses.push(VmAddress {
            card,
            address: Ipv4Net::new_assert(address, network.cidr.prefix_len()),
            gateway: network.gateway,
            dns_servers: network.dns_servers.clone(),
        });
    }
    Ok(addresses)
}

impl<'v> Candidates<'v> {
    fn new(view: &View<'v>, selector: &Selector, user: &Key) -> Self {
        // A host that is kept for others is not even named.
        let matches = |host: &&Host| {
            host.is_open_to(user) && !host.spec.provider.is_dedicated() && selector.matches(*host)
        };
        let matching: Vec<_> = view.objects.hosts.values().filter(matches).collect();
        let mut open = matching.clone();
        open.retain(|host| at_work(host).is_ok());
        open.sort_by_key(|host| host.spec.bindings.len());
        Self {
            matching,
            open,
            spent: 0,
        }
    }

    /// A worker has a host to itself. Control planes share: each replica goes to the zone that has fewest of its
    /// cluster, and there to the host that has fewest of any.
    fn choose(
        &mut self,
        pass: &mut Pass,
        memory: &mut Ledger,
        machine: &Machine,
        cluster: &Cluster,
        selector: &Selector,
    ) -> Step {
        let view = pass.view;
        let is_replica = machine.spec.role == Role::ControlPlane;
        let offer = |host: &Host| {
            check(view, host, machine, cluster)?;
            let binding = share(view, &host.spec.bindings, machine, cluster)?;
            memory.check(view, host, machine).map(|()| binding)
        };
        let usable = self
            .open
            .partition_point(|host| is_replica || host.spec.bindings.is_empty());
        let open = &self.open[..usable];
        let zones = if is_replica {
            zones_of(view, cluster)
        } else {
            Vec::new()
        };
        let crowd = |host: &Host| crowd(&zones, cluster, host);
        let has_offer = |least: &usize| {
            open.iter()
                .any(|host| crowd(host) == *least && offer(host).is_ok())
        };
        let Some(least) = (0..=zones.len()).find(has_offer) else {
            let is_adopted = selector.match_labels.contains_key(KUBEADM_CLUSTER);
            let cause = match self.matching.len() {
                _ if is_adopted => "it waits for a node of kubeadm's to join".into(),
                0 if selector.match_labels.is_empty() => "no host is open to this namespace".into(),
                0 => format!(
                    "no host has the labels {selector}, of those that are open to this namespace"
                ),
                _ => format!("no host with the labels {selector} can take it"),
            };
            let refusal = |host: &&Host| Some(format!("{} {}", host.subject(), offer(host).err()?));
            let refusals = self.matching.iter().filter_map(refusal);
            let wait = Wait::new(Code::TooFewHosts).cause(cause).evidence(refusals);
            if is_adopted {
                return Err(wait.fix("Run the line from `windlass token create --approve` on another node, with `--adopt`; or lower the pool's `replicas`."));
            }
            return Err(wait);
        };
        // A host that this pass already writes is looked at again in the next.
        while open.get(self.spent).is_some_and(|host| pass.writes(*host)) {
            self.spent += 1;
        }
        for &host in open.iter().skip(self.spent) {
            if crowd(host) == least
                && !pass.writes(host)
                && let Ok(binding) = offer(host)
            {
                if !is_replica || pass.reserve(Scarce::Placement(cluster.id())) {
                    pass.update(host, |next| next.spec.bindings.push(binding));
                    if host.spec.provider.is_sandbox() {
                        memory.add(view, machine);
                    }
                }
                break;
            }
        }
        Ok(())
    }
}

/// Hosts without the label count as one zone.
fn zone_of<'h>(cluster: &Cluster, host: &'h Host) -> Option<&'h String> {
    let labels = host.metadata.labels.as_ref()?;
    labels.get(&cluster.spec.control_plane.zone_label)
}

/// The zone of each of a cluster's wanted replicas.
pub(crate) fn zones_of<'w>(view: &View<'w>, cluster: &Cluster) -> Vec<Option<&'w String>> {
    let replicas = view.control_plane_of(cluster.id());
    let wanted = replicas.filter(|replica| !replica.is_deleting());
    let hosts = wanted.filter_map(|replica| view.host_of(replica));
    hosts.map(|host| zone_of(cluster, host)).collect()
}

/// How many of those are in a host's zone.
pub(crate) fn crowd(zones: &[Option<&String>], cluster: &Cluster, host: &Host) -> usize {
    let own = zone_of(cluster, host);
    zones.iter().filter(|zone| **zone == own).count()
}

/// The cluster's API address, or else the one that it is about to try.
fn api_address(view: &View, cluster: &Cluster) -> Option<Ipv4Addr> {
    let mut claims = view.claims_for(cluster.id(), None).iter();
    let on_trial = claims.find(|claim| claim.usage() != Usage::Skipped);
    let settled = cluster.status.as_ref()?.api_address();
    match on_trial.map(|claim| claim.spec.address) {
        Some(IpAddr::V4(on_trial)) => settled.or(Some(on_trial)),
        _ => settled,
    }
}

/// What a host has and where it is; or why it can take no Machine at all.
fn at_work(host: &Host) -> Result<(&Inventory, Ipv4Addr), String> {
    if host.spec.drain || host.spec.retire {
        return Err("is drained".into());
    }
    if host.has_flag(FROZEN) {
        return Err("is frozen".into());
    }
    if !host.spec.approved {
        return Err("is not approved".into());
    }
    // Binding another Machine changes a Host's spec, which makes it no less ready.
    let is_ready = !host.is_deleting() && host.health().is_some_and(Health::is_ready);
    match (
        host.inventory().zip(host.spec.address),
        wait::explanations(host).next(),
    ) {
        (Some(known), _) if is_ready => Ok(known),
        (_, Some(first)) => Err(format!("is not ready: {}", first.cause)),
        (_, None) => Err("is not ready".into()),
    }
}

/// Why a host cannot take this Machine, whatever else it runs.
fn check(view: &View, host: &Host, machine: &Machine, cluster: &Cluster) -> Result<(), String> {
    let (&Inventory { architecture, .. }, address) = at_work(host)?;
    if let Some(node) = &host.spec.kubeadm {
        let own = cluster.adoption().map(|adoption| adoption.authority);
        if machine.spec.role != Role::Worker || own != Some(node.authority) {
            return Err(format!(
                "is the node {} of a kubeadm cluster, and can only be that cluster's worker",
                node.name
            ));
        }
    }
    if let Some(rollout) = view.rollout_of(machine)
        && let Some(refusal) = tuning::refusal(host, &rollout.tuning(rollout.target))
    {
        return Err(refusal);
    }
    let release = view.release(&machine.spec.release);
    if release.is_none_or(|release| release.spec.artifacts_for(architecture).is_none()) {
        return Err(format!(
            "is {architecture}, for which the release has no artifacts"
        ));
    }
    if let Some(flaw) = cluster.clash_with(IpAddr::V4(address).into()) {
        return Err(format!("is at {address}, which {} would hide", flaw.field));
    }
    if let Some((subnet, api)) = view.world.subnet.zip(api_address(view, cluster))
        && subnet.contains(&api)
        && !subnet.contains(&address)
    {
        return Err("is outside the sandbox subnet, where the cluster's API address is".into());
    }
    Ok(())
}

/// The Machine's share of a host that already has `others`, or why it can have none.
fn share(
    view: &View,
    others: &[Binding],
    machine: &Machine,
    cluster: &Cluster,
) -> Result<Binding, String> {
    let is_worker = machine.spec.role == Role::Worker;
    let named = |other: &Binding| {
        if other.machine.namespace != machine.key().namespace {
            return "a machine of another namespace".into();
        }
        other.machine.subject().to_string()
    };
    if let Some(other) = others
        .iter()
        .find(|other| is_worker || other.ports.is_none())
    {
        return Err(format!("is taken by {}", named(other)));
    }
    let mut binding = Binding {
        machine: machine.reference(),
        ports: None,
        user: None,
        holds: None,
    };
    if is_worker {
        return Ok(binding);
    }
    let api = cluster.status.as_ref().and_then(|status| status.api_port);
    let api = api.ok_or("cannot be given an API port yet")?;
    let has_the_port = |other: &&Binding| other.ports.is_some_and(|ports| ports.api == api);
    if let Some(other) = others.iter().find(has_the_port) {
        return Err(format!("already runs {}, on port {api}", named(other)));
    }
    let users: HashSet<_> = others.iter().filter_map(|other| other.user).collect();
    let user_of = |slot: u16| FIRST_USER + u32::from(slot);
    let slot = (0..SLOTS).find(|slot| !users.contains(&user_of(*slot)));
    let slot = slot.ok_or("has no room for another control plane")?;
    let first = REPLICA_PORTS.start + 3 * slot;
    binding.ports = Some(Ports {
        api,
        etcd: first,
        etcd_peer: first + 1,
        tunnel: first + 2,
    });
    binding.user = Some(user_of(slot));
    binding.holds = api_address(view, cluster);
    Ok(binding)
}
