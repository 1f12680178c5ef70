//! What a user may do. The store decides, and its answers are kept for a few seconds.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use k8s_openapi::api::authorization::v1::{ResourceAttributes, SubjectAccessReview};
use kube::{Api, Client};
use tokio::sync::RwLock;
use windlass_api::{GROUP, Kind, Name, SYSTEM_NAMESPACE, Subject};
use windlass_client::kubernetes::api_error;

use crate::entrance::User;

/// A right that has been taken away shows objects for this long at most. Writes are never allowed by an old answer.
const YES_LASTS: Duration = Duration::from_secs(10);
/// Longer, since a team is refused once for each namespace of every other.
const NO_LASTS: Duration = Duration::from_secs(60);
const PATIENCE: Duration = Duration::from_secs(10);

/// One thing that RBAC can allow.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) struct Right {
    verb: &'static str,
    group: &'static str,
    resource: String,
    part: Option<&'static str>,
    namespace: Option<Name>,
}

impl Right {
    fn new(verb: &'static str, group: &'static str, resource: &str) -> Self {
        Self {
            verb,
            group,
            resource: resource.into(),
            part: None,
            namespace: None,
        }
    }

    /// To do `verb` to the objects of a kind, in one namespace or in all.
    pub fn to(verb: &'static str, kind: Kind, namespace: Option<&Name>) -> Self {
        Self {
            namespace: namespace.cloned(),
            ..Self::new(verb, GROUP, &kind.plural())
        }
    }

    /// The same, for the objects that are where `subject` is.
    pub fn on(verb: &'static str, subject: &Subject) -> Self {
        Self::to(verb, subject.kind, subject.key.namespace.as_ref())
    }

    /// The same, for a subresource.
    pub fn part(self, part: &'static str) -> Self {
        let part = Some(part);
        Self { part, ..self }
    }

    /// To read the logs of the Machines that are where `subject` is.
    pub fn to_read_logs(subject: &Subject) -> Self {
        Self::to("get", Kind::Machine, subject.key.namespace.as_ref()).part("log")
    }

    /// To create the hub's own Secrets, which join tokens are.
    pub fn to_invite() -> Self {
        Self {
            namespace: Some(Name::fixed(SYSTEM_NAMESPACE)),
            ..Self::new("create", "", "secrets")
        }
    }

    /// An administrator's.
    pub fn to_do_anything() -> Self {
        Self::new("*", "*", "*")
    }

    /// Every user has it, until their credentials are revoked.
    pub fn to_be_known() -> Self {
        Self::new("create", "authorization.k8s.io", "selfsubjectaccessreviews")
    }
}

impl std::fmt::Display for Right {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(f, "{} {}", self.verb, self.resource)?;
        if let Some(part) = self.part {
            write!(f, "/{part}")?;
        }
        match &self.namespace {
            Some(namespace) => write!(f, " in {namespace}"),
            None => Ok(()),
        }
    }
}

pub(super) struct Rights {
    store: Client,
    user: User,
    /// Each answer, with the time until which it counts.
    answers: RwLock<HashMap<Right, (bool, Instant)>>,
}

impl Rights {
    pub fn new(store: Client, user: User) -> Self {
        let answers = RwLock::default();
        Self {
            store,
            user,
            answers,
        }
    }

    pub async fn has(&self, right: &Right) -> Result<bool> {
        Ok(self.answer(&Right::to_do_anything()).await? || self.answer(right).await?)
    }

    async fn answer(&self, right: &Right) -> Result<bool> {
        if let Some(&(is_allowed, until)) = self.answers.read().await.get(right)
            && Instant::now() < until
        {
            return Ok(is_allowed);
        }
        let asked = Instant::now();
        let is_allowed = self.ask(right).await.context("the store does not answer")?;
        let until = asked + if is_allowed { YES_LASTS } else { NO_LASTS };
        let mut answers = self.answers.write().await;
        if answers.len() == answers.capacity() {
            answers.retain(|_, (_, until)| asked < *until);
        }
        answers.insert(right.clone(), (is_allowed, until));
        Ok(is_allowed)
    }

    async fn ask(&self, right: &Right) -> Result<bool> {
        let mut review = SubjectAccessReview::default();
        review.spec.user = Some(self.user.name.clone());
        review.spec.groups = Some(self.user.groups.clone());
        review.spec.resource_attributes = Some(ResourceAttributes {
            verb: Some(right.verb.into()),
            group: Some(right.group.into()),
            resource: Some(right.resource.clone()),
            subresource: right.part.map(Into::into),
            namespace: right.namespace.as_ref().map(Name::to_string),
            ..ResourceAttributes::default()
        });
        let (reviews, plainly) = (Api::all(self.store.clone()), Default::default());
        let answer = tokio::time::timeout(PATIENCE, reviews.create(&plainly, &review)).await?;
        Ok(answer
            .map_err(api_error)?
            .status
            .is_some_and(|status| status.allowed))
    }
}
