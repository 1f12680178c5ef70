//! A worker's part of the pod network.
//!
//! ```text
//! pod ── veth ── bridge ── policies ──┬── a route ──► a worker on this segment
//!                                     ├── VXLAN ────► any other worker
//!                                     └── masquerade ► everything else
//! ```
//!
//! The kernel carries every packet, so none of it stops while the agent is away.

mod mirror;
pub(super) mod plugins;
pub(super) mod policies;
pub(super) mod proxy_chains;
mod relay;
mod routes;
mod rules;
pub(super) mod ways;
pub(super) mod wiring;

use std::path::Path;

use anyhow::{Result, bail};
use kube::Client;
use tokio::sync::watch;
use windlass_api::objects::Cni;
use windlass_api::protocol::{
    API_RELAY, Component, MachineAssignment, WorkerDuty, needs_api_relay,
};
use windlass_api::{Family, HasFamily};
use windlass_linux::network::Netlink;
use windlass_linux::routing::enable_forwarding;
use windlass_linux::{Task, files, nftables, programs};

use crate::machine::Machine;

#[derive(Default)]
pub(super) struct Network {
    tasks: Vec<Task>,
    client: watch::Sender<Option<Client>>,
    /// What keeps the routes from being as they should.
    failure: watch::Sender<Option<String>>,
    pub policies: watch::Sender<policies::Status>,
}

impl Network {
    /// This comes before containerd, so that no pod starts ahead of its policies.
    pub async fn start(
        &mut self,
        machine: &Machine,
        assignment: &MachineAssignment,
        duty: &WorkerDuty,
    ) -> Result<()> {
        let cluster = &assignment.cluster;
        enable_forwarding(Family::IPv4)?;
        for range in duty.pod_cidrs.iter() {
            enable_forwarding(range.family())?;
        }
        if !self.tasks.is_empty() {
            return Ok(());
        }
        if cluster.cni == Cni::Builtin {
            let enforcer = policies::Enforcer::begin(machine, duty, self.policies.clone()).await;
            self.tasks
                .push(Task::spawn(enforcer.run(self.client.subscribe())));
            self.tasks.push(Task::spawn(routes::keep(
                machine.clone(),
                duty.pod_cidrs,
                self.failure.clone(),
            )));
        }
        if needs_api_relay(cluster.service_cidrs) {
            self.tasks
                .push(Task::spawn(relay::run(cluster.endpoint.clone())));
        }
        if cluster.kube_proxy {
            self.tasks
                .push(Task::spawn(keep_service_rules(machine.clone())));
        }
        Ok(())
    }

    /// Has the policies read afresh, with a client that has the kubelet's rights.
    pub fn follow(&self, client: Client) {
        self.client.send_replace(Some(client));
    }

    /// Fails while the routes are not as they should be.
    pub fn outcome(&self) -> Result<()> {
        match &*self.failure.borrow() {
            Some(failure) => bail!("{failure}"),
            None => Ok(()),
        }
    }
}

/// kube-proxy writes its rules again only when a Service changes, or as it starts.
async fn keep_service_rules(machine: Machine) {
    let restart = || machine.restart_anyway(Component::KubeProxy, "its nftables rules were lost");
    if let Err(error) = nftables::watch_deletion(proxy_chains::TABLE, restart).await {
        tracing::warn!("cannot watch kube-proxy's rules: {error:#}");
    }
}

/// The name servers for pods. systemd-resolved's usual file names a loopback address, which no pod can reach.
pub(super) fn resolver() -> &'static str {
    const UPSTREAM: &str = "/run/systemd/resolve/resolv.conf";
    if Path::new(UPSTREAM).exists() {
        UPSTREAM
    } else {
        "/etc/resolv.conf"
    }
}

/// kube-proxy reads its own rules back through nft, which takes the names of protocols from this file. Without them it
/// does not know its rules again after a restart, and deletes them.
pub(super) fn name_protocols() -> Result<()> {
    let names = Path::new("/etc/protocols");
    if !names.exists() {
        let known = "icmp 1 ICMP\ntcp 6 TCP\nudp 17 UDP\nsctp 132 SCTP\n";
        files::write(names, known, files::PUBLIC)?;
    }
    Ok(())
}

/// Undoes all of the above, and what the plugins and kube-proxy have done.
pub(super) async fn clear() -> Result<()> {
    let netlink = Netlink::open()?;
    netlink.set_pod_routes(Default::default()).await?;
    netlink.delete(ways::TUNNEL.name).await?;
    netlink.delete(plugins::POD_BRIDGE).await?;
    for address in netlink.addresses().await? {
        if ways::is_ipv6_hop(address) || address == *API_RELAY.ip() {
            netlink.remove_address(address).await?;
        }
    }
    for table in [
        rules::TABLE,
        policies::TABLE,
        proxy_chains::TABLE,
        "cni_hostport",
    ] {
        nftables::remove(table).await?;
    }
    // Pods that were killed have not had their host ports taken back. A host that never had one has no such chain.
    for program in ["iptables", "ip6tables"] {
        let _ = programs::run(program, ["-w", "-t", "nat", "-F", "CNI-HOSTPORT-DNAT"], "").await;
    }
    Ok(())
}
