//! Answering in the place of an API server that sleeps.
//!
//! A caller's credentials show only once TLS has been set up, and a TLS session cannot be handed on. So the door holds a
//! user's connection until the API server serves, and then passes its bytes through a second one. There it shows a
//! certificate for the same user and groups, or none if the caller has shown none.

use std::net::{Ipv4Addr, SocketAddrV4};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use http::StatusCode;
use serde_json::json;
use tokio::io::{AsyncReadExt, AsyncWriteExt, copy_bidirectional};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::time::timeout;
use tokio_rustls::server::TlsStream;
use tokio_rustls::{TlsAcceptor, TlsConnector};
use windlass_api::protocol::Keyring;
use windlass_control_plane::ControlPlane;
use windlass_linux::Task;
use windlass_pki::keys::{self, Bearer, Claims};
use windlass_pki::tls;

use super::callers::{Caller, identify};
use crate::machine::Machine;

/// How many callers may be unknown at one time, and for how long each.
const MOST_UNKNOWN: usize = 256;
const TO_BE_KNOWN: Duration = Duration::from_secs(10);
/// How long a user is held for an API server that does not come up.
const LONGEST_HOLD: Duration = Duration::from_secs(120);
const LARGEST_HEAD: usize = 64 << 10;
const HEALTH_CHECKS: [&str; 3] = ["/healthz", "/livez", "/readyz"];

pub(in crate::replica) struct Door {
    keeper: Arc<Keeper>,
    listener: Task,
}

struct Keeper {
    machine: Machine,
    plane: ControlPlane,
    keys: Keyring,
    has_callers: AtomicBool,
}

/// The start of a connection, up to the end of its first request's headers.
struct Opening {
    bytes: Vec<u8>,
    path: String,
    token: Option<String>,
}

impl Door {
    pub async fn open(
        port: SocketAddrV4,
        machine: &Machine,
        plane: &ControlPlane,
        keys: &Keyring,
    ) -> Result<Self> {
        let listener = TcpListener::bind(port).await;
        let listener = listener.with_context(|| format!("cannot listen for callers at {port}"))?;
        let keeper = Arc::new(Keeper {
            machine: machine.clone(),
            plane: plane.clone(),
            keys: keys.clone(),
            has_callers: AtomicBool::new(false),
        });
        Ok(Self {
            listener: Task::spawn(listen(listener, keeper.clone())),
            keeper,
        })
    }

    /// Whether a user has called since it was opened.
    pub fn has_callers(&self) -> bool {
        self.keeper.has_callers.load(Ordering::Relaxed)
    }

    /// Frees its port. The connections that it has taken go on.
    pub async fn close(self) {
        // A connection that the kernel has led here just before would be reset.
        tokio::time::sleep(Duration::from_millis(100)).await;
        self.listener.end().await;
    }
}

async fn listen(listener: TcpListener, keeper: Arc<Keeper>) {
    let unknown = Arc::new(Semaphore::new(MOST_UNKNOWN));
    while let Ok(turn) = unknown.clone().acquire_owned().await {
        match listener.accept().await {
            Ok((stream, _)) => drop(tokio::spawn(keeper.clone().answer(stream, turn))),
            Err(_) => tokio::time::sleep(Duration::from_millis(100)).await,
        }
    }
}

impl Keeper {
    async fn answer(self: Arc<Self>, stream: TcpStream, turn: OwnedSemaphorePermit) -> Result<()> {
        let (mut stream, opening) = timeout(TO_BE_KNOWN, self.greet(stream)).await??;
        let duty = self.machine.assignment.borrow().replica_duty().cloned();
        let duty = duty.context("it is no replica")?;
        let shown = stream
            .get_ref()
            .1
            .peer_certificates()
            .and_then(<[_]>::first);
        let certificate = shown.map(|it| Claims::of(it)).transpose()?;
        let path = opening.path.split('?').next().unwrap_or_default();
        let (status, message) =
            match identify(certificate, opening.token.as_deref(), &self.keys, &duty) {
                Caller::User(bearer) => {
                    drop(turn);
                    return self.let_in(stream, &opening.bytes, bearer).await;
                }
                // A load balancer that took it for dead would bring it no user.
                _ if duty.api_server.anonymous_auth && HEALTH_CHECKS.contains(&path) => {
                    (StatusCode::OK, "ok")
                }
                Caller::Component => (
                    StatusCode::SERVICE_UNAVAILABLE,
                    "the cluster sleeps until a user calls it",
                ),
                Caller::Stranger => (StatusCode::UNAUTHORIZED, "Unauthorized"),
            };
        stream
            .write_all(response(status, message).as_bytes())
            .await?;
        Ok(stream.shutdown().await?)
    }

    async fn greet(&self, stream: TcpStream) -> Result<(TlsStream<TcpStream>, Opening)> {
        stream.set_nodelay(true)?;
        let config = tls::open_to_all(&self.plane.api_identity()?, &self.keys.cluster().trusted)?;
        let mut stream = TlsAcceptor::from(Arc::new(config)).accept(stream).await?;
        let mut bytes = Vec::with_capacity(4096);
        loop {
            ensure!(stream.read_buf(&mut bytes).await? > 0, "it has hung up");
            let mut headers = [httparse::EMPTY_HEADER; 128];
            let mut request = httparse::Request::new(&mut headers);
            if request.parse(&bytes)?.is_partial() {
                ensure!(bytes.len() < LARGEST_HEAD, "its headers are too large");
                continue;
            }
            let mut headers = request.headers.iter();
            let header = headers.find(|it| it.name.eq_ignore_ascii_case("authorization"));
            let words = header.and_then(|it| str::from_utf8(it.value).ok()?.split_once(' '));
            let token = words.map(|(_, token)| token.into());
            let path = request.path.unwrap_or_default().into();
            return Ok((stream, Opening { bytes, path, token }));
        }
    }

    async fn let_in(
        &self,
        mut caller: TlsStream<TcpStream>,
        opening: &[u8],
        bearer: Option<Bearer>,
    ) -> Result<()> {
        self.has_callers.store(true, Ordering::Relaxed);
        self.machine.wake();
        let authority = self.keys.cluster();
        let config = match bearer {
            Some(bearer) => tls::client(
                &authority.trusted,
                &keys::issue(&authority.signer, &bearer)?,
            )?,
            None => tls::anonymous_client(&authority.trusted)?,
        };
        timeout(LONGEST_HOLD, self.machine.until_serving(true)).await?;
        let server = TcpStream::connect(self.plane.local_api()).await?;
        server.set_nodelay(true)?;
        let name = std::net::IpAddr::V4(Ipv4Addr::LOCALHOST).into();
        let mut server = TlsConnector::from(Arc::new(config))
            .connect(name, server)
            .await?;
        server.write_all(opening).await?;
        copy_bidirectional(&mut caller, &mut server).await?;
        Ok(())
    }
}

/// As an API server would word it.
fn response(status: StatusCode, message: &str) -> String {
    let reason = status
        .canonical_reason()
        .unwrap_or_default()
        .replace(' ', "");
    let body = match status {
        StatusCode::OK => message.into(),
        _ => json!({"kind": "Status", "apiVersion": "v1", "status": "Failure", "message": message, "reason": reason, "code": status.as_u16()}).to_string(),
    };
    let length = body.len();
    format!(
        "HTTP/1.1 {status}\r\nContent-Type: application/json\r\nContent-Length: {length}\r\nConnection: close\r\n\r\n{body}"
    )
}
