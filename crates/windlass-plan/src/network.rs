//! Networks: judged against each other and against the claims on them, and kept while there are any.

use windlass_api::Meta;
use windlass_api::objects::{AddressClaim, Admitted, Flaw, Network, Usage};

use crate::pass::{Pass, Step};
use crate::view::View;
use crate::{Code, Wait, claim};

pub(crate) fn plan(pass: &mut Pass, network: &Network) {
    if !pass.hold(network) {
        return;
    }
    let Some(objections) = crate::admit::gate(pass, network) else {
        return;
    };
    let view = pass.view;
    let claims = view.claims_of(network.id());
    let waits: Vec<_> = if network.is_deleting() {
        let users = claims
            .iter()
            .map(|claim| format!("{} has {}", claim.user(), claim.spec.address));
        Vec::from_iter((!claims.is_empty()).then(|| Wait::new(Code::StillInUse).evidence(users)))
    } else if objections.is_empty() {
        let flaws = clash_with_older(view, network)
            .into_iter()
            .chain(network.shrinkage(claims.iter()));
        flaws.map(Wait::invalid).collect()
    } else {
        objections
    };
    let skipped: Vec<_> = claims
        .iter()
        .filter(|claim| claim.usage() == Usage::Skipped)
        .collect();
    let mut judged = network.clone();
    let status = judged.status.get_or_insert_default();
    (status.used, status.skipped) = ((claims.len() - skipped.len()) as u64, skipped.len() as u64);
    status.total = network
        .spec
        .ranges
        .iter()
        .map(|it| u64::from(it.last.to_bits() - it.first.to_bits()) + 1)
        .sum();
    pass.judge(network, &mut status.health, waits);
    let lingering = claims
        .iter()
        .filter_map(|claim| claim::held_up_release(view, claim));
    for (code, evidence) in [
        (
            Code::AddressConflict,
            Vec::from_iter(skipped.into_iter().map(conflict)),
        ),
        (Code::AddressReleasing, lingering.collect()),
    ] {
        status
            .health
            .notices
            .extend(Wait::notice(code, &network.subject(), evidence));
    }
    pass.record(network, judged);
}

/// Two that overlap can each be accepted before the hub has seen the other.
fn clash_with_older(view: &View, network: &Network) -> Option<Flaw> {
    let age = |network: &Network| (network.metadata.creation_timestamp.clone(), network.name());
    let mut older = view
        .world
        .objects
        .networks
        .values()
        .filter(|it| it.has_accepted_spec() && age(it) < age(network));
    older.find_map(|other| network.clash_with(other))
}

/// Whether addresses may be taken from it. An edit that has been refused does not keep it from giving any.
pub(crate) fn can_give(view: &View, network: &Network) -> Step {
    let is_fit = network.has_accepted_spec()
        && !network.is_deleting()
        && clash_with_older(view, network).is_none();
    if is_fit {
        Ok(())
    } else {
        Err(Wait::on(network))
    }
}

/// Why a claim is skipped.
pub(crate) fn conflict(claim: &AddressClaim) -> String {
    let answerer = claim
        .status
        .as_ref()
        .and_then(|status| status.answered_by)
        .unwrap_or_default();
    format!("{answerer} answers for {}", claim.spec.address)
}
