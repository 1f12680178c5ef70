//! The control plane's flags, as pure functions. etcd 3.4 to 3.6 all accept these.

use serde_json::json;
use windlass_api::protocol::{Component, needs_api_relay};
use windlass_api::{Memory, Version};

use super::definition::{ControlPlane, Peers};
use super::settings::{issuers, with_flags, with_settings};
use crate::error::Result;
use crate::supervisor::{Command, DataGuard};

/// How the API server reaches etcd: a socket in the folder that both start in and only their user can enter. It opens
/// over a hundred connections as it starts, and with TLS their handshakes would double the time that takes.
const ETCD_SOCKET: &str = "unix://etcd.sock:0";

/// The value that a command gives a flag.
fn value_of<'a>(command: &'a Command, flag: &str) -> Option<&'a str> {
    let prefix = format!("--{flag}=");
    let mut arguments = command.arguments.iter();
    arguments.find_map(|argument| argument.strip_prefix(&prefix))
}

/// The size limit that a command gives etcd.
pub fn etcd_size(etcd: &Command) -> Memory {
    let given = value_of(etcd, "quota-backend-bytes").and_then(|size| size.parse().ok());
    // That is etcd's own default.
    Memory(given.unwrap_or(2 << 30))
}

/// Whether a command has the API server refuse what has been revoked.
pub fn heeds_revocations(api_server: &Command) -> bool {
    value_of(api_server, "authorization-config").is_some()
}

impl ControlPlane {
    fn command(&self, component: Component) -> Result<Command> {
        // On a shared host, and in the store of a fleet, memory runs out before the cores do. So Go collects its
        // garbage sooner.
        let growth = match &self.workloads {
            Some(workloads) => workloads.shares_host.then_some("40"),
            None => (component == Component::ApiServer).then_some("80"),
        };
        let mut command = Command {
            user: self.user,
            cgroups: self.cgroups.clone(),
            folder: Some(self.scratch()),
            ..Command::new(self.release.program(component.as_str())?)
        };
        if let Some(percent) = growth {
            command.environment.insert("GOGC".into(), percent.into());
        }
        Ok(command)
    }

    pub(super) fn etcd(&self) -> Result<Command> {
        let secret = |name: &str| self.secrets().join(name);
        let loopback = format!("https://127.0.0.1:{}", self.etcd_port);
        let peer = format!("https://{}:{}", self.address, self.etcd_peer_port);
        let guard = Some(DataGuard {
            once: self.initialized_marker(),
            needs: self.member_folder(),
        });
        let socket = ETCD_SOCKET.trim_start_matches("unix://");
        let sockets = vec![self.scratch().join(socket)];
        let (client, listeners) = match self.peers {
            Peers::Alone => (loopback.clone(), format!("{loopback},{ETCD_SOCKET}")),
            // The spoke asks each member itself how it is.
            _ => {
                let client = format!("https://{}:{}", self.address, self.etcd_port);
                (client.clone(), format!("{loopback},{client},{ETCD_SOCKET}"))
            }
        };
        let (members, state) = match &self.peers {
            Peers::Joining(all) => {
                let entry = |(name, peer): &(_, _)| format!("{name}=https://{peer}");
                (all.iter().map(entry).collect(), "existing")
            }
            _ => (vec![format!("{}={peer}", self.member)], "new"),
        };
        let command = Command {
            guard,
            sockets,
            ..self.command(Component::Etcd)?
        }
        .flag("name", self.member)
        .path("data-dir", self.data())
        .flag("logger", "zap")
        .flag("listen-client-urls", listeners)
        .flag("advertise-client-urls", client)
        .flag("listen-peer-urls", &peer)
        .flag("initial-advertise-peer-urls", &peer)
        .flag("initial-cluster", members.join(","))
        .flag("initial-cluster-token", self.member)
        .flag("quota-backend-bytes", self.etcd_size.0)
        // etcd keeps this many writes in memory. Before 3.6 it is 100,000, unless it is told.
        .flag("snapshot-count", 10_000);
        let mut command = match self.peers {
            // A lone member has no network to wait for, and starts sooner with a short election.
            Peers::Alone => command
                .flag("heartbeat-interval", 20)
                .flag("election-timeout", 200),
            // Without a pre-vote, a member that was cut off forces an election when it returns.
            _ => command
                .flag("initial-cluster-state", state)
                .flag("pre-vote", true),
        };
        // A member whose data differs from the others' must not serve.
        command = match self
            .release
            .artifacts
            .version_of("etcd")
            .filter(|_| self.peers != Peers::Alone)
        {
            Some(etcd) if etcd >= Version(3, 6, 0) => {
                command.flag("feature-gates", "InitialCorruptCheck=true")
            }
            Some(_) => command.flag("experimental-initial-corrupt-check", true),
            None => command,
        };

        for side in ["", "peer-"] {
            command = command
                .path(&format!("{side}cert-file"), secret("etcd.crt"))
                .path(&format!("{side}key-file"), secret("etcd.key"))
                .path(&format!("{side}trusted-ca-file"), secret("etcd-ca.crt"))
                .flag(&format!("{side}client-cert-auth"), true);
        }
        Ok(command)
    }

