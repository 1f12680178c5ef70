//! A claim's life: probed, used while its owner wants it, and kept for as long as anything might answer at it.

use windlass_api::objects::{
    AddressClaim, AddressClaimSpec, AddressClaimStatus, Cluster, Host, Machine, Provider, Usage,
};
use windlass_api::protocol::Probed;
use windlass_api::{Kind, Meta};

use crate::address::Request;
use crate::pass::{Pass, ready};
use crate::view::{Fate, View};

pub(crate) fn plan(pass: &mut Pass, claim: &AddressClaim) {
    let (view, owner) = (pass.view, &claim.spec.owner);
    if claim.spec.reserved {
        return if claim.is_deleting() {
            pass.let_go(claim)
        };
    }
    let cluster = view
        .machine(owner)
        .map_or(owner.uid, |machine| machine.spec.cluster.uid);
    let next = match view.fate(owner) {
        _ if view.unreadable_part_of(cluster).is_some() => return,
        Fate::Unreadable => return,
        Fate::Deleting | Fate::Gone => None,
        Fate::Live => match view.cluster(owner) {
            Some(cluster) if claim.spec.service.is_some() => of_service(view, cluster, claim),
            Some(cluster) => of_api(view, cluster, claim),
            None => of_host(view, claim),
        },
    };
    match next {
        // The first stage goes without saying, which saves a write.
        Some(status) if claim.status.is_none() && status.usage == claim.usage() => {}
        Some(status) => pass.record(
            claim,
            AddressClaim {
                status: Some(status),
                ..claim.clone()
            },
        ),
        None if may_answer(view, claim) => {}
        None if claim.is_deleting() => pass.let_go(claim),
        None => pass.delete(claim),
    }
}

/// What a claim's status is to be; nothing, once it is not wanted.
type Next = Option<AddressClaimStatus>;

fn as_it_is(claim: &AddressClaim) -> Next {
    Some(claim.status.clone().unwrap_or_default())
}

fn with_usage(usage: Usage) -> Next {
    Some(AddressClaimStatus {
        usage,
        ..AddressClaimStatus::default()
    })
}

fn of_host(view: &View, claim: &AddressClaim) -> Next {
    let owner = &claim.spec.owner;
    let host = if owner.kind == Kind::Host {
        view.host(owner)
    } else {
        view.machine(owner).and_then(|it| view.host_of(it))
    };
    with_usage(Usage::InUse).filter(|_| {
        host.is_none_or(|host| {
            host.addresses().next().is_none() || host.addresses().any(|it| it == claim.spec.address)
        })
    })
}

fn of_api(view: &View, cluster: &Cluster, claim: &AddressClaim) -> Next {
    let settled = cluster
        .status
        .as_ref()
        .filter(|status| status.endpoint.is_some());
    if settled.is_some_and(|status| status.api_address() == Some(claim.spec.address)) {
        return with_usage(Usage::InUse);
    }
    let request = Request::for_api(cluster, cluster.spec.control_plane.api_network()?);
    match claim.usage() {
        Usage::InUse => as_it_is(claim).filter(|_| settled.is_none() && request.fits(claim)),
        _ => on_trial(
            view,
            claim,
            &request,
            settled.is_some() || request.answer(view).is_some(),
        ),
    }
}

/// A Service keeps its address until a better one is ready, so that asking for one it cannot have does no harm.
fn of_service(view: &View, cluster: &Cluster, claim: &AddressClaim) -> Next {
    let release = || match claim.usage() {
        Usage::InUse => with_usage(Usage::Releasing),
        Usage::Releasing => as_it_is(claim).filter(|_| laggards(view, claim).next().is_some()),
        Usage::Probing | Usage::Skipped => None,
    };
    let Some(network) = cluster
        .service_network()
        .filter(|_| claim.usage() != Usage::Releasing)
    else {
        return release();
    };
    let Some(services) = view
        .spoke_of(cluster.id())
        .and_then(|spoke| spoke.services.as_ref())
    else {
        return as_it_is(claim);
    };
    let Some(asker) = claim
        .spec
        .service
        .as_ref()
        .and_then(|service| services.get(&service.uid))
    else {
        return release();
    };
    let request = Request::for_service(cluster, network, asker);
    let next = match (claim.usage(), request.answer(view)) {
        (Usage::InUse, Some(answer)) if answer.id() != claim.id() => return release(),
        (Usage::InUse, _) => as_it_is(claim),
        (_, answer) => on_trial(view, claim, &request, answer.is_some()),
    };
    next.map(|status| AddressClaimStatus {
        health_port: asker.health_port.filter(|_| status.usage == Usage::InUse),
        ..status
    })
}

