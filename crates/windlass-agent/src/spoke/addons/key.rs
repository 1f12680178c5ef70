//! Where an object is, whichever version of its API it is read by.

use std::fmt;

use kube::ResourceExt;
use kube::api::DynamicObject;
use serde::{Deserialize, Serialize};

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(super) struct ObjectKey {
    pub group: String,
    pub kind: String,
    pub namespace: Option<String>,
    pub name: String,
}

impl ObjectKey {
    pub fn of(object: &DynamicObject) -> Self {
        let types = object.types.clone().unwrap_or_default();
        let (group, _) = types.api_version.split_once('/').unwrap_or_default();
        Self {
            group: group.into(),
            kind: types.kind,
            namespace: object.namespace().filter(|name| !name.is_empty()),
            name: object.name_any(),
        }
    }

    /// Whether a CRD defines its kind, so that a controller of the same add-on may have to clean up after it.
    pub fn is_custom(&self) -> bool {
        self.group.contains('.') && !self.group.ends_with(".k8s.io")
    }

    /// What others are made in goes first, and what could keep others from being made goes last.
    pub fn wave(&self) -> u8 {
        match self.kind.as_str() {
            "Namespace" | "CustomResourceDefinition" => 0,
            kind if kind == "APIService" || kind.ends_with("WebhookConfiguration") => 2,
            _ => 1,
        }
    }
}

impl fmt::Display for ObjectKey {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let kind = self.kind.to_lowercase();
        match &self.namespace {
            Some(namespace) => write!(f, "{kind} {namespace}/{}", self.name),
            None => write!(f, "{kind} {}", self.name),
        }
    }
}
