//! The pages of `docs/reference` that are generated from this crate. `WINDLASS_WRITE_DOCS=1` renews them.

#![allow(clippy::unwrap_used, reason = "a test fails by panicking")]

use std::fmt::Write;
use std::path::Path;

use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::{
    JSONSchemaProps as Schema, JSONSchemaPropsOrArray, JSONSchemaPropsOrBool,
};
use windlass_api::objects::definition;
use windlass_api::{Code, Kind};

const INTRODUCTION: &str = "# Fields

This page is generated from the types in `crates/windlass-api/src/objects`, as the CRDs are. It has every field of each
spec, and the top-level fields of each status. `kubectl explain KIND.status --recursive` shows the rest.
[Objects](objects.md) has the rules that a schema cannot show.
";

fn keep_current(name: &str, page: &str) {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../docs/reference");
    let file = folder.join(name);
    if std::env::var_os("WINDLASS_WRITE_DOCS").is_some() {
        std::fs::write(&file, page).unwrap();
    }
    let is_current = std::fs::read_to_string(file).is_ok_and(|written| written == page);
    assert!(is_current, "run this test with WINDLASS_WRITE_DOCS=1");
}

/// What a list or a map holds, and how a path to that goes on.
fn element(schema: &Schema) -> Option<(&'static str, &Schema)> {
    match (&schema.items, &schema.additional_properties) {
        (Some(JSONSchemaPropsOrArray::Schema(item)), _) => Some(("[]", item)),
        (_, Some(JSONSchemaPropsOrBool::Schema(value))) => Some((".KEY", value)),
        _ => None,
    }
}

fn type_name(schema: &Schema) -> String {
    if let Some(values) = &schema.enum_ {
        let names = values.iter().filter_map(|value| value.0.as_str());
        return format!("`{}`", Vec::from_iter(names).join("`, `"));
    }
    match element(schema) {
        Some((_, item)) if schema.items.is_some() => format!("list of {}", type_name(item)),
        Some((_, value)) => format!("map of {}", type_name(value)),
        None => schema.type_.clone().unwrap_or_else(|| "any".into()),
    }
}

/// Writes a row for each field below `path`, down to `depth` levels.
fn describe(page: &mut String, path: &str, schema: &Schema, depth: usize) {
    if depth == 0 {
        return;
    }
    if let Some((suffix, element)) = element(schema) {
        return describe(page, &format!("{path}{suffix}"), element, depth);
    }
    for (name, field) in schema.properties.iter().flatten() {
        let is_required = schema.required.iter().flatten().any(|other| other == name);
        let default = match &field.default {
            Some(value) if !value.0.is_object() => format!("`{}`", value.0),
            None if is_required => "required".into(),
            _ => String::new(),
        };
        let meaning = field.description.as_deref().unwrap_or_default();
        let meaning = meaning.replace('\n', " ").replace('|', "\\|");
        let path = format!("{path}.{name}");
        let type_name = type_name(field);
        writeln!(page, "| `{path}` | {type_name} | {default} | {meaning} |").unwrap();
        describe(page, &path, field, depth - 1);
    }
}

#[test]
fn the_page_of_fields_is_up_to_date() {
    let mut page = String::from(INTRODUCTION);
    for kind in Kind::ALL {
        let version = definition(kind).spec.versions.remove(0);
        let root = version.schema.unwrap().open_api_v3_schema.unwrap();
        let parts = root.properties.unwrap();
        let meaning = parts["spec"].description.as_deref().unwrap_or_default();
        writeln!(page, "\n## {kind:?}\n\n{meaning}\n").unwrap();
        page += "| field | type | default | meaning |\n| --- | --- | --- | --- |\n";
        // A template's parts have the fields of their own kinds.
        let depth = match kind {
            Kind::ClusterTemplate => 1,
            _ => usize::MAX,
        };
        describe(&mut page, "spec", &parts["spec"], depth);
        if let Some(status) = parts.get("status") {
            describe(&mut page, "status", status, 1);
        }
    }
    keep_current("fields.md", &page);
}

#[test]
fn the_page_of_codes_is_up_to_date() {
    keep_current("codes.md", &Code::reference());
}
