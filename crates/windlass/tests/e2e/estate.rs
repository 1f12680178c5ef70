//! Servers with hubs of their own, and hosts that have joined those. The servers are sandboxes of the lab's hub, which
//! only switches them on and off. A script stands in for systemd.

use std::net::Ipv4Addr;

use serde_json::{Value, json};
use windlass_api::hubs::Standing;

use crate::lab::{HUB, Lab, text};

const FILES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/e2e/estate");
/// The command line on an administrator's own machine, once there is more than one hub.
pub const REMOTE: &str = "WINDLASS_HOME=$PWD/laptop WINDLASS_KUBECONFIG=$PWD/admin windlass";
const CONSOLE: &str = "WINDLASS_CONSOLE=/console.yaml";
pub const STATE: &str = "/var/lib/windlass-hub";

#[derive(Clone, Debug, PartialEq)]
pub struct Server {
    pub name: &'static str,
    pub address: Ipv4Addr,
    /// The lab's end of its cable.
    pub cable: String,
    /// Its root folder, from the lab's.
    pub root: String,
}

pub struct Estate {
    pub lab: Lab,
    pub hubs: Vec<Server>,
    pub hosts: Vec<Server>,
}

impl Estate {
    /// One hub, which is `binary`, with a cluster `demo` of one replica and one worker.
    pub fn start(binary: &str, release: &str) -> Self {
        let lab = Lab::with_hub();
        lab.kubeconfig.set("demo.kubeconfig").unwrap();
        let mut estate = Self {
            lab,
            hubs: Vec::new(),
            hosts: Vec::new(),
        };
        estate
            .lab
            .sh(&format!("ln {binary} first || cp {binary} first"));
        estate.lab.sh("openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=console.invalid -keyout console.key -out console.crt");
        estate.lab.write(
            "console.yaml",
            "{url: 'https://console.invalid:8443', certificate: console.crt, key: console.key}",
        );
        let first = estate.add_server("hub1", "first");
        estate.on(
            &first,
            &format!(
                "{CONSOLE} windlass hub install --advertise {}",
                first.address
            ),
        );
        for role in ["control", "worker"] {
            let host = estate.add_server(role, "first");
            let line = estate.on(
                &first,
                &format!("windlass token create --approve --label role={role}"),
            );
            // Its agent is told that it is in a sandbox, whose kernel it must leave alone.
            estate.on(&host, &format!(
                r#"{line} --no-service --state /var/lib/joined --skip disk,swap --name {role}
                   sed -i -E 's|"isSandbox": ?false|"isSandbox": true|; s|"sharedCache": ?null|"sharedCache": "/var/cache/windlass"|' /var/lib/joined/settings.json
                   grep -q '"isSandbox": true' /var/lib/joined/settings.json
                   boot.sh"#
            ));
            estate.hosts.push(host);
        }
        let manifest = include_str!("../../../../examples/servers.yaml")
            .replace("192.0.2.0/24", "10.77.0.0/16")
            .replace("192.0.2.", "10.77.9.")
            .replace("prod", "demo")
            .replace("v1.34.3", release);
        estate
            .lab
            .write(&format!("{}/demo.yaml", first.root), manifest);
        estate.on(&first, "windlass apply -f /demo.yaml --wait --timeout 4m");
        estate.lab.write(
            "demo.kubeconfig",
            estate.on(&first, "windlass kubeconfig demo"),
        );
        estate.hubs.push(first);
        estate
    }

    /// A server that has `binary`, from the lab's folder, and runs nothing yet.
    pub fn add_server(&self, name: &'static str, binary: &str) -> Server {
        let lab = &self.lab;
        lab.sh(&format!("windlass sandbox create {name}"));
        let field = |path| lab.sh(&format!("{HUB} get host {name} -o jsonpath={{{path}}}"));
        let uid = field(".metadata.uid");
        let server = Server {
            name,
            address: field(".spec.address").parse().unwrap(),
            cable: format!("wl{uid:.8}b"),
            root: format!("state/sandboxes/{uid}/root"),
        };
        let bin = format!("{}/opt/bin", server.root);
        lab.sh(&format!(
            "mkdir -p {bin}; cp {FILES}/* {bin}; ln {binary} {bin}/windlass; cp console.* {}",
            server.root
        ));
        self.on(&server, "/opt/bin/boot.sh");
        server
    }

    /// The script that runs `script` on a server.
    pub fn script_on(&self, server: &Server, script: &str) -> String {
        let script = script.replace('\'', r"'\''");
        format!(
            "windlass sandbox exec {} -- bash -euo pipefail -c '{script}'",
            server.name
        )
    }

    #[track_caller]
    pub fn on(&self, server: &Server, script: &str) -> String {
        self.lab.sh(&self.script_on(server, script))
    }

