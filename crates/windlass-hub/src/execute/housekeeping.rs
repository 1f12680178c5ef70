//! Removes the files on the hub's machine that belong to no cluster or Release any more.

use std::collections::BTreeSet;

use anyhow::Result;
use windlass_api::{Digest, Kind, Meta, ReleaseId};
use windlass_client::kubeconfig_name;
use windlass_linux::files;
use windlass_plan::World;

use crate::artifacts;
use crate::hub::Hub;

#[derive(Default, PartialEq)]
struct Needed {
    uploads: BTreeSet<Digest>,
    kubeconfigs: BTreeSet<String>,
    releases: BTreeSet<ReleaseId>,
}

/// What was needed at the last sweep, if nothing can have been added to the disk since.
#[derive(Default)]
pub(super) struct Housekeeping(Option<Needed>);

impl Housekeeping {
    /// Looks at the disk only when what is needed has changed.
    pub fn sweep(&mut self, hub: &Hub) {
        let Ok(_no_upload) = hub.uploading.try_write() else {
            self.0 = None;
            return;
        };
        let needed = hub.world(needed_by);
        if self.0.as_ref() != Some(&needed) {
            match remove_all_but(hub, &needed) {
                Ok(()) => self.0 = Some(needed),
                Err(error) => tracing::warn!("{error:#}"),
            }
        }
    }
}

pub(crate) fn needed_uploads(world: &World) -> BTreeSet<Digest> {
    needed_by(world).uploads
}

fn needed_by(world: &World) -> Needed {
    let clusters = &world.objects.clusters;
    let mut needed = Needed {
        releases: world.objects.releases.values().map(Meta::id).collect(),
        ..Needed::default()
    };
    for cluster in clusters.values().filter(|cluster| !cluster.is_deleting()) {
        needed.kubeconfigs.insert(kubeconfig_name(&cluster.key()));
        needed
            .uploads
            .extend(cluster.restore().map(|restore| restore.sha256));
    }
    // A Cluster that is not here may only be unreadable.
    for image in world.objects.images.values() {
        let cluster = clusters.with_uid(image.spec.cluster.uid);
        if cluster.is_none_or(|cluster| !cluster.is_deleting()) {
            needed.uploads.insert(image.spec.archive.sha256);
        }
    }

    for addon in world.objects.addons.values() {
        let stored = addon.status.iter().flat_map(|status| &status.chart);
        let fetched = world
            .charts
            .get(&addon.id())
            .into_iter()
            .flat_map(|fetch| &fetch.outcome);
        needed
            .uploads
            .extend(stored.chain(fetched).map(|chart| chart.sha256));
    }
    for restore in world.objects.restores.values() {
        let cluster = clusters.with_uid(restore.spec.cluster.uid);
        if cluster.is_none_or(|cluster| restore.is_pending(cluster)) {
            needed.uploads.insert(restore.spec.snapshot.sha256);
        }
    }
    for (subject, unreadable) in &world.unreadable {
        needed.uploads.extend(&unreadable.digests);
        if subject.kind == Kind::Cluster {
            needed.kubeconfigs.insert(kubeconfig_name(&subject.key));
        }
    }
    needed
}

fn remove_all_but(hub: &Hub, needed: &Needed) -> Result<()> {
    let is_needed = |upload: &Digest| needed.uploads.contains(upload);
    hub.state
        .change_quietly(|state| state.world.snapshots.retain(is_needed));
    hub.uploads.retain(|upload| is_needed(&upload))?;
    for path in files::entries(&hub.settings.kubeconfigs) {
        let name = path.file_name().and_then(|name| name.to_str());
        if name.is_some_and(|name| name.ends_with(".yaml") && !needed.kubeconfigs.contains(name)) {
            files::remove(&path)?;
        }
    }
    let releases = hub.world(|world| world.objects.releases.clone());
    let specs = releases.values().map(|release| &release.spec);
    artifacts::keep_only(
        &hub.cache,
        &hub.folder,
        specs.chain([&hub.settings.store_release]),
    )
}
