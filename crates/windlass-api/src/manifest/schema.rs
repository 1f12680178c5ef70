//! Checks a value against its CRD's schema, in words that say what to write instead.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use serde_json::{Map, Value, json};

use super::document::child;
use crate::objects::{Flaw, definition};
use crate::{Kind, Name, closest};

static SCHEMAS: LazyLock<BTreeMap<Kind, Value>> = LazyLock::new(|| {
    let text = json!({"type": "string"});
    let texts = json!({"type": "object", "additionalProperties": text});
    let schema_of = |kind| {
        let spec = &json!(definition(kind).spec.versions[0].schema)["openAPIV3Schema"]["properties"]
            ["spec"];
        let metadata =
            json!({"name": text, "namespace": text, "labels": texts, "annotations": texts});
        json!({"type": "object", "required": ["metadata", "spec"], "properties": {
            "apiVersion": text,
            "kind": text,
            "metadata": {"type": "object", "required": ["name"], "properties": metadata},
            "spec": spec,
        }})
    };
    KINDS
        .into_iter()
        .map(|kind| (kind, schema_of(kind)))
        .collect()
});

/// Every field of `value` that is unknown, missing, of the wrong type or out of range. Drops optional nulls.
pub(super) fn check(kind: Kind, value: &mut Value) -> Vec<Flaw> {
    let mut flaws = Vec::new();
    walk(&SCHEMAS[&kind], value, "", &mut flaws);
    for field in ["name", "namespace"] {
        if let Some(Err(error)) = value["metadata"][field].as_str().map(str::parse::<Name>) {
            flaws.push(Flaw::new(
                child("metadata", field),
                error.to_string(),
                name_fix(&value["metadata"][field]),
            ));
        }
    }
    flaws
}

/// A value of the right JSON type that its Rust type refuses.
pub(super) fn explain(error: &serde_path_to_error::Error<serde_json::Error>) -> Flaw {
    let field = error.path().to_string();
    let fix = match field.to_lowercase() {
        field if field.contains("cidr") => {
            "write a range such as 10.244.0.0/16 or fd00:10:244::/48"
        }
        field if field.ends_with("address") => "write an IPv4 address such as 10.77.20.11",
        field if field.ends_with("endpoint") => {
            "write it as api.example.org:6443, with no https://"
        }
        field if field.ends_with("fingerprint") => {
            "write what `openssl x509 -noout -fingerprint -sha256` prints after its `=`"
        }
        field if field.ends_with("server") => "write it as host.example.org, with no https://",
        field if field.ends_with("gateway") || field.contains("dnsservers") => {
            "write an IPv4 address"
        }
        _ => "write it in that form",
    };
    Flaw::new(field, error.inner().to_string(), fix)
}

/// A value as it may appear in a message.
pub(super) fn show(value: &Value) -> String {
    match value {
        Value::Null => "nothing".into(),
        Value::Array(_) => "a list".into(),
        Value::Object(_) => "a mapping".into(),
        Value::String(text) if text.contains("PRIVATE KEY") => "a private key".into(),
        scalar => scalar.to_string().chars().take(60).collect(),
    }
}

fn name_fix(written: &Value) -> String {
    let lower: String = written
        .as_str()
        .unwrap_or_default()
        .to_lowercase()
        .chars()
        .take(54)
        .collect();
    let words: Vec<_> = lower
        .split(|c: char| !c.is_ascii_alphanumeric())
        .filter(|word| !word.is_empty())
        .collect();
    format!(
        "write a name such as {}",
        if words.is_empty() {
            "demo".into()
        } else {
            words.join("-")
        }
    )
}

fn walk(schema: &Value, value: &mut Value, field: &str, flaws: &mut Vec<Flaw>) {
    match (schema["type"].as_str().unwrap_or_default(), value) {
        ("object", Value::Object(_)) if schema["x-kubernetes-preserve-unknown-fields"] == true => {}
        ("object", Value::Object(fields)) => walk_fields(schema, fields, field, flaws),
        ("array", Value::Array(items)) => {
            let bounds = outside(items.len() as f64, &schema["minItems"], &schema["maxItems"]);
            flaws.extend(bounds.map(|bounds| {
                Flaw::new(
                    field,
                    format!("has {} items", items.len()),
                    format!("list {bounds}"),
                )
            }));
            for (index, item) in items.iter_mut().enumerate() {
                walk(&schema["items"], item, &format!("{field}[{index}]"), flaws);
            }
        }
        ("integer", Value::Number(number)) if !number.is_f64() => {
            let bounds = outside(
                number.as_f64().unwrap_or_default(),
                &schema["minimum"],
                &schema["maximum"],
            );
            flaws.extend(bounds.map(|bounds| {
                Flaw::new(
                    field,
                    format!("{number} is out of range"),
                    format!("write {bounds}"),
                )
            }));
        }
        ("string", Value::String(text)) => {
            let choices: Vec<_> = strings(&schema["enum"]).collect();
            if !choices.is_empty() && !choices.contains(&text.as_str()) {
                let problem = format!("{} is not one of the choices", show(&text.as_str().into()));
                flaws.push(Flaw::new(field, problem, suggest(text, &choices)));
            }
        }
        ("boolean", Value::Bool(_)) => {}
        (_, found) => {
            let (expected, fix) = mend_type(schema, found, field);
            let problem = format!("expected {expected}, found {}", show(found));
            flaws.push(Flaw::new(field, problem, fix));
        }
    }
}

