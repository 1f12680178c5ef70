//! Removes what a worker has outside its own folder: its pods, their mounts, and the kubelet's files.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::Result;
use windlass_system::process::{ProcessId, all_pids};
use windlass_system::{cgroup, systemd};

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
    for pid in shims()
        .into_iter()
        .chain(groups.iter().flat_map(|group| cgroup::members(group)))
    {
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
    FOLDERS
        .iter()
        .try_for_each(|folder| empty(folder.as_ref(), None))?;
    balancer::clear().await?;
    network::clear().await
}

/// Asks each container to end, and gives those that listen the time that Kubernetes does by default.
pub(crate) async fn stop_containers() -> Result<()> {
    const SIGTERM: u64 = 1 << 14;
    let shims = shims();
    let listens = |pid: &u32| {
        let status = fs::read_to_string(format!("/proc/{pid}/status")).unwrap_or_default();
        let field = |name| {
            status
                .lines()
                .find_map(|line| Some(line.strip_prefix(name)?.trim()))
        };
        let is_container = field("PPid:")
            .and_then(|parent| parent.parse().ok())
            .is_some_and(|it| shims.contains(&it));
        is_container
            && field("SigCgt:")
                .and_then(|mask| u64::from_str_radix(mask, 16).ok())
                .is_some_and(|it| it & SIGTERM != 0)
    };
    let containers = all_pids()
        .filter(listens)
        .filter_map(|pid| ProcessId::of(pid).ok());
    futures::future::try_join_all(containers.map(|it| it.stop(Duration::from_secs(30))))
        .await
        .map(drop)
}

fn pod_cgroups() -> Vec<PathBuf> {
    let trees = fs::read_dir(cgroup::MOUNT)
        .into_iter()
        .flatten()
        .flatten()
        .map(|tree| tree.path());
    let trees: Vec<_> = if cgroup::is_unified() {
        vec![cgroup::MOUNT.into()]
    } else {
        trees.collect()
    };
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
        Path::new(words[0]).ends_with("containerd-shim-runc-v2")
            && words.contains(&CONTAINERD_SOCKET)
    };
    all_pids().filter(is_ours).collect()
}
