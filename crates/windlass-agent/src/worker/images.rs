//! Putting the release's images, and the user's, into containerd.

use std::{collections::BTreeMap, ffi::OsStr, path::Path, time::Duration};

use anyhow::{Context, Result};
use windlass_api::{Digest, objects::LoadedImage};
use windlass_release::Installed;
use windlass_system::{files, programs};

use super::CONTAINERD_SOCKET;
use crate::machine::Machine;

async fn ctr_images(arguments: &[&OsStr]) -> Result<String> {
    let fixed = ["--address", CONTAINERD_SOCKET, "--namespace", "k8s.io", "images"].map(OsStr::new);
    programs::run("ctr", [&fixed, arguments].concat(), "").await
}

async fn import_archive(archive: &Path) -> Result<()> {
    ctr_images(&["import".as_ref(), archive.as_ref()]).await.map(drop)
}

pub(super) async fn import(machine: &Machine, release: &Installed, loaded: &[LoadedImage]) -> Result<()> {
    // ctr pauses a whole second when it finds no socket.
    let listening = async {
        while tokio::net::UnixStream::connect(CONTAINERD_SOCKET).await.is_err() {
            tokio::time::sleep(Duration::from_millis(20)).await;
        }
    };
    tokio::time::timeout(Duration::from_secs(20), listening).await.ok().context("containerd is not listening")?;

    let present = ctr_images(&["list".as_ref(), "--quiet".as_ref()]).await?;
    for recipe in release.artifacts.images.iter().filter(|recipe| !present.lines().any(|name| name == recipe.name)) {
        import_archive(&release.image(recipe)).await.with_context(|| format!("cannot import {}", recipe.name))?;
        // Keeps it from the kubelet's image collection, from containerd 1.7 on.
        ctr_images(&["label", &recipe.name, "io.cri-containerd.pinned=pinned"].map(OsStr::new)).await?;
    }
    import_loaded(machine, loaded).await
}

/// Two archives may hold the same name, and the later one must win. So once one is imported, all after it are too.
async fn import_loaded(machine: &Machine, loaded: &[LoadedImage]) -> Result<()> {
    let record = machine.folder.join("images.json");
    let before = files::load::<Vec<Digest>>(&record)?.unwrap_or_default();
    let (mut before, mut done, mut refused) = (before.as_slice(), Vec::new(), BTreeMap::new());
    for image in loaded {
        if let Some(place) = before.iter().position(|digest| *digest == image.sha256) {
            before = &before[place + 1..];
        } else {
            let blobs = machine.host.cache().blobs();
            let archive = blobs.fetch(image.sha256, image.size, machine.host.blob(image.sha256), drop).await;
            let archive = archive.with_context(|| format!("cannot get {} from the hub", image.names.join(", ")))?;
            let imported = import_archive(&archive).await;
            files::remove(&archive)?;
            if let Err(error) = imported {
                refused.insert(image.sha256, format!("{error:#}"));
                continue;
            }
            before = &[];
        }
        done.push(image.sha256);
    }
    files::save(&record, &done)?;
    machine.report(|report| (report.images, report.refused_images) = (done.into_iter().collect(), refused));
    Ok(())
}
