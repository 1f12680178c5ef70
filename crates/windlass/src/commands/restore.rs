//! `restore`. The secret half of a user's key never leaves this command.

use std::fs::File;
use std::io::{Seek, Write};
use std::process::ExitCode;

use anyhow::{Context, Result, bail};
use kube::Api;
use tokio_util::io::ReaderStream;
use windlass_agent::client::plain;
use windlass_api::objects::{Backup, Cluster, Occasion};
use windlass_api::operator::RestoreQuery;
use windlass_api::{AWAITS_RESTORE, Endpoint, Kind, Location, Meta, Name, Subject};
use windlass_backup::{Contents, Key, OfCluster, Opened, SNAPSHOT};
use windlass_hub::store;
use windlass_plan::Objects;
use windlass_system::tls::send;

use super::backup::{read_key, refusal, scratch, shelf_for};
use crate::arguments;
use crate::output::{BadInput, agree, print};
use crate::progress::{
    Board, Goal, {self},
};
use crate::session::{Place, Session, path};

fn recipient_of(backup: &Backup) -> Option<&windlass_api::Recipient> {
    backup.destination()?.recipient.as_ref()
}

/// The cluster's newest. With a key, it is the newest for that key, if there is any. What a restore has saved is what
/// someone wanted to be rid of, so that is taken only by its name.
fn newest<'o>(objects: &'o Objects, cluster: &Subject, key: Option<&Key>) -> Result<&'o Backup> {
    let recipient = key.map(Key::recipient).transpose()?;
    let own = objects
        .backups
        .values()
        .filter(|it| it.cluster_subject() == *cluster && it.spec.before != Some(Occasion::Restore));
    let stored = own
        .filter(|it| !it.is_deleting())
        .filter_map(|backup| Some((backup, backup.file()?.taken)));
    let fit = |backup: &Backup| {
        recipient.as_ref().map(|own| {
            (
                recipient_of(backup) == Some(own),
                recipient_of(backup).is_some(),
            )
        })
    };
    let none = || {
        BadInput(format!(
            "there is no stored backup for {cluster}; for a copy of another cluster, give --backup with a name from `windlass get backups`"
        ))
    };
    Ok(stored
        .max_by_key(|(backup, taken)| (fit(backup), *taken))
        .ok_or_else(none)?
        .0)
}

/// Copies a Backup's file, by way of the hub. It returns the key that is still needed to open that.
async fn fetch(
    session: &Session,
    backup: &Backup,
    key: Option<Key>,
    mut to: &File,
) -> Result<Option<Key>> {
    let (subject, is_the_hubs) = (backup.subject(), recipient_of(backup).is_none());
    if !is_the_hubs && key.is_none() {
        return Err(refusal(
            &subject,
            "it is under a key of yours; give that with --key, or name another with --backup",
        ));
    }
    let request = session.hub()?.get(&path(
        &subject,
        if is_the_hubs { "contents" } else { "file" },
    ));
    let mut response = send(request)
        .await
        .map_err(|error| refusal(&subject, error))?;
    while let Some(chunk) = response.chunk().await? {
        to.write_all(&chunk)?;
    }
    Ok(key.filter(|_| !is_the_hubs))
}

/// A Cluster like the one in the backup, which waits for its data. Under another name, it has none of the original's
/// ways in.
fn successor(
    subject: &Subject,
    backup: &OfCluster,
    network: Option<Name>,
    endpoint: Option<Endpoint>,
) -> Result<Cluster, String> {
    let mut cluster = Cluster::new(subject.key.name.as_str(), backup.cluster.spec.clone());
    cluster.spec.release = backup
        .cluster
        .release()
        .map_or(cluster.spec.release, |release| release.name.clone());
    cluster.metadata.annotations = Some([(AWAITS_RESTORE.into(), "true".into())].into());
    let plane = &mut cluster.spec.control_plane;
    if network.is_some() || endpoint.is_some() || backup.cluster.key() != subject.key {
        if plane.endpoint.is_some() && network.is_none() && endpoint.is_none() {
            return Err(
                "a copy cannot share the original's endpoint; give --endpoint or --network".into(),
            );
        }
        plane.network = network.or(plane.network.take().filter(|_| endpoint.is_none()));
        (
            plane.endpoint,
            plane.address,
            plane.port,
            plane.certificate_names,
        ) = (endpoint, None, None, Vec::new());
    }
    match cluster.flaws().first() {
        Some(flaw) => Err(format!("{}: {}; {}", flaw.field, flaw.problem, flaw.fix)),
        None => Ok(cluster),
    }
}

/// Deletes a Cluster that was made for a restore which the hub has then refused.
async fn withdraw(clusters: &Api<Cluster>, name: &Name) -> Result<()> {
    if clusters
        .get(name.as_str())
        .await
        .map_err(plain)?
        .restore()
        .is_none()
    {
        let unprotect =
            kube::api::Patch::Merge(serde_json::json!({"spec": {"deletionProtection": false}}));
        clusters
            .patch(name.as_str(), &Default::default(), &unprotect)
            .await
            .map_err(plain)?;
        clusters
            .delete(name.as_str(), &Default::default())
            .await
            .map_err(plain)?;
    }
    Ok(())
}

