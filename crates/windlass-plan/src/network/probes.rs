//! Who may answer at an address: a stranger that a probe finds, or a worker that has yet to let go.

use windlass_api::Meta;
use windlass_api::objects::{AddressClaim, ClusterStatus, Host, Judged, Machine, Usage};
use windlass_api::protocol::Probed;

use crate::facts::View;

/// The host that is to ask for an address: one that would hold it, and so is on its segment.
pub(crate) fn prober<'w>(view: &View<'w>, claim: &AddressClaim) -> Option<&'w Host> {
    if !matches!(claim.usage(), Usage::Probing | Usage::Skipped) {
        return None;
    }
    let cluster = view
        .objects
        .clusters
        .with_uid(claim.spec.owner.uid.into())?;
    if cluster.status.as_ref().and_then(ClusterStatus::api_address) == Some(claim.spec.address) {
        return None;
    }
    let machines = view.machines_of(cluster.id()).iter();
    let holders =
        machines.filter(|machine| machine.spec.pool.is_some() == claim.spec.service.is_some());
    let hosts = holders.filter_map(|machine| view.host_of(machine));
    let reachable = hosts.filter(|host| !view.is_silent(host) && !host.is_deleting());
    reachable.take(8).min_by_key(|host| !host.is_ready())
}

/// What asking for a claim's address has shown. Where no one is to ask, it counts as free.
pub(super) fn probed(view: &View, claim: &AddressClaim) -> Option<Probed> {
    if !view.network(&claim.spec.network)?.spec.probe {
        return Some(Probed::Free);
    }
    let Some(host) = prober(view, claim) else {
        let why = "no host that could hold it is running";
        return Some(Probed::Failed(why.into()));
    };
    view.host_report(host)?.probed.get(&claim.id()).cloned()
}

/// Why a claim is skipped.
pub(super) fn conflict(claim: &AddressClaim) -> String {
    let answerer = claim.status.as_ref().and_then(|status| status.answered_by);
    let address = claim.spec.address;
    format!("{} answers for {address}", answerer.unwrap_or_default())
}

/// The same, for each of these that is.
pub(crate) fn conflicts<'c>(claims: impl Iterator<Item = &'c AddressClaim>) -> Vec<String> {
    let skipped = claims.filter(|claim| claim.usage() == Usage::Skipped);
    skipped.map(conflict).collect()
}

/// The workers that have yet to say that they have let go of an address.
pub(super) fn holdouts<'w>(
    view: &View<'w>,
    claim: &AddressClaim,
) -> impl Iterator<Item = &'w Machine> {
    let workers = view.workers_of(claim.spec.owner.uid.into());
    let placed = workers.filter(|worker| view.host_of(worker).is_some());
    placed.filter(|worker| !view.reports(worker, |report| report.released.contains(&claim.id())))
}

/// Why an address is not free yet, if a worker that does not answer holds that up.
pub(super) fn held_up_release(view: &View, claim: &AddressClaim) -> Option<String> {
    if claim.usage() != Usage::Releasing {
        return None;
    }
    let away = holdouts(view, claim).find(|worker| view.is_out_of_reach(&worker.reference()))?;
    let until = format!("until {} answers or is gone", away.subject());
    Some(format!("{} is not free {until}", claim.spec.address))
}
