//! How far a control plane is on its way to another release. It is all in the Cluster's status, so that one write
//! decides what each replica runs.

use std::collections::BTreeMap;

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Code, Finding, MachineId, Name, Reference, ReleaseId};

/// Lets the upgrade to one release begin although one check fails.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Waiver {
    /// The code of the check.
    pub check: Check,
    /// The `spec.release` that it is for. It has no effect on the upgrade to any other.
    pub release: Name,
}

/// The checks before an upgrade that can be waived.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum Check {
    NodesNotReady,
    AddonUnhealthy,
    ApiServiceUnavailable,
    WebhookUnserved,
    DrainBlocked,
    RemovedApiInUse,
    DiskLow,
    ArtifactsNotStaged,
}

/// One step of an upgrade: to the next minor version, or within one.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Upgrade {
    /// The `spec.release` that it leads towards.
    pub asked: Name,
    /// The Release that the cluster ran.
    pub from: Reference<ReleaseId>,
    /// The Release that this step goes to.
    pub to: Reference<ReleaseId>,
    /// How far it is.
    pub stage: UpgradeStage,
    /// When the step began.
    #[schemars(with = "String", extend("format" = "date-time"))]
    pub since: Timestamp,
    /// Whether an API server has served on the new release. From then on there is no way back.
    pub has_served: bool,
    /// What each replica that has had its turn runs, by its Machine's UID.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    #[schemars(with = "BTreeMap<String, Reference>")]
    pub replicas: BTreeMap<MachineId, Reference<ReleaseId>>,
    /// The replica that is being changed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub turn: Option<ReplicaTurn>,
}

/// A `Snapshot` of etcd comes first, then the `Replicas`, then the `Addons`; pools follow by their own rollouts. A
/// first replica that does not come up is `Reverting`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum UpgradeStage {
    Snapshot,
    Replicas,
    Reverting,
    Addons,
}

/// A replica first hands its work to the others, and is then listed with the new release.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ReplicaTurn {
    /// The replica.
    pub machine: Reference<MachineId>,
    /// When it was last given an order.
    #[schemars(with = "String", extend("format" = "date-time"))]
    pub since: Timestamp,
    /// Since when it has been healthy on the new release.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<String>", extend("format" = "date-time"))]
    pub healthy_since: Option<Timestamp>,
}

/// Why an upgrade went back. It is not tried again until the spec or the annotation `windlass.dev/retry` changes.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct UpgradeFailure {
    /// The `spec.release` at the time.
    pub asked: Name,
    /// The Release that it was to. Where `asked` is a minor version, a newer patch is tried without being told.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub to: Option<ReleaseId>,
    /// The annotation at the time.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub retry: Option<String>,
    /// What went wrong.
    pub finding: Finding,
}

impl Check {
    pub const ALL: [Self; 8] = [
        Self::NodesNotReady,
        Self::AddonUnhealthy,
        Self::ApiServiceUnavailable,
        Self::WebhookUnserved,
        Self::DrainBlocked,
        Self::RemovedApiInUse,
        Self::DiskLow,
        Self::ArtifactsNotStaged,
    ];

    /// The code of its findings.
    pub fn code(self) -> Code {
        match self {
            Self::NodesNotReady => Code::NodesNotReady,
            Self::AddonUnhealthy => Code::AddonUnhealthy,
            Self::ApiServiceUnavailable => Code::ApiServiceUnavailable,
            Self::WebhookUnserved => Code::WebhookUnserved,
            Self::DrainBlocked => Code::DrainBlocked,
            Self::RemovedApiInUse => Code::RemovedApiInUse,
            Self::DiskLow => Code::DiskLow,
            Self::ArtifactsNotStaged => Code::ArtifactsNotStaged,
        }
    }

    /// The check that a user has named by its code, in any letter case.
    pub fn with_code(code: &str) -> Option<Self> {
        Self::ALL
            .into_iter()
            .find(|check| format!("{check:?}").eq_ignore_ascii_case(code))
    }
}
