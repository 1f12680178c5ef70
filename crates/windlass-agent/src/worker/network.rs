//! The built-in pod network: a bridge on each node, and a route to each other node.

use std::path::Path;

use anyhow::Result;
use windlass_api::protocol::{MachineAssignment, WorkerDuty};
use windlass_system::{
    files,
    network::{Netlink, enable_forwarding},
    programs,
};

use super::{Node, commands::POD_BRIDGE};

/// Routes pods to each other and masquerades the rest of their traffic. Returns the MTU that pods may use.
pub(super) async fn connect_pods(assignment: &MachineAssignment, duty: &WorkerDuty) -> Result<u32> {
    enable_forwarding()?;
    let netlink = Netlink::open()?;
    let others = assignment.workers.values().filter(|peer| peer.pod_cidr != duty.pod_cidr);
    netlink.set_pod_routes(others.map(|peer| (peer.pod_cidr, peer.address)).collect()).await?;

    let (own, all) = (duty.pod_cidr, assignment.cluster.pod_cidr);
    let mut rules = format!("ip saddr {own} ip daddr != {all} ip daddr != 224.0.0.0/4 masquerade;");
    // Loading br_netfilter would change every bridge of the machine. Without it, a reply from a Service's pod on
    // the same bridge would skip the address translation, so such a connection is made to come from the node.
    let filters_bridges = Path::new("/proc/sys/net/bridge/bridge-nf-call-iptables");
    if !files::read(filters_bridges).is_ok_and(|setting| setting.trim() == "1") {
        rules += &format!(" ip saddr {own} oifname \"{POD_BRIDGE}\" ct status dnat masquerade;");
    }
    let chain = format!("chain postrouting {{ type nat hook postrouting priority 100; {rules} }}");
    programs::replace_nft_table("windlass_pods", &chain).await?;
    Ok(netlink.link_with(assignment.address).await?.mtu)
}

/// Gathers the CNI plugins in the one folder that containerd looks in.
pub(super) fn link_plugins(node: &Node) -> Result<()> {
    files::create_dir(&node.plugins(), 0o755)?;
    for plugin in ["bridge", "host-local", "loopback", "portmap"] {
        let (link, program) = (node.plugins().join(plugin), node.release.program(plugin)?);
        if std::fs::read_link(&link).ok().as_ref() != Some(&program) {
            files::remove(&link)?;
            std::os::unix::fs::symlink(program, link)?;
        }
    }
    Ok(())
}
