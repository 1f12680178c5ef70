//! What every action is made of.

use anyhow::Result;
use futures::future::BoxFuture;
use kube::api::DynamicObject;
use windlass_actions::words::namespace_flag;
use windlass_api::{Finding, Name, Subject};

use super::form::{Form, Values};
use crate::html::{Answer, Page, address};
use crate::visit::{Right, Visitor};

pub(crate) trait Action: Clone + Send + Sync + 'static {
    /// The button that leads to it.
    fn offer(&self) -> Offer;

    /// What it asks, with the values that it starts with.
    fn form(&self, visitor: &Visitor) -> impl Future<Output = Answer<Form>> + Send;

    /// Checks what has been entered, and changes nothing. It is called for the review, and again before the deed.
    fn plan(&self, visitor: &Visitor, values: &Values)
    -> impl Future<Output = Result<Plan>> + Send;
}

pub(crate) struct Offer {
    pub label: &'static str,
    pub address: String,
    /// Without it, the button is not shown and the form is refused.
    pub right: Option<Right>,
    pub is_destructive: bool,
}

impl Offer {
    /// One whose form is below an object's page.
    pub(super) fn below(subject: &Subject, part: &str, label: &'static str, right: Right) -> Self {
        Self {
            label,
            address: address::below(subject, part),
            right: Some(right),
            is_destructive: false,
        }
    }

    pub(super) fn destructive(self) -> Self {
        Self {
            is_destructive: true,
            ..self
        }
    }
}

/// What an action would do.
pub(crate) struct Plan {
    /// The label of the button that does it.
    pub verb: String,
    /// The command that does the same.
    pub command: String,
    /// The objects as the store would then hold them, for the hub to forecast from.
    pub changes: Vec<DynamicObject>,
    /// What a forecast does not say.
    pub notes: Vec<String>,
    pub text: Option<Text>,
    /// The checks before an upgrade. Only the review waits for them.
    pub checks: Option<BoxFuture<'static, Result<Vec<Finding>>>>,
    /// The name to be typed, if it turns out to destroy something.
    pub name: Option<Name>,
    /// Whether it does so whatever the forecast says.
    pub destroys: bool,
    pub deed: BoxFuture<'static, Result<Done>>,
}

/// The YAML that an action writes.
pub(crate) enum Text {
    New(String),
    Changed { before: String, after: String },
}

impl Plan {
    pub fn new(
        verb: impl Into<String>,
        command: String,
        deed: impl Future<Output = Result<Done>> + Send + 'static,
    ) -> Self {
        Self {
            verb: verb.into(),
            command,
            changes: Vec::new(),
            notes: Vec::new(),
            text: None,
            checks: None,
            name: None,
            destroys: false,
            deed: Box::pin(deed),
        }
    }
}

/// Where the user goes once it has been done.
pub(crate) enum Done {
    /// To this object's page, which says the rest as it happens.
    Watch(Subject, String),
    /// To this address.
    Leave(String, String),
    /// Nowhere: the answer holds a secret, which is shown once.
    Show(Page),
}

/// `windlass`, with what it needs to reach the namespace of `subject`. Names are safe in a shell as they are.
pub(crate) fn windlass(subject: &Subject) -> String {
    format!("windlass{}", namespace_flag(subject.key.namespace.as_ref()))
}

/// The same for kubectl against the hub's store.
pub(super) fn kubectl(subject: &Subject) -> String {
    format!(
        "windlass kubectl --hub --{}",
        namespace_flag(subject.key.namespace.as_ref())
    )
}

/// An object as the hub's forecast takes it.
pub(super) fn as_stored(object: &impl serde::Serialize) -> Result<DynamicObject> {
    Ok(serde_json::from_value(serde_json::to_value(object)?)?)
}
