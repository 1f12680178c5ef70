//! The CNI plugins that wire a pod, and their configuration.

use std::collections::BTreeMap;
use std::time::SystemTime;

use anyhow::{Context, Result};
use serde_json::{Value, json};
use windlass_api::objects::Cni;
use windlass_api::{Cidrs, Digest};
use windlass_linux::files;

use crate::host::POD_ADDRESSES;
use crate::worker::commands::Node;
use crate::worker::release;

/// The CNI plugins of the built-in pod network.
pub(in crate::worker) const PLUGINS: [&str; 4] = ["bridge", "host-local", "loopback", "portmap"];
/// The bridge that a node's pods are on.
pub(in crate::worker) const POD_BRIDGE: &str = "cni0";
/// The plugins' configuration, in a worker's folder. containerd uses the first file there, and sees when it changes.
pub(in crate::worker) const CONFIG_FILE: &str = "cni/net.d/00-windlass.conflist";

pub(super) fn config(ranges: Cidrs, mtu: u32) -> Value {
    let ranges = Vec::from_iter(ranges.iter().map(|range| json!([{"subnet": range}])));
    // Leases are kept under /run, so that those of pods lost in a power cut do not pile up.
    let addresses = json!({"type": "host-local", "ranges": ranges, "dataDir": POD_ADDRESSES});
    json!({"cniVersion": "1.0.0", "name": "pods", "plugins": [
        {"type": "bridge", "bridge": POD_BRIDGE, "isDefaultGateway": true, "hairpinMode": true, "mtu": mtu, "ipam": addresses},
        {"type": "portmap", "capabilities": {"portMappings": true}},
    ]})
}

/// Gathers the CNI plugins in the one folder that containerd looks in.
pub(in crate::worker) fn link_plugins(node: &Node) -> Result<()> {
    files::create_dir(&node.plugins(), 0o755)?;
    if node.assignment.cluster.cni == Cni::None {
        return share_plugins(node);
    }
    for plugin in PLUGINS {
        release::link(&node.release.program(plugin)?, &node.plugins().join(plugin))?;
    }
    Ok(())
}

/// A pod network of the user's own may rely on any of the release's plugins, or replace it. So a plugin is written only
/// if it is missing, or is still the file that was written for another release.
fn share_plugins(node: &Node) -> Result<()> {
    let record = node.folder.join("plugins.json");
    let mut written: BTreeMap<String, (Digest, SystemTime)> =
        files::load_unless_damaged(&record)?.unwrap_or_default();
    let others = node
        .release
        .artifacts
        .download_of("bridge")
        .into_iter()
        .flat_map(|download| download.program_names());
    for plugin in PLUGINS.into_iter().chain(others) {
        let place = node.plugins().join(plugin);
        let source = node
            .release
            .artifacts
            .download_of(plugin)
            .context("the release lacks a plugin")?
            .sha256;
        let is_due = match (place.metadata(), written.get(plugin)) {
            (Ok(found), Some(&(earlier, when))) => earlier != source && found.modified()? == when,
            (found, _) => found.is_err(),
        };
        if is_due {
            files::write(&place, std::fs::read(node.release.program(plugin)?)?, 0o755)?;
            written.insert(plugin.into(), (source, place.metadata()?.modified()?));
            files::save(&record, &written)?;
        }
    }
    Ok(())
}
