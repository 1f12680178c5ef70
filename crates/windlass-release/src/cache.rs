//! A folder of releases that are ready to run.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use futures::future::try_join_all;
use tokio::task::spawn_blocking;
use windlass_api::objects::{Artifacts, Download, ImageRecipe, Release, ReleaseSpec};
use windlass_api::{Architecture, Digest, Meta};
use windlass_system::files;
use windlass_system::keys::sha256;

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
        Ok(Installed {
            folder: self.0.clone(),
            artifacts: artifacts.clone(),
        })
    }

    /// The release, if all of it is here.
    pub fn installed(&self, release: &ReleaseSpec) -> Option<Installed> {
        self.locate(release).ok().filter(|it| {
            it.artifacts
                .downloads
                .iter()
                .all(|download| it.has(download))
                && it
                    .artifacts
                    .images
                    .iter()
                    .all(|recipe| it.image(recipe).exists())
        })
    }

    /// Gets one file as it was published, unless it is here. `progress` is told the bytes held of it.
    pub async fn fetch(
        &self,
        download: &Download,
        source: &impl Source,
        progress: impl Fn(u64),
    ) -> Result<PathBuf> {
        let (blobs, request) = (self.blobs(), source.request(download)?);
        let fetched = blobs
            .fetch(download.sha256, download.size, request, progress)
            .await;
        fetched.with_context(|| format!("cannot download {}", download.label()))
    }

    /// Gets whatever is missing of `release`. `progress` is told each file's digest and the bytes held of it.
    pub async fn install(
        &self,
        release: &ReleaseSpec,
        source: &impl Source,
        progress: impl Fn(Digest, u64) + Sync,
    ) -> Result<Installed> {
        let installed = self.locate(release)?;
        let (this, progress) = (&installed, &progress);
        let get = async |download: &Download, is_needed: bool| {
            if is_needed {
                let archive = self
                    .fetch(download, source, |held| progress(download.sha256, held))
                    .await?;
                let (paths, folder) = (download.programs.clone(), this.folder_of(download));
                if !paths.is_empty() {
                    let unpacked =
                        spawn_blocking(move || unpack::programs(&archive, &paths, &folder)).await?;
                    unpacked.with_context(|| format!("cannot unpack {}", download.label()))?;
                }
            }
            progress(download.sha256, download.size);
            anyhow::Ok(())
        };
        let mut gets = Vec::new();
        for download in &this.artifacts.downloads {
            gets.push(get(download, !this.has(download)));
        }
        for recipe in &this.artifacts.images {
            for part in &recipe.parts {
                gets.push(get(part, !this.image(recipe).exists()));
            }
        }
        try_join_all(gets).await?;
        let blobs = self.blobs();
        spawn_blocking(move || installed.assemble_images(&blobs).map(|()| installed)).await?
    }

    /// Every download, folder of programs and image that is here.
    pub fn entries(&self) -> BTreeSet<PathBuf> {
        ["blobs/sha256", "programs", "images"]
            .iter()
            .flat_map(|folder| files::entries(&self.0.join(folder)))
            .collect()
    }

    /// Those that `release` has, or would have.
    pub fn entries_of(&self, release: &ReleaseSpec) -> BTreeSet<PathBuf> {
        let Ok(installed) = self.locate(release) else {
            return BTreeSet::new();
        };
        let Artifacts {
            downloads, images, ..
        } = &installed.artifacts;
        let blobs = installed
            .artifacts
            .files()
            .into_iter()
            .map(|download| self.blobs().path(download.sha256));
        (blobs.flat_map(|blob| [blob.with_extension("partial"), blob]))
            .chain(
                downloads
                    .iter()
                    .map(|download| installed.folder_of(download)),
            )
            .chain(images.iter().map(|recipe| installed.image(recipe)))
            .collect()
    }

    /// Notes a Release for which there is no hub, so that it can be exported.
    pub fn remember(&self, release: &Release) -> Result<()> {
        files::write(
            &self.0.join(format!("releases/{}.json", release.name())),
            files::encode(release)?,
            files::PUBLIC,
        )
    }

    /// The Releases that were noted so.
    pub fn remembered(&self) -> Result<Vec<Release>> {
        let records = files::entries(&self.0.join("releases"))
            .into_iter()
            .filter(|it| it.extension().is_some());
        records
            .filter_map(|record| files::load(&record).transpose())
            .collect()
    }
}

impl Installed {
    fn folder_of(&self, download: &Download) -> PathBuf {
        self.folder
            .join("programs")
            .join(download.sha256.to_string())
    }

    fn has(&self, download: &Download) -> bool {
        download
            .program_names()
            .all(|name| self.folder_of(download).join(name).exists())
    }

    /// The path of one of its programs.
    pub fn program(&self, name: &str) -> Result<PathBuf> {
        let download = self
            .artifacts
            .download_of(name)
            .with_context(|| format!("the release has no program {name}"))?;
        Ok(self.folder_of(download).join(name))
    }

    /// Whether `program` is this release's build of `name`, in whichever cache. If it has none, that is the host's.
    pub fn is_own(&self, name: &str, program: &Path) -> bool {
        match self.artifacts.download_of(name) {
            Some(download) => program.ends_with(format!("{}/{name}", download.sha256)),
            None => program == Path::new(name),
        }
    }

    /// The path of one of its image archives.
    pub fn image(&self, recipe: &ImageRecipe) -> PathBuf {
        let source = recipe
            .program
            .as_ref()
            .and_then(|name| Some((name.as_str(), self.artifacts.download_of(name.as_str())?)));
        let mut source = source
            .map(|(name, download)| format!("{name} {}", download.sha256))
            .unwrap_or_default();
        source.extend(recipe.parts.iter().map(|part| part.sha256.to_string()));
        self.folder.join("images").join(format!(
            "{}.tar",
            sha256(format!("{} {source}", recipe.name).as_bytes())
        ))
    }

    fn assemble_images(&self, blobs: &Blobs) -> Result<()> {
        for recipe in self
            .artifacts
            .images
            .iter()
            .filter(|recipe| !self.image(recipe).exists())
        {
            if !recipe.parts.is_empty() {
                let mut draft = files::draft(&self.image(recipe))?;
                let parts: Vec<_> = recipe
                    .parts
                    .iter()
                    .map(|part| blobs.path(part.sha256))
                    .collect();
                image::gather(&recipe.name, &parts, &mut draft)?;
                files::commit(draft, &self.image(recipe), files::PUBLIC)?;
                continue;
            }
            let (name, program) = match &recipe.program {
                Some(name) => (name.as_str(), std::fs::read(self.program(name.as_str())?)?),
                None => ("pause", pause::program()?),
            };
            files::write(
                &self.image(recipe),
                image::assemble(&recipe.name, name, &program)?,
                files::PUBLIC,
            )?;
        }
        Ok(())
    }
}
