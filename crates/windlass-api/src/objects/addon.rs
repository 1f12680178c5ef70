//! `Addon`.

use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Flaw, Health};
use crate::addon_manifests::cluster_objects;
use crate::{ClusterId, Key, Meta, Name, Reference};

/// On a ConfigMap or Secret: Addons of its namespace may read it. Without this, whoever may write an Addon could copy
/// any Secret into a cluster.
pub const ADDON_SOURCE: &str = "windlass.dev/addon-source";

/// Manifests to keep applied and healthy in one cluster. Whoever may write one is an administrator of that cluster.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema, CustomResource)]
#[kube(
    group = "windlass.dev",
    version = "v1alpha1",
    kind = "Addon",
    namespaced
)]
#[kube(
    status = "AddonStatus",
    derive = "PartialEq",
    doc = "Manifests to keep applied and healthy in one cluster."
)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-validations" = [
    {"rule": "has(self.manifests) != has(self.manifestsFrom)", "message": "set one of manifests and manifestsFrom"}
]))]
pub struct AddonSpec {
    /// The Cluster, in the same namespace. The add-on binds to it once and is deleted with it.
    #[schemars(extend("x-kubernetes-validations" = [{"rule": "self == oldSelf", "message": "cannot change"}]))]
    pub cluster: Name,
    /// Kubernetes objects, as YAML or JSON.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub manifests: Option<String>,
    /// Where to read them instead. Every key is read, in the order of their names.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub manifests_from: Option<ManifestsFrom>,
}

/// An object of the same namespace that has the label `windlass.dev/addon-source`. Exactly one field is set.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("minProperties" = 1, "maxProperties" = 1))]
pub struct ManifestsFrom {
    /// The name of a ConfigMap.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub config_map: Option<Name>,
    /// The name of a Secret.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub secret: Option<Name>,
}

/// What can hold an add-on's manifests.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum SourceKind {
    ConfigMap,
    Secret,
}

/// Whether an add-on is applied and healthy.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct AddonStatus {
    #[serde(flatten)]
    pub health: Health,
    /// The Cluster that the add-on is bound to.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cluster: Option<Reference<ClusterId>>,
}

impl Addon {
    /// Where its manifests are, unless they are in its spec.
    pub fn source(&self) -> Option<(SourceKind, Key)> {
        let ManifestsFrom { config_map, secret } = self.spec.manifests_from.as_ref()?;
        let kind = if config_map.is_some() {
            SourceKind::ConfigMap
        } else {
            SourceKind::Secret
        };
        Some((
            kind,
            self.key().sibling(config_map.as_ref().or(secret.as_ref())?),
        ))
    }

    pub fn flaws(&self) -> Vec<Flaw> {
        let sources = self
            .spec
            .manifests_from
            .as_ref()
            .map(|from| from.config_map.iter().chain(&from.secret).count());
        Vec::from_iter(match (&self.spec.manifests, sources) {
            (Some(text), None) => cluster_objects(text).err().map(|error| {
                let problem = [error.to_string()]
                    .into_iter()
                    .chain(error.detail)
                    .collect::<Vec<_>>()
                    .join(": ");
                Flaw::new(
                    "spec.manifests",
                    problem,
                    "write objects as for `kubectl apply`, with `---` between them",
                )
            }),
            (None, Some(1)) => None,
            _ => {
                let fix = "write `manifests: |`, `manifestsFrom: {configMap: NAME}` or `manifestsFrom: {secret: NAME}`";
                Some(Flaw::new("spec", "must name one source of manifests", fix))
            }
        })
    }
}