/// What is expected in the place of a value of another type, and how to write that.
fn mend_type(schema: &Value, found: &Value, field: &str) -> (&'static str, String) {
    let is_block = found.as_str().is_some_and(|text| text.contains('\n'));
    let (expected, fix) = match schema["type"].as_str().unwrap_or_default() {
        "object" if is_block => ("a mapping", "remove the `|` after it"),
        "object" if field.ends_with(']') && schema["properties"].is_object() => {
            let mut names = Vec::from_iter(strings(&schema["required"]));
            if names.is_empty() {
                names.extend(fields_of(schema));
            }
            return (
                "a mapping",
                format!("write it as {{{}: …}}", names.join(": …, ")),
            );
        }
        "object" => (
            "a mapping",
            "write its fields indented below it, or {} for none",
        ),
        "array" if field.ends_with("sshKeys") => (
            "a list",
            "list public keys, each the one line of a file such as id_ed25519.pub",
        ),
        "array" => ("a list", "put it in square brackets"),
        "integer" if field.ends_with("asn") && show(found).contains('.') => (
            "a whole number",
            "for A.B, write the result of A × 65536 + B",
        ),
        "integer" => (
            "a whole number",
            "write digits alone, with no unit or quotes",
        ),
        "boolean" => ("true or false", "write true or false, without quotes"),
        _ if ["memory", "disk", "size"]
            .iter()
            .any(|end| field.ends_with(end)) =>
        {
            ("a size", "give it a unit, as in 8Gi")
        }
        _ => ("text", "write one value, in quotes"),
    };
    (expected, fix.into())
}

fn fields_of(schema: &Value) -> impl Iterator<Item = &str> {
    let fields = schema["properties"].as_object().into_iter();
    fields.flat_map(Map::keys).map(String::as_str)
}

fn walk_fields(
    schema: &Value,
    fields: &mut Map<String, Value>,
    field: &str,
    flaws: &mut Vec<Flaw>,
) {
    let known: Vec<_> = fields_of(schema).collect();
    let required: Vec<_> = strings(&schema["required"]).collect();
    fields.retain(|name, value| {
        !(value.is_null() && known.contains(&&**name) && !required.contains(&&**name))
    });
    for name in required {
        let misspelt = fields
            .keys()
            .any(|written| closest(written, known.iter().copied()) == Some(name));
        if !fields.contains_key(name) && !misspelt {
            let purpose = schema["properties"][name]["description"]
                .as_str()
                .unwrap_or_default();
            flaws.push(Flaw::new(
                child(field, name),
                "is missing",
                format!("add `{name}`. {purpose}").trim_end(),
            ));
        }
    }
    for (name, value) in fields {
        match schema["properties"]
            .get(name)
            .or(schema.get("additionalProperties"))
        {
            Some(schema) => walk(schema, value, &child(field, name), flaws),
            None => flaws.push(Flaw::new(
                child(field, name),
                "unknown field",
                suggest(name, &known),
            )),
        }
    }
}

fn strings(list: &Value) -> impl Iterator<Item = &str> {
    list.as_array()
        .into_iter()
        .flatten()
        .filter_map(Value::as_str)
}

fn suggest(written: &str, choices: &[&str]) -> String {
    match closest(written, choices.iter().copied()) {
        Some(near) => format!("did you mean `{near}`?"),
        None if written == "password" && choices.contains(&"credentials") => {
            "put it in a Secret, and name that in `credentials`".into()
        }
        None if choices.is_empty() => "remove it; nothing goes here".into(),
        None => format!("use one of {}", choices.join(", ")),
    }
}

/// The bounds in words, if `number` is outside them.
fn outside(number: f64, least: &Value, most: &Value) -> Option<String> {
    match (
        least.as_f64().unwrap_or(0.0),
        most.as_f64().unwrap_or(f64::INFINITY),
    ) {
        (least, most) if (least..=most).contains(&number) => None,
        (least, most) if least == most => Some(format!("exactly {least}")),
        (least, f64::INFINITY) => Some(format!("at least {least}")),
        (least, most) => Some(format!("from {least} to {most}")),
    }
}

/// The kinds that users write.
pub(super) const KINDS: [Kind; 7] = [
    Kind::Cluster,
    Kind::ClusterTemplate,
    Kind::NodePool,
    Kind::NodePolicy,
    Kind::Addon,
    Kind::Network,
    Kind::Release,
];