/// An address that something else answers for stays claimed, so that it is not tried again while that lasts.
fn on_trial(view: &View, claim: &AddressClaim, request: &Request, is_answered: bool) -> Next {
    let network = view.network(&claim.spec.network);
    let is_offered = !view.fate(&claim.spec.network).is_ending()
        && network.is_none_or(|it| it.offers(claim.spec.address));
    if claim.is_deleting() || !request.fits(claim) || !is_offered {
        return None;
    }
    match probed(view, claim) {
        Some(Probed::Answered(by)) => Some(AddressClaimStatus {
            usage: Usage::Skipped,
            answered_by: Some(by),
            health_port: None,
        }),
        Some(Probed::Free) => with_usage(Usage::InUse).filter(|_| !is_answered),
        _ => as_it_is(claim).filter(|_| !is_answered || claim.usage() == Usage::Skipped),
    }
}

/// The host that is to ask for an address: one that would hold it, and so is on its segment.
pub(crate) fn prober<'w>(view: &View<'w>, claim: &AddressClaim) -> Option<&'w Host> {
    let cluster = matches!(claim.usage(), Usage::Probing | Usage::Skipped)
        .then(|| view.cluster(&claim.spec.owner))??;
    let is_ours = cluster
        .status
        .as_ref()
        .is_some_and(|status| status.api_address() == Some(claim.spec.address));
    if is_ours {
        return None;
    }
    let is_holder =
        |machine: &&Machine| machine.spec.pool.is_some() == claim.spec.service.is_some();
    let hosts = view
        .machines_of(cluster.id())
        .iter()
        .filter(is_holder)
        .filter_map(|machine| view.host_of(machine));
    let reachable = hosts.filter(|host| !view.is_silent(host) && !host.is_deleting());
    reachable.take(8).min_by_key(|host| ready(*host).is_err())
}

/// What asking for a claim's address has shown. Where no one is to ask, it counts as free.
pub(crate) fn probed(view: &View, claim: &AddressClaim) -> Option<Probed> {
    if !view.network(&claim.spec.network)?.spec.probe {
        return Some(Probed::Free);
    }
    match prober(view, claim) {
        Some(host) => view.host_report(host)?.probed.get(&claim.id()).cloned(),
        None => Some(Probed::Failed(
            "no host that could hold it is running".into(),
        )),
    }
}

/// The workers that have yet to say that they have let go of an address.
fn laggards<'w>(view: &View<'w>, claim: &AddressClaim) -> impl Iterator<Item = &'w Machine> {
    view.workers_of(claim.spec.owner.uid).filter(|worker| {
        view.host_of(worker).is_some()
            && view
                .report_of(worker)
                .is_none_or(|report| !report.released.contains(&claim.id()))
    })
}

/// Why an address is not free yet, if a worker that does not answer holds that up.
pub(crate) fn held_up_release(view: &View, claim: &AddressClaim) -> Option<String> {
    let is_away = |worker: &&Machine| view.is_out_of_reach(&worker.reference());
    let worker =
        (claim.usage() == Usage::Releasing).then(|| laggards(view, claim).find(is_away))??;
    Some(format!(
        "{} is not free until {} answers or is gone",
        claim.spec.address,
        worker.subject()
    ))
}

fn may_answer(view: &View, claim: &AddressClaim) -> bool {
    let AddressClaimSpec { owner, address, .. } = &claim.spec;
    let mut made = view
        .world
        .objects
        .hosts
        .values()
        .filter(|host| host.spec.provider != Provider::Joined);
    (view.fate(owner).is_ending() && !view.machines_of(owner.uid).is_empty())
        || made.any(|host| host.addresses().any(|it| it == *address))
        || view
            .world
            .sandboxes
            .values()
            .any(|sandbox| sandbox.address == *address)
}
