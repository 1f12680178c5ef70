//! What `join` checks first. Facts are gathered apart from judging them, and every problem is listed at once.

use std::fs;
use std::net::TcpListener;
use std::path::Path;

use anyhow::Result;
use clap::ValueEnum;
use jiff::Timestamp;
use windlass_agent::{Folder, KUBELET_FOLDER};
use windlass_api::Version;
use windlass_system::{cgroup, programs, systemd};

/// kube-proxy's nftables mode needs this.
const LEAST_KERNEL: Version = Version(5, 13, 0);
const LEAST_DISK: u64 = 5_000_000_000;
const MOST_SKEW: i64 = 60;
const WORKER_PORTS: [u16; 4] = [10248, 10249, 10250, 10256];

#[derive(Clone, Copy, Debug, PartialEq, ValueEnum)]
pub enum Check {
    Kernel,
    Cgroups,
    Swap,
    Disk,
    Ports,
    Clock,
    Selinux,
    Firewalld,
    Kubelet,
    Systemd,
}

pub(super) struct Facts {
    kernel: Option<Version>,
    missing_controllers: Vec<&'static str>,
    has_swap: bool,
    free_disk: u64,
    busy_ports: Vec<u16>,
    /// Seconds ahead of the hub.
    skew: i64,
    enforces_selinux: bool,
    runs_firewalld: bool,
    has_kubelet_files: bool,
    lacks_systemd: bool,
}

impl Facts {
    pub async fn gather(folder: &Folder, hub_time: Timestamp, wants_service: bool) -> Result<Self> {
        let read = |path| fs::read_to_string(path).unwrap_or_default();
        let disk = rustix::fs::statvfs(
            folder
                .0
                .ancestors()
                .find(|folder| folder.exists())
                .unwrap_or(Path::new(".")),
        )?;
        let is_content = |entry: &fs::DirEntry| entry.file_name() != "lost+found";
        Ok(Self {
            kernel: Version::find_in(&rustix::system::uname().release().to_string_lossy()),
            missing_controllers: cgroup::missing_controllers()?,
            has_swap: read("/proc/swaps").lines().count() > 1,
            free_disk: disk.f_bavail * disk.f_frsize,
            busy_ports: WORKER_PORTS
                .into_iter()
                .filter(|&port| TcpListener::bind(("0.0.0.0", port)).is_err())
                .collect(),
            skew: Timestamp::now().duration_since(hub_time).as_secs(),
            enforces_selinux: read("/sys/fs/selinux/enforce").trim() == "1",
            runs_firewalld: programs::run("firewall-cmd", ["--state"], "").await.is_ok(),
            has_kubelet_files: fs::read_dir(KUBELET_FOLDER)
                .into_iter()
                .flatten()
                .flatten()
                .any(|entry| is_content(&entry)),
            lacks_systemd: wants_service && !systemd::is_running(),
        })
    }

    /// What is wrong, and its fix.
    fn judge(&self, check: Check) -> Option<(String, &'static str)> {
        match check {
            Check::Kernel => (self.kernel.filter(|kernel| *kernel < LEAST_KERNEL)).map(|kernel| {
                (
                    format!("the kernel is {kernel}"),
                    "install Linux 5.13 or newer",
                )
            }),
            Check::Cgroups => (!self.missing_controllers.is_empty()).then(|| {
                let missing = self.missing_controllers.join(", ");
                (
                    format!("the cgroup controllers {missing} are missing"),
                    "boot with cgroup_enable=NAME for each",
                )
            }),
            Check::Swap => self.has_swap.then(|| {
                (
                    "swap is on".into(),
                    "run `swapoff -a`, and remove it from /etc/fstab",
                )
            }),
            Check::Disk => (self.free_disk < LEAST_DISK).then(|| {
                (
                    format!("only {} MB of disk are free", self.free_disk / 1_000_000),
                    "free 5 GB under /var/lib",
                )
            }),
            Check::Ports => (!self.busy_ports.is_empty()).then(|| {
                (
                    format!("the ports {:?} are in use", self.busy_ports),
                    "stop what `ss -ltnp` shows on them",
                )
            }),
            Check::Clock => (self.skew.abs() > MOST_SKEW).then(|| {
                (
                    format!("the clock is {} s off the hub's", self.skew.abs()),
                    "run `timedatectl set-ntp true` on both",
                )
            }),
            Check::Selinux => self.enforces_selinux.then(|| {
                (
                    "SELinux is enforcing".into(),
                    "run `setenforce 0`, and set SELINUX=permissive in /etc/selinux/config",
                )
            }),
            Check::Firewalld => self.runs_firewalld.then(|| {
                (
                    "firewalld is running".into(),
                    "run `systemctl disable --now firewalld`, or open the documented ports",
                )
            }),
            Check::Kubelet => self.has_kubelet_files.then(|| {
                let problem = format!(
                    "{KUBELET_FOLDER} holds another kubelet's files, which a wipe would delete"
                );
                (
                    problem,
                    "remove that Kubernetes first, as with `kubeadm reset`",
                )
            }),
            Check::Systemd => (self.lacks_systemd).then(|| {
                (
                    "systemd is not running".into(),
                    "add --no-service, and keep `windlass agent` running yourself",
                )
            }),
        }
    }
}

pub(super) fn problems(facts: &Facts, skipped: &[Check]) -> Vec<String> {
    let line = |check: &Check| {
        let (problem, fix) = facts.judge(*check)?;
        Some(format!(
            "  {}: {problem}\n    Fix: {fix}\n",
            format!("{check:?}").to_lowercase()
        ))
    };
    Check::value_variants()
        .iter()
        .filter(|check| !skipped.contains(check))
        .filter_map(line)
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_problem_is_listed_at_once_unless_it_is_skipped() {
        let worst = Facts {
            kernel: Some(Version(4, 18, 0)),
            missing_controllers: vec!["memory"],
            has_swap: true,
            free_disk: 310_000_000,
            busy_ports: vec![10250],
            skew: -90,
            enforces_selinux: true,
            runs_firewalld: true,
            has_kubelet_files: true,
            lacks_systemd: true,
        };
        assert_eq!(problems(&worst, &[]).len(), Check::value_variants().len());
        let said = problems(&worst, &[Check::Swap]).concat();
        assert!(
            said.contains("disk: only 310 MB")
                && said.contains("clock: the clock is 90 s off")
                && !said.contains("swap")
        );
    }
}
