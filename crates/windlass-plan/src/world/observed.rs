//! What the hub has seen for itself, and keeps only in memory.

use std::net::Ipv4Addr;
use std::sync::Arc;

use windlass_api::balancing::{Balancer, BalancerOrder, BalancerOutcome, BalancerState};
use windlass_api::objects::{AddonVersion, PinnedChart};
use windlass_api::protocol::Report;
use windlass_api::provisioning::{HostState, Order, ProviderError};
use windlass_api::{Digest, MachineId};

/// The latest from one host.
#[derive(Clone, Debug, PartialEq)]
pub enum Contact {
    /// Its agent keeps calling, and this is what it sees.
    Reporting(Box<Report>),
    /// Its agent has stopped calling.
    Silent,
}

/// One host on the hub's own machine.
#[derive(Clone, Debug, PartialEq)]
pub struct Sandbox {
    /// The Machine that it was made for, unless it is bare.
    pub machine: Option<MachineId>,
    /// Its address.
    pub address: Ipv4Addr,
    /// The digest of its agent's key, while it runs.
    pub running: Option<Digest>,
}

/// What came of an order for a VM.
#[derive(Clone, Debug, PartialEq)]
pub struct Observation {
    /// The order.
    pub order: Order,
    /// How the VM then was, or why that is not known.
    pub outcome: Result<HostState, ProviderError>,
    /// How many times in a row the provider has refused it.
    pub refusals: u32,
    /// Whether enough time has passed to give the same order again.
    pub is_stale: bool,
}

/// What came of an order for an Avi controller.
#[derive(Clone, Debug, PartialEq)]
pub struct AviObservation {
    /// The order.
    pub order: Arc<BalancerOrder>,
    /// How its balancers then were, or why that is not known.
    pub outcome: Result<BalancerOutcome, ProviderError>,
    /// How many times in a row the same order has left something to try again.
    pub tries: u32,
    /// Whether enough time has passed to give the same order again.
    pub is_stale: bool,
}

impl AviObservation {
    /// Each balancer that was ordered, with what came of it.
    pub fn balancers(
        &self,
    ) -> Result<impl Iterator<Item = (&Balancer, &BalancerState)>, &ProviderError> {
        let outcome = self.outcome.as_ref()?;
        Ok(self.order.balancers.iter().zip(&outcome.states))
    }
}

/// How far a Release's download is.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Fetch {
    /// About this many percent have arrived.
    Running(u8),
    /// It is ready for use.
    Done,
    /// All of it is here, but a program does not run, for this reason.
    Broken(String),
    /// None of it is fetched or run, because its signature is not good enough, for this reason.
    Distrusted(String),
}

/// What came of the last try to get an Addon's chart.
#[derive(Clone, Debug, PartialEq)]
pub struct ChartFetch {
    /// The Addon's generation at the time, and the resource version of the Secret with its login.
    pub asked: AddonVersion,
    /// The archive that the hub now holds, or why it has none.
    pub outcome: Result<PinnedChart, String>,
    /// Whether enough time has passed to try again.
    pub is_stale: bool,
}

/// A version of which no Release could be made from upstream's files.
#[derive(Clone, Debug, PartialEq)]
pub struct FailedLookup {
    /// Why not.
    pub why: String,
    /// Whether enough time has passed to try again.
    pub is_stale: bool,
}

/// How far a worker is with an archive of images.
#[derive(Clone, Debug, PartialEq)]
pub enum Import {
    /// It has the images.
    Done,
    /// It is importing them.
    Running,
    /// It cannot try, for this reason.
    Held(String),
    /// Its containerd has refused the archive, for this reason.
    Refused(String),
}