pub async fn run(place: Place, arguments: arguments::Restore) -> Result<ExitCode> {
    let arguments::Restore {
        cluster,
        backup,
        from,
        key,
        network,
        endpoint,
        abandon,
        yes,
        waiting,
    } = arguments;
    let mut key = key.as_deref().map(read_key).transpose()?;
    let (subject, session) = (place.subject(Kind::Cluster, &cluster), place.open().await?);
    let (step, sealed) = (
        Board::default().step("fetching and checking the backup"),
        tempfile::tempfile_in(scratch())?,
    );
    let name = match &from {
        Some(Location::Folder(folder)) if folder.is_dir() => {
            let folder = folder.display();
            bail!(BadInput(format!(
                "{folder} is a folder; name one backup's file, which is in NAMESPACE/CLUSTER there"
            )))
        }
        Some(url) => shelf_for(url)?
            .get(url, &sealed)
            .await
            .map(|()| url.to_string())?,
        None => {
            let objects = session.snapshot().await?.objects;
            let backup = match backup.map(|name| place.subject(Kind::Backup, &name)) {
                Some(named) => {
                    session.get(&named).await?;
                    objects
                        .backups
                        .get(&named.key)
                        .with_context(|| format!("{named} cannot be read"))?
                }
                None => newest(&objects, &subject, key.as_ref())?,
            };
            key = fetch(&session, backup, key, &sealed).await?;
            backup.subject().to_string()
        }
    };
    let opened =
        windlass_backup::open::<Contents<serde::de::IgnoredAny>>(&sealed, key.as_ref(), &scratch());
    let Opened {
        contents: Contents::Cluster(backup),
        folder,
    } = opened.map_err(|error| refusal(&name, error))?
    else {
        return Err(refusal(&name, "it is a hub's, for `windlass hub restore`"));
    };
    step.finish();

    let what = format!(
        "{name}, which is {} at {:.0}",
        backup.cluster.subject(),
        backup.taken
    );
    let present = store::api_of(&session.client, &subject)
        .get_metadata_opt(cluster.as_str())
        .await
        .map_err(plain)?;
    let (is_new, clusters) = (
        present.is_none(),
        Api::<Cluster>::namespaced(session.client.clone(), place.namespace().as_str()),
    );
    let uid = match present {
        Some(_) if network.is_some() || endpoint.is_some() => {
            bail!(BadInput(format!(
                "{subject} exists, and keeps its address; --network and --endpoint are for a new cluster"
            )))
        }
        Some(present) => {
            let saved = "A restore backs up the present data, if any replica answers, and stops the pods that the backup lacks.";
            agree(
                &format!("{saved}\nReplace the control plane of {subject} with one from {what}?"),
                yes,
            )?;
            present.metadata.uid.unwrap_or_default().parse()?
        }
        None => {
            let cluster = successor(&subject, &backup, network, endpoint)
                .map_err(|why| refusal(&name, why))?;
            session
                .get(&place.subject(Kind::Release, &cluster.spec.release))
                .await
                .context("it cannot be restored yet")?;
            // A team sees no Networks, and hears from `why` instead.
            let networks = session.snapshot().await?.objects.networks;
            let is_missing = |name: &&Name| {
                !networks.is_empty() && !networks.contains_key(&windlass_api::Key::global(name))
            };
            if let Some(network) = cluster
                .spec
                .control_plane
                .network
                .as_ref()
                .filter(is_missing)
            {
                return Err(refusal(
                    &name,
                    format!("network/{network} does not exist; create it, or give --network"),
                ));
            }
            agree(
                &format!("Create {subject}, with keys of its own, from {what}?"),
                yes,
            )?;
            clusters
                .create(&Default::default(), &cluster)
                .await
                .map_err(plain)?
                .id()
        }
    };
    let (step, mut plain) = (
        Board::default().step("starting an etcd from the snapshot, to try it"),
        tempfile::tempfile_in(scratch())?,
    );
    windlass_backup::seal(
        &plain,
        None,
        &Contents::<()>::Cluster(backup),
        &folder.path().join(SNAPSHOT),
        &[],
    )?;
    drop(folder);
    plain.rewind()?;
    let body = reqwest::Body::wrap_stream(ReaderStream::with_capacity(
        tokio::fs::File::from_std(plain),
        1 << 18,
    ));
    let ordered = send(
        session
            .hub()?
            .post(&path(&subject, "restore"))
            .query(&RestoreQuery { uid, abandon })
            .body(body),
    )
    .await;
    if ordered.is_err() && is_new {
        withdraw(&clusters, &cluster).await?;
    }
    ordered?;
    step.finish();
    print(format_args!("{subject} is being restored from {what}"));
    progress::follow_if_asked(&session, Goal::Ready(vec![(subject, None)]), waiting).await
}
