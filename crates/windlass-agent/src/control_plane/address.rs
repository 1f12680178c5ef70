//! Holding a cluster's API address. A lone replica holds it for as long as its host runs.

use std::net::SocketAddrV4;

use anyhow::{Context, Result};
use windlass_api::Uid;
use windlass_system::{kernel, network::Netlink, programs};

/// Answers at `endpoint`, and forwards its port to the API server at `server`.
pub(super) async fn hold(cluster: Uid, endpoint: SocketAddrV4, server: SocketAddrV4) -> Result<()> {
    let forward = format!("ip daddr {} tcp dport {} dnat to {server}", endpoint.ip(), endpoint.port());
    let chains = ["prerouting", "output"]
        .map(|hook| format!("chain {hook} {{ type nat hook {hook} priority -100; {forward}; }}"));
    programs::replace_nft_table(&table(cluster), &chains.join("\n")).await?;

    let netlink = Netlink::open()?;
    let link = netlink.link_with(*server.ip()).await?;
    netlink.add_address(&link, (*endpoint.ip()).into()).await?;
    kernel::announce(link.index, link.hardware, *endpoint.ip()).context("cannot announce the API address")
}

pub(super) async fn release(cluster: Uid, endpoint: SocketAddrV4) -> Result<()> {
    Netlink::open()?.remove_address(*endpoint.ip()).await?;
    programs::replace_nft_table(&table(cluster), "").await
}

fn table(cluster: Uid) -> String {
    format!("windlass_api_{}", cluster.short())
}
