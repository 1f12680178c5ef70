//! A worker's end of the tunnel.

use std::net::{IpAddr, SocketAddr, SocketAddrV4};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, bail};
use tokio::io::{AsyncReadExt, AsyncWriteExt, copy_bidirectional};
use tokio::net::TcpStream;
use tokio::time::timeout;
use tokio_rustls::TlsConnector;
use tokio_rustls::client::TlsStream;
use windlass_api::protocol::{Identity, TUNNEL_NAME};
use windlass_linux::{Backoff, Task};
use windlass_pki::tls;

use super::protocol::{CONNECTED, DIAL, DIAL_IPV6, PATIENCE, PING, PING_EVERY, REFUSED};

/// Enough that a burst of requests does not wait for handshakes one by one.
const IDLE_CONNECTIONS: usize = 3;

/// Keeps idle connections open to the replica at `port`.
pub(crate) fn dial(port: SocketAddrV4, authority: &str, kubelet: &Identity) -> Result<Task> {
    let connector = TlsConnector::from(Arc::new(tls::client(authority, kubelet)?));
    Ok(Task::spawn(async move {
        futures::future::join_all((0..IDLE_CONNECTIONS).map(|_| keep_open(port, &connector))).await;
    }))
}

async fn keep_open(port: SocketAddrV4, connector: &TlsConnector) {
    let mut backoff = Backoff::new(Duration::from_millis(50), Duration::from_secs(1));
    loop {
        match wait_for_order(port, connector, &mut backoff).await {
            Ok((connection, target)) => {
                tokio::spawn(carry(connection, target));
            }
            Err(error) => {
                tracing::debug!("tunnel to {port}: {error:#}");
                tokio::time::sleep(backoff.pause()).await;
            }
        }
    }
}

async fn wait_for_order(
    port: SocketAddrV4,
    connector: &TlsConnector,
    backoff: &mut Backoff,
) -> Result<(TlsStream<TcpStream>, SocketAddr)> {
    let stream = timeout(PATIENCE, TcpStream::connect(port)).await??;
    stream.set_nodelay(true)?;
    let mut connection =
        timeout(PATIENCE, connector.connect(TUNNEL_NAME.try_into()?, stream)).await??;
    loop {
        let order = timeout(PING_EVERY + PATIENCE, connection.read_u8()).await??;
        backoff.reset();
        if order != PING {
            let target = async {
                let address = match order {
                    DIAL => IpAddr::V4(connection.read_u32().await?.into()),
                    DIAL_IPV6 => IpAddr::V6(connection.read_u128().await?.into()),
                    _ => bail!("unknown order {order}"),
                };
                Ok(SocketAddr::new(address, connection.read_u16().await?))
            };
            let target = timeout(PATIENCE, target).await??;
            return Ok((connection, target));
        }
    }
}

async fn carry(mut connection: TlsStream<TcpStream>, target: SocketAddr) -> std::io::Result<()> {
    let connected = timeout(PATIENCE * 3 / 4, TcpStream::connect(target)).await;
    match connected.unwrap_or_else(|_| Err(std::io::ErrorKind::TimedOut.into())) {
        Ok(mut stream) => {
            stream.set_nodelay(true)?;
            connection.write_u8(CONNECTED).await?;
            connection.flush().await?;
            copy_bidirectional(&mut connection, &mut stream).await?;
            Ok(())
        }
        Err(error) => {
            let refusal = [&[REFUSED], error.to_string().as_bytes()].concat();
            connection.write_all(&refusal).await?;
            connection.shutdown().await
        }
    }
}
