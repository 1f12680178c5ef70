//! `restore`. The secret half of a user's key never leaves this command.

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;
use windlass_actions::restore::{self, EFFECT, Fetched, Order, Placement};
use windlass_api::{Kind, Location, Name};
use windlass_backup::Key;
use windlass_explain::{Goal, Wanted};

use crate::arguments::{Waiting, location, name};
use crate::backups::{read_key, scratch, storage};
use crate::session::Scope;
use crate::ui::{Spinner, agree, print, refuse};

#[derive(clap::Args)]
pub struct Arguments {
    /// The cluster; one that does not exist is created
    #[arg(value_parser = name)]
    cluster: Name,
    /// The Backup [default: the cluster's newest]
    #[arg(long, value_name = "NAME", value_parser = name)]
    backup: Option<Name>,
    /// A backup's file or s3:// URL instead, which this command reads itself
    #[arg(long, value_name = "URL", value_parser = location, conflicts_with = "backup")]
    from: Option<Location>,
    /// The file from `windlass keygen`, for a backup that is not under the hub's own key
    #[arg(long, value_name = "FILE")]
    key: Option<PathBuf>,
    /// For a new cluster: the Network that its API address comes from [default: the original's]
    #[arg(long, value_name = "NAME", value_parser = name)]
    network: Option<Name>,
    /// For a new cluster: a load balancer or DNS name of your own instead
    #[arg(long, value_name = "HOST[:PORT]", conflicts_with = "network")]
    endpoint: Option<windlass_api::Endpoint>,
    /// Do not wait for the hosts of old replicas that do not answer, nor for a backup of their data that fails
    #[arg(long)]
    abandon: bool,
    /// Do not ask first
    #[arg(short, long)]
    yes: bool,
    #[command(flatten)]
    waiting: Waiting,
}

pub async fn run(scope: Scope, arguments: Arguments) -> Result<ExitCode> {
    let key = arguments.key.as_deref().map(read_key).transpose()?;
    let subject = scope.subject(Kind::Cluster, &arguments.cluster);
    let session = scope.open().await?;
    session.require(Kind::Restore).await?;
    let spinner = Spinner::start("fetching and checking the backup");
    let objects = session.snapshot().await?.objects;
    let backup = match &arguments.from {
        Some(url) => from_url(url, key).await?,
        None => restore::from_hub(&session, &objects, &subject, arguments.backup, key).await?,
    };
    spinner.finish();

    let placement = Placement {
        network: arguments.network,
        endpoint: arguments.endpoint,
    };
    let order = Order::prepare(&session, &objects, subject.clone(), backup, placement).await?;
    let what = order.source();
    let question = match order.replaces() {
        Some(_) => {
            format!("{EFFECT}\nReplace the control plane of {subject} with one from {what}?")
        }
        None => format!("Create {subject}, with keys of its own, from {what}?"),
    };
    agree(&question, arguments.yes)?;

    let spinner = Spinner::start("starting an etcd from the snapshot, to try it");
    let restore = order.place(&session, arguments.abandon).await?;
    spinner.finish();
    print(format!("{subject} is being restored from {what}"));
    let restore = scope.subject(Kind::Restore, &restore);
    let goal = Goal::Ready(vec![Wanted::any(subject), Wanted::any(restore)]);
    session.wait_if_asked(goal, arguments.waiting).await
}

async fn from_url(url: &Location, key: Option<Key>) -> Result<Fetched> {
    if let Location::Folder(folder) = url
        && folder.is_dir()
    {
        let folder = folder.display();
        refuse!(
            "{folder} is a folder; name one backup's file, which is in NAMESPACE/CLUSTER there"
        );
    }
    let sealed = tempfile::tempfile_in(scratch())?;
    storage(url)?.get(url, &sealed).await?;
    restore::open(url.to_string(), sealed, key).await
}
