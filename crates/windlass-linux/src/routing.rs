//! Routes, forwarding, and the VXLAN link that carries what cannot be routed.

use std::collections::{BTreeMap, BTreeSet};
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};
use std::path::Path;

use futures::TryStreamExt;
use ipnet::IpNet;
use rtnetlink::packet_route::AddressFamily;
use rtnetlink::packet_route::neighbour::{
    NeighbourAddress, NeighbourAttribute, NeighbourFlags, NeighbourMessage, NeighbourState,
};
use rtnetlink::packet_route::route::{
    RouteAddress, RouteAttribute, RouteFlags, RouteMessage, RouteProtocol, RouteVia,
};
use rtnetlink::{LinkVxlan, RouteMessageBuilder};
use windlass_api::{Family, HasFamily};

use crate::network::{Link, Netlink, hardware_for};
use crate::{Context, Result, files};

/// Marks the routes to other nodes' pods as Windlass's own.
const POD_ROUTES: RouteProtocol = RouteProtocol::Other(87);

/// A route, from any table.
#[derive(Clone, Debug)]
pub struct Route {
    /// Where it leads.
    pub to: IpNet,
    /// The next hop.
    pub via: Option<IpAddr>,
    /// The index of the link that it leaves by.
    pub link: Option<u32>,
    /// The number of the routing table that it is in.
    pub table: u32,
    message: RouteMessage,
}

impl From<RouteMessage> for Route {
    fn from(message: RouteMessage) -> Self {
        let mut to = match message.header.address_family {
            AddressFamily::Inet6 => IpAddr::from(Ipv6Addr::UNSPECIFIED),
            _ => Ipv4Addr::UNSPECIFIED.into(),
        };
        let mut via = None;
        let mut link = None;
        let mut table = message.header.table.into();
        for attribute in &message.attributes {
            match *attribute {
                RouteAttribute::Destination(RouteAddress::Inet(address)) => to = address.into(),
                RouteAttribute::Destination(RouteAddress::Inet6(address)) => to = address.into(),
                RouteAttribute::Gateway(RouteAddress::Inet(address)) => via = Some(address.into()),
                RouteAttribute::Gateway(RouteAddress::Inet6(address))
                | RouteAttribute::Via(RouteVia::Inet6(address)) => via = Some(address.into()),
                RouteAttribute::Oif(index) => link = Some(index),
                RouteAttribute::Table(number) => table = number,
                _ => {}
            }
        }
        Self {
            to: IpNet::new(to, message.header.destination_prefix_length).unwrap_or_default(),
            via,
            link,
            table,
            message,
        }
    }
}

/// Where a route leads next.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Hop {
    /// A neighbour on the link.
    pub via: IpAddr,
    /// The link's index.
    pub link: u32,
}

/// What both ends of a VXLAN tunnel must agree on.
#[derive(Clone, Copy)]
pub struct Vxlan {
    /// The name of its link.
    pub name: &'static str,
    /// Its network identifier.
    pub id: u32,
    /// Its UDP port.
    pub port: u16,
}

impl Vxlan {
    /// The bytes that it adds to a packet.
    pub const OVERHEAD: u32 = 50;
}

/// A route to `to`, which is yet to be told the way.
fn toward(to: IpNet) -> RouteMessage {
    match to {
        IpNet::V4(to) => RouteMessageBuilder::<Ipv4Addr>::new()
            .destination_prefix(to.network(), to.prefix_len())
            .build(),
        IpNet::V6(to) => RouteMessageBuilder::<Ipv6Addr>::new()
            .destination_prefix(to.network(), to.prefix_len())
            .build(),
    }
}

impl Netlink {
    /// Every route of one family.
    pub async fn routes(&self, family: Family) -> Result<Vec<Route>> {
        let all = match family {
            Family::IPv4 => RouteMessageBuilder::<Ipv4Addr>::new().build(),
            Family::IPv6 => RouteMessageBuilder::<Ipv6Addr>::new().build(),
        };
        let messages = self.handle.route().get(all).execute();
        let mut routes: Vec<Route> = messages.map_ok(Route::from).try_collect().await?;
        // A kernel without IPv6 answers with the routes that it has.
        routes.retain(|route| route.to.family() == family);
        Ok(routes)
    }

