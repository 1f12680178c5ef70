//! Choosing, fetching and opening the backup to restore.

use std::fs::File;
use std::io::Write;

use anyhow::{Context, Result, anyhow};
use serde::de::IgnoredAny;
use windlass_api::objects::{Backup, Occasion, Part};
use windlass_api::{Kind, Location, Meta, Name, Recipient, Subject};
use windlass_backup::{Contents, Key, OfCluster, Opened};
use windlass_client::hub::send;
use windlass_plan::Objects;

use crate::backups::{refusal, scratch, storage};
use crate::session::Session;
use crate::session::calls::path;
use crate::ui::refuse;

/// What to call a backup, and what is in it.
type Fetched = (String, Opened<Box<OfCluster>>);

pub async fn from_url(url: &Location, key: Option<Key>) -> Result<Fetched> {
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
    open(url.to_string(), &sealed, key)
}

/// The Backup of that name, or else the cluster's newest.
pub async fn from_hub(
    session: &Session,
    cluster: &Subject,
    name: Option<Name>,
    key: Option<Key>,
) -> Result<Fetched> {
    let objects = session.snapshot().await?.objects;
    let backup = match name {
        Some(name) => {
            let named = Subject::new(Kind::Backup, cluster.key.namespace.as_ref(), &name);
            session.get(&named).await?;
            let backup = objects.backups.get(&named.key);
            backup.with_context(|| format!("{named} cannot be read"))?
        }
        None => newest(&objects, cluster, key.as_ref())?,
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
    let response = send(session.hub()?.get(&path(&subject, part))).await;
    let mut response = response.map_err(|error| refusal(&subject, error))?;
    let mut sealed = tempfile::tempfile_in(scratch())?;
    while let Some(chunk) = response.chunk().await? {
        sealed.write_all(&chunk)?;
    }
    open(subject.to_string(), &sealed, key)
}

fn open(name: String, sealed: &File, key: Option<Key>) -> Result<Fetched> {
    let opened = windlass_backup::open::<Contents<IgnoredAny>>(sealed, key.as_ref(), &scratch());
    let Opened { contents, folder } = opened.map_err(|error| refusal(&name, error))?;
    let Contents::Cluster(contents) = contents else {
        let why = anyhow!("it is a hub's, for `windlass hub restore`");
        return Err(refusal(&name, why));
    };
    Ok((name, Opened { contents, folder }))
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
