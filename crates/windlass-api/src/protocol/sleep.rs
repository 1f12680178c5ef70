//! What hub and agents say to each other about a cluster's sleep.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

/// A replica's part in the sleep of a cluster that may sleep.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct SleepDuty {
    /// It is to say when no user has called for this long.
    pub idle_after_seconds: Option<u32>,
    /// Present while it is to sleep: when that was ordered. It wakes by itself, and then takes that order as done.
    pub nap: Option<Timestamp>,
    /// Whether it is to sleep although a user has just called.
    pub is_requested: bool,
}

/// How far a Machine is with an order to sleep.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum NapState {
    /// Its processes have stopped.
    Asleep,
    /// A user has called, and its API server is starting. Workers would only slow that down.
    Waking,
    /// It is awake again, or has never slept because a user called first.
    Over,
}
