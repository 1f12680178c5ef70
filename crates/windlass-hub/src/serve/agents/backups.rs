//! A replica's snapshot becomes a Backup's file.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use axum::body::Body;
use axum::extract::{Path, Query, State};
use jiff::Timestamp;
use tempfile::NamedTempFile;
use tokio::runtime::Handle;
use tokio::sync::{Mutex, Semaphore};
use windlass_api::hubs::SharedFile;
use windlass_api::objects::{Backup, BackupFile, KeyGeneration, Occasion};
use windlass_api::protocol::{Keyring, MachineAssignment};
use windlass_api::{BackupId, Location, MachineId, Meta, Name};
use windlass_backup::{Contents, OfCluster, Storage, check_room};
use windlass_plan::World;

use super::access::machine_of;
use crate::backups::{place_of, relative_path, storage_of};
use crate::credentials::authority;
use crate::hub::Hub;
use crate::serve::caller::Caller;
use crate::serve::refusal::{Answer, conflict, forbidden, unavailable};
use crate::serve::transfer;

/// A second snapshot for one Backup would overwrite the file that the first has vouched for.
static BUSY: Mutex<BTreeSet<BackupId>> = Mutex::const_new(BTreeSet::new());
const CONFIRM_WITHIN: Duration = Duration::from_secs(60);
/// Schedules fall due together, and each backup takes a core and twice its size of disk. Each namespace has turns
/// of its own, so that a bucket that hangs holds up no other team.
static TURNS: Mutex<BTreeMap<Option<Name>, Arc<Semaphore>>> = Mutex::const_new(BTreeMap::new());

pub(super) async fn receive(
    State(hub): State<Arc<Hub>>,
    caller: Caller,
    Path((machine, id)): Path<(MachineId, BackupId)>,
    Query(generation): Query<KeyGeneration>,
    body: Body,
) -> Answer<()> {
    let replica = machine_of(&hub, &caller, machine)?;
    let backup = hub.world(|world| world.objects.backups.with_uid(id).cloned());
    let backup = match (backup, replica.replica_duty()) {
        (Some(backup), Some(duty)) if duty.backups.contains(&id) => backup,
        _ => return Err(forbidden("this host's assignment names no such backup")),
    };
    let taken = Timestamp::now();
    let keys = authority::keyring(&hub, replica.cluster.uid, generation).await?;
    let turn = turns_of(backup.key().namespace)
        .await
        .acquire_owned()
        .await?;
    // Wherever it is to go, the snapshot and its sealed copy are first on the hub's disk.
    let etcd = hub.world(|world| {
        let cluster = world.objects.clusters.with_uid(replica.cluster.uid)?;
        cluster.status.as_ref()?.etcd
    });
    check_room(&hub.settings.folder, etcd.map_or(0, |etcd| etcd.size.0 * 2))?;
    let uploading = hub.uploading.clone().read_owned().await;
    let snapshot = transfer::receive(&hub, body).await?;
    if !BUSY.lock().await.insert(id) {
        return Err(conflict("an earlier snapshot is still being stored"));
    }
    // Both tasks go on to their end even if the caller hangs up.
    let work = move || {
        let stored =
            Handle::current().block_on(store(&hub, &backup, &replica, snapshot, keys, taken));
        BUSY.blocking_lock().remove(&id);
        drop(uploading);
        stored.map(|file| file.map(|(storage, url)| tokio::spawn(confirm(hub, id, storage, url))))
    };
    let confirming = tokio::task::spawn_blocking(work).await??;
    drop(turn);
    if let Some(confirming) = confirming {
        let confirmed = tokio::time::timeout(CONFIRM_WITHIN, confirming).await;
        let late = "its file is stored, but the store has not taken the Backup's status";
        confirmed.map_err(|_| unavailable(late))???;
    }
    Ok(())
}

async fn turns_of(namespace: Option<Name>) -> Arc<Semaphore> {
    let mut all = TURNS.lock().await;
    let two = || Arc::new(Semaphore::new(2));
    all.entry(namespace).or_insert_with(two).clone()
}

