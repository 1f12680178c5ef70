//! `restore`. The secret half of a user's key never leaves this command.

mod new_cluster;
mod source;

use std::io::Seek;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;
use windlass_api::objects::Cluster;
use windlass_api::operator::RestoreQuery;
use windlass_api::{Kind, Location, Meta, Name, Subject};
use windlass_backup::{Contents, OfCluster, Opened, SNAPSHOT};
use windlass_client::kubernetes::api_error;
use windlass_explain::{Goal, Wanted};

use crate::arguments::{Waiting, location, name};
use crate::backups::{read_key, refusal, scratch};
use crate::session::calls::{call, path, upload};
use crate::session::{Scope, Session};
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
    let (name, backup) = match &arguments.from {
        Some(url) => source::from_url(url, key).await?,
        None => source::from_hub(&session, &subject, arguments.backup, key).await?,
    };
    spinner.finish();

    let OfCluster { cluster, taken, .. } = &*backup.contents;
    let what = format!("{name}, taken from {} at {taken:.0}", cluster.subject());
    let clusters = session.api::<Cluster>();
    let present = clusters.get_metadata_opt(subject.key.name.as_str()).await;
    let present = present.map_err(api_error)?;
    let is_new = present.is_none();
    let uid = if let Some(present) = present {
        if arguments.network.is_some() || arguments.endpoint.is_some() {
            refuse!(
                "{subject} exists, and keeps its address; --network and --endpoint are for a new cluster"
            );
        }
        let saved = "A restore backs up the present data, if any replica answers, and stops the pods that the backup lacks.";
        let question =
            format!("{saved}\nReplace the control plane of {subject} with one from {what}?");
        agree(&question, arguments.yes)?;
        present.metadata.uid.unwrap_or_default().parse()?
    } else {
        let new = new_cluster::like(cluster, &subject, arguments.network, arguments.endpoint);
        let new = new.map_err(|why| refusal(&name, why))?;
        new_cluster::check(&session, &new, &name).await?;
        let question = format!("Create {subject}, with keys of its own, from {what}?");
        agree(&question, arguments.yes)?;
        let created = clusters.create(&Default::default(), &new).await;
        created.map_err(api_error)?.id()
    };

    let spinner = Spinner::start("starting an etcd from the snapshot, to try it");
    let abandon = arguments.abandon;
    let ordered = order(&session, &subject, RestoreQuery { uid, abandon }, backup).await;
    if ordered.is_err() && is_new {
        new_cluster::withdraw(&session, &subject.key.name, uid).await?;
    }
    let restore = scope.subject(Kind::Restore, &ordered?);
    spinner.finish();
    print(format!("{subject} is being restored from {what}"));
    let goal = Goal::Ready(vec![Wanted::any(subject), Wanted::any(restore)]);
    session.wait_if_asked(goal, arguments.waiting).await
}

/// Sends the hub the decrypted backup. It answers with the name of the Restore that it has created.
async fn order(
    session: &Session,
    cluster: &Subject,
    query: RestoreQuery,
    backup: Opened<Box<OfCluster>>,
) -> Result<Name> {
    let mut plain = tempfile::tempfile_in(scratch())?;
    let contents = Contents::<()>::Cluster(backup.contents);
    let snapshot = backup.folder.path().join(SNAPSHOT);
    windlass_backup::seal(&plain, None, &contents, &snapshot, &[])?;
    drop(backup.folder);
    plain.rewind()?;
    let request = session.hub()?.post(&path(cluster, "restore"));
    call(request.query(&query).body(upload(plain))).await
}
