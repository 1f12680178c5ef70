//! Choosing, fetching and opening the backup to restore.

use std::fmt::Display;
use std::fs::File;
use std::path::PathBuf;

use anyhow::{Context, Result, anyhow};
use serde::de::IgnoredAny;
use tokio::io::AsyncWriteExt;
use windlass_api::objects::{Backup, Occasion, Part};
use windlass_api::{Kind, Meta, Name, Recipient, Subject};
use windlass_backup::{Contents, Key, OfCluster, Opened};
use windlass_client::hub::send;
use windlass_plan::Objects;

use crate::calls::path;
use crate::connection::Connection;
use crate::{BadInput, refuse};

/// A backup that has been opened.
pub struct Fetched {
    /// What to call it.
    pub name: String,
    /// What is in it.
    pub opened: Opened<Box<OfCluster>>,
}

/// Where a backup is unpacked: on a disk, since it may not fit in memory.
pub fn scratch() -> PathBuf {
    std::env::var_os("TMPDIR").map_or("/var/tmp".into(), Into::into)
}

/// Turns the reason why a backup cannot be restored into an error.
pub fn refusal(backup: impl Display, why: impl Into<anyhow::Error>) -> anyhow::Error {
    let why = why.into();
    let text = format!("{backup} cannot be restored: {why:#}\nNothing was changed.");
    BadInput(text).into()
}

/// The Backup of that name, or else the cluster's newest.
pub async fn from_hub(
    connection: &Connection,
    objects: &Objects,
    cluster: &Subject,
    name: Option<Name>,
    key: Option<Key>,
) -> Result<Fetched> {
    let backup = match name {
        Some(name) => {
            let named = Subject::new(Kind::Backup, cluster.key.namespace.as_ref(), &name);
            connection.get(&named).await?;
            let backup = objects.backups.get(&named.key);
            backup.with_context(|| format!("{named} cannot be read"))?
        }
        None => newest(objects, cluster, key.as_ref())?,
    };
    let subject = backup.subject();
    // The hub decrypts what is under its own key.
    let (part, key) = match (recipient_of(backup), key) {
        (None, _) => ("contents", None),
        (Some(_), Some(key)) => ("file", Some(key)),
        (Some(_), None) => {
            let why =
                "it is under a key of yours; give that with --key, or name another with --backup";
            return Err(refusal(&subject, anyhow!(why)));
        }
    };
    let response = send(connection.hub()?.get(&path(&subject, part))).await;
    let mut response = response.map_err(|error| refusal(&subject, error))?;
    let mut sealed = tokio::fs::File::from_std(tempfile::tempfile_in(scratch())?);
    while let Some(chunk) = response.chunk().await? {
        sealed.write_all(&chunk).await?;
    }
    sealed.flush().await?;
    open(subject.to_string(), sealed.into_std().await, key).await
}

/// Decrypts and unpacks a backup's file.
pub async fn open(name: String, sealed: File, key: Option<Key>) -> Result<Fetched> {
    let open =
        move || windlass_backup::open::<Contents<IgnoredAny>>(&sealed, key.as_ref(), &scratch());
    let opened = tokio::task::spawn_blocking(open).await?;
    let Opened { contents, folder } = opened.map_err(|error| refusal(&name, error))?;
    let Contents::Cluster(contents) = contents else {
        let why = anyhow!("it is a hub's, for `windlass hub restore`");
        return Err(refusal(&name, why));
    };
    let opened = Opened { contents, folder };
    Ok(Fetched { name, opened })
}

fn recipient_of(backup: &Backup) -> Option<&Recipient> {
    backup.destination()?.recipient.as_ref()
}

/// The cluster's newest. With a key, it is the newest for that key, if there is any. What a restore has saved is what
/// someone wanted to be rid of, so that is taken only by its name.
fn newest<'o>(objects: &'o Objects, cluster: &Subject, key: Option<&Key>) -> Result<&'o Backup> {
    let own = key.map(Key::recipient).transpose()?;
    let fit = |backup| match (&own, recipient_of(backup)) {
        (Some(own), Some(its)) if own == its => 2,
        (Some(_), Some(_)) => 1,
        _ => 0,
    };
    let best = objects
        .backups
        .values()
        .filter(|backup| backup.cluster_subject() == *cluster && !backup.is_deleting())
        .filter(|backup| backup.spec.before != Some(Occasion::Restore))
        .filter_map(|backup| Some((backup, backup.file()?.taken)))
        .max_by_key(|&(backup, taken)| (fit(backup), taken));
    let Some((backup, _)) = best else {
        refuse!(
            "there is no stored backup for {cluster}; for a copy of another cluster, give --backup with a name from `windlass get backups`"
        );
    };
    Ok(backup)
}
