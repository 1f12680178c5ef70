//! What `join` checks first. Facts are gathered apart from judging them, and every problem is listed at once.

use std::fs;
use std::net::TcpListener;
use std::path::Path;

use anyhow::Result;
use clap::ValueEnum;
use jiff::Timestamp;
use windlass_agent::{Folder, KUBELET_FOLDER};
use windlass_api::Version;
use windlass_linux::{cgroup, programs, systemd};

/// kube-proxy's nftables mode needs this.
const LEAST_KERNEL: Version = Version(5, 13, 0);
const LEAST_DISK: u64 = 5_000_000_000;
pub const MOST_SKEW: i64 = 60;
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
    Firewall,
    Kubelet,
    Systemd,
}

/// A node that runs pods has its own kubelet, kube-proxy and pod network, which are set up for all this.
pub(super) const MET_BY_A_NODE: [Check; 7] = [
    Check::Kernel,
    Check::Swap,
    Check::Ports,
    Check::Selinux,
    Check::Firewalld,
    Check::Firewall,
    Check::Kubelet,
];

impl Check {
    fn fix(self) -> &'static str {
        match self {
            Self::Kernel => "install Linux 5.13 or newer",
            Self::Cgroups => "boot with cgroup_enable=NAME for each",
            Self::Swap => "run `swapoff -a`, and remove it from /etc/fstab",
            Self::Disk => "free 5 GB under /var/lib",
            Self::Ports => "stop what `ss -ltnp` shows on them",
            Self::Clock => "run `timedatectl set-ntp true` on both",
            Self::Selinux => {
                "run `setenforce 0`, and set SELINUX=permissive in /etc/selinux/config"
            }
            Self::Firewalld => {
                "run `systemctl disable --now firewalld`, or open the documented ports"
            }
            Self::Firewall => {
                "have it forward pods' traffic, as with `iptables -I FORWARD -i cni0 -j ACCEPT` and the same with `-o cni0`, and let in the ports in docs/reference/security.md"
            }
            Self::Kubelet => {
                "add --adopt to keep it as a node of that cluster, or first run `kubeadm reset`"
            }
            Self::Systemd => "add --no-service, and keep `windlass agent` running yourself",
        }
    }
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
    closed_chains: Vec<String>,
    has_kubelet_files: bool,
    lacks_systemd: bool,
}

impl Facts {
    pub async fn gather(folder: &Folder, hub_time: Timestamp, wants_service: bool) -> Result<Self> {
        let read = |path| fs::read_to_string(path).unwrap_or_default();
        let existing = folder.0.ancestors().find(|folder| folder.exists());
        let disk = rustix::fs::statvfs(existing.unwrap_or(Path::new(".")))?;
        let is_busy = |port: &u16| TcpListener::bind(("0.0.0.0", *port)).is_err();
        let mut kubelet_files = fs::read_dir(KUBELET_FOLDER).into_iter().flatten().flatten();
        Ok(Self {
            kernel: Version::find_in(&rustix::system::uname().release().to_string_lossy()),
            missing_controllers: cgroup::missing_controllers()?,
            has_swap: read("/proc/swaps").lines().count() > 1,
            free_disk: disk.f_bavail * disk.f_frsize,
            busy_ports: WORKER_PORTS.into_iter().filter(is_busy).collect(),
            skew: Timestamp::now().duration_since(hub_time).as_secs(),
            enforces_selinux: read("/sys/fs/selinux/enforce").trim() == "1",
            runs_firewalld: programs::run("firewall-cmd", ["--state"], "").await.is_ok(),
            closed_chains: super::firewall::closed_chains().await,
            has_kubelet_files: kubelet_files.any(|entry| entry.file_name() != "lost+found"),
            lacks_systemd: wants_service && !systemd::is_running(),
        })
    }

    fn problem(&self, check: Check) -> Option<String> {
        Some(match check {
            Check::Kernel if self.kernel? < LEAST_KERNEL => {
                format!("the kernel is {}", self.kernel?)
            }
            Check::Cgroups if !self.missing_controllers.is_empty() => {
                let missing = self.missing_controllers.join(", ");
                format!("the cgroup controllers {missing} are missing")
            }
            Check::Swap if self.has_swap => "swap is on".into(),
            Check::Disk if self.free_disk < LEAST_DISK => {
                format!("only {} MB of disk are free", self.free_disk / 1_000_000)
            }
            Check::Ports if !self.busy_ports.is_empty() => {
                format!("the ports {:?} are in use", self.busy_ports)
            }
            Check::Clock if self.skew.abs() > MOST_SKEW => {
                format!("the clock is {} s off the hub's", self.skew.abs())
            }
            Check::Selinux if self.enforces_selinux => "SELinux is enforcing".into(),
            Check::Firewalld if self.runs_firewalld => "firewalld is running".into(),
            Check::Firewall if !self.closed_chains.is_empty() => {
                format!(
                    "a firewall would drop the cluster's traffic: {}",
                    self.closed_chains.join("; ")
                )
            }
            Check::Kubelet if self.has_kubelet_files => {
                format!("{KUBELET_FOLDER} holds another kubelet's files, which a wipe would delete")
            }
            Check::Systemd if self.lacks_systemd => "systemd is not running".into(),
            _ => return None,
        })
    }
}

pub(super) fn problems(facts: &Facts, skipped: &[Check]) -> Vec<String> {
    let mut problems = Vec::new();
    for check in Check::value_variants() {
        if !skipped.contains(check)
            && let Some(problem) = facts.problem(*check)
        {
            let name = format!("{check:?}").to_lowercase();
            problems.push(format!("  {name}: {problem}\n    Fix: {}\n", check.fix()));
        }
    }
    problems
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
            closed_chains: vec!["iptables has `-P FORWARD DROP`".into()],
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
