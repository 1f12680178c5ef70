//! One node's nftables tables. They hold addresses and numbers, and no name or label of a user's.
//!
//! The bridge's table lets a pod send only from its own addresses, and hands all that it sends to the node's router, also
//! what is for a pod beside it. The IP tables then judge the first packet of each connection, after kube-proxy has
//! chosen the pod behind a Service.

mod bridge;
mod ip;
mod rule;

use windlass_api::HasFamily;
use windlass_linux::nftables::{Layer, Tables};

use crate::cluster::Cluster;
use crate::compile::Compiler;
use crate::node::Node;
use crate::policy::Direction;

/// The tables with which `node` enforces the policies of `cluster`.
pub fn tables(cluster: &Cluster, node: &Node) -> Tables {
    let mut compiler = Compiler::new(cluster, node);
    let mut isolated = ip::Isolated::new();
    for plugged in &node.plugged {
        let pod = plugged
            .pod
            .as_ref()
            .and_then(|place| cluster.pods.get(place));
        for direction in [Direction::Ingress, Direction::Egress] {
            if let Some(access) = pod.and_then(|pod| compiler.access(pod, direction)) {
                isolated
                    .entry((direction, access))
                    .or_default()
                    .push(plugged);
            }
        }
    }
    let mut tables = Tables::from([(Layer::Bridge, bridge::table(node))]);
    for range in node.ranges.iter() {
        tables.insert(
            range.family().into(),
            ip::table(&compiler, &isolated, node, range),
        );
    }
    tables
}
