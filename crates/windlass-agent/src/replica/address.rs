//! The way from a cluster's API address to the API server on this host.

use std::net::SocketAddrV4;

use anyhow::Result;
use windlass_api::ClusterId;
use windlass_linux::nftables::{self, KeptTables, Layer, Table};

use crate::announcer;

/// Forwards `endpoint` to `server`. What neighbours still send here during a handover is served too, but this host's
/// own programs go to the holder.
pub(super) async fn forward(
    rules: &mut KeptTables,
    cluster: ClusterId,
    endpoint: SocketAddrV4,
    server: SocketAddrV4,
) -> Result<()> {
    let traffic = format!("ip daddr {} tcp dport {}", endpoint.ip(), endpoint.port());
    let mut forwards = Table::default();
    for (hook, only_if) in [("prerouting", ""), ("output", "fib daddr type local")] {
        forwards.hook(
            "nat",
            hook,
            -100,
            [format!("{traffic} {only_if} dnat to {server}")],
        );
    }
    Ok(rules
        .set(&table(cluster), [(Layer::Ip, forwards)].into())
        .await?)
}

pub(super) async fn release(cluster: ClusterId, endpoint: SocketAddrV4) -> Result<()> {
    announcer::withdraw((*endpoint.ip()).into()).await?;
    Ok(nftables::remove(&table(cluster)).await?)
}

fn table(cluster: ClusterId) -> String {
    format!("windlass_api_{}", cluster.short())
}
