//! Keeping the releases' images, and the user's, in containerd, and dropping those of releases that have been left.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result};
use windlass_api::objects::LoadedImage;
use windlass_api::{Architecture, Digest};
use windlass_release::image::full_name;
use windlass_system::{Task, files, programs};

use super::{CONTAINERD_SOCKET, Node};
use crate::disk;
use crate::machine::Machine;

/// containerd's database is looked at this often, and its images are listed only if that has changed.
const LOOK_EVERY: Duration = Duration::from_secs(2);
const DATABASE: &str = "containerd/io.containerd.metadata.v1.bolt/meta.db";

#[derive(Default)]
pub(super) struct Images {
    /// Names in users' archives that containerd lists otherwise, so that their absence means nothing.
    unlisted: BTreeSet<String>,
    /// Wakes the worker when an image is lost.
    watch: Option<Task>,
}

/// containerd's own client.
#[derive(Clone)]
struct Ctr(PathBuf);

impl Ctr {
    async fn images(&self, arguments: &[&OsStr]) -> Result<String> {
        let fixed = [
            "--address",
            CONTAINERD_SOCKET,
            "--namespace",
            "k8s.io",
            "images",
        ]
        .map(OsStr::new);
        programs::run(&self.0.to_string_lossy(), [&fixed, arguments].concat(), "").await
    }

    /// Each name, with the digest that it stands for.
    async fn list(&self) -> Result<BTreeMap<String, String>> {
        let table = self.images(&["list".as_ref()]).await?;
        let rows = table
            .lines()
            .skip(1)
            .map(|row| row.split_whitespace().map(String::from));
        Ok(rows
            .filter_map(|mut cells| Some((cells.next()?, cells.nth(1)?)))
            .collect())
    }

    /// The label keeps an image from the kubelet's collection, from containerd 1.7 on.
    async fn import(&self, archive: &Path, names: &[String]) -> Result<()> {
        self.images(&["import".as_ref(), archive.as_ref()]).await?;
        for name in names {
            let _ = self
                .images(
                    &[
                        "label",
                        "--",
                        &full_name(name),
                        "io.cri-containerd.pinned=pinned",
                    ]
                    .map(OsStr::new),
                )
                .await;
        }
        Ok(())
    }

    /// Lets pods name each of these images by its digest too.
    async fn alias(
        &self,
        names: &BTreeSet<String>,
        listed: &BTreeMap<String, String>,
    ) -> Result<()> {
        for (name, digest) in listed
            .iter()
            .filter(|(name, _)| names.contains(*name) && !name.contains('@'))
        {
            let by_digest = format!(
                "{}@{digest}",
                name.rsplit_once(':')
                    .map_or(name.as_str(), |(repository, _)| repository)
            );
            self.images(&["tag", "--force", "--", name, &by_digest].map(OsStr::new))
                .await?;
        }
        Ok(())
    }

    /// An image stays on disk while it is listed by its ID or its digest, so those go too unless it has another name.
    async fn remove(&self, name: &str) -> Result<()> {
        let present = self.list().await?;
        let aliases = present
            .iter()
            .filter(|(other, digest)| *other != name && present.get(name) == Some(digest));
        let mut ids: Vec<_> = aliases.map(|(alias, _)| alias.as_str()).collect();
        if !ids.iter().all(|alias| alias.contains("sha256:")) {
            ids.clear();
        }
        self.images(&Vec::from_iter(
            ["remove", "--", name]
                .into_iter()
                .chain(ids)
                .map(OsStr::new),
        ))
        .await
        .map(drop)
    }
}

impl Images {
    pub async fn keep(&mut self, machine: &Machine, node: &Node<'_>) -> Result<()> {
        // ctr pauses a whole second when it finds no socket.
        let listening = async {
            while tokio::net::UnixStream::connect(CONTAINERD_SOCKET)
                .await
                .is_err()
            {
                tokio::time::sleep(Duration::from_millis(20)).await;
            }
        };
        self.watch = None;
        tokio::time::timeout(Duration::from_secs(20), listening)
            .await
            .ok()
            .context("containerd is not listening")?;
        let ctr = Ctr(node.runtime("ctr"));
        let present = ctr.list().await?.into_keys().collect();
        let mut expected = keep_system(machine, node, &ctr, &present).await?;
        expected.extend(
            self.keep_loaded(machine, &node.duty.images, &ctr, &present)
                .await?,
        );
        drop_unloaded(machine, &ctr, &expected).await?;
        self.watch = Some(Task::spawn(watch(machine.clone(), ctr, expected)));
        Ok(())
    }

