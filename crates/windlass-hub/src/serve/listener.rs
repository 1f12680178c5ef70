//! Accepts connections, and hands each to the routes, to the store or to the active hub.

use std::convert::Infallible;
use std::io::Cursor;
use std::net::{Ipv4Addr, SocketAddr, SocketAddrV4};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use axum::Extension;
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use rustls::pki_types::UnixTime;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::watch;
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};
use tower::Layer;
use windlass_api::hubs::PEER_NAME;
use windlass_api::operator::STORE_NAME;
use windlass_pki::keys::{Bearer, Claims};
use windlass_pki::tls;

use super::caller::Caller;
use super::role::{Role, Server};
use crate::group::{self, Group};
use crate::settings::Settings;

/// How long a caller has for each half of the TLS handshake.
const HANDSHAKE: Duration = Duration::from_secs(10);

trait Stream: AsyncRead + AsyncWrite + Unpin + Send + 'static {}
impl<T: AsyncRead + AsyncWrite + Unpin + Send + 'static> Stream for T {}

/// What every connection shares.
#[derive(Clone)]
struct Port {
    role: watch::Receiver<Role>,
    /// What answers other hubs, if there are any.
    peers: Option<Arc<Server>>,
    /// The store's port, if it is the hub's own.
    store: Option<u16>,
}

/// Serves until the port fails.
pub(crate) async fn listen(
    settings: Settings,
    group: Option<Arc<Group>>,
    mut role: watch::Receiver<Role>,
) -> Result<Infallible> {
    // It could pass no one on, and a load balancer would take an open port for a hub that works.
    if group.is_none() {
        role.wait_for(|role| matches!(role, Role::Active(_)))
            .await?;
    }
    let address = settings.listen;
    let listener = TcpListener::bind(address).await;
    let listener = listener.with_context(|| format!("cannot listen at {address}"))?;
    let for_peers = |group: Arc<Group>| {
        let authority = &group.keys.etcd;
        let verifier = tls::signed_by(&authority.certificate)?;
        anyhow::Ok(Arc::new(Server {
            tls: tls::Server::new(authority, verifier).into(),
            bearer: Bearer::server(PEER_NAME).lasting(settings.certificate_life),
            operators: None,
            router: group::routes(group),
        }))
    };
    let port = Port {
        role,
        peers: group.map(for_peers).transpose()?,
        store: settings.store.as_ref().map(|store| store.api_port),
    };
    loop {
        tokio::spawn(port.clone().answer(accept(&listener).await));
    }
}

/// While this hub stands by, passes browsers on to the same port of the active one.
pub(crate) async fn relay(address: SocketAddr, role: watch::Receiver<Role>) -> Result<Infallible> {
    let listener = TcpListener::bind(address).await?;
    let mut relays = JoinSet::new();
    loop {
        let stream = accept(&listener).await;
        let mut role = role.clone();
        let now = role.borrow_and_update().clone();
        if let Role::Standby(Some(active)) = now {
            let to = SocketAddrV4::new(*active.ip(), address.port());
            relays.spawn(pass_on_until_changed(stream, to, role));
        }
        while relays.try_join_next().is_some() {}
    }
}

async fn accept(listener: &TcpListener) -> TcpStream {
    loop {
        match listener.accept().await {
            Ok((stream, _)) => return stream,
            Err(error) => tracing::warn!("cannot accept a connection: {error}"),
        }
        sleep(Duration::from_millis(100)).await;
    }
}

/// The first bytes of a connection, and the name that they ask for.
async fn read_hello(stream: &mut TcpStream) -> Result<(Vec<u8>, Option<String>)> {
    let mut bytes = Vec::with_capacity(4096);
    let mut acceptor = rustls::server::Acceptor::default();
    loop {
        let from = bytes.len();
        let count = stream.read_buf(&mut bytes).await?;
        ensure!(count > 0, "the caller has hung up");
        let mut news = &bytes[from..];
        while !news.is_empty() && acceptor.read_tls(&mut news)? > 0 {}
        if let Some(accepted) = acceptor.accept().map_err(|(error, _)| error)? {
            let name = accepted.client_hello().server_name().map(String::from);
            return Ok((bytes, name));
        }
    }
}

/// It is the far end that ends TLS, and judges the caller.
async fn pass_on(mut stream: impl Stream, to: SocketAddrV4) -> Result<()> {
    let mut far = timeout(Duration::from_secs(2), TcpStream::connect(to)).await??;
    far.set_nodelay(true)?;
    tokio::io::copy_bidirectional(&mut stream, &mut far).await?;
    Ok(())
}

/// A hub that has lost its power closes no connection.
async fn pass_on_until_changed(
    stream: impl Stream,
    to: SocketAddrV4,
    mut role: watch::Receiver<Role>,
) -> Result<()> {
    tokio::select! {
        ended = pass_on(stream, to) => ended,
        _ = role.changed() => Ok(()),
    }
}

impl Port {
    async fn answer(mut self, mut stream: TcpStream) -> Result<()> {
        stream.set_nodelay(true)?;
        // Every host keeps a connection, so what only its start needs is boxed, and does not stay in this task.
        let (mut hello, name) = Box::pin(timeout(HANDSHAKE, read_hello(&mut stream))).await??;
        hello.shrink_to_fit();
        let (rest, answers) = stream.into_split();
        let stream = tokio::io::join(Cursor::new(hello).chain(rest), answers);
        let role = match (name.as_deref(), self.store, self.peers) {
            // The store listens on loopback alone.
            (Some(STORE_NAME), Some(port), _) => {
                return Box::pin(pass_on(
                    stream,
                    SocketAddrV4::new(Ipv4Addr::LOCALHOST, port),
                ))
                .await;
            }
            (Some(PEER_NAME), _, Some(server)) => Role::Active(server),
            _ => {
                let started = self.role.wait_for(|role| !matches!(role, Role::Starting));
                Box::pin(timeout(HANDSHAKE, started)).await??.clone()
            }
        };
        match role {
            Role::Active(server) => speak(&server, stream).await,
            Role::Standby(Some(active)) => {
                Box::pin(pass_on_until_changed(stream, active, self.role)).await
            }
            _ => bail!("no hub is active"),
        }
    }
}

async fn speak(server: &Server, stream: impl Stream) -> Result<()> {
    let accepted = Box::pin(timeout(HANDSHAKE, server.acceptor()?.accept(stream)));
    let stream = Box::new(accepted.await??);
    let chain = stream.get_ref().1.peer_certificates().unwrap_or_default();
    let certificate = chain.first().context("no certificate")?;
    let is_operator = server.operators.as_ref().is_some_and(|operators| {
        let verified = operators.verify_client_cert(certificate, &[], UnixTime::now());
        verified.is_ok()
    });
    let caller = Caller {
        claims: Claims::of(certificate)?,
        is_operator,
        token: None,
    };
    // Around the router: a layer on it would copy every route for each connection.
    let service = TowerToHyperService::new(Extension(caller).layer(server.router.clone()));
    let mut http = hyper::server::conn::http1::Builder::new();
    // The timer turns on hyper's limit for an idle connection.
    http.timer(TokioTimer::new());
    Ok(http.serve_connection(TokioIo::new(stream), service).await?)
}
