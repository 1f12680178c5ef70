//! Downloads Releases and charts, and tells the planner how far that is.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use anyhow::{Context, Result};
use kube::Api;
use windlass_api::hubs::SharedFile;
use windlass_api::objects::{AddonVersion, Release, is_to_be_mended};
use windlass_api::{AddonId, Digest, Meta, ReleaseId, Version};
use windlass_client::records::TRUST;
use windlass_client::store::unless_present;
use windlass_plan::{ChartFetch, FailedLookup, Fetch, World, meant_by};
use windlass_release::{Upstream, mended, official};

use crate::addons;
use crate::hub::Hub;

const AGAIN: Duration = Duration::from_secs(60);

/// A directory may lock an account whose wrong password keeps coming. A changed Secret is tried at once.
const RARELY: Duration = Duration::from_secs(600);

pub(super) async fn fetch(hub: Arc<Hub>, id: ReleaseId) -> Result<()> {
    let note = |fetch: Fetch| {
        hub.state
            .change_if(|state| state.world.fetches.insert(id, fetch.clone()) != Some(fetch))
    };
    let release = loop {
        let release = hub.world(|world| world.objects.releases.with_uid(id).cloned());
        let release = release.context("the release has been deleted")?;
        let trust = TRUST.load(&hub.client).await?.unwrap_or_default();
        match trust.check(&hub.cache, &release) {
            Ok(()) => break release,
            Err(why) => note(Fetch::Distrusted(why.to_string())),
        }
        tokio::time::sleep(Duration::from_secs(2)).await;
    };
    if mend(&hub, &release).await? {
        return Ok(());
    }
    let spec = release.spec;
    if hub.cache.installed(&spec).is_none() {
        let artifacts = hub.cache.locate(&spec)?.artifacts;
        let mut held = BTreeMap::new();
        for file in artifacts.files() {
            held.insert(file.sha256, AtomicU64::new(0));
        }
        // In tenths, since each figure costs a write.
        let progress = |file: Digest, bytes| {
            held[&file].fetch_max(bytes, Relaxed);
            let all: u64 = held.values().map(|held| held.load(Relaxed)).sum();
            let tenths = (all * 10 / artifacts.size().max(1)).min(10);
            note(Fetch::Running(tenths as u8 * 10));
        };
        note(Fetch::Running(0));
        hub.cache
            .install(&spec, &Upstream::new()?, progress)
            .await?;
    }

    match hub.cache.locate(&spec)?.try_programs().await {
        Ok(()) => note(Fetch::Done),
        Err(error) => {
            note(Fetch::Broken(error.to_string()));
            tokio::time::sleep(AGAIN).await;
        }
    }
    Ok(())
}

/// Makes the mended Release that a built-in name stands for, and says whether that is new. Where no etcd can be had, as
/// behind an air gap, the name stands for its own Release.
async fn mend(hub: &Arc<Hub>, release: &Release) -> Result<bool> {
    let (id, name) = (release.id(), &release.name());
    let is_mended =
        |world: &World| meant_by(&world.objects, name).is_ok_and(|meant| !meant.is_named(name));
    if !is_to_be_mended(name) || hub.world(is_mended) {
        return Ok(false);
    }
    if let Err(error) = mended::find_etcd(&hub.cache, &Upstream::new()?).await {
        tracing::warn!("{:#}", anyhow::Error::from(error));
        later(hub, RARELY, move |world| drop(world.fetches.remove(&id)));
        return Ok(false);
    }
    for release in mended::all(&hub.cache) {
        create(hub, &release).await?;
    }
    Ok(hub.until(AGAIN, is_mended).await)
}

async fn create(hub: &Hub, release: &Release) -> Result<()> {
    let created = Api::all(hub.client.clone())
        .create(&Default::default(), release)
        .await;
    unless_present(created).with_context(|| format!("cannot create {}", release.subject()))?;
    Ok(())
}

/// Marks a failure as stale after a while, so that the planner asks again.
fn later(hub: &Arc<Hub>, pause: Duration, mark: impl FnOnce(&mut World) + Send + 'static) {
    let hub = hub.clone();
    tokio::spawn(async move {
        tokio::time::sleep(pause).await;
        hub.state.change(|state| mark(&mut state.world));
    });
}

pub(super) async fn look_up(hub: Arc<Hub>, version: Version) -> Result<()> {
    let made = async {
        let spec = official::describe(
            &official::Versions::usual(version)?,
            &hub.cache,
            &Upstream::new()?,
        )
        .await?;
        let release = Release::new(&version.to_string(), spec);
        create(&hub, &release).await?;
        hub.until(AGAIN, |world| {
            world.objects.releases.contains_key(&release.key())
        })
        .await;
        anyhow::Ok(())
    };
    if let Err(error) = made.await {
        hub.state.change(|state| {
            state.world.failed_lookups.insert(
                version,
                FailedLookup {
                    why: format!("{error:#}"),
                    is_stale: false,
                },
            )
        });
        later(&hub, AGAIN, move |world| {
            world
                .failed_lookups
                .entry(version)
                .and_modify(|lookup| lookup.is_stale = true);
        });
    }
    Ok(())
}

pub(super) async fn fetch_chart(hub: Arc<Hub>, id: AddonId, asked: AddonVersion) -> Result<()> {
    let Some(addon) = hub.world(|world| world.objects.addons.with_uid(id).cloned()) else {
        return Ok(());
    };

    // Until the world names the archive, housekeeping would take it for needless.
    let mut uploading = None;
    let kept = async {
        let chart = addon.spec.chart.as_ref().context("it has no chart")?;
        let (pinned, archive) = addons::chart_of(&hub, &addon, chart).await?;
        uploading = Some(hub.uploading.read().await);
        if !hub.uploads.path(pinned.sha256).exists() {
            hub.uploads.put(pinned.sha256, &archive[..])?;
            hub.spread(SharedFile::Upload(pinned.sha256)).await;
        }
        anyhow::Ok(pinned)
    };
    let outcome = kept.await;
    if let Err(error) = &outcome {
        let is_of_login = matches!(
            error.downcast_ref(),
            Some(windlass_release::Error::LoginRefused(_))
        );
        let failed = asked.clone();
        later(
            &hub,
            if is_of_login { RARELY } else { AGAIN },
            move |world| {
                if let Some(fetch) = world
                    .charts
                    .get_mut(&id)
                    .filter(|fetch| fetch.asked == failed)
                {
                    fetch.is_stale = fetch.outcome.is_err();
                }
            },
        );
    }
    let outcome = outcome.map_err(|error| format!("{error:#}"));
    hub.state.change(|state| {
        let world = &mut state.world;
        world
            .charts
            .retain(|addon, _| world.objects.addons.with_uid(*addon).is_some());
        world.charts.insert(
            id,
            ChartFetch {
                asked,
                outcome,
                is_stale: false,
            },
        );
    });
    Ok(())
}
