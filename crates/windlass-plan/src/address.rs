//! The one allocator of addresses, for every cluster and every purpose.

use std::{collections::BTreeSet, net::Ipv4Addr};

use foldhash::HashSet;
use windlass_api::{
    Key, Kind, Meta, Name, Reference, Subject, Uid,
    objects::{
        AddressClaim, AddressClaimSpec, Binding, Cluster, Network, Purpose, SANDBOX_HOSTS, ServiceReference, Usage,
    },
    protocol::{Probed, ServiceReport},
};

use crate::{
    Code, Wait, claim, network,
    pass::{Pass, Step, ready},
    view::View,
};

/// What an owner asks of a Network.
pub(crate) struct Request {
    pub owner: Reference,
    pub service: Option<ServiceReference>,
    pub network: Name,
    pub purpose: Purpose,
    pub pinned: Option<Ipv4Addr>,
    /// An address that others already know it by. It keeps that, whichever Network is named now.
    pub keeps: Option<Ipv4Addr>,
    pub is_for_sandbox: bool,
}

impl Request {
    /// For a sandbox's own address.
    pub fn for_sandbox(owner: Reference) -> Self {
        let (network, purpose) = (Name::fixed(SANDBOX_HOSTS), Purpose::Host);
        Self { owner, service: None, network, purpose, pinned: None, keeps: None, is_for_sandbox: true }
    }

    /// For one of a VM's network cards.
    pub fn for_vm(machine: Reference, network: Name) -> Self {
        Self { network, is_for_sandbox: false, ..Self::for_sandbox(machine) }
    }

    /// For a cluster's API address.
    pub fn for_api(cluster: &Cluster, network: Name) -> Self {
        let plane = &cluster.spec.control_plane;
        Self {
            owner: cluster.reference(),
            service: None,
            network,
            purpose: Purpose::ControlPlane,
            pinned: plane.address,
            keeps: cluster.status.as_ref().and_then(|status| status.api_address()),
            is_for_sandbox: plane.hosts.sandbox.is_some(),
        }
    }

    /// For any Service of a cluster.
    pub fn for_services(cluster: &Cluster, network: Name) -> Self {
        Self { purpose: Purpose::LoadBalancer, pinned: None, keeps: None, ..Self::for_api(cluster, network) }
    }

    /// For one Service.
    pub fn for_service(cluster: &Cluster, network: Name, asker: &ServiceReport) -> Self {
        let pinned = asker.asks.clone().ok().flatten();
        let keeps = asker.has.filter(|has| pinned.is_none_or(|pinned| pinned == *has));
        Self { service: Some(asker.service.clone()), pinned, keeps, ..Self::for_services(cluster, network) }
    }

    /// Whether a claim of this owner's is what it asks for.
    pub fn fits(&self, claim: &AddressClaim) -> bool {
        let AddressClaimSpec { address, network, .. } = &claim.spec;
        self.keeps == Some(*address) || (network.name == self.network && self.pinned.is_none_or(|it| it == *address))
    }

    /// The claims that have been made for it and fit.
    pub fn claims<'w>(&self, view: &View<'w>) -> impl Iterator<Item = &'w AddressClaim> {
        let service = self.service.as_ref().map(|service| service.uid);
        view.claims_for(self.owner.uid, service).iter().copied().filter(|claim| self.fits(claim))
    }

    /// The claim that answers it. A late write can make a second, which is then released.
    pub fn answer<'w>(&self, view: &View<'w>) -> Option<&'w AddressClaim> {
        let in_use = self.claims(view).filter(|claim| claim.usage() == Usage::InUse);
        in_use.min_by_key(|claim| Some(claim.spec.address) != self.keeps)
    }

    fn refuse<T>(&self, code: Code, why: impl std::fmt::Display) -> Step<T> {
        Err(Wait::new(code).cause(format!("network/{} {why}", self.network)))
    }

    /// The named Network, if it can serve this request.
    pub fn network<'w>(&self, view: &View<'w>) -> Step<&'w Network> {
        let (world, subject) = (view.world, Subject::new(Kind::Network, None, &self.network));
        let Some(network) = world.objects.networks.get(&subject.key) else {
            return match world.unreadable.contains_key(&subject) {
                true => Err(Wait::unreadable(&subject)),
                false => self.refuse(Code::NetworkMissing, "does not exist"),
            };
        };
        if !windlass_api::objects::is_open_to(&network.spec.namespaces, &self.owner.subject().key) {
            return self.refuse(Code::NetworkUnsuitable, "is not open to this namespace");
        }
        ready(network)?;
        let (cidr, purpose) = (network.spec.cidr, self.purpose);
        let cluster =
            view.machine(&self.owner).filter(|_| !self.is_for_sandbox).map_or(&self.owner, |it| &it.spec.cluster);
        let unfit = if !network.spec.purposes.contains(&purpose) {
            format!("does not list {purpose:?} among its purposes")
        } else if let Some(subnet) = world.subnet.filter(|subnet| self.is_for_sandbox && !subnet.contains(&cidr)) {
            format!("lies outside the sandbox subnet {subnet}")
        } else if let Some(flaw) = view.cluster(cluster).and_then(|cluster| cluster.clash_with(cidr)) {
            format!("overlaps the cluster's {}", flaw.field)
        } else {
            return Ok(network);
        };
        self.refuse(Code::NetworkUnsuitable, unfit)
    }
}

