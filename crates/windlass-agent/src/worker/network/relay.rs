//! Passing the calls of IPv6 pods on to the API, which has an IPv4 address.

use std::convert::Infallible;
use std::net::IpAddr;
use std::time::Duration;

use anyhow::{Context, Result};
use rustix::net::sockopt;
use tokio::io::copy_bidirectional;
use tokio::net::{TcpListener, TcpStream};
use windlass_api::Endpoint;
use windlass_api::protocol::API_RELAY;
use windlass_linux::events::Events;
use windlass_linux::network::Netlink;
use windlass_linux::routing::enable_ipv6;

pub(super) async fn run(endpoint: Endpoint) {
    loop {
        let Err(error) = serve(&endpoint).await;
        tracing::warn!("cannot pass pods' calls on to the API: {error:#}");
        tokio::time::sleep(Duration::from_secs(1)).await;
    }
}

async fn serve(endpoint: &Endpoint) -> Result<Infallible> {
    let events = Events::of_network()?;
    let netlink = Netlink::open()?;
    let loopback = netlink.link("lo").await?;
    enable_ipv6(&loopback)?;
    let hold = || netlink.add_address(&loopback, IpAddr::from(*API_RELAY.ip()));
    hold().await?;
    let listener = TcpListener::bind(API_RELAY).await;
    let listener = listener.with_context(|| format!("cannot listen at {API_RELAY}"))?;
    loop {
        tokio::select! {
            accepted = listener.accept() => { tokio::spawn(carry(accepted?.0, endpoint.to_string())); }
            _ = events.next() => hold().await?,
        }
    }
}

async fn carry(mut pod: TcpStream, endpoint: String) -> Result<()> {
    let mut api =
        tokio::time::timeout(Duration::from_secs(10), TcpStream::connect(endpoint)).await??;
    for stream in [&pod, &api] {
        stream.set_nodelay(true)?;
        // Neither a pod that has been killed nor a replica that has lost power closes its end.
        sockopt::set_socket_keepalive(stream, true)?;
        sockopt::set_tcp_keepidle(stream, Duration::from_secs(30))?;
    }
    copy_bidirectional(&mut pod, &mut api).await?;
    Ok(())
}
