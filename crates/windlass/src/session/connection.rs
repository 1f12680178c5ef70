//! Connecting to the store and the hub with the kubeconfig in use.

use std::ops::Deref;
use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Result, anyhow, bail};
use futures::future::select_ok;
use kube::config::{Kubeconfig, NamedContext};
use tokio::time::timeout;
use windlass_actions::Connection;
use windlass_api::hubs::Roster;
use windlass_api::objects::{Cluster, Object};
use windlass_api::{Name, Subject};
use windlass_client::kubernetes::{connect, credentials, follow, read_kubeconfig};
use windlass_client::store;
use windlass_linux::files;

use crate::home::variables::KUBECONFIG;
use crate::home::{Home, Runner};
use crate::ui::{note, refuse};

/// What kubeconfigs call the store. Where there are several hubs, the name of each other one starts so.
pub const CLUSTER_NAME: &str = "windlass-hub";

/// How long a store gets to answer.
const PATIENCE: Duration = Duration::from_secs(15);
/// The same for one that is known to run, and needs no other machine.
const LONG_PATIENCE: Duration = Duration::from_secs(120);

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

/// What to do about a store that could not be reached with the kubeconfig at `path`.
fn explain(home: &Home, path: &Path, error: &anyhow::Error) -> anyhow::Error {
    let cause = error.root_cause();
    if path == home.hub_kubeconfig() {
        return match other_hubs(home) {
            Some(others) => anyhow!(
                "the store does not answer ({cause}).\n  \
                 If this hub is stopped, run `windlass up`. If it has been taken out, run `windlass hub leave`.\n  \
                 The store needs more than half of all hubs, and the others are at {others}. If they are gone for good, see `If most hubs are lost` in the manual."
            ),
            None => anyhow!("the hub is not running ({cause}); run `windlass up`"),
        };
    }
    let file = path.display();
    let refusal = error.downcast_ref::<windlass_client::Error>();
    if refusal.and_then(windlass_client::Error::status) == Some(401) {
        return anyhow!(
            "the credentials in {file} have expired, or are another hub's; ask for new ones from `windlass kubeconfig --hub`"
        );
    }
    anyhow!("cannot reach a hub with {file}, which {KUBECONFIG} names ({cause})")
}

impl Session {
    pub async fn cluster(&self, subject: &Subject) -> Result<Cluster> {
        match store::read(subject.kind, self.get(subject).await?) {
            Ok(Object::Cluster(cluster)) => Ok(*cluster),
            _ => refuse!("{subject} cannot be read; `windlass why {subject}` says why"),
        }
    }

    /// For a command that can do without a hub. One that runs here, or that the user has named, must answer.
    pub async fn open_if_running(home: &Home) -> Result<Option<Self>> {
        let is_expected = std::env::var_os(KUBECONFIG).is_some()
            || home.site()?.is_some_and(|site| site.runner == Runner::User)
            || home.keeper_is_running();
        let opened = Self::open(home).await;
        if is_expected {
            return opened.map(Some);
        }
        Ok(opened.ok())
    }

    pub async fn open(home: &Home) -> Result<Self> {
        let path = home.store_kubeconfig()?;
        let is_lone = path == home.hub_kubeconfig() && other_hubs(home).is_none();
        if !is_lone || !home.keeper_is_running() {
            return Self::open_quickly(home).await;
        }
        let Ok(opened) = timeout(LONG_PATIENCE, Self::connect_patiently(&path)).await else {
            bail!(
                "the hub's store has not answered in {} s; `windlass up` says whether a part of it is failing.\n  \
                 If none is, this machine may be short of CPU or memory, or its disk may be stalled.",
                LONG_PATIENCE.as_secs()
            );
        };
        opened.map_err(|error| explain(home, &path, &error))
    }

    /// For a caller that goes on without an answer.
    pub async fn open_quickly(home: &Home) -> Result<Self> {
        let path = home.store_kubeconfig()?;
        let answer = timeout(PATIENCE, Self::connect(&path)).await;
        let opened = answer.unwrap_or_else(|_| Err(anyhow!("no answer")));
        opened.map_err(|error| explain(home, &path, &error))
    }

    /// Tries until it works or fails quickly. A failure that has taken long is some timeout on the way.
    async fn connect_patiently(path: &Path) -> Result<Self> {
        const SLOW: Duration = Duration::from_secs(10);
        let attempts = async {
            loop {
                let began = Instant::now();
                match Self::connect(path).await {
                    Err(_) if began.elapsed() > SLOW => {}
                    opened => return opened,
                }
            }
        };
        let mut attempts = std::pin::pin!(attempts);
        if let Ok(opened) = timeout(SLOW, &mut attempts).await {
            return opened;
        }
        note("The hub's store is slow to answer. Still waiting.");
        attempts.await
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
