//! The CRDs. They may gain kinds, fields, values and columns, and keep all that they had.

use std::collections::BTreeMap;

use serde_json::{Value, json};
use windlass_api::Kind;
use windlass_api::objects::definition;

/// The fields that have left the schema, with all that is below them.
const GONE: [&str; 2] = [
    // The hub makes Image objects of these when it starts.
    "Cluster .status.images",
    // The store keeps a provider's settings as the hub has written them, without a schema.
    "Host .spec.vm.source.",
];

/// The facts that have been given up, each with the part that it was about. All that the store
/// took before, it still takes.
const RELAXED: [(&str, &str); 19] = [
    // A template can fill them in.
    ("Cluster .spec.controlPlane", "required"),
    ("Cluster .spec.release", "required"),
    (
        "Cluster .spec.controlPlane.hosts.vsphere.networks[].name",
        "required",
    ),
    ("Machine .spec.hosts.vsphere.networks[].name", "required"),
    ("NodePool .spec.hosts.vsphere.networks[].name", "required"),
    // Avi has the ranges of a Network of its own.
    ("Network .spec.ranges", "required"),
    ("Network .status.total", "default=0"),
    // An address can pass from one Service to another.
    ("AddressClaim column:Service", ".spec.service.name"),
    ("Addon .spec.cluster", "required"),
    ("Backup .spec.destination.recipient", "required"),
    ("Backup .spec.destination.to", "required"),
    ("Backup .status.destination.recipient", "required"),
    ("Backup .status.destination.to", "required"),
    ("Cluster .spec.backup.recipient", "required"),
    ("Cluster .spec.backup.to", "required"),
    ("Cluster .spec.controlPlane.limits", "default.cpus=4"),
    (
        "Cluster .spec.controlPlane.limits",
        r#"default.memory="4Gi""#,
    ),
    ("Cluster .spec.controlPlane.limits.cpus", "default=4"),
    (
        "Cluster .spec.controlPlane.limits.memory",
        r#"default="4Gi""#,
    ),
];

/// What holds for each part of each kind, in the words of `samples/definitions.txt`.
type Facts = BTreeMap<String, Vec<String>>;

fn text(value: &Value) -> String {
    value.as_str().unwrap_or("any").into()
}

fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

fn describe_field(facts: &mut Facts, path: &str, schema: &Value, is_required: bool) {
    let need = if is_required { "required" } else { "optional" };
    let mut own = vec![text(&schema["type"]), need.into()];
    own.extend(
        items(&schema["enum"])
            .iter()
            .map(|value| format!("enum={value}")),
    );
    own.push(format!("default={}", schema["default"]));
    for (name, value) in schema["default"].as_object().into_iter().flatten() {
        own.push(format!("default.{name}={value}"));
    }
    facts.insert(path.into(), own);

    for (name, field) in schema["properties"].as_object().into_iter().flatten() {
        let is_required = items(&schema["required"]).contains(&json!(name));
        describe_field(facts, &format!("{path}.{name}"), field, is_required);
    }
    for (key, suffix) in [("items", "[]"), ("additionalProperties", ".*")] {
        if schema[key].is_object() {
            describe_field(facts, &format!("{path}{suffix}"), &schema[key], false);
        }
    }
}

fn describe_kind(facts: &mut Facts, spec: &Value) {
    let names = &spec["names"];
    let version = &spec["versions"][0];
    let kind = text(&names["kind"]);
    let mut own = Vec::new();
    let mut note = |key: &str, value: &Value| own.push(format!("{key}={}", text(value)));
    note("group", &spec["group"]);
    note("version", &version["name"]);
    note("scope", &spec["scope"]);
    note("plural", &names["plural"]);
    note("singular", &names["singular"]);
    for name in items(&names["shortNames"]) {
        note("short", name);
    }
    for name in items(&names["categories"]) {
        note("category", name);
    }
    for (name, _) in version["subresources"].as_object().into_iter().flatten() {
        note("subresource", &json!(name));
    }
    facts.insert(format!("{kind} names"), own);

    for column in items(&version["additionalPrinterColumns"]) {
        let part = format!("{kind} column:{}", text(&column["name"]));
        facts.insert(part, vec![text(&column["type"]), text(&column["jsonPath"])]);
    }
    describe_field(
        facts,
        &format!("{kind} "),
        &version["schema"]["openAPIV3Schema"],
        true,
    );
}

#[test]
fn every_kind_keeps_its_names_columns_and_fields() {
    let mut facts = Facts::new();
    for kind in Kind::ALL {
        describe_kind(&mut facts, &json!(definition(kind).spec));
    }
    let mut broken = Vec::new();
    for line in include_str!("samples/definitions.txt").lines() {
        if line.starts_with('#') || GONE.iter().any(|field| line.starts_with(field)) {
            continue;
        }
        let words = Vec::from_iter(line.split(' '));
        let part = words[..2].join(" ");
        let present = facts.get(&part);
        let holds = |fact: &&str| {
            present.into_iter().flatten().any(|own| own == fact) || RELAXED.contains(&(&part, fact))
        };
        if !words[2..].iter().all(holds) {
            broken.push(format!("{line}\n    is now {present:?}"));
        }
    }
    assert!(broken.is_empty(), "{}", broken.join("\n"));
}
