//! Whether the API can be reached, directly and through its Service, and whether that Service's name resolves.

use std::net::SocketAddr;
use std::time::{Duration, Instant};

use windlass_api::protocol::{Component, Trouble, api_service_address, dns_service_address};
use windlass_api::{Code, HasFamily};
use windlass_linux::nftables;

use crate::machine::Machine;
use crate::machine::calls::{Call, Caller, KNOWN_NAME, PodPlace};
use crate::worker::network::proxy_chains;

/// How long a kube-proxy that has not been seen to work gets to write its rules. On a slow host that may not do,
/// so it doubles with each restart.
const FIRST_RULES: Duration = Duration::from_secs(60);

#[derive(Default)]
pub(super) struct Services {
    /// Whether a call has worked since kube-proxy was last restarted for its rules.
    has_worked: bool,
    failing_since: Option<Instant>,
    /// How often it has been restarted since a call has last worked.
    restarts: u32,
}

impl Services {
    /// With no `place`, the host makes the call to the Service.
    pub async fn check(
        &mut self,
        machine: &Machine,
        caller: &mut Caller,
        place: Option<&PodPlace>,
    ) -> Result<(), Trouble> {
        let cluster = machine.assignment.borrow().cluster.clone();
        let endpoint = cluster.endpoint.to_string();
        let found = tokio::net::lookup_host(&endpoint).await.map_err(|error| {
            Trouble::new(
                Code::EndpointUnreachable,
                format!("{endpoint} cannot be looked up: {error}"),
            )
        });
        if let Some(address) = found?.find(SocketAddr::is_ipv4)
            && let Err(failed) = caller.call(None, Call::Connect(address)).await
        {
            self.failing_since = None;
            return Err(failed.trouble(
                Code::EndpointUnreachable,
                &format!("calls to the API at {endpoint}"),
            ));
        }
        if !cluster.kube_proxy {
            return Ok(());
        }

        let service = SocketAddr::new(api_service_address(cluster.service_cidrs), 443);
        let Err(failed) = caller.call(place, Call::Connect(service)).await else {
            *self = Self {
                has_worked: true,
                ..Self::default()
            };
            return Ok(());
        };
        let since = *self.failing_since.get_or_insert_with(Instant::now);
        let rules = nftables::list(service.ip().family().into(), proxy_chains::TABLE)
            .await
            .unwrap_or_default();
        if are_whole(&rules, service) {
            let traffic = format!("pods' calls to the Service default/kubernetes at {service}");
            return Err(failed.trouble(Code::ServicesUnreachable, &traffic));
        }
        // kube-proxy writes its rules again only when a Service changes, or as it starts.
        if self.has_worked || since.elapsed() > FIRST_RULES * (1 << self.restarts.min(4)) {
            machine.restart(Component::KubeProxy, "its nftables rules were lost");
            *self = Self {
                restarts: self.restarts + 1,
                ..Self::default()
            };
        }
        Err(Trouble::new(
            Code::ServicesUnreachable,
            "kube-proxy's nftables rules are missing",
        ))
    }
}

/// Whether kube-proxy's table has the rules that every Service needs, and knows of `service`.
fn are_whole(rules: &str, service: SocketAddr) -> bool {
    let entry = format!("{} . tcp . {}", service.ip(), service.port());
    let needed = [
        "vmap @service-ips",
        "jump masquerading",
        "masquerade fully-random",
        &entry,
    ];
    rules.matches("jump services").count() >= 2
        && needed.iter().all(|rule| rules.contains(rule))
        && !rules.contains("flags dormant")
}

pub(super) async fn resolve(
    machine: &Machine,
    caller: &mut Caller,
    place: &PodPlace,
) -> Result<(), Trouble> {
    let cluster = machine.assignment.borrow().cluster.clone();
    if !cluster.kube_proxy {
        return Ok(());
    }
    let server = dns_service_address(cluster.service_cidrs);
    let call = Call::Resolve(server, api_service_address(cluster.service_cidrs));
    let traffic = format!("pods' DNS queries to {server} for {KNOWN_NAME}");
    let resolved = caller.call(Some(place), call).await;
    resolved.map_err(|failed| failed.trouble(Code::DnsFailing, &traffic))
}
