//! The one allocator of addresses, for every cluster and every purpose.

use std::collections::BTreeSet;
use std::net::Ipv4Addr;

use windlass_api::objects::{
    AddressClaim, AddressClaimSpec, Binding, Cluster, Host, Network, Purpose, SANDBOX_HOSTS,
    ServiceReference, Usage,
};
use windlass_api::protocol::{Probed, ServiceReport};
use windlass_api::{Kind, Meta, Name, Reference, Subject, Uid};

use crate::pass::{Pass, Step};
use crate::ties::Tie;
use crate::view::View;
use crate::{Code, Wait, World, claim, network};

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
        Self {
            owner,
            service: None,
            network,
            purpose,
            pinned: None,
            keeps: None,
            is_for_sandbox: true,
        }
    }

    /// For one of a VM's network cards.
    pub fn for_vm(machine: Reference, network: Name) -> Self {
        Self {
            network,
            is_for_sandbox: false,
            ..Self::for_sandbox(machine)
        }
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
            keeps: cluster
                .status
                .as_ref()
                .and_then(|status| status.api_address()),
            is_for_sandbox: plane.hosts.sandbox.is_some(),
        }
    }

    /// For any Service of a cluster.
    pub fn for_services(cluster: &Cluster, network: Name) -> Self {
        Self {
            purpose: Purpose::LoadBalancer,
            pinned: None,
            keeps: None,
            ..Self::for_api(cluster, network)
        }
    }

    /// For one Service.
    pub fn for_service(cluster: &Cluster, network: Name, asker: &ServiceReport) -> Self {
        let pinned = asker.asks.clone().ok().flatten();
        let keeps = asker
            .has
            .filter(|has| pinned.is_none_or(|pinned| pinned == *has));
        Self {
            service: Some(asker.service.clone()),
            pinned,
            keeps,
            ..Self::for_services(cluster, network)
        }
    }

    /// Whether a claim of this owner's is what it asks for.
    pub fn fits(&self, claim: &AddressClaim) -> bool {
        let AddressClaimSpec {
            address, network, ..
        } = &claim.spec;
        self.keeps == Some(*address)
            || (network.name == self.network && self.pinned.is_none_or(|it| it == *address))
    }

    /// The claims that have been made for it and fit.
    pub fn claims<'w>(&self, view: &View<'w>) -> impl Iterator<Item = &'w AddressClaim> {
        let service = self.service.as_ref().map(|service| service.uid);
        view.claims_for(self.owner.uid, service)
            .iter()
            .filter(|claim| self.fits(claim))
    }

    /// The claim that answers it. A late write can make a second, which is then released.
    pub fn answer<'w>(&self, view: &View<'w>) -> Option<&'w AddressClaim> {
        let in_use = self
            .claims(view)
            .filter(|claim| claim.usage() == Usage::InUse);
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
        network::can_give(view, network)?;
        let (cidr, purpose) = (network.spec.cidr, self.purpose);
        let cluster = view
            .machine(&self.owner)
            .filter(|_| !self.is_for_sandbox)
            .map_or(&self.owner, |it| &it.spec.cluster);
        let unfit = if !network.spec.purposes.contains(&purpose) {
            format!("does not list {purpose:?} among its purposes")
        } else if let Some(subnet) = world
            .subnet
            .filter(|subnet| self.is_for_sandbox && !subnet.contains(&cidr))
        {
            format!("lies outside the sandbox subnet {subnet}")
        } else if let Some(flaw) = view
            .cluster(cluster)
            .and_then(|cluster| cluster.clash_with(cidr))
        {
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
    if let Some(claim) = request
        .claims(view)
        .find(|claim| claim.usage() == Usage::Probing)
    {
        let failure = if let Some(Probed::Failed(why)) = claim::probed(view, claim) {
            Some(why)
        } else {
            None
        };
        return Err(Wait::new(Code::AddressProbing).evidence(failure));
    }
    let network = request.network(view)?;
    let address = choose(pass, request, network)?;
    pass.claimed.insert(address);
    let (owner, service, purpose) = (
        request.owner.clone(),
        request.service.clone(),
        request.purpose,
    );
    let spec = AddressClaimSpec {
        address,
        network: network.reference(),
        purpose,
        owner,
        service,
        reserved: false,
    };
    pass.create(
        spec.owner.uid,
        AddressClaim::new(&address.to_string(), spec),
    );
    Err(Wait::new(Code::Allocating))
}