    /// The route that the kernel chooses for `address`, unless that leads nowhere.
    pub async fn route_to(&self, address: IpAddr) -> Option<Route> {
        let mut query = toward(address.into());
        query.header.flags = RouteFlags::LookupTable;
        let answer = self.handle.route().get(query).execute().try_next().await;
        answer.ok()?.map(Route::from)
    }

    /// Sends all other traffic to `gateway`.
    pub async fn set_default_route(&self, gateway: Ipv4Addr) -> Result<()> {
        let route = RouteMessageBuilder::<Ipv4Addr>::new()
            .gateway(gateway)
            .build();
        Ok(self.handle.route().add(route).replace().execute().await?)
    }

    /// Makes the routes to other nodes' pods exactly these. Routes that Windlass did not make are left alone, and one
    /// that cannot be made keeps no other from it.
    pub async fn set_pod_routes(&self, mut wanted: BTreeMap<IpNet, Hop>) -> Result<()> {
        for route in [
            self.routes(Family::IPv4).await?,
            self.routes(Family::IPv6).await?,
        ]
        .concat()
        {
            if route.message.header.protocol != POD_ROUTES {
                continue;
            }
            let hop = wanted.get(&route.to);
            if hop.is_some_and(|hop| route.via == Some(hop.via) && route.link == Some(hop.link)) {
                wanted.remove(&route.to);
            } else {
                let mut message = route.message;
                // The kernel says that a link is down in a flag which it does not take back.
                message.header.flags &= RouteFlags::Onlink;
                self.handle.route().del(message).execute().await?;
            }
        }
        let mut outcome = Ok(());
        for (to, Hop { via, link }) in wanted {
            let mut route = toward(to);
            route.header.protocol = POD_ROUTES;
            route.header.flags.set(RouteFlags::Onlink, via.is_ipv4());
            route.attributes.extend([
                RouteAttribute::Gateway(via.into()),
                RouteAttribute::Oif(link),
            ]);
            let added = self.handle.route().add(route).execute().await;
            outcome =
                outcome.and(added.with_context(|| format!("cannot route {to} by way of {via}")));
        }
        Ok(outcome?)
    }

    /// Whether this host knows the Ethernet address of the neighbour at `address` on `link`.
    pub async fn has_heard_from(&self, link: &Link, address: IpAddr) -> Result<bool> {
        let all: Vec<_> = self
            .handle
            .neighbours()
            .get()
            .execute()
            .try_collect()
            .await?;
        let mut on_link = all
            .iter()
            .filter(|entry| entry.header.ifindex == link.index);
        Ok(on_link.any(|entry| addresses_in(entry).is_some_and(|(known, _)| known == address)))
    }

    /// The link of a tunnel that ends at the address `own`, which is made if it is not there.
    pub async fn vxlan(&self, vxlan: Vxlan, own: Ipv4Addr, mtu: u32) -> Result<Link> {
        let hardware = hardware_for(own);
        if self
            .find(vxlan.name)
            .await?
            .is_none_or(|link| hardware != link.hardware)
        {
            self.delete(vxlan.name).await?;
            let link = LinkVxlan::new(vxlan.name, vxlan.id)
                .port(vxlan.port)
                .local(own)
                .learning(false)
                .address(hardware)
                .mtu(mtu);
            let added = self.handle.link().add(link.build()).execute().await;
            added.with_context(|| format!("cannot make a VXLAN link; the kernel needs CONFIG_VXLAN, and UDP port {} must be free", vxlan.port))?;
        }
        let link = self.link(vxlan.name).await?;
        self.set_mtu(&link, mtu).await?;
        if !link.has_carrier {
            self.raise(&link, None).await?;
        }
        Ok(link)
    }

