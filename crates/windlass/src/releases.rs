//! Finding releases, putting them in the cache, and handing them to the hub.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;
use std::path::Path;

use anyhow::{Context, Result};
use kube::Api;
use windlass_api::objects::{Release, ReleaseSpec};
use windlass_api::{Meta, Name};
use windlass_client::hub::send;
use windlass_client::kubernetes::api_error;
use windlass_plan::Objects;
use windlass_release::{Bundle, Installed, MIRROR, Upstream, catalogue};

use crate::home::Home;
use crate::session::Session;
use crate::session::calls::upload;
use crate::ui::{BadInput, Progress, Spinner, note, print, refuse};

/// The hub's objects and the way to it; or else the releases that are built in or were made without a hub.
pub async fn known(home: &Home) -> Result<(Objects, Option<Session>)> {
    let Ok(session) = Session::open(home).await else {
        let mut all = home.cache().remembered()?;
        all.extend_from_slice(catalogue::built_in());
        return Ok((all.into_iter().map(Into::into).collect(), None));
    };
    Ok((session.snapshot().await?.objects, Some(session)))
}

/// The release that a user means, who may have left out its `v`.
pub fn find<'r>(
    all: impl Iterator<Item = &'r Release> + Clone,
    name: &Name,
) -> Result<&'r Release> {
    for spelling in [name.to_string(), format!("v{name}")] {
        if let Some(found) = all.clone().find(|found| found.name().as_str() == spelling) {
            return Ok(found);
        }
    }
    let names = BTreeSet::from_iter(all.map(|release| release.name().to_string()));
    let names = Vec::from_iter(names).join(", ");
    refuse!("there is no release {name}; choose one of {names}")
}

/// Any release that this machine knows of.
pub async fn find_anywhere(home: &Home, name: &Name) -> Result<Release> {
    let (objects, _) = known(home).await?;
    let remembered = home.cache().remembered()?;
    let all = objects.releases.values().chain(catalogue::built_in());
    find(all.chain(&remembered), name).cloned()
}

pub fn is_built_in(name: &Name) -> bool {
    let mut all = catalogue::built_in().iter();
    all.any(|release| release.is_named(name))
}

/// Whether another release has its name.
pub fn is_taken(objects: &Objects, release: &Release) -> bool {
    let mut all = objects.releases.values().chain(catalogue::built_in());
    all.any(|other| other.name() == release.name() && other.spec != release.spec)
}

/// Where the path of an upgrade ends, and what it passes.
pub fn describe_path(path: &[&Release]) -> Option<String> {
    let mut names = Vec::from_iter(path.iter().map(|release| release.name().to_string()));
    let last = names.pop()?;
    if names.is_empty() {
        return Some(last);
    }
    Some(format!("{last} (by way of {})", names.join(" and ")))
}

/// Creates a Release, unless the store has it.
pub async fn store(session: &Session, release: &Release) -> Result<()> {
    let releases = Api::<Release>::all(session.client.clone());
    let subject = release.subject();
    let stored = releases.get_opt(release.name().as_str()).await;
    match stored.map_err(api_error)? {
        Some(stored) if stored.spec == release.spec => print(format!("{subject} is ready for use")),
        Some(_) => refuse!("{subject} is another release, and none can change"),
        None => {
            let created = releases.create(&Default::default(), release).await;
            created.map_err(api_error)?;
            print(format!("{subject} created"));
        }
    }
    Ok(())
}

/// For when there is no hub to store it.
pub fn remember(home: &Home, release: &Release) -> Result<()> {
    let name = release.name();
    print(format!("{name} is in {}", home.downloads.display()));
    if !is_built_in(&name) {
        home.cache().remember(release)?;
        note(
            "No hub is running here, so none has it yet. Run this again once one is, or start one from its bundle with `--bundle`.",
        );
    }
    Ok(())
}

/// Downloads what the cache lacks of a release, with progress.
pub async fn install(home: &Home, release: &ReleaseSpec) -> Result<Installed> {
    let cache = home.cache();
    if let Some(installed) = cache.installed(release) {
        return Ok(installed);
    }
    home.create_cache()?;
    let artifacts = cache.locate(release)?.artifacts;
    let mut missing = artifacts.files();
    missing.retain(|file| !cache.blobs().path(file.sha256).exists());
    let doing = if missing.is_empty() {
        "unpacking"
    } else {
        "downloading and unpacking"
    };
    let version = release.kubernetes;
    let progress = Progress::default();
    let whole = progress.step(format!("{doing} {version}"));
    let mut bars = BTreeMap::new();
    for file in missing {
        let bar = progress.download(file.label().into(), file.size);
        bars.insert(file.sha256, bar);
    }
    let advance = |file, bytes| {
        if let Some(bar) = bars.get(&file) {
            bar.advance(bytes);
        }
    };
    let mut advice = format!("{version} is not complete; run this again to resume");
    if release.is_plain() {
        advice += &format!(", or set {MIRROR}");
    }
    let installed = cache.install(release, &Upstream::new()?, advance).await;
    let installed = installed.context(advice)?;
    drop(bars);
    whole.finish();
    Ok(installed)
}

/// Refuses a file that is not whole, or that takes the name of a built-in release for another.
pub fn open_bundle(path: &Path) -> Result<Bundle> {
    let why = match Bundle::open(path) {
        Ok(bundle) if is_taken(&Objects::default(), &bundle.release) => {
            let subject = bundle.release.subject();
            format!("its {subject} is not the built-in one of that name")
        }
        Ok(bundle) => return Ok(bundle),
        Err(error) => BadInput::of(error).0,
    };
    refuse!("{}: {why}\nNothing was changed.", path.display())
}

/// The hub may be on another machine, so it is sent the file.
pub async fn send_bundle(session: &Session, bundle: &Bundle, path: &Path) -> Result<()> {
    let spinner = Spinner::start(format!("sending {} to the hub", path.display()));
    let body = upload(File::open(path)?);
    send(session.hub()?.post("bundles").body(body)).await?;
    spinner.finish();
    store(session, &bundle.release).await
}
