//! The CRD of ClusterTemplate. Its parts have the schemas of their own kinds, so a misspelt field is refused at once.

use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube::CustomResourceExt;
use serde_json::{Value, json};

use super::{Addon, Cluster, ClusterTemplate, NodePolicy, NodePool};

const SPEC: &str = "/spec/versions/0/schema/openAPIV3Schema/properties/spec";

/// The fields of a Cluster that cannot be the same for several, or are not a template's to set.
const OF_ONE_CLUSTER: [&str; 9] = [
    "adoption",
    "controlPlane/properties/address",
    "controlPlane/properties/endpoint",
    "rotation/properties/confirmed",
    "rotation/properties/keys",
    "rotation/properties/requested",
    "sleep/properties/requested",
    "spareOf",
    "template",
];

pub(super) fn definition() -> CustomResourceDefinition {
    let mut crd = json!(ClusterTemplate::crd());
    if let Some(Value::Object(spec)) = crd.pointer_mut(SPEC) {
        let fields = &mut spec["properties"];
        let meaning = fields["cluster"]["description"].take();
        fields["cluster"] = spec_of(Cluster::crd(), &OF_ONE_CLUSTER);
        fields["cluster"]["description"] = meaning;
        fields["cluster"]["required"] = json!(["controlPlane", "release"]);
        for (field, part) in [
            ("pools", spec_of(NodePool::crd(), &["cluster"])),
            ("policies", spec_of(NodePolicy::crd(), &[])),
            (
                "addons",
                spec_of(Addon::crd(), &["cluster", "clusterSelector"]),
            ),
        ] {
            let meaning = fields[field]["description"].take();
            fields[field] = json!({"type": "object", "description": meaning, "maxProperties": 64, "additionalProperties": part});
        }
    }
    serde_json::from_value(crd).expect("every test that reads a manifest reads this")
}

/// The schema of a kind's spec, without some of its fields.
fn spec_of(crd: CustomResourceDefinition, without: &[&str]) -> Value {
    let mut spec = json!(crd).pointer(SPEC).cloned().unwrap_or_default();
    for path in without {
        let path = format!("/properties/{path}");
        if let Some((parent, field)) = path.rsplit_once('/')
            && let Some(Value::Object(fields)) = spec.pointer_mut(parent)
        {
            fields.remove(field);
        }
    }
    if let Some(Value::Array(required)) = spec.get_mut("required") {
        required.retain(|field| without.iter().all(|gone| field != gone));
    }
    drop_rules(&mut spec);
    spec
}

/// Many are about changes to one object, which do not bind its template. The hub checks the rest.
fn drop_rules(schema: &mut Value) {
    if let Value::Object(fields) = schema {
        fields.remove("x-kubernetes-validations");
        fields.values_mut().for_each(drop_rules);
    }
}
