//! Where on this machine the files are that every hub keeps a copy of.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Component, Path, PathBuf};

use anyhow::{Result, ensure};
use windlass_api::hubs::{Inventory, SharedFile};
use windlass_client::hub_folder::HubFolder;
use windlass_linux::files;
use windlass_release::{Blobs, Cache, mended};

use crate::settings::Settings;

pub(super) struct Places {
    pub folder: HubFolder,
    pub cache: Cache,
    backups: PathBuf,
}

fn below(folder: &Path, path: &Path) -> Result<PathBuf> {
    let goes_down = |part| matches!(part, Component::Normal(_));
    ensure!(
        path.components().all(goes_down),
        "{path:?} leaves its folder"
    );
    Ok(folder.join(path))
}

impl Places {
    pub fn of(settings: &Settings) -> Self {
        Self {
            folder: HubFolder(settings.folder.clone()),
            cache: Cache::new(&settings.cache),
            backups: settings.backups.clone(),
        }
    }

    pub fn path(&self, file: &SharedFile) -> Result<PathBuf> {
        match file {
            SharedFile::Upload(digest) => Ok(Blobs::new(self.folder.uploads()).path(*digest)),
            SharedFile::Download(digest) => Ok(self.cache.blobs().path(*digest)),
            SharedFile::Backup(path) => below(&self.backups, path),
        }
    }

    pub fn has(&self, file: &SharedFile) -> bool {
        self.path(file).is_ok_and(|path| path.is_file())
    }

    /// The files that an inventory calls for, and that are not here. A Release that nothing uses may be on no hub.
    pub fn missing(&self, inventory: &Inventory) -> BTreeSet<SharedFile> {
        let releases = inventory.releases.iter();
        let located = Vec::from_iter(releases.filter_map(|spec| self.cache.locate(spec).ok()));
        let of_releases = located.iter().flat_map(|release| release.artifacts.files());
        let digests = of_releases.chain(inventory.etcd.iter().flatten());
        let digests = digests.map(|download| download.sha256);
        let digests = digests.chain(inventory.charts.iter().map(|chart| chart.sha256));
        let all = inventory.files.iter().cloned();
        let all = all.chain(digests.map(SharedFile::Download));
        all.filter(|file| !self.has(file)).collect()
    }

    /// The parts of an inventory that are small records on this machine.
    pub fn read_records(&self) -> Inventory {
        let read = |path: PathBuf| {
            let name = path.file_name()?.to_str()?.to_owned();
            Some((name, files::read(&path).ok()?))
        };
        let logins = files::entries(&self.folder.logins()).into_iter();
        Inventory {
            charts: self.cache.imported_charts(),
            etcd: mended::noted(&self.cache),
            logins: BTreeMap::from_iter(logins.filter_map(read)),
            ..Inventory::default()
        }
    }

    /// Makes those records say what the active hub's do.
    pub fn write_records(&self, inventory: &Inventory) -> Result<()> {
        for (name, content) in &inventory.logins {
            let path = below(&self.folder.logins(), name.as_ref())?;
            files::write(&path, content, files::PRIVATE)?;
        }
        for chart in &inventory.charts {
            self.cache.note_chart(chart)?;
        }
        if let Some(etcd) = &inventory.etcd {
            mended::note(&self.cache, etcd)?;
        }
        Ok(())
    }
}
