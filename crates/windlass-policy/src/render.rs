//! One node's nftables tables. They hold addresses and numbers, and no name or label of a user's.
//!
//! The bridge's table lets a pod send only from its own addresses, and hands all that it sends to the node's router, also
//! what is for a pod beside it. The IP tables then judge the first packet of each connection, after kube-proxy has
//! chosen the pod behind a Service.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Display;
use std::net::IpAddr;

use ipnet::IpNet;
use windlass_api::{AddressRange, Family, HasFamily, number_of};
use windlass_linux::nftables::{Layer, Tables};

use crate::cluster::Cluster;
use crate::compile::{Access, Compiler, Group};
use crate::node::{Node, Plugged};
use crate::policy::{Direction, Ports};

/// A set of up to this many ranges is written as that many rules. Thousands of sets are slow to load.
const FEW: usize = 8;

/// For each way in which pods are isolated, those pods.
type Isolated<'n> = BTreeMap<(Direction, Access), Vec<&'n Plugged>>;

/// The tables with which `node` enforces the policies of `cluster`.
pub fn tables(cluster: &Cluster, node: &Node) -> Tables {
    let mut compiler = Compiler::new(cluster, node);
    let mut isolated = Isolated::new();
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
    let mut tables = Tables::from([(Layer::Bridge, bridge_table(node))]);
    for range in node.ranges.iter() {
        tables.insert(
            range.family().into(),
            ip_table(&compiler, &isolated, node, range),
        );
    }
    tables
}

fn list(items: impl IntoIterator<Item: Display>) -> String {
    let items = Vec::from_iter(items.into_iter().map(|item| item.to_string()));
    format!("{{ {} }}", items.join(", "))
}

/// The rule that has these items between `before` and `after`. nft takes no empty list.
fn rule_with(before: &str, items: Vec<String>, after: &str) -> Option<String> {
    (!items.is_empty()).then(|| {
        format!("{before} {} {after}", list(items))
            .trim_end()
            .into()
    })
}

fn chain(name: &str, lines: impl IntoIterator<Item = String>) -> String {
    let lines: String = lines
        .into_iter()
        .map(|line| format!("  {line}\n"))
        .collect();
    format!("chain {name} {{\n{lines}}}\n")
}

fn bridge_table(node: &Node) -> String {
    let cables = || {
        Vec::from_iter(
            node.plugged
                .iter()
                .map(|plugged| format!("\"{}\"", plugged.cable)),
        )
    };
    let drop_own = |side: &'static str| {
        node.ranges
            .iter()
            .map(move |range| format!("{} {side} {range} drop", Layer::from(range.family())))
    };

    let mut table = chain(
        "to_router",
        [format!(
            "meta pkttype set host ether daddr set {} accept",
            node.hardware
        )],
    );
    let mut senders = Vec::new();
    for plugged in &node.plugged {
        let name = format!("from_{}", plugged.cable);
        table += &chain(&name, sender_rules(plugged));
        senders.push(format!("\"{}\" : goto {name}", plugged.cable));
    }
    // This table sees every bridge of the host, so a pod that is not known yet is told by its address.
    let mut arriving = vec!["type filter hook prerouting priority -300;".into()];
    arriving.extend(rule_with("iifname vmap", senders, ""));
    arriving.extend(drop_own("saddr"));
    let mut crossing = vec!["type filter hook forward priority -300;".into()];
    crossing.extend(rule_with("iifname", cables(), "accept"));
    crossing.extend(rule_with("oifname", cables(), "drop"));
    let mut leaving = vec!["type filter hook postrouting priority -300;".into()];
    leaving.extend(rule_with("oifname", cables(), "accept"));
    leaving.extend(drop_own("daddr"));
    table
        + &chain("prerouting", arriving)
        + &chain("forward", crossing)
        + &chain("postrouting", leaving)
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

