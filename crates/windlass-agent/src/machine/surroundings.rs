//! Watching the files, address and disks that a Machine relies on. Any change wakes its loop, which puts back what is lost.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use futures::future::OptionFuture;
use rustix::fs::{StatVfsMountFlags, statvfs};
use windlass_api::Code;
use windlass_api::protocol::Trouble;
use windlass_linux::events::Events;
use windlass_linux::files;
use windlass_linux::network::Netlink;

use super::handle::Machine;
use super::lasting::Pace;
use crate::host::{KUBELET_FOLDER, run_folder};

const LOOK_EVERY: Duration = Duration::from_secs(3);
const PAUSE: Duration = Duration::from_millis(100);

/// What tells a file from what was at its path before.
pub(crate) type Stamp = (u64, u64, i64, i64);

pub(crate) fn stamp(path: &Path) -> Option<Stamp> {
    let file = path.metadata().ok()?;
    Some((file.dev(), file.ino(), file.ctime(), file.ctime_nsec()))
}

#[derive(Default, PartialEq)]
struct Seen {
    files: Vec<(PathBuf, Option<Stamp>)>,
    has_api_address: bool,
}

pub(crate) async fn watch(machine: Machine) {
    Pace::begin().await;
    let netlink = Netlink::open().ok();
    let is_replica = machine.assignment.borrow().replica_duty().is_some();
    let network = is_replica.then(Events::of_network).and_then(Result::ok);
    let mut before = Seen::default();
    loop {
        // A host may have a hundred that sleep, and each one's loop looks for itself once a minute.
        while machine.is_asleep() {
            tokio::time::sleep(LOOK_EVERY).await;
        }
        let folders = ["", "etcd", "containerd"].map(|name| machine.folder.join(name));
        let others = [KUBELET_FOLDER, "/var/log/pods", "/run/windlass"].map(PathBuf::from);
        let storage = folders
            .iter()
            .chain(&others)
            .find_map(|folder| unwritable(folder));
        machine.report(|report| report.storage = storage);

        let now = look(&machine, netlink.as_ref()).await;
        if now != before {
            machine.wake();
        }
        before = now;
        tokio::time::sleep(PAUSE).await;
        tokio::select! {
            Some(_) = OptionFuture::from(network.as_ref().map(Events::next)) => network.iter().for_each(Events::skip),
            () = tokio::time::sleep(LOOK_EVERY) => {}
        }
    }
}

async fn look(machine: &Machine, netlink: Option<&Netlink>) -> Seen {
    let mut paths = vec![
        machine.folder.join("keys.json"),
        machine.folder.join("agent.kubeconfig"),
    ];
    for folder in ["secrets", "bin", "cni/bin"] {
        paths.push(machine.folder.join(folder));
        paths.extend(files::entries(&machine.folder.join(folder)));
    }
    paths.extend(files::entries(&run_folder(machine.uid)));
    let mut seen = Seen::default();
    for path in paths {
        let stamp = stamp(&path);
        seen.files.push((path, stamp));
    }

    let (cluster, is_lone) = {
        let assignment = machine.assignment.borrow();
        let is_lone = assignment
            .replica_duty()
            .map(|duty| duty.replication.is_none() && duty.route.is_none());
        (assignment.cluster.clone(), is_lone)
    };
    // One of several replicas renews the address by itself.
    if let (Some(true), Some(endpoint), Some(netlink)) = (is_lone, cluster.api_address(), netlink) {
        let addresses = netlink.addresses().await.unwrap_or_default();
        seen.has_api_address = addresses.contains(&(*endpoint.ip()).into());
    }
    seen
}

/// Why no file can be made in a folder, if it exists.
fn unwritable(folder: &Path) -> Option<Trouble> {
    let disk = statvfs(folder).ok()?;
    let fault = if disk.f_flag.contains(StatVfsMountFlags::RDONLY) {
        "is read-only"
    } else if disk.f_files > 0 && disk.f_ffree < 10 {
        "has no free inodes"
    } else if disk.f_blocks > 0 && disk.f_bfree == 0 {
        "is full"
    } else {
        return None;
    };
    let cause = format!("the file system of {} {fault}", folder.display());
    Some(Trouble::new(Code::DiskUnwritable, cause))
}
