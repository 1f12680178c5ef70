//! Finding releases, putting them in the cache, and handing them to the hub.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;
use std::path::Path;

use anyhow::{Context, Result};
use kube::Api;
use kube::api::Patch;
use serde_json::json;
use windlass_actions::calls::upload;
use windlass_api::objects::{Release, ReleaseSpec, answers_to, is_to_be_mended, upstream_version};
use windlass_api::signing::SIGNATURE;
use windlass_api::{Meta, Name};
use windlass_client::hub::send;
use windlass_client::kubernetes::api_error;
use windlass_client::records::TRUST;
use windlass_plan::Objects;
use windlass_release::signatures::{Trust, signature_of};
use windlass_release::{
    Bundle, Cache, Installed, MIRROR, Source, Upstream, catalogue, mended, official,
};

use crate::home::Home;
use crate::session::Session;
use crate::ui::{BadInput, Progress, Spinner, note, print, refuse};

/// The hub's objects and the way to it; or else the releases that are built in or were made without a hub.
pub async fn known(home: &Home) -> Result<(Objects, Option<Session>)> {
    let Some(session) = Session::open_if_running(home).await? else {
        let mut all = home.cache().remembered()?;
        all.extend_from_slice(catalogue::built_in());
        all.extend(mended::all(&home.cache()));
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

/// The release of a name that none has yet, if it spells a version that upstream has published.
pub async fn look_up(home: &Home, name: &Name, missing: anyhow::Error) -> Result<Release> {
    let spellings = [name.clone()].into_iter().chain(format!("v{name}").parse());
    let Some(version) = spellings
        .into_iter()
        .find_map(|name| upstream_version(&name))
    else {
        return Err(missing);
    };
    match async {
        describe(
            home,
            &official::Versions::usual(version)?,
            &Upstream::new()?,
        )
        .await
    }
    .await
    {
        Ok(spec) => Ok(Release::new(&version.to_string(), spec)),
        Err(error) => refuse!("{missing}\nNor can it be had from upstream: {error:#}"),
    }
}

/// Looks up upstream's files.
pub async fn describe(
    home: &Home,
    versions: &official::Versions,
    upstream: &Upstream,
) -> Result<ReleaseSpec> {
    home.create_cache()?;
    let spinner = Spinner::start(format!(
        "looking up the files of {} and their checksums",
        versions.kubernetes
    ));
    let spec = official::describe(versions, &home.cache(), upstream).await?;
    spinner.finish();
    Ok(spec)
}

/// What a new hub or cluster gets for `release`: with a mended etcd if it is a built-in one, and one can be had.
pub async fn mend(home: &Home, release: &Release) -> Result<Release> {
    if !is_to_be_mended(&release.name()) {
        return Ok(release.clone());
    }
    let cache = home.cache();
    if mended::all(&cache).is_empty() {
        home.create_cache()?;
        let spinner =
            Spinner::start("looking for an etcd, upstream and among this machine's packages");
        match mended::find_etcd(&cache, &Upstream::new()?).await {
            Ok(()) => spinner.finish(),
            Err(error) => {
                drop(spinner);
                let why = anyhow::Error::from(error);
                note(format!(
                    "warning: {} keeps an etcd that can lose a write in a crash: {why:#}",
                    release.name()
                ));
            }
        }
    }
    let mut all = mended::all(&cache).into_iter();
    Ok(all
        .find(|other| answers_to(&other.name(), &release.name()))
        .unwrap_or(release.clone()))
}

/// The same for the store, whose release has no name.
pub async fn mend_store(home: &Home, spec: &ReleaseSpec) -> Result<ReleaseSpec> {
    match catalogue::built_in()
        .iter()
        .find(|built_in| built_in.spec == *spec)
    {
        Some(built_in) => Ok(mend(home, built_in).await?.spec),
        None => Ok(spec.clone()),
    }
}

/// Any release that this machine knows of, or that upstream has.
pub async fn find_anywhere(home: &Home, name: &Name) -> Result<Release> {
    let objects = match known(home).await {
        Ok((objects, _)) => objects,
        Err(error) => {
            note(format!(
                "warning: going on without the hub's releases: {error:#}"
            ));
            Objects::default()
        }
    };
    let remembered = home.cache().remembered()?;
    let all = objects.releases.values().chain(catalogue::built_in());
    let mended = mended::all(&home.cache());
    match find(all.chain(&remembered).chain(&mended), name) {
        Ok(found) => Ok(found.clone()),
        Err(missing) => {
            let release = look_up(home, name, missing).await?;
            home.cache().remember(&release)?;
            Ok(release)
        }
    }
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

/// Whose releases the hub takes. To a user who may not see that it is anyone's, and `why` tells them of a refusal.
pub async fn visible_trust(session: &Session) -> Result<Trust> {
    match TRUST.load(&session.client).await {
        Err(error) if error.status() == Some(403) => Ok(Trust::default()),
        trust => Ok(trust?.unwrap_or_default()),
    }
}

/// Refuses a Release that the hub would not use.
pub async fn check_trust(session: &Session, cache: &Cache, release: &Release) -> Result<()> {
    if let Err(why) = visible_trust(session).await?.check(cache, release) {
        refuse!(
            "the hub takes only signed releases, and {why}; see `Sign releases and bundles` in the manual"
        );
    }
    Ok(())
}

/// Gives the stored Release of the same name this one's signature, if it has one.
pub async fn store_signature(session: &Session, release: &Release) -> Result<()> {
    if let Some(signature) = signature_of(release) {
        let patch = Patch::Merge(json!({"metadata": {"annotations": {SIGNATURE: signature}}}));
        let releases = Api::<Release>::all(session.client.clone());
        let patched = releases
            .patch(release.name().as_str(), &Default::default(), &patch)
            .await;
        patched.map_err(api_error)?;
    }
    Ok(())
}

/// Creates a Release, unless the store has it.
pub async fn store(session: &Session, release: &Release) -> Result<()> {
    let releases = Api::<Release>::all(session.client.clone());
    let subject = release.subject();
    let stored = releases.get_opt(release.name().as_str()).await;
    match stored.map_err(api_error)? {
        Some(stored) if stored.spec == release.spec => {
            if signature_of(&stored) != signature_of(release) {
                store_signature(session, release).await?;
            }
            print(format!("{subject} is ready for use"));
        }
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
    match home.cache().installed(release) {
        Some(installed) => Ok(installed),
        None => install_from(home, release, &Upstream::new()?).await,
    }
}

/// The same, from a source of its own.
pub async fn install_from(
    home: &Home,
    release: &ReleaseSpec,
    upstream: &impl Source,
) -> Result<Installed> {
    let cache = home.cache();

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
    if release.uses_conda() {
        advice += &format!(", or set {MIRROR}");
    }
    let installed = cache.install(release, upstream, advance).await;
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
