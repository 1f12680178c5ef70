//! `release export` and `release import`: one release as one file.

use std::path::{Path, PathBuf};

use anyhow::{Result, bail};
use tokio_util::io::ReaderStream;
use windlass_api::{Meta, Name};
use windlass_plan::Objects;
use windlass_release::{Bundle, Upstream};
use windlass_system::tls::send;

use super::release;
use crate::home::Home;
use crate::output::{BadInput, print};
use crate::progress::Board;
use crate::session::Session;

pub async fn export(home: &Home, name: &Name, file: Option<PathBuf>) -> Result<()> {
    let release = release::find_anywhere(home, name).await?;
    let path = file.unwrap_or_else(|| format!("{}.bundle", release.name()).into());
    if path.symlink_metadata().is_ok() && !Bundle::begins(&path) {
        bail!(BadInput(format!(
            "{} exists and is not a bundle; name another file",
            path.display()
        )));
    }
    if let Some(folder) = path
        .parent()
        .filter(|folder| !folder.as_os_str().is_empty() && !folder.is_dir())
    {
        bail!(BadInput(format!("there is no folder {}", folder.display())));
    }
    let installed = release::install(home, &release.spec).await?;
    let (step, upstream) = (
        Board::default().step(format!("writing {}", path.display())),
        Upstream::new()?,
    );
    for download in installed.artifacts.files() {
        home.cache().fetch(download, &upstream, drop).await?;
    }
    let digest = Bundle::write(&home.cache(), &release, &path)?;
    step.finish();
    print(format_args!("{digest}  {}", path.display()));
    Ok(())
}

/// Refuses a file that is not whole, or that takes the name of a built-in release for another.
pub fn open(path: &Path) -> Result<Bundle> {
    let refuse = |why: String| BadInput(format!("{}: {why}\nNothing was changed.", path.display()));
    let bundle = Bundle::open(path).map_err(|error| refuse(format!("{error:#}")))?;
    if release::is_taken(&Objects::default(), &bundle.release) {
        bail!(refuse(format!(
            "its {} is not the built-in one of that name",
            bundle.release.subject()
        )));
    }
    Ok(bundle)
}

pub async fn import(home: &Home, path: &Path) -> Result<()> {
    let bundle = open(path)?;
    let (objects, session) = release::known(home).await?;
    if release::is_taken(&objects, &bundle.release) {
        let subject = bundle.release.subject();
        bail!(BadInput(format!(
            "{subject} is another release, and none can change; delete it first\nNothing was changed."
        )));
    } else if let Some(session) = session {
        return hand_to(&session, &bundle, path).await;
    }
    home.create_cache()?;
    bundle.unpack(&home.cache())?;
    release::install(home, &bundle.release.spec).await?;
    release::remember(home, &bundle.release)
}

/// The hub may be on another machine, so it is sent the file.
pub async fn hand_to(session: &Session, bundle: &Bundle, path: &Path) -> Result<()> {
    let step = Board::default().step(format!("sending {} to the hub", path.display()));
    let body = reqwest::Body::wrap_stream(ReaderStream::with_capacity(
        tokio::fs::File::open(path).await?,
        1 << 18,
    ));
    send(session.hub()?.post("bundles").body(body)).await?;
    step.finish();
    release::store(session, &bundle.release).await
}
