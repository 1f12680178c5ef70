//! `image load`: keeps an archive for a cluster, and waits until its nodes have it.

use std::{io::Write, sync::Arc, time::Duration};

use anyhow::Context;
use axum::{Json, body::Body, extract::State, http::StatusCode};
use futures::StreamExt;
use windlass_agent::client::has_status;
use windlass_api::{
    Digest, Kind, Meta, Name, Subject, Uid,
    objects::{Cluster, LoadedImage, Role},
    operator::ImageReceipt,
};
use windlass_plan::{Contact, World};
use windlass_system::{files, keys::Hasher};

use super::{
    Answer, Caller, Refusal,
    operators::{Place, authorise, cluster, clusters, host_of},
};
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
    cluster(&hub, &subject).await?;
    let uploading = hub.uploading.read().await;
    let image = receive(&hub, body).await?;
    let is_superseded = |older: &LoadedImage| older.names.iter().all(|name| image.names.contains(name));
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
    hub.state.until(Duration::from_secs(60), |state| is_listed(&state.world)).await;
    drop(uploading);

    let is_importing =
        |world: &World| imports(world, cluster.id(), image.sha256).any(|(_, import)| import == Import::Running);
    hub.state.until(Duration::from_secs(600), |state| !is_importing(&state.world)).await;
    let mut receipt = ImageReceipt { names: image.names.clone(), loaded: Vec::new(), pending: Vec::new() };
    let mut refusal = None;
    for (node, import) in hub.state.read(|state| imports(&state.world, cluster.id(), image.sha256).collect::<Vec<_>>())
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
        edit_images(&hub, &subject, |images| images.retain(|other| *other != image)).await?;
        return Err(Refusal(StatusCode::BAD_REQUEST, format!("no node can import the archive: {reason}")));
    }
    let displace = |images: &mut Vec<LoadedImage>| {
        let newer = images.split_off(images.iter().position(|other| *other == image).unwrap_or(0));
        images.retain(|older| !is_superseded(older));
        images.extend(newer);
    };
    edit_images(&hub, &subject, displace).await?;
    Ok(Json(receipt))
}

async fn edit_images(hub: &Hub, subject: &Subject, edit: impl Fn(&mut Vec<LoadedImage>)) -> Answer<Cluster> {
    loop {
        let mut cluster = cluster(hub, subject).await?;
        edit(&mut cluster.status.get_or_insert_default().images);
        match clusters(hub, subject).replace_status(subject.key.name.as_str(), &Default::default(), &cluster).await {
            Err(error) if has_status(&error, 409) => {}
            stored => return Ok(stored?),
        }
    }
}

/// An upload as a draft, with its digest and size.
pub(super) async fn receive_file(hub: &Hub, body: Body) -> Answer<(tempfile::NamedTempFile, Digest, u64)> {
    let (mut draft, mut hasher, mut size) = (hub.uploads.draft()?, Hasher::default(), 0);
    let mut chunks = body.into_data_stream();
    while let Some(chunk) =
        tokio::time::timeout(STALLED, chunks.next()).await.context("the upload has stalled")?.transpose()?
    {
        draft.write_all(&chunk)?;
        hasher.update(&chunk);
        size += chunk.len() as u64;
    }
    Ok((draft, hasher.finish(), size))
}

async fn receive(hub: &Hub, body: Body) -> Answer<LoadedImage> {
    let (draft, sha256, size) = receive_file(hub, body).await?;
    let names = windlass_release::image::names(draft.path())
        .map_err(|error| Refusal(StatusCode::BAD_REQUEST, error.to_string()))?;
    tokio::task::block_in_place(|| files::commit(draft, &hub.uploads.path(sha256), files::PRIVATE))?;
    Ok(LoadedImage { sha256, size, names })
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
    machines.filter(move |it| it.spec.cluster.uid == cluster && it.spec.role == Role::Worker && !it.is_deleting()).map(
        move |machine| {
            let import = match host_of(world, machine.id()).and_then(|host| world.contacts.get(&host)) {
                Some(Contact::Reporting(report)) => match report.machines.get(&machine.id()) {
                    Some(report) if report.images.contains(&archive) => Import::Done,
                    Some(report) if report.refused_images.contains_key(&archive) => {
                        Import::Refused(report.refused_images[&archive].clone())
                    }
                    report => report.and_then(|report| report.error.clone()).map_or(Import::Running, Import::Held),
                },
                _ => Import::Held("its host is not reporting".into()),
            };
            (machine.name(), import)
        },
    )
}
