//! Puts the rules of `rules.yaml` into a CRD's schema.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::{
    JSONSchemaProps, JSONSchemaPropsOrArray, JSONSchemaPropsOrBool, ValidationRule,
};
use serde::Deserialize;

use crate::Kind;

const LABEL_KEY: &str = r"([a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?[a-zA-Z0-9]([-_.a-zA-Z0-9]{0,61}[a-zA-Z0-9])?";

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Entry {
    at: Vec<String>,
    #[serde(default)]
    bounds: Bounds,
    /// Each expression, by its message.
    #[serde(default)]
    rules: BTreeMap<String, String>,
    #[serde(default)]
    fixed: Vec<String>,
    unless: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
struct Bounds {
    max_length: Option<i64>,
    max_items: Option<i64>,
    max_properties: Option<i64>,
}

static ENTRIES: LazyLock<Vec<Entry>> = LazyLock::new(|| {
    let text = include_str!("rules.yaml").replace("LABEL_KEY", LABEL_KEY);
    let text = text.replace("RESERVED_FLAGS", &super::api_server::reserved_flags());
    serde_saphyr::from_str(&text).expect("every test that reads a manifest reads these")
});

fn child<'s>(schema: &'s mut JSONSchemaProps, step: &str) -> Option<&'s mut JSONSchemaProps> {
    match (step, &mut schema.items, &mut schema.additional_properties) {
        ("[]", Some(JSONSchemaPropsOrArray::Schema(items)), _) => Some(items),
        ("*", _, Some(JSONSchemaPropsOrBool::Schema(values))) => Some(values),
        (field, ..) => schema.properties.as_mut()?.get_mut(field),
    }
}

pub(super) fn add(kind: Kind, root: &mut JSONSchemaProps) {
    for entry in ENTRIES.iter() {
        let Entry { at, bounds, .. } = entry;
        for path in at
            .iter()
            .filter(|path| path.split('.').next() == Some(kind.as_str()))
        {
            let field = path.split('.').skip(1).try_fold(&mut *root, child);
            let field =
                field.unwrap_or_else(|| panic!("rules.yaml names {path}, which is no field"));
            field.max_length = bounds.max_length.or(field.max_length);
            field.max_items = bounds.max_items.or(field.max_items);
            field.max_properties = bounds.max_properties.or(field.max_properties);
            for rule in entry.validations() {
                let all = field.x_kubernetes_validations.get_or_insert_default();
                all.push(rule);
            }
        }
    }
    bound_numbers(root);
}

/// The store knows no unsigned formats, and would keep a number that the hub cannot read.
fn bound_numbers(schema: &mut JSONSchemaProps) {
    if schema.format.as_deref() == Some("uint32") {
        schema.maximum.get_or_insert(u32::MAX.into());
    }
    schema
        .properties
        .iter_mut()
        .flat_map(|fields| fields.values_mut())
        .for_each(bound_numbers);
}

impl Entry {
    fn validations(&self) -> impl Iterator<Item = ValidationRule> {
        let written = self.rules.iter().map(|(message, rule)| ValidationRule {
            rule: rule.clone(),
            message: Some(message.clone()),
            ..Default::default()
        });
        let exception = self.unless.as_deref().unwrap_or("false");
        written.chain(self.fixed.iter().map(move |field| ValidationRule {
            // The store cannot bound the cost of comparing two optional values.
            rule: format!(
                "{exception} || (has(self.{field}) ? has(oldSelf.{field}) && self.{field} == oldSelf.{field} : !has(oldSelf.{field}))"
            ),
            message: Some("cannot change".into()),
            field_path: Some(format!(".{field}")),
            ..Default::default()
        }))
    }
}
