//! A machine's first call to a hub, and the address from which it makes that.

use std::net::{Ipv4Addr, SocketAddr};
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail};
use windlass_api::HubAddress;
use windlass_api::joining::{Greeting, Token};
use windlass_client::hub::{HubClient, send};
use windlass_linux::network::Netlink;
use windlass_pki::keys::{self, Claims};

use crate::ui::refuse;

pub(super) const TIMEOUT: Duration = Duration::from_secs(30);

/// The token's secret is sent only to a hub that has the authority that the token names.
pub async fn greet(hub: &HubAddress, token: &Token) -> Result<Greeting> {
    let stranger = HubClient::unverified(hub, &keys::new_authority("windlass join")?)?;
    let answer = match send(stranger.get("greeting").timeout(TIMEOUT)).await {
        Ok(answer) => answer.json().await,
        Err(error) => bail!(
            "cannot reach the hub at {hub}: {}; use the address and port that were printed with the token",
            anyhow!(error).root_cause()
        ),
    };
    let greeting: Greeting = answer.with_context(|| format!("{hub} is not a Windlass hub"))?;
    let is_one_certificate = greeting.authority.matches("BEGIN").count() == 1;
    if !is_one_certificate || Claims::of_pem(&greeting.authority)?.key != token.authority {
        bail!(
            "the hub at {hub} is not the one that made this token, or has had its CA replaced since"
        );
    }
    Ok(greeting)
}

/// The address that was asked for, if this machine has it; or else the one with which it reaches the hub.
pub async fn node_address(hub: &HubAddress, asked: Option<Ipv4Addr>) -> Result<Ipv4Addr> {
    if let Some(address) = asked {
        if address.is_loopback() {
            refuse!("--node-address: no other host can reach {address}");
        }
        if let Err(error) = Netlink::open()?.link_with(address).await {
            refuse!("--node-address: {error}");
        }
        return Ok(address);
    }
    let socket = tokio::net::UdpSocket::bind("0.0.0.0:0").await?;
    let connected = socket.connect(hub.to_string()).await;
    match connected.and_then(|()| socket.local_addr()) {
        Ok(SocketAddr::V4(own)) if !own.ip().is_loopback() => Ok(*own.ip()),
        _ => refuse!(
            "name the IPv4 address at which other hosts reach this one, with --node-address"
        ),
    }
}
