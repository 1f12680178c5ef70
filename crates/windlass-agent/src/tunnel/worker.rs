//! A worker's end of the tunnel.

use std::net::SocketAddrV4;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, ensure};
use tokio::io::{AsyncReadExt, AsyncWriteExt, copy_bidirectional};
use tokio::net::TcpStream;
use tokio::time::timeout;
use tokio_rustls::TlsConnector;
use tokio_rustls::client::TlsStream;
use windlass_api::protocol::{Identity, TUNNEL_NAME};
use windlass_system::{Backoff, Task, tls};

use super::{CONNECTED, DIAL, PATIENCE, PING, PING_EVERY, REFUSED};

/// Enough that a burst of connections does not wait for handshakes one by one.
const IDLE_LINES: usize = 3;

/// Keeps idle lines open to the replica at `port`.
pub(crate) fn dial(port: SocketAddrV4, authority: &str, kubelet: &Identity) -> Result<Task> {
    let connector = TlsConnector::from(Arc::new(tls::client(authority, kubelet)?));
    Ok(Task::spawn(async move {
        futures::future::join_all((0..IDLE_LINES).map(|_| keep_line(port, &connector))).await;
    }))
}

async fn keep_line(port: SocketAddrV4, connector: &TlsConnector) {
    let mut backoff = Backoff::new(Duration::from_millis(50), Duration::from_secs(1));
    loop {
        match wait_for_order(port, connector, &mut backoff).await {
            Ok((line, target)) => drop(tokio::spawn(carry(line, target))),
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
) -> Result<(TlsStream<TcpStream>, SocketAddrV4)> {
    let stream = timeout(PATIENCE, TcpStream::connect(port)).await??;
    stream.set_nodelay(true)?;
    let mut line = timeout(PATIENCE, connector.connect(TUNNEL_NAME.try_into()?, stream)).await??;
    loop {
        let order = timeout(PING_EVERY + PATIENCE, line.read_u8()).await??;
        backoff.reset();
        if order != PING {
            ensure!(order == DIAL, "unknown order {order}");
            let target = async {
                anyhow::Ok(SocketAddrV4::new(
                    line.read_u32().await?.into(),
                    line.read_u16().await?,
                ))
            };
            let target = timeout(PATIENCE, target).await??;
            return Ok((line, target));
        }
    }
}

async fn carry(mut line: TlsStream<TcpStream>, target: SocketAddrV4) -> std::io::Result<()> {
    let connected = timeout(PATIENCE * 3 / 4, TcpStream::connect(target)).await;
    match connected.unwrap_or_else(|_| Err(std::io::ErrorKind::TimedOut.into())) {
        Ok(mut stream) => {
            stream.set_nodelay(true)?;
            line.write_u8(CONNECTED).await?;
            line.flush().await?;
            copy_bidirectional(&mut line, &mut stream).await.map(drop)
        }
        Err(error) => {
            line.write_all(&[&[REFUSED], error.to_string().as_bytes()].concat())
                .await?;
            line.shutdown().await
        }
    }
}
