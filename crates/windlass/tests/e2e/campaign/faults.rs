//! What goes wrong.

use rand::RngExt;
use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use serde_json::Value;

use super::checks::text;
use crate::lab::{HUB, Lab};

const MORTALS: [&str; 10] = [
    "windlass hub",
    "windlass internal keeper",
    "windlass agent",
    "etcd",
    "kube-apiserver",
    "kube-controller-manager",
    "kube-scheduler",
    "containerd",
    "kubelet",
    "kube-proxy",
];

/// What is done to a sandbox's cable.
#[derive(Clone, Copy, Debug)]
pub enum Impairment {
    /// Nothing passes.
    Cut,
    /// It reaches the hub and its users, and no other sandbox.
    Isolated,
    /// It reaches all but the hub's port.
    Unheard,
    /// What goes to it passes at 1 Mbit/s, and waits for up to half a second.
    Slow,
    /// One packet in five is lost, each way.
    Lossy,
}

impl Impairment {
    const ALL: [Self; 5] = [
        Self::Cut,
        Self::Isolated,
        Self::Unheard,
        Self::Slow,
        Self::Lossy,
    ];

    /// The scripts that cause it and end it. The cable may be gone by then.
    pub fn scripts(self, cable: &str) -> (String, String) {
        let on_cable = |[cause, end]: [String; 2]| {
            let unless_gone = |script| format!("{script} || ! ip link show {cable}");
            (unless_gone(cause), unless_gone(end))
        };
        let dropping = |rules: &[(&str, String)]| {
            let chain = |(hook, rule): &(&str, String)| {
                format!("chain {hook}s {{ type filter hook {hook} priority 0; {rule} drop; }}; ")
            };
            let chains = String::from_iter(rules.iter().map(chain));
            (
                format!("nft 'table bridge harm {{ {chains} }}'"),
                "nft delete table bridge harm".into(),
            )
        };
        let (from, to) = (format!("iifname {cable}"), format!("oifname {cable}"));
        let lost = "numgen random mod 5 == 0";
        match self {
            Self::Cut => on_cable(["down", "up"].map(|how| format!("ip link set {cable} {how}"))),
            Self::Isolated => dropping(&[("forward", from), ("forward", to)]),
            Self::Unheard => dropping(&[("input", format!("{from} tcp dport 7440"))]),
            Self::Slow => on_cable([
                format!("tc qdisc add dev {cable} root tbf rate 1mbit burst 16k latency 500ms"),
                format!("tc qdisc delete dev {cable} root"),
            ]),
            Self::Lossy => dropping(&[
                ("prerouting", format!("{from} {lost}")),
                ("postrouting", format!("{to} {lost}")),
            ]),
        }
    }
}

#[derive(Debug)]
#[expect(dead_code, reason = "names are for the log")]
pub enum Fault {
    Kill(u32, String),
    PowerOff(String),
    /// A host, and its cable.
    Cable(String, String, Impairment),
    /// Under the hub, its store and every sandbox at once.
    FullDisk,
}

impl Fault {
    pub fn choose(random: &mut StdRng, lab: &Lab, machines: &[Value]) -> Self {
        let host = text(machines.choose(random).unwrap(), "/spec/host");
        match random.random_range(0..12) {
            0..5 => {
                let pid = *lab
                    .pids(MORTALS.choose(random).unwrap())
                    .choose(random)
                    .unwrap();
                Self::Kill(
                    pid,
                    lab.processes()
                        .remove(&pid)
                        .unwrap_or_default()
                        .chars()
                        .take(160)
                        .collect(),
                )
            }
            5..7 => Self::PowerOff(host),
            7..11 => {
                let uid = lab.sh(&format!(
                    "{HUB} get host {host} -o jsonpath={{.metadata.uid}}"
                ));
                Self::Cable(
                    host,
                    format!("wl{uid:.8}b"),
                    *Impairment::ALL.choose(random).unwrap(),
                )
            }
            _ => Self::FullDisk,
        }
    }

    /// The scripts that cause it and end it. The edit may have taken its victim away first.
    pub fn scripts(&self) -> (String, String) {
        let power = |host, off| {
            format!(
                "{HUB} patch host {host} --type merge -p '{{\"spec\": {{\"poweredOff\": {off}}}}}' || ! {HUB} get host {host}"
            )
        };
        match self {
            Self::Kill(pid, _) => (
                format!("kill -9 {pid} || ! test -e /proc/{pid}"),
                "windlass up --hub-only".into(),
            ),
            Self::PowerOff(host) => (power(host, true), power(host, false)),
            Self::Cable(_, cable, how) => how.scripts(cable),
            Self::FullDisk => (
                "! cat /dev/zero > state/ballast".into(),
                "rm -f state/ballast".into(),
            ),
        }
    }

    pub fn host(&self) -> Option<&str> {
        if let Self::PowerOff(host) | Self::Cable(host, ..) = self {
            Some(host)
        } else {
            None
        }
    }

    /// Whether it may end a process of this Machine.
    pub fn reaches(&self, machine: &Value, process: u32) -> bool {
        match self {
            Self::Kill(pid, _) => *pid == process,
            Self::PowerOff(host) => machine["spec"]["host"] == **host,
            Self::Cable(..) => false,
            Self::FullDisk => true,
        }
    }
}
