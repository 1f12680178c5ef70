//! Telling the hub which Services ask for an address, and telling each Service the hub's answer.

use std::collections::BTreeMap;
use std::net::Ipv4Addr;
use std::time::Duration;

use anyhow::Result;
use futures::{StreamExt, stream};
use jiff::Timestamp;
use k8s_openapi::api::core::v1::{Event, Service};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
use kube::api::{Patch, PatchParams};
use kube::runtime::watcher;
use kube::{Api, Client, Resource, ResourceExt};
use serde_json::json;
use tokio::sync::watch;
use windlass_api::Uid;
use windlass_api::objects::ServiceReference;
use windlass_api::protocol::{Grant, ServiceReport};

use super::{Spoke, mirror};
use crate::client::plain;

/// The `loadBalancerClass` that Windlass serves, besides none.
const CLASS: &str = "windlass.dev/load-balancer";
/// On a Service: the address that it asks for.
const ADDRESS: &str = "windlass.dev/address";
/// The condition that explains a Service's address, and marks its status as Windlass's.
const CONDITION: &str = "windlass.dev/AddressAssigned";
/// How many Services without an address the hub is told of at a time. A report that is too large would be refused whole.
const MOST_WAITING: usize = 256;

pub(super) async fn keep(spoke: &Spoke<'_>) {
    let (news, mut has_news) = watch::channel(());
    let (cache, _watch) = mirror(
        Api::<Service>::all(spoke.client.clone()),
        watcher::Config::default(),
        &news,
    );
    let _ = cache.wait_until_ready().await;
    let mut assignments = spoke.machine.assignment.clone();
    loop {
        spoke.until_in_term().await;
        has_news.mark_unchanged();
        let grants = assignments
            .borrow_and_update()
            .replica_duty()
            .and_then(|duty| duty.services.clone());
        let services = cache.state();
        let mut askers: Vec<_> = services
            .iter()
            .filter_map(|service| request_of(service))
            .collect();
        let is_served = |it: &ServiceReport| {
            grants
                .as_ref()
                .and_then(|all| all.get(&it.service.uid)?.address)
                .is_some()
        };
        askers.sort_by_key(|asker| (!is_served(asker), asker.service.uid));
        askers.truncate(askers.iter().filter(|asker| is_served(asker)).count() + MOST_WAITING);
        let askers: BTreeMap<_, _> = askers
            .into_iter()
            .map(|asker| (asker.service.uid, asker))
            .collect();
        spoke.report(|report| {
            report.services = grants.is_some().then(|| askers.clone());
            report.has_unserved_services = grants.is_none() && !askers.is_empty();
        });

        let writes = services.iter().filter_map(|service| {
            let uid = service.uid()?.parse().ok()?;
            let grant = answer_for(
                service,
                grants.as_ref().filter(|_| askers.contains_key(&uid)),
                uid,
            )?;
            Some(publish(spoke.client, service, grant))
        });
        let outcomes: Vec<_> = stream::iter(Vec::from_iter(writes))
            .buffer_unordered(4)
            .collect()
            .await;
        if !outcomes.is_empty() {
            // Lets the cache catch up, and slows any quarrel with another load balancer.
            tokio::time::sleep(Duration::from_millis(100)).await;
        }
        let failure = outcomes.into_iter().find_map(Result::err);
        failure
            .iter()
            .for_each(|error| tracing::warn!("cannot write a Service's status: {error:#}"));
        tokio::select! {
            Ok(()) = assignments.changed() => {}
            Ok(()) = has_news.changed() => {}
            () = tokio::time::sleep(Duration::from_secs(1)), if failure.is_some() => {}
        }
    }
}

