//! Which Services have an address. Several of one cluster may, if kube-proxy can tell their traffic apart.

use windlass_api::objects::{AddressClaim, Cluster};
use windlass_api::protocol::ServiceReport;
use windlass_api::{HasFamily, Meta};

use super::request::Request;
use crate::facts::View;

/// The Services that are to have an address that is in use, from now on.
///
/// Those that have it and want it come first, and then those that ask for it. One that only keeps it until it can have
/// another comes last, so Services can trade addresses.
pub(super) fn users<'w>(
    view: &View<'w>,
    cluster: &Cluster,
    claim: &AddressClaim,
) -> Vec<&'w ServiceReport> {
    let address = claim.spec.address;
    let request = |asker| Request::for_service(cluster, asker, address.family());
    let mut staying = Vec::new();
    let mut lingering = Vec::new();
    for service in claim.services() {
        let asker = view
            .services_of(cluster.id())
            .and_then(|all| all.get(&service.uid));
        let Some((asker, request)) = asker.and_then(|asker| Some((asker, request(asker)?))) else {
            continue;
        };
        match request.answer(view) {
            Some(answer) if answer.id() == claim.id() => staying.push(asker),
            Some(_) => {}
            None => lingering.push(asker),
        }
    }
    let mut coming = view.services_pinning(cluster.id(), address);
    coming.retain(|asker| request(asker).is_some_and(|request| request.fits(claim)));

    let mut users: Vec<&ServiceReport> = Vec::new();
    for asker in [staying, coming, lingering].concat() {
        let can_join =
            |user: &&ServiceReport| user.service != asker.service && clash(user, asker).is_none();
        if users.iter().all(can_join) {
            users.push(asker);
        }
    }
    users
}

/// Why two Services cannot share an address, if they cannot.
pub(super) fn clash(one: &ServiceReport, other: &ServiceReport) -> Option<String> {
    let have_one_key = one.sharing_key.is_some() && one.sharing_key == other.sharing_key;
    if one.service.namespace != other.service.namespace && !have_one_key {
        return Some(
            "Services of different namespaces share only with the same `windlass.dev/share`".into(),
        );
    }
    // The worker that holds the address would need a pod of each.
    if one.health_port.is_some() || other.health_port.is_some() {
        return Some("a Service with `externalTrafficPolicy: Local` cannot share".into());
    }
    if one.ports.is_empty() || other.ports.is_empty() {
        return Some("their ports are not known".into());
    }
    let port = one.ports.intersection(&other.ports).next()?;
    Some(format!("both have the port {port}"))
}
