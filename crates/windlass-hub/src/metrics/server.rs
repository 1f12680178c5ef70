//! `/metrics`, `/healthz` and `/readyz`, in plain HTTP on a port of their own. Metrics name every team's
//! clusters, so another machine gets them only with a token.

use std::net::SocketAddr;
use std::path::Path;
use std::sync::{Arc, OnceLock};

use anyhow::{Context, Result};
use axum::Router;
use axum::extract::{ConnectInfo, State};
use axum::http::header::{AUTHORIZATION, CONTENT_TYPE};
use axum::http::{HeaderMap, StatusCode};
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use prometheus_client::encoding::text::encode;
use tokio::net::TcpListener;
use windlass_api::Digest;
use windlass_linux::{Task, files};
use windlass_pki::keys::{self, sha256};

use super::gauges;
use crate::hub::Hub;

const OPEN_METRICS: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

/// The hub, once it has the Lease and has listed the store.
pub(crate) type StartedHub = Arc<OnceLock<Arc<Hub>>>;

/// It answers while the hub still waits for its Lease.
pub(crate) async fn serve(address: SocketAddr, folder: &Path, started: StartedHub) -> Result<Task> {
    let path = folder.join("metrics.token");
    if !path.exists() {
        files::write(&path, Digest(keys::random()?).to_string(), files::PRIVATE)?;
    }
    let authorization = sha256(format!("Bearer {}", files::read(&path)?.trim()).as_bytes());
    let guarded = move |hub, caller, headers| metrics(hub, caller, headers, authorization);
    let listener = TcpListener::bind(address).await;
    let listener = listener.with_context(|| format!("cannot serve metrics at {address}"))?;
    let service = Router::new()
        .route("/metrics", get(guarded))
        .route("/healthz", get(alive))
        .route("/readyz", get(ready))
        .with_state(started)
        .into_make_service_with_connect_info::<SocketAddr>();
    Ok(Task::spawn(async {
        let _ = axum::serve(listener, service).await;
    }))
}

/// Reading the state shows that nothing has got stuck while it holds that.
async fn alive(State(started): State<StartedHub>) -> &'static str {
    if let Some(hub) = started.get() {
        hub.state.read(|_| ());
    }
    "ok\n"
}

async fn ready(State(started): State<StartedHub>) -> (StatusCode, &'static str) {
    let why_not = match started.get() {
        None => "waiting for the Lease\n",
        Some(hub) if hub.is_paused() => "paused until `windlass hub resume`\n",
        Some(hub) if !hub.state.read(|state| state.has_settled) => "starting\n",
        Some(_) => return (StatusCode::OK, "ok\n"),
    };
    (StatusCode::SERVICE_UNAVAILABLE, why_not)
}

/// `authorization` is the digest of the header that another machine must send.
async fn metrics(
    State(started): State<StartedHub>,
    ConnectInfo(caller): ConnectInfo<SocketAddr>,
    headers: HeaderMap,
    authorization: Digest,
) -> Response {
    let shown = headers.get(AUTHORIZATION);
    let has_token = shown.is_some_and(|shown| sha256(shown.as_bytes()) == authorization);
    if !has_token && !caller.ip().to_canonical().is_loopback() {
        let fix = "send the bearer token in hub/metrics.token of the hub's state folder\n";
        return (StatusCode::UNAUTHORIZED, fix).into_response();
    }
    let mut text = String::new();
    match encode(&mut text, &gauges::collect(started.get().map(Arc::as_ref))) {
        Ok(()) => ([(CONTENT_TYPE, OPEN_METRICS)], text).into_response(),
        Err(_) => StatusCode::INTERNAL_SERVER_ERROR.into_response(),
    }
}