/// The Backup as the store has it, if it still needs a file.
async fn pending(hub: &Hub, backup: &Backup) -> Result<Option<Backup>> {
    // This comes first: an entry goes only once the store has the file.
    if hub.world(|world| world.stored_backups.contains_key(&backup.id())) {
        return Ok(None);
    }
    let api = hub.api::<Backup>(backup.key().namespace_or_default());
    let stored = api.get_opt(backup.name().as_str()).await?;
    let stored = stored.filter(|stored| stored.id() == backup.id());
    Ok(stored.filter(|stored| !stored.is_deleting() && stored.file().is_none()))
}

/// Seals the snapshot, stores it, and tells the planner. It returns where the file is, unless none was needed.
async fn store(
    hub: &Hub,
    backup: &Backup,
    replica: &MachineAssignment,
    snapshot: NamedTempFile,
    keys: Keyring,
    taken: Timestamp,
) -> Result<Option<(Storage, Location)>> {
    let Some(backup) = pending(hub, backup).await? else {
        return Ok(None);
    };
    if backup.spec.before == Some(Occasion::Adoption) {
        try_out(hub, replica, &snapshot).await?;
    }
    let storage = storage_of(hub, &backup).await?;
    let destination = backup.destination().context("it has no destination")?;
    let recipient = match &destination.recipient {
        Some(named) => named.clone(),
        None => hub.backup_key.recipient()?,
    };
    let cluster = hub.world(|world| {
        world
            .objects
            .clusters
            .with_uid(replica.cluster.uid)
            .cloned()
    });
    let versions = replica.release.milestone();
    let contents: Contents = Contents::Cluster(Box::new(OfCluster {
        taken,
        cluster: cluster.context("its cluster is gone")?,
        versions,
        keys,
    }));
    let sealed = tempfile::tempfile_in(&hub.settings.folder)?;
    windlass_backup::seal(&sealed, Some(&recipient), &contents, snapshot.path(), &[])?;
    if backup.is_on_the_hub() {
        check_room(&hub.settings.backups, sealed.metadata()?.len())?;
    }
    let url = place_of(hub, &backup);
    let (sha256, size) = storage.put(&url, &sealed).await?;
    if backup.is_on_the_hub() {
        hub.spread(SharedFile::Backup(relative_path(&backup).into()))
            .await;
    }
    let file = BackupFile {
        url: url.clone(),
        sha256,
        size,
        taken,
        kubernetes: versions.kubernetes,
    };
    hub.state
        .change(|state| state.world.stored_backups.insert(backup.id(), file));
    Ok(Some((storage, url)))
}

/// Fails unless the etcd of the replica's release starts from a snapshot that another etcd has made.
async fn try_out(hub: &Hub, replica: &MachineAssignment, snapshot: &NamedTempFile) -> Result<()> {
    let release = hub.cache.installed(&replica.release);
    let release = release.context("the hub does not have the cluster's release")?;
    let copy = NamedTempFile::new_in(&hub.settings.folder)?;
    std::fs::copy(snapshot, &copy)?;
    let folder = hub
        .folder
        .rehearsals()
        .join(windlass_api::Uid::random().to_string());
    Ok(windlass_control_plane::rehearse(&folder, release, copy.path(), None).await?)
}

/// Waits until the Backup's status has the file. If the Backup goes without it, so does the file.
async fn confirm(hub: Arc<Hub>, id: BackupId, storage: Storage, url: Location) -> Result<()> {
    let is_decided = |world: &World| {
        let backup = world.objects.backups.with_uid(id);
        backup.is_none_or(|backup| backup.file().is_some())
    };
    hub.until(Duration::MAX, is_decided).await;
    hub.state
        .change_quietly(|state| state.world.stored_backups.remove(&id));
    if hub.world(|world| world.objects.backups.with_uid(id).is_none()) {
        storage.delete(&url).await?;
    }
    Ok(())
}