    /// Two archives may hold the same name, and the later one must win. So once one is imported, all after it are too.
    async fn keep_loaded(
        &mut self,
        machine: &Machine,
        loaded: &[LoadedImage],
        ctr: &Ctr,
        present: &BTreeSet<String>,
    ) -> Result<BTreeSet<String>> {
        let record = machine.folder.join("images.json");
        let recorded = files::load::<Vec<Digest>>(&record)?.unwrap_or_default();
        let (mut before, mut done, mut refused) =
            (recorded.as_slice(), Vec::new(), BTreeMap::new());
        let mut expected = BTreeSet::new();
        for image in loaded {
            let names = BTreeSet::from_iter(image.names.iter().map(|name| full_name(name)));
            let is_whole = names
                .iter()
                .all(|name| present.contains(name) || self.unlisted.contains(name));
            if let Some(place) = before
                .iter()
                .position(|digest| *digest == image.sha256)
                .filter(|_| is_whole)
            {
                before = &before[place + 1..];
            } else {
                // The archive, containerd's copy of it, and the files in it.
                let room = disk::make_sure_of(&machine.host, image.size.saturating_mul(3));
                room.with_context(|| format!("cannot import {}", image.names.join(", ")))?;
                let blobs = machine.host.cache().blobs();
                let archive = blobs
                    .fetch(
                        image.sha256,
                        image.size,
                        machine.host.blob(image.sha256),
                        drop,
                    )
                    .await;
                let archive = archive.with_context(|| {
                    format!("cannot get {} from the hub", image.names.join(", "))
                })?;
                // It may hold more than is still wanted.
                note_loaded(
                    machine,
                    windlass_release::image::names(&archive).unwrap_or_default(),
                )?;
                let imported = ctr.import(&archive, &image.names).await;
                files::remove(&archive)?;
                match imported {
                    Err(error) if recorded.contains(&image.sha256) => {
                        return Err(
                            error.context(format!("cannot restore {}", image.names.join(", ")))
                        );
                    }
                    Err(error) => {
                        refused.insert(image.sha256, format!("{error:#}"));
                        continue;
                    }
                    Ok(()) => before = &[],
                }
                let listed = ctr.list().await?;
                ctr.alias(&names, &listed).await?;
                self.unlisted.extend(
                    names
                        .iter()
                        .filter(|name| !listed.contains_key(*name))
                        .cloned(),
                );
            }
            note_loaded(machine, image.names.clone())?;
            expected.extend(&names - &self.unlisted);
            done.push(image.sha256);
        }
        files::save(&record, &done)?;
        machine.report(|report| {
            (report.images, report.refused_images) = (done.into_iter().collect(), refused)
        });
        Ok(expected)
    }
}

/// Holds the names of all that has been imported for a user, and may still be there.
fn loaded_record(machine: &Machine) -> PathBuf {
    machine.folder.join("loaded-images.json")
}

fn note_loaded(machine: &Machine, names: Vec<String>) -> Result<()> {
    let mut all = files::load::<BTreeSet<String>>(&loaded_record(machine))?.unwrap_or_default();
    all.extend(names.iter().map(|name| full_name(name)));
    files::save(&loaded_record(machine), &all)
}

/// Containers that run keep their files, and pulled images are the kubelet's to collect.
async fn drop_unloaded(machine: &Machine, ctr: &Ctr, wanted: &BTreeSet<String>) -> Result<()> {
    let Some(loaded) = files::load::<BTreeSet<String>>(&loaded_record(machine))? else {
        return Ok(());
    };
    for name in loaded.difference(wanted) {
        ctr.remove(name)
            .await
            .with_context(|| format!("cannot remove {name}"))?;
    }
    files::save(&loaded_record(machine), &(&loaded & wanted))
}

/// Those of staged releases too, since add-ons are upgraded before nodes are. Returns the names that are now there.
async fn keep_system(
    machine: &Machine,
    node: &Node<'_>,
    ctr: &Ctr,
    present: &BTreeSet<String>,
) -> Result<BTreeSet<String>> {
    let releases = || {
        [&node.assignment.release]
            .into_iter()
            .chain(node.assignment.staged.values())
    };
    let recipes = releases()
        .filter_map(|release| release.artifacts_for(Architecture::NATIVE))
        .flat_map(|it| &it.images);
    let wanted = BTreeSet::from_iter(recipes.map(|recipe| full_name(&recipe.name)));
    let is_loaded = |name: &String| {
        node.duty
            .images
            .iter()
            .flat_map(|it| &it.names)
            .any(|it| full_name(it) == *name)
    };

    let record = machine.folder.join("system-images.json");
    let before = files::load::<BTreeSet<String>>(&record)?.unwrap_or_default();
    for name in before
        .difference(&wanted)
        .filter(|name| present.contains(*name) && !is_loaded(name))
    {
        ctr.remove(name)
            .await
            .with_context(|| format!("cannot remove {name}"))?;
    }
    files::save(&record, &wanted)?;

    let mut there = BTreeSet::new();
    for release in Vec::from_iter(releases().filter_map(|release| machine.host.installed(release)))
    {
        for recipe in &release.artifacts.images {
            if there.insert(full_name(&recipe.name)) && !present.contains(&full_name(&recipe.name))
            {
                tracing::info!("importing {}", recipe.name);
                let imported = ctr
                    .import(&release.image(recipe), std::slice::from_ref(&recipe.name))
                    .await;
                imported.with_context(|| format!("cannot import {}", recipe.name))?;
            }
        }
    }
    Ok(there)
}

async fn watch(machine: Machine, ctr: Ctr, expected: BTreeSet<String>) {
    let mut seen = None;
    loop {
        tokio::time::sleep(LOOK_EVERY).await;
        let written = machine
            .folder
            .join(DATABASE)
            .metadata()
            .and_then(|metadata| metadata.modified())
            .ok();
        if (written.is_none() || written != seen)
            && let Ok(present) = ctr.list().await
        {
            seen = written;
            if !expected.iter().all(|name| present.contains_key(name)) {
                return machine.wake();
            }
        }
    }
}
