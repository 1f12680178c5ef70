//! What hub and spoke say of add-ons. Manifests may hold secrets, so they travel apart from assignments.

use serde::{Deserialize, Serialize};

use super::Secret;
use crate::Name;
use crate::forecast::Verb;
use crate::objects::{AddonVersion, Artifacts, BuiltInAddon, ImageRole, KeySet};

/// What the built-in add-ons are to be.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct BuiltIns {
    /// CoreDNS's image.
    pub dns: String,
    /// Whether that is a registry's, rather than made of a program.
    pub is_dns_pulled: bool,
    /// Those that the cluster is not to have.
    #[serde(default)]
    pub disabled: Vec<BuiltInAddon>,
    /// The last set of keys whose CA running pods could not verify. CoreDNS is restarted for each.
    #[serde(default, skip_serializing_if = "KeySet::is_first")]
    pub unbridged: KeySet,
}

impl BuiltIns {
    /// Those of a release, less the `disabled`.
    pub fn of(artifacts: &Artifacts, disabled: &[BuiltInAddon], unbridged: KeySet) -> Option<Self> {
        let dns = artifacts.image(ImageRole::Dns)?;

        Some(Self {
            unbridged,
            dns: dns.name.clone(),
            is_dns_pulled: !dns.parts.is_empty(),
            disabled: disabled.into(),
        })
    }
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
    /// The namespace of objects that name none.
    pub namespace: Option<Name>,
    /// The chart to render instead.
    pub chart: Option<ChartContent>,
}

/// A chart, with its values.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ChartContent {
    /// The name to install it under.
    pub name: Name,
    /// Its archive, in base64.
    pub archive: String,
    /// Its files of values. Later ones override earlier ones.
    pub values: Vec<Values>,
}

/// One file of values.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Values {
    /// Where it is from, for people.
    pub source: String,
    /// Whether that is a Secret.
    pub secret: bool,
    /// Its YAML.
    pub text: Secret,
}

/// What a content would do to the objects of a cluster, or why it would be refused.
pub type Preview = Result<Vec<(Verb, String)>, Vec<String>>;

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
