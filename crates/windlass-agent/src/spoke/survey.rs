//! Looking for what would make an upgrade fail. Every replica does so, since only it knows what it has been asked for.

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::Result;
use k8s_openapi::api::core::v1::{Pod, Service};
use k8s_openapi::api::discovery::v1::EndpointSlice;
use k8s_openapi::kube_aggregator::pkg::apis::apiregistration::v1::APIService;
use kube::api::ListParams;
use kube::{Api, Client};
use serde_json::json;
use tokio::time::Instant;
use windlass_api::protocol::{MachineAssignment, Survey};
use windlass_checks::apis;

use super::Etcd;
use crate::client::plain;
use crate::machine::Machine;

const AGAIN: Duration = Duration::from_secs(2);
/// An API server's metrics are megabytes.
const METRICS_AGAIN: Duration = Duration::from_secs(30);

pub(crate) async fn survey(machine: Machine, client: Client, etcd: Etcd) {
    let is_asked =
        |assignment: &MachineAssignment| assignment.replica_duty().is_some_and(|duty| duty.survey);
    let mut assignments = machine.assignment.clone();
    while assignments.wait_for(is_asked).await.is_ok() {
        let looking = async {
            let mut last: Option<(Instant, Survey)> = None;
            loop {
                machine.until_serving(true).await;
                let life = machine.assignment.borrow().cluster.certificate_life();
                let recent = last
                    .take()
                    .filter(|(when, _)| when.elapsed() < METRICS_AGAIN);
                let found = look(
                    &client,
                    &etcd,
                    life,
                    recent.as_ref().map(|(_, survey)| survey),
                );
                let found = tokio::time::timeout(METRICS_AGAIN, found)
                    .await
                    .unwrap_or_else(|late| Err(late.into()));
                last = recent.or(found
                    .as_ref()
                    .ok()
                    .map(|survey| (Instant::now(), survey.clone())));
                machine.report(|report| {
                    report.survey = Some(found.map_err(|error| format!("{error:#}")))
                });
                tokio::time::sleep(AGAIN).await;
            }
        };
        tokio::select! {
            () = looking => {}
            _ = async { assignments.wait_for(|assignment| !is_asked(assignment)).await.is_ok() } => {}
        }
        machine.report(|report| report.survey = None);
    }
}

async fn look(
    client: &Client,
    etcd: &Etcd,
    life: Duration,
    recent: Option<&Survey>,
) -> Result<Survey> {
    let (expiring_apis, bare_pods) = match recent {
        Some(recent) => (recent.expiring_apis.clone(), recent.bare_pods.clone()),
        None => {
            let metrics = client
                .request_text(http::Request::get("/metrics").body(Vec::new())?)
                .await?;
            (
                apis::expiring_apis(&metrics),
                bare_pods(client).await.map_err(plain)?,
            )
        }
    };
    let api_services = Api::<APIService>::all(client.clone())
        .list(&Default::default())
        .await
        .map_err(plain)?;
    Ok(Survey {
        alarms: etcd.session(life)?.alarms().await?,
        unavailable_apis: api_services
            .iter()
            .filter_map(|it| apis::api_service_trouble(&json!(it)))
            .collect(),
        unserved_webhooks: unserved_webhooks(client).await.map_err(plain)?,
        expiring_apis,
        bare_pods,
    })
}

/// By Node, the pods that have no controller. They are read a page at a time, up to what fits in a report.
async fn bare_pods(client: &Client) -> kube::Result<BTreeMap<windlass_api::Name, Vec<String>>> {
    const MOST_NAMED: usize = 10_000;
    let (mut bare, mut named, mut page) = (
        BTreeMap::<_, Vec<_>>::new(),
        0,
        ListParams::default().limit(500),
    );
    loop {
        let pods = Api::<Pod>::all(client.clone()).list(&page).await?;
        for pod in pods.iter().filter(|pod| windlass_checks::is_bare(pod)) {
            let Some(node) = pod
                .spec
                .as_ref()
                .and_then(|spec| spec.node_name.as_ref()?.parse().ok())
            else {
                continue;
            };
            bare.entry(node)
                .or_default()
                .push(windlass_checks::pod_name(pod));
            named += 1;
        }
        page.continue_token = pods.metadata.continue_.filter(|token| !token.is_empty());
        if page.continue_token.is_none() || named >= MOST_NAMED {
            return Ok(bare);
        }
    }
}

async fn unserved_webhooks(client: &Client) -> kube::Result<Vec<String>> {
    let all = ListParams::default();
    let (validating, mutating) = (
        Api::all(client.clone()).list(&all).await?,
        Api::all(client.clone()).list(&all).await?,
    );
    let mut unserved = Vec::new();
    for (webhook, target) in apis::strict_webhooks(&validating.items, &mutating.items) {
        let (namespace, name) = (&target.namespace, &target.name);
        let service = Api::<Service>::namespaced(client.clone(), namespace)
            .get_opt(name)
            .await?;
        if service
            .and_then(|service| service.spec?.external_name)
            .is_none()
        {
            let of_it = all
                .clone()
                .labels(&format!("kubernetes.io/service-name={name}"));
            let slices = Api::<EndpointSlice>::namespaced(client.clone(), namespace)
                .list(&of_it)
                .await?;
            unserved.extend(
                (!apis::has_endpoint(&slices.items)).then(|| apis::unserved(&webhook, &target)),
            );
        }
    }
    Ok(unserved)
}