/// Whether something may answer at an address, claimed or not, that is no part of the cluster `asker`.
fn is_taken(world: &World, address: Ipv4Addr, asker: Uid) -> bool {
    let (objects, tie) = (&world.objects, Tie::At(address));
    let is_askers = |it: &Binding| {
        objects
            .machines
            .with_uid(it.machine.uid)
            .is_some_and(|machine| machine.spec.cluster.uid == asker)
    };
    // A joined host has its own address, and one that is not wiped yet may still answer at a deleted cluster's.
    let answers = |host: &Host| {
        host.spec.address == Some(address)
            || host
                .spec
                .bindings
                .iter()
                .any(|it| it.holds == Some(address) && !is_askers(it))
    };
    gateway(world) == Some(address)
        || !objects.clusters.tied(&tie).is_empty()
        || objects.hosts.tied(&tie).iter().any(answers)
}

fn gateway(world: &World) -> Option<Ipv4Addr> {
    world.subnet?.hosts().next()
}

/// The addresses of a Network that no one can be given, although they have no claim.
pub fn taken_without_claim(world: &World, network: &Network) -> BTreeSet<Ipv4Addr> {
    let objects = &world.objects;
    let ties = objects
        .hosts
        .ties()
        .map(|(tie, _)| tie)
        .chain(objects.clusters.ties().map(|(tie, _)| tie));
    let taken = ties.filter_map(|tie| {
        if let Tie::At(address) = tie {
            Some(*address)
        } else {
            None
        }
    });
    let offered = taken
        .chain(gateway(world))
        .filter(|address| network.offers(*address));
    offered
        .filter(|address| objects.claims.tied(&Tie::At(*address)).is_empty())
        .collect()
}

fn choose(pass: &Pass, request: &Request, network: &Network) -> Step<Ipv4Addr> {
    let view = pass.view;
    let is_taken = |address: &Ipv4Addr| is_taken(view.world, *address, request.owner.uid);
    let has_claim = |address: Ipv4Addr| {
        let place = || Subject::new(Kind::AddressClaim, None, &Name::of_address(address));
        view.claim_on(address).is_some() || view.world.unreadable.contains_key(&place())
    };
    let is_free = |it: &Ipv4Addr| !pass.claimed.contains(it) && !has_claim(*it) && !is_taken(it);
    let Some(pinned) = request.pinned else {
        let Some(free) = network
            .spec
            .ranges
            .iter()
            .flat_map(|range| range.addresses())
            .find(is_free)
        else {
            let unusable =
                view.claims_of(network.id())
                    .iter()
                    .filter_map(|claim| match claim.usage() {
                        Usage::Skipped => Some(network::conflict(claim)),
                        _ => claim::held_up_release(view, claim),
                    });
            let unclaimed = taken_without_claim(view.world, network)
                .into_iter()
                .filter(is_taken);
            let unusable = unusable.chain(
                unclaimed.map(|it| format!("{it} is a host's own, or a cluster's endpoint")),
            );
            return request
                .refuse(Code::NetworkFull, "has no free address")
                .map_err(|wait| wait.evidence(unusable));
        };
        return Ok(free);
    };
    match view.claim_on(pinned) {
        _ if !network.offers(pinned) => request.refuse(
            Code::NetworkUnsuitable,
            format!("has no range that holds {pinned}"),
        ),
        Some(claim) if claim.usage() == Usage::Skipped => {
            Err(Wait::new(Code::AddressConflict).cause(network::conflict(claim)))
        }
        Some(claim) if claim.usage() == Usage::Releasing => {
            let why = claim::held_up_release(view, claim);
            Err(Wait::new(Code::AddressReleasing)
                .cause(why.unwrap_or(format!("{pinned} is still being released"))))
        }
        _ if is_free(&pinned) => Ok(pinned),
        // Another namespace's names are not for this one to see.
        Some(claim) if claim.spec.owner == request.owner => request.refuse(
            Code::AddressTaken,
            format!("has given {pinned} to {}", claim.user()),
        ),
        _ => request.refuse(
            Code::AddressTaken,
            format!("has given {pinned} to another; `windlass get claims` says whom"),
        ),
    }
}
