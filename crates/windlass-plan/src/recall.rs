//! What a hub that has been restored remembers, against what its hosts run.
//!
//! A cluster whose replicas hold a newer [`Record`] is taken back from that. Whatever else has changed since the
//! backup is left as it is: a cluster is frozen, a host starts nothing, and each address
//! that is in use gets a claim.

use std::collections::{BTreeMap, BTreeSet};
use std::net::Ipv4Addr;

use jiff::Timestamp;
use windlass_api::objects::{
    AddressClaim, AddressClaimSpec, AddressClaimStatus, Cluster, Host, Object, Purpose, Usage,
};
use windlass_api::operator::Differences;
use windlass_api::protocol::{Assignment, Duty, MachineAssignment};
use windlass_api::{Digest, Key, Kind, Meta, Name, Reference, Subject, Uid};

use crate::ties::Tie;
use crate::view::View;
use crate::{Code, Wait, World};

/// The differences, and what must be stored before the hub acts again.
#[derive(Debug, Default)]
pub struct Comparison {
    /// For the operator.
    pub differences: Differences,
    /// The Clusters and Hosts to freeze.
    pub frozen: BTreeSet<Subject>,
    /// The claims to store, in place of any that have their names.
    pub claims: Vec<AddressClaim>,
}

struct Recall<'v> {
    view: &'v View<'v>,
    /// What shows each difference, by the code and the object.
    evidence: BTreeMap<(Subject, &'static str), (Code, BTreeSet<String>)>,
    claims: BTreeMap<Ipv4Addr, AddressClaim>,
    /// The addresses that known hosts use as the hub remembers. An unknown key's word does not take those away.
    confirmed: BTreeSet<Ipv4Addr>,
    unheard: usize,
}

/// All that the store holds of one cluster. Its replicas keep a copy, for a hub that has lost its store.
#[derive(Clone, Debug)]
pub struct Record {
    /// The Cluster's UID.
    pub cluster: Uid,
    /// The Cluster, and all that it owns or uses.
    pub objects: Vec<Object>,
}

/// The Cluster with this UID and all that it owns, as they are stored.
fn parts(world: &World, cluster: Uid) -> Vec<Subject> {
    let objects = &world.objects;
    let (follows, mut parts) = (Tie::Follows(Some(cluster)), Vec::new());
    parts.extend(objects.clusters.with_uid(cluster).map(Meta::subject));
    parts.extend(objects.addons.tied(&follows).iter().map(Meta::subject));
    parts.extend(objects.backups.tied(&follows).iter().map(Meta::subject));
    parts.extend(objects.claims.tied(&follows).iter().map(Meta::subject));
    for pool in objects.pools.tied(&follows).iter() {
        parts.push(pool.subject());
        parts.extend(
            objects
                .policies
                .tied(&Tie::Names(pool.key()))
                .iter()
                .map(Meta::subject),
        );
    }
    for machine in objects.machines.tied(&follows).iter() {
        let own_hosts = objects
            .hosts
            .tied(&Tie::To(machine.id()))
            .iter()
            .filter(|it| it.spec.provider.is_for_one_machine());
        parts.push(machine.subject());
        parts.extend(
            objects
                .claims
                .tied(&Tie::To(machine.id()))
                .iter()
                .map(Meta::subject),
        );
        parts.extend(own_hosts.map(Meta::subject));
    }
    parts
}

