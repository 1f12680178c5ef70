//! Downloads a Release into the cache, and tells the planner how far that is.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use anyhow::{Context, Result};
use windlass_api::{Digest, ReleaseId};
use windlass_plan::Fetch;
use windlass_release::Upstream;

use crate::hub::Hub;

pub(super) async fn fetch(hub: Arc<Hub>, id: ReleaseId) -> Result<()> {
    let release = hub.world(|world| world.objects.releases.with_uid(id).cloned());
    let spec = release.context("the release has been deleted")?.spec;
    let note = |fetch| {
        hub.state
            .change_if(|state| state.world.fetches.insert(id, fetch) != Some(fetch))
    };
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
    note(Fetch::Done);
    Ok(())
}
