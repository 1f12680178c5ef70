//! The built-in add-ons: the roles that Windlass relies on, CoreDNS, and metrics-server if the release has it.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use k8s_openapi::api::apps::v1::Deployment;
use k8s_openapi::api::core::v1::{Node, Pod};
use kube::api::ListParams;
use kube::{Api, Client, ResourceExt};
use serde_json::{Value, json};
use windlass_api::Name;
use windlass_api::protocol::{BuiltIns, MachineAssignment, dns_service_address};
use windlass_system::keys::ADMINS;

use super::objects::Applier;
use super::{NAMESPACE, Round, WHILE_UNWELL, WHILE_WELL, dns, health};
use crate::client::{plain, probe};
use crate::control_plane::KUBELET_CLIENT;

pub(in crate::spoke) const DNS_PODS: &str = "k8s-app=kube-dns";
pub(super) const NAMES: [&str; 3] = ["roles", "coredns", "metrics-server"];
const DNS_READY_PORT: u16 = 8181;

pub(in crate::spoke) struct BuiltIn {
    client: Client,
    parts: [Part; 3],
    spread: dns::Spread,
}

struct Part {
    applier: Applier,
    last: Option<Round<Vec<Value>, Vec<String>>>,
}

impl BuiltIn {
    pub fn new(client: &Client) -> Self {
        Self {
            client: client.clone(),
            spread: dns::Spread::default(),
            parts: NAMES.map(|name| Part {
                applier: Applier::built_in(client, name),
                last: None,
            }),
        }
    }

    /// How long it is until one is due to be looked over.
    pub fn rest(&self) -> Duration {
        let rests = self.parts.iter().map(|part| {
            part.last.as_ref().map_or(WHILE_UNWELL, |last| {
                WHILE_WELL.saturating_sub(last.ended.elapsed())
            })
        });
        rests.min().unwrap_or(WHILE_WELL).max(WHILE_UNWELL)
    }

    /// Applies what is due. Says with which images, and what is wrong with each add-on.
    pub async fn keep(
        &mut self,
        assignment: &MachineAssignment,
        nodes: &[Arc<Node>],
    ) -> (Option<BuiltIns>, BTreeMap<Name, Vec<String>>) {
        let images = assignment
            .replica_duty()
            .and_then(|duty| duty.built_ins.clone());
        let Some(ordered @ BuiltIns { metrics, .. }) = &images else {
            return (
                None,
                [(
                    Name::fixed("coredns"),
                    vec!["the release has no DNS image".into()],
                )]
                .into(),
            );
        };
        // An aggregated API that nothing can serve would keep namespaces from being deleted.
        let metrics = metrics.as_ref().filter(|_| !assignment.workers.is_empty());
        let metrics = metrics
            .map(|image| render(include_str!("metrics-server.yaml"), image))
            .unwrap_or_default();
        let (client, [for_roles, for_dns, for_metrics]) = (&self.client, &mut self.parts);
        let budget = match dns::budget(client).await {
            Ok(budget) => budget,
            Err(error) => {
                return (
                    images,
                    [(Name::fixed("coredns"), vec![format!("{error:#}")])].into(),
                );
            }
        };
        let (roles, mut dns, metrics) = tokio::join!(
            for_roles.keep(None, role_objects()),
            for_dns.keep(
                None,
                dns_objects(assignment, ordered)
                    .into_iter()
                    .chain(budget)
                    .collect()
            ),
            for_metrics.keep(Some(client), metrics),
        );
        if dns.is_empty() {
            dns = dns_troubles(client, &mut self.spread, nodes)
                .await
                .unwrap_or_else(|error| vec![format!("{error:#}")]);
        }
        // An edit may be the cause.
        for_dns
            .last
            .take_if(|last| !dns.is_empty() && !last.stands_for(&last.input, false));
        (
            images,
            NAMES
                .map(Name::fixed)
                .into_iter()
                .zip([roles, dns, metrics])
                .collect(),
        )
    }
}

impl Part {
    /// With a `judge`, it is one that a cluster can do without: it gives way to a user's own, and the health of its
    /// objects is part of the answer.
    async fn keep(&mut self, judge: Option<&Client>, objects: Vec<Value>) -> Vec<String> {
        if let Some(last) = self
            .last
            .as_ref()
            .filter(|last| last.stands_for(&objects, last.outcome.is_empty()))
        {
            return last.outcome.clone();
        }
        let mut typed: Vec<_> = objects
            .iter()
            .filter_map(|object| serde_json::from_value(object.clone()).ok())
            .collect();
        if judge.is_some() {
            match self.applier.finds_foreign(&typed).await {
                Ok(is_taken) => typed.retain(|_| !is_taken),
                Err(error) => return vec![format!("{error:#}")],
            }
        }
        let troubles = match (self.applier.converge(&typed, &BTreeMap::new()).await, judge) {
            (Ok(live), Some(client)) => health::troubles(client, &live).await,
            (applied, _) => applied.err().unwrap_or_default(),
        };
        self.last
            .insert(Round::now(objects, troubles))
            .outcome
            .clone()
    }
}

