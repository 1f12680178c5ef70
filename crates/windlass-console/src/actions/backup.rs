//! Backing a cluster up now.

use anyhow::Result;
use windlass_actions::backup;
use windlass_api::objects::Destination;
use windlass_api::{Kind, Meta, Subject};

use super::action::{Action, Done, Offer, Plan, windlass};
use super::form::{Form, Values};
use crate::html::{Answer, address};
use crate::visit::{Right, Visitor};

#[derive(Clone)]
pub(crate) struct Backup(pub Subject);

impl Action for Backup {
    fn offer(&self) -> Offer {
        let right = Right::to("create", Kind::Backup, self.0.key.namespace.as_ref());
        Offer::below(&self.0, "backup", "Back up now", right)
    }

    async fn form(&self, _: &Visitor) -> Answer<Form> {
        let mut form = Form::about(&self.0, "Back up");
        form.back = address::below(&self.0, "backups");
        Ok(form)
    }

    async fn plan(&self, visitor: &Visitor, _: &Values) -> Result<Plan> {
        let cluster = self.0.clone();
        let connection = visitor.connection(cluster.key.namespace.as_ref()).await?;
        let tried =
            backup::create(&connection, &cluster.key.name, Destination::default(), true).await?;
        let Destination { to, recipient, .. } = tried.spec.destination.unwrap_or_default();
        let place = to.map_or("the hub's own folder".into(), |to| to.to_string());
        let key = recipient.map_or("the hub's own key", |_| "your key");
        let notes = vec![
            format!(
                "A snapshot of its etcd goes to {place}, encrypted with {key}, and is read back to check it."
            ),
            "Nothing restarts. The data in volumes is not part of it.".into(),
        ];
        let command = format!("{} backup {}", windlass(&cluster), cluster.key.name);
        let deed = async move {
            let created = backup::create(
                &connection,
                &cluster.key.name,
                Destination::default(),
                false,
            )
            .await?;
            let outcome = format!("{} has been created.", created.subject());
            Ok(Done::Leave(address::below(&cluster, "backups"), outcome))
        };
        Ok(Plan {
            notes,
            ..Plan::new("Back up", command, deed)
        })
    }
}
