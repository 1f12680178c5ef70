//! Upgrading a cluster, after its checks.

use anyhow::{Context, Result};
use windlass_actions::upgrade;
use windlass_api::objects::{Check, Cluster};
use windlass_api::operator::PreflightQuery;
use windlass_api::{Meta, Name, Subject};
use windlass_explain::releases::{Way, offered, release_of, ways};

use super::action::{Action, Done, Offer, Plan, as_stored, windlass};
use super::form::{Control, Field, Form, Values};
use crate::html::{Answer, Failure};
use crate::visit::{Right, Visitor};

#[derive(Clone)]
pub(crate) struct Upgrade(pub Subject);

/// The newest first.
fn ways_of(visitor: &Visitor, cluster: &Cluster) -> Vec<Way> {
    let objects = visitor.objects();
    ways(objects, &offered(objects), cluster)
        .into_iter()
        .rev()
        .collect()
}

impl Action for Upgrade {
    fn offer(&self) -> Offer {
        Offer::below(&self.0, "upgrade", "Upgrade", Right::on("patch", &self.0))
    }

    async fn form(&self, visitor: &Visitor) -> Answer<Form> {
        let cluster = visitor.cluster(&self.0).await?;
        let ways = ways_of(visitor, &cluster);
        let (subject, release) = (cluster.subject(), release_of(&cluster));
        if ways.is_empty() {
            let why = format!(
                "{subject} runs {release}, and the hub has no release that it can go to. `windlass release add` adds one."
            );
            return Err(Failure::conflict(why));
        }
        let to = Field::choice(
            "to",
            "Release",
            ways.iter().map(|way| (&way.to, &way.description)),
        );
        let intro =
            format!("It runs {release}. The next page runs the checks, and changes nothing.");
        let mut form = Form::about(&self.0, "Upgrade").intro(intro).with(to);
        for code in Check::ALL.map(Check::code) {
            let waiver = Field::new(code, format!("Waive {code}"), Control::Tick);
            form = form.with(
                waiver
                    .hint(format!("Go ahead even if {}.", code.meaning()))
                    .rare(),
            );
        }
        Ok(form)
    }

    async fn plan(&self, visitor: &Visitor, values: &Values) -> Result<Plan> {
        let subject = self.0.clone();
        let cluster = visitor.objects().clusters.get(&subject.key).cloned();
        let cluster = cluster.context("it is gone")?;
        let to: Name = values.parse("to")?;
        let is_waived = |check: &Check| values.is_ticked(&check.code().to_string());
        let waive = Vec::from_iter(Check::ALL.into_iter().filter(is_waived));
        let mut command = format!(
            "{} upgrade {} --to {to}",
            windlass(&subject),
            subject.key.name
        );
        command.extend(
            waive
                .iter()
                .map(|check| format!(" --waive {}", check.code())),
        );
        let mut notes = Vec::new();
        if ways_of(visitor, &cluster)
            .iter()
            .any(|way| way.to == to && !way.can_return)
        {
            notes.push(format!(
                "Once an API server has served on {to}, the cluster cannot go back."
            ));
        }

        let connection = visitor.connection(subject.key.namespace.as_ref()).await?;
        let query = PreflightQuery { to, waive };
        let changed = upgrade::set_release(&connection, &cluster, &query, true).await?;
        let checks = {
            let (connection, subject, query) = (connection.clone(), subject.clone(), query.clone());
            async move { upgrade::preflight(&connection, &subject, &query).await }
        };
        let deed = async move {
            upgrade::set_release(&connection, &cluster, &query, false).await?;
            let outcome = format!("{subject} goes to {} once its checks pass.", query.to);
            Ok(Done::Watch(subject, outcome))
        };
        Ok(Plan {
            changes: vec![as_stored(&changed)?],
            checks: Some(Box::pin(checks)),
            name: Some(self.0.key.name.clone()),
            notes,
            ..Plan::new("Upgrade", command, deed)
        })
    }
}
