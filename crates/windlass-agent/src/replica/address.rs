//! The way from a cluster's API address to the API server on this host.

use std::net::SocketAddrV4;
use std::time::Duration;

use anyhow::Result;
use tokio::time::{sleep, timeout};
use windlass_api::ClusterId;
use windlass_api::protocol::{ControlPlaneDuty, MachineAssignment};
use windlass_linux::nftables::{self, KeptTables, Layer, Tables};

use crate::announcer::segment;
use crate::machine::Machine;

/// A hub or a controller that is away must not keep a replica from restarting.
const PATIENCE: Duration = Duration::from_secs(10);

/// Forwards the API address to the API server. What neighbours still send here during a handover is served too, but
/// this host's own programs go to the holder. With a `door`, callers other than the cluster's workers go there instead.
pub(super) async fn forward(
    rules: &mut KeptTables,
    assignment: &MachineAssignment,
    duty: &ControlPlaneDuty,
    door: Option<SocketAddrV4>,
) -> Result<()> {
    let server = SocketAddrV4::new(assignment.address, duty.ports.api);
    // A load balancer calls the server itself. The rule for that outlasts the door, as do the connections through it.
    let direct = (duty.sleep.is_some() || door.is_some()).then_some(server);
    let workers = assignment
        .workers
        .values()
        .map(|peer| peer.address.to_string());
    let workers = Vec::from_iter(workers).join(", ");
    let but_workers = match workers.as_str() {
        "" => String::new(),
        listed => format!("ip saddr != {{ {listed} }}"),
    };
    let mut tables = Tables::new();
    // A packet with a TTL of 1 is a copy that a neighbour has made for whoever has its connection, and must start none.
    for (hook, only_if) in [
        ("prerouting", "ip ttl != 1"),
        ("output", "fib daddr type local"),
    ] {
        let mut lines = Vec::new();
        for front in assignment.cluster.api_address().into_iter().chain(direct) {
            let traffic = format!(
                "ip daddr {} tcp dport {} {only_if}",
                front.ip(),
                front.port()
            );
            lines.extend(door.map(|door| format!("{traffic} {but_workers} dnat to {door}")));
            lines.push(format!("{traffic} dnat to {server}"));
        }
        if !lines.is_empty() {
            tables
                .entry(Layer::Ip)
                .or_default()
                .hook("nat", hook, -100, lines);
        }
    }
    Ok(rules.set(&table(assignment.cluster.uid), tables).await?)
}

/// Returns once routers and Avi have stopped sending connections to a replica that has said that it steps aside.
pub(super) async fn until_traffic_has_left(machine: &Machine) {
    let is_pool_member = |assignment: &MachineAssignment| {
        assignment
            .replica_duty()
            .is_some_and(|duty| duty.is_pool_member)
    };
    let leaving = async {
        let (mut assignments, mut reports) = (machine.assignment.clone(), machine.reports());
        if is_pool_member(&assignments.borrow()) {
            let _ = assignments.wait_for(|now| !is_pool_member(now)).await;
            // Avi's engines hear of a change a moment after its controller.
            sleep(Duration::from_secs(1)).await;
        }
        while machine.reported(|report| report.routing.iter().any(|routing| routing.draws_traffic))
        {
            let _ = reports.changed().await;
        }
    };
    if timeout(PATIENCE, leaving).await.is_err() {
        tracing::warn!("stopping the API server, although connections may still come");
    }
}

pub(super) async fn release(cluster: ClusterId, endpoint: Option<SocketAddrV4>) -> Result<()> {
    if let Some(endpoint) = endpoint {
        segment::withdraw((*endpoint.ip()).into()).await?;
    }
    Ok(nftables::remove(&table(cluster)).await?)
}

fn table(cluster: ClusterId) -> String {
    format!("windlass_api_{}", cluster.short())
}