/// A pod's status can be stale after a restart, so each pod is also asked itself, through the tunnel.
async fn dns_troubles(
    client: &Client,
    spread: &mut dns::Spread,
    nodes: &[Arc<Node>],
) -> Result<Vec<String>> {
    let deployment = Api::<Deployment>::namespaced(client.clone(), NAMESPACE)
        .get("coredns")
        .await
        .map_err(plain)?;
    let pods = Api::<Pod>::namespaced(client.clone(), NAMESPACE);
    let pods = pods
        .list(&ListParams::default().labels(DNS_PODS))
        .await
        .map_err(plain)?
        .items;
    let mut troubles = windlass_checks::deployment_troubles(&deployment, &pods);
    troubles.extend(
        deployment
            .spec
            .as_ref()
            .filter(|spec| spec.replicas == Some(0))
            .map(|_| "it has been scaled to zero".into()),
    );
    let rollout =
        windlass_checks::workloads::shortfall(&json!(deployment)).filter(|_| troubles.is_empty());
    troubles.extend(
        rollout
            .iter()
            .map(|lack| format!("deployment {NAMESPACE}/coredns {lack}")),
    );
    troubles.extend(
        pods.iter()
            .filter(|_| rollout.is_some())
            .filter_map(windlass_checks::pod_trouble),
    );
    let serving = |pod: &&Pod| {
        pod.metadata.deletion_timestamp.is_none() && windlass_checks::pod_trouble(pod).is_none()
    };
    for pod in pods.iter().filter(serving) {
        let path = format!(
            "/api/v1/namespaces/{NAMESPACE}/pods/{}:{DNS_READY_PORT}/proxy/ready",
            pod.name_any()
        );
        if troubles.is_empty()
            && let Err(error) = probe(client, &path).await
        {
            troubles.push(format!(
                "pod {} does not answer: {error:#}",
                windlass_checks::pod_name(pod)
            ));
        }
    }
    if troubles.is_empty() {
        troubles.extend(
            spread
                .keep(client, &Vec::from_iter(pods.iter().filter(serving)), nodes)
                .await?,
        );
    }
    Ok(troubles)
}

fn binding(name: &str, role: &str, subject: Value) -> Value {
    json!({
        "apiVersion": "rbac.authorization.k8s.io/v1",
        "kind": "ClusterRoleBinding",
        "metadata": {"name": name},
        "roleRef": {"apiGroup": "rbac.authorization.k8s.io", "kind": "ClusterRole", "name": role},
        "subjects": [subject],
    })
}

fn role_objects() -> Vec<Value> {
    vec![
        binding(
            ADMINS,
            "cluster-admin",
            json!({"kind": "Group", "name": ADMINS}),
        ),
        binding(
            KUBELET_CLIENT,
            "system:kubelet-api-admin",
            json!({"kind": "User", "name": KUBELET_CLIENT}),
        ),
    ]
}

/// Manifests of Windlass's own, whose one Deployment is to run `image`.
fn render(manifests: &str, image: &str) -> Vec<Value> {
    let mut objects: Vec<Value> =
        serde_saphyr::from_multiple(manifests).expect("a test reads them");
    for deployment in objects
        .iter_mut()
        .filter(|object| object["kind"] == "Deployment")
    {
        deployment["spec"]["template"]["spec"]["containers"][0]["image"] = image.into();
    }
    objects
}

/// The spec of one of CoreDNS's pods.
pub(in crate::spoke) fn dns_pod(assignment: &MachineAssignment) -> Option<Value> {
    let objects = dns_objects(assignment, assignment.replica_duty()?.built_ins.as_ref()?);
    let mut deployment = objects
        .into_iter()
        .find(|object| object["kind"] == "Deployment")?;
    Some(deployment["spec"]["template"]["spec"].take())
}

fn dns_objects(assignment: &MachineAssignment, images: &BuiltIns) -> Vec<Value> {
    let mut objects = render(include_str!("coredns.yaml"), &images.dns);
    for object in &mut objects {
        match object["kind"].as_str() {
            Some("Service") => {
                object["spec"]["clusterIP"] =
                    json!(dns_service_address(assignment.cluster.service_cidr))
            }
            // The program in upstream's image has this as a file capability, and cannot be started without it.
            Some("Deployment") if images.is_dns_pulled => {
                let container = &mut object["spec"]["template"]["spec"]["containers"][0];
                container["securityContext"]["capabilities"]["add"] = json!(["NET_BIND_SERVICE"]);
            }
            _ => {}
        }
    }
    objects
}

#[cfg(test)]
mod tests {
    #[test]
    fn built_in_manifests_pass_the_checks_of_a_users() {
        for manifests in [
            include_str!("coredns.yaml"),
            include_str!("metrics-server.yaml"),
        ] {
            let objects = windlass_api::manifest::cluster_objects(manifests).unwrap();
            assert_eq!(super::render(manifests, "image").len(), objects.len());
        }
    }
}
