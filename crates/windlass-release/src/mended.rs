//! The built-in releases as new hubs and clusters get them: with an etcd that loses no writes, and with Helm.
//!
//! conda-forge has no such etcd, and the packages that do are replaced too often to be pinned in the binary. So each
//! machine looks for one once, and its cache notes what it has found.

use windlass_api::objects::{Download, Release, ReleaseSpec, loses_writes, with_a_way_up};
use windlass_api::{Meta, Version};
use windlass_linux::{Context, files};

use crate::error::fail;
use crate::{Cache, Result, Upstream, apt, catalogue, official};

/// The mended form of each built-in release, oldest first. There are none until [`find_etcd`] has succeeded.
pub fn all(cache: &Cache) -> Vec<Release> {
    let Some(etcd) = noted(cache) else {
        return Vec::new();
    };
    let mend = |release: &Release| {
        let spec = with_etcd(&release.spec, &etcd);
        let Version(major, minor, patch) = spec.etcd()?;
        Some(Release::new(
            &format!("{}-etcd{major}.{minor}.{patch}", release.name()),
            spec,
        ))
    };
    catalogue::built_in().iter().filter_map(mend).collect()
}

fn with_etcd(spec: &ReleaseSpec, etcd: &[Download]) -> ReleaseSpec {
    let mut artifacts = spec.artifacts.to_vec();
    for set in &mut artifacts {
        set.downloads
            .retain(|download| download.program_names().all(|name| name != "etcd"));
        set.downloads.extend_from_slice(etcd);
        set.downloads.push(catalogue::helm());
    }
    ReleaseSpec {
        kubernetes: spec.kubernetes,
        artifacts: artifacts.into(),
    }
}

fn record(cache: &Cache) -> std::path::PathBuf {
    cache.contents().join("etcd.json")
}

/// The etcd that this machine has found, if all its files are here.
pub fn noted(cache: &Cache) -> Option<Vec<Download>> {
    let etcd: Vec<Download> = files::load(&record(cache)).ok()??;
    let is_here = |download: &Download| cache.blobs().path(download.sha256).exists();
    etcd.iter().all(is_here).then_some(etcd)
}

/// Downloads etcd's own build of 3.5 if that can be reached, and else this machine's packages. It does so only once.
pub async fn find_etcd(cache: &Cache, upstream: &Upstream) -> Result<()> {
    if noted(cache).is_some() {
        return Ok(());
    }
    let etcd = match from_upstream(cache, upstream).await {
        Ok(download) => vec![download],
        Err(first) => from_packages(cache).await.with_context(|| {
            format!("no mended etcd can be had from upstream ({first}), nor from packages")
        })?,
    };
    note(cache, &etcd)
}

/// Has the mended releases use this etcd.
pub fn note(cache: &Cache, etcd: &[Download]) -> Result<()> {
    Ok(files::write(
        &record(cache),
        files::encode(&etcd)?,
        files::PUBLIC,
    )?)
}

async fn from_upstream(cache: &Cache, upstream: &Upstream) -> Result<Download> {
    let versions = official::Versions::usual(catalogue::newest().spec.kubernetes)?;
    let download = official::etcd(&versions, upstream, with_a_way_up(Version(3, 5, 0))).await?;
    cache.fetch(&download, upstream, drop).await?;
    Ok(download)
}

async fn from_packages(cache: &Cache) -> Result<Vec<Download>> {
    let downloads = apt::download(&cache.blobs(), &["etcd-client", "etcd-server"]).await?;
    let Ok([mut client, mut server]) = <[Download; 2]>::try_from(downloads) else {
        return fail("apt has not brought both etcd-client and etcd-server");
    };
    let version = Version::find_in(server.label()).context("the package's name has no version")?;
    // A cluster that runs a built-in release could not go to 3.6.
    if loses_writes(version) || version >= Version(3, 6, 0) {
        return fail(format!("apt has etcd {version}"));
    }
    server.programs = vec!["usr/bin/etcd".into()];
    client.programs = vec!["usr/bin/etcdctl".into()];
    Ok(vec![server, client])
}
