//! What hub and agents say to each other, as JSON over mutual TLS.
//!
//! Released agents and hubs must keep understanding each other: add optional fields, and never change a meaning.
//! A hub is upgraded before its agents. One that is below the hub's [`LEVEL`] gets only the order to upgrade.

mod addons;
mod adoption;
mod assignment;
mod keyring;
mod report;
mod rotation;
mod scaling;
mod secrets;
mod sleep;
mod trouble;

use std::time::Duration;

pub use addons::*;
pub use adoption::*;
pub use assignment::*;
pub use keyring::*;
pub use report::*;
pub use rotation::*;
pub use scaling::*;
pub use secrets::*;
use serde::{Deserialize, Serialize};
pub use sleep::*;
pub use trouble::*;

pub use crate::component::Component;
use crate::{Digest, HubAddress, MachineId, Uid};

/// How much of this protocol an agent of this build knows.
pub const LEVEL: u32 = 13;

/// The name in the hub's certificate. It is fixed so that the hub can move.
pub const HUB_NAME: &str = "hub.windlass.invalid";
/// The name in the certificate at the control-plane end of a tunnel.
pub const TUNNEL_NAME: &str = "tunnel.windlass.invalid";
/// How long the hub holds a sync call when it has no news.
pub const SYNC_HOLD: Duration = Duration::from_secs(10);
/// The longest that an agent pauses between calls to a hub that does not answer.
pub const LONGEST_RETRY: Duration = Duration::from_secs(6);
/// How long a host may go without a sync call before it counts as silent.
pub const SILENCE: Duration = Duration::from_secs(25);

/// The size in bytes of the largest report that the hub reads.
pub const LARGEST_REPORT: usize = 2 << 20;

/// The body of `POST /v1/sync`.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct SyncRequest {
    /// Identifies this run of the agent.
    pub run: Uid,
    /// Counts its calls, so that a late one cannot replace a newer report.
    pub call: u64,
    /// The assignment that the agent already has.
    pub has: Option<Serial>,
    /// What it sees.
    pub report: Report,
    /// All that it runs, when the last answer has asked for that.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub holds: Option<Assignment>,
    /// The digest of the [`Directory`] that the agent has.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub knows: Option<Digest>,
}

/// The answer to a sync call.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct SyncResponse {
    /// Present when it differs from the one that the agent has.
    pub assignment: Option<Issued>,
    /// Logs that an operator is waiting for. Each is answered by `POST /v1/logs/{id}`.
    #[serde(default)]
    pub logs: Vec<LogRequest>,
    /// The same, for what a cluster uses. The answer is a [`Consumption`](crate::operator::Consumption).
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub measurements: Vec<MeasurementRequest>,
    /// Whether the hub has been restored, and wants to know what the agent runs.
    #[serde(rename = "recall", default, skip_serializing_if = "std::ops::Not::not")]
    pub wants_holdings: bool,
    /// The hub's time, by which an agent sees whether its own clock is off.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub now: Option<jiff::Timestamp>,
    /// Present when it differs from the one that the agent has.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub directory: Option<Directory>,
}

/// Where the hub is, and how it is known.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Directory {
    /// The addresses of all hubs, if there have ever been several.
    pub addresses: Vec<HubAddress>,
    /// The CAs to trust, in PEM form.
    pub authority: String,
}

/// Orders assignments, across restarts of the hub too.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Serial {
    /// How many times the hub's Lease has been taken.
    pub term: u64,
    /// Counts changes within a term.
    pub change: u64,
}

/// An assignment with its place in the order.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Issued {
    /// An agent refuses one that is lower than what it has.
    pub serial: Serial,
    /// What to run.
    pub assignment: Assignment,
}

/// An operator's request to see the end of a log.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct LogRequest {
    /// Ties the answer to the request.
    pub id: Uid,
    /// The Machine.
    pub machine: MachineId,
    /// Whose log.
    pub component: Component,
    /// At most this many lines.
    pub lines: usize,
}

/// An operator's request to see how much CPU and memory a cluster uses.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct MeasurementRequest {
    /// Ties the answer to the request.
    pub id: Uid,
    /// The replica that is to look.
    pub machine: MachineId,
}

/// What an agent is told when its host is made or joins, and what it has since learned from a [`Directory`].
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct AgentSettings {
    /// Where the hub is.
    pub hub: HubAddress,
    /// Where else it is.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub addresses: Vec<HubAddress>,
    /// The hub's CA, in PEM form; during a rotation, two. No other is trusted.
    pub authority: String,
    /// Whether this host shares its kernel and disk with others.
    pub is_sandbox: bool,
    /// A read-only cache to take releases from, before asking the hub.
    pub shared_cache: Option<std::path::PathBuf>,
}

impl AgentSettings {
    /// Where an agent keeps its state, on every host.
    pub const FOLDER: &str = "/var/lib/windlass";
    /// The file of these settings in that folder.
    pub const FILE: &str = "settings.json";
    /// The file of the host's key in that folder.
    pub const IDENTITY_FILE: &str = "identity.json";
}
