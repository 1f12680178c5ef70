//! Addresses that move between hosts. The kernel takes one away unless it is renewed, so a holder lets go before any
//! rival takes over, even if its agent has died.

use std::collections::{BTreeMap, BTreeSet};
use std::net::Ipv4Addr;
use std::time::Duration;

use anyhow::Result;
use tokio::time::Instant;
use windlass_system::arp::Arp;
use windlass_system::network::{Link, Netlink};

/// How often a holder renews.
pub(crate) const RENEWAL: Duration = Duration::from_millis(400);
/// How long after the start of a renewal the address may stay.
pub(crate) const TENURE: Duration = Duration::from_millis(3250);
/// How long a rival waits after it has heard of one. The kernel can be a second late in taking an address away.
pub(crate) const TAKEOVER: Duration = TENURE.saturating_add(Duration::from_secs(1));

/// A new holder announces itself at this many renewals in a row, and then at one in every [`REMINDER`].
const FIRST_ANNOUNCEMENTS: u32 = 4;
const REMINDER: u32 = 25;

/// The floating addresses on the link that has this host's own address.
pub(crate) struct Mooring {
    netlink: Netlink,
    pub link: Link,
    arp: Arp,
    /// How often each address that is held has been renewed since it last needed announcing.
    held: BTreeMap<Ipv4Addr, u32>,
}

impl Mooring {
    pub async fn open(own: Ipv4Addr) -> Result<Self> {
        let netlink = Netlink::open()?;
        let link = netlink.link_with(own).await?;
        Ok(Self {
            arp: Arp::open(&link)?,
            netlink,
            link,
            held: BTreeMap::new(),
        })
    }

    /// Every address that the host has, which includes those that an earlier run of the agent held.
    pub async fn present(&self) -> Result<BTreeSet<Ipv4Addr>> {
        self.netlink.addresses().await
    }

    pub async fn has_carrier(&self) -> Result<bool> {
        Ok(self.netlink.refresh(&self.link).await?.has_carrier)
    }

    /// Holds `address` until `end` at the latest. The kernel counts whole seconds, so less than one gains nothing.
    pub async fn hold(&mut self, address: Ipv4Addr, end: Instant) -> Result<()> {
        let seconds = end.saturating_duration_since(Instant::now()).as_secs() as u32;
        if seconds == 0 {
            return Ok(());
        }
        self.netlink
            .lend_address(&self.link, address, seconds)
            .await?;
        let renewals = self
            .held
            .entry(address)
            .and_modify(|it| *it = it.wrapping_add(1))
            .or_insert(0);
        if *renewals < FIRST_ANNOUNCEMENTS || renewals.is_multiple_of(REMINDER) {
            self.arp.announce(address)?;
        }
        Ok(())
    }

    /// Has the next renewals announce `address`, since neighbours may have learnt of another holder.
    pub fn reassert(&mut self, address: Ipv4Addr) {
        self.held.remove(&address);
    }

    pub async fn let_go(&mut self, address: Ipv4Addr) -> Result<()> {
        self.held.remove(&address);
        self.netlink.recall_address(&self.link, address).await
    }
}
