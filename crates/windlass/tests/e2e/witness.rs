//! A client that keeps using an address while a test does harm, and ways to find and cut off its holder.

use std::process::{Child, Stdio};

use serde_json::Value;

use crate::lab::Lab;

pub struct Witness<'l> {
    lab: &'l Lab,
    child: Child,
}

impl<'l> Witness<'l> {
    /// `what` are the arguments of `witness.py`.
    pub fn start(lab: &'l Lab, what: &str) -> Self {
        lab.write("witness.py", include_str!("witness.py"));
        lab.sh("rm -f witness.ready");
        let script = format!("echo $$ > witness.pid; exec python3 witness.py {what}");
        let child = lab.command(&script).stdout(Stdio::piped()).spawn().unwrap();
        lab.until("test -e witness.ready");
        Self { lab, child }
    }

    /// Returns once the address has answered again.
    pub fn until_answered(&self) {
        self.lab.sh("rm witness.ready");
        self.lab.until("test -e witness.ready");
    }

    /// No write that was acknowledged is lost, and no two hosts ever had the address.
    pub fn saw_no_harm(self) {
        self.lab.sh("kill $(cat witness.pid)");
        let seen: Value = serde_json::from_slice(&self.child.wait_with_output().unwrap().stdout).unwrap();
        assert!(seen["successes"].as_u64() > Some(1), "{seen}");
        assert_eq!((&seen["lost"], &seen["twoHoldersAt"]), (&Value::Array(vec![]), &Value::Array(vec![])));
    }
}

/// Sandboxes, with the hub's end of each one's cable. It works while the hub is away.
pub struct Segment<'l> {
    lab: &'l Lab,
    cables: Vec<(String, String)>,
}

impl<'l> Segment<'l> {
    /// The sandboxes of the Machines in one role.
    pub fn of(lab: &'l Lab, role: &str) -> Self {
        let (names, hosts) = (lab.machines(role), lab.items("hosts"));
        let cable = |host: &Value| {
            let [name, uid] = ["name", "uid"].map(|field| host["metadata"][field].as_str().unwrap().to_owned());
            names.contains(&name).then(|| (name, format!("wl{uid:.8}b")))
        };
        Self { lab, cables: hosts.iter().filter_map(cable).collect() }
    }

    /// The one sandbox, of all but `except`, that has `address`, once there is exactly one.
    pub fn holder(&self, address: &str, except: &str) -> String {
        let names = Vec::from_iter(self.cables.iter().map(|it| it.0.as_str()).filter(|name| *name != except)).join(" ");
        self.lab.until(&format!(
            "all=$(for host in {names}; do windlass sandbox exec $host -- ip -o address show to {address} | sed \"s/.*/$host/\" || true; done); \
             test $(wc -w <<<$all) = 1; echo $all"
        ))
    }

    /// Runs `ip link set` on a sandbox's cable.
    pub fn set_cable(&self, host: &str, how: &str) {
        let (_, cable) = self.cables.iter().find(|(name, _)| name == host).unwrap();
        self.lab.sh(&format!("bridge=$(ip -brief link show type bridge | cut -d' ' -f1); ip link set {cable} {how}"));
    }
}
