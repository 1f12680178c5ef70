//! What hosts download: the files of releases, users' uploads, and the agent itself.

use std::fs::File;
use std::path::PathBuf;
use std::sync::Arc;

use axum::body::Body;
use axum::extract::{Path, Request, State};
use axum::response::IntoResponse;
use tower_http::services::ServeFile;
use windlass_api::objects::ReleaseSpec;
use windlass_api::protocol::{Duty, MachineAssignment};
use windlass_api::{Digest, Meta};
use windlass_linux::process::THIS_PROGRAM;
use windlass_plan::{Fetch, World};

use super::access::assignment_of;
use super::vms::host_with;
use crate::hub::Hub;
use crate::serve::caller::Caller;
use crate::serve::refusal::{Answer, forbidden, not_found};
use crate::serve::transfer::{CHUNK, body_of};

/// The hub's own binary, for a host, or a VM with its token.
pub(super) async fn agent(State(hub): State<Arc<Hub>>, caller: Caller) -> Answer<Body> {
    let key = caller.claims.key;
    let token = caller.token.and_then(|token| token.parse().ok());
    let is_host = hub
        .state
        .read(|state| state.hosts_by_key.contains_key(&key));
    if !is_host && token.and_then(|token| host_with(&hub, &token)).is_none() {
        return Err(forbidden("no Host has this key or this token"));
    }
    Ok(body_of(File::open(THIS_PROGRAM)?)?)
}

pub(super) async fn blob(
    State(hub): State<Arc<Hub>>,
    caller: Caller,
    Path(digest): Path<Digest>,
    request: Request,
) -> Answer<impl IntoResponse> {
    let mut machines = assignment_of(&hub, &caller)?.machines.into_values();
    let path = machines.find_map(|machine| path_for(&hub, &machine, digest));
    let path = path.ok_or_else(|| forbidden("this host's assignment names no such blob"))?;
    if let Err(error) = File::open(&path) {
        hub.state
            .change(|state| fetch_again(&mut state.world, digest));
        return Err(not_found(format!("the hub cannot read the blob: {error}")));
    }
    let mut file = ServeFile::new(path).with_buf_chunk_size(CHUNK);
    Ok(file.try_call(request).await?)
}

/// Where a blob is, if this Machine needs it.
fn path_for(hub: &Hub, machine: &MachineAssignment, digest: Digest) -> Option<PathBuf> {
    let is_upload = match &machine.duty {
        Duty::Worker(duty) => duty.images.iter().any(|image| image.sha256 == digest),
        Duty::ControlPlane(duty) => duty.restore.is_some_and(|restore| restore.sha256 == digest),
    };
    if is_upload {
        return Some(hub.uploads.path(digest));
    }
    let mut releases = machine.staged.values().chain([&machine.release]);
    let is_of_release = releases.any(|release| has_file(release, digest));
    is_of_release.then(|| hub.cache.blobs().path(digest))
}

fn has_file(release: &ReleaseSpec, digest: Digest) -> bool {
    let mut files = release.artifacts.iter().flat_map(|set| set.files());
    files.any(|file| file.sha256 == digest)
}

/// Someone has cleared the cache, so the releases that have this file are looked at again.
fn fetch_again(world: &mut World, digest: Digest) {
    for release in world.objects.releases.values() {
        let is_done = world.fetches.get(&release.id()) == Some(&Fetch::Done);
        if is_done && has_file(&release.spec, digest) {
            world.fetches.remove(&release.id());
        }
    }
}
