//! Keeping this hub's copy of each shared file. A hub fetches what it lacks from any other that has it.
//!
//! Only a file that an inventory has listed, and a later one does not, is deleted. So a hub that lacks a file never
//! causes another to drop it.

use std::collections::BTreeSet;
use std::io::Write;
use std::sync::Mutex;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use futures::future::join_all;
use tokio::task::block_in_place;
use windlass_api::hubs::{Inventory, SharedFile};
use windlass_api::objects::ReleaseSpec;
use windlass_backup::check_room;
use windlass_client::hub::send;
use windlass_client::peers::Peer;
use windlass_linux::files;
use windlass_release::Upstream;

use super::places::Places;
use crate::artifacts;
use crate::settings::Settings;

/// A new file may be in no inventory yet.
const KEPT_UNLISTED: Duration = Duration::from_secs(30);
const LONGEST_COPY: Duration = Duration::from_secs(1800);

pub(super) struct Copies {
    pub places: Places,
    store_release: ReleaseSpec,
    /// The files that are here because they have been listed.
    listed: Mutex<BTreeSet<SharedFile>>,
}

impl Copies {
    pub fn open(settings: &Settings) -> Result<Self> {
        let places = Places::of(settings);
        let listed = files::load_unless_damaged(&record_in(&places))?;
        Ok(Self {
            places,
            store_release: settings.store_release.clone(),
            listed: Mutex::new(listed.unwrap_or_default()),
        })
    }

    fn listed(&self) -> std::sync::MutexGuard<'_, BTreeSet<SharedFile>> {
        self.listed
            .lock()
            .unwrap_or_else(|error| error.into_inner())
    }

    /// Fetches each of these files that a peer has. `on_copy` is called before each.
    pub async fn fetch(
        &self,
        peers: &[Peer],
        wanted: &BTreeSet<SharedFile>,
        on_copy: impl Fn(),
    ) -> Result<()> {
        if wanted.is_empty() {
            return Ok(());
        }
        let ask = async |peer: &Peer| {
            let request = peer.0.post("held").json(wanted);
            let answer = send(request.timeout(Duration::from_secs(3))).await.ok()?;
            answer.json::<Vec<SharedFile>>().await.ok()
        };
        let mut outcome = Ok(());
        let answers = join_all(peers.iter().map(ask)).await;
        for (peer, held) in peers.iter().zip(&answers) {
            for file in held.iter().flatten().filter(|file| !self.places.has(file)) {
                on_copy();
                let copied = self.copy(peer, file).await;
                outcome = outcome.and(copied);
            }
        }
        outcome?;
        let silent = answers.iter().filter(|held| held.is_none()).count();
        let is_missing = |file: &SharedFile| match file {
            // It may be of a Release that no hub has downloaded.
            SharedFile::Download(_) => silent == peers.len() && !self.places.has(file),
            _ => !self.places.has(file),
        };
        ensure!(
            silent == 0 || !wanted.iter().any(is_missing),
            "it lacks files, and a hub that may have them does not answer"
        );
        Ok(())
    }

    async fn copy(&self, peer: &Peer, file: &SharedFile) -> Result<()> {
        let path = self.places.path(file)?;
        let copied = async {
            let mut answer = send(peer.file(file).timeout(LONGEST_COPY)).await?;
            let mut draft = files::draft(&path)?;
            let size = answer.content_length().unwrap_or_default();
            check_room(path.parent().unwrap_or(&path), size)?;
            while let Some(chunk) = answer.chunk().await? {
                draft.write_all(&chunk)?;
            }
            let mut mode = files::PUBLIC;
            if !matches!(file, SharedFile::Download(_)) {
                mode = files::PRIVATE;
                self.listed().insert(file.clone());
            }
            anyhow::Ok(block_in_place(|| files::commit(draft, &path, mode))?)
        };
        let failed = || format!("cannot copy {}", path.display());
        copied.await.with_context(failed)
    }

    /// Unpacks each release whose files are here, so that a hub which takes over has it ready.
    pub async fn unpack(&self, inventory: &Inventory) -> Result<()> {
        let cache = &self.places.cache;
        for spec in &inventory.releases {
            let is_here = cache.locate(spec).is_ok_and(|release| {
                let mut files = release.artifacts.files().into_iter();
                files.all(|file| cache.blobs().path(file.sha256).exists())
            });
            if is_here && cache.installed(spec).is_none() {
                cache.install(spec, &Upstream::new()?, |_, _| ()).await?;
            }
        }
        Ok(())
    }

    /// Notes what is listed. A standby also deletes what no longer is; the active hub does that as it deletes objects.
    pub fn tidy(&self, inventory: &Inventory, is_standby: bool) -> Result<()> {
        let mut listed = self.listed();
        let dropped = Vec::from_iter(listed.difference(&inventory.files).cloned());
        for file in dropped {
            let path = self.places.path(&file)?;
            let age = path.metadata().and_then(|file| file.modified()).ok();
            let age = age.and_then(|written| written.elapsed().ok());
            if is_standby && inventory.is_whole && age.is_some_and(|age| age > KEPT_UNLISTED) {
                files::remove(&path)?;
            }
            if !path.exists() {
                listed.remove(&file);
            }
        }
        listed.extend(inventory.files.iter().cloned());
        files::save(&record_in(&self.places), &*listed)?;
        if is_standby && inventory.is_whole {
            let releases = inventory.releases.iter().chain([&self.store_release]);
            artifacts::keep_only(&self.places.cache, &self.places.folder, releases)?;
        }
        Ok(())
    }
}

fn record_in(places: &Places) -> std::path::PathBuf {
    places.folder.0.join("copies.json")
}

#[cfg(test)]
mod tests {
    use std::fs::File;
    use std::time::SystemTime;

    use super::*;

    #[test]
    fn standby_deletes_only_an_old_file_that_was_listed_and_no_longer_is() {
        let folder = tempfile::tempdir().unwrap();
        let copies = Copies::open(&Settings::sample(folder.path())).unwrap();
        let backup = |name: &str| SharedFile::Backup(name.into());
        let all = ["kept", "dropped", "new", "never listed"];
        for name in all {
            let path = copies.places.path(&backup(name)).unwrap();
            files::write(&path, "", files::PRIVATE).unwrap();
            if name != "new" {
                let long_ago = SystemTime::now() - 2 * KEPT_UNLISTED;
                File::open(path).unwrap().set_modified(long_ago).unwrap();
            }
        }
        let left_after = |names: &[&str], is_whole, is_standby| {
            let inventory = Inventory {
                files: names.iter().map(|name| backup(name)).collect(),
                is_whole,
                ..Inventory::default()
            };
            copies.tidy(&inventory, is_standby).unwrap();
            Vec::from_iter(
                all.into_iter()
                    .filter(|name| copies.places.has(&backup(name))),
            )
        };
        assert_eq!(left_after(&all[..3], true, true), all);
        assert_eq!(left_after(&["kept"], false, true), all);
        assert_eq!(left_after(&["kept"], true, false), all);
        assert_eq!(
            left_after(&["kept"], true, true),
            ["kept", "new", "never listed"]
        );
        assert!(copies.places.path(&backup("../site.json")).is_err());
    }
}
