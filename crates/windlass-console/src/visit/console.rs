//! What all requests share.

use std::collections::{BTreeSet, HashMap};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use anyhow::Result;
use jiff::Timestamp;
use k8s_openapi::api::core::v1::Namespace;
use kube::{Api, ResourceExt};
use tokio::sync::OnceCell;
use windlass_actions::Connection;
use windlass_api::protocol::Secret;
use windlass_api::{Name, SYSTEM_NAMESPACE, Uid};

use super::rights::Rights;
use super::view::Views;
use crate::backend::Backend;
use crate::entrance::Entrance;
use crate::entrance::sessions::Session;

const NAMESPACES_LAST: Duration = Duration::from_secs(5);

pub(crate) struct Console {
    pub entrance: Arc<Entrance>,
    pub backend: Arc<dyn Backend>,
    pub views: Views,
    /// Seals what a browser keeps while it is at the identity provider.
    pub sealing_key: Secret,
    by_session: Mutex<HashMap<Uid, Arc<SessionState>>>,
    namespaces: tokio::sync::Mutex<Option<(Instant, BTreeSet<Name>)>>,
}

/// What is kept of a session from one request to the next, and can be made again.
pub(super) struct SessionState {
    pub rights: Rights,
    pub connection: OnceCell<Connection>,
    /// What the next page says has been done.
    pub outcome: Mutex<Option<String>>,
}

impl Console {
    pub fn new(entrance: Arc<Entrance>, backend: Arc<dyn Backend>) -> Result<Self> {
        Ok(Self {
            views: Views::new(backend.clone()),
            sealing_key: Secret(hex::encode(windlass_pki::keys::random::<32>()?)),
            by_session: Mutex::default(),
            namespaces: Default::default(),
            entrance,
            backend,
        })
    }

    pub(super) fn state_of(&self, session: &Session) -> Arc<SessionState> {
        let mut all = self
            .by_session
            .lock()
            .unwrap_or_else(PoisonError::into_inner);
        if let Some(state) = all.get(&session.id) {
            return state.clone();
        }
        let open = self.entrance.sessions.all(Timestamp::now());
        all.retain(|id, _| open.iter().any(|session| session.id == *id));
        let state = Arc::new(SessionState {
            rights: Rights::new(self.backend.store(), session.user.clone()),
            connection: OnceCell::new(),
            outcome: Mutex::default(),
        });
        all.insert(session.id, state.clone());
        state
    }

    /// The namespaces that are for teams. In a store that is not its own the hub may list none, and knows only `default`.
    pub(super) async fn namespaces(&self) -> BTreeSet<Name> {
        let mut held = self.namespaces.lock().await;
        if let Some((listed, names)) = &*held
            && listed.elapsed() < NAMESPACES_LAST
        {
            return names.clone();
        }
        let (api, all) = (
            Api::<Namespace>::all(self.backend.store()),
            Default::default(),
        );
        let listed = tokio::time::timeout(NAMESPACES_LAST, api.list_metadata(&all)).await;
        let listed = listed
            .into_iter()
            .flatten()
            .flatten()
            .map(|namespace| namespace.name_any());
        let of_teams = listed.filter(|name| !name.starts_with("kube-") && name != SYSTEM_NAMESPACE);
        let mut names = BTreeSet::from_iter(of_teams.filter_map(|name| name.parse().ok()));
        names.insert(Name::fixed("default"));
        held.insert((Instant::now(), names)).1.clone()
    }
}
