//! `keygen`, `backup` and `restore`. The secret half of a key never leaves this command.

use std::{
    fs::File,
    io::{Seek, Write},
    path::Path,
    process::ExitCode,
};

use anyhow::{Context, Result, bail};
use jiff::Timestamp;
use kube::Api;
use tokio_util::io::ReaderStream;
use windlass_agent::client::plain;
use windlass_api::{
    AWAITS_RESTORE, Kind, Location, Meta, Subject,
    objects::{Backup, BackupSpec, Cluster, Destination},
    operator::RestoreQuery,
};
use windlass_backup::{Access, Contents, Key, OfCluster, Opened, SNAPSHOT, Shelf};
use windlass_system::{files, keys::Hasher, tls::send};

use crate::{
    arguments,
    output::{BadInput, agree, note, print},
    progress::{self, Board, Goal},
    session::{Place, Session, path},
};

pub fn keygen(file: &Path) -> Result<()> {
    if file.symlink_metadata().is_ok() {
        bail!(BadInput(format!(
            "{} exists, and may be the only way to open your backups; name another file",
            file.display()
        )));
    }
    let key = Key::generate();
    files::write(file, key.text(), files::PRIVATE)?;
    note(format_args!(
        "Keep {} away from the hub. Nothing else opens backups that are made for this recipient:",
        file.display()
    ));
    print(key.recipient()?);
    Ok(())
}

pub fn read_key(file: &Path) -> Result<Key> {
    Ok(Key::read(file).map_err(|error| BadInput(format!("{error:#}")))?)
}

/// A bucket's keys come from AWS's usual variables.
pub fn shelf_for(location: &Location) -> Result<Shelf> {
    let access = matches!(location, Location::S3 { .. }).then(|| Access::from(|name| std::env::var(name).ok()));
    Ok(Shelf(access.transpose().map_err(|error| BadInput(format!("{error:#}")))?))
}

/// Where a backup is unpacked: on a disk, since it may not fit in memory.
pub fn scratch() -> std::path::PathBuf {
    std::env::var_os("TMPDIR").map_or("/var/tmp".into(), Into::into)
}

pub fn refusal(backup: impl std::fmt::Display, why: impl std::fmt::Display) -> anyhow::Error {
    BadInput(format!("{backup} cannot be restored: {why:#}\nNothing was changed.")).into()
}

pub async fn take(
    place: Place,
    arguments::Backup { cluster, to, recipient, credentials, waiting }: arguments::Backup,
) -> Result<ExitCode> {
    let (session, subject) = (place.open().await?, place.subject(Kind::Cluster, &cluster));
    let usual = session.get(&subject).await?.data["spec"]["backup"].take();
    session.needs(Kind::Backup, "take backups").await?;
    let usual = serde_json::from_value::<Destination>(usual).ok();
    let destination = match (to, recipient.or(usual.as_ref().map(|it| it.recipient.clone())), usual) {
        (Some(to), Some(recipient), _) => Destination { to, recipient, credentials },
        (None, Some(recipient), Some(usual)) => Destination { recipient, ..usual },
        _ => bail!(BadInput(format!(
            "{subject} has no `backup` in its spec; give --to, and --recipient from `windlass keygen`"
        ))),
    };
    if let Some(flaw) = destination.flaw("") {
        bail!(BadInput(format!("--credentials {}; {}", flaw.problem, flaw.fix)));
    }
    let mut backup =
        Backup::new("", BackupSpec { cluster: cluster.clone(), destination: Some(destination), scheduled: false });
    (backup.metadata.name, backup.metadata.generate_name) =
        (None, Some(format!("{cluster}-{}-", Timestamp::now().strftime("%Y%m%d-%H%M%S"))));
    let backups = Api::<Backup>::namespaced(session.client.clone(), place.namespace().as_str());
    let backup = backups.create(&Default::default(), &backup).await.map_err(plain)?;
    print(format_args!("{} created", backup.subject()));
    let outcome = progress::follow_if_asked(&session, Goal::Ready(vec![(backup.subject(), None)]), waiting).await?;
    backups.get(backup.name().as_str()).await.map_err(plain)?.file().iter().for_each(|file| print(&file.url));
    Ok(outcome)
}

