//! Finding the firewalls that would drop a cluster's traffic: ufw's, Docker's, Photon's, or a site's own.

use windlass_linux::programs;

/// A firewall that names one of these has been opened for Windlass. The first are the kubelet's and the API's ports.
const OPENED_INPUT: [&str; 2] = ["10250", "6443"];
const OPENED_FORWARD: [&str; 1] = ["cni0"];

/// Each chain that drops what no rule accepts, in words.
pub(super) async fn closed_chains() -> Vec<String> {
    let mut closed = Vec::new();
    let of_iptables = programs::run("iptables", ["-w", "-S"], "").await;
    if let Ok(rules) = &of_iptables {
        closed.extend(in_iptables(rules));
    }
    if let Ok(rules) = programs::run("nft", ["--stateless", "list", "ruleset"], "").await {
        closed.extend(in_nftables(&rules, of_iptables.is_ok()));
    }
    closed
}

fn is_opened(rules: &str, hook: &str) -> bool {
    let signs = if hook == "input" {
        &OPENED_INPUT[..]
    } else {
        &OPENED_FORWARD
    };
    let mut accepts = rules
        .lines()
        .filter(|rule| rule.to_lowercase().contains("accept"));
    accepts.any(|rule| signs.iter().any(|sign| rule.contains(sign)))
}

/// `rules` is what `iptables -S` prints.
fn in_iptables(rules: &str) -> Vec<String> {
    let mut closed = Vec::new();
    for hook in ["input", "forward"] {
        let chain = hook.to_uppercase();
        let endings = [
            format!("-P {chain} DROP"),
            format!("-A {chain} -j DROP"),
            format!("-A {chain} -j REJECT"),
        ];
        let ending = rules
            .lines()
            .find(|rule| endings.iter().any(|ending| rule.starts_with(ending)));
        if let Some(ending) = ending
            && !is_opened(rules, hook)
        {
            closed.push(format!("iptables has `{ending}`"));
        }
    }
    closed
}

/// `rules` is what `nft list ruleset` prints. That has iptables' chains too.
fn in_nftables(rules: &str, has_asked_iptables: bool) -> Vec<String> {
    let mut closed = Vec::new();
    for table in format!("\n{rules}").split("\ntable ") {
        let name = table.split(" {").next().unwrap_or_default();
        // firewalld has a check of its own.
        if !(name.starts_with("ip ") || name.starts_with("inet ")) || name == "inet firewalld" {
            continue;
        }
        for chain in table.split("\n\tchain ").skip(1) {
            let called = chain.split(' ').next().unwrap_or_default();
            let drops_all = |rule: &str| {
                let rule = rule.trim().trim_start_matches("counter ");
                rule.ends_with("policy drop;") || rule == "drop" || rule.starts_with("reject")
            };
            let is_of_iptables =
                has_asked_iptables && name == "ip filter" && ["INPUT", "FORWARD"].contains(&called);
            let is_closed =
                |hook: &&str| chain.contains(&format!("hook {hook} ")) && !is_opened(table, hook);
            if !is_of_iptables
                && ["input", "forward"].iter().any(is_closed)
                && chain.lines().any(drops_all)
            {
                closed.push(format!(
                    "chain {called} of the nftables table {name} drops by default"
                ));
            }
        }
    }
    closed
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn firewall_that_drops_by_default_is_found_until_it_is_opened() {
        let docker = "-P INPUT ACCEPT\n-P FORWARD DROP\n-A FORWARD -j DOCKER-USER\n-A INPUT -s 192.0.2.1 -j DROP\n";
        assert_eq!(in_iptables(docker), ["iptables has `-P FORWARD DROP`"]);
        assert!(in_iptables(&format!("{docker}-A DOCKER-USER -i cni0 -j ACCEPT")).is_empty());
        assert_eq!(
            in_iptables("-P INPUT DROP\n-A FORWARD -j REJECT --reject-with icmp-host-prohibited")
                .len(),
            2
        );

        let site = |rule: &str| {
            format!(
                "table inet site {{\n\tchain in {{\n\t\ttype filter hook input priority filter; policy drop;\n\t\t{rule}\n\t}}\n}}\n"
            )
        };
        assert_eq!(
            in_nftables(&site("tcp dport 22 accept"), true),
            ["chain in of the nftables table inet site drops by default"]
        );
        assert!(in_nftables(&site("tcp dport { 22, 10250 } accept"), true).is_empty());
    }
}
