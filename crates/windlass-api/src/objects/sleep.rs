//! A Cluster's sleep: what its user asks for, and what the hub has ordered.

use std::collections::BTreeMap;

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{AddonVersion, Cluster, Judged};
use crate::AddonId;

/// When a cluster stops its processes, until a user calls it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Sleep {
    /// It sleeps whenever no user has called its API for this long.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 1))]
    pub after_seconds: Option<u32>,
    /// It sleeps once for each new value, as soon as it is Ready. `windlass sleep` writes the time here.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<String>", extend("format" = "date-time"))]
    pub requested: Option<Timestamp>,
}

/// One stretch of sleep.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Nap {
    /// When it was ordered, which tells it from an earlier one.
    #[schemars(with = "String", extend("format" = "date-time"))]
    pub since: Timestamp,
    /// Whether a user has asked for it, so that calls from before it do not count.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_requested: bool,
    /// Whether the control plane has stopped. Workers stop only then, or their pods would be evicted.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub stops_workers: bool,
    /// Whether a change waits for the maintenance window, for which the cluster is then woken.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub awaits_window: bool,
    /// Whether it is to be woken as soon as its hosts have the memory.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub awaits_memory: bool,
    /// The content of each add-on. Any other wakes the cluster.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    #[schemars(with = "BTreeMap<String, AddonVersion>")]
    pub addons: BTreeMap<AddonId, AddonVersion>,
}

impl Cluster {
    /// The sleep that it is in, or is falling into.
    pub fn nap(&self) -> Option<&Nap> {
        self.status.as_ref()?.sleep.as_ref()
    }

    /// Whether it is to sleep whenever no user calls.
    pub fn sleeps_when_idle(&self) -> bool {
        self.spec.sleep.is_some_and(|it| it.after_seconds.is_some())
    }

    /// Whether all of it has stopped, and it could be woken.
    pub fn is_asleep(&self) -> bool {
        self.nap().is_some() && self.is_at_rest()
    }

    /// A user's request for sleep, until the hub has ordered that.
    pub fn open_sleep_request(&self) -> Option<Timestamp> {
        let last = self.status.as_ref().and_then(|status| status.slept_for);
        let requested = self.spec.sleep?.requested;
        requested.filter(|_| requested != last)
    }
}
