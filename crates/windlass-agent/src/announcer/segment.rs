//! Announcing by ARP or neighbour discovery. The kernel takes the address off the link unless it is renewed.

use std::collections::{BTreeMap, BTreeSet};
use std::net::{IpAddr, Ipv4Addr};

use anyhow::Result;
use futures::future::BoxFuture;
use tokio::time::Instant;
use windlass_linux::arp::Arp;
use windlass_linux::ndp::Ndp;
use windlass_linux::network::{Link, Netlink};

use super::interface::Announcer;

/// A new holder announces itself at this many renewals in a row, and then at one in every [`REMINDER`].
const FIRST_ANNOUNCEMENTS: u32 = 4;
const REMINDER: u32 = 25;

pub(super) struct SegmentAnnouncer {
    netlink: Netlink,
    link: Link,
    arp: Arp,
    /// How often each address that is held has been renewed since it last needed announcing.
    renewals: BTreeMap<IpAddr, u32>,
}

impl SegmentAnnouncer {
    /// For the link that has the address `own`.
    pub async fn open(own: Ipv4Addr) -> Result<Self> {
        let netlink = Netlink::open()?;
        let link = netlink.link_with(own).await?;
        Ok(Self {
            arp: Arp::open(&link)?,
            netlink,
            link,
            renewals: BTreeMap::new(),
        })
    }

    async fn announce(&self, address: IpAddr) -> Result<()> {
        match address {
            IpAddr::V4(address) => Ok(self.arp.announce(address)?),
            IpAddr::V6(address) => Ok(Ndp::open(&self.link)?.announce(address).await?),
        }
    }
}

impl Announcer for SegmentAnnouncer {
    fn present(&self) -> BoxFuture<'_, Result<BTreeSet<IpAddr>>> {
        Box::pin(async { Ok(self.netlink.addresses().await?) })
    }

    fn is_connected(&self) -> BoxFuture<'_, Result<bool>> {
        Box::pin(async { Ok(self.netlink.refresh(&self.link).await?.has_carrier) })
    }

    fn hold_until(&mut self, address: IpAddr, end: Instant) -> BoxFuture<'_, Result<()>> {
        Box::pin(async move {
            // The kernel counts whole seconds, so less than one gains nothing.
            let seconds = end.saturating_duration_since(Instant::now()).as_secs() as u32;
            if seconds == 0 {
                return Ok(());
            }
            let lending = self.netlink.lend_address(&self.link, address, seconds);
            lending.await?;
            let last = self.renewals.get(&address);
            let count = last.map_or(0, |last| last.wrapping_add(1));
            self.renewals.insert(address, count);
            if count < FIRST_ANNOUNCEMENTS || count.is_multiple_of(REMINDER) {
                self.announce(address).await?;
            }
            Ok(())
        })
    }

    fn hold_for_good(&mut self, address: IpAddr) -> BoxFuture<'_, Result<()>> {
        Box::pin(async move {
            self.netlink.add_address(&self.link, address).await?;
            self.announce(address).await
        })
    }

    fn reassert(&mut self, address: IpAddr) {
        self.renewals.remove(&address);
    }

    fn let_go(&mut self, address: IpAddr) -> BoxFuture<'_, Result<()>> {
        self.renewals.remove(&address);
        Box::pin(async move { Ok(self.netlink.take_back_address(&self.link, address).await?) })
    }
}

/// Takes `address` off whichever link has it.
pub(super) async fn withdraw(address: IpAddr) -> Result<()> {
    Ok(Netlink::open()?.remove_address(address).await?)
}
