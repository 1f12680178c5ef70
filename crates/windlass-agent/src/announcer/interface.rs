//! What every way of announcing an address must offer, and the times that holders and rivals keep to.

use std::collections::BTreeSet;
use std::net::IpAddr;
use std::time::Duration;

use anyhow::Result;
use futures::future::BoxFuture;
use tokio::time::Instant;

/// How often a holder renews.
pub(crate) const RENEWAL: Duration = Duration::from_millis(400);
/// How long after the start of a renewal the address may stay.
pub(crate) const TENURE: Duration = Duration::from_millis(3250);
/// How long a rival waits after it has heard of a renewal. An announcer may be a second late in letting go.
pub(crate) const TAKEOVER: Duration = TENURE.saturating_add(Duration::from_secs(1));

/// A way to draw an address's traffic to this host.
pub(crate) trait Announcer: Send + Sync {
    /// The addresses that are reachable here, which include those that an earlier run of the agent held.
    fn present(&self) -> BoxFuture<'_, Result<BTreeSet<IpAddr>>>;

    /// Whether an announcement could reach the network now.
    fn is_connected(&self) -> BoxFuture<'_, Result<bool>>;

    /// Takes or renews `address`. It must lapse within a second of `end` even if the agent has died, since a rival
    /// then takes over.
    fn hold_until(&mut self, address: IpAddr, end: Instant) -> BoxFuture<'_, Result<()>>;

    /// Holds an address for which there is no rival, for as long as the host runs.
    fn hold_for_good(&mut self, address: IpAddr) -> BoxFuture<'_, Result<()>>;

    /// Has the next renewals announce `address` afresh, since the network may have learnt of another holder.
    fn reassert(&mut self, address: IpAddr);

    /// Ends a [`Self::hold_until`] at once.
    fn let_go(&mut self, address: IpAddr) -> BoxFuture<'_, Result<()>>;
}