impl Record {
    /// The places of all that a record of this cluster holds: its parts, and the Hosts, Networks and Releases that it uses.
    pub fn places(world: &World, cluster: Uid) -> BTreeSet<Subject> {
        let objects = &world.objects;
        let mut places = BTreeSet::from_iter(parts(world, cluster));
        for machine in objects.machines.tied(&Tie::Follows(Some(cluster))).iter() {
            places.insert(machine.spec.release.subject());
            for host in objects.hosts.tied(&Tie::To(machine.id())).iter() {
                places.insert(host.subject());
                places.extend(
                    objects
                        .claims
                        .tied(&Tie::To(host.id()))
                        .iter()
                        .map(Meta::subject),
                );
            }
        }
        let claims = places.iter().filter_map(|place| {
            objects
                .claims
                .get(&place.key)
                .filter(|_| place.kind == Kind::AddressClaim)
        });
        places.extend(Vec::from_iter(
            claims.map(|claim| claim.spec.network.subject()),
        ));
        if let Some(cluster) = objects.clusters.with_uid(cluster) {
            places.extend(
                cluster
                    .service_network()
                    .map(|name| Subject::new(Kind::Network, None, &name)),
            );
            places.insert(Subject::new(Kind::Release, None, &cluster.spec.release));
            places.extend(cluster.upgrade().map(|upgrade| upgrade.to.subject()));
        }
        places
    }
}

/// What the store must hold for these records, oldest first, to be true: an object for each place, or none.
pub fn take_back(world: &World, records: &[Record]) -> BTreeMap<Subject, Option<Object>> {
    let mut changes = BTreeMap::new();
    // An address that one cluster has let go may be another's now, so all are cleared before any is filled.
    changes.extend(
        records
            .iter()
            .flat_map(|record| parts(world, record.cluster))
            .map(|place| (place, None)),
    );
    changes.extend(
        records
            .iter()
            .flat_map(|record| &record.objects)
            .map(|it| (it.subject(), Some(it.clone()))),
    );
    changes.retain(|place, new| world.as_edited(place) != *new);
    changes
}

/// The same as [`compare`], for the store as it is once these records have been taken back.
pub fn compare_with(
    world: &World,
    now: Timestamp,
    held: &BTreeMap<Digest, Assignment>,
    records: &[Record],
) -> Differences {
    let (mut mended, before) = (
        world.clone(),
        compare(world, now, held).differences.findings,
    );
    for (place, object) in take_back(world, records) {
        mended.remove(&place);
        object.into_iter().for_each(|object| mended.put(object));
    }
    let mut differences = compare(&mended, now, held).differences;
    for cluster in records
        .iter()
        .filter_map(|record| mended.objects.clusters.with_uid(record.cluster))
    {
        let was_amiss =
            |finding: &windlass_api::Finding| finding.subject == cluster.subject().to_string();
        if before.iter().any(was_amiss) && !differences.findings.iter().any(was_amiss) {
            differences
                .findings
                .push(Wait::new(Code::ClusterTakenBack).finding(&cluster.subject(), false));
        }
    }
    differences
}

/// `held` is what each agent says that it runs, by its key.
pub fn compare(world: &World, now: Timestamp, held: &BTreeMap<Digest, Assignment>) -> Comparison {
    let (view, remembered) = (View::new(world, now), crate::plan(world, now).assignments);
    let mut recall = Recall {
        view: &view,
        evidence: BTreeMap::new(),
        claims: BTreeMap::new(),
        confirmed: BTreeSet::new(),
        unheard: 0,
    };
    let hosts: BTreeMap<_, _> = world
        .objects
        .hosts
        .values()
        .filter_map(|host| Some((host.spec.key?, host)))
        .collect();
    world
        .objects
        .clusters
        .values()
        .for_each(|cluster| recall.adopt_services(cluster));
    for (key, host) in &hosts {
        recall.look_for(host, &remembered[&host.id()], held.get(key));
    }
    for (key, assignment) in held {
        assignment
            .machines
            .iter()
            .for_each(|(uid, machine)| recall.look_at(hosts.get(key).copied(), *uid, machine));
    }
    for (uid, sandbox) in &world.sandboxes {
        if world.objects.hosts.with_uid(*uid).is_none() {
            recall.reserve(sandbox.address, Kind::Host, &Name::fixed("unknown-sandbox"));
        }
    }
    let frozen = recall
        .evidence
        .iter()
        .filter(|(_, (code, _))| matches!(code, Code::Frozen | Code::HostFrozen));
    let findings = recall.evidence.iter().map(|((subject, _), (code, lines))| {
        Wait::new(*code)
            .evidence(lines.clone())
            .finding(subject, true)
    });
    Comparison {
        frozen: frozen.map(|((subject, _), _)| subject.clone()).collect(),
        differences: Differences {
            findings: findings.collect(),
            unheard: recall.unheard,
        },
        claims: recall.claims.into_values().collect(),
    }
}

