//! Removes what a worker has outside its own folder: its pods, their mounts, and the kubelet's files.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::Result;
use windlass_api::protocol::Component;
use windlass_control_plane::supervisor::Supervisor;
use windlass_linux::process::{ProcessId, all_pids};
use windlass_linux::{cgroup, files, systemd};

use super::{balancer, network, socket};
use crate::host::{CONTAINERD_SOCKET, KUBELET_FOLDER, POD_ADDRESSES, mounts};

/// All that is emptied. What pods wrote elsewhere, by `hostPath` or a local volume, is the user's and stays.
const FOLDERS: [&str; 7] = [
    KUBELET_FOLDER,
    "/run/windlass/containerd",
    "/run/containerd/runc/k8s.io",
    POD_ADDRESSES,
    network::wiring::NOTES,
    "/var/log/containers",
    "/var/log/pods",
];

/// The kubelet and containerd must have ended.
pub(crate) async fn clear() -> Result<()> {
    let groups = pod_cgroups();
    let pods = groups.iter().flat_map(|group| cgroup::members(group));
    for pid in shims().into_iter().chain(pods) {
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
    for folder in FOLDERS {
        mounts::empty(folder.as_ref(), None)?;
    }
    socket::withdraw()?;
    balancer::clear().await?;
    network::clear().await
}

/// Asks each container to end, and gives those that listen the time that Kubernetes does by default.
pub(crate) async fn stop_pods(supervisor: &mut Supervisor) -> Result<()> {
    const SIGTERM: u64 = 1 << 14;
    // It would start them again.
    supervisor.pause(Component::Kubelet).await?;
    let shims = shims();
    let listens = |pid: &u32| {
        let status = fs::read_to_string(format!("/proc/{pid}/status")).unwrap_or_default();
        let field = |name| status.lines().find_map(|line| line.strip_prefix(name));
        let parent = field("PPid:").and_then(|parent| parent.trim().parse().ok());
        let caught = field("SigCgt:").and_then(|mask| u64::from_str_radix(mask.trim(), 16).ok());
        parent.is_some_and(|parent| shims.contains(&parent))
            && caught.is_some_and(|signals| signals & SIGTERM != 0)
    };
    let mut stops = Vec::new();
    for pid in all_pids().filter(listens) {
        if let Ok(container) = ProcessId::of(pid) {
            stops.push(container.stop(Duration::from_secs(30)));
        }
    }
    futures::future::try_join_all(stops).await?;
    Ok(())
}

fn pod_cgroups() -> Vec<PathBuf> {
    let trees = if cgroup::is_unified() {
        vec![cgroup::MOUNT.into()]
    } else {
        files::entries(cgroup::MOUNT.as_ref())
    };
    let in_tree = |tree: &PathBuf| ["kubepods", "kubepods.slice"].map(|name| tree.join(name));
    let groups = trees.iter().flat_map(in_tree);
    groups.filter(|group| group.exists()).collect()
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
