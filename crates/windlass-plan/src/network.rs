//! Networks: judged against each other and against the claims on them, and kept while there are any.

use windlass_api::{
    Meta,
    objects::{AddressClaim, Network, Usage},
};

use crate::{Code, Wait, claim, pass::Pass};

pub(crate) fn plan(pass: &mut Pass, network: &Network) {
    if !pass.hold(network) {
        return;
    }
    let view = pass.view;
    let claims = view.claims_of(network.id());
    let waits: Vec<_> = if network.is_deleting() {
        let users = claims.iter().map(|claim| format!("{} has {}", claim.user(), claim.spec.address));
        Vec::from_iter((!claims.is_empty()).then(|| Wait::new(Code::StillInUse).evidence(users)))
    } else {
        let age = |network: &Network| (network.metadata.creation_timestamp.clone(), network.name());
        let older = view.world.objects.networks.values().filter(|other| age(other) < age(network));
        let clashes = older.filter_map(|other| network.clash_with(other));
        let shrinkage = network.shrinkage(claims.iter());
        network.flaws().into_iter().chain(clashes).chain(shrinkage).map(Wait::invalid).collect()
    };
    let skipped: Vec<_> = claims.iter().filter(|claim| claim.usage() == Usage::Skipped).collect();
    let mut judged = network.clone();
    let status = judged.status.get_or_insert_default();
    (status.used, status.skipped) = ((claims.len() - skipped.len()) as u64, skipped.len() as u64);
    status.total = network.spec.ranges.iter().map(|it| u64::from(it.last.to_bits() - it.first.to_bits()) + 1).sum();
    pass.judge(network, &mut status.health, waits);
    let lingering = claims.iter().filter_map(|claim| claim::held_up_release(view, claim));
    for (code, evidence) in [
        (Code::AddressConflict, Vec::from_iter(skipped.into_iter().map(conflict))),
        (Code::AddressReleasing, lingering.collect()),
    ] {
        status.health.notices.extend(Wait::notice(code, &network.subject(), evidence));
    }
    pass.record(network, judged);
}

/// Why a claim is skipped.
pub(crate) fn conflict(claim: &AddressClaim) -> String {
    let answerer = claim.status.as_ref().and_then(|status| status.answered_by).unwrap_or_default();
    format!("{answerer} answers for {}", claim.spec.address)
}
