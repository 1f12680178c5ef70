//! Removes what a worker has outside its own folder: its pods, their mounts, and the kubelet's files.

use std::{
    fs,
    path::{Path, PathBuf},
    time::Duration,
};

use anyhow::Result;
use windlass_system::{
    cgroup,
    process::{ProcessId, all_pids},
    systemd,
};

use super::{CONTAINERD_SOCKET, KUBELET_FOLDER, POD_ADDRESSES, balancer, network};
use crate::wipe::empty;

/// All that is emptied. What pods wrote elsewhere, by `hostPath` or a local volume, is the user's and stays.
const FOLDERS: [&str; 7] = [
    KUBELET_FOLDER,
    "/run/windlass/containerd",
    "/run/containerd/runc/k8s.io",
    POD_ADDRESSES,
    "/var/lib/cni/results",
    "/var/log/containers",
    "/var/log/pods",
];

/// The kubelet and containerd must have ended.
pub(crate) async fn clear() -> Result<()> {
    let groups = pod_cgroups();
    for pid in shims().into_iter().chain(groups.iter().flat_map(|group| cgroup::members(group))) {
        if let Ok(process) = ProcessId::of(pid) {
            process.stop(Duration::ZERO).await?;
        }
    }
    if systemd::is_running() && !groups.is_empty() {
        systemd::systemctl(&["stop", "kubepods.slice"]).await?;
    }
    for group in groups {
        cgroup::remove(&group).await?;
    }
    FOLDERS.iter().try_for_each(|folder| empty(folder.as_ref(), None))?;
    balancer::clear().await?;
    network::clear().await
}

fn pod_cgroups() -> Vec<PathBuf> {
    let trees = fs::read_dir(cgroup::MOUNT).into_iter().flatten().flatten().map(|tree| tree.path());
    let trees: Vec<_> = if cgroup::is_unified() { vec![cgroup::MOUNT.into()] } else { trees.collect() };
    trees
        .iter()
        .flat_map(|tree| ["kubepods", "kubepods.slice"].map(|name| tree.join(name)))
        .filter(|group| group.exists())
        .collect()
}

/// The shims of Windlass's own containerd, which outlive it. Those of any other are left alone.
fn shims() -> Vec<u32> {
    let is_ours = |pid: &u32| {
        let line = fs::read_to_string(format!("/proc/{pid}/cmdline")).unwrap_or_default();
        let words: Vec<_> = line.split('\0').collect();
        Path::new(words[0]).ends_with("containerd-shim-runc-v2") && words.contains(&CONTAINERD_SOCKET)
    };
    all_pids().filter(is_ours).collect()
}
