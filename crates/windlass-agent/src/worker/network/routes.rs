//! Keeping the routes to other workers' pods, the tunnel, and pods' MTU. The kernel says when something removes them.

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::net::Ipv4Addr;
use std::path::Path;
use std::time::Duration;

use anyhow::Result;
use ipnet::IpNet;
use tokio::sync::watch;
use tokio::time::{Instant, sleep};
use windlass_api::protocol::{MachineAssignment, Peer};
use windlass_api::{Cidrs, Family, HasFamily, address_at};
use windlass_linux::events::Events;
use windlass_linux::files;
use windlass_linux::network::{Link, Netlink};
use windlass_linux::nftables::KeptTables;
use windlass_linux::routing::{Hop, enable_forwarding, enable_ipv6};

use super::plugins::{self, CONFIG_FILE, POD_BRIDGE};
use super::ways::{self, TUNNEL, Way};
use super::{rules, wiring};
use crate::error::describe;
use crate::machine::Machine;

/// Gathers a burst of changes into one round.
const PAUSE: Duration = Duration::from_millis(100);
const AFTER_FAILURE: Duration = Duration::from_millis(500);
/// How often the plugins' configuration is put back.
const LOOK_EVERY: Duration = Duration::from_secs(3);
const LONGEST_REST: Duration = Duration::from_secs(60);
const LEAST_IPV6_MTU: u32 = 1280;

struct Routes {
    machine: Machine,
    ranges: Cidrs,
    rules: KeptTables,
    /// By the host's address. While there is no route to a host, its last way stands.
    ways: BTreeMap<Ipv4Addr, Way>,
    mtu: Option<u32>,
    failure: watch::Sender<Option<String>>,
}

/// `ranges` are this worker's own. The Machine is woken when `failure` changes.
pub(super) async fn keep(machine: Machine, ranges: Cidrs, failure: watch::Sender<Option<String>>) {
    let mut routes = Routes {
        machine,
        ranges,
        rules: KeptTables::default(),
        ways: BTreeMap::new(),
        mtu: None,
        failure,
    };
    loop {
        let Err(error) = routes.follow().await;
        routes.report(Some(describe(error)));
        sleep(AFTER_FAILURE).await;
    }
}

impl Routes {
    fn report(&self, failure: Option<String>) {
        if self.failure.send_replace(failure.clone()) != failure {
            self.machine.wake();
        }
    }

    async fn follow(&mut self) -> Result<Infallible> {
        let events = Events::of_network()?;
        let netlink = Netlink::open()?;
        let mut assignments = self.machine.assignment.clone();
        loop {
            events.skip();
            let assignment = assignments.borrow_and_update().clone();
            self.reconcile(&netlink, &assignment).await?;
            self.report(None);
            let began = Instant::now();
            sleep(PAUSE).await;
            while began.elapsed() < LONGEST_REST {
                tokio::select! {
                    _ = events.next() => break,
                    Ok(()) = assignments.changed() => break,
                    () = sleep(LOOK_EVERY) => self.configure_plugins()?,
                }
            }
        }
    }

    async fn reconcile(&mut self, netlink: &Netlink, assignment: &MachineAssignment) -> Result<()> {
        for range in self.ranges.iter() {
            enable_forwarding(range.family())?;
        }
        let own = netlink.link_with(assignment.address).await?;
        let links = netlink.links().await?;
        let others = assignment
            .workers
            .values()
            .filter(|peer| peer.pod_cidrs != self.ranges);
        let mut peers = Vec::new();
        for peer in others {
            let route = netlink.route_to(peer.address.into()).await;
            let way = route.and_then(|route| Way::of(&route, &links));
            peers.extend(
                way.or(self.ways.get(&peer.address).copied())
                    .map(|way| (peer, way)),
            );
        }
        self.ways = peers
            .iter()
            .map(|(peer, way)| (peer.address, *way))
            .collect();
        let mut mtu = ways::pod_mtu(&own, self.ways.values().copied());
        if self.ranges.get(Family::IPv6).is_some() {
            // With less, the kernel would take pods' addresses away. The checks say that the link is too small.
            mtu = mtu.max(LEAST_IPV6_MTU);
        }
        self.mtu = Some(mtu);
        // None of these keeps another from being done, but the tunnel is not opened before it is guarded.
        let configured = self.configure_plugins();
        let has_tunnel = self.ways.values().any(|way| way.shared_link.is_none());
        let neighbours = self
            .ways
            .iter()
            .filter(|(_, way)| way.shared_link.is_some());
        let lowest = neighbours
            .map(|(host, _)| *host)
            .fold(assignment.address, Ord::min);
        self.machine
            .report(|report| report.segment = has_tunnel.then_some(lowest));
        let tables = rules::tables(assignment, self.ranges, has_tunnel, filters_bridges);
        let guarded = self.rules.set(rules::TABLE, tables).await;
        let tunnel = match (has_tunnel, &guarded) {
            (true, Ok(())) => self
                .open_tunnel(netlink, assignment.address, &peers, mtu)
                .await
                .map(Some),
            _ => netlink
                .delete(TUNNEL.name)
                .await
                .map(|()| None)
                .map_err(Into::into),
        };
        let through = tunnel.as_ref().ok().copied().flatten();
        let routed = netlink.set_pod_routes(hops(&peers, through)).await;
        let reachable = self
            .take_ipv6_hop(netlink, assignment.address, &own, &links)
            .await;
        let sized = resize_pods(netlink, &links, mtu).await;
        guarded?;
        routed?;
        configured.and(tunnel).and(reachable).and(sized)
    }

