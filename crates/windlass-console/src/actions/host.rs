//! Approving, draining, resuming and retiring a host.

use std::collections::BTreeMap;

use anyhow::Result;
use windlass_actions::host::Change;
use windlass_api::{Name, Subject};

use super::action::{Action, Done, Offer, Plan, as_stored};
use super::form::{Control, Field, Form, Values, labels, names};
use crate::html::{Answer, Section};
use crate::visit::{Right, Visitor};

#[derive(Clone)]
pub(crate) enum HostAction {
    Approve(Subject),
    Drain(Subject),
    Resume(Subject),
    Retire(Subject),
}

/// The labels of a new host, and the namespaces that it is kept for.
pub(super) struct Marks {
    pub labels: BTreeMap<String, String>,
    pub namespaces: Vec<Name>,
}

impl Marks {
    pub fn add_fields(form: Form) -> Form {
        let labelled = Field::new("labels", "Labels", Control::Line).read_by(labels);
        let kept =
            Field::new("namespaces", "Only for these namespaces", Control::Line).read_by(names);
        form.with(
            labelled.hint("Clusters choose their hosts by these, such as `role=worker, rack=2`."),
        )
        .with(kept.hint("With none, the clusters of any namespace may use it."))
    }

    pub fn read(values: &Values) -> Result<Self> {
        Ok(Self {
            labels: values.read("labels", labels)?,
            namespaces: values.read("namespaces", names)?,
        })
    }

    /// The same as flags. Labels are safe in a shell as they are.
    pub fn flags(&self) -> String {
        let labels = self
            .labels
            .iter()
            .map(|(key, value)| format!(" --label {key}={value}"));
        let namespaces = self
            .namespaces
            .iter()
            .map(|name| format!(" --for-namespace {name}"));
        labels.chain(namespaces).collect()
    }
}

impl HostAction {
    /// The host, the verb, and what the verb means.
    fn parts(&self) -> (&Subject, &'static str, &'static str) {
        match self {
            Self::Approve(host) => (
                host,
                "Approve",
                "It may then be given work, and with that a cluster's keys.",
            ),
            Self::Drain(host) => (
                host,
                "Drain",
                "Its work moves away, as far as budgets and quorums allow, so that it can be switched off.",
            ),
            Self::Resume(host) => (host, "Resume", "It gets its work back."),
            Self::Retire(host) => (
                host,
                "Retire",
                "All that it runs is replaced. It is then wiped, with its local volumes, and revoked.",
            ),
        }
    }
}

impl Action for HostAction {
    fn offer(&self) -> Offer {
        let (host, verb, _) = self.parts();
        Offer {
            is_destructive: matches!(self, Self::Retire(_)),
            ..Offer::below(host, &verb.to_lowercase(), verb, Right::on("patch", host))
        }
    }

    async fn form(&self, _: &Visitor) -> Answer<Form> {
        let (host, verb, _) = self.parts();
        let form = Form::about(host, verb);
        Ok(match self {
            Self::Approve(_) => Marks::add_fields(form),
            _ => form,
        })
    }

    async fn plan(&self, visitor: &Visitor, values: &Values) -> Result<Plan> {
        let (host, verb, meaning) = self.parts();
        let (host, name) = (host.clone(), host.key.name.clone());
        let mut command = format!("windlass host {} {name}", verb.to_lowercase());
        let (change, done) = match self {
            Self::Approve(_) => {
                let marks = Marks::read(values)?;
                command += &marks.flags();
                let Marks { labels, namespaces } = marks;
                let outcome = format!("{host} has been approved.");
                (
                    Change::Approve { labels, namespaces },
                    Done::Watch(host.clone(), outcome),
                )
            }
            Self::Drain(_) => (
                Change::Drain,
                Done::Watch(host.clone(), format!("{host} is being drained.")),
            ),
            Self::Resume(_) => (
                Change::Resume,
                Done::Watch(host.clone(), format!("{host} is being resumed.")),
            ),
            Self::Retire(_) => (
                Change::Retire,
                Done::Leave(
                    Section::Hosts.address(),
                    format!("{host} is being retired."),
                ),
            ),
        };
        let connection = visitor.connection(None).await?;
        let changed = change.make(&connection, &name, true).await?;
        let deed = async move {
            change.make(&connection, &host.key.name, false).await?;
            Ok(done)
        };
        Ok(Plan {
            changes: vec![as_stored(&changed)?],
            notes: vec![meaning.into()],
            name: Some(name),
            destroys: self.offer().is_destructive,
            ..Plan::new(verb, command, deed)
        })
    }
}
