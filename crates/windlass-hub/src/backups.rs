//! Reaching the place where a Backup's file is.

use std::{path::Path, sync::Arc};

use anyhow::{Context, Result, ensure};
use windlass_api::{Location, Meta, Reference, objects::Backup};
use windlass_backup::{Access, MARKER, Shelf};

use crate::{Hub, credentials::UsersSecret};

/// Users name the folder, and root writes there. The marker also shows that a disk is mounted.
pub(crate) async fn shelf_of(hub: &Hub, backup: &Backup) -> Result<Shelf> {
    let destination = backup.destination().context("it has no destination yet")?;
    let (Location::S3 { .. }, Some(name)) = (&destination.to, &destination.credentials) else {
        let marker = destination.to.join(MARKER).to_string();
        ensure!(
            Path::new(&marker).exists(),
            "{} is not open to backups; on the hub's machine, create the file {marker}",
            destination.to
        );
        return Ok(Shelf(None));
    };
    let secret = UsersSecret::read(hub, backup.key().namespace_or_default(), name).await;
    let access = secret.and_then(|secret| Access::from(|key| secret.line(key).ok().map(Into::into)));
    Ok(Shelf(Some(access.with_context(|| format!("the Secret {name} cannot be used"))?)))
}

pub(crate) async fn erase(hub: Arc<Hub>, backup: Reference) -> Result<()> {
    let stored = hub.state.read(|state| state.world.objects.backups.get(&backup.subject().key).cloned());
    if let Some((stored, file)) =
        stored.as_ref().filter(|it| it.id() == backup.uid).and_then(|it| Some((it, it.file()?)))
    {
        shelf_of(&hub, stored).await?.delete(&file.url).await?;
    }
    hub.state.change(|state| {
        let world = &mut state.world;
        world.erased.retain(|erased| world.objects.backups.with_uid(*erased).is_some());
        world.erased.insert(backup.uid);
    });
    Ok(())
}
