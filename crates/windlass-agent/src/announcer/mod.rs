//! Making an address that moves between hosts reachable at this one.
//!
//! The hub allocates an address, [`crate::host::probes`] finds out whether it is free, and a Lease or an election picks
//! its holder. An [`Announcer`] only tells the network. To add one, give it a file here and a place in [`open`].

mod interface;
mod segment;

use std::net::{IpAddr, Ipv4Addr};

use anyhow::Result;
pub(crate) use interface::{Announcer, RENEWAL, TAKEOVER, TENURE};

/// The announcer for the network in which this host has the address `own`.
pub(crate) async fn open(own: Ipv4Addr) -> Result<Box<dyn Announcer>> {
    Ok(Box::new(segment::SegmentAnnouncer::open(own).await?))
}

/// Makes sure that no announcer has `address` here any more. It works even if the host has lost its own address.
pub(crate) async fn withdraw(address: IpAddr) -> Result<()> {
    segment::withdraw(address).await
}
