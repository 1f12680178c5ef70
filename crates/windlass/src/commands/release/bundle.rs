//! `release export` and `release import`: one release as one file.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use windlass_api::objects::{Object, PinnedChart};
use windlass_api::{Meta, Name};
use windlass_release::logins::host_of;
use windlass_release::signatures::{self, Charts};
use windlass_release::{Bundle, Upstream, chart};

use super::access::Access;
use super::signing::read_key;
use crate::home::Home;
use crate::session::Scope;
use crate::ui::{Spinner, print, refuse};
use crate::{manifest, releases};

#[derive(clap::Args)]
pub struct Export {
    release: Name,
    /// Where to write it [default: RELEASE.bundle]
    file: Option<PathBuf>,
    /// Also take the charts of the Addons in this manifest, or - for standard input
    #[arg(long, value_name = "FILE")]
    charts: Option<PathBuf>,
    /// Sign it with this file from `windlass keygen --signing`
    #[arg(long, value_name = "FILE")]
    sign: Option<PathBuf>,
    #[command(flatten)]
    access: Access,
}

/// Puts the charts of a manifest's Addons in the cache.
async fn download_charts(scope: &Scope, file: &Path, access: &Access) -> Result<Vec<PinnedChart>> {
    let mut all = Vec::new();
    for entry in &manifest::read(file, scope)?.entries {
        if let Object::Addon(addon) = &entry.object
            && let Some(wanted) = &addon.spec.chart
        {
            let hosts = [host_of(&chart::address(wanted)?)];
            let upstream = access.upstream(scope, &hosts, wanted.ca.as_deref()).await?;
            let downloaded = chart::download(&upstream, wanted).await;
            let (pinned, archive) =
                downloaded.with_context(|| format!("cannot download {}", wanted.reference()))?;
            scope
                .home
                .cache()
                .blobs()
                .put(pinned.sha256, &archive[..])?;
            all.push(pinned);
        }
    }
    if all.is_empty() {
        refuse!("{} has no Addon with a chart", file.display());
    }
    Ok(all)
}

pub async fn export(
    scope: &Scope,
    Export {
        release,
        file,
        charts,
        sign,
        access,
    }: Export,
) -> Result<()> {
    let home = &scope.home;
    let key = sign.as_deref().map(read_key).transpose()?;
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
    home.create_cache()?;
    let charts = match charts {
        Some(file) => download_charts(scope, &file, &access).await?,
        None => Vec::new(),
    };
    let charts = Charts::new(charts, key.as_ref());
    let mut release = releases::mend(home, &release).await?;
    if let Some(key) = &key {
        signatures::sign(&mut release, key);
    }
    let installed = releases::install(home, &release.spec).await?;
    let spinner = Spinner::start(format!("writing {name}"));
    let upstream = Upstream::new()?;
    for download in installed.artifacts.files() {
        home.cache().fetch(download, &upstream, drop).await?;
    }
    let digest = Bundle::write(&home.cache(), &release, &charts, &path)?;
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
