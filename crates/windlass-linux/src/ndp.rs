//! IPv6's neighbour discovery (RFC 4861): telling a segment where an address is, and asking whether anything has it.

use std::net::{Ipv6Addr, SocketAddrV6};
use std::time::Duration;

use rustix::net::{AddressFamily, SocketFlags, SocketType, ipproto, sockopt};
use tokio::net::UdpSocket;
use windlass_api::Mac;

use crate::network::Link;
use crate::{Context, Result};

const SOLICITATION: u8 = 135;
const ADVERTISEMENT: u8 = 136;
/// An advertisement's flags: the sender is a router, and this replaces what a neighbour knows.
const ROUTER_AND_OVERRIDE: u8 = 0xa0;
/// The options that give the Ethernet address of the sender, and of the target.
const OF_SENDER: u8 = 1;
const OF_TARGET: u8 = 2;
const ALL_NODES: Ipv6Addr = Ipv6Addr::new(0xff02, 0, 0, 0, 0, 0, 0, 1);
/// Whoever has an address listens to this group, with the address's last three bytes added.
const SOLICITED_NODES: Ipv6Addr = Ipv6Addr::new(0xff02, 0, 0, 0, 0, 1, 0xff00, 0);

/// Neighbour discovery on one link.
pub struct Ndp {
    socket: UdpSocket,
    link: Link,
}

impl Ndp {
    /// Starts listening on `link`.
    pub fn open(link: &Link) -> Result<Self> {
        let open = || {
            let flags = SocketFlags::NONBLOCK | SocketFlags::CLOEXEC;
            let socket = rustix::net::socket_with(
                AddressFamily::INET6,
                SocketType::RAW,
                flags,
                Some(ipproto::ICMPV6),
            )?;
            // That shows a neighbour that no router has passed it on.
            sockopt::set_ipv6_multicast_hops(&socket, 255)?;
            sockopt::set_ipv6_multicast_loop(&socket, false)?;
            UdpSocket::from_std(socket.into())
        };
        Ok(Self {
            socket: open().with_context(|| format!("cannot use IPv6 on {}", link.name))?,
            link: link.clone(),
        })
    }

    /// The kernel fills in the checksum.
    async fn send(
        &self,
        group: Ipv6Addr,
        [kind, flags, option]: [u8; 3],
        target: Ipv6Addr,
    ) -> Result<()> {
        let head = [kind, 0, 0, 0, flags, 0, 0, 0];
        let packet = [
            &head[..],
            &target.octets(),
            &[option, 1],
            &self.link.hardware,
        ]
        .concat();
        let sent = self
            .socket
            .send_to(&packet, SocketAddrV6::new(group, 0, 0, self.link.index))
            .await;
        sent.with_context(|| {
            format!(
                "cannot send neighbour discovery for {target} on {}",
                self.link.name
            )
        })?;
        Ok(())
    }

    /// Tells every neighbour that `address` is now here.
    pub async fn announce(&self, address: Ipv6Addr) -> Result<()> {
        self.send(
            ALL_NODES,
            [ADVERTISEMENT, ROUTER_AND_OVERRIDE, OF_TARGET],
            address,
        )
        .await
    }

    /// Asks who has `address`.
    pub async fn ask(&self, address: Ipv6Addr) -> Result<()> {
        let group = Ipv6Addr::from_bits(SOLICITED_NODES.to_bits() | address.to_bits() & 0xff_ffff);
        self.send(group, [SOLICITATION, 0, OF_SENDER], address)
            .await
    }

    /// Every address that is advertised within `time`.
    pub async fn listen(&self, time: Duration) -> Result<Vec<(Ipv6Addr, Mac)>> {
        let end = tokio::time::Instant::now() + time;
        let mut packet = [0; 64];
        let mut advertised = Vec::new();
        while let Ok(length) = tokio::time::timeout_at(end, self.socket.recv(&mut packet)).await {
            let length = length.context("cannot listen for neighbour discovery")?;
            advertised.extend(target_of(&packet[..length]));
        }
        Ok(advertised)
    }
}

fn target_of(packet: &[u8]) -> Option<(Ipv6Addr, Mac)> {
    let (target, options) = packet
        .strip_prefix(&[ADVERTISEMENT])?
        .get(7..)?
        .split_first_chunk::<16>()?;
    let hardware = options
        .strip_prefix(&[OF_TARGET, 1])
        .and_then(<[_]>::first_chunk);
    Some(((*target).into(), Mac(hardware.copied().unwrap_or_default())))
}
