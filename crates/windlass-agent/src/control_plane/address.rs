//! The way from a cluster's API address to the API server on this host.

use std::net::{Ipv4Addr, SocketAddrV4};

use anyhow::Result;
use windlass_api::Uid;
use windlass_system::arp::Arp;
use windlass_system::network::Netlink;
use windlass_system::programs;

/// Forwards `endpoint` to `server`. What neighbours still send here during a handover is served too, but this host's
/// own programs go to the holder.
pub(super) async fn forward(
    cluster: Uid,
    endpoint: SocketAddrV4,
    server: SocketAddrV4,
) -> Result<()> {
    let chains = [("prerouting", ""), ("output", "fib daddr type local")].map(|(hook, only_if)| {
        let rule = format!(
            "ip daddr {} tcp dport {} {only_if} dnat to {server}",
            endpoint.ip(),
            endpoint.port()
        );
        format!("chain {hook} {{ type nat hook {hook} priority -100; {rule}; }}")
    });
    programs::replace_nft_table(&table(cluster), &chains.join("\n")).await
}

/// A lone replica has no rival, so it holds the address for as long as its host runs.
pub(super) async fn hold_for_good(address: Ipv4Addr, own: Ipv4Addr) -> Result<()> {
    let netlink = Netlink::open()?;
    let link = netlink.link_with(own).await?;
    netlink.add_address(&link, address.into()).await?;
    Arp::open(&link)?.announce(address)
}

pub(super) async fn release(cluster: Uid, endpoint: SocketAddrV4) -> Result<()> {
    Netlink::open()?.remove_address(*endpoint.ip()).await?;
    programs::replace_nft_table(&table(cluster), "").await
}

fn table(cluster: Uid) -> String {
    format!("windlass_api_{}", cluster.short())
}
