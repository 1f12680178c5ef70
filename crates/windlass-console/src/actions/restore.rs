//! Restoring a Backup, into its own cluster or a new one.

use anyhow::{Context, Result, ensure};
use tokio::sync::Semaphore;
use windlass_actions::restore::{self, EFFECT, Order, Placement};
use windlass_api::objects::{Object, Part};
use windlass_api::{Endpoint, Kind, Meta, Name, Subject};

use super::action::{Action, Done, Offer, Plan, windlass};
use super::form::{Control, Field, Form, Mistake, Values};
use crate::disk;
use crate::html::{Answer, Failure};
use crate::visit::{Right, Visitor};

/// Each restore unpacks its backup on the hub's machine.
static TURN: Semaphore = Semaphore::const_new(1);
/// How many copies of the snapshot are then on disk at once, at most.
const COPIES: u64 = 4;
/// The size of a snapshot whose cluster is gone, unless that had another limit.
const USUAL_ETCD: u64 = 2 << 30;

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

        let objects = visitor.objects();
        let backup = objects.backups.get(&self.0.key).context("it is gone")?;
        let taken = backup.file().context("it has no file yet")?.taken;
        let source = format!(
            "{}, taken from {} at {taken:.0}",
            self.0,
            backup.cluster_subject()
        );
        let replaced = objects.clusters.get(&cluster.key).map(Meta::id);
        let notes = match replaced {
            Some(_) if placement.network.is_some() || placement.endpoint.is_some() => {
                let why = format!(
                    "{cluster} exists, and keeps its address. A Network or an endpoint is for a copy."
                );
                return Err(Mistake::at("cluster", why));
            }
            Some(_) => vec![
                format!("The control plane of {cluster} is replaced with one from {source}."),
                EFFECT.into(),
            ],
            None => vec![format!(
                "{cluster} is created, with keys of its own and no workers, from {source}."
            )],
        };
        let original = objects.clusters.get(&backup.cluster_subject().key);
        let etcd = original.and_then(|original| original.status.as_ref()?.etcd);
        let size = etcd.map_or(USUAL_ETCD, |etcd| etcd.size.0);

        let (connection, view, backup) = (
            visitor.connection(namespace).await?,
            visitor.view.clone(),
            self.0.key.name.clone(),
        );
        let deed = async move {
            let _turn = TURN.acquire().await?;
            disk::require_room(&restore::scratch(), size.saturating_mul(COPIES))?;
            let objects = &view.snapshot.objects;
            let backup =
                restore::from_hub(&connection, objects, &cluster, Some(backup), None).await?;
            let order =
                Order::prepare(&connection, objects, cluster.clone(), backup, placement).await?;
            ensure!(
                order.replaces() == replaced,
                "{cluster} has been made or deleted meanwhile. Nothing was changed."
            );
            order.place(&connection, abandon).await?;
            let outcome = format!("{cluster} is being restored from {source}.");
            Ok(Done::Watch(cluster, outcome))
        };
        Ok(Plan {
            notes,
            destroys: replaced.is_some(),
            name: Some(name),
            ..Plan::new("Restore", command, deed)
        })
    }
}
