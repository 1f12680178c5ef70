//! `release export` and `release import`: one release as one file.

use std::path::{Path, PathBuf};

use anyhow::Result;
use windlass_api::{Meta, Name};
use windlass_release::{Bundle, Upstream};

use crate::home::Home;
use crate::releases;
use crate::ui::{Spinner, print, refuse};

#[derive(clap::Args)]
pub struct Export {
    release: Name,
    /// Where to write it [default: RELEASE.bundle]
    file: Option<PathBuf>,
}

pub async fn export(home: &Home, Export { release, file }: Export) -> Result<()> {
    let release = releases::find_anywhere(home, &release).await?;
    let path = file.unwrap_or_else(|| format!("{}.bundle", release.name()).into());
    let name = path.display();
    if path.symlink_metadata().is_ok() && !Bundle::begins(&path) {
        refuse!("{name} exists and is not a bundle; name another file");
    }
    let folder = path.parent().unwrap_or(Path::new(""));
    if !folder.as_os_str().is_empty() && !folder.is_dir() {
        refuse!("there is no folder {}", folder.display());
    }
    let installed = releases::install(home, &release.spec).await?;
    let spinner = Spinner::start(format!("writing {name}"));
    let upstream = Upstream::new()?;
    for download in installed.artifacts.files() {
        home.cache().fetch(download, &upstream, drop).await?;
    }
    let digest = Bundle::write(&home.cache(), &release, &path)?;
    spinner.finish();
    print(format!("{digest}  {name}"));
    Ok(())
}

pub async fn import(home: &Home, path: &Path) -> Result<()> {
    let bundle = releases::open_bundle(path)?;
    let (objects, session) = releases::known(home).await?;
    if releases::is_taken(&objects, &bundle.release) {
        let subject = bundle.release.subject();
        refuse!(
            "{subject} is another release, and none can change; delete it first\nNothing was changed."
        );
    }
    if let Some(session) = session {
        return releases::send_bundle(&session, &bundle, path).await;
    }
    home.create_cache()?;
    bundle.unpack(&home.cache())?;
    releases::install(home, &bundle.release.spec).await?;
    releases::remember(home, &bundle.release)
}
