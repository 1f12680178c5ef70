//! Reaching the place where a Backup's file is.

use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use windlass_api::objects::{Backup, BackupFile};
use windlass_api::{Location, Meta, Reference};
use windlass_backup::{Access, MARKER, Shelf};

use crate::Hub;
use crate::credentials::UsersSecret;

/// Where a Backup's file goes.
pub(crate) fn place_of(hub: &Hub, backup: &Backup) -> Location {
    let own = Location::Folder(hub.settings.backups.clone());
    let to = backup
        .destination()
        .and_then(|destination| destination.to.as_ref())
        .unwrap_or(&own);
    let (namespace, cluster) = (backup.key(), &backup.spec.cluster);
    to.join(&format!(
        "{}/{cluster}/{}-{}{}",
        namespace.namespace_or_default(),
        backup.name(),
        backup.id().short(),
        windlass_backup::EXTENSION
    ))
}

/// Where its file is. The hub's own folder may have moved since, with the hub.
pub(crate) fn file_of(hub: &Hub, backup: &Backup, file: &BackupFile) -> Location {
    if backup.is_on_the_hub() {
        place_of(hub, backup)
    } else {
        file.url.clone()
    }
}

/// Deletes the Backups whose files were lost with the hub's own folder, so that new ones are made.
pub(crate) async fn forget_lost(hub: &Hub) -> Result<()> {
    let all = hub
        .state
        .read(|state| Vec::from_iter(state.world.objects.backups.values().cloned()));
    for backup in all
        .iter()
        .filter(|backup| backup.is_on_the_hub() && backup.file().is_some())
    {
        if matches!(place_of(hub, backup), Location::Folder(path) if !path.exists()) {
            let api = crate::store::api_of(&hub.client, &backup.subject());
            api.delete(backup.name().as_str(), &Default::default())
                .await?;
        }
    }
    Ok(())
}

/// Fails if this many more bytes in `folder` would crowd the store, which may be on the same disk.
pub fn check_room(folder: &Path, bytes: u64) -> Result<()> {
    windlass_system::files::create_dir(folder, 0o700)?;
    let (free, size) = windlass_system::files::space(folder)?;
    let reserve = windlass_api::protocol::Disk::LOW.min(size / 10);
    let (folder, wanted) = (folder.display(), (bytes + reserve) / 1_000_000);
    ensure!(
        free >= bytes + reserve,
        "the disk of {folder} has less than {wanted} MB free; free some, or delete older backups"
    );
    Ok(())
}

/// Users name the folder, and root writes there. The marker also shows that a disk is mounted.
pub(crate) async fn shelf_of(hub: &Hub, backup: &Backup) -> Result<Shelf> {
    let destination = backup.destination().context("it has no destination yet")?;
    let Some(to) = &destination.to else {
        return Ok(Shelf(None));
    };
    let (Location::S3 { .. }, Some(name)) = (to, &destination.credentials) else {
        let marker = to.join(MARKER).to_string();
        ensure!(
            Path::new(&marker).exists(),
            "{to} is not open to backups; on the hub's machine, create the file {marker}"
        );
        return Ok(Shelf(None));
    };
    let secret = UsersSecret::read(hub, backup.key().namespace_or_default(), name).await;
    let access = secret.and_then(|secret| {
        let authority = secret
            .0
            .data
            .as_ref()
            .and_then(|data| data.get("ca.crt"))
            .map(|pem| &pem.0[..]);
        Access::from(|key| secret.line(key).ok().map(Into::into), authority)
    });
    Ok(Shelf(Some(access.with_context(|| {
        format!("the Secret {name} cannot be used")
    })?)))
}

pub(crate) async fn erase(hub: Arc<Hub>, backup: Reference) -> Result<()> {
    let stored = hub.state.read(|state| {
        state
            .world
            .objects
            .backups
            .get(&backup.subject().key)
            .cloned()
    });
    if let Some((stored, file)) = stored
        .as_ref()
        .filter(|it| it.id() == backup.uid)
        .and_then(|it| Some((it, it.file()?)))
    {
        shelf_of(&hub, stored)
            .await?
            .delete(&file_of(&hub, stored, file))
            .await?;
        if let Location::Folder(path) = place_of(&hub, stored) {
            // Those of its cluster and its namespace, if that has emptied them.
            path.ancestors()
                .skip(1)
                .take(2)
                .for_each(|folder| _ = std::fs::remove_dir(folder));
        }
    }
    hub.state.change(|state| {
        let world = &mut state.world;
        world
            .erased
            .retain(|erased| world.objects.backups.with_uid(*erased).is_some());
        world.erased.insert(backup.uid);
    });
    Ok(())
}
