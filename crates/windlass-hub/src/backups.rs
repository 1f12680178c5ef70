//! Reaching the place where a Backup's file is.

use std::path::Path;

use anyhow::{Context, Result, ensure};
use windlass_api::objects::{Backup, BackupFile};
use windlass_api::{BackupId, Location, Meta};
use windlass_backup::{Access, EXTENSION, MARKER, Storage};

use crate::credentials::user_secret;
use crate::hub::Hub;

/// Where a Backup's file goes.
pub(crate) fn place_of(hub: &Hub, backup: &Backup) -> Location {
    let own = Location::Folder(hub.settings.backups.clone());
    let named = backup.destination().and_then(|named| named.to.as_ref());
    named.unwrap_or(&own).join(&relative_path(backup))
}

/// Where it goes below its destination.
pub(crate) fn relative_path(backup: &Backup) -> String {
    let key = backup.key();
    let folder = format!("{}/{}", key.namespace_or_default(), backup.spec.cluster);
    format!("{folder}/{}-{}{EXTENSION}", key.name, backup.id().short())
}

/// Where its file is. The hub's own folder may have moved since, with the hub.
pub(crate) fn file_of(hub: &Hub, backup: &Backup, file: &BackupFile) -> Location {
    if backup.is_on_the_hub() {
        return place_of(hub, backup);
    }
    file.url.clone()
}

/// Users name the folder, and root writes there. The marker also shows that a disk is mounted.
pub(crate) async fn storage_of(hub: &Hub, backup: &Backup) -> Result<Storage> {
    let destination = backup.destination().context("it has no destination yet")?;
    let Some(to) = &destination.to else {
        return Ok(Storage(None));
    };
    let (Location::S3 { .. }, Some(name)) = (to, &destination.credentials) else {
        let marker = to.join(MARKER).to_string();
        ensure!(
            Path::new(&marker).exists(),
            "{to} is not open to backups; on the hub's machine, create the file {marker}"
        );
        return Ok(Storage(None));
    };
    let unusable = || format!("the Secret {name} cannot be used");
    let secret = user_secret::read(hub, &backup.key().sibling(name)).await;
    let secret = secret.with_context(unusable)?;
    let content = user_secret::content(hub, &secret);
    let line = |key: &str| content.line(key).ok().map(String::from);
    let authority = secret.data.as_ref().and_then(|data| data.get("ca.crt"));
    let access = Access::from(line, authority.map(|pem| &pem.0[..])).with_context(unusable)?;
    Ok(Storage(Some(access)))
}

/// Deletes a Backup's file, and tells the planner so.
pub(crate) async fn erase(hub: &Hub, id: BackupId) -> Result<()> {
    if let Some(backup) = hub.world(|world| world.objects.backups.with_uid(id).cloned())
        && let Some(file) = backup.file()
    {
        let storage = storage_of(hub, &backup).await?;
        storage.delete(&file_of(hub, &backup, file)).await?;
        if let Location::Folder(path) = place_of(hub, &backup) {
            // The folders of its cluster and its namespace go if they are empty now.
            for folder in path.ancestors().skip(1).take(2) {
                let _ = std::fs::remove_dir(folder);
            }
        }
    }
    hub.state.change(|state| {
        let backups = &state.world.objects.backups;
        let erased = &mut state.world.erased;
        erased.retain(|earlier| backups.with_uid(*earlier).is_some());
        erased.insert(id);
    });
    Ok(())
}
