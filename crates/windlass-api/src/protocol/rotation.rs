//! What replicas are told and say about a rotation of keys.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::objects::KeySet;

/// What a replica knows of the oldest keys that it trusts.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct KeyringReport {
    /// When the first of its authorities has had four fifths of its life.
    pub due: Timestamp,
    /// When the first of them expires.
    pub expires: Timestamp,
    /// Whether its cluster authority may sign a successor.
    pub can_bridge: bool,
    /// Whether Secrets are encrypted as they were before the cluster was adopted.
    pub has_own_encryption: bool,
}

/// What the spoke is to do inside the cluster, for the rotation that makes `set`.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct RotationOrder {
    /// That set.
    pub set: KeySet,
    /// What to do.
    pub task: RotationTask,
}

/// One thing for a spoke to do.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum RotationTask {
    /// Write every Secret again that is not under the new key.
    Rewrite,
    /// Keep looking for what uses the old keys. Pods count if they are older than this.
    Survey(Timestamp),
    /// Remove what the cluster's own objects hold of the old keys.
    Clear,
}

/// What is left of the old keys inside a cluster.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Leftovers {
    /// A sentence for each kind of user.
    pub users: Vec<String>,
    /// Whether a pod of the built-in CoreDNS would lose the API.
    pub has_old_dns: bool,
}

/// At most this many names go in one sentence about users.
const MOST_NAMES: usize = 12;

/// A sentence such as `2 pods may do this: a, b`, unless there are no `names`.
pub fn list_users(what: &str, names: &[String]) -> Option<String> {
    let (shown, others) = names.split_at(names.len().min(MOST_NAMES));
    let end = match others.len() {
        0 => String::new(),
        more => format!(", and {more} more"),
    };
    (!names.is_empty()).then(|| format!("{what}: {}{end}", shown.join(", ")))
}
