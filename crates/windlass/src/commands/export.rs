//! `export`: the way out. It changes nothing in the cluster.

use std::fs::File;
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::Result;
use windlass_actions::{backup, restore};
use windlass_api::{Kind, Meta, Name};
use windlass_backup::{OfCluster, SNAPSHOT};
use windlass_explain::{Goal, Wanted};
use windlass_linux::files;

use crate::arguments::{duration, name};
use crate::backups::read_key;
use crate::session::Scope;
use crate::ui::{note, print, refuse};

#[derive(clap::Args)]
pub struct Arguments {
    #[arg(value_parser = name)]
    cluster: Name,
    /// A folder that does not exist yet [default: the cluster's name]
    #[arg(long, value_name = "FOLDER")]
    to: Option<PathBuf>,
    /// A Backup to take the data from [default: a new one]
    #[arg(long, value_name = "NAME", value_parser = name)]
    backup: Option<Name>,
    /// The file from `windlass keygen`, if the cluster's backups are under a key of yours
    #[arg(long, value_name = "FILE")]
    key: Option<PathBuf>,
    /// How long to wait for a new backup, such as 90s or 5m
    #[arg(long, default_value = "10m", value_parser = duration)]
    timeout: Duration,
}

pub async fn run(scope: Scope, arguments: Arguments) -> Result<ExitCode> {
    let folder = arguments.to.unwrap_or(arguments.cluster.as_str().into());
    if folder.symlink_metadata().is_ok() {
        refuse!("{} exists; name a new folder with --to", folder.display());
    }
    let key = arguments.key.as_deref().map(read_key).transpose()?;
    let session = scope.open().await?;
    let chosen = match arguments.backup {
        Some(name) => name,
        None => {
            let new =
                backup::create(&session, &arguments.cluster, Default::default(), false).await?;
            if session
                .wait(Goal::Ready(vec![Wanted::of(&new)]), arguments.timeout)
                .await?
                != ExitCode::SUCCESS
            {
                return Ok(ExitCode::FAILURE);
            }
            new.name()
        }
    };
    let subject = scope.subject(Kind::Cluster, &arguments.cluster);
    let objects = session.snapshot().await?.objects;
    let opened = restore::from_hub(&session, &objects, &subject, Some(chosen), key)
        .await?
        .opened;
    let OfCluster {
        cluster,
        versions,
        keys,
        taken,
    } = &*opened.contents;
    if keys.old.is_some() {
        refuse!(
            "the backup is from the middle of a rotation of keys; let that end, and export again"
        );
    }
    let all = windlass_adoption::export::files(cluster, *versions, keys)?;

    files::create_dir(&folder, 0o700)?;
    let snapshot = folder.join("snapshot.db");
    let mut draft = files::draft(&snapshot)?;
    std::io::copy(
        &mut File::open(opened.folder.path().join(SNAPSHOT))?,
        &mut draft,
    )?;
    files::commit(draft, &snapshot, files::PRIVATE)?;
    for (path, content) in all {
        files::write(&folder.join(path), content, files::PRIVATE)?;
    }
    print(folder.display());
    note(format!(
        "It has the keys of {}, and its data as of {taken:.0}. docs/how-to/adopt-a-cluster.md says how to start kubeadm from it.",
        cluster.subject()
    ));
    Ok(ExitCode::SUCCESS)
}
