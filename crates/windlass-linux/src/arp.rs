//! Telling a segment where an address is, and asking whether anything has it.

use std::net::Ipv4Addr;
use std::time::Duration;

use windlass_api::Mac;

use crate::kernel::FrameSocket;
use crate::network::Link;
use crate::{Context, Result};

const ETHER_TYPE: u16 = 0x0806;
const ETHERNET_IPV4_REQUEST: [u8; 8] = [0, 1, 8, 0, 6, 4, 0, 1];

/// ARP on one link.
pub struct Arp {
    socket: FrameSocket,
    hardware: [u8; 6],
}

impl Arp {
    /// Starts listening on `link`.
    pub fn open(link: &Link) -> Result<Self> {
        let socket = FrameSocket::open(link.index, ETHER_TYPE);
        Ok(Self {
            socket: socket.with_context(|| format!("cannot use ARP on {}", link.name))?,
            hardware: link.hardware,
        })
    }

    fn request(&self, sender: Ipv4Addr, target: Ipv4Addr) -> Result<()> {
        let mut packet = ETHERNET_IPV4_REQUEST.to_vec();
        packet.extend(self.hardware);
        packet.extend(sender.octets());
        packet.extend([0; 6]);
        packet.extend(target.octets());
        let sent = self.socket.broadcast(&packet);
        Ok(sent.with_context(|| format!("cannot send ARP for {target}"))?)
    }

    /// Tells every neighbour that `address` is now here.
    pub fn announce(&self, address: Ipv4Addr) -> Result<()> {
        self.request(address, address)
    }

    /// Asks who has `address`, from no address, so that no neighbour's cache changes (RFC 5227).
    pub fn ask(&self, address: Ipv4Addr) -> Result<()> {
        self.request(Ipv4Addr::UNSPECIFIED, address)
    }

    /// Every sender that is heard within `time`.
    pub async fn listen(&self, time: Duration) -> Result<Vec<(Ipv4Addr, Mac)>> {
        let end = tokio::time::Instant::now() + time;
        let mut senders = Vec::new();
        while let Ok(packet) = tokio::time::timeout_at(end, self.socket.receive()).await {
            senders.extend(sender_of(&packet.context("cannot listen for ARP")?));
        }
        Ok(senders)
    }
}

fn sender_of(packet: &[u8]) -> Option<(Ipv4Addr, Mac)> {
    let (hardware, rest) = packet
        .strip_prefix(&ETHERNET_IPV4_REQUEST[..7])?
        .get(1..)?
        .split_first_chunk()?;
    Some((Ipv4Addr::from(*rest.first_chunk::<4>()?), Mac(*hardware)))
}
