//! Accepts connections, and hands each to the routes or to the store.

use std::io::Cursor;
use std::net::Ipv4Addr;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use axum::{Extension, Router};
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use k8s_openapi::api::core::v1::ConfigMap;
use rustls::pki_types::UnixTime;
use rustls::server::danger::ClientCertVerifier;
use tokio::io::AsyncReadExt;
use tokio::net::{TcpListener, TcpStream};
use tokio::time::{sleep, timeout};
use tokio_rustls::TlsAcceptor;
use tower::Layer;
use windlass_api::operator::STORE_NAME;
use windlass_api::protocol::HUB_NAME;
use windlass_pki::keys::{Bearer, Claims};
use windlass_pki::tls;

use super::caller::Caller;
use super::{agents, operators};
use crate::hub::Hub;

/// How long a caller has for each half of the TLS handshake.
const HANDSHAKE: Duration = Duration::from_secs(10);

/// What every connection shares.
#[derive(Clone)]
struct Server {
    router: Router,
    /// Accepts the certificates that the store does.
    operators: Option<Arc<dyn ClientCertVerifier>>,
    /// The store's port, if it is the hub's own.
    store_port: Option<u16>,
}

/// Serves until the port fails.
pub(crate) async fn listen(hub: Arc<Hub>) -> Result<()> {
    let bearer = Bearer::server(HUB_NAME).lasting(hub.settings.certificate_life);
    let mut tls = tls::Server::new(&hub.authority, tls::any_key());
    let authority = client_authority(&hub).await?;
    let address = hub.settings.listen;
    let listener = TcpListener::bind(address).await;
    let listener = listener.with_context(|| format!("cannot listen at {address}"))?;
    let routes = agents::routes().merge(operators::routes());
    let server = Server {
        operators: authority.as_deref().map(tls::signed_by).transpose()?,
        store_port: hub.settings.store.as_ref().map(|store| store.api_port),
        router: Router::new().nest("/v1", routes).with_state(hub),
    };
    loop {
        match listener.accept().await {
            Ok((stream, _)) => {
                tokio::spawn(server.clone().answer(stream, tls.config(&bearer)?.into()));
            }
            Err(error) => {
                tracing::warn!("cannot accept a connection: {error}");
                sleep(Duration::from_millis(100)).await;
            }
        }
    }
}

/// The authority whose client certificates the store accepts, if it has one.
async fn client_authority(hub: &Hub) -> Result<Option<String>> {
    let maps = hub.api::<ConfigMap>("kube-system");
    // A new API server publishes this a moment after it is ready.
    for _ in 0..100 {
        if let Some(published) = maps.get_opt("extension-apiserver-authentication").await? {
            return Ok(published.data.unwrap_or_default().remove("client-ca-file"));
        }
        sleep(Duration::from_millis(100)).await;
    }
    Ok(None)
}

/// The first bytes of a connection, and whether they ask for the store.
async fn read_hello(stream: &mut TcpStream) -> Result<(Vec<u8>, bool)> {
    let mut bytes = Vec::with_capacity(4096);
    let mut acceptor = rustls::server::Acceptor::default();
    loop {
        let from = bytes.len();
        let count = stream.read_buf(&mut bytes).await?;
        ensure!(count > 0, "the caller has hung up");
        let mut news = &bytes[from..];
        while !news.is_empty() && acceptor.read_tls(&mut news)? > 0 {}
        if let Some(accepted) = acceptor.accept().map_err(|(error, _)| error)? {
            let is_for_store = accepted.client_hello().server_name() == Some(STORE_NAME);
            return Ok((bytes, is_for_store));
        }
    }
}

impl Server {
    async fn answer(self, mut stream: TcpStream, acceptor: TlsAcceptor) -> Result<()> {
        stream.set_nodelay(true)?;
        // Every host keeps a connection, so what only its start needs is boxed, and does not stay in this task.
        let (mut hello, is_for_store) =
            Box::pin(timeout(HANDSHAKE, read_hello(&mut stream))).await??;
        hello.shrink_to_fit();
        let (rest, answers) = stream.into_split();
        let mut stream = tokio::io::join(Cursor::new(hello).chain(rest), answers);
        // The store listens on loopback alone. It is the store that ends TLS, and judges the caller.
        if is_for_store && let Some(port) = self.store_port {
            let mut store = TcpStream::connect((Ipv4Addr::LOCALHOST, port)).await?;
            store.set_nodelay(true)?;
            tokio::io::copy_bidirectional(&mut stream, &mut store).await?;
            return Ok(());
        }
        let stream = Box::new(Box::pin(timeout(HANDSHAKE, acceptor.accept(stream))).await??);
        let chain = stream.get_ref().1.peer_certificates().unwrap_or_default();
        let certificate = chain.first().context("no certificate")?;
        let is_operator = self.operators.is_some_and(|operators| {
            let verified = operators.verify_client_cert(certificate, &[], UnixTime::now());
            verified.is_ok()
        });
        let caller = Caller {
            claims: Claims::of(certificate)?,
            is_operator,
            token: None,
        };
        // Around the router: a layer on it would copy every route for each connection.
        let service = TowerToHyperService::new(Extension(caller).layer(self.router));
        let mut http = hyper::server::conn::http1::Builder::new();
        // The timer turns on hyper's limit for an idle connection.
        http.timer(TokioTimer::new());
        Ok(http.serve_connection(TokioIo::new(stream), service).await?)
    }
}