/// The file of the named Backup, or of the cluster's newest, by way of the hub.
async fn fetch(session: &Session, cluster: &Subject, named: Option<Subject>, mut to: &File) -> Result<String> {
    if let Some(named) = &named {
        session.get(named).await?;
    }
    let all = session.snapshot().await?.objects.backups;
    let is_meant =
        |it: &&Backup| named.as_ref().map_or(it.cluster_subject() == *cluster, |named| it.subject() == *named);
    let newest = all
        .values()
        .filter(is_meant)
        .filter_map(|it| Some((it.subject(), it.file()?)))
        .max_by_key(|(_, file)| file.taken);
    let none = || {
        BadInput(format!(
            "there is no stored backup for {}; see `windlass get backups`, or give --from",
            named.as_ref().unwrap_or(cluster)
        ))
    };
    let ((backup, file), mut hasher) = (newest.ok_or_else(none)?, Hasher::default());
    let mut response = send(session.hub()?.get(&path(&backup, "file"))).await?;
    while let Some(chunk) = response.chunk().await? {
        hasher.update(&chunk);
        to.write_all(&chunk)?;
    }
    if hasher.finish() != file.sha256 {
        return Err(refusal(&backup, format!("{} has been cut short or altered since it was stored", file.url)));
    }
    Ok(backup.to_string())
}

/// A Cluster like the one in the backup, which waits for its data.
fn successor(subject: &Subject, backup: &OfCluster) -> Cluster {
    let mut cluster = Cluster::new(subject.key.name.as_str(), backup.cluster.spec.clone());
    cluster.spec.release = backup.cluster.release().map_or(cluster.spec.release, |release| release.name.clone());
    cluster.metadata.annotations = Some([(AWAITS_RESTORE.into(), "true".into())].into());
    cluster
}

pub async fn restore(
    place: Place,
    arguments::Restore { cluster, backup, from, key, abandon, yes, waiting }: arguments::Restore,
) -> Result<ExitCode> {
    let (key, subject, session) = (read_key(&key)?, place.subject(Kind::Cluster, &cluster), place.open().await?);
    session.needs(Kind::Backup, "restore").await?;
    let (step, sealed) = (Board::default().step("fetching and checking the backup"), tempfile::tempfile_in(scratch())?);
    let name = match &from {
        Some(Location::Folder(folder)) if folder.is_dir() => {
            bail!(BadInput(format!(
                "{} is a folder; name one backup's file, which is in NAMESPACE/CLUSTER there",
                folder.display()
            )))
        }
        Some(url) => shelf_for(url)?.get(url, &sealed).await.map(|()| url.to_string())?,
        None => fetch(&session, &subject, backup.map(|name| place.subject(Kind::Backup, &name)), &sealed).await?,
    };
    let opened = windlass_backup::open::<Contents<serde::de::IgnoredAny>>(&sealed, Some(&key), &scratch());
    let Opened { contents: Contents::Cluster(backup), folder } = opened.map_err(|error| refusal(&name, error))? else {
        return Err(refusal(&name, "it is a hub's, for `windlass hub restore`"));
    };
    step.finish();

    let clusters = Api::<Cluster>::namespaced(session.client.clone(), place.namespace().as_str());
    let what = format!("{name}, which is {} at {:.0}", backup.cluster.subject(), backup.taken);
    let target = match clusters.get_opt(cluster.as_str()).await.map_err(plain)? {
        Some(present) => {
            agree(&format!("Destroy the control plane of {subject}, and start a new one from {what}?"), yes)?;
            present
        }
        None => {
            let cluster = successor(&subject, &backup);
            cluster
                .flaws()
                .first()
                .map_or(Ok(()), |it| Err(refusal(&name, format!("{}: {}; {}", it.field, it.problem, it.fix))))?;
            session
                .get(&place.subject(Kind::Release, &cluster.spec.release))
                .await
                .context("it cannot be restored yet")?;
            agree(&format!("Create {subject} from {what}?"), yes)?;
            clusters.create(&Default::default(), &cluster).await.map_err(plain)?
        }
    };
    let mut plain = tempfile::tempfile_in(scratch())?;
    windlass_backup::seal(&plain, None, &Contents::<()>::Cluster(backup), &folder.path().join(SNAPSHOT), &[])?;
    drop(folder);
    plain.rewind()?;
    let body = reqwest::Body::wrap_stream(ReaderStream::with_capacity(tokio::fs::File::from_std(plain), 1 << 18));
    send(session.hub()?.post(&path(&subject, "restore")).query(&RestoreQuery { uid: target.id(), abandon }).body(body))
        .await?;
    print(format_args!("{subject} is being restored from {what}"));
    progress::follow_if_asked(&session, Goal::Ready(vec![(subject, None)]), waiting).await
}
