//! Removes the files on the hub's machine that belong to no cluster or Release any more.

use std::collections::BTreeSet;
use std::path::PathBuf;

use anyhow::Result;
use windlass_api::{Digest, Meta, Uid};
use windlass_release::Cache;
use windlass_system::files;

use crate::{Hub, kubeconfig_name};

#[derive(PartialEq)]
struct Needed {
    uploads: BTreeSet<Digest>,
    kubeconfigs: BTreeSet<String>,
    releases: BTreeSet<Uid>,
}

#[derive(Default)]
pub(crate) struct Housekeeping(Option<Needed>);

impl Housekeeping {
    /// Looks at the disk only when what is needed has changed.
    pub fn sweep(&mut self, hub: &Hub) {
        let Ok(_no_upload) = hub.uploading.try_write() else {
            return self.0 = None;
        };
        let needed = hub.state.read(|state| {
            let clusters = || {
                state
                    .world
                    .objects
                    .clusters
                    .values()
                    .filter(|cluster| !cluster.is_deleting())
            };
            let images = clusters()
                .filter_map(|cluster| cluster.status.as_ref())
                .flat_map(|status| &status.images);
            let unreadable = &state.world.unreadable;
            let unknown_clusters = unreadable
                .keys()
                .filter(|it| it.kind == windlass_api::Kind::Cluster);
            Needed {
                uploads: images
                    .map(|it| it.sha256)
                    .chain(clusters().filter_map(|it| Some(it.restore()?.sha256)))
                    .chain(
                        unreadable
                            .values()
                            .flat_map(|it| it.digests.iter().copied()),
                    )
                    .collect(),
                kubeconfigs: (clusters().map(|cluster| kubeconfig_name(&cluster.key())))
                    .chain(unknown_clusters.map(|cluster| kubeconfig_name(&cluster.key)))
                    .collect(),
                releases: state
                    .world
                    .objects
                    .releases
                    .values()
                    .map(Meta::id)
                    .collect(),
            }
        });
        if self.0.as_ref() != Some(&needed) {
            match remove_all_but(hub, &needed) {
                Ok(()) => self.0 = Some(needed),
                Err(error) => tracing::warn!("{error:#}"),
            }
        }
    }
}

fn remove_all_but(hub: &Hub, needed: &Needed) -> Result<()> {
    hub.uploads
        .retain(|digest| needed.uploads.contains(&digest))?;
    for entry in std::fs::read_dir(&hub.settings.kubeconfigs)
        .into_iter()
        .flatten()
        .flatten()
    {
        if entry
            .file_name()
            .to_str()
            .is_some_and(|name| name.ends_with(".yaml") && !needed.kubeconfigs.contains(name))
        {
            files::remove(&entry.path())?;
        }
    }
    collect_artifacts(hub)
}

/// The cache may be shared, so only what this hub's own Releases have named, and name no more, is removed.
fn collect_artifacts(hub: &Hub) -> Result<()> {
    let (cache, record) = (
        Cache::new(&hub.settings.cache),
        hub.settings.folder.join("artifacts.json"),
    );
    let named: BTreeSet<PathBuf> = hub.state.read(|state| {
        let releases = state
            .world
            .objects
            .releases
            .values()
            .map(|release| &release.spec);
        releases
            .chain([&hub.settings.store_release])
            .flat_map(|release| cache.entries_of(release))
            .collect()
    });
    let before = files::load::<BTreeSet<PathBuf>>(&record)?.unwrap_or_default();
    for entry in cache.entries().intersection(&(&before - &named)) {
        tracing::info!("removing {}, which no Release needs", entry.display());
        files::remove(entry)?;
    }
    files::save(&record, &named)
}
