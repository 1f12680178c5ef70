//! What hub and spoke say of add-ons. Manifests may hold secrets, so they travel apart from assignments.

use serde::{Deserialize, Serialize};

use super::Secret;
use crate::Name;
use crate::objects::{Artifacts, ImageRole};

/// The images of the built-in add-ons.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct BuiltIns {
    /// CoreDNS's.
    pub dns: String,
    /// Whether that is a registry's, rather than made of a program.
    pub is_dns_pulled: bool,
    /// metrics-server's, if the release has one.
    pub metrics: Option<String>,
}

impl BuiltIns {
    /// Those of a release.
    pub fn of(artifacts: &Artifacts) -> Option<Self> {
        let dns = artifacts.image(ImageRole::Dns)?;
        let metrics = artifacts.image(ImageRole::Metrics);
        Some(Self {
            dns: dns.name.clone(),
            is_dns_pulled: !dns.parts.is_empty(),
            metrics: metrics.map(|image| image.name.clone()),
        })
    }
}

/// Tells one content of an add-on from another.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct AddonVersion {
    /// The generation of the Addon.
    pub generation: i64,
    /// The resource version of its ConfigMap or Secret.
    pub source: Option<String>,
}

/// What the spoke is to do with one of the user's add-ons.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct AddonOrder {
    /// The Addon's name.
    pub name: Name,
    /// What to keep applied. Without it, the spoke keeps what it last had.
    pub version: Option<AddonVersion>,
    /// Whether to delete its objects instead.
    pub remove: bool,
}

/// The answer to `GET /v1/machines/{uid}/addons/{addon}`, for a control-plane host of the add-on's cluster only.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct AddonContent {
    /// Which content it is.
    pub version: AddonVersion,
    /// Whether it is from a Secret, so that no error may quote it.
    pub secret: bool,
    /// Each text, after the name of the field or key that it is from.
    pub manifests: Vec<(String, Secret)>,
}

/// How one of the user's add-ons is doing.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum AddonReport {
    /// All of this content is applied, and this is what is wrong with its objects.
    Applied(AddonVersion, Vec<String>),
    /// It cannot be applied or removed, for these reasons.
    Failed(Vec<String>),
    /// The order to remove it has been carried out.
    Removed,
}
