//! The built-in add-ons: the roles that Windlass relies on, and CoreDNS.

use std::{
    collections::BTreeMap,
    time::{Duration, Instant},
};

use anyhow::{Context, Result};
use k8s_openapi::api::{apps::v1::Deployment, core::v1::Pod};
use kube::{
    Api, Client, ResourceExt,
    api::{ApiResource, DynamicObject, GroupVersionKind, ListParams, Patch, PatchParams},
};
use serde_json::{Value, json};
use windlass_api::{
    Architecture, Name,
    objects::ImageRole,
    protocol::{MachineAssignment, dns_service_address},
};
use windlass_system::keys::ADMINS;

use crate::{
    client::{plain, probe},
    control_plane::KUBELET_CLIENT,
};

pub(super) const NAMESPACE: &str = "kube-system";
pub(super) const DNS_PODS: &str = "k8s-app=kube-dns";
const DNS_READY_PORT: u16 = 8181;
/// How often what someone has changed or deleted is put back.
const REAPPLY: Duration = Duration::from_secs(60);

#[derive(Default)]
pub(super) struct Addons {
    applied: BTreeMap<Name, Instant>,
}

impl Addons {
    /// Applies what is due, and says what is wrong with each add-on.
    pub async fn keep(&mut self, client: &Client, assignment: &MachineAssignment) -> BTreeMap<Name, Vec<String>> {
        let (roles, dns) = (Name::fixed("roles"), Name::fixed("coredns"));
        let roles_health = self.apply(client, &roles, || Ok(role_objects())).await.map(|()| Vec::new());
        let dns_health = match self.apply(client, &dns, || dns_objects(assignment)).await {
            Ok(()) => dns_troubles(client).await,
            Err(error) => Err(error),
        };
        let troubles = |(name, health): (Name, Result<Vec<String>>)| {
            if health.is_err() {
                self.applied.remove(&name);
            }
            (name, health.unwrap_or_else(|error| vec![format!("{error:#}")]))
        };
        [(roles, roles_health), (dns, dns_health)].map(troubles).into()
    }

    async fn apply(
        &mut self,
        client: &Client,
        name: &Name,
        objects: impl FnOnce() -> Result<Vec<Value>>,
    ) -> Result<()> {
        if self.applied.get(name).is_none_or(|applied| applied.elapsed() > REAPPLY) {
            futures::future::try_join_all(objects()?.into_iter().map(|object| apply(client, object))).await?;
            self.applied.insert(name.clone(), Instant::now());
        }
        Ok(())
    }
}

async fn apply(client: &Client, object: Value) -> Result<()> {
    let object: DynamicObject = serde_json::from_value(object)?;
    let resource = ApiResource::from_gvk(&GroupVersionKind::try_from(object.types.as_ref().context("no kind")?)?);
    let api: Api<DynamicObject> = match object.namespace() {
        Some(namespace) => Api::namespaced_with(client.clone(), &namespace, &resource),
        None => Api::all_with(client.clone(), &resource),
    };
    let name = object.name_any();
    let applied = api.patch(&name, &PatchParams::apply("windlass").force(), &Patch::Apply(&object)).await;
    applied.map(drop).map_err(plain).with_context(|| format!("cannot apply {} {name}", resource.kind))
}

/// A pod's status can be stale after a restart, so each pod is also asked itself, through the tunnel.
async fn dns_troubles(client: &Client) -> Result<Vec<String>> {
    let deployment = Api::<Deployment>::namespaced(client.clone(), NAMESPACE).get("coredns").await.map_err(plain)?;
    let pods = Api::<Pod>::namespaced(client.clone(), NAMESPACE);
    let pods = pods.list(&ListParams::default().labels(DNS_PODS)).await.map_err(plain)?.items;
    let mut troubles = windlass_checks::deployment_troubles(&deployment, &pods);
    let serving = |pod: &&Pod| pod.metadata.deletion_timestamp.is_none() && windlass_checks::pod_trouble(pod).is_none();
    for pod in pods.iter().filter(serving) {
        let path = format!("/api/v1/namespaces/{NAMESPACE}/pods/{}:{DNS_READY_PORT}/proxy/ready", pod.name_any());
        if troubles.is_empty()
            && let Err(error) = probe(client, &path).await
        {
            troubles.push(format!("pod {} does not answer: {error:#}", windlass_checks::pod_name(pod)));
        }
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
        binding(ADMINS, "cluster-admin", json!({"kind": "Group", "name": ADMINS})),
        binding(KUBELET_CLIENT, "system:kubelet-api-admin", json!({"kind": "User", "name": KUBELET_CLIENT})),
    ]
}

fn dns_objects(assignment: &MachineAssignment) -> Result<Vec<Value>> {
    let artifacts = assignment.release.artifacts_for(Architecture::NATIVE);
    let image =
        artifacts.and_then(|artifacts| artifacts.image(ImageRole::Dns)).context("the release has no DNS image")?;
    let mut objects: Vec<Value> = serde_saphyr::from_multiple(include_str!("coredns.yaml"))?;
    for object in &mut objects {
        match object["kind"].as_str() {
            Some("Service") => {
                object["spec"]["clusterIP"] = json!(dns_service_address(assignment.cluster.service_cidr))
            }
            Some("Deployment") => object["spec"]["template"]["spec"]["containers"][0]["image"] = json!(image.name),
            _ => {}
        }
    }
    Ok(objects)
}