    /// Makes a server one more hub.
    pub fn join(&mut self, server: Server) {
        let line = self.on(&self.hubs[0], "windlass hub token");
        self.on(&server, &format!("{CONSOLE} {line}"));
        let credentials = "windlass kubeconfig --hub --user ada --role admin";
        self.lab.write("admin", self.on(&server, credentials));
        self.hubs.push(server);
    }

    /// Adds two hubs, which are `binary`.
    pub fn grow(&mut self, binary: &str) {
        for name in ["hub2", "hub3"] {
            self.join(self.add_server(name, binary));
        }
    }

    #[track_caller]
    pub fn remote(&self, arguments: &str) -> String {
        self.lab.sh(&format!("{REMOTE} {arguments}"))
    }

    /// Runs kubectl against the store, through the active hub.
    pub fn store(&self, arguments: &str) -> String {
        self.lab.sh(&format!("{} {arguments}", self.store_script()))
    }

    /// The start of that command.
    pub fn store_script(&self) -> String {
        let server = self.active().address;
        format!(
            "kubectl --kubeconfig admin --server https://{server}:7440 --tls-server-name kubernetes"
        )
    }

    /// The hubs as the active one lists them, once there is one that is not `except`.
    #[track_caller]
    pub fn standings(&self, except: Option<&Server>) -> Vec<Standing> {
        let former = except.map_or(Ipv4Addr::UNSPECIFIED, |server| server.address);
        let listed = self.lab.until(&format!(
            "{REMOTE} hub list -o json >hubs.json 2>hubs.err || true; test ! -s hubs.err
             test -z \"$(tr -d ' \\n' <hubs.json | grep -P '\"node\":\"{former}\"[^}}]*\"isActive\":true')\"; cat hubs.json"
        ));
        serde_json::from_str(&listed).unwrap()
    }

    pub fn active(&self) -> Server {
        self.active_after(None)
    }

    #[track_caller]
    pub fn active_after(&self, former: Option<&Server>) -> Server {
        let standings = self.standings(former);
        let node = standings.iter().find(|hub| hub.is_active).unwrap().node;
        self.hubs
            .iter()
            .find(|hub| hub.address == node)
            .unwrap()
            .clone()
    }

    /// Returns once every hub could take over, and the cluster is at rest.
    #[track_caller]
    pub fn until_well(&self) {
        self.lab.until(&format!(
            "{REMOTE} hub list; said=$({REMOTE} why cluster demo); [[ $said != *─* ]]"
        ));
    }

    /// Its cable goes first, so that no one is told that a connection has closed.
    pub fn cut_power(&self, Server { name, cable, .. }: &Server) {
        self.lab.sh(&format!(
            "ip link set {cable} down; windlass sandbox stop {name}"
        ));
    }

    pub fn switch_on(&self, server: &Server) {
        self.lab
            .sh(&format!("windlass sandbox start {}", server.name));
        self.on(server, "/opt/bin/boot.sh");
    }

    /// Drops all between a hub and the others. Hosts and users still reach it.
    pub fn cut_off(&self, hub: &Server) {
        let others = self.hubs.iter().filter(|other| *other != hub);
        let others = Vec::from_iter(others.map(|other| other.address.to_string())).join(", ");
        self.on(hub, &format!(
            "nft 'add table ip cut; add chain ip cut in {{ type filter hook input priority 0; }}; add rule ip cut in ip saddr {{ {others} }} drop
                  add chain ip cut out {{ type filter hook output priority 0; }}; add rule ip cut out ip daddr {{ {others} }} drop'"
        ));
    }

    pub fn reconnect(&self, hub: &Server) {
        self.on(hub, "nft delete table ip cut");
    }

    /// Applies one object with this spec.
    pub fn apply(&self, kind: &str, name: &str, spec: Value) {
        let object = json!({"apiVersion": "windlass.dev/v1alpha1", "kind": kind, "metadata": {"name": name}, "spec": spec});
        self.lab.write("object.json", object.to_string());
        self.remote("apply -f object.json");
    }

    /// The PIDs of the cluster's own processes.
    pub fn cluster_processes(&self) -> Vec<u32> {
        let all = self.lab.processes().into_iter();
        let own = all.filter(|(_, line)| line.contains("/var/lib/joined/machines/"));
        own.map(|(pid, _)| pid).collect()
    }
}

impl Drop for Estate {
    fn drop(&mut self) {
        if std::thread::panicking() {
            let logs = format!(
                "set +e; {REMOTE} hub list; {REMOTE} why cluster demo; cd state/sandboxes
                 tail -n 15 */root/var/log/*.log */root{STATE}/store/logs/{{hub,keeper}}.log | cut -c-250"
            );
            eprintln!("{}", text(&self.lab.try_sh(&logs).stdout));
        }
    }
}