    fn configure_plugins(&self) -> Result<()> {
        if let Some(mtu) = self.mtu {
            let config = format!("{:#}\n", plugins::config(self.ranges, mtu));
            files::write(
                &self.machine.folder.join(CONFIG_FILE),
                config,
                files::PRIVATE,
            )?;
        }
        Ok(())
    }

    /// Returns the index of its link.
    async fn open_tunnel(
        &self,
        netlink: &Netlink,
        own: Ipv4Addr,
        peers: &[(&Peer, Way)],
        mtu: u32,
    ) -> Result<u32> {
        let tunnel = netlink.vxlan(TUNNEL, own, mtu).await?;
        for range in self.ranges.iter() {
            if range.family() == Family::IPv6 {
                enable_ipv6(&tunnel)?;
            }
            // The host's own calls then come from the pods' gateway, so that the answers take the tunnel too.
            netlink.add_address(&tunnel, address_at(range, 1)).await?;
        }
        let mut far_ends = BTreeMap::new();
        for (peer, way) in peers.iter().filter(|(_, way)| way.shared_link.is_none()) {
            let ranges = peer.pod_cidrs.iter();
            far_ends.extend(ranges.map(|range| (way.hop(peer.address, range), peer.address)));
        }
        netlink.set_far_ends(&tunnel, &far_ends).await?;
        Ok(tunnel.index)
    }

    /// Answers at the address to which neighbours send IPv6.
    async fn take_ipv6_hop(
        &self,
        netlink: &Netlink,
        address: Ipv4Addr,
        own: &Link,
        links: &[Link],
    ) -> Result<()> {
        if self.ranges.get(Family::IPv6).is_none() {
            return Ok(());
        }
        let is_shared = |link: &&Link| {
            (link.index == own.index && link.is_ethernet())
                || self
                    .ways
                    .values()
                    .any(|way| way.shared_link == Some(link.index))
        };
        for link in links.iter().filter(is_shared) {
            enable_ipv6(link)?;
            netlink
                .add_address(link, IpNet::new(ways::ipv6_hop(address), 64)?)
                .await?;
        }
        Ok(())
    }
}

fn hops(peers: &[(&Peer, Way)], tunnel: Option<u32>) -> BTreeMap<IpNet, Hop> {
    let mut hops = BTreeMap::new();
    for (peer, way) in peers {
        if let Some(link) = way.shared_link.or(tunnel) {
            let hop = |range| {
                (
                    range,
                    Hop {
                        via: way.hop(peer.address, range),
                        link,
                    },
                )
            };
            hops.extend(peer.pod_cidrs.iter().map(hop));
        }
    }
    hops
}

fn filters_bridges(family: Family) -> bool {
    let setting = match family {
        Family::IPv4 => "/proc/sys/net/bridge/bridge-nf-call-iptables",
        Family::IPv6 => "/proc/sys/net/bridge/bridge-nf-call-ip6tables",
    };
    files::read(Path::new(setting)).is_ok_and(|setting| setting.trim() == "1")
}

/// Gives the pods that run the MTU that new ones get. It changes when the first worker on another segment joins.
async fn resize_pods(netlink: &Netlink, links: &[Link], mtu: u32) -> Result<()> {
    let Some(bridge) = links.iter().find(|link| link.name == POD_BRIDGE) else {
        return Ok(());
    };
    let is_off = |link: &&Link| link.bridge == Some(bridge.index) && link.mtu != mtu;
    let cables = Vec::from_iter(links.iter().filter(is_off));
    let wirings = if cables.is_empty() {
        Vec::new()
    } else {
        wiring::all()
    };
    for wiring in wirings {
        let Some(cable) = cables
            .iter()
            .find(|link| link.name == wiring.cable.to_string())
        else {
            continue;
        };
        let resize = async {
            let inside = Netlink::open_in(&wiring.namespace).await?;
            inside.set_mtu(&inside.link("eth0").await?, mtu).await?;
            netlink.set_mtu(cable, mtu).await
        };
        // The pod may be going.
        if let Err(error) = resize.await {
            tracing::warn!(
                "cannot change the MTU of the pod at {}: {error:#}",
                wiring.addresses
            );
        }
    }
    Ok(netlink.set_mtu(bridge, mtu).await?)
}
