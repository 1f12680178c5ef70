//! `image load` and `unload`: keeps an archive for a cluster, and waits until its nodes have it.

use std::io::Write;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use axum::Json;
use axum::body::Body;
use axum::extract::State;
use axum::http::StatusCode;
use futures::StreamExt;
use windlass_api::objects::{Cluster, LoadedImage, Role};
use windlass_api::operator::{ImageReceipt, UnloadQuery};
use windlass_api::{Digest, Kind, Meta, Name, Subject, Uid};
use windlass_plan::{Contact, World};
use windlass_release::image::full_name;
use windlass_system::files;
use windlass_system::keys::Hasher;

use super::operators::{Place, authorise, cluster, host_of};
use super::{Answer, Caller, Refusal};
use crate::Hub;

/// A sender that loses its power never closes the connection.
const STALLED: Duration = Duration::from_secs(60);

pub(super) async fn load(
    State(hub): State<Arc<Hub>>,
    caller: Caller,
    place: Place,
    body: Body,
) -> Answer<Json<ImageReceipt>> {
    let subject = authorise(&hub, &caller, "create", Kind::Cluster, place, "images").await?;
    let target = cluster(&hub, &subject).await?;
    let uploading = hub.uploading.read().await;
    let image = receive(&hub, body).await?;
    let names = Vec::from_iter(image.names.iter().map(|name| full_name(name)));
    if let Some(taken) = hub
        .state
        .read(|state| system_images(&state.world, &target))
        .iter()
        .find(|it| names.contains(it))
    {
        let why = format!(
            "{taken} is an image of the cluster's release, which every node depends on; give yours another name"
        );
        return Err(Refusal(StatusCode::BAD_REQUEST, why));
    }
    let is_superseded = |older: &LoadedImage| {
        older
            .names
            .iter()
            .all(|name| names.contains(&full_name(name)))
    };
    let cluster = edit_images(&hub, &subject, |images| {
        images.retain(|older| *older != image);
        images.push(image.clone());
    })
    .await?;
    let is_listed = |world: &World| {
        world
            .objects
            .clusters
            .get(&subject.key)
            .and_then(|it| it.status.as_ref())
            .is_none_or(|it| it.images.contains(&image))
    };
    hub.state
        .until(Duration::from_secs(60), |state| is_listed(&state.world))
        .await;
    drop(uploading);

    let is_importing = |world: &World| {
        imports(world, cluster.id(), image.sha256).any(|(_, import)| import == Import::Running)
    };
    hub.state
        .until(Duration::from_secs(600), |state| {
            !is_importing(&state.world)
        })
        .await;
    let mut receipt = ImageReceipt {
        names: image.names.clone(),
        loaded: Vec::new(),
        pending: Vec::new(),
    };
    let mut refusal = None;
    for (node, import) in hub
        .state
        .read(|state| imports(&state.world, cluster.id(), image.sha256).collect::<Vec<_>>())
    {
        match import {
            Import::Done => receipt.loaded.push(node),
            Import::Running => receipt.pending.push((node, "it is still importing".into())),
            Import::Held(reason) => receipt.pending.push((node, reason)),
            Import::Refused(reason) => receipt.pending.push((node, refusal.insert(reason).clone())),
        }
    }
    // An archive that no node takes is forgotten. One that is kept displaces those that it makes needless.
    if let Some(reason) = refusal.filter(|_| receipt.loaded.is_empty()) {
        edit_images(&hub, &subject, |images| {
            images.retain(|other| *other != image)
        })
        .await?;
        return Err(Refusal(
            StatusCode::BAD_REQUEST,
            format!("no node can import the archive: {reason}"),
        ));
    }
    let displace = |images: &mut Vec<LoadedImage>| {
        let newer = images.split_off(images.iter().position(|other| *other == image).unwrap_or(0));
        images.retain(|older| !is_superseded(older));
        images.extend(newer);
    };
    edit_images(&hub, &subject, displace).await?;
    Ok(Json(receipt))
}

/// The names of the images that the cluster's nodes get from their releases.
fn system_images(world: &World, cluster: &Cluster) -> Vec<String> {
    let machines = world
        .objects
        .machines
        .values()
        .filter(|machine| machine.spec.cluster.uid == cluster.id());
    let releases =
        machines.filter_map(|machine| world.objects.releases.with_uid(machine.spec.release.uid));
    let images = releases
        .flat_map(|release| release.spec.artifacts.iter())
        .flat_map(|artifacts| &artifacts.images);
    images.map(|image| full_name(&image.name)).collect()
}

