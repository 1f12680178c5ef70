//! The user behind a request. Pages and actions reach objects, the store and the hub only through this.

use std::collections::BTreeSet;
use std::sync::{Arc, PoisonError};
use std::time::Duration;

use anyhow::Result;
use axum::extract::FromRequestParts;
use axum::http::request::Parts;
use axum::http::{HeaderMap, HeaderValue, Request};
use futures::{StreamExt, TryStreamExt, stream};
use jiff::Timestamp;
use kube::Client;
use windlass_actions::Connection;
use windlass_api::objects::{Cluster, Object};
use windlass_api::{Code, Kind, Name, Subject};
use windlass_explain::why::Explanation;
use windlass_plan::Objects;

use super::console::{Console, SessionState};
use super::rights::Right;
use super::view::{Sight, View};
use crate::entrance::User;
use crate::entrance::sessions::Session;
use crate::html::Failure;

#[derive(Clone)]
pub(crate) struct Visitor {
    pub console: Arc<Console>,
    pub session: Session,
    /// The objects that the store lets this user list.
    pub view: Arc<View>,
    sight: Sight,
    state: Arc<SessionState>,
}

impl<S: Sync> FromRequestParts<S> for Visitor {
    type Rejection = Failure;

    async fn from_request_parts(request: &mut Parts, _: &S) -> Result<Self, Failure> {
        let visitor = request.extensions.get().cloned();
        visitor.ok_or_else(|| Failure::forbidden("You have not signed in."))
    }
}

impl Visitor {
    /// Nothing, if the store no longer knows the user.
    pub async fn admit(console: Arc<Console>, session: Session) -> Result<Option<Self>> {
        let mut visitor = Self {
            state: console.state_of(&session),
            console,
            session,
            view: Arc::default(),
            sight: Sight::default(),
        };
        if !visitor.may(&Right::to_be_known()).await? {
            return Ok(None);
        }
        visitor.sight = visitor.find_sight().await?;
        visitor.view = visitor.console.views.get(&visitor.sight);
        Ok(Some(visitor))
    }

    async fn find_sight(&self) -> Result<Sight> {
        let mut sight = Sight::default();
        for kind in Kind::ALL {
            if !self.may(&Right::to("list", kind, None)).await? {
                sight.0.insert(kind, BTreeSet::new());
            }
        }
        if sight.0.is_empty() {
            return Ok(sight);
        }
        // Whoever may see anything of a namespace may see its clusters, so the others cost one question each.
        let all = self
            .console
            .views
            .get(&Sight::default())
            .namespaces()
            .clone();
        let own = self.namespaces_among(all, "list", Kind::Cluster).await?;
        for (&kind, namespaces) in sight.0.iter_mut().filter(|(kind, _)| kind.is_namespaced()) {
            *namespaces = self.namespaces_among(own.clone(), "list", kind).await?;
        }
        Ok(sight)
    }

    async fn namespaces_among(
        &self,
        all: BTreeSet<Name>,
        verb: &'static str,
        kind: Kind,
    ) -> Result<BTreeSet<Name>> {
        if self.may(&Right::to(verb, kind, None)).await? {
            return Ok(all);
        }
        let ask = |namespace: Name| async move {
            let is_allowed = self.may(&Right::to(verb, kind, Some(&namespace))).await?;
            anyhow::Ok(is_allowed.then_some(namespace))
        };
        let answers: Vec<_> = stream::iter(all)
            .map(ask)
            .buffer_unordered(8)
            .try_collect()
            .await?;
        Ok(answers.into_iter().flatten().collect())
    }

    /// The namespaces in which this user may do `verb` to clusters.
    pub async fn namespaces_for(&self, verb: &'static str) -> Result<BTreeSet<Name>> {
        let mut all = self.console.namespaces().await;
        all.extend(self.view.namespaces().iter().cloned());
        self.namespaces_among(all, verb, Kind::Cluster).await
    }

    /// For choosing what to show. The store and the hub judge each write themselves.
    pub async fn may(&self, right: &Right) -> Result<bool> {
        self.state.rights.has(right).await
    }

