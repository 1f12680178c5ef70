//! `backup`: creates a Backup, which the hub then takes.

use std::process::ExitCode;

use anyhow::Result;
use windlass_actions::backup;
use windlass_api::objects::{Backup, Destination};
use windlass_api::{Location, Meta, Name, Recipient};
use windlass_client::kubernetes::api_error;
use windlass_explain::{Goal, Wanted};

use crate::arguments::{Waiting, name};
use crate::session::Scope;
use crate::ui::print;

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
    let destination = Destination {
        to: arguments.to,
        recipient: arguments.recipient,
        credentials: arguments.credentials,
    };
    let backup = backup::create(&session, &arguments.cluster, destination, false).await?;
    print(format!("{} created", backup.subject()));
    let goal = Goal::Ready(vec![Wanted::of(&backup)]);
    let outcome = session.wait_if_asked(goal, arguments.waiting).await?;
    let taken = session.api::<Backup>().get(backup.name().as_str()).await;
    if let Some(file) = taken.map_err(api_error)?.file() {
        print(&file.url);
    }
    Ok(outcome)
}
