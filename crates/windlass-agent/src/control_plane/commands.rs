//! The control plane's flags, as pure functions. etcd 3.4 to 3.6 all accept these.

use anyhow::Result;
use serde_json::json;
use windlass_api::protocol::Component;

use super::{Company, ControlPlane};
use crate::supervisor::{Command, DataGuard};

/// Names no address, so tokens stay valid if the endpoint moves.
const ISSUER: &str = "https://kubernetes.default.svc.cluster.local";

/// How the API server reaches etcd: a socket in the folder that both start in and only their user can enter. It opens
/// over a hundred connections as it starts, and with TLS their handshakes would double the time that takes.
const ETCD_SOCKET: &str = "unix://etcd.sock:0";

/// The size limit that a command gives etcd.
pub(super) fn etcd_size(etcd: &Command) -> windlass_api::Memory {
    let given = etcd.arguments.iter().find_map(|argument| {
        argument
            .strip_prefix("--quota-backend-bytes=")?
            .parse()
            .ok()
    });
    // That is etcd's own default.
    windlass_api::Memory(given.unwrap_or(2 << 30))
}

/// Whether a command has the API server refuse what has been revoked.
pub(super) fn heeds_revocations(api_server: &Command) -> bool {
    api_server
        .arguments
        .iter()
        .any(|argument| argument.starts_with("--authorization-config="))
}

impl ControlPlane {
    fn command(&self, component: Component) -> Result<Command> {
        // On a shared host, and in the store of a fleet, memory runs out before the cores do. So Go collects its
        // garbage sooner.
        let growth = match &self.workloads {
            Some(workloads) => workloads.shares_host.then_some("40"),
            None => (component == Component::ApiServer).then_some("80"),
        };
        Ok(Command {
            environment: growth
                .map(|percent| ("GOGC".into(), percent.into()))
                .into_iter()
                .collect(),
            user: self.user,
            cgroups: self.cgroups.clone(),
            folder: Some(self.scratch()),
            ..Command::new(self.release.program(component.as_str())?)
        })
    }

