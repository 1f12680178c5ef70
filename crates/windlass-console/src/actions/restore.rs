//! Restoring a Backup, into its own cluster or a new one.

use anyhow::Result;
use windlass_actions::restore::{self, EFFECT, Order, Placement};
use windlass_api::objects::{Object, Part};
use windlass_api::{Endpoint, Kind, Name, Subject};

use super::action::{Action, Done, Offer, Plan, windlass};
use super::form::{Control, Field, Form, Values};
use crate::html::{Answer, Failure};
use crate::visit::{Right, Visitor};

#[derive(Clone)]
pub(crate) struct Restore(pub Subject);

impl Restore {
    fn command(&self, cluster: &Name) -> String {
        format!(
            "{} restore {cluster} --backup {}",
            windlass(&self.0),
            self.0.key.name
        )
    }
}

impl Action for Restore {
    fn offer(&self) -> Offer {
        let right = Right::to("create", Kind::Cluster, self.0.key.namespace.as_ref());
        Offer::below(&self.0, "restore", "Restore", right.part("restore"))
    }

    async fn form(&self, visitor: &Visitor) -> Answer<Form> {
        let Object::Backup(backup) = visitor.object(&self.0).await? else {
            return Err(Failure::no_such_page());
        };
        let cluster = backup.cluster_name();
        if backup
            .destination()
            .is_some_and(|destination| destination.recipient.is_some())
        {
            let command = self.command(cluster);
            return Err(Failure::conflict(format!(
                "{} is under a key of yours, which the hub is never to see. Run `{command} --key FILE`.",
                self.0
            )));
        }
        let into = Field::new("cluster", "Cluster", Control::Line)
            .starting_with(cluster)
            .hint("A name that no cluster has makes a copy, and leaves the original alone.");
        let network = Field::new("network", "Network of a copy's API address", Control::Line)
            .hint("By default, the original's.");
        let endpoint = Field::new("endpoint", "Endpoint of a copy", Control::Line)
            .hint("A load balancer or DNS name of your own, in place of a Network.");
        let abandon = Field::new(
            "abandon",
            "Abandon old replicas that do not answer",
            Control::Tick,
        )
        .hint("It then also goes on if the backup of their data fails.");
        Ok(Form::about(&self.0, "Restore")
            .with(into.required().read_by(str::parse::<Name>))
            .with(network.read_by(str::parse::<Name>).rare())
            .with(endpoint.read_by(str::parse::<Endpoint>).rare())
            .with(abandon.rare()))
    }

    async fn plan(&self, visitor: &Visitor, values: &Values) -> Result<Plan> {
        let namespace = self.0.key.namespace.as_ref();
        let name: Name = values.parse("cluster")?;
        let cluster = Subject::new(Kind::Cluster, namespace, &name);
        let placement = Placement {
            network: values.optional("network")?,
            endpoint: values.optional("endpoint")?,
        };
        let abandon = values.is_ticked("abandon");
        let mut command = self.command(&name);
        command.extend(
            placement
                .network
                .iter()
                .map(|network| format!(" --network {network}")),
        );
        command.extend(
            placement
                .endpoint
                .iter()
                .map(|endpoint| format!(" --endpoint {endpoint}")),
        );
        command.extend(abandon.then_some(" --abandon"));

        let (connection, objects) = (visitor.connection(namespace).await?, visitor.objects());
        let backup = restore::from_hub(
            &connection,
            objects,
            &cluster,
            Some(self.0.key.name.clone()),
            None,
        )
        .await?;
        let order =
            Order::prepare(&connection, objects, cluster.clone(), backup, placement).await?;
        let (source, destroys) = (order.source(), order.replaces().is_some());
        let notes = if destroys {
            vec![
                format!("The control plane of {cluster} is replaced with one from {source}."),
                EFFECT.into(),
            ]
        } else {
            vec![format!(
                "{cluster} is created, with keys of its own and no workers, from {source}."
            )]
        };
        let deed = async move {
            order.place(&connection, abandon).await?;
            let outcome = format!("{cluster} is being restored from {source}.");
            Ok(Done::Watch(cluster, outcome))
        };
        Ok(Plan {
            notes,
            destroys,
            name: Some(name),
            ..Plan::new("Restore", command, deed)
        })
    }
}
