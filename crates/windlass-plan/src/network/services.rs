//! Addresses for a cluster's Services of type LoadBalancer.

use std::collections::BTreeMap;

use windlass_api::objects::{AddressClaim, Cluster, Usage};
use windlass_api::protocol::ServiceReport;
use windlass_api::{Code, Meta, Name, ServiceId};

use super::address;
use super::request::Request;
use crate::engine::Pass;
use crate::facts::View;
use crate::wait::Wait;

/// Why Services do not get what they ask for.
pub(crate) type ServiceRefusals = BTreeMap<ServiceId, Wait>;

/// What is for the cluster's operator to mend keeps it from being ready. A Service's own mistake is only noted.
#[derive(Default)]
pub(crate) struct Services {
    pub wait: Option<Wait>,
    pub notices: Vec<Wait>,
    pub refusals: ServiceRefusals,
}

pub(crate) fn plan(pass: &mut Pass, cluster: &Cluster) -> Services {
    let view = pass.view;
    let mut services = Services::default();
    let Some(network) = cluster.service_network() else {
        return services;
    };
    let unusable = Request::for_services(cluster, network.clone())
        .network(view)
        .err();
    let balancer = cluster.spec.load_balancer.as_ref();
    if balancer.is_some_and(|balancer| balancer.network.is_some()) {
        services.wait = unusable.clone();
    }
    let mut blocked = Vec::new();
    let mut mistakes = Vec::new();
    let askers = view
        .spoke_of(cluster.id())
        .and_then(|spoke| spoke.services.as_ref());
    for asker in askers.into_iter().flat_map(BTreeMap::values) {
        let Some(refusal) = refusal(pass, cluster, &network, asker) else {
            continue;
        };
        let is_not_its_fault = asker.asks == Ok(None) || unusable.as_ref() == Some(&refusal);
        if asker.has.is_none() && is_not_its_fault {
            blocked.push(format!("{} has no address", asker.service));
            services.wait.get_or_insert(refusal.clone());
        } else {
            mistakes.push(format!("{}: {}", asker.service, refusal.text()));
        }
        services.refusals.insert(asker.service.uid, refusal);
    }
    services.wait = services.wait.map(|wait| wait.evidence(blocked));
    let former =
        claims(view, cluster, Usage::InUse).filter(|claim| claim.spec.network.name != network);
    let notices = &mut services.notices;
    notices.extend(Wait::if_any(Code::ServiceRefused, mistakes));
    notices.extend(Wait::if_any(Code::FormerNetwork, former.map(who_has)));
    services
}

/// Claims an address for a Service. It returns what is in the way, if that takes more than a moment.
fn refusal(
    pass: &mut Pass,
    cluster: &Cluster,
    network: &Name,
    asker: &ServiceReport,
) -> Option<Wait> {
    if let Err(why) = &asker.asks {
        return Some(Wait::new(Code::ServiceRefused).cause(why));
    }
    let request = Request::for_service(cluster, network.clone(), asker);
    let wait = address::allocate(pass, &request).err()?;
    let is_under_way = matches!(wait.code, Code::Allocating | Code::AddressProbing);
    (!is_under_way || wait.has_evidence()).then_some(wait)
}

pub(super) fn who_has(claim: &AddressClaim) -> String {
    format!("{} has {}", claim.user(), claim.spec.address)
}

/// The claims of a cluster's Services that have come that far.
pub(crate) fn claims<'w>(
    view: &View<'w>,
    cluster: &Cluster,
    usage: Usage,
) -> impl Iterator<Item = &'w AddressClaim> {
    let all = view.claims_of(cluster.id()).iter();
    all.filter(move |claim| claim.spec.service.is_some() && claim.usage() == usage)
}
