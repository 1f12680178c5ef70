//! Addresses for a cluster's Services of type LoadBalancer.

use std::collections::BTreeMap;

use windlass_api::objects::{AddressClaim, Cluster, Machine, Usage};
use windlass_api::protocol::{Balancing, Grant};
use windlass_api::{Finding, Meta, Uid};

use crate::address::{
    Request, {self},
};
use crate::pass::Pass;
use crate::rollout::orders;
use crate::view::View;
use crate::{Code, Wait};

/// What is for the cluster's operator to mend keeps it from being ready. A Service's own mistake is only noted.
#[derive(Default)]
pub(crate) struct Outcome {
    pub waits: Vec<Wait>,
    pub notices: Vec<Finding>,
}

pub(crate) fn plan(pass: &mut Pass, cluster: &Cluster) -> Outcome {
    let (view, subject) = (pass.view, cluster.subject());
    let Some(network) = cluster.service_network() else {
        return Outcome::default();
    };
    let is_named = cluster
        .spec
        .load_balancer
        .as_ref()
        .is_some_and(|it| it.network.is_some());
    let unusable = Request::for_services(cluster, network.clone())
        .network(view)
        .err();
    let mut blocker = unusable.clone().filter(|_| is_named);
    let (mut blocked, mut mistakes) = (Vec::new(), Vec::new());
    for asker in view
        .spoke_of(cluster.id())
        .iter()
        .flat_map(|spoke| &spoke.services)
        .flat_map(BTreeMap::values)
    {
        let request = Request::for_service(cluster, network.clone(), asker);
        let wait = match &asker.asks {
            Err(why) => Wait::new(Code::ServiceRefused).cause(why),
            Ok(_) => match address::claim(pass, &request) {
                Err(wait) if wait.code == Code::AddressProbing && wait.has_evidence() => wait,
                Err(wait) if !matches!(wait.code, Code::Allocating | Code::AddressProbing) => wait,
                _ => continue,
            },
        };
        let finding = wait.finding(&subject, true);
        if asker.has.is_none() && (asker.asks == Ok(None) || unusable.as_ref() == Some(&wait)) {
            blocked.push(format!("{} has no address", asker.service));
            blocker.get_or_insert(wait);
        } else {
            mistakes.push(format!("{}: {}", asker.service, finding.cause));
        }
        pass.refusals
            .insert((cluster.id(), asker.service.uid), finding);
    }
    let former = in_use(view, cluster).filter(|claim| claim.spec.network.name != network);
    let notices = [
        Wait::notice(Code::ServiceRefused, &subject, mistakes),
        Wait::notice(
            Code::FormerNetwork,
            &subject,
            former.map(|it| format!("{} has {}", it.user(), it.spec.address)),
        ),
    ];
    Outcome {
        waits: Vec::from_iter(blocker.map(|wait| wait.more_evidence(blocked))),
        notices: notices.into_iter().flatten().collect(),
    }
}

fn claims<'w>(
    view: &View<'w>,
    cluster: &Cluster,
    usage: Usage,
) -> impl Iterator<Item = &'w AddressClaim> {
    view.claims_of(cluster.id())
        .iter()
        .filter(move |it| it.spec.service.is_some() && it.usage() == usage)
}

fn in_use<'w>(view: &View<'w>, cluster: &Cluster) -> impl Iterator<Item = &'w AddressClaim> {
    claims(view, cluster, Usage::InUse)
}

/// What the spoke is to tell each Service.
pub(crate) fn grants(pass: &Pass, cluster: &Cluster) -> Option<BTreeMap<Uid, Grant>> {
    cluster.service_network()?;
    let mut grants = BTreeMap::<Uid, Grant>::new();
    for claim in in_use(pass.view, cluster) {
        grants
            .entry(claim.spec.service.as_ref()?.uid)
            .or_default()
            .address = Some(claim.spec.address);
    }
    for ((_, service), finding) in pass
        .refusals
        .iter()
        .filter(|((owner, _), _)| *owner == cluster.id())
    {
        grants.entry(*service).or_default().refusal =
            Some((finding.code.clone(), finding.cause.clone()));
    }
    Some(grants)
}

/// A worker's part in holding them.
pub(crate) fn balancing(view: &View, cluster: &Cluster, worker: &Machine) -> Balancing {
    // An older agent may not sign. If it were ignored, its addresses would have two holders.
    let mut hosts = view
        .workers_of(cluster.id())
        .filter_map(|worker| view.host_of(worker));
    let is_mixed = hosts.any(|host| view.is_too_old(host));
    let health_port =
        |claim: &AddressClaim| claim.status.as_ref().and_then(|status| status.health_port);
    Balancing {
        addresses: in_use(view, cluster)
            .map(|claim| (claim.spec.address, health_port(claim)))
            .collect(),
        releases: claims(view, cluster, Usage::Releasing)
            .map(Meta::id)
            .collect(),
        demands_signatures: !is_mixed,
        step_aside: worker.is_deleting()
            || view.progress_of(worker).is_some_and(orders::is_cordoned),
    }
}
