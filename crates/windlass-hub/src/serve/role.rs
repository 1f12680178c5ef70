//! What this hub does with a caller just now.

use std::convert::Infallible;
use std::net::SocketAddrV4;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use anyhow::Result;
use axum::Router;
use k8s_openapi::api::core::v1::ConfigMap;
use rustls::server::danger::ClientCertVerifier;
use tokio::sync::watch;
use tokio_rustls::TlsAcceptor;
use windlass_api::protocol::{ClusterKeys, HUB_NAME};
use windlass_linux::files;
use windlass_pki::keys::Bearer;
use windlass_pki::tls;

use super::{agents, operators};
use crate::hub::Hub;

#[derive(Clone)]
pub(crate) enum Role {
    /// It is about to be active, and callers wait.
    Starting,
    /// It passes callers on to the active hub, if it knows where that is.
    Standby(Option<SocketAddrV4>),
    Active(Arc<Server>),
}

/// What answers under one of the port's names.
pub(crate) struct Server {
    pub(super) router: Router,
    /// Accepts the certificates that the store does.
    pub(super) operators: Option<Arc<dyn ClientCertVerifier>>,
    pub(super) tls: Mutex<tls::Server>,
    pub(super) bearer: Bearer,
}

impl Server {
    pub(super) fn acceptor(&self) -> Result<TlsAcceptor> {
        let mut tls = self.tls.lock().unwrap_or_else(PoisonError::into_inner);
        Ok(tls.config(&self.bearer)?.into())
    }
}

/// Has the port answer agents and operators, under the CA of the moment.
pub(crate) async fn answer_as(hub: &Arc<Hub>, role: &watch::Sender<Role>) -> Result<Infallible> {
    let authority = client_authority(hub).await?;
    let operators = authority.as_deref().map(tls::signed_by).transpose()?;
    let routes = agents::routes().merge(operators::routes());
    let router = Router::new().nest("/v1", routes).with_state(hub.clone());
    let name = Bearer::server(HUB_NAME);
    let mut changes = hub.keys.subscribe();
    loop {
        let keys = changes.borrow_and_update().clone();
        let tls = tls::Server::new(&keys.signer, tls::any_key());
        role.send_replace(Role::Active(Arc::new(Server {
            router: router.clone(),
            operators: operators.clone(),
            tls: tls.with_bridges(keys.bridges.concat()).into(),
            bearer: name.clone().lasting(hub.settings.certificate_life),
        })));
        changes.changed().await?;
    }
}

/// The authority whose client certificates the store accepts, if it has one.
async fn client_authority(hub: &Hub) -> Result<Option<String>> {
    // What the store publishes also has the CAs that it had before it was restored.
    if let Some(store) = &hub.settings.store {
        let keys: Option<ClusterKeys> = files::load(&store.keys)?;
        return Ok(keys.map(|keys| keys.cluster.certificate));
    }
    let maps = hub.api::<ConfigMap>("kube-system");
    // A new API server publishes this a moment after it is ready.
    for _ in 0..100 {
        if let Some(published) = maps.get_opt("extension-apiserver-authentication").await? {
            return Ok(published.data.unwrap_or_default().remove("client-ca-file"));
        }
        tokio::time::sleep(Duration::from_millis(100)).await;
    }
    Ok(None)
}
