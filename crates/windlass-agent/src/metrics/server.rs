//! Answering the API server's connections.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use axum::Json;
use axum::routing::get;
use hyper::server::conn::http1;
use hyper_util::rt::TokioIo;
use hyper_util::service::TowerToHyperService;
use kube::Client;
use serde_json::json;
use tokio::net::UnixStream;
use tokio::sync::mpsc;
use tokio::task::JoinSet;
use tokio_rustls::TlsAcceptor;
use windlass_api::protocol::Keyring;
use windlass_control_plane::ControlPlane;
use windlass_linux::Task;
use windlass_pki::keys::Bearer;
use windlass_pki::tls;

use super::apis::SERVICE;
use super::{components, resources};

/// Serves the connections that are sent to it. Only the API server has a certificate from the front proxy's authority.
pub(crate) fn serve(
    client: Client,
    plane: &ControlPlane,
    keys: &Keyring,
) -> Result<(mpsc::UnboundedSender<UnixStream>, Task)> {
    let routes = resources::routes(client)
        .merge(components::routes(Arc::new((plane.clone(), keys.clone()))));
    // Without these, the API server logs an error every minute.
    let no_schema = get(async || Json(json!({"swagger": "2.0", "paths": {}})));
    let routes = routes
        .route("/openapi/v2", no_schema)
        .route("/openapi/v3", get(async || Json(json!({"paths": {}}))));
    let mut server = tls::Server::new(
        &keys.signer().cluster,
        tls::signed_by(&keys.front_proxy().trusted)?,
    );
    let bearer = Bearer::server(SERVICE).lasting(plane.certificate_life);
    let (sender, mut streams) = mpsc::unbounded_channel::<UnixStream>();
    let task = Task::spawn(async move {
        let mut calls = JoinSet::new();
        while let Some(stream) = streams.recv().await {
            let (config, service) = (
                server.config(&bearer),
                TowerToHyperService::new(routes.clone()),
            );
            calls.spawn(async move {
                let accepting = TlsAcceptor::from(config?).accept(stream);
                let stream = tokio::time::timeout(Duration::from_secs(10), accepting).await??;
                let connection =
                    http1::Builder::new().serve_connection(TokioIo::new(stream), service);
                anyhow::Ok(connection.await?)
            });
            while calls.try_join_next().is_some() {}
        }
    });
    Ok((sender, task))
}