/// What going back to `remembered` would undo.
fn change(remembered: &MachineAssignment, held: &MachineAssignment) -> Option<&'static str> {
    Some(match (&remembered.duty, &held.duty) {
        _ if remembered.release != held.release => "runs another release",
        _ if remembered.revision != held.revision => "has other settings",
        _ if remembered.workers != held.workers => "knows of other workers",
        (Duty::Worker(then), Duty::Worker(now)) if then.tuning != now.tuning => "has other tuning",
        (Duty::ControlPlane(then), Duty::ControlPlane(now))
            if then.replication != now.replication =>
        {
            "knows of other replicas"
        }
        (Duty::ControlPlane(then), Duty::ControlPlane(now)) if then.addons != now.addons => {
            "has other add-ons"
        }
        _ => return None,
    })
}

impl Recall<'_> {
    fn note(&mut self, code: Code, subject: Subject, line: String) {
        self.evidence
            .entry((subject, code.as_str()))
            .or_insert((code, BTreeSet::new()))
            .1
            .insert(line);
    }

    fn claim_on(&self, address: Ipv4Addr) -> Option<&AddressClaim> {
        let stored = || {
            self.view
                .world
                .objects
                .claims
                .get(&Key::global(&Name::of_address(address)))
        };
        self.claims.get(&address).or_else(stored)
    }

    /// Whether a known host still runs each Machine as the hub remembers it.
    fn look_for(&mut self, host: &Host, remembered: &Assignment, held: Option<&Assignment>) {
        self.unheard += usize::from(held.is_none() && !host.spec.powered_off);

        let running = held
            .into_iter()
            .flat_map(|it| &it.machines)
            .filter(|(uid, _)| remembered.machines.contains_key(uid));
        self.confirmed.extend(running.flat_map(|(_, it)| {
            it.cluster
                .api_address()
                .map(|endpoint| *endpoint.ip())
                .into_iter()
                .chain([it.address])
        }));
        for machine in host
            .spec
            .bindings
            .iter()
            .filter_map(|binding| self.view.machine(&binding.machine))
        {
            let line = match (
                remembered.machines.get(&machine.id()),
                held.map(|it| it.machines.get(&machine.id())),
            ) {
                (_, None) => Some("has not said what it runs".into()),
                (Some(_), Some(None)) => Some(format!("no longer runs {}", machine.subject())),
                (Some(then), Some(Some(now))) => change(then, now).map(String::from),
                // It was still to be started when the backup was taken, or has been frozen before.
                (None, Some(Some(_))) if !machine.is_deleting() => {
                    Some(format!("has started {}", machine.subject()))
                }
                (None, _) => None,
            };
            if let Some(line) = line.filter(|_| self.view.cluster(&machine.spec.cluster).is_some())
            {
                self.note(
                    Code::Frozen,
                    machine.spec.cluster.subject(),
                    format!("{} {line}", host.subject()),
                );
            }
        }
    }

    /// Whether the hub knows a Machine that runs, and the addresses that it uses.
    fn look_at(&mut self, host: Option<&Host>, uid: Uid, machine: &MachineAssignment) {
        let (objects, facts) = (&self.view.world.objects, &machine.cluster);
        if host.is_none_or(|host| {
            host.spec
                .bindings
                .iter()
                .all(|binding| binding.machine.uid != uid)
        }) {
            let line = format!("machine/{} runs at {}", machine.name, machine.address);
            match objects.clusters.with_uid(facts.uid) {
                Some(known) => self.note(
                    Code::Frozen,
                    known.subject(),
                    format!("{line}, and is not known"),
                ),
                None => self.note(
                    Code::ClusterUnknown,
                    Subject::new(Kind::Cluster, None, &facts.name),
                    line.clone(),
                ),
            }
            match host {
                Some(host) => self.note(Code::HostFrozen, host.subject(), line),
                None => self.reserve(machine.address, Kind::Machine, &machine.name),
            }
        }
        // Its fellows' hosts may be off just now.
        for peer in machine.workers.values() {
            if objects
                .hosts
                .values()
                .all(|host| host.spec.address != Some(peer.address))
            {
                self.reserve(peer.address, Kind::Machine, &peer.name);
            }
        }
        let of_services = match &machine.duty {
            Duty::Worker(duty) => Vec::from_iter(duty.balancing.addresses.keys().copied()),
            Duty::ControlPlane(duty) => duty
                .services
                .iter()
                .flatten()
                .filter_map(|(_, grant)| grant.address)
                .collect(),
        };
        for address in of_services
            .into_iter()
            .chain(facts.api_address().map(|endpoint| *endpoint.ip()))
        {
            if self.claim_on(address).is_none_or(|claim| {
                claim.spec.owner.uid != facts.uid || claim.usage() == Usage::Releasing
            }) {
                self.reserve(address, Kind::Cluster, &facts.name);
            }
        }
    }

    fn reserve(&mut self, address: Ipv4Addr, kind: Kind, user: &Name) {
        let nameless = |kind, name| Reference {
            kind,
            namespace: None,
            name,
            uid: Uid::default(),
        };
        let (owner, network) = (
            nameless(kind, user.clone()),
            nameless(Kind::Network, Name::fixed("reserved")),
        );
        self.note(Code::AddressReserved, owner.subject(), address.to_string());
        if self
            .claim_on(address)
            .is_none_or(|claim| !claim.spec.reserved && !self.confirmed.contains(&address))
        {
            let spec = AddressClaimSpec {
                address,
                network,
                purpose: Purpose::Host,
                owner,
                service: None,
                reserved: true,
            };
            self.claims
                .insert(address, AddressClaim::new(&address.to_string(), spec));
        }
    }

    /// Services come and go all the time, so those of a known cluster are given claims of their own.
    fn adopt_services(&mut self, cluster: &Cluster) {
        let services = self
            .view
            .spoke_of(cluster.id())
            .and_then(|spoke| spoke.services.as_ref());
        for (asker, address) in services
            .into_iter()
            .flatten()
            .filter_map(|(_, asker)| Some((asker, asker.has?)))
        {
            let is_its = |it: &AddressClaim| {
                it.spec.service.as_ref() == Some(&asker.service) && it.usage() == Usage::InUse
            };
            // A cluster's own user can write a Service's status, so it takes nothing that another cluster has.
            let is_anothers =
                |it: &AddressClaim| it.spec.owner.uid != cluster.id() || it.spec.service.is_none();
            let networks = &self.view.world.objects.networks;
            let network = cluster
                .service_network()
                .and_then(|name| networks.get(&Key::global(&name)));
            if let Some(network) = network.filter(|network| network.offers(address))
                && self
                    .claim_on(address)
                    .is_none_or(|claim| !is_its(claim) && !is_anothers(claim))
            {
                let (owner, service, purpose) = (
                    cluster.reference(),
                    Some(asker.service.clone()),
                    Purpose::LoadBalancer,
                );
                let spec = AddressClaimSpec {
                    address,
                    network: network.reference(),
                    purpose,
                    owner,
                    service,
                    reserved: false,
                };
                let status = AddressClaimStatus {
                    usage: Usage::InUse,
                    answered_by: None,
                    health_port: asker.health_port,
                };
                self.claims.insert(
                    address,
                    AddressClaim {
                        status: Some(status),
                        ..AddressClaim::new(&address.to_string(), spec)
                    },
                );
            }
        }
    }
}