    pub(super) fn etcd(&self) -> Result<Command> {
        let secret = |name: &str| self.secrets().join(name);
        let loopback = format!("https://127.0.0.1:{}", self.etcd_port);
        let peer = format!("https://{}:{}", self.address, self.etcd_peer_port);
        let guard = Some(DataGuard {
            once: self.founded(),
            needs: self.data().join("member"),
        });
        let sockets = vec![
            self.scratch()
                .join(ETCD_SOCKET.trim_start_matches("unix://")),
        ];
        let (client, listeners) = match self.company {
            Company::Alone => (loopback.clone(), format!("{loopback},{ETCD_SOCKET}")),
            // The spoke asks each member itself how it is.
            _ => {
                let client = format!("https://{}:{}", self.address, self.etcd_port);
                (client.clone(), format!("{loopback},{client},{ETCD_SOCKET}"))
            }
        };
        let (members, state) = match &self.company {
            Company::Joining(all) => (
                all.iter()
                    .map(|(name, peer)| format!("{name}=https://{peer}"))
                    .collect(),
                "existing",
            ),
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
        let mut command = match self.company {
            // A lone member has no network to wait for, and starts sooner with a short election.
            Company::Alone => command
                .flag("heartbeat-interval", 20)
                .flag("election-timeout", 200),
            // Without a pre-vote, a member that was cut off forces an election when it returns.
            _ => command
                .flag("initial-cluster-state", state)
                .flag("pre-vote", true),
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
    pub(super) fn suits_company(&self, etcd: &Command) -> bool {
        let is_of_several = etcd
            .arguments
            .iter()
            .any(|argument| argument.starts_with("--initial-cluster-state="));
        is_of_several == (self.company != Company::Alone)
    }

    pub(super) fn api_server(&self) -> Result<Command> {
        let secret = |name: &str| self.secrets().join(name);
        let command = (self.command(Component::ApiServer)?)
            .flag("secure-port", self.api_port)
            .path("tls-cert-file", secret("apiserver.crt"))
            .path("tls-private-key-file", secret("apiserver.key"))
            .path("client-ca-file", secret("ca.crt"))
            .flag("anonymous-auth", false)
            .path("authorization-config", self.authorization())
            .flag("enable-admission-plugins", "NodeRestriction")
            .flag("profiling", false)
            .path("encryption-provider-config", secret("encryption.json"))
            .flag("etcd-servers", ETCD_SOCKET)
            .flag("service-account-issuer", ISSUER)
            .path("service-account-key-file", secret("service-account.pub"))
            .path(
                "service-account-signing-key-file",
                secret("service-account.key"),
            )
            .flag("service-cluster-ip-range", self.service_cidr)
            .flag("shutdown-watch-termination-grace-period", "2s");
        let Some(workloads) = &self.workloads else {
            // No pod calls the store, but the API server refuses to advertise a loopback address.
            let command = command
                .flag("bind-address", self.address)
                .flag("advertise-address", "192.0.2.1");
            return Ok(command
                .flag("endpoint-reconciler-type", "none")
                .flag("etcd-compaction-interval", "1m"));
        };
        let egress = json!({
            "apiVersion": "apiserver.k8s.io/v1beta1",
            "kind": "EgressSelectorConfiguration",
            "egressSelections": [{"name": "cluster", "connection": {
                "proxyProtocol": "HTTPConnect",
                "transport": {"uds": {"udsName": workloads.tunnel_socket}},
            }}],
        });
        Ok(self
            .with_settings(command, &workloads.settings)
            .flag("advertise-address", self.address)
            .flag("allow-privileged", true)
            .file(
                "egress-selector-config-file",
                self.folder.join("egress.json"),
                egress,
            )
            .flag("enable-aggregator-routing", true)
            .flag("kubelet-preferred-address-types", "InternalIP")
            .path("kubelet-certificate-authority", secret("ca.crt"))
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

    /// A flag that takes a list adds to Windlass's own when it is repeated. Any other is the user's, if it comes last.
    fn with_settings(
        &self,
        mut command: Command,
        settings: &windlass_api::objects::ApiServer,
    ) -> Command {
        if let Some(oidc) = &settings.oidc {
            command = command
                .flag("oidc-issuer-url", &oidc.issuer_url)
                .flag("oidc-client-id", &oidc.client_id)
                .flag("oidc-username-claim", &oidc.username_claim)
                .flag("oidc-username-prefix", &oidc.prefix)
                .flag("oidc-groups-prefix", &oidc.prefix);
            command = oidc
                .groups_claim
                .iter()
                .fold(command, |it, claim| it.flag("oidc-groups-claim", claim));
            command = oidc.ca.iter().fold(command, |it, ca| {
                it.file("oidc-ca-file", self.folder.join("oidc-ca.crt"), ca)
            });
        }
        if let Some(policy) = &settings.audit_policy {
            // Kubernetes takes a file that starts with `{` for JSON, and YAML may start so too.
            let policy = format!("# From the Cluster.\n{policy}");
            command = command
                .file(
                    "audit-policy-file",
                    self.folder.join("audit-policy.yaml"),
                    policy,
                )
                .path("audit-log-path", super::audit_log(&self.folder))
                .flag("audit-log-maxsize", 100)
                .flag("audit-log-maxbackup", 4);
        }
        settings
            .extra_args
            .iter()
            .fold(command, |command, (flag, value)| command.flag(flag, value))
    }

    /// A controller with no port of its own. A lone replica has no rival to elect against.
    fn controller(&self, component: Component) -> Result<Command> {
        Ok((self.command(component)?)
            .path(
                "kubeconfig",
                self.secrets().join(format!("{component}.kubeconfig")),
            )
            .flag("secure-port", 0)
            .flag("leader-elect", self.company != Company::Alone))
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
            return Ok(command.flag(
                "controllers",
                "garbagecollector,namespace,clusterrole-aggregation,resourcequota",
            ));
        }
        Ok(command
            .path("root-ca-file", secret("ca.crt"))
            .path(
                "service-account-private-key-file",
                secret("service-account.key"),
            )
            .path("cluster-signing-cert-file", secret("ca.crt"))
            .path("cluster-signing-key-file", secret("ca.key"))
            .path(
                "flex-volume-plugin-dir",
                self.scratch().join("flex-volumes"),
            ))
    }

    pub(super) fn scheduler(&self) -> Result<Command> {
        self.controller(Component::Scheduler)
    }
}

#[cfg(test)]
mod tests {
    use windlass_release::Cache;

    use super::super::Workloads;
    use super::*;
    use crate::machine::sample;

    #[test]
    fn user_cannot_overrule_a_flag_that_windlass_sets() {
        let arguments = plane(Company::Member).api_server().unwrap().arguments;
        let flags = arguments
            .iter()
            .filter_map(|argument| Some(argument.strip_prefix("--")?.split_once('=')?.0));
        let open =
            flags.filter(|flag| windlass_api::objects::ApiServer::refusal_of(flag, "").is_none());
        // The first adds to Windlass's list, and nothing depends on the second.
        assert_eq!(
            Vec::from_iter(open),
            ["enable-admission-plugins", "profiling"]
        );
    }

    fn plane(company: Company) -> ControlPlane {
        ControlPlane {
            folder: "/m".into(),
            release: Cache::new("/cache").locate(&sample().release).unwrap(),
            member: sample().cluster.uid,
            address: sample().address,
            api_port: 7443,
            etcd_port: 7379,
            etcd_peer_port: 7380,
            etcd_size: windlass_api::Memory(2 << 30),
            user: Some(61000),
            cgroups: Vec::new(),
            service_cidr: sample().cluster.service_cidr,
            certificate_life: sample().cluster.certificate_life(),
            company,
            workloads: Some(Workloads {
                shares_host: false,
                names: vec![sample().cluster.endpoint.host],
                tunnel_socket: "/run/t.sock".into(),
                settings: Default::default(),
            }),
        }
    }

    #[test]
    fn control_plane_is_started_with_these_flags() {
        let plane = plane(Company::Alone);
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
            (sample().cluster.uid, "10.77.0.3:7380"),
        ];
        let plane = plane(Company::Joining(
            members
                .map(|(name, peer)| (name, peer.parse().unwrap()))
                .into(),
        ));
        insta::assert_snapshot!(plane.etcd().unwrap().arguments.join("\n"));
    }

    #[test]
    fn api_server_need_not_restart_when_its_replica_gets_company() {
        assert_eq!(
            plane(Company::Alone).api_server().unwrap(),
            plane(Company::Member).api_server().unwrap()
        );
    }
}
