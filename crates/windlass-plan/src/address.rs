//! Networks, and the claims on their addresses.

use std::{collections::HashSet, net::Ipv4Addr};

use windlass_api::{
    Key, Kind, Meta, Name, Reference, Subject,
    objects::{AddressClaim, AddressClaimSpec, Network, Provider, Purpose, SANDBOX_HOSTS},
};

use crate::{
    Code, Wait,
    pass::{Pass, Step, ready},
    view::Fate,
};

pub(crate) fn plan_network(pass: &mut Pass, network: &Network) {
    if !pass.hold(network) {
        return;
    }
    let claims = pass.view.claims_of(network.id());
    let waits: Vec<_> = if network.is_deleting() {
        let users = claims.iter().map(|claim| format!("{} has {}", claim.spec.owner.subject(), claim.spec.address));
        Vec::from_iter((!claims.is_empty()).then(|| Wait::new(Code::StillInUse).evidence(users)))
    } else {
        let age = |network: &Network| (network.metadata.creation_timestamp.clone(), network.name());
        let older = pass.view.world.objects.networks.values().filter(|other| age(other) < age(network));
        let clashes = older.filter_map(|other| network.clash_with(other));
        network.flaws().into_iter().chain(clashes).map(Wait::invalid).collect()
    };
    let mut judged = network.clone();
    let status = judged.status.get_or_insert_default();
    status.used = claims.len() as u64;
    status.total = network.spec.ranges.iter().map(|it| u64::from(it.last.to_bits() - it.first.to_bits()) + 1).sum();
    pass.judge(network, &mut status.health, waits);
    pass.record(network, judged);
}

/// What an owner asks of a Network.
pub(crate) struct Request {
    pub owner: Reference,
    pub network: Name,
    pub purpose: Purpose,
    pub pinned: Option<Ipv4Addr>,
    pub is_for_sandbox: bool,
}

impl Request {
    /// For a sandbox's own address.
    pub fn for_sandbox(owner: Reference) -> Self {
        Self { owner, network: Name::fixed(SANDBOX_HOSTS), purpose: Purpose::Host, pinned: None, is_for_sandbox: true }
    }
}

/// An address comes from the named network or not at all.
pub(crate) fn claim(pass: &mut Pass, request: Request) -> Step<Ipv4Addr> {
    let Request { owner, network: name, purpose, pinned, is_for_sandbox } = request;
    let world = pass.view.world;
    if let Some(claim) = pass.view.claims_of(owner.uid).first() {
        return Ok(claim.spec.address);
    }
    let subject = Subject::new(Kind::Network, None, &name);
    let refuse = |code, why: String| Err(Wait::new(code).cause(format!("{subject} {why}")));
    let Some(network) = world.objects.networks.get(&subject.key) else {
        return match world.unreadable.contains_key(&subject) {
            true => Err(Wait::unreadable(&subject)),
            false => refuse(Code::NetworkMissing, "does not exist".into()),
        };
    };
    ready(network)?;
    if !network.spec.purposes.contains(&purpose) {
        return refuse(Code::NetworkUnsuitable, format!("does not list {purpose:?} among its purposes"));
    }
    if let Some(subnet) = world.subnet.filter(|subnet| is_for_sandbox && !subnet.contains(&network.spec.cidr)) {
        return refuse(Code::NetworkUnsuitable, format!("lies outside the sandbox subnet {subnet}"));
    }
    let gateway = world.subnet.and_then(|subnet| subnet.hosts().next());
    // A joined host has its own address, and one that is not wiped yet may still answer at a deleted cluster's.
    let hosts = world.objects.hosts.values().map(|host| &host.spec);
    let on_hosts: HashSet<_> =
        hosts.flat_map(|host| host.bindings.iter().filter_map(|it| it.holds).chain(host.address)).collect();
    let is_free = |address: &Ipv4Addr| {
        Some(*address) != gateway
            && !pass.claimed.contains(address)
            && !world.objects.claims.contains_key(&Key::global(&Name::of_address(*address)))
            && !on_hosts.contains(address)
    };
    let address = match pinned {
        Some(pinned) if !network.offers(pinned) => {
            return refuse(Code::NetworkUnsuitable, format!("has no range that holds {pinned}"));
        }
        Some(pinned) if !is_free(&pinned) => {
            return refuse(Code::AddressTaken, format!("has given {pinned} to another"));
        }
        Some(pinned) => pinned,
        None => match network.spec.ranges.iter().flat_map(|range| range.addresses()).find(is_free) {
            Some(address) => address,
            None => return refuse(Code::NetworkFull, "has no free address".into()),
        },
    };
    pass.claimed.insert(address);
    let spec = AddressClaimSpec { address, network: network.reference(), purpose, owner };
    pass.create(spec.owner.uid, AddressClaim::new(&address.to_string(), spec));
    Err(Wait::new(Code::Allocating))
}

/// A claim lasts while its owner wants the address, and then for as long as anything might answer at it.
pub(crate) fn plan_claim(pass: &mut Pass, claim: &AddressClaim) {
    let (view, AddressClaimSpec { owner, address, .. }) = (pass.view, &claim.spec);
    let in_use = match owner.kind {
        Kind::Cluster => view.cluster(owner).and_then(|cluster| Some(*cluster.status.as_ref()?.endpoint?.ip())),
        Kind::Host => view.host(owner).and_then(|host| host.spec.address),
        _ => view.machine(owner).and_then(|machine| view.host_of(machine)?.spec.address),
    };
    let is_wanted = !view.fate(owner).is_ending() && in_use.is_none_or(|in_use| in_use == *address);
    if is_wanted || view.fate(owner) == Fate::Unreadable || view.unreadable_child().is_some() {
        return;
    }
    let is_spare = !view.fate(owner).is_ending();
    let may_answer = (!is_spare && !view.machines_of(owner.uid).is_empty())
        || view
            .world
            .objects
            .hosts
            .values()
            .any(|host| host.spec.address == Some(*address) && host.spec.provider != Provider::Joined)
        || view.world.sandboxes.values().any(|sandbox| sandbox.address == *address);
    match (may_answer, claim.is_deleting()) {
        (true, _) => {}
        (false, false) => pass.delete(claim),
        (false, true) => pass.let_go(claim),
    }
}
