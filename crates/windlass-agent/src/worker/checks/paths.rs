//! Whether this node's pods exchange full-size packets with those of its neighbours.
//!
//! The workers form a ring, in the order of their Machines' UIDs, and each tries the two beside it. So the cost of a
//! node does not grow with its cluster, and a node that is cut off has two witnesses.

use std::collections::{BTreeMap, BTreeSet};
use std::io::ErrorKind;
use std::net::{Ipv4Addr, SocketAddr};

use ipnet::IpNet;
use windlass_api::protocol::{Peer, Trouble};
use windlass_api::{Code, MachineId};
use windlass_linux::network::Netlink;
use windlass_linux::ping::SMALL;

use super::probe;
use crate::machine::calls::{Call, Caller, PodPlace};
use crate::machine::{Lasting, Machine};
use crate::worker::network::ways::{self, TUNNEL};

const KUBELET_PORT: u16 = 10250;
/// The MTUs that jumbo frames, Ethernet, tunnels and VPNs usually leave.
const USUAL_SIZES: [u16; 10] = [8900, 1500, 1480, 1450, 1420, 1400, 1350, 1280, 1200, 1000];

#[derive(Default)]
pub(super) struct Paths(BTreeMap<MachineId, (Lasting, Option<Trouble>)>);

impl Paths {
    /// Fails if a rule or a route on this host is what breaks a path.
    pub async fn check(
        &mut self,
        machine: &Machine,
        caller: &mut Caller,
        place: &PodPlace,
        mtu: u16,
    ) -> Result<(), Trouble> {
        let own = format!("machine/{}", machine.name());
        let neighbours = neighbours(&machine.assignment.borrow().workers, machine.uid);
        self.0.retain(|uid, _| neighbours.contains_key(uid));
        for (uid, peer) in neighbours {
            let mut found = None;
            for range in peer.pod_cidrs.iter() {
                if found.is_none() {
                    found = try_path(caller, place, mtu, &own, &peer, range).await.err();
                }
            }
            if let Some(blocked) = found
                .clone()
                .filter(|found| matches!(found.code, Code::TrafficBlocked | Code::RouteOverridden))
            {
                return Err(blocked);
            }
            let (lasting, trouble) = self.0.entry(uid).or_default();
            *trouble = lasting.of(found);
        }
        Ok(())
    }

    pub fn troubles(&self) -> BTreeMap<MachineId, Option<Trouble>> {
        let all = self.0.iter();
        all.map(|(uid, (_, trouble))| (*uid, trouble.clone()))
            .collect()
    }

    pub fn is_failing(&self) -> bool {
        self.0.values().any(|(lasting, _)| lasting.is_failing())
    }
}

fn neighbours<T: Clone>(
    workers: &BTreeMap<MachineId, T>,
    own: MachineId,
) -> BTreeMap<MachineId, T> {
    let mut others = workers
        .range(own..)
        .chain(workers.range(..own))
        .filter(|(uid, _)| **uid != own);
    let ends = [others.next(), others.next_back()].into_iter().flatten();
    ends.map(|(uid, peer)| (*uid, peer.clone())).collect()
}

