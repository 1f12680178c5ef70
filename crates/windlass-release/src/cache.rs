//! A folder of releases that are ready to run.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use futures::future::try_join_all;
use tokio::task::spawn_blocking;
use windlass_api::{
    Architecture,
    objects::{Artifacts, Download, ImageRecipe, ReleaseSpec},
};
use windlass_system::{files, keys::sha256};

use crate::{Blobs, Source, image, pause, unpack};

/// A folder of downloads, and of the programs and images made from them. All of it can be made again.
#[derive(Clone, Debug)]
pub struct Cache(PathBuf);

/// Where one release's programs and images are.
#[derive(Clone, Debug)]
pub struct Installed {
    folder: PathBuf,
    /// The release's artifacts for this machine.
    pub artifacts: Artifacts,
}

impl Cache {
    /// The cache in `folder`.
    pub fn new(folder: impl Into<PathBuf>) -> Self {
        Self(folder.into().join("v1"))
    }

    /// The folder that holds all of it. Anyone may read this one, whatever the mode of the folder around it.
    pub fn contents(&self) -> &Path {
        &self.0
    }

    /// Its downloads.
    pub fn blobs(&self) -> Blobs {
        Blobs::new(self.0.join("blobs"))
    }

    /// Where the files of `release` are, or would be.
    pub fn locate(&self, release: &ReleaseSpec) -> Result<Installed> {
        let (version, architecture) = (release.kubernetes, Architecture::NATIVE);
        let artifacts = release
            .artifacts_for(architecture)
            .with_context(|| format!("{version} has no artifacts for {architecture}"))?;
        Ok(Installed { folder: self.0.clone(), artifacts: artifacts.clone() })
    }

    /// The release, if all of it is here.
    pub fn installed(&self, release: &ReleaseSpec) -> Option<Installed> {
        self.locate(release).ok().filter(|it| {
            it.artifacts.downloads.iter().all(|download| it.has(download))
                && it.artifacts.images.iter().all(|recipe| it.image(recipe).exists())
        })
    }

    /// Gets whatever is missing of `release`. `progress` is told each download's index and the bytes held of it.
    pub async fn install(
        &self,
        release: &ReleaseSpec,
        source: &impl Source,
        progress: impl Fn(usize, u64) + Sync,
    ) -> Result<Installed> {
        let installed = self.locate(release)?;
        let (this, progress) = (&installed, &progress);
        let get = async |index: usize, download: &Download| {
            if !this.has(download) {
                let (request, label) = (source.request(download)?, download.label());
                let blobs = self.blobs();
                let archive = blobs.fetch(download.sha256, download.size, request, |held| progress(index, held)).await;
                let archive = archive.with_context(|| format!("cannot download {label}"))?;
                let (paths, folder) = (download.programs.clone(), this.folder_of(download));
                let unpacked = spawn_blocking(move || unpack::programs(&archive, &paths, &folder)).await?;
                unpacked.with_context(|| format!("cannot unpack {label}"))?;
            }
            progress(index, download.size);
            anyhow::Ok(())
        };
        let downloads = &installed.artifacts.downloads;
        try_join_all((0..downloads.len()).map(|index| get(index, &downloads[index]))).await?;
        spawn_blocking(move || installed.assemble_images().map(|()| installed)).await?
    }
}

impl Installed {
    fn folder_of(&self, download: &Download) -> PathBuf {
        self.folder.join("programs").join(download.sha256.to_string())
    }

    fn has(&self, download: &Download) -> bool {
        download.program_names().all(|name| self.folder_of(download).join(name).exists())
    }

    /// The path of one of its programs.
    pub fn program(&self, name: &str) -> Result<PathBuf> {
        let download =
            self.artifacts.download_of(name).with_context(|| format!("the release has no program {name}"))?;
        Ok(self.folder_of(download).join(name))
    }

    /// The path of one of its image archives.
    pub fn image(&self, recipe: &ImageRecipe) -> PathBuf {
        let source =
            recipe.program.as_ref().and_then(|name| Some((name.as_str(), self.artifacts.download_of(name.as_str())?)));
        let source = source.map(|(name, download)| format!("{name} {}", download.sha256)).unwrap_or_default();
        self.folder.join("images").join(format!("{}.tar", sha256(format!("{} {source}", recipe.name).as_bytes())))
    }

    fn assemble_images(&self) -> Result<()> {
        for recipe in self.artifacts.images.iter().filter(|recipe| !self.image(recipe).exists()) {
            let (name, program) = match &recipe.program {
                Some(name) => (name.as_str(), std::fs::read(self.program(name.as_str())?)?),
                None => ("pause", pause::program()?),
            };
            files::write(&self.image(recipe), image::assemble(&recipe.name, name, &program)?, files::PUBLIC)?;
        }
        Ok(())
    }
}
