//! The bridge's table: who may send as whom.

use windlass_api::{HasFamily, number_of};
use windlass_linux::nftables::{Layer, Table};

use super::rule::with_list;
use crate::node::{Node, Plugged};

pub(super) fn table(node: &Node) -> Table {
    let mut table = Table::default();
    table.chain(
        "to_router",
        [format!(
            "meta pkttype set host ether daddr set {} accept",
            node.hardware
        )],
    );
    let mut senders = Vec::new();
    for plugged in &node.plugged {
        let name = format!("from_{}", plugged.cable);
        table.chain(&name, sender_rules(plugged));
        senders.push(format!("\"{}\" : goto {name}", plugged.cable));
    }
    let known = |port, verdict| {
        let cables = node
            .plugged
            .iter()
            .map(|plugged| format!("\"{}\"", plugged.cable));
        with_list(port, cables, verdict)
    };
    // This table sees every bridge of the host, so a pod that is not known yet is told by its address.
    let drop_unknown = |port: &'static str, side: &'static str| {
        node.ranges.iter().map(move |range| {
            let ip = Layer::from(range.family());
            format!("{port} \"veth*\" {ip} {side} {range} drop")
        })
    };
    let arriving = with_list("iifname vmap", senders, "").into_iter();
    table.hook(
        "filter",
        "prerouting",
        -300,
        arriving.chain(drop_unknown("iifname", "saddr")),
    );
    let crossing = [known("iifname", "accept"), known("oifname", "drop")];
    table.hook("filter", "forward", -300, crossing.into_iter().flatten());
    let leaving = known("oifname", "accept").into_iter();
    table.hook(
        "filter",
        "postrouting",
        -300,
        leaving.chain(drop_unknown("oifname", "daddr")),
    );
    table
}

fn sender_rules(plugged: &Plugged) -> Vec<String> {
    let mut rules = vec![format!("ether saddr != {} drop", plugged.hardware)];
    for address in plugged.addresses.iter() {
        if address.is_ipv4() {
            rules.push(format!("ip saddr {address} goto to_router"));
            rules.push(format!("arp saddr ip {address} accept"));
            continue;
        }
        // An advertisement's target is 64 bits into it.
        let target = format!("@th,64,128 {:#x}", number_of(address));
        rules.extend([
            format!("icmpv6 type nd-neighbor-solicit ip6 saddr {{ {address}, fe80::/10 }} accept"),
            format!("icmpv6 type nd-neighbor-advert {target} accept"),
            "icmpv6 type { nd-router-advert, nd-neighbor-advert, nd-redirect } drop".into(),
            format!("ip6 saddr {address} goto to_router"),
        ]);
    }
    rules.push("drop".into());
    rules
}
