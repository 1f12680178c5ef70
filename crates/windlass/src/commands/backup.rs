//! `backup`: creates a Backup, which the hub then takes.

use std::process::ExitCode;

use anyhow::Result;
use jiff::Timestamp;
use windlass_api::objects::{Backup, BackupSpec, Destination};
use windlass_api::{Kind, Location, Meta, Name, Recipient};
use windlass_client::kubernetes::api_error;
use windlass_explain::{Goal, Wanted};

use crate::arguments::{Waiting, name};
use crate::session::Scope;
use crate::ui::{print, refuse};

#[derive(clap::Args)]
pub struct Arguments {
    #[arg(value_parser = name)]
    cluster: Name,
    /// s3://BUCKET/PREFIX, or a folder on the hub's machine [default: as the Cluster's `backup` says, or else the hub's own]
    #[arg(long, value_name = "URL")]
    to: Option<Location>,
    /// The public half of the key, from `windlass keygen` [default: likewise]
    #[arg(long, value_name = "age1…")]
    recipient: Option<Recipient>,
    /// The Secret with the bucket's keys
    #[arg(long, value_name = "SECRET", requires = "to")]
    credentials: Option<Name>,
    #[command(flatten)]
    waiting: Waiting,
}

pub async fn run(scope: Scope, arguments: Arguments) -> Result<ExitCode> {
    let session = scope.open().await?;
    let cluster = arguments.cluster;
    let mut stored = session.get(&scope.subject(Kind::Cluster, &cluster)).await?;
    let usual = serde_json::from_value(stored.data["spec"]["backup"].take());
    let mut destination: Destination = usual.unwrap_or_default();
    destination.recipient = arguments.recipient.or(destination.recipient);
    if arguments.to.is_some() {
        destination.to = arguments.to;
        destination.credentials = arguments.credentials;
    }
    if let Some(flaw) = destination.flaw("") {
        refuse!("--credentials {}; {}", flaw.problem, flaw.fix);
    }
    let prefix = format!("{cluster}-{}-", Timestamp::now().strftime("%Y%m%d-%H%M%S"));
    let spec = BackupSpec {
        cluster,
        destination: Some(destination),
        scheduled: false,
        before: None,
    };
    let mut backup = Backup::new("", spec);
    backup.metadata.name = None;
    backup.metadata.generate_name = Some(prefix);
    let backups = session.api::<Backup>();
    let created = backups.create(&Default::default(), &backup).await;
    let backup = created.map_err(api_error)?;
    print(format!("{} created", backup.subject()));
    let goal = Goal::Ready(vec![Wanted::of(&backup)]);
    let outcome = session.wait_if_asked(goal, arguments.waiting).await?;
    let taken = backups.get(backup.name().as_str()).await;
    if let Some(file) = taken.map_err(api_error)?.file() {
        print(&file.url);
    }
    Ok(outcome)
}
