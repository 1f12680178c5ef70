//! How what agents say that they run differs from what a restored hub would assign.

use std::collections::{BTreeMap, BTreeSet};
use std::net::IpAddr;

use jiff::Timestamp;
use windlass_api::objects::{AddressClaim, AddressClaimSpec, Cluster, Host, Purpose, Usage};
use windlass_api::operator::Differences;
use windlass_api::protocol::{Assignment, Duty, MachineAssignment, ServiceReport};
use windlass_api::{
    Addresses, Code, Digest, Finding, HasFamily, Key, Kind, MachineId, Meta, Name, Reference,
    Subject,
};

use super::record;
use super::record::Record;
use crate::facts::{View, sleep};
use crate::run;
use crate::wait::Wait;
use crate::world::{Index, World};

/// The differences, and what must be stored before the hub acts again.
#[derive(Debug, Default)]
pub struct Comparison {
    /// For the operator.
    pub differences: Differences,
    /// The Clusters and Hosts to freeze.
    pub frozen: BTreeSet<Subject>,
    /// The claims to store, in place of any that have their names.
    pub claims: Vec<AddressClaim>,
    /// Every object that differs.
    differing: BTreeSet<Subject>,
}

struct Comparer<'v> {
    view: &'v View<'v>,
    /// What shows each difference.
    evidence: BTreeMap<(Subject, Code), BTreeSet<String>>,
    claims: BTreeMap<IpAddr, AddressClaim>,
    /// The addresses that known hosts use as the hub remembers. An unknown key's word does not take those away.
    confirmed: BTreeSet<IpAddr>,
}

/// The same as [`compare`], for the store as it is once these records have been taken back.
pub fn compare_with(
    world: &World,
    now: Timestamp,
    held: &BTreeMap<Digest, Assignment>,
    records: &[Record],
) -> Differences {
    let mut mended = world.clone();
    for (place, object) in record::take_back(world, records) {
        match object {
            Some(object) => mended.put(object),
            None => mended.remove(&place),
        }
    }
    let before = compare(world, now, held).differing;
    let mut after = compare(&mended, now, held);
    for record in records {
        let Some(cluster) = mended.objects.clusters.with_uid(record.cluster) else {
            continue;
        };
        // The namespace of a cluster that the hub did not know is not known either.
        let is_it = |differing: &Subject| differing.local() == cluster.subject().local();
        if before.iter().any(is_it) && !after.differing.iter().any(is_it) {
            let taken_back = Finding::new(Code::ClusterTakenBack, &cluster.subject());
            after.differences.findings.push(taken_back);
        }
    }
    after.differences
}

/// `held` is what each agent says that it runs, by its key.
pub fn compare(world: &World, now: Timestamp, held: &BTreeMap<Digest, Assignment>) -> Comparison {
    let remembered = run::plan(world, now).assignments;
    let mut comparison = Comparison::default();
    let mut comparer = Comparer {
        view: &View::new(world, now),
        evidence: BTreeMap::new(),
        claims: BTreeMap::new(),
        confirmed: BTreeSet::new(),
    };
    for cluster in world.objects.clusters.values() {
        comparer.adopt_services(cluster);
    }
    let mut hosts = BTreeMap::new();
    for host in world.objects.hosts.values() {
        let Some(key) = host.spec.key else { continue };
        hosts.insert(key, host);
        let is_off = host.spec.powered_off || sleep::sleeper_on(comparer.view, host).is_some();
        comparison.differences.unheard += usize::from(!held.contains_key(&key) && !is_off);
        comparer.look_for(host, &remembered[&host.id()], held.get(&key));
    }
    for (key, assignment) in held {
        for (id, machine) in &assignment.machines {
            comparer.look_at(hosts.get(key).copied(), *id, machine);
        }
    }
    for (host, sandbox) in &world.sandboxes {
        if world.objects.hosts.with_uid(*host).is_none() {
            comparer.reserve(
                sandbox.address.into(),
                Kind::Host,
                &Name::fixed("unknown-sandbox"),
            );
        }
    }
    comparison.claims = comparer.claims.into_values().collect();
    for ((subject, code), lines) in comparer.evidence {
        let finding = Wait::new(code).evidence(lines).finding(&subject, true);
        comparison.differences.findings.push(finding);
        if matches!(code, Code::Frozen | Code::HostFrozen) {
            comparison.frozen.insert(subject.clone());
        }
        comparison.differing.insert(subject);
    }
    comparison
}

