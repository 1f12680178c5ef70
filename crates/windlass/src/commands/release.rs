//! `release list` and `release pull`. Both work without a hub, on the built-in releases.

use anyhow::{Context, Result};
use windlass_api::{
    Meta, Name,
    objects::{Download, Release, ReleaseSpec},
};
use windlass_plan::Objects;
use windlass_release::{Installed, MIRROR, Upstream, catalogue};

use super::get;
use crate::{
    arguments::Format,
    home::Home,
    output::{BadInput, print, render, table},
    progress::Board,
    session::{Place, Session},
};

/// The hub's objects, or else the built-in releases alone.
async fn known(home: &Home) -> Result<Objects> {
    let Ok(session) = Session::open(home).await else {
        let releases = catalogue::built_in().iter().map(|release| (release.key(), release.clone())).collect();
        return Ok(Objects { releases, ..Objects::default() });
    };
    Ok(session.snapshot().await?.objects)
}

pub async fn list(Place { home, .. }: Place, format: Option<Format>) -> Result<()> {
    let objects = known(&home).await?;
    let mut releases: Vec<&Release> = objects.releases.values().collect();
    releases.sort_by_key(|release| release.spec.kubernetes);
    if let Some(format) = format {
        print(render(&get::list(&releases), format)?);
        return Ok(());
    }
    let mut rows = vec![["NAME", "KUBERNETES", "SIZE", "DOWNLOADED", "CLUSTERS"].map(String::from).into()];
    for release in releases {
        let size =
            |it: Installed| format!("{} MB", it.artifacts.downloads.iter().map(|it| it.size / 1_000_000).sum::<u64>());
        rows.push(vec![
            release.name().to_string(),
            release.spec.kubernetes.to_string(),
            home.cache().locate(&release.spec).map_or("none for this architecture".into(), size),
            if home.cache().installed(&release.spec).is_some() { "yes" } else { "no" }.into(),
            objects.clusters.values().filter(|cluster| cluster.spec.release == release.name()).count().to_string(),
        ]);
    }
    print(table(&rows));
    Ok(())
}

pub async fn pull(Place { home, .. }: Place, version: Name) -> Result<()> {
    let objects = known(&home).await?;
    let is_meant =
        |release: &&Release| [version.to_string(), format!("v{version}")].contains(&release.name().to_string());
    let release = objects.releases.values().chain(catalogue::built_in()).find(is_meant).ok_or_else(|| {
        let names: Vec<_> = objects.releases.keys().map(|key| key.name.as_str()).collect();
        BadInput(format!("there is no release {version}; choose one of {}", names.join(", ")))
    })?;
    install(&home, &release.spec).await?;
    print(format_args!("{} is in {}", release.name(), home.downloads.display()));
    Ok(())
}

/// Downloads what the cache lacks of a release, with progress.
pub async fn install(home: &Home, release: &ReleaseSpec) -> Result<Installed> {
    if let Some(installed) = home.cache().installed(release) {
        return Ok(installed);
    }
    home.create_cache()?;
    let board = Board::default();
    let whole = board.step(format!("downloading and unpacking {}", release.kubernetes));
    let bar = |download: &Download| board.download(download.label().into(), download.size);
    let bars: Vec<_> = home.cache().locate(release)?.artifacts.downloads.iter().map(bar).collect();
    let installed = home.cache().install(release, &Upstream::new()?, |index, bytes| bars[index].advance(bytes)).await;
    let installed = installed.with_context(|| {
        format!("{} is not complete; run this again to resume, or set {MIRROR}", release.kubernetes)
    })?;
    drop(bars);
    whole.finish();
    Ok(installed)
}