fn ip_table(compiler: &Compiler, isolated: &Isolated, node: &Node, range: IpNet) -> String {
    let family = range.family();
    let ip = Layer::from(family);
    let address_of = |plugged: &&Plugged| plugged.addresses.get(family);
    let mut sets = BTreeSet::new();
    let mut chains = String::new();
    let mut verdicts = BTreeMap::new();
    for (number, ((direction, access), pods)) in isolated.iter().enumerate() {
        let name = format!("{direction}_{number}");
        chains += &chain(
            &name,
            access_rules(compiler, access, *direction, family, &mut sets),
        );
        for address in pods.iter().filter_map(address_of) {
            verdicts.insert((*direction, address), format!("goto {name}"));
        }
    }
    for (direction, side) in [(Direction::Egress, "saddr"), (Direction::Ingress, "daddr")] {
        let verdict = |address| {
            let verdict = verdicts
                .get(&(direction, address))
                .map_or("return", String::as_str);
            format!("{address} : {verdict}")
        };
        let known = node
            .plugged
            .iter()
            .filter_map(|plugged| address_of(&plugged));
        let lookup = rule_with(
            &format!("{ip} {side} vmap"),
            known.map(verdict).collect(),
            "",
        );
        // A packet for a pod that is not known would otherwise wait for ARP, and get there once the pod is.
        let unknown = format!("{ip} {side} {range} drop");
        chains += &chain(
            &format!("judge_{direction}"),
            lookup.into_iter().chain([unknown]),
        );
    }

    let beginning = |hook| {
        let mut rules = vec![
            format!("type filter hook {hook} priority -10;"),
            "ct state established,related accept".into(),
        ];
        if family == Family::IPv6 {
            rules.push(
                "icmpv6 type { nd-neighbor-solicit, nd-neighbor-advert } ip6 hoplimit 255 accept"
                    .into(),
            );
        }
        rules.push(format!(
            "iifname \"{}\" {ip} saddr != {range} drop",
            node.bridge
        ));
        rules
    };
    let mut forward = beginning("forward");
    // A pod may always reach itself, through a Service too.
    let own: BTreeSet<IpAddr> = isolated.values().flatten().filter_map(address_of).collect();
    let to_itself = own.iter().map(|address| format!("{address} . {address}"));
    forward.extend(rule_with(
        &format!("{ip} saddr . {ip} daddr"),
        to_itself.collect(),
        "accept",
    ));
    forward.extend(["jump judge_egress".into(), "jump judge_ingress".into()]);
    // The node may always reach its pods, so there is no chain for its own output.
    let mut input = beginning("input");
    input.push(format!("iifname \"{}\" jump judge_egress", node.bridge));

    let kind = format!("{family}_addr").to_lowercase();
    let set = |group: &Group| {
        let elements = list(elements(compiler, *group, family));
        format!(
            "set peers_{} {{ type {kind}; flags interval; elements = {elements} }}\n",
            group.0
        )
    };
    String::from_iter(sets.iter().map(set))
        + &chains
        + &chain("forward", forward)
        + &chain("input", input)
}

fn elements(compiler: &Compiler, group: Group, family: Family) -> Vec<String> {
    let ranges = compiler
        .addresses(group)
        .iter()
        .filter(|range| range.first.family() == family);
    let text = |range: &AddressRange| {
        if range.first == range.last {
            range.first.to_string()
        } else {
            range.to_string()
        }
    };
    ranges.map(text).collect()
}

/// Adds to `sets` the groups that the rules name.
fn access_rules(
    compiler: &Compiler,
    access: &Access,
    direction: Direction,
    family: Family,
    sets: &mut BTreeSet<Group>,
) -> Vec<String> {
    let ip = Layer::from(family);
    let side = match direction {
        Direction::Ingress => "saddr",
        Direction::Egress => "daddr",
    };
    let mut rules = Vec::new();
    for (ports, group) in access {
        let ports = match ports {
            Ports::All => String::new(),
            Ports::Range(protocol, first, last) if first == last => {
                format!("{protocol} dport {first} ").to_lowercase()
            }
            Ports::Range(protocol, first, last) => {
                format!("{protocol} dport {first}-{last} ").to_lowercase()
            }
        };
        let ranges = compiler
            .addresses(*group)
            .iter()
            .filter(|range| range.first.family() == family);
        let peers = if ranges.count() > FEW {
            sets.insert(*group);
            vec![format!("@peers_{}", group.0)]
        } else {
            elements(compiler, *group, family)
        };
        rules.extend(
            peers
                .iter()
                .map(|peer| format!("{ports}{ip} {side} {peer} return")),
        );
    }
    rules.push("drop".into());
    rules
}
