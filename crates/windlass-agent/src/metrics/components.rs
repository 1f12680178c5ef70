//! The Prometheus metrics of this replica's etcd and controllers, which listen only on its own host.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use axum::Router;
use axum::extract::{Path, State};
use axum::http::StatusCode;
use axum::http::header::CONTENT_TYPE;
use axum::response::IntoResponse;
use axum::routing::get;
use windlass_api::protocol::{Component, Keyring};
use windlass_control_plane::ControlPlane;
use windlass_pki::keys::{self, Bearer};
use windlass_pki::tls;

use super::apis::{COMPONENTS, Failure, resource_list};

type Replica = Arc<(ControlPlane, Keyring)>;

const SERVED: [Component; 3] = [
    Component::Etcd,
    Component::ControllerManager,
    Component::Scheduler,
];

pub(super) fn routes(replica: Replica) -> Router {
    let base = format!("/apis/{}/{}", COMPONENTS.0, COMPONENTS.1);
    let discovery = async || {
        resource_list(
            COMPONENTS,
            &[("components", "ComponentMetrics", false, &["get"])],
        )
    };
    Router::new()
        .route(&base, get(discovery))
        .route(&format!("{base}/components/{{name}}"), get(one))
        .with_state(replica)
}

async fn one(
    State(replica): State<Replica>,
    Path(name): Path<String>,
) -> Result<impl IntoResponse, Failure> {
    let Some(component) = SERVED
        .into_iter()
        .find(|component| component.as_str() == name)
    else {
        let names = SERVED.map(Component::as_str).join(", ");
        return Err(Failure(
            StatusCode::NOT_FOUND,
            format!("the components are {names}"),
        ));
    };
    let text = scrape(&replica.0, &replica.1, component).await;
    let text = text.map_err(|error| {
        Failure(
            StatusCode::SERVICE_UNAVAILABLE,
            format!("{component} does not answer: {error:#}"),
        )
    })?;
    Ok(([(CONTENT_TYPE, "text/plain; version=0.0.4")], text))
}

async fn scrape(plane: &ControlPlane, keys: &Keyring, component: Component) -> Result<String> {
    let address = plane.metrics_address(component);
    // The controllers show the API server's certificate.
    let (authority, host) = match component {
        Component::Etcd => (keys.etcd(), address.ip().to_string()),
        _ => (keys.cluster(), "kubernetes".into()),
    };
    let caller =
        Bearer::member("windlass:metrics", "system:masters").lasting(Duration::from_secs(600));
    let config = tls::client(
        &authority.trusted,
        &keys::issue(&authority.signer, &caller)?,
    )?;
    let builder = reqwest::Client::builder()
        .no_proxy()
        .tls_backend_preconfigured(config);
    let http = builder
        .resolve(&host, address.into())
        .timeout(Duration::from_secs(10))
        .build()?;
    let response = http
        .get(format!("https://{host}:{}/metrics", address.port()))
        .send()
        .await?;
    Ok(response.error_for_status()?.text().await?)
}