/// The archive goes once none of its names is left.
pub(super) async fn unload(
    State(hub): State<Arc<Hub>>,
    caller: Caller,
    place: Place,
    axum::extract::Query(UnloadQuery { name }): axum::extract::Query<UnloadQuery>,
) -> Answer<()> {
    let subject = authorise(&hub, &caller, "create", Kind::Cluster, place, "images").await?;
    let is_it = |loaded: &String| full_name(loaded) == full_name(&name);
    let loaded = cluster(&hub, &subject)
        .await?
        .status
        .unwrap_or_default()
        .images;
    if !loaded.iter().flat_map(|image| &image.names).any(is_it) {
        let why = format!(
            "{name} has not been loaded; `windlass image list {}` lists those that have",
            subject.key.name
        );
        return Err(Refusal(StatusCode::NOT_FOUND, why));
    }
    let forget = |images: &mut Vec<LoadedImage>| {
        images
            .iter_mut()
            .for_each(|image| image.names.retain(|loaded| !is_it(loaded)));
        images.retain(|image| !image.names.is_empty());
    };
    edit_images(&hub, &subject, forget).await.map(drop)
}

async fn edit_images(
    hub: &Hub,
    subject: &Subject,
    edit: impl Fn(&mut Vec<LoadedImage>),
) -> Answer<Cluster> {
    super::operators::edit_status(hub, subject, |status| edit(&mut status.images)).await
}

/// An upload as a draft, with its digest and size.
pub(super) async fn receive_file(
    hub: &Hub,
    body: Body,
) -> Answer<(tempfile::NamedTempFile, Digest, u64)> {
    let (mut draft, mut hasher, mut size) = (hub.uploads.draft()?, Hasher::default(), 0);
    let mut chunks = body.into_data_stream();
    while let Some(chunk) = tokio::time::timeout(STALLED, chunks.next())
        .await
        .context("the upload has stalled")?
        .transpose()?
    {
        draft.write_all(&chunk)?;
        hasher.update(&chunk);
        size += chunk.len() as u64;
    }
    Ok((draft, hasher.finish(), size))
}

async fn receive(hub: &Hub, body: Body) -> Answer<LoadedImage> {
    let (mut draft, mut sha256, mut size) = receive_file(hub, body).await?;
    let names = windlass_release::image::names(draft.path())
        .map_err(|error| Refusal(StatusCode::BAD_REQUEST, error.to_string()))?;
    tokio::task::block_in_place(|| {
        let (renamed, mut hasher) = (hub.uploads.draft()?, Hasher::default());
        if windlass_release::image::with_full_names(draft.path(), renamed.as_file())? {
            size = std::io::copy(&mut renamed.reopen()?, &mut hasher)?;
            (draft, sha256) = (renamed, hasher.finish());
        }
        files::commit(draft, &hub.uploads.path(sha256), files::PRIVATE)
    })?;
    Ok(LoadedImage {
        sha256,
        size,
        names,
    })
}

#[derive(PartialEq)]
enum Import {
    Done,
    Running,
    Held(String),
    Refused(String),
}

/// How far each worker of a cluster is with an archive.
fn imports(world: &World, cluster: Uid, archive: Digest) -> impl Iterator<Item = (Name, Import)> {
    let machines = world.objects.machines.values();
    machines
        .filter(move |it| {
            it.spec.cluster.uid == cluster && it.spec.role == Role::Worker && !it.is_deleting()
        })
        .map(move |machine| {
            let import =
                match host_of(world, machine.id()).and_then(|host| world.contacts.get(&host)) {
                    Some(Contact::Reporting(report)) => match report.machines.get(&machine.id()) {
                        Some(report) if report.images.contains(&archive) => Import::Done,
                        Some(report) if report.refused_images.contains_key(&archive) => {
                            Import::Refused(report.refused_images[&archive].clone())
                        }
                        report => report
                            .and_then(|report| report.error.clone())
                            .map_or(Import::Running, Import::Held),
                    },
                    _ => Import::Held("its host is not reporting".into()),
                };
            (machine.name(), import)
        })
}
