//! The firewall rules for the sandboxes' bridge, and for nothing else.

use ipnet::Ipv4Net;
use windlass_linux::nftables::{self, Layer, Table};
use windlass_linux::programs;

use crate::error::Result;

pub(super) struct Firewall {
    /// The nftables table that holds the rules.
    pub table: String,
    /// The name of the bridge's interface.
    pub bridge: String,
    pub hub_port: u16,
}

impl Firewall {
    /// Docker drops forwarded packets and ufw drops incoming ones, each in iptables' own chains. An accept in another
    /// table overrides neither, so these go at the head of those chains.
    fn accepts(&self) -> [String; 3] {
        let name = &self.bridge;
        [
            format!("FORWARD -i {name} -j ACCEPT"),
            format!("FORWARD -o {name} -m conntrack --ctstate RELATED,ESTABLISHED -j ACCEPT"),
            format!("INPUT -i {name} -p tcp --dport {} -j ACCEPT", self.hub_port),
        ]
    }

    pub async fn open(&self, subnet: Ipv4Net) -> Result<()> {
        let name = &self.bridge;
        let mut table = Table::default();
        table.hook(
            "nat",
            "postrouting",
            100,
            [format!(
                "ip saddr {subnet} oifname != \"{name}\" masquerade"
            )],
        );
        table.hook(
            "filter",
            "forward",
            0,
            [format!(
                "oifname \"{name}\" iifname != \"{name}\" ct state new drop"
            )],
        );
        nftables::replace(&self.table, &[(Layer::Ip, table)].into()).await?;

        // A machine whose iptables filters nothing is left without a table of accepts.
        let rules = programs::run("iptables", ["-w", "-S"], "").await;
        let accepts_all = |line: &str| line.starts_with("-P ") && line.ends_with(" ACCEPT");
        if rules.unwrap_or_default().lines().all(accepts_all) {
            return Ok(());
        }
        for rule in self.accepts() {
            if iptables("-C", &rule).await.is_err() {
                iptables("-I", &rule).await?;
            }
        }
        Ok(())
    }

    pub async fn close(&self) -> Result<()> {
        for rule in self.accepts() {
            while iptables("-C", &rule).await.is_ok() {
                iptables("-D", &rule).await?;
            }
        }
        Ok(nftables::remove(&self.table).await?)
    }
}

async fn iptables(action: &str, rule: &str) -> Result<String> {
    let arguments = ["-w", action].into_iter().chain(rule.split(' '));
    Ok(programs::run("iptables", arguments, "").await?)
}