    /// Whether a command of etcd's is for a lone member if this is one, and else for one of several.
    pub(super) fn suits_peers(&self, etcd: &Command) -> bool {
        let is_of_several = value_of(etcd, "initial-cluster-state").is_some();
        is_of_several == (self.peers != Peers::Alone)
    }

    /// The API server's command.
    pub fn api_server(&self) -> Result<Command> {
        let secret = |name: &str| self.secrets().join(name);
        let signing_key = secret("service-account.key");
        let mut command = self.command(Component::ApiServer)?;
        for issuer in issuers(self.settings()) {
            command = command.flag("service-account-issuer", issuer);
        }
        let mut command = command
            .flag("secure-port", self.api_port)
            .path("tls-cert-file", secret("apiserver.crt"))
            .path("tls-private-key-file", secret("apiserver.key"))
            .path("client-ca-file", secret("ca.crt"))
            .flag(
                "anonymous-auth",
                self.settings()
                    .is_some_and(|settings| settings.anonymous_auth),
            )
            .path("authorization-config", self.authorization())
            .flag("enable-admission-plugins", "NodeRestriction")
            .flag("profiling", false)
            .path("encryption-provider-config", secret("encryption.json"))
            .flag("etcd-servers", ETCD_SOCKET)
            .path("service-account-key-file", secret("service-account.pub"))
            .path("service-account-signing-key-file", signing_key)
            .flag("service-cluster-ip-range", self.service_cidrs)
            .flag("shutdown-watch-termination-grace-period", "2s");
        let Some(workloads) = &self.workloads else {
            // No pod calls the store, but the API server refuses to advertise a loopback address.
            let command = command
                .flag("bind-address", self.local_api().ip())
                .flag("advertise-address", "192.0.2.1");
            return Ok(command
                .flag("endpoint-reconciler-type", "none")
                .flag("etcd-compaction-interval", "1m"));
        };
        if needs_api_relay(self.service_cidrs) {
            // It would refuse to list its IPv4 address under an IPv6 Service. The spoke lists the relay.
            command = command.flag("endpoint-reconciler-type", "none");
        }
        let egress = json!({
            "apiVersion": "apiserver.k8s.io/v1beta1",
            "kind": "EgressSelectorConfiguration",
            "egressSelections": [{"name": "cluster", "connection": {
                "proxyProtocol": "HTTPConnect",
                "transport": {"uds": {"udsName": workloads.tunnel_socket}},
            }}],
        });
        let mut command = with_settings(command, &workloads.settings, &self.folder)
            .flag("advertise-address", self.address)
            .flag("allow-privileged", true)
            .file(
                "egress-selector-config-file",
                self.folder.join("egress.json"),
                egress,
            )
            .flag("enable-aggregator-routing", true)
            .flag("kubelet-preferred-address-types", "InternalIP");
        if !workloads.settings.skip_kubelet_verification {
            command = command.path("kubelet-certificate-authority", secret("ca.crt"));
        }
        Ok(command
            .path("kubelet-client-certificate", secret("kubelet-client.crt"))
            .path("kubelet-client-key", secret("kubelet-client.key"))
            .path("proxy-client-cert-file", secret("front-proxy-client.crt"))
            .path("proxy-client-key-file", secret("front-proxy-client.key"))
            .path("requestheader-client-ca-file", secret("front-proxy-ca.crt"))
            .flag("requestheader-allowed-names", "front-proxy-client")
            .flag("requestheader-username-headers", "X-Remote-User")
            .flag("requestheader-group-headers", "X-Remote-Group")
            .flag("requestheader-extra-headers-prefix", "X-Remote-Extra-"))
    }

    /// A lone replica has no rival to elect against.
    fn controller(&self, component: Component) -> Result<Command> {
        let kubeconfig = self.secrets().join(format!("{component}.kubeconfig"));
        let mut command = (self.command(component)?)
            .path("kubeconfig", kubeconfig)
            .flag("leader-elect", self.peers != Peers::Alone);
        let Some(settings) = self.settings() else {
            return Ok(command.flag("secure-port", 0));
        };
        if let Some(gates) = settings.extra_args.get("feature-gates") {
            command = command.flag("feature-gates", gates);
        }
        let metrics = self.metrics_address(component);
        Ok(command
            .flag("bind-address", metrics.ip())
            .flag("secure-port", metrics.port())
            .path("tls-cert-file", self.secrets().join("apiserver.crt"))
            .path("tls-private-key-file", self.secrets().join("apiserver.key"))
            .path("client-ca-file", self.secrets().join("ca.crt"))
            .flag("profiling", false))
    }

