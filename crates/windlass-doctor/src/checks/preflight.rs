//! The checks before an upgrade of Windlass's own, under the same codes. What is wrong is for `windlass-checks` to say;
//! this only finds the objects.

use k8s_openapi::api::core::v1::Node;
use serde_json::json;
use windlass_api::Version;
use windlass_checks::{apis, blocks_drains, has_disk_pressure, is_within_skew, node_trouble};

use super::pods::Pods;
use crate::Diagnosis;
use crate::cluster::Cluster;
use crate::object::{
    API_SERVICE, BUDGET, ENDPOINTS, MUTATING, NODE, Object, REQUEST_COUNT, SERVICE, SLICE,
    VALIDATING, items, text,
};

pub(super) fn run(cluster: &Cluster, pods: &Pods, upgrade_to: Option<Version>) -> Vec<Diagnosis> {
    let nodes: Vec<(_, Node)> = cluster
        .all(NODE)
        .iter()
        .filter_map(|node| Some((node, node.typed()?)))
        .collect();
    let kubelets: Vec<_> = nodes
        .iter()
        .filter_map(|(object, node)| {
            Some((
                *object,
                Version::find_in(&node.status.as_ref()?.node_info.as_ref()?.kubelet_version)?,
            ))
        })
        .collect();
    let present = cluster
        .facts
        .version
        .or(kubelets.iter().map(|(_, version)| *version).max());
    let next = upgrade_to
        .or(present.map(|Version(major, minor, _)| Version(major, minor.saturating_add(1), 0)));
    let etcd = cluster.facts.etcd_trouble.as_ref().map(|said| {
        Diagnosis::confirmed(
            "EtcdUnhealthy",
            "etcd",
            "the API server cannot use etcd",
            "Mend etcd's members.",
        )
        .showing([format!("/readyz/etcd: {said}")])
    });
    (etcd.into_iter().chain(
        nodes
            .iter()
            .filter_map(|(object, node)| check_node(cluster, object, node)),
    ))
    .chain(api_services(cluster, pods))
    .chain(webhooks(cluster, pods))
    .chain(budgets(cluster, pods))
    .chain(next.and_then(|next| skew(&kubelets, next)))
    .chain(next.and_then(|next| removed_apis(cluster, next)))
    .collect()
}

fn check_node(cluster: &Cluster, object: &Object, node: &Node) -> Option<Diagnosis> {
    let trouble = node_trouble(node).filter(|_| node.status.is_some());
    let evidence = trouble
        .iter()
        .map(|trouble| object.says(format_args!("{object} is not Ready: {trouble}")));
    if has_disk_pressure(node) {
        let cause =
            format!("{object} is short of disk, so its kubelet evicts pods and removes images");
        let pressure = object.says(format_args!("{object} has DiskPressure"));
        return Some(
            Diagnosis::confirmed("DiskLow", object, cause, "Free space on it.")
                .showing(evidence.chain([pressure])),
        );
    }
    let fix = "Read its kubelet's log, and mend or replace it.";
    let later = cluster
        .is_new(object)
        .then_some("The Node again in ten minutes. One that is joining looks like this too.");
    let diagnosis = Diagnosis::confirmed(
        "NodesNotReady",
        object,
        format!("{object} is not Ready"),
        fix,
    );
    trouble
        .as_ref()
        .map(|_| diagnosis.showing(evidence).unless(later))
}

/// The subject of the finding about the pods of a Service.
fn behind<'p>(
    cluster: &Cluster,
    pods: &'p Pods,
    namespace: &str,
    name: &str,
) -> Option<&'p String> {
    let selector = cluster.find(SERVICE, namespace, name)?.value()["spec"]["selector"].clone();
    pods.finding_about(namespace, &json!({"matchLabels": selector}))
}

fn api_services(cluster: &Cluster, pods: &Pods) -> Vec<Diagnosis> {
    let found = cluster.all(API_SERVICE).iter().filter_map(|object| {
        let value = Some(object.value()).filter(|value| value["status"].is_object())?;
        let (service, fix) = (
            &value["spec"]["service"],
            "Mend what serves it, or delete the APIService.",
        );
        let cause = format!("{object} does not answer, which keeps namespaces from being deleted");
        let diagnosis = Diagnosis::confirmed("ApiServiceUnavailable", object, cause, fix)
            .showing([object.says(apis::api_service_trouble(&value)?)]);
        Some(diagnosis.because_of(behind(
            cluster,
            pods,
            text(&service["namespace"]),
            text(&service["name"]),
        )))
    });
    found.collect()
}

