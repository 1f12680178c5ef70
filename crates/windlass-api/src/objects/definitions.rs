//! The CRDs, generated from the types.

use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::{
    CustomResourceColumnDefinition, CustomResourceDefinition, JSON,
};
use kube::CustomResourceExt;

use super::*;
use crate::Kind;

/// The CRD of one kind. Its columns are what both `kubectl get` and `windlass get` print.
pub fn definition(kind: Kind) -> CustomResourceDefinition {
    let (mut crd, columns): (_, &[_]) = match kind {
        Kind::Release => (
            Release::crd(),
            &[
                ("Kubernetes", ".spec.kubernetes"),
                (
                    "Compatible",
                    r#".status.conditions[?(@.type=="Compatible")].status"#,
                ),
            ],
        ),
        Kind::Addon => (Addon::crd(), &[("Cluster", ".spec.cluster")]),
        Kind::Backup => (
            super::Backup::crd(),
            &[
                ("Cluster", ".spec.cluster"),
                ("Scheduled", ".spec.scheduled"),
                ("Before", ".spec.before"),
                ("Taken", ".status.file.taken"),
                ("Bytes", ".status.file.size"),
            ],
        ),
        Kind::Image => (
            Image::crd(),
            &[
                ("Cluster", ".spec.cluster.name"),
                ("Image", ".spec.archive.names[0]"),
            ],
        ),
        Kind::Restore => (Restore::crd(), &[("Cluster", ".spec.cluster.name")]),
        Kind::Network => (
            Network::crd(),
            &[
                ("CIDR", ".spec.cidr"),
                ("Used", ".status.used"),
                ("Total", ".status.total"),
                ("Skipped", ".status.skipped"),
            ],
        ),
        Kind::ClusterTemplate => (
            super::template_schema::definition(),
            &[
                ("Release", ".spec.cluster.release"),
                ("Clusters", ".status.clusters"),
                ("Spares", ".status.readySpares"),
            ],
        ),
        Kind::Cluster => (
            Cluster::crd(),
            &[
                ("Release", ".spec.release"),
                ("Endpoint", ".status.endpoint"),
                ("Workers", ".status.readyWorkers"),
                ("Replicas", ".status.readyReplicas"),
            ],
        ),
        Kind::NodePolicy => (NodePolicy::crd(), &[("Pool", ".spec.pool")]),
        Kind::NodePool => (
            NodePool::crd(),
            &[
                ("Cluster", ".spec.cluster"),
                ("Desired", ".spec.replicas"),
                ("Available", ".status.readyReplicas"),
                ("Autoscaled", ".status.autoscaled.size"),
            ],
        ),
        Kind::Machine => (
            Machine::crd(),
            &[
                ("Cluster", ".spec.cluster.name"),
                ("Role", ".spec.role"),
                ("Host", ".spec.host"),
                ("Address", ".status.address"),
            ],
        ),
        Kind::Host => (
            Host::crd(),
            &[
                ("Provider", ".spec.provider"),
                ("Address", ".spec.address"),
                ("Approved", ".spec.approved"),
                ("Drained", ".status.drained"),
            ],
        ),
        Kind::AddressClaim => (
            AddressClaim::crd(),
            &[
                ("Network", ".spec.network.name"),
                ("Purpose", ".spec.purpose"),
                ("Owner", ".spec.owner.name"),
                ("Service", ".status.services[0].name"),
                ("Usage", ".status.usage"),
            ],
        ),
    };
    let health = [
        ("Ready", r#".status.conditions[?(@.type=="Ready")].status"#),
        ("Reason", r#".status.conditions[?(@.type=="Ready")].reason"#),
    ];
    let column = |type_: &str, (name, path): (&str, &str)| CustomResourceColumnDefinition {
        name: name.into(),
        json_path: path.into(),
        type_: type_.into(),
        ..Default::default()
    };
    let has_health = kind != Kind::AddressClaim;
    let mut texts = columns.to_vec();
    if has_health {
        texts.extend(health);
    }
    let mut columns: Vec<_> = texts
        .into_iter()
        .map(|text| column("string", text))
        .collect();
    columns.push(column("date", ("Age", ".metadata.creationTimestamp")));

    crd.spec.names.categories = Some(vec!["windlass".into()]);
    for version in &mut crd.spec.versions {
        version.additional_printer_columns = Some(columns.clone());
        let mut root = version
            .schema
            .as_mut()
            .and_then(|schema| schema.open_api_v3_schema.as_mut());
        let status = root
            .as_mut()
            .and_then(|root| root.properties.as_mut()?.get_mut("status"));
        // kstatus takes an object without a status to be ready, and one whose generation has not been seen not to be.
        if has_health && let Some(status) = status {
            status.default = Some(JSON(serde_json::json!({"observedGeneration": -1})));
        }
        if let Some(root) = root {
            super::rules::add(kind, root);
        }
    }
    crd
}
