//! A replica's snapshot becomes a Backup's file, and a user fetches that. The hub opens only those under its own key.

use std::collections::{BTreeMap, BTreeSet};
use std::io::Seek;
use std::sync::Arc;

use anyhow::{Context, Result};
use axum::body::Body;
use axum::extract::{Path, State};
use axum::http::StatusCode;
use jiff::Timestamp;
use kube::Api;
use tokio::sync::{Mutex, Semaphore};
use tokio_util::io::ReaderStream;
use windlass_agent::client::has_status;
use windlass_api::objects::{Backup, BackupFile};
use windlass_api::protocol::MachineAssignment;
use windlass_api::{Kind, Meta, Name, Uid};
use windlass_backup::{Contents, OfCluster, Shelf};

use super::agents::{forbidden, machine_of};
use super::images::receive_file;
use super::operators::{Place, authorise, not_now};
use super::{Answer, Caller, Refusal};
use crate::backups::{check_room, file_of, place_of, shelf_of};
use crate::{Hub, authority};

/// A second snapshot for one Backup would overwrite the file that the first has vouched for.
static BUSY: Mutex<BTreeSet<Uid>> = Mutex::const_new(BTreeSet::new());
/// Schedules fall due together, and each backup takes a core and twice its size of disk. Each namespace has turns
/// of its own, so that a bucket that hangs holds up no other team.
static TURNS: Mutex<BTreeMap<Option<Name>, Arc<Semaphore>>> = Mutex::const_new(BTreeMap::new());

fn backups(hub: &Hub, backup: &Backup) -> Api<Backup> {
    Api::namespaced(hub.client.clone(), backup.key().namespace_or_default())
}

/// From the store, if it still has no file.
async fn pending(hub: &Hub, backup: &Backup) -> Result<Option<Backup>> {
    let stored = backups(hub, backup).get_opt(backup.name().as_str()).await?;
    Ok(stored.filter(|it| it.id() == backup.id() && !it.is_deleting() && it.file().is_none()))
}

pub(super) async fn receive(
    State(hub): State<Arc<Hub>>,
    caller: Caller,
    Path((machine, uid)): Path<(Uid, Uid)>,
    body: Body,
) -> Answer<()> {
    let replica = machine_of(&hub, &caller, machine)?;
    let backup = hub
        .state
        .read(|state| state.world.objects.backups.with_uid(uid).cloned());
    let backup = backup.filter(|_| {
        replica
            .replica_duty()
            .is_some_and(|duty| duty.backups.contains(&uid))
    });
    let backup = backup.ok_or_else(|| forbidden("this host's assignment names no such backup"))?;
    let turns = TURNS
        .lock()
        .await
        .entry(backup.key().namespace)
        .or_insert_with(|| Semaphore::new(2).into())
        .clone();
    let (taken, _turn) = (Timestamp::now(), turns.acquire().await?);
    // Wherever it is to go, the snapshot and its sealed copy are first on the hub's disk.
    let etcd = hub.state.read(|state| {
        state
            .world
            .objects
            .clusters
            .with_uid(replica.cluster.uid)?
            .status
            .as_ref()?
            .etcd
    });
    check_room(&hub.settings.folder, etcd.map_or(0, |etcd| etcd.size.0 * 2))?;
    let uploading = hub.uploading.clone().read_owned().await;
    let (snapshot, ..) = receive_file(&hub, body).await?;
    if !BUSY.lock().await.insert(uid) {
        return Err(Refusal(
            StatusCode::CONFLICT,
            "an earlier snapshot is still being stored".into(),
        ));
    }
    // It goes on to its end even if the caller hangs up.
    let work = move || {
        let stored = tokio::runtime::Handle::current().block_on(store(
            &hub,
            &backup,
            &replica,
            snapshot.path(),
            taken,
        ));
        BUSY.blocking_lock().remove(&uid);
        drop(uploading);
        stored
    };
    Ok(tokio::task::spawn_blocking(work).await??)
}