    pub async fn require(&self, right: &Right) -> Result<(), Failure> {
        if self.may(right).await? {
            return Ok(());
        }
        let user = &self.session.user.name;
        Err(Failure::forbidden(format!(
            "{user} may not {right}. The hub's administrator can give you a role that may."
        )))
    }

    pub fn objects(&self) -> &Objects {
        &self.view.snapshot.objects
    }

    /// Whether this user may list that kind in every namespace.
    pub fn sees_all(&self, kind: Kind) -> bool {
        self.sight.covers(kind, None)
    }

    /// Fails unless the object exists and this user may see it. The failure tells nothing of one that they may not.
    pub async fn look_up(&self, subject: &Subject) -> Result<(), Failure> {
        if self.view.snapshot.contains(subject) {
            return Ok(());
        }
        self.require(&Right::on("list", subject)).await?;
        Err(Failure::missing(subject))
    }

    /// The same, for an object that must also be readable.
    pub async fn object(&self, subject: &Subject) -> Result<Object, Failure> {
        self.look_up(subject).await?;
        let unreadable = || {
            Failure::conflict(format!(
                "{subject} cannot be read. Its page says what to do."
            ))
        };
        self.objects().get(subject).ok_or_else(unreadable)
    }

    pub async fn cluster(&self, subject: &Subject) -> Result<Cluster, Failure> {
        match self.object(subject).await? {
            Object::Cluster(cluster) => Ok(*cluster),
            _ => Err(Failure::no_such_page()),
        }
    }

    /// What `windlass why` would say.
    pub fn explain(&self, subject: &Subject) -> Explanation {
        let doubt = self.console.backend.is_paused().then_some(Code::HubPaused);
        Explanation::of(&self.view.snapshot, subject, doubt, Timestamp::now())
    }

    /// Waits a moment for what this user has just created to reach the hub, so that its page is there.
    pub async fn until_present(&self, subject: &Subject) {
        let mut renewals = self.console.views.renewals();
        let is_there = |_: &()| {
            self.console
                .views
                .get(&Sight::default())
                .snapshot
                .contains(subject)
        };
        let _ = tokio::time::timeout(Duration::from_secs(3), renewals.wait_for(is_there)).await;
    }

    /// The store and the hub, as this user.
    pub async fn connection(&self, namespace: Option<&Name>) -> Result<Connection> {
        let open = async || {
            let client = impersonating(self.console.backend.store(), &self.session.user)?;
            let pass = Some(self.session.pass.to_string());
            let opened = Connection::open(client, None, pass).await;
            let mut connection = opened.map_err(with_advice)?;
            connection.shortcut = Some(self.console.backend.local_address());
            anyhow::Ok(connection)
        };
        let mut connection = self.state.connection.get_or_try_init(open).await?.clone();
        if let Some(namespace) = namespace {
            connection.namespace = namespace.clone();
        }
        Ok(connection)
    }

    /// Sets what the next page says has been done, and returns what was set before.
    pub fn replace_outcome(&self, outcome: Option<String>) -> Option<String> {
        let mut held = self
            .state
            .outcome
            .lock()
            .unwrap_or_else(PoisonError::into_inner);
        std::mem::replace(&mut held, outcome)
    }
}

/// RBAC, admission policies, quotas and audit logs then all see the user, and not the hub.
fn impersonating(store: Client, user: &User) -> Result<Client> {
    let mut headers = HeaderMap::new();
    headers.insert(
        "impersonate-user",
        HeaderValue::from_bytes(user.name.as_bytes())?,
    );
    for group in &user.groups {
        headers.append(
            "impersonate-group",
            HeaderValue::from_bytes(group.as_bytes())?,
        );
    }
    let service = tower::service_fn(move |mut request: Request<kube::client::Body>| {
        request.headers_mut().extend(headers.clone());
        let store = store.clone();
        async move { store.send(request).await }
    });
    Ok(Client::new(service, "default"))
}

fn with_advice(error: anyhow::Error) -> anyhow::Error {
    if !error.to_string().contains("cannot impersonate") {
        return error;
    }
    error.context("the hub may not act for you in its store, until its administrator binds the ClusterRole `windlass-console` from `windlass hub rbac`")
}
