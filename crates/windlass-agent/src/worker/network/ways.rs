//! The way to each other worker's pods: straight to a neighbour, or else through the tunnel.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use ipnet::IpNet;
use windlass_linux::network::Link;
use windlass_linux::routing::{Route, Vxlan};

pub(in crate::worker) const TUNNEL: Vxlan = Vxlan {
    name: "windlass0",
    id: 87,
    port: 4789,
};
/// A host's IPv4 address goes in the last 32 bits of this, so that a site needs no IPv6 of its own.
const IPV6_HOPS: Ipv6Addr = Ipv6Addr::new(0xfe80, 0, 0, 0, 0, 0x57, 0, 0);
const ETHERNET_MTU: u32 = 1500;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Way {
    /// The index of the link that it shares with this host, if it is a neighbour.
    pub shared_link: Option<u32>,
    /// The size of the largest packet of a pod's that gets there.
    pub mtu: u32,
}

impl Way {
    /// The way to a host, from the route that leads to it.
    pub fn of(route: &Route, links: &[Link]) -> Option<Self> {
        let link = links.iter().find(|link| Some(link.index) == route.link)?;
        Some(if route.via.is_none() && link.is_ethernet() {
            Self {
                shared_link: Some(link.index),
                mtu: link.mtu,
            }
        } else {
            Self {
                shared_link: None,
                mtu: link.mtu.saturating_sub(Vxlan::OVERHEAD),
            }
        })
    }

    /// The next hop to `range`, on the host at `host`.
    pub fn hop(self, host: Ipv4Addr, range: IpNet) -> IpAddr {
        match (range, self.shared_link) {
            (IpNet::V6(_), _) => ipv6_hop(host),
            (IpNet::V4(_), Some(_)) => host.into(),
            // Nothing has this address. It stands for the far end of the tunnel.
            (IpNet::V4(_), None) => range.network(),
        }
    }
}

/// The MTU with which a pod reaches every other. `own` is the link that has the host's address.
pub(super) fn pod_mtu(own: &Link, ways: impl Iterator<Item = Way>) -> u32 {
    // A host that is routed to may keep its address on the loopback.
    let own = if own.name == "lo" {
        ETHERNET_MTU
    } else {
        own.mtu
    };
    ways.map(|way| way.mtu).fold(own, u32::min)
}

/// The link-local address by which other workers send IPv6 to the host at `host`.
pub(super) fn ipv6_hop(host: Ipv4Addr) -> IpAddr {
    Ipv6Addr::from_bits(IPV6_HOPS.to_bits() | u128::from(host.to_bits())).into()
}

pub(super) fn is_ipv6_hop(address: IpAddr) -> bool {
    matches!(address, IpAddr::V6(address) if address.to_bits() >> 32 == IPV6_HOPS.to_bits() >> 32)
}

/// Whether `route` takes either way to `range`, on the host at `host`.
pub(in crate::worker) fn leads_to(route: &Route, host: Ipv4Addr, range: IpNet) -> bool {
    route
        .via
        .is_some_and(|via| [host.into(), ipv6_hop(host), range.network()].contains(&via))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn pods_get_the_mtu_of_the_narrowest_way() {
        let link = |name: &str, mtu| Link {
            name: name.into(),
            mtu,
            ..Link::default()
        };
        let way = |mtu| Way {
            shared_link: None,
            mtu,
        };
        assert_eq!(pod_mtu(&link("eth0", 9000), [].into_iter()), 9000);
        assert_eq!(
            pod_mtu(&link("eth0", 9000), [way(8950), way(1450)].into_iter()),
            1450
        );
        assert_eq!(pod_mtu(&link("lo", 65536), [].into_iter()), 1500);
    }
}