async fn store(
    hub: &Hub,
    backup: &Backup,
    replica: &MachineAssignment,
    snapshot: &std::path::Path,
    taken: Timestamp,
) -> Result<()> {
    let Some(backup) = &pending(hub, backup).await? else {
        return Ok(());
    };
    let (shelf, destination) = (
        shelf_of(hub, backup).await?,
        backup.destination().context("it has no destination")?,
    );
    let cluster = hub.state.read(|state| {
        state
            .world
            .objects
            .clusters
            .get(&backup.cluster_subject().key)
            .cloned()
    });
    let cluster = cluster
        .filter(|cluster| cluster.id() == replica.cluster.uid)
        .context("its cluster is gone")?;
    let (keys, versions) = (
        authority::of_cluster(hub, cluster.id()).await?,
        replica.release.milestone(),
    );

    let (sealed, url) = (
        tempfile::tempfile_in(&hub.settings.folder)?,
        place_of(hub, backup),
    );
    let contents: Contents = Contents::Cluster(
        OfCluster {
            taken,
            cluster,
            versions,
            keys,
        }
        .into(),
    );
    let recipient = destination
        .recipient
        .clone()
        .map_or_else(|| hub.backup_key.recipient(), Ok)?;
    windlass_backup::seal(&sealed, Some(&recipient), &contents, snapshot, &[])?;
    if backup.is_on_the_hub() {
        check_room(&hub.settings.backups, sealed.metadata()?.len())?;
    }
    let (sha256, size) = shelf.put(&url, &sealed).await?;
    record(
        hub,
        backup,
        BackupFile {
            url,
            sha256,
            size,
            taken,
            kubernetes: versions.kubernetes,
        },
        &shelf,
    )
    .await
}

/// If the Backup has been deleted meanwhile, so is its file.
async fn record(hub: &Hub, backup: &Backup, file: BackupFile, shelf: &Shelf) -> Result<()> {
    while let Some(mut stored) = pending(hub, backup).await? {
        stored.status.get_or_insert_default().file = Some(file.clone());
        match backups(hub, backup)
            .replace_status(backup.name().as_str(), &Default::default(), &stored)
            .await
        {
            Err(error) if has_status(&error, 409) => {}
            written => return Ok(written.map(drop)?),
        }
    }
    shelf.delete(&file.url).await
}

/// A Backup that the caller may fetch, and a copy of its file.
async fn fetch(hub: &Hub, caller: &Caller, place: Place) -> Answer<(Backup, std::fs::File)> {
    let subject = authorise(hub, caller, "get", Kind::Backup, place, "file").await?;
    let backup = hub
        .state
        .read(|state| state.world.objects.backups.get(&subject.key).cloned());
    let (backup, file) = backup
        .as_ref()
        .and_then(|it| Some((it, it.file()?)))
        .ok_or_else(|| not_now(&subject, "has no file"))?;
    let (mut copy, mut hasher) = (
        tempfile::tempfile_in(&hub.settings.folder)?,
        windlass_system::keys::Hasher::default(),
    );
    shelf_of(hub, backup)
        .await?
        .get(&file_of(hub, backup, file), &mut copy)
        .await?;
    copy.rewind()?;
    tokio::task::block_in_place(|| std::io::copy(&mut copy, &mut hasher))?;
    if hasher.finish() != file.sha256 {
        let why = format!(
            "{} has been cut short or altered since it was stored",
            file.url
        );
        return Err(Refusal(StatusCode::UNPROCESSABLE_ENTITY, why));
    }
    Ok((backup.clone(), copy))
}

fn body_of(mut file: std::fs::File) -> Answer<Body> {
    file.rewind()?;
    Ok(Body::from_stream(ReaderStream::with_capacity(
        tokio::fs::File::from_std(file),
        1 << 18,
    )))
}

pub(super) async fn file(
    State(hub): State<Arc<Hub>>,
    caller: Caller,
    place: Place,
) -> Answer<Body> {
    body_of(fetch(&hub, &caller, place).await?.1)
}

/// Decrypted. It holds the cluster's keys, so it is only for who may administer that cluster.
pub(super) async fn contents(
    State(hub): State<Arc<Hub>>,
    caller: Caller,
    place: Place,
) -> Answer<Body> {
    let namespace = place.0.0.clone();
    let (backup, sealed) = fetch(&hub, &caller, place).await?;
    authorise(
        &hub,
        &caller,
        "get",
        Kind::Cluster,
        Path((namespace, backup.spec.cluster)),
        "kubeconfig",
    )
    .await?;
    let plain = tempfile::tempfile_in(&hub.settings.folder)?;
    tokio::task::block_in_place(|| windlass_backup::decrypt(&sealed, &hub.backup_key, &plain))?;
    body_of(plain)
}
