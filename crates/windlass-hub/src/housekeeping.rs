//! Removes the files on the hub's machine that belong to no cluster any more.

use std::collections::BTreeSet;

use anyhow::Result;
use windlass_api::{Digest, Key, Meta};
use windlass_system::files;

use crate::Hub;

/// The name of a cluster's file in the folder of kubeconfigs.
pub fn kubeconfig_name(cluster: &Key) -> String {
    format!("{}.{}.yaml", cluster.name, cluster.namespace_or_default())
}

#[derive(PartialEq)]
struct Needed {
    uploads: BTreeSet<Digest>,
    kubeconfigs: BTreeSet<String>,
}

#[derive(Default)]
pub(crate) struct Housekeeping(Option<Needed>);

impl Housekeeping {
    /// Looks at the disk only when what is needed has changed.
    pub fn sweep(&mut self, hub: &Hub) {
        let Ok(_no_upload) = hub.uploading.try_write() else { return self.0 = None };
        let needed = hub.state.read(|state| {
            let clusters = || state.world.objects.clusters.values().filter(|cluster| !cluster.is_deleting());
            let images = clusters().filter_map(|cluster| cluster.status.as_ref()).flat_map(|status| &status.images);
            state.world.unreadable.is_empty().then(|| Needed {
                uploads: images.map(|image| image.sha256).collect(),
                kubeconfigs: clusters().map(|cluster| kubeconfig_name(&cluster.key())).collect(),
            })
        });
        if let Some(needed) = needed.filter(|needed| self.0.as_ref() != Some(needed)) {
            match remove_all_but(hub, &needed) {
                Ok(()) => self.0 = Some(needed),
                Err(error) => tracing::warn!("{error:#}"),
            }
        }
    }
}

fn remove_all_but(hub: &Hub, needed: &Needed) -> Result<()> {
    hub.uploads.retain(|digest| needed.uploads.contains(&digest))?;
    for entry in std::fs::read_dir(&hub.settings.kubeconfigs).into_iter().flatten().flatten() {
        if entry.file_name().to_str().is_some_and(|name| name.ends_with(".yaml") && !needed.kubeconfigs.contains(name))
        {
            files::remove(&entry.path())?;
        }
    }
    Ok(())
}