/// An address comes from the named network or not at all.
pub(crate) fn claim(pass: &mut Pass, request: &Request) -> Step<Ipv4Addr> {
    let view = pass.view;
    if let Some(claim) = request.answer(view) {
        return Ok(claim.spec.address);
    }
    if let Some(claim) = request.claims(view).find(|claim| claim.usage() == Usage::Probing) {
        let failure = if let Some(Probed::Failed(why)) = claim::probed(view, claim) { Some(why) } else { None };
        return Err(Wait::new(Code::AddressProbing).evidence(failure));
    }
    let network = request.network(view)?;
    let address = choose(pass, request, network)?;
    pass.claimed.insert(address);
    let (owner, service, purpose) = (request.owner.clone(), request.service.clone(), request.purpose);
    let spec = AddressClaimSpec { address, network: network.reference(), purpose, owner, service, reserved: false };
    pass.create(spec.owner.uid, AddressClaim::new(&address.to_string(), spec));
    Err(Wait::new(Code::Allocating))
}

/// The addresses that are in use, with or without a claim.
pub(crate) struct Occupied {
    claimed: HashSet<Ipv4Addr>,
    /// Each with the UID of the cluster that may have it even so, if there is one.
    answering: BTreeSet<(Ipv4Addr, Option<Uid>)>,
}

impl Occupied {
    fn new(view: &View) -> Self {
        let objects = &view.world.objects;
        let gateway = view.world.subnet.and_then(|subnet| subnet.hosts().next());
        let endpoints = objects.clusters.values().filter_map(|it| it.spec.control_plane.endpoint.as_ref()?.address());
        // A joined host has its own address, and one that is not wiped yet may still answer at a deleted cluster's.
        let fixed = objects.hosts.values().filter_map(|host| host.spec.address).chain(endpoints).chain(gateway);
        let held = |it: &Binding| Some((it.holds?, view.machine(&it.machine).map(|machine| machine.spec.cluster.uid)));
        let held = objects.hosts.values().flat_map(|host| &host.spec.bindings).filter_map(held);
        Self {
            claimed: objects.claims.keys().filter_map(|key| key.name.as_str().parse().ok()).collect(),
            answering: fixed.map(|address| (address, None)).chain(held).collect(),
        }
    }

    fn is_taken(&self, address: Ipv4Addr, asker: Uid) -> bool {
        let users = self.answering.range((address, None)..).take_while(|(other, _)| *other == address);
        users.into_iter().any(|(_, cluster)| *cluster != Some(asker))
    }
}

/// The addresses that no one can be given, although they have no claim.
pub fn taken_without_claim(world: &crate::World) -> BTreeSet<Ipv4Addr> {
    let Occupied { claimed, answering } = Occupied::new(&View::new(world, Default::default()));
    answering.into_iter().map(|(address, _)| address).filter(|address| !claimed.contains(address)).collect()
}

fn choose(pass: &Pass, request: &Request, network: &Network) -> Step<Ipv4Addr> {
    let (view, occupied) = (pass.view, pass.occupied.get_or_init(|| Occupied::new(pass.view)));
    let claim_on = |address: Ipv4Addr| view.world.objects.claims.get(&Key::global(&Name::of_address(address)));
    let is_taken = |address: &Ipv4Addr| occupied.is_taken(*address, request.owner.uid);
    let is_free = |it: &Ipv4Addr| !occupied.claimed.contains(it) && !pass.claimed.contains(it) && !is_taken(it);
    let Some(pinned) = request.pinned else {
        let Some(free) = network.spec.ranges.iter().flat_map(|range| range.addresses()).find(is_free) else {
            let unusable = view.claims_of(network.id()).iter().filter_map(|claim| match claim.usage() {
                Usage::Skipped => Some(network::conflict(claim)),
                _ => claim::held_up_release(view, claim),
            });
            let taken = BTreeSet::from_iter(occupied.answering.iter().map(|(address, _)| *address).filter(is_taken));
            let unclaimed = taken.iter().filter(|it| network.offers(**it) && claim_on(**it).is_none());
            let unusable = unusable.chain(unclaimed.map(|it| format!("{it} is a host's own, or a cluster's endpoint")));
            return request.refuse(Code::NetworkFull, "has no free address").map_err(|wait| wait.evidence(unusable));
        };
        return Ok(free);
    };
    match claim_on(pinned) {
        _ if !network.offers(pinned) => {
            request.refuse(Code::NetworkUnsuitable, format!("has no range that holds {pinned}"))
        }
        Some(claim) if claim.usage() == Usage::Skipped => {
            Err(Wait::new(Code::AddressConflict).cause(network::conflict(claim)))
        }
        Some(claim) if claim.usage() == Usage::Releasing => {
            let why = claim::held_up_release(view, claim);
            Err(Wait::new(Code::AddressReleasing).cause(why.unwrap_or(format!("{pinned} is still being released"))))
        }
        _ if is_free(&pinned) => Ok(pinned),
        // Another namespace's names are not for this one to see.
        Some(claim) if claim.spec.owner == request.owner => {
            request.refuse(Code::AddressTaken, format!("has given {pinned} to {}", claim.user()))
        }
        _ => request
            .refuse(Code::AddressTaken, format!("has given {pinned} to another; `windlass get claims` says whom")),
    }
}
