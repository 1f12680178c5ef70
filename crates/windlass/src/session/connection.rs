//! Connecting to the store and the hub with the kubeconfig in use.

use std::ops::Deref;
use std::path::Path;
use std::time::Duration;

use anyhow::{Result, anyhow, bail};
use futures::future::select_ok;
use kube::config::{Kubeconfig, NamedContext};
use windlass_actions::Connection;
use windlass_api::hubs::Roster;
use windlass_api::objects::{Cluster, Object};
use windlass_api::{Name, Subject};
use windlass_client::kubernetes::{connect, credentials, follow, read_kubeconfig};
use windlass_client::store;
use windlass_linux::files;

use crate::home::Home;
use crate::home::variables::KUBECONFIG;
use crate::ui::refuse;

/// What kubeconfigs call the store. Where there are several hubs, the name of each other one starts so.
pub const CLUSTER_NAME: &str = "windlass-hub";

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
    if !context.cluster.starts_with(CLUSTER_NAME) || namespace == "default" {
        return None;
    }
    namespace.parse().ok()
}

/// The kubeconfig with each of its other contexts chosen that lead to the same store, as the same user.
fn through_other_hubs(text: &str) -> Result<Vec<String>> {
    let mut kubeconfig = Kubeconfig::from_yaml(text)?;
    let current = kubeconfig.current_context.clone();
    let store_and_user = |named: &NamedContext| {
        let context = named
            .context
            .as_ref()
            .filter(|it| it.cluster.starts_with(CLUSTER_NAME))?;
        let cluster = kubeconfig
            .clusters
            .iter()
            .find(|it| it.name == context.cluster)?;
        Some((
            cluster.cluster.clone()?.certificate_authority_data?,
            context.user.clone(),
        ))
    };
    let (own, others): (Vec<_>, Vec<_>) =
        (kubeconfig.contexts.iter()).partition(|it| Some(&it.name) == current.as_ref());
    let own = own.into_iter().find_map(store_and_user);
    let others = others
        .into_iter()
        .filter(|it| own.is_some() && store_and_user(it) == own);
    let names = Vec::from_iter(others.map(|it| it.name.clone()));
    let choose = |name| {
        kubeconfig.current_context = Some(name);
        Ok(serde_json::to_string(&kubeconfig)?)
    };
    names.into_iter().map(choose).collect()
}

/// The addresses of the hubs that share this machine's store, if any do.
fn other_hubs(home: &Home) -> Option<String> {
    let roster: Roster = files::load(&home.hub_folder().roster()).ok()??;
    let others = roster
        .others(home.site().ok()??.id)
        .map(|hub| hub.node.to_string());
    Some(Vec::from_iter(others).join(", ")).filter(|list| !list.is_empty())
}

impl Session {
    pub async fn cluster(&self, subject: &Subject) -> Result<Cluster> {
        match store::read(subject.kind, self.get(subject).await?) {
            Ok(Object::Cluster(cluster)) => Ok(*cluster),
            _ => refuse!("{subject} cannot be read; `windlass why {subject}` says why"),
        }
    }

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
            if let Some(others) = other_hubs(home) {
                bail!(
                    "the store does not answer ({cause}).\n  \
                     If this hub is stopped, run `windlass up`. If it has been taken out, run `windlass hub leave`.\n  \
                     The store needs more than half of all hubs, and the others are at {others}. If they are gone for good, see `If most hubs are lost` in the manual."
                );
            }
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
        let (identity, token) = credentials(&kubeconfig).await?;
        let mut clients = vec![follow(path.into()).await?];
        for other in through_other_hubs(&kubeconfig)? {
            clients.push(connect(&other).await?);
        }
        let open = |client| Box::pin(Connection::open(client, identity.clone(), token.clone()));
        let (mut connection, _) = select_ok(clients.into_iter().map(open)).await?;
        if let Some(namespace) = namespace_of_team() {
            connection.namespace = namespace;
        }
        Ok(Self(connection))
    }
}