fn request_of(service: &Service) -> Option<ServiceReport> {
    let spec = service
        .spec
        .as_ref()
        .filter(|spec| spec.type_.as_deref() == Some("LoadBalancer"))?;
    let is_anothers = address_of(service).is_some() && condition_of(service).is_none();
    if is_anothers
        || spec
            .load_balancer_class
            .as_ref()
            .is_some_and(|class| class != CLASS)
    {
        return None;
    }
    let asked = service
        .annotations()
        .get(ADDRESS)
        .or(spec.load_balancer_ip.as_ref())
        .filter(|text| !text.is_empty());
    let parse = |text: &String| {
        text.parse()
            .map_err(|_| format!("{:?} is not an IPv4 address", format!("{text:.60}")))
    };
    let (namespace, name) = (
        service.namespace()?.parse().ok()?,
        service.name_any().parse().ok()?,
    );
    Some(ServiceReport {
        service: ServiceReference {
            namespace,
            name,
            uid: service.uid()?.parse().ok()?,
        },
        asks: asked.map(parse).transpose(),
        has: address_of(service),
        health_port: spec
            .health_check_node_port
            .and_then(|port| port.try_into().ok()),
    })
}

fn address_of(service: &Service) -> Option<Ipv4Addr> {
    service
        .status
        .as_ref()?
        .load_balancer
        .as_ref()?
        .ingress
        .as_ref()?
        .first()?
        .ip
        .as_ref()?
        .parse()
        .ok()
}

fn condition_of(service: &Service) -> Option<&Condition> {
    service
        .status
        .as_ref()?
        .conditions
        .as_ref()?
        .iter()
        .find(|condition| condition.type_ == CONDITION)
}

/// The reason and message of a Service's condition.
fn words(grant: &Grant) -> Option<(String, String)> {
    grant.refusal.clone().or(grant
        .address
        .map(|address| ("Assigned".into(), format!("it has the address {address}"))))
}

/// What to write into a Service's status, if that is news. An empty grant takes back all that Windlass wrote.
fn answer_for(service: &Service, grants: Option<&BTreeMap<Uid, Grant>>, uid: Uid) -> Option<Grant> {
    let said = condition_of(service)
        .map(|condition| (condition.reason.clone(), condition.message.clone()));
    match grants.map(|grants| grants.get(&uid)) {
        Some(Some(grant)) => {
            (words(grant) != said || grant.address != address_of(service)).then(|| grant.clone())
        }
        // A hub that has just started has yet to repeat its refusals.
        Some(None) if address_of(service).is_none() => None,
        _ => said.map(|_| Grant::default()),
    }
}

async fn publish(client: &Client, service: &Service, grant: Grant) -> Result<()> {
    let (namespace, name, now) = (
        service.namespace().unwrap_or_default(),
        service.name_any(),
        Timestamp::now(),
    );
    let mut status = json!({});
    if let Some(address) = grant.address {
        status["loadBalancer"] = json!({"ingress": [{"ip": address}]});
    }
    if let Some((reason, message)) = words(&grant) {
        let met = if grant.refusal.is_none() {
            "True"
        } else {
            "False"
        };
        status["conditions"] = json!([{"type": CONDITION, "status": met, "reason": reason, "message": message, "lastTransitionTime": now}]);
    }
    let metadata = json!({"name": name, "uid": service.uid()});
    let patch = Patch::Apply(
        json!({"apiVersion": "v1", "kind": "Service", "metadata": metadata, "status": status}),
    );
    let services = Api::<Service>::namespaced(client.clone(), &namespace);
    services
        .patch_status(&name, &PatchParams::apply("windlass").force(), &patch)
        .await
        .map_err(plain)?;
    // `kubectl describe` shows a Service's Events, but not its conditions.
    if let Some((reason, message)) = grant.refusal {
        let event: Event = serde_json::from_value(json!({
            "metadata": {"generateName": format!("{name}-")},
            "involvedObject": service.object_ref(&()),
            "type": "Warning",
            "reason": reason,
            "message": message,
            "source": {"component": "windlass"},
            "firstTimestamp": now,
            "lastTimestamp": now,
        }))?;
        Api::namespaced(client.clone(), &namespace)
            .create(&Default::default(), &event)
            .await
            .map_err(plain)?;
    }
    Ok(())
}
