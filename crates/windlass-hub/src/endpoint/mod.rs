//! The hub's one port. Every caller proves a key; each call then decides whether that key may make it.

mod addons;
mod agents;
mod backups;
mod bundles;
mod enrolment;
mod images;
mod kubeconfigs;
mod operators;
mod plan;
mod preflight;
mod restore;
mod timeline;
mod vms;

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use axum::extract::FromRequestParts;
use axum::http::StatusCode;
use axum::http::header::AUTHORIZATION;
use axum::http::request::Parts;
use axum::response::{IntoResponse, Response};
use axum::{Extension, Router};
use hyper_util::rt::TokioIo;
use hyper_util::service::TowerToHyperService;
use rustls::pki_types::UnixTime;
use rustls::server::danger::ClientCertVerifier;
use tokio::io::AsyncReadExt;
use tokio::net::{TcpListener, TcpStream};
use tokio_rustls::TlsAcceptor;
use tower::Layer;
use windlass_api::protocol::HUB_NAME;
use windlass_system::keys::{Bearer, Claims};
use windlass_system::tls;

use crate::Hub;

/// Who is at the other end of a connection.
#[derive(Clone)]
struct Caller {
    /// Only the key is proven, unless `is_operator`.
    claims: Claims,
    /// Whether the store's authority signed the certificate, so that its names can be believed.
    is_operator: bool,
    /// A bearer token of the store's, for an operator who has no certificate.
    token: Option<String>,
}

impl<S: Sync> FromRequestParts<S> for Caller {
    type Rejection = StatusCode;

    async fn from_request_parts(request: &mut Parts, _: &S) -> Result<Self, StatusCode> {
        let token = request
            .headers
            .get(AUTHORIZATION)
            .and_then(|header| header.to_str().ok()?.strip_prefix("Bearer "));
        let connection = request
            .extensions
            .get::<Self>()
            .ok_or(StatusCode::UNAUTHORIZED)?;
        Ok(Self {
            token: token.map(String::from),
            ..connection.clone()
        })
    }
}

/// Why a call failed, in words for the person who reads it.
struct Refusal(StatusCode, String);

type Answer<T> = Result<T, Refusal>;

impl IntoResponse for Refusal {
    fn into_response(self) -> Response {
        (self.0, self.1).into_response()
    }
}

impl<E: Into<anyhow::Error>> From<E> for Refusal {
    fn from(error: E) -> Self {
        Self(
            StatusCode::INTERNAL_SERVER_ERROR,
            format!("{:#}", error.into()),
        )
    }
}

/// Serves until the port fails. `operators` is the authority whose certificates the store accepts.
pub(crate) async fn serve(hub: Arc<Hub>, operators: Option<&str>) -> Result<()> {
    let bearer = Bearer::server(HUB_NAME).lasting(hub.settings.certificate_life);
    let mut tls = tls::Server::new(&hub.authority, tls::any_key());
    let operators = operators.map(tls::signed_by).transpose()?;
    let (address, store_port) = (
        hub.settings.listen,
        hub.settings.store.as_ref().map(|store| store.api_port),
    );
    let listener = TcpListener::bind(address)
        .await
        .with_context(|| format!("cannot listen at {address}"))?;
    let router = Router::new()
        .nest(
            "/v1",
            agents::routes()
                .merge(enrolment::routes())
                .merge(operators::routes()),
        )
        .with_state(hub);
    loop {
        match listener.accept().await {
            Ok((stream, _)) => drop(tokio::spawn(converse(
                stream,
                tls.config(&bearer)?.into(),
                operators.clone(),
                router.clone(),
                store_port,
            ))),
            Err(error) => {
                tracing::warn!("cannot accept a connection: {error}");
                tokio::time::sleep(Duration::from_millis(100)).await;
            }
        }
    }
}

/// The first bytes of a connection, and whether they ask for the store.
async fn hello(stream: &mut TcpStream) -> Result<(Vec<u8>, bool)> {
    let (mut bytes, mut acceptor) = (
        Vec::with_capacity(4096),
        rustls::server::Acceptor::default(),
    );
    loop {
        let from = bytes.len();
        anyhow::ensure!(
            stream.read_buf(&mut bytes).await? > 0,
            "the caller has hung up"
        );
        let mut news = &bytes[from..];
        while !news.is_empty() && acceptor.read_tls(&mut news)? > 0 {}
        if let Some(accepted) = acceptor.accept().map_err(|(error, _)| error)? {
            let is_for_store =
                accepted.client_hello().server_name() == Some(windlass_api::operator::STORE_NAME);
            return Ok((bytes, is_for_store));
        }
    }
}

async fn converse(
    mut stream: TcpStream,
    acceptor: TlsAcceptor,
    operators: Option<Arc<dyn ClientCertVerifier>>,
    router: Router,
    store_port: Option<u16>,
) -> Result<()> {
    stream.set_nodelay(true)?;
    // Every host keeps a connection, so what only its start needs is boxed, and does not stay in this task.
    let (mut first, is_for_store) = Box::pin(tokio::time::timeout(
        Duration::from_secs(10),
        hello(&mut stream),
    ))
    .await??;
    first.shrink_to_fit();
    let (rest, answers) = stream.into_split();
    let mut stream = tokio::io::join(std::io::Cursor::new(first).chain(rest), answers);
    // The store listens on loopback alone. It is the store that ends TLS, and judges the caller.
    if let Some(port) = store_port.filter(|_| is_for_store) {
        let mut store = TcpStream::connect((std::net::Ipv4Addr::LOCALHOST, port)).await?;
        store.set_nodelay(true)?;
        return Ok(tokio::io::copy_bidirectional(&mut stream, &mut store)
            .await
            .map(drop)?);
    }
    let stream = Box::new(
        Box::pin(tokio::time::timeout(
            Duration::from_secs(10),
            acceptor.accept(stream),
        ))
        .await??,
    );
    let certificate = stream
        .get_ref()
        .1
        .peer_certificates()
        .and_then(<[_]>::first)
        .context("no certificate")?;
    let is_operator = operators.is_some_and(|it| {
        it.verify_client_cert(certificate, &[], UnixTime::now())
            .is_ok()
    });
    let caller = Caller {
        claims: Claims::of(certificate)?,
        is_operator,
        token: None,
    };
    // Around the router: a layer on it would copy every route for each connection.
    let service = TowerToHyperService::new(Extension(caller).layer(router));
    let mut server = hyper::server::conn::http1::Builder::new();
    // The timer turns on hyper's limit for an idle connection.
    Ok(server
        .timer(hyper_util::rt::TokioTimer::new())
        .serve_connection(TokioIo::new(stream), service)
        .await?)
}