async fn try_path(
    caller: &mut Caller,
    place: &PodPlace,
    mtu: u16,
    own: &str,
    peer: &Peer,
    range: IpNet,
) -> Result<(), Trouble> {
    let to = probe::address_in(range);
    let other = format!("machine/{}", peer.name);
    let calls = if to.is_ipv4() { "calls" } else { "IPv6 calls" };
    let traffic = format!("{calls} from the pods of {own} to those of {other}");
    if let Err(failed) = caller
        .call(Some(place), Call::Knock(SocketAddr::new(to, 1)))
        .await
    {
        let route = Taken::to(range, peer.address).await;
        if let Taken::Stray(way) = &route {
            let cause = format!(
                "a route that Windlass did not make sends the traffic for the pods of {other} {way}"
            );
            return Err(Trouble::new(Code::RouteOverridden, cause));
        }
        let host = Call::Knock((peer.address, KUBELET_PORT).into());
        if failed.rule.is_none() && host.make_from(None, 2).await.is_err() {
            let cause = format!(
                "the host of {other}, {}, does not answer that of {own}",
                peer.address
            );
            return Err(Trouble::new(Code::HostUnreachable, cause));
        }
        let tunnel = matches!(route, Taken::Tunnel).then(|| {
            format!("{} is on another segment, so each host and the routers between must let UDP port {} through", peer.address, TUNNEL.port)
        });
        return Err(failed
            .trouble(Code::PodNetworkBroken, &traffic)
            .evidence(tunnel));
    }

    let echo = |size| Call::Echo(to, size).make_from(Some(place), 2);
    if echo(mtu).await.is_ok() {
        return Ok(());
    }
    // A site may drop ICMP alone, and then sizes cannot be tried.
    let small = echo(SMALL).await;
    if small
        .as_ref()
        .is_err_and(|error| error.kind() == ErrorKind::TimedOut)
    {
        return Ok(());
    }
    let Err(failed) = caller.call(Some(place), Call::Echo(to, mtu)).await else {
        return Ok(());
    };
    if small.is_err() {
        return Err(failed.trouble(Code::PodNetworkBroken, &traffic));
    }
    let smaller = BTreeSet::from_iter(USUAL_SIZES.into_iter().filter(|size| *size < mtu));
    let tries = smaller
        .into_iter()
        .map(async |size| echo(size).await.ok().map(|()| size));
    let largest = futures::future::join_all(tries)
        .await
        .into_iter()
        .flatten()
        .max()
        .unwrap_or(SMALL);
    let cause = format!(
        "packets of {largest} bytes get from the pods of {own} to those of {other}, but pods have an MTU of {mtu}, and packets of that size do not"
    );
    let rule = failed.rule.map(|rule| format!("{rule} drops them"));
    Err(Trouble::new(Code::MtuMismatch, cause).evidence(rule))
}

/// The way that the kernel takes to a neighbour's probe.
enum Taken {
    Direct,
    Tunnel,
    /// One that does not lead to its host, in words.
    Stray(String),
}

impl Taken {
    async fn to(range: IpNet, host: Ipv4Addr) -> Self {
        let Ok(netlink) = Netlink::open() else {
            return Self::Direct;
        };
        let Some(route) = netlink.route_to(probe::address_in(range)).await else {
            return Self::Stray("nowhere".into());
        };
        let links = netlink.links().await.unwrap_or_default();
        match links.iter().find(|link| Some(link.index) == route.link) {
            Some(link) if !ways::leads_to(&route, host, range) => Self::Stray(format!(
                "out of {}, by routing table {}",
                link.name, route.table
            )),
            Some(link) if link.name == TUNNEL.name => Self::Tunnel,
            _ => Self::Direct,
        }
    }
}

/// Fails if the host's own link no longer carries what pods send.
pub(super) async fn check_link(own: Ipv4Addr, mtu: u16) -> Result<(), Trouble> {
    let link = async { Netlink::open()?.link_with(own).await };
    match link.await {
        Ok(link) if link.mtu < mtu.into() => {
            let cause = format!(
                "{} has an MTU of {}, but pods have one of {mtu}",
                link.name, link.mtu
            );
            Err(Trouble::new(Code::MtuMismatch, cause))
        }
        _ => Ok(()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_worker_tries_at_most_two_others_and_is_tried_by_them() {
        for size in 1..6 {
            let workers = BTreeMap::from_iter((0..size).map(|_| (MachineId::random(), ())));
            for &own in workers.keys() {
                let tried = neighbours(&workers, own);
                assert_eq!(tried.len(), (size - 1).min(2));
                assert!(
                    tried
                        .keys()
                        .all(|&other| neighbours(&workers, other).contains_key(&own))
                );
            }
        }
    }
}
