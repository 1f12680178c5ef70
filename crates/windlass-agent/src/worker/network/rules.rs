//! The rules that every worker has: masquerading, and the guard of the tunnel.

use std::net::Ipv4Addr;

use windlass_api::protocol::MachineAssignment;
use windlass_api::{Cidrs, Family, HasFamily};
use windlass_linux::nftables::{Layer, Tables};
use windlass_linux::routing::Vxlan;

use super::plugins::POD_BRIDGE;
use super::ways::TUNNEL;

pub(super) const TABLE: &str = "windlass_pods";

/// `filters_bridges` says, for a family, whether br_netfilter shows a bridge's frames to the IP tables.
pub(super) fn tables(
    assignment: &MachineAssignment,
    ranges: Cidrs,
    has_tunnel: bool,
    filters_bridges: impl Fn(Family) -> bool,
) -> Tables {
    let mut tables = Tables::new();
    for (own, all) in ranges.iter().zip(assignment.cluster.pod_cidrs.iter()) {
        let ip = Layer::from(own.family());
        let groups = match own.family() {
            Family::IPv4 => "224.0.0.0/4",
            Family::IPv6 => "ff00::/8",
        };
        let mut rules =
            format!("{ip} saddr {own} {ip} daddr != {all} {ip} daddr != {groups} masquerade;");
        // Loading br_netfilter would change every bridge of the machine. Without it, a reply from a Service's pod on
        // the same bridge would skip the address translation, so such a connection is made to come from the node.
        if !filters_bridges(own.family()) {
            rules +=
                &format!(" {ip} saddr {own} oifname \"{POD_BRIDGE}\" ct status dnat masquerade;");
        }
        tables.insert(
            ip,
            format!("chain postrouting {{ type nat hook postrouting priority 100; {rules} }}\n"),
        );
    }
    if has_tunnel {
        let nodes = assignment.workers.values().map(|peer| peer.address);
        *tables.entry(Layer::Ip).or_default() += &guard(assignment.address, nodes);
    }
    tables
}

/// What comes out of the tunnel passes for any pod's, so only nodes may send into it. A pod must not either, although
/// masquerading would give it its node's address.
fn guard(own: Ipv4Addr, nodes: impl Iterator<Item = Ipv4Addr>) -> String {
    let Vxlan { name, id, port } = TUNNEL;
    let nodes = Vec::from_iter(nodes.map(|node| node.to_string())).join(", ");
    // The identifier is 96 bits after the start of UDP's header. Another program's tunnel may have the same port.
    let tunnelled = format!("udp dport {port} @th,96,24 {id}");
    format!(
        "set nodes {{ type ipv4_addr; elements = {{ {nodes} }} }}
        chain input {{ type filter hook input priority -10;
            {tunnelled} iifname {{ \"{POD_BRIDGE}\", \"{name}\" }} drop
            {tunnelled} ip saddr != @nodes drop
            {tunnelled} ip daddr != {own} drop
        }}
        chain forward {{ type filter hook forward priority -10; {tunnelled} ip daddr @nodes drop; }}"
    )
}