    /// Makes the far ends of a tunnel exactly these: for each next hop, the host that it is on. Nothing is learnt from
    /// the traffic.
    pub async fn set_far_ends(
        &self,
        tunnel: &Link,
        hops: &BTreeMap<IpAddr, Ipv4Addr>,
    ) -> Result<()> {
        let neighbours = self.handle.neighbours();
        let mut wanted = BTreeSet::new();
        for (&hop, &host) in hops {
            wanted.insert((Entry::Neighbour, hop, hardware_for(host)));
            wanted.insert((Entry::Forwarding, host.into(), hardware_for(host)));
        }
        for (kind, family) in [
            (Entry::Neighbour, AddressFamily::Unspec),
            (Entry::Forwarding, AddressFamily::Bridge),
        ] {
            let listing = neighbours.get().set_address_family(family).execute();
            for message in listing.try_collect::<Vec<_>>().await? {
                if message.header.ifindex == tunnel.index
                    && message.header.state == NeighbourState::Permanent
                    && let Some((address, hardware)) = addresses_in(&message)
                    && !wanted.remove(&(kind, address, hardware))
                {
                    neighbours.del(message).execute().await?;
                }
            }
        }
        for (kind, address, hardware) in wanted {
            let request = match kind {
                Entry::Neighbour => neighbours
                    .add(tunnel.index, address)
                    .link_layer_address(&hardware),
                Entry::Forwarding => neighbours
                    .add_bridge(tunnel.index, &hardware)
                    .destination(address)
                    .flags(NeighbourFlags::Own),
            };
            let added = request.replace().execute().await;
            added.with_context(|| format!("cannot tell {} of {address}", tunnel.name))?;
        }
        Ok(())
    }
}

/// The kernel's two tables on the way into a tunnel.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Entry {
    /// From a next hop to its Ethernet address.
    Neighbour,
    /// From that to its host.
    Forwarding,
}

/// The two addresses of an entry, if it has both.
fn addresses_in(message: &NeighbourMessage) -> Option<(IpAddr, Vec<u8>)> {
    let mut address = None;
    let mut hardware = None;
    for attribute in &message.attributes {
        match attribute {
            NeighbourAttribute::Destination(NeighbourAddress::Inet(to)) => {
                address = Some((*to).into())
            }
            NeighbourAttribute::Destination(NeighbourAddress::Inet6(to)) => {
                address = Some((*to).into())
            }
            NeighbourAttribute::Destination(NeighbourAddress::Other(bytes)) => {
                address = Some(<[u8; 4]>::try_from(&bytes[..]).ok()?.into())
            }
            NeighbourAttribute::LinkLayerAddress(bytes) => hardware = Some(bytes.clone()),
            _ => {}
        }
    }
    address.zip(hardware)
}

fn set_unless_set(setting: &Path, value: &str) -> Result<()> {
    let failed = || format!("cannot set {}", setting.display());
    if std::fs::read_to_string(setting)
        .with_context(failed)?
        .trim()
        != value
    {
        std::fs::write(setting, value).with_context(failed)?;
    }
    Ok(())
}

const IPV6_SETTINGS: &str = "/proc/sys/net/ipv6/conf";

/// Lets this network namespace forward packets of one family.
pub fn enable_forwarding(family: Family) -> Result<()> {
    if family == Family::IPv4 {
        return set_unless_set("/proc/sys/net/ipv4/ip_forward".as_ref(), "1");
    }
    let settings = Path::new(IPV6_SETTINGS);
    let forwarding = settings.join("all/forwarding");
    let is_on = |setting: &Path| files::read(setting).is_ok_and(|value| value.trim() == "1");
    if !is_on(&forwarding) {
        // A link that takes its default route from a router would lose it, unless it is told to keep listening.
        for link in files::entries(settings) {
            let listens = link.join("accept_ra");
            if is_on(&listens) && !link.ends_with("default") && !link.ends_with("all") {
                set_unless_set(&listens, "2")?;
            }
        }
    }
    set_unless_set(&forwarding, "1")
}

/// Turns IPv6 on for one link, where a site has turned it off.
pub fn enable_ipv6(link: &Link) -> Result<()> {
    set_unless_set(
        &Path::new(IPV6_SETTINGS)
            .join(&link.name)
            .join("disable_ipv6"),
        "0",
    )
}
