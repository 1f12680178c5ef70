//! Checking where a backup is to go, and handing it to the hub.

use std::io::Seek;

use anyhow::Result;
use windlass_api::objects::Cluster;
use windlass_api::operator::RestoreQuery;
use windlass_api::{ClusterId, Endpoint, Meta, Name, Subject};
use windlass_backup::{Contents, OfCluster, Opened, SNAPSHOT};
use windlass_client::kubernetes::api_error;
use windlass_plan::Objects;

use super::new_cluster;
use super::source::{Fetched, refusal, scratch};
use crate::calls::{call, path, upload};
use crate::connection::Connection;
use crate::refuse;

/// What a restore does to a cluster that exists, beside replacing its control plane.
pub const EFFECT: &str = "A restore backs up the present data, if any replica answers, and stops the pods that the backup lacks.";

/// Where the API of a cluster is to be that a restore creates. By default, it is on the original's Network.
#[derive(Default)]
pub struct Placement {
    /// Another Network.
    pub network: Option<Name>,
    /// A load balancer or DNS name of the user's own.
    pub endpoint: Option<Endpoint>,
}

enum Target {
    Present(ClusterId),
    New(Box<Cluster>),
}

/// A restore that has been checked, and has changed nothing yet.
pub struct Order {
    subject: Subject,
    target: Target,
    backup: Fetched,
}

impl Order {
    /// Fails if that backup cannot become that cluster. `objects` is what the user sees of the store.
    pub async fn prepare(
        connection: &Connection,
        objects: &Objects,
        subject: Subject,
        backup: Fetched,
        Placement { network, endpoint }: Placement,
    ) -> Result<Self> {
        let clusters = connection.api::<Cluster>();
        let present = clusters.get_metadata_opt(subject.key.name.as_str()).await;
        let target = if let Some(present) = present.map_err(api_error)? {
            if network.is_some() || endpoint.is_some() {
                refuse!(
                    "{subject} exists, and keeps its address; --network and --endpoint are for a new cluster"
                );
            }
            Target::Present(present.metadata.uid.unwrap_or_default().parse()?)
        } else {
            let original = &backup.opened.contents.cluster;
            let new = new_cluster::like(original, &subject, network, endpoint);
            let new = new.map_err(|why| refusal(&backup.name, why))?;
            new_cluster::check(connection, objects, &new, &backup.name).await?;
            Target::New(Box::new(new))
        };
        Ok(Self {
            subject,
            target,
            backup,
        })
    }

    /// The Cluster whose control plane it replaces, unless it creates one.
    pub fn replaces(&self) -> Option<ClusterId> {
        match self.target {
            Target::Present(id) => Some(id),
            Target::New(_) => None,
        }
    }

    /// The backup, in words.
    pub fn source(&self) -> String {
        let OfCluster { cluster, taken, .. } = &*self.backup.opened.contents;
        let (name, cluster) = (&self.backup.name, cluster.subject());
        format!("{name}, taken from {cluster} at {taken:.0}")
    }

    /// Has the hub try the snapshot. It returns the name of the Restore that the hub has then created.
    pub async fn place(self, connection: &Connection, abandon: bool) -> Result<Name> {
        let is_new = self.replaces().is_none();
        let uid = match self.target {
            Target::Present(id) => id,
            Target::New(new) => {
                let created = connection.api().create(&Default::default(), &*new).await;
                created.map_err(api_error)?.id()
            }
        };
        let query = RestoreQuery { uid, abandon };
        let ordered = send(connection, &self.subject, query, self.backup.opened).await;
        if ordered.is_err() && is_new {
            new_cluster::withdraw(connection, &self.subject.key.name, uid).await?;
        }
        ordered
    }
}

/// Sends the hub the decrypted backup.
async fn send(
    connection: &Connection,
    cluster: &Subject,
    query: RestoreQuery,
    Opened { contents, folder }: Opened<Box<OfCluster>>,
) -> Result<Name> {
    let pack = move || {
        let mut plain = tempfile::tempfile_in(scratch())?;
        let contents = Contents::<()>::Cluster(contents);
        let snapshot = folder.path().join(SNAPSHOT);
        windlass_backup::seal(&plain, None, &contents, &snapshot, &[])?;
        plain.rewind()?;
        anyhow::Ok(plain)
    };
    let plain = tokio::task::spawn_blocking(pack).await??;
    let request = connection.hub()?.post(&path(cluster, "restore"));
    call(request.query(&query).body(upload(plain))).await
}
