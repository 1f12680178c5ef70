//! Fetching a Backup's file. The hub opens only those under its own key.

use std::fs::File;
use std::sync::Arc;

use axum::body::Body;
use axum::extract::{Path, State};
use axum::http::StatusCode;
use windlass_api::Kind;
use windlass_api::objects::Backup;

use super::access::{ObjectPath, authorise};
use crate::backups::{file_of, storage_of};
use crate::hub::Hub;
use crate::serve::caller::Caller;
use crate::serve::refusal::{Answer, Refusal, not_now};
use crate::serve::transfer::{body_of, measure};

/// A Backup that the caller may fetch, and a copy of its file.
async fn fetch(hub: &Hub, caller: &Caller, path: ObjectPath) -> Answer<(Backup, File)> {
    let subject = authorise(hub, caller, "get", Kind::Backup, path, "file").await?;
    let no_file = || not_now(&subject, "has no file");
    let backup = hub.world(|world| world.objects.backups.get(&subject.key).cloned());
    let backup = backup.ok_or_else(no_file)?;
    let file = backup.file().ok_or_else(no_file)?;
    let mut copy = tempfile::tempfile_in(&hub.settings.folder)?;
    let storage = storage_of(hub, &backup).await?;
    storage.get(&file_of(hub, &backup, file), &mut copy).await?;
    if measure(&copy)?.0 != file.sha256 {
        let url = &file.url;
        let why = format!("{url} has been cut short or altered since it was stored");
        return Err(Refusal(StatusCode::UNPROCESSABLE_ENTITY, why));
    }
    Ok((backup, copy))
}

pub(super) async fn file(
    State(hub): State<Arc<Hub>>,
    caller: Caller,
    path: ObjectPath,
) -> Answer<Body> {
    let (_, sealed) = fetch(&hub, &caller, path).await?;
    Ok(body_of(sealed)?)
}

/// Decrypted. It holds the cluster's keys, so it is only for who may administer that cluster.
pub(super) async fn contents(
    State(hub): State<Arc<Hub>>,
    caller: Caller,
    Path((namespace, name)): ObjectPath,
) -> Answer<Body> {
    let (backup, sealed) = fetch(&hub, &caller, Path((namespace.clone(), name))).await?;
    let cluster = Path((namespace, backup.spec.cluster));
    authorise(&hub, &caller, "get", Kind::Cluster, cluster, "kubeconfig").await?;
    let plain = tempfile::tempfile_in(&hub.settings.folder)?;
    tokio::task::block_in_place(|| windlass_backup::decrypt(&sealed, &hub.backup_key, &plain))?;
    Ok(body_of(plain)?)
}
