//! Noticing that a disk is filling, and keeping the agent's own cache from being the cause.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use tokio::sync::watch;
use windlass_api::protocol::{Component, Disk, Duty, Issued, Report};
use windlass_control_plane::supervisor::Supervisor;
use windlass_linux::files;

use super::context::Host;
use super::folder::KUBELET_FOLDER;
use crate::error::describe;
use crate::watched;

const MEASURE_EVERY: Duration = Duration::from_secs(2);
const SWEEP_EVERY: Duration = Duration::from_secs(15);

pub(crate) async fn watch(host: Arc<Host>, report: watch::Sender<Report>) {
    loop {
        let folders = [host.folder.0.as_path(), Path::new(KUBELET_FOLDER)];
        let disks = folders.map(|folder| measure(folder, host.settings.is_sandbox));
        let low = disks.into_iter().flatten().min_by_key(|disk| disk.free);
        watched::set(&report, |report| &mut report.low_disk, low);
        tokio::time::sleep(MEASURE_EVERY).await;
    }
}

/// A kubelet evicts below 15%, though not in a sandbox. The figure is coarse, since each new one is news to the hub.
fn measure(folder: &Path, is_sandbox: bool) -> Option<Disk> {
    let (free, size) = files::space(folder).ok()?;
    let unit = 10u64.pow(free.max(10_000_000).ilog10());
    let is_low = free < Disk::LOW || (!is_sandbox && free < size / 100 * 15);
    is_low.then(|| Disk {
        folder: folder.display().to_string(),
        free: free / unit * unit,
        size,
    })
}

/// Fails if writing this many bytes would leave the disk full.
pub(crate) fn check_room(host: &Host, bytes: u64) -> Result<()> {
    let needed = bytes.saturating_add(Disk::FULL);
    let folder = &host.folder.0;
    let megabytes = needed / 1_000_000;
    ensure!(
        files::space(folder)?.0 >= needed,
        "the disk of {} needs {megabytes} MB free for it",
        folder.display()
    );
    Ok(())
}

/// Removes from the cache what two looks in a row have found needless. One look could fall between two orders.
pub(crate) async fn collect(host: Arc<Host>) {
    let mut before = BTreeSet::new();
    loop {
        tokio::time::sleep(SWEEP_EVERY).await;
        let now = needless(&host).unwrap_or_default();
        for entry in now.intersection(&before) {
            if let Err(error) = files::remove(entry) {
                tracing::warn!("{}", describe(error));
            }
        }
        before = now;
    }
}

/// What no assignment names, and no process would be started from.
fn needless(host: &Host) -> Result<BTreeSet<PathBuf>> {
    let cache = host.cache();
    let mut entries = cache.entries();
    if entries.is_empty() {
        return Ok(entries);
    }
    let held: Issued =
        files::load(&host.folder.assignment())?.context("there is no assignment yet")?;
    for assignment in held.assignment.machines.values() {
        for release in assignment.staged.values().chain([&assignment.release]) {
            entries = &entries - &cache.entries_of(release);
        }
        if let Duty::Worker(duty) = &assignment.duty {
            for image in &duty.images {
                let blob = cache.blobs().path(image.sha256);
                entries.retain(|entry| entry.with_extension("") != blob);
            }
        }
    }
    for machine in host.folder.machines() {
        let supervisor = Supervisor::new(host.folder.machine(machine), |_, _| ());
        for component in Component::CONTROL_PLANE.iter().chain(&Component::WORKER) {
            if let Some(command) = supervisor.command(*component)? {
                entries.retain(|entry| !command.program.starts_with(entry));
            }
        }
    }
    Ok(entries)
}
