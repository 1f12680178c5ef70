//! The firewall rules for the sandboxes' bridge, and for nothing else.

use anyhow::Result;
use windlass_system::programs;

use super::bridge::Bridge;

fn table(bridge: &Bridge) -> String {
    format!("windlass_{}", bridge.id.short())
}

/// Docker drops forwarded packets and ufw drops incoming ones, each in iptables' own chains. An accept in another
/// table overrides neither, so these go at the head of those chains.
fn accepts(bridge: &Bridge, hub_port: u16) -> [String; 3] {
    let name = bridge.name();
    [
        format!("FORWARD -i {name} -j ACCEPT"),
        format!("FORWARD -o {name} -m conntrack --ctstate RELATED,ESTABLISHED -j ACCEPT"),
        format!("INPUT -i {name} -p tcp --dport {hub_port} -j ACCEPT"),
    ]
}

async fn iptables(action: &str, rule: &str) -> Result<String> {
    programs::run(
        "iptables",
        ["-w", action].into_iter().chain(rule.split(' ')),
        "",
    )
    .await
}

pub(super) async fn open(bridge: &Bridge, hub_port: u16) -> Result<()> {
    let (name, subnet) = (bridge.name(), bridge.subnet);
    let chains = format!(
        "chain postrouting {{ type nat hook postrouting priority 100; ip saddr {subnet} oifname != \"{name}\" masquerade; }}\n\
         chain forward {{ type filter hook forward priority 0; oifname \"{name}\" iifname != \"{name}\" ct state new drop; }}"
    );
    programs::replace_nft_table(&table(bridge), &chains).await?;
    make_way(bridge, hub_port).await
}

/// Adds the accepts that are missing. A machine whose iptables filters nothing is left without a table of them.
async fn make_way(bridge: &Bridge, hub_port: u16) -> Result<()> {
    let rules = programs::run("iptables", ["-w", "-S"], "")
        .await
        .unwrap_or_default();
    if rules
        .lines()
        .any(|line| !(line.starts_with("-P ") && line.ends_with(" ACCEPT")))
    {
        for rule in accepts(bridge, hub_port) {
            if iptables("-C", &rule).await.is_err() {
                iptables("-I", &rule).await?;
            }
        }
    }
    Ok(())
}

pub(super) async fn close(bridge: &Bridge, hub_port: u16) -> Result<()> {
    for rule in accepts(bridge, hub_port) {
        while iptables("-C", &rule).await.is_ok() {
            iptables("-D", &rule).await?;
        }
    }
    programs::replace_nft_table(&table(bridge), "").await
}
