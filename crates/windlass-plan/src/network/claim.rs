//! A claim's life: probed, used while its owner wants it, and kept for as long as anything might answer at it.

use std::net::IpAddr;

use windlass_api::objects::{AddressClaim, AddressClaimStatus, Cluster, Host, Machine, Usage};
use windlass_api::protocol::Probed;
use windlass_api::{HasFamily, Meta, Reason};

use super::request::Request;
use super::{probes, sharing};
use crate::engine::Pass;
use crate::facts::{Fate, View};

pub(crate) fn plan(pass: &mut Pass, claim: &AddressClaim) {
    let view = pass.view;
    let owner = &claim.spec.owner;
    if view.is_frozen(owner.uid) || view.changes_hands(owner.uid) {
        return;
    }
    if claim.spec.reserved {
        if claim.is_deleting() {
            pass.let_go(claim);
        }
        return;
    }
    // The owner is a Cluster, a Machine or a Host.
    let cluster = view.objects.clusters.with_uid(owner.uid.into());
    let machine = view.objects.machines.with_uid(owner.uid.into());
    let whole = machine.map_or(owner.uid, |machine| machine.spec.cluster.uid.into());
    if view.readable(whole).is_err() || view.fate(owner) == Fate::Unreadable {
        return;
    }
    let (next, reason) = match cluster {
        _ if view.is_ending(owner) => (None, Reason::OwnerDeleted),
        Some(cluster) if claim.spec.service.is_some() => {
            (of_service(view, cluster, claim), Reason::Unused)
        }
        Some(cluster) => (of_api(view, cluster, claim), Reason::Unused),
        None => (of_host(view, machine, claim), Reason::Unused),
    };
    match next {
        // The first stage goes without saying, which saves a write.
        Some(status) if claim.status.is_none() && status == unchanged(claim) => {}
        Some(status) => {
            let mut next = claim.clone();
            next.status = Some(status);
            pass.record(claim, next);
        }
        None if may_answer(view, claim) => {}
        None => pass.discard(claim, reason),
    }
}

/// What a claim's status is to be; nothing, once it is not wanted.
type Next = Option<AddressClaimStatus>;

fn with_usage(usage: Usage) -> AddressClaimStatus {
    AddressClaimStatus {
        usage,
        ..AddressClaimStatus::default()
    }
}

fn unchanged(claim: &AddressClaim) -> AddressClaimStatus {
    claim.status.clone().unwrap_or(with_usage(claim.usage()))
}

fn of_host(view: &View, machine: Option<&Machine>, claim: &AddressClaim) -> Next {
    let host = match machine {
        Some(machine) => view.host_of(machine),
        None => view.objects.hosts.with_uid(claim.spec.owner.uid.into()),
    };
    let addresses: Vec<_> = host
        .into_iter()
        .flat_map(Host::addresses)
        .map(IpAddr::V4)
        .collect();
    let is_wanted = addresses.is_empty() || addresses.contains(&claim.spec.address);
    is_wanted.then(|| with_usage(Usage::InUse))
}

fn of_api(view: &View, cluster: &Cluster, claim: &AddressClaim) -> Next {
    if probes::is_settled_api_address(cluster, claim) {
        return Some(with_usage(Usage::InUse));
    }
    let is_settled = cluster.endpoint().is_some();
    let request = Request::for_api(cluster, cluster.spec.control_plane.api_network()?);
    if claim.usage() == Usage::InUse {
        return (!is_settled && request.fits(claim)).then(|| unchanged(claim));
    }
    let is_answered = is_settled || request.answer(view).is_some();
    on_trial(view, claim, &request, is_answered)
}

/// A Service keeps its address until a better one is ready, so that asking for one it cannot have does no harm.
fn of_service(view: &View, cluster: &Cluster, claim: &AddressClaim) -> Next {
    if cluster.service_network().is_none() || claim.usage() == Usage::Releasing {
        return release(view, claim);
    }
    let Some(services) = view.services_of(cluster.id()) else {
        return Some(unchanged(claim));
    };
    if claim.usage() != Usage::InUse {
        let asker = services.get(&claim.spec.service.as_ref()?.uid)?;
        let request = Request::for_service(cluster, asker, claim.spec.address.family())?;
        let mut status = on_trial(view, claim, &request, request.answer(view).is_some())?;
        if status.usage == Usage::InUse {
            status.health_port = asker.health_port;
            status.services = vec![asker.service.clone()];
        }
        return Some(status);
    }
    let users = sharing::users(view, cluster, claim);
    let Some(first) = users.first() else {
        return release(view, claim);
    };
    let mut status = with_usage(Usage::InUse);
    status.health_port = first.health_port;
    status
        .services
        .extend(users.iter().map(|user| user.service.clone()));
    Some(status)
}

fn release(view: &View, claim: &AddressClaim) -> Next {
    match claim.usage() {
        Usage::InUse => Some(with_usage(Usage::Releasing)),
        Usage::Releasing if probes::holdouts(view, claim).next().is_some() => {
            Some(unchanged(claim))
        }
        _ => None,
    }
}

/// An address that something else answers for stays claimed, so that it is not tried again while that lasts.
fn on_trial(view: &View, claim: &AddressClaim, request: &Request, is_answered: bool) -> Next {
    let network = view.network(&claim.spec.network);
    let is_offered = network.is_none_or(|network| network.offers(claim.spec.address));
    if claim.is_deleting()
        || !request.fits(claim)
        || !is_offered
        || view.is_ending(&claim.spec.network)
    {
        return None;
    }
    match probes::probed(view, claim) {
        Some(Probed::Answered(by)) => Some(AddressClaimStatus {
            answered_by: Some(by),
            ..with_usage(Usage::Skipped)
        }),
        Some(Probed::Free) if is_answered => None,
        Some(Probed::Free) => Some(with_usage(Usage::InUse)),
        _ if is_answered && claim.usage() != Usage::Skipped => None,
        _ => Some(unchanged(claim)),
    }
}

fn may_answer(view: &View, claim: &AddressClaim) -> bool {
    let owner = &claim.spec.owner;
    let address = claim.spec.address;
    let has_it =
        |host: &Host| !host.spec.provider.is_joined() && host.addresses().any(|own| own == address);
    let mut sandboxes = view.world.sandboxes.values();
    (view.is_ending(owner) && !view.machines_of(owner.uid).is_empty())
        || view.objects.hosts.values().any(has_it)
        || sandboxes.any(|sandbox| sandbox.address == address)
}