/// What going back to `remembered` would undo.
fn change(remembered: &MachineAssignment, held: &MachineAssignment) -> Option<&'static str> {
    use Duty::{ControlPlane, Worker};
    Some(match (&remembered.duty, &held.duty) {
        _ if remembered.cluster.name != held.cluster.name => "serves another cluster",
        _ if remembered.release != held.release => "runs another release",
        _ if remembered.revision != held.revision => "has other settings",
        _ if remembered.keys < held.keys => "has newer keys",
        _ if remembered.workers != held.workers => "knows of other workers",
        (Worker(then), Worker(now)) if then.tuning != now.tuning => "has other tuning",
        (ControlPlane(then), ControlPlane(now)) if then.replication != now.replication => {
            "knows of other replicas"
        }
        (ControlPlane(then), ControlPlane(now)) if then.addons != now.addons => "has other add-ons",
        _ => return None,
    })
}

fn api_address(machine: &MachineAssignment) -> Option<IpAddr> {
    Some(IpAddr::V4(*machine.cluster.api_address()?.ip()))
}

impl Comparer<'_> {
    fn note(&mut self, code: Code, subject: Subject, line: String) {
        let lines = self.evidence.entry((subject, code)).or_default();
        lines.insert(line);
    }

    fn claim_on(&self, address: IpAddr) -> Option<&AddressClaim> {
        self.claims.get(&address).or(self.view.claim_on(address))
    }

    fn claim(&mut self, spec: AddressClaimSpec) {
        let claim = AddressClaim::of(spec);
        self.claims.insert(claim.spec.address, claim);
    }

    /// Whether a known host still runs each Machine as the hub remembers it.
    fn look_for(&mut self, host: &Host, remembered: &Assignment, held: Option<&Assignment>) {
        let view = self.view;
        for (id, running) in held.into_iter().flat_map(|held| &held.machines) {
            if remembered.machines.contains_key(id) {
                self.confirmed.insert(running.address.into());
                self.confirmed.extend(api_address(running));
            }
        }
        for machine in view.guests_of(host) {
            let then = remembered.machines.get(&machine.id());
            let now = held.map(|held| held.machines.get(&machine.id()));
            let line = match (then, now) {
                (_, None) if sleep::order_for(view, machine).is_some() => continue,
                (_, None) => "has not said what it runs".into(),
                (Some(_), Some(None)) => format!("no longer runs {}", machine.subject()),
                (Some(then), Some(Some(now))) if let Some(change) = change(then, now) => {
                    change.into()
                }
                // It was still to be started when the backup was taken, or has been frozen before.
                (None, Some(Some(_))) if !machine.is_deleting() => {
                    format!("has started {}", machine.subject())
                }
                _ => continue,
            };
            if let Some(cluster) = view.cluster(&machine.spec.cluster) {
                let line = format!("{} {line}", host.subject());
                self.note(Code::Frozen, cluster.subject(), line);
            }
        }
    }

    /// Whether the hub knows a Machine that runs, and the addresses that it uses.
    fn look_at(&mut self, host: Option<&Host>, id: MachineId, machine: &MachineAssignment) {
        let objects = self.view.objects;
        let cluster = &machine.cluster;
        // A Cluster that has taken a spare is known to hosts by that spare's UID, and by its own name.
        let is_it =
            |known: &&Cluster| known.first_id() == cluster.uid && known.is_named(&cluster.name);
        let known = objects.clusters.with_uid(cluster.uid).filter(is_it);
        let known = known.or_else(|| objects.clusters.values().find(is_it));
        let mut bindings = host.iter().flat_map(|host| &host.spec.bindings);
        if !bindings.any(|binding| binding.machine.uid == id) {
            let line = format!("machine/{} runs at {}", machine.name, machine.address);
            if let Some(known) = known {
                let line = format!("{line}, and is not known");
                self.note(Code::Frozen, known.subject(), line);
            } else {
                let unknown = Subject::new(Kind::Cluster, None, &cluster.name);
                self.note(Code::ClusterUnknown, unknown, line.clone());
            }
            match host {
                Some(host) => self.note(Code::HostFrozen, host.subject(), line),
                None => self.reserve(machine.address.into(), Kind::Machine, &machine.name),
            }
        }
        // The hosts of the other workers may be off just now.
        for peer in machine.workers.values() {
            let mut hosts = objects.hosts.find(&Index::at(peer.address)).iter();
            if !hosts.any(|host| host.spec.address == Some(peer.address)) {
                self.reserve(peer.address.into(), Kind::Machine, &peer.name);
            }
        }
        let mut addresses: Vec<_> = match &machine.duty {
            Duty::Worker(duty) => duty.balancing.all().map(|(address, _)| *address).collect(),
            Duty::ControlPlane(duty) => {
                let grants = duty.services.iter().flat_map(BTreeMap::values);
                grants
                    .filter_map(|grant| grant.addresses)
                    .flat_map(Addresses::iter)
                    .collect()
            }
        };
        addresses.extend(api_address(machine));
        let is_its = |claim: &AddressClaim| {
            let owners = [cluster.uid, known.map_or(cluster.uid, Meta::id)];
            owners.contains(&claim.spec.owner.uid.into()) && claim.usage() != Usage::Releasing
        };
        for address in addresses {
            if !self.claim_on(address).is_some_and(is_its) {
                self.reserve(address, Kind::Cluster, &cluster.name);
            }
        }
    }

    fn reserve(&mut self, address: IpAddr, kind: Kind, user: &Name) {
        fn unknown<I: Default>(kind: Kind, name: Name) -> Reference<I> {
            Reference {
                kind,
                namespace: None,
                name,
                uid: I::default(),
            }
        }
        let owner = unknown(kind, user.clone());
        self.note(Code::AddressReserved, owner.subject(), address.to_string());
        let is_confirmed = self.confirmed.contains(&address);
        if self
            .claim_on(address)
            .is_none_or(|claim| !claim.spec.reserved && !is_confirmed)
        {
            self.claim(AddressClaimSpec {
                address,
                network: unknown(Kind::Network, Name::fixed("reserved")),
                purpose: Purpose::Host,
                owner,
                service: None,
                reserved: true,
                adopted: false,
            });
        }
    }

    /// Services come and go all the time, so those of a known cluster are given claims of their own.
    fn adopt_services(&mut self, cluster: &Cluster) {
        let view = self.view;
        let askers = view.services_of(cluster.id()).into_iter();
        let mut askers = Vec::from_iter(askers.flat_map(BTreeMap::values));
        // Of those that share an address, the last gets the claim. The others then join it by pinning the address.
        askers.sort_by_key(|asker| asker.asks == Ok(None));
        let addresses = |asker: &ServiceReport| asker.has.into_iter().flat_map(Addresses::iter);
        let held = askers
            .into_iter()
            .flat_map(|asker| addresses(asker).map(move |address| (asker, address)));
        for (asker, address) in held {
            // A cluster's own user can write a Service's status, so it takes nothing that another cluster has.
            let stays = |claim: &AddressClaim| {
                let is_its =
                    claim.services().contains(&asker.service) && claim.usage() == Usage::InUse;
                is_its || claim.spec.owner.uid != cluster.uid() || claim.spec.service.is_none()
            };
            let name = cluster.service_network_of(address.family());
            if let Some(network) =
                name.and_then(|name| view.objects.networks.get(&Key::global(&name)))
                && network.offers(address)
                && !self.claim_on(address).is_some_and(stays)
            {
                self.claim(AddressClaimSpec {
                    address,
                    network: network.reference(),
                    purpose: Purpose::LoadBalancer,
                    owner: cluster.reference().untyped(),
                    service: Some(asker.service.clone()),
                    reserved: false,
                    adopted: true,
                });
            }
        }
    }
}
