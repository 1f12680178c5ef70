//! The sandboxes' network: a subnet that no route uses, a bridge, and the built-in Networks in it.

use std::net::Ipv4Addr;

use anyhow::{Context, Result, bail};
use ipnet::Ipv4Net;
use serde::{Deserialize, Serialize};
use windlass_api::objects::{
    Network, NetworkSpec, Purpose, SANDBOX_API, SANDBOX_HOSTS, SANDBOX_SERVICES,
};
use windlass_api::{AddressRange, Uid};
use windlass_system::network::{Netlink, enable_forwarding, hardware_for};

use super::firewall;

/// The bridge that one state folder's sandboxes are on.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Bridge {
    /// Tells it from the bridges of other state folders.
    pub id: Uid,
    /// Its network.
    pub subnet: Ipv4Net,
}

impl Bridge {
    /// A new bridge, in `subnet` or else in one that no route uses.
    pub async fn choose(subnet: Option<Ipv4Net>) -> Result<Self> {
        let routes: Vec<_> = Netlink::open()?
            .routes()
            .await?
            .into_iter()
            .map(|route| route.to)
            .collect();
        let subnet = subnet
            .or_else(|| free_subnet(&routes))
            .context("routes cover every usual subnet; name one with --subnet")?;
        let bridge = Self {
            id: Uid::random(),
            subnet,
        };
        bridge.check_routes(0).await.map(|()| bridge)
    }

    /// The name of its network interface.
    pub fn name(&self) -> String {
        format!("wl{}", self.id.short())
    }

    /// This machine's address on it.
    pub fn gateway(&self) -> Ipv4Addr {
        self.address(1)
    }

    fn address(&self, offset: u32) -> Ipv4Addr {
        Ipv4Addr::from_bits(self.subnet.network().to_bits() + offset)
    }

    /// The built-in Networks. They lie in the first /24, with the machine itself.
    pub fn networks(&self) -> [Network; 3] {
        [
            (SANDBOX_HOSTS, Purpose::Host, 2, 149),
            (SANDBOX_API, Purpose::ControlPlane, 150, 199),
            (SANDBOX_SERVICES, Purpose::LoadBalancer, 200, 254),
        ]
        .map(|(name, purpose, first, last)| {
            let ranges = vec![AddressRange {
                first: self.address(first),
                last: self.address(last),
            }];
            Network::new(
                name,
                NetworkSpec {
                    gateway: None,
                    namespaces: Vec::new(),
                    dns_servers: Vec::new(),
                    cidr: Ipv4Net::new_assert(self.address(0), 24),
                    ranges,
                    purposes: vec![purpose],
                    probe: true,
                },
            )
        })
    }

    /// Fails if a route with a prefix of at least `shortest` overlaps the subnet.
    async fn check_routes(&self, shortest: u8) -> Result<()> {
        let netlink = Netlink::open()?;
        let own = netlink.find(&self.name()).await?.map(|link| link.index);
        let mut others = netlink
            .routes()
            .await?
            .into_iter()
            .filter(|route| own.is_none() || route.link != own);
        match others.find(|route| route.to.prefix_len() >= shortest && hides(route.to, self.subnet))
        {
            Some(route) => bail!(
                "the sandbox subnet {} overlaps this machine's route to {}; stop what made that route (another hub, perhaps), or give a new hub another --subnet",
                self.subnet,
                route.to
            ),
            None => Ok(()),
        }
    }

    /// Makes it, with NAT to the outside, and lets sandboxes reach the hub at `hub_port`.
    pub async fn raise(&self, hub_port: u16) -> Result<()> {
        // A broader route, such as a VPN may have added since, gives way to the bridge's own.
        self.check_routes(self.subnet.prefix_len()).await?;
        let netlink = Netlink::open()?;
        let uplink = netlink
            .routes()
            .await?
            .into_iter()
            .find(|route| route.to.prefix_len() == 0)
            .and_then(|route| route.link);
        let mtu = netlink
            .links()
            .await?
            .iter()
            .find(|link| Some(link.index) == uplink)
            .map_or(1500, |link| link.mtu.min(1500));
        let link = netlink
            .bridge(&self.name(), mtu, hardware_for(self.gateway()))
            .await?;
        netlink
            .add_address(
                &link,
                Ipv4Net::new_assert(self.gateway(), self.subnet.prefix_len()),
            )
            .await?;
        enable_forwarding()?;
        firewall::open(self, hub_port).await
    }

    /// Keeps the way open when Docker or a firewall starts, or reloads its rules, after the bridge was raised.
    pub async fn keep_open(self, hub_port: u16) {
        loop {
            tokio::time::sleep(std::time::Duration::from_secs(15)).await;
            if let Err(error) = firewall::open(&self, hub_port).await {
                tracing::warn!("{error:#}");
            }
        }
    }

    /// Removes it and its firewall rules. Forwarding stays on, since other software may have come to rely on it.
    pub async fn remove(&self, hub_port: u16) -> Result<()> {
        firewall::close(self, hub_port).await?;
        Netlink::open()?.delete(&self.name()).await
    }
}

/// Default routes, and the halves that a VPN uses in their place, claim no subnet.
fn hides(route: Ipv4Net, subnet: Ipv4Net) -> bool {
    route.prefix_len() >= 8 && AddressRange::from(route).overlaps(subnet.into())
}

/// Stays clear of the default pod and service ranges, and tries Docker's usual ones last.
fn free_subnet(routes: &[Ipv4Net]) -> Option<Ipv4Net> {
    let candidates = (77..96)
        .map(|second| (10, second))
        .chain((16..32).rev().map(|second| (172, second)));
    (candidates.map(|(first, second)| Ipv4Net::new_assert(Ipv4Addr::new(first, second, 0, 0), 16)))
        .find(|subnet| !routes.iter().any(|route| hides(*route, *subnet)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn chosen_subnet_is_one_that_no_route_uses() {
        let chosen = |routes: &[&str]| {
            free_subnet(
                &routes
                    .iter()
                    .map(|route| route.parse().unwrap())
                    .collect::<Vec<_>>(),
            )
        };
        assert_eq!(
            chosen(&["0.0.0.0/0", "0.0.0.0/1"]),
            "10.77.0.0/16".parse().ok()
        );
        assert_eq!(chosen(&["10.77.3.4/32"]), "10.78.0.0/16".parse().ok());
        assert_eq!(chosen(&["10.0.0.0/8"]), "172.31.0.0/16".parse().ok());
        assert_eq!(chosen(&["10.0.0.0/8", "172.16.0.0/12"]), None);
    }
}
