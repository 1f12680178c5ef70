//! Backing a cluster up: creating a Backup, which the hub then takes.

use anyhow::Result;
use jiff::Timestamp;
use kube::api::PostParams;
use windlass_api::objects::{Backup, BackupSpec, Destination};
use windlass_api::{Kind, Name, Subject};
use windlass_client::kubernetes::api_error;

use crate::connection::Connection;
use crate::refuse;

/// What `asked` leaves out is as the Cluster's `backup` says.
pub async fn create(
    connection: &Connection,
    cluster: &Name,
    asked: Destination,
    dry_run: bool,
) -> Result<Backup> {
    let subject = Subject::new(Kind::Cluster, Some(&connection.namespace), cluster);
    let mut stored = connection.get(&subject).await?;
    let usual = serde_json::from_value(stored.data["spec"]["backup"].take());
    let mut destination: Destination = usual.unwrap_or_default();
    destination.recipient = asked.recipient.or(destination.recipient);
    if asked.to.is_some() {
        destination.to = asked.to;
        destination.credentials = asked.credentials;
    }
    if let Some(flaw) = destination.flaw("") {
        refuse!("--credentials {}; {}", flaw.problem, flaw.fix);
    }
    let prefix = format!("{cluster}-{}-", Timestamp::now().strftime("%Y%m%d-%H%M%S"));
    let spec = BackupSpec {
        cluster: cluster.clone(),
        destination: Some(destination),
        scheduled: false,
        before: None,
    };
    let mut backup = Backup::new("", spec);
    backup.metadata.name = None;
    backup.metadata.generate_name = Some(prefix);
    let parameters = PostParams {
        dry_run,
        ..PostParams::default()
    };
    let created = connection.api().create(&parameters, &backup).await;
    Ok(created.map_err(api_error)?)
}