    pub(super) fn controller_manager(&self) -> Result<Command> {
        let secret = |name: &str| self.secrets().join(name);
        let command = (self.controller(Component::ControllerManager)?)
            .flag("use-service-account-credentials", true)
            // At the default 20 a second, making each controller's service account holds up the start.
            .flag("kube-api-qps", 200)
            .flag("kube-api-burst", 400);
        if self.workloads.is_none() {
            // A quota that is older than the controller's knowledge of a CRD refuses everything until it is counted again.
            let command = command.flag("resource-quota-sync-period", "10s");
            let controllers = "garbagecollector,namespace,clusterrole-aggregation,resourcequota";
            return Ok(command.flag("controllers", controllers));
        }
        let signing_key = secret("service-account.key");
        let plugins = self.scratch().join("flex-volumes");
        let own = self
            .settings()
            .map(|settings| &settings.controller_manager_args);
        Ok(with_flags(command, own)
            .path("root-ca-file", secret("ca.crt"))
            .path("service-account-private-key-file", signing_key)
            .path("cluster-signing-cert-file", secret("signer-ca.crt"))
            .path("cluster-signing-key-file", secret("ca.key"))
            .path("flex-volume-plugin-dir", plugins))
    }

    pub(super) fn scheduler(&self) -> Result<Command> {
        let own = self.settings().map(|settings| &settings.scheduler_args);
        Ok(with_flags(self.controller(Component::Scheduler)?, own))
    }
}

#[cfg(test)]
mod tests {
    use windlass_api::objects::ApiServer;
    use windlass_release::{Cache, catalogue};

    use super::*;
    use crate::plane::definition::Workloads;

    const MEMBER: &str = "11111111-1111-4111-8111-111111111111";

    #[test]
    fn user_cannot_overrule_a_flag_that_windlass_sets() {
        let arguments = plane(Peers::Member).api_server().unwrap().arguments;
        let flags = arguments
            .iter()
            .filter_map(|argument| Some(argument.strip_prefix("--")?.split_once('=')?.0));
        let open: Vec<_> = flags
            .filter(|flag| ApiServer::refusal_of(flag, "").is_none())
            .collect();
        // The first adds to Windlass's list, and nothing depends on the second.
        assert_eq!(open, ["enable-admission-plugins", "profiling"]);
    }

    fn plane(peers: Peers) -> ControlPlane {
        let release = &catalogue::built_in()[3].spec;
        ControlPlane {
            folder: "/m".into(),
            release: Cache::new("/cache").locate(release).unwrap(),
            member: MEMBER.parse().unwrap(),
            address: "10.77.0.3".parse().unwrap(),
            api_port: 7443,
            etcd_port: 7379,
            etcd_peer_port: 7380,
            etcd_size: Memory(2 << 30),
            user: Some(61000),
            cgroups: Vec::new(),
            service_cidrs: "10.96.0.0/16".parse().unwrap(),
            certificate_life: std::time::Duration::from_hours(24),
            peers,
            workloads: Some(Workloads {
                shares_host: false,
                names: Vec::new(),
                dns_domain: windlass_api::objects::usual_dns_domain(),
                tunnel_socket: "/run/t.sock".into(),
                settings: Default::default(),
            }),
        }
    }

    #[test]
    fn control_plane_is_started_with_these_flags() {
        let plane = plane(Peers::Alone);
        let commands = [
            plane.etcd(),
            plane.api_server(),
            plane.controller_manager(),
            plane.scheduler(),
        ];
        insta::assert_snapshot!(serde_saphyr::to_string(&commands.map(Result::unwrap)).unwrap());
    }

    #[test]
    fn learner_is_started_with_these_flags() {
        let members = [
            (Default::default(), "10.77.0.2:7380"),
            (MEMBER.parse().unwrap(), "10.77.0.3:7380"),
        ];
        let members = members.map(|(name, peer)| (name, peer.parse().unwrap()));
        let plane = plane(Peers::Joining(members.into()));
        insta::assert_snapshot!(plane.etcd().unwrap().arguments.join("\n"));
    }

    #[test]
    fn api_server_need_not_restart_when_its_replica_gets_peers() {
        assert_eq!(
            plane(Peers::Alone).api_server().unwrap(),
            plane(Peers::Member).api_server().unwrap()
        );
    }
}
