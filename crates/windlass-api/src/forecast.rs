//! What a change would do: the answer to `POST /v1/plan`, whose body is a list of objects.

use serde::{Deserialize, Serialize};

use crate::{Finding, Name};

/// What would happen, if nothing fails that works now and nothing mends that is broken now.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Forecast {
    /// In the order in which they would happen.
    pub steps: Vec<Step>,
    /// The root causes of what would then still be waiting.
    pub findings: Vec<Finding>,
    /// Whether it was followed to its end.
    pub complete: bool,
}

/// One thing that would happen.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Step {
    /// What.
    pub action: Verb,
    /// To what, as `kind/name`. A Machine whose owner does not exist yet has `*` for the end of its name.
    pub subject: String,
    /// The Machine, if it is one that exists.
    #[serde(skip)]
    pub machine: Option<crate::MachineId>,
    /// Its namespace, if it has one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub namespace: Option<Name>,
    /// More about it, for people.
    pub detail: String,
    /// Whether it would also happen without the change.
    pub under_way: bool,
}

/// What happens in a step.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Verb {
    /// An object is made.
    Create,
    /// An object's spec changes.
    Change,
    /// Nothing happens until a maintenance window opens.
    Wait,
    /// A node's settings change, and nothing stops.
    Tune,
    /// A process restarts.
    Restart,
    /// A node's pods are evicted.
    Drain,
    /// A host reboots.
    Reboot,
    /// An object is deleted, with what it stands for.
    Delete,
}

impl Verb {
    /// Whether users of a cluster could notice it.
    pub fn disrupts(self) -> bool {
        self >= Self::Restart
    }
}

impl std::fmt::Display for Verb {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.pad(&format!("{self:?}").to_lowercase())
    }
}
