//! Connecting to the store and the hub with the kubeconfig in use.

use std::ops::Deref;
use std::path::Path;
use std::time::Duration;

use anyhow::{Result, anyhow, bail};
use kube::config::Kubeconfig;
use windlass_actions::Connection;
use windlass_api::Name;
use windlass_client::kubernetes::{credentials, follow, read_kubeconfig};

use crate::home::Home;
use crate::home::variables::KUBECONFIG;

/// A connection, with what only a command does: waiting on a terminal, and keeping kubeconfigs.
pub struct Session(pub(super) Connection);

impl Deref for Session {
    type Target = Connection;

    fn deref(&self) -> &Connection {
        &self.0
    }
}

pub(super) fn namespace_of_team() -> Option<Name> {
    let kubeconfig = Kubeconfig::read_from(std::env::var_os(KUBECONFIG)?).ok()?;
    let current = kubeconfig.current_context?;
    let mut contexts = kubeconfig.contexts.into_iter();
    let context = contexts.find(|context| context.name == current)?.context?;
    let namespace = context.namespace?;
    if context.cluster != "windlass-hub" || namespace == "default" {
        return None;
    }
    namespace.parse().ok()
}

impl Session {
    pub async fn open(home: &Home) -> Result<Self> {
        let path = home.store_kubeconfig()?;
        let error = match tokio::time::timeout(Duration::from_secs(15), Self::connect(&path)).await
        {
            Ok(Ok(session)) => return Ok(session),
            Ok(Err(error)) => error,
            Err(_) => anyhow!("no answer"),
        };
        let cause = error.root_cause();
        if path == home.hub_kubeconfig() {
            bail!("the hub is not running ({cause}); run `windlass up`");
        }
        let file = path.display();
        let refusal = error.downcast_ref::<windlass_client::Error>();
        if refusal.and_then(windlass_client::Error::status) == Some(401) {
            bail!(
                "the credentials in {file} have expired, or are another hub's; ask for new ones from `windlass kubeconfig --hub`"
            );
        }
        bail!("cannot reach a hub with {file}, which {KUBECONFIG} names ({cause})")
    }

    async fn connect(path: &Path) -> Result<Self> {
        let kubeconfig = read_kubeconfig(path)?;
        let client = follow(path.into()).await?;
        let (identity, token) = credentials(&kubeconfig).await?;
        let mut connection = Connection::open(client, identity, token).await?;
        if let Some(namespace) = namespace_of_team() {
            connection.namespace = namespace;
        }
        Ok(Self(connection))
    }
}
