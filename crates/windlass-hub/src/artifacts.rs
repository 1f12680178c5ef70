//! Removing from the download cache what no Release needs any more.

use std::collections::BTreeSet;
use std::path::PathBuf;

use anyhow::Result;
use windlass_api::objects::ReleaseSpec;
use windlass_client::hub_folder::HubFolder;
use windlass_linux::files;
use windlass_release::Cache;

/// The cache may be shared, so only what this hub's own Releases have named, and name no more, is removed.
pub(crate) fn keep_only<'r>(
    cache: &Cache,
    folder: &HubFolder,
    releases: impl Iterator<Item = &'r ReleaseSpec>,
) -> Result<()> {
    let named = BTreeSet::from_iter(releases.flat_map(|release| cache.entries_of(release)));
    let record = folder.0.join("artifacts.json");
    let before: BTreeSet<PathBuf> = files::load(&record)?.unwrap_or_default();
    for entry in cache.entries().intersection(&(&before - &named)) {
        tracing::info!("removing {}, which no Release needs", entry.display());
        files::remove(entry)?;
    }
    Ok(files::save(&record, &named)?)
}