/// Whether a Service has an endpoint that is ready, if the input shows that.
fn is_served(cluster: &Cluster, namespace: &str, name: &str) -> Option<bool> {
    let service = cluster.find(SERVICE, namespace, name).map(Object::value);
    let is_its =
        |slice: &&Object| slice.value()["metadata"]["labels"]["kubernetes.io/service-name"] == name;
    let slices: Vec<_> = cluster
        .within(SLICE, namespace)
        .iter()
        .filter(is_its)
        .filter_map(Object::typed)
        .collect();
    match (service, cluster.find(ENDPOINTS, namespace, name)) {
        (Some(service), _) if service["spec"]["externalName"].is_string() => Some(true),
        _ if !slices.is_empty() => Some(apis::has_endpoint(&slices)),
        (_, Some(endpoints)) => Some(
            items(&endpoints.value()["subsets"])
                .iter()
                .any(|it| !items(&it["addresses"]).is_empty()),
        ),
        // Every cluster has the slice of its own API, so a live one without any has not been allowed to list them.
        _ if cluster.facts.is_live && !cluster.all(SLICE).is_empty() => Some(false),
        (None, _) if cluster.scope.is_whole && !cluster.within(SERVICE, namespace).is_empty() => {
            Some(false)
        }
        _ => None,
    }
}

fn webhooks(cluster: &Cluster, pods: &Pods) -> Vec<Diagnosis> {
    let validating = cluster
        .all(VALIDATING)
        .iter()
        .map(|it| (it, apis::strict_webhooks(it.typed().as_slice(), &[])));
    let mutating = cluster
        .all(MUTATING)
        .iter()
        .map(|it| (it, apis::strict_webhooks(&[], it.typed().as_slice())));
    let found = validating
        .chain(mutating)
        .filter_map(|(object, mut hooks)| {
            hooks.retain(|(_, service)| {
                is_served(cluster, &service.namespace, &service.name) == Some(false)
            });
            let (_, first) = hooks.first()?;
            let cause = format!("{object} refuses requests, since nothing serves it");
            let evidence = hooks
                .iter()
                .map(|(hook, service)| object.says(apis::unserved(hook, service)));
            let diagnosis = Diagnosis::confirmed(
                "WebhookUnserved",
                object,
                cause,
                "Mend what serves it, or delete its configuration.",
            );
            Some(diagnosis.showing(evidence).because_of(behind(
                cluster,
                pods,
                &first.namespace,
                &first.name,
            )))
        });
    found.collect()
}

fn budgets(cluster: &Cluster, pods: &Pods) -> Vec<Diagnosis> {
    let found = cluster
        .all(BUDGET)
        .iter()
        .filter(|it| it.typed().as_ref().is_some_and(blocks_drains))
        .map(|object| {
            let value = object.value();
            let (healthy, expected) = (
                &value["status"]["currentHealthy"],
                &value["status"]["expectedPods"],
            );
            let cause =
                format!("{object} would block the drain of each node that has one of its pods");
            Diagnosis::confirmed(
                "DrainBlocked",
                object,
                cause,
                "Add pods, mend those that are not ready, or loosen the budget.",
            )
            .of_upgrade()
            .showing([object.says(format_args!(
                "it allows no disruption, with {healthy} of {expected} pods healthy"
            ))])
            .because_of(pods.finding_about(&object.id.namespace, &value["spec"]["selector"]))
            .unless((healthy.as_u64() < expected.as_u64()).then_some(
                "The budget again once its pods are ready. A rollout spends it for a while.",
            ))
        });
    found.collect()
}

fn skew(kubelets: &[(&Object, Version)], next: Version) -> Option<Diagnosis> {
    let old: Vec<_> = kubelets
        .iter()
        .filter(|(_, kubelet)| *kubelet < next && !is_within_skew(*kubelet, next))
        .collect();
    let cause = format!(
        "kubelets would be over three minor versions behind v{}.{}",
        next.0, next.1
    );
    let diagnosis = Diagnosis::confirmed(
        "VersionSkew",
        old.first()?.0,
        cause,
        "Upgrade these nodes first.",
    )
    .of_upgrade();
    Some(
        diagnosis.showing(
            old.iter()
                .map(|(node, version)| node.says(format_args!("{node} runs {version}"))),
        ),
    )
}

fn removed_apis(cluster: &Cluster, next: Version) -> Option<Diagnosis> {
    let asked = cluster.facts.expiring_apis.iter().map(|(api, version)| {
        (
            *version,
            format!("{api} is removed in {version} (/metrics)"),
        )
    });
    let counted = cluster.all(REQUEST_COUNT).iter().filter_map(|object| {
        let status = object.value()["status"].take();
        let version = format!("{}.0", text(&status["removedInRelease"]))
            .parse()
            .ok()?;
        let requests = status["requestCount"].as_u64().filter(|count| *count > 0)?;
        Some((
            version,
            object.says(format_args!(
                "{} is removed in {version}, and had {requests} requests in a day",
                object.id.name
            )),
        ))
    });
    let removed: Vec<_> = asked
        .chain(counted)
        .filter(|(version, _)| *version <= next)
        .map(|(_, line)| line)
        .collect();
    let cause = format!("clients use APIs that v{}.{} no longer has", next.0, next.1);
    let diagnosis = Diagnosis::confirmed(
        "RemovedApiInUse",
        "apis",
        cause,
        "Move them to newer APIs before an upgrade.",
    )
    .of_upgrade();
    (!removed.is_empty()).then(|| diagnosis.showing(removed))
}
