//! Announcing by ARP or neighbour discovery. The kernel takes the address off the link unless it is renewed.

use std::collections::{BTreeMap, BTreeSet};
use std::net::{IpAddr, Ipv4Addr};
use std::time::Duration;

use anyhow::Result;
use tokio::time::Instant;
use windlass_linux::arp::Arp;
use windlass_linux::ndp::Ndp;
use windlass_linux::network::{Link, Netlink};

/// How often a holder renews.
pub(crate) const RENEWAL: Duration = Duration::from_millis(400);
/// How long after the start of a renewal the address may stay.
pub(crate) const TENURE: Duration = Duration::from_millis(3250);
/// How long a rival waits after it has heard of a renewal. The kernel may be a second late in letting go.
pub(crate) const TAKEOVER: Duration = TENURE.saturating_add(Duration::from_secs(1));
/// How long after it has heard of a renewal a rival asks whether the holder's host [is gone](is_gone), and so need not
/// be waited for.
pub(crate) const DOUBT: Duration = Duration::from_millis(1200);
const QUESTIONS: u32 = 8;
const ANSWER_TIME: Duration = Duration::from_millis(100);

/// A new holder announces itself at this many renewals in a row, and then at one in every [`REMINDER`].
const FIRST_ANNOUNCEMENTS: u32 = 4;
const REMINDER: u32 = 25;

pub(crate) struct SegmentAnnouncer {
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

    /// The addresses that are reachable here, which include those that an earlier run of the agent held.
    pub async fn present(&self) -> Result<BTreeSet<IpAddr>> {
        Ok(self.netlink.addresses().await?)
    }

    /// Whether an announcement could reach the network now.
    pub async fn is_connected(&self) -> Result<bool> {
        Ok(self.netlink.refresh(&self.link).await?.has_carrier)
    }

    /// Takes or renews `address`. It lapses within a second of `end` even if the agent has died.
    pub async fn hold_until(&mut self, address: IpAddr, end: Instant) -> Result<()> {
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
    }

    /// Holds an address for which there is no rival, for as long as the host runs.
    pub async fn hold_for_good(&self, address: IpAddr) -> Result<()> {
        self.netlink.add_address(&self.link, address).await?;
        self.announce(address).await
    }

    /// Has the next renewals announce `address` afresh, since the network may have learnt of another holder.
    pub fn reassert(&mut self, address: IpAddr) {
        self.renewals.remove(&address);
    }

    /// Ends a [`Self::hold_until`] at once.
    pub async fn let_go(&mut self, address: IpAddr) -> Result<()> {
        self.renewals.remove(&address);
        Ok(self.netlink.take_back_address(&self.link, address).await?)
    }
}

/// Whether fewer than `enough` of `addresses` answer that many `questions` by ARP, on the link that has `own`.
async fn too_few_answer(
    own: Ipv4Addr,
    addresses: &[Ipv4Addr],
    enough: usize,
    questions: u32,
) -> bool {
    let asking = async {
        let arp = Arp::open(&Netlink::open()?.link_with(own).await?)?;
        let mut silent = addresses.to_vec();
        for _ in 0..questions {
            for address in &silent {
                // It fails on a link that has been cut, and then nothing answers.
                let _ = arp.ask(*address);
            }
            let heard = arp.listen(ANSWER_TIME).await?;
            silent.retain(|address| heard.iter().all(|(sender, _)| sender != address));
            if addresses.len() - silent.len() >= enough {
                return Ok(false);
            }
        }
        anyhow::Ok(true)
    };
    asking.await.unwrap_or(false)
}

/// A kernel answers ARP however busy its host is, so this tells a host that is off or cut off from one that is slow.
pub(crate) async fn is_gone(own: Ipv4Addr, address: Ipv4Addr) -> bool {
    too_few_answer(own, &[address], 1, QUESTIONS).await
}

/// Whether this host is cut off from a majority of `members`. It knows that before another finds it [gone](is_gone).
pub(crate) async fn is_cut_off(own: Ipv4Addr, members: &[Ipv4Addr]) -> bool {
    let others = Vec::from_iter(members.iter().copied().filter(|it| *it != own));
    too_few_answer(own, &others, members.len() / 2, QUESTIONS - 3).await
}

/// Takes `address` off whichever link has it. It works even if the host has lost its own address.
pub(crate) async fn withdraw(address: IpAddr) -> Result<()> {
    Ok(Netlink::open()?.remove_address(address).await?)
}
