//! Keeping a table of rules in place, and finding the rule that drops a packet.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::{self, Write};
use std::process::Stdio;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use tokio::process::Command;
use windlass_api::Family;

use crate::events::{Events, messages};
use crate::{Error, Result, Task, programs};

/// The traffic that a table sees. Its word is also the one with which rules match that header.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Layer {
    /// IPv4 packets.
    Ip,
    /// IPv6 packets.
    Ip6,
    /// Both.
    Inet,
    /// Frames on bridges.
    Bridge,
}

impl From<Family> for Layer {
    fn from(family: Family) -> Self {
        match family {
            Family::IPv4 => Self::Ip,
            Family::IPv6 => Self::Ip6,
        }
    }
}

impl fmt::Display for Layer {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&format!("{self:?}").to_lowercase())
    }
}

/// The sets and chains of the tables of one name.
///
/// The text is a script, so it must be built from addresses, numbers and IDs alone, never from a user's words.
pub type Tables = BTreeMap<Layer, String>;

/// The layers that have a table called `name`.
async fn layers_of(name: &str) -> Result<Vec<Layer>> {
    let listed = programs::run("nft", ["list", "tables"], "").await?;
    let is_listed = |layer: &Layer| listed.contains(&format!("table {layer} {name}\n"));
    let all = [Layer::Ip, Layer::Ip6, Layer::Inet, Layer::Bridge];
    Ok(all.into_iter().filter(is_listed).collect())
}

/// Makes `tables` the only ones called `name`, in a single transaction.
pub async fn replace(name: &str, tables: &Tables) -> Result<()> {
    let mut script = String::new();
    for layer in layers_of(name).await?.iter().chain(tables.keys()) {
        let _ = writeln!(script, "table {layer} {name}\ndelete table {layer} {name}");
    }
    run_with(script, name, tables).await
}

/// Runs `script`, and then adds `tables`, in a single transaction.
async fn run_with(mut script: String, name: &str, tables: &Tables) -> Result<()> {
    for (layer, content) in tables {
        let _ = writeln!(script, "table {layer} {name} {{\n{content}\n}}");
    }
    if !script.is_empty() {
        programs::run("nft", ["-f", "-"], &script).await?;
    }
    Ok(())
}

/// Removes every table called `name`.
pub async fn remove(name: &str) -> Result<()> {
    replace(name, &Tables::new()).await
}

/// A table as nft prints it.
pub async fn list(layer: Layer, name: &str) -> Result<String> {
    programs::run("nft", ["list", "table", &layer.to_string(), name], "").await
}

/// A set or a chain, as nft's commands name it.
type Part = (Layer, &'static str, String);

/// What tables declare. Each declaration must begin a line.
fn parts_of(tables: &Tables) -> BTreeSet<Part> {
    let mut parts = BTreeSet::new();
    for (layer, content) in tables {
        for line in content.lines() {
            let mut words = line.split_whitespace();
            match (words.next(), words.next()) {
                (Some("set"), Some(name)) => parts.insert((*layer, "set", name.into())),
                (Some("chain"), Some(name)) => parts.insert((*layer, "chain", name.into())),
                _ => continue,
            };
        }
    }
    parts
}

/// Tables that are put back whenever something else changes them, until this is dropped.
#[derive(Default)]
pub struct KeptTables {
    kept: Option<(Tables, Task)>,
    /// The parts that the last change has emptied. A kernel may count them as in use until that change is over.
    unused: BTreeSet<Part>,
}

impl KeptTables {
    /// As [`replace`]. If that fails, the earlier tables are still kept.
    pub async fn set(&mut self, name: &str, tables: Tables) -> Result<()> {
        if self.kept.as_ref().is_some_and(|(held, _)| *held == tables) {
            return Ok(());
        }
        let mut earlier = None;
        if let Some((held, keeper)) = self.kept.take() {
            keeper.end().await;
            earlier = Some(held);
        }
        let written = match &earlier {
            Some(held)
                if held.keys().eq(tables.keys())
                    && self.refill(name, held, &tables).await.is_ok() =>
            {
                Ok(())
            }
            _ => {
                self.unused.clear();
                replace(name, &tables).await
            }
        };
        if let Some(kept) = if written.is_ok() {
            Some(tables)
        } else {
            earlier
        } {
            let keeper = keep(name.into(), kept.clone(), Events::of_rules()?);
            self.kept = Some((kept, Task::spawn(keeper)));
        }
        written
    }

    /// Changes the rules and leaves the hooks in place. Where a table is replaced whole, a packet can pass the new
    /// hook just before it has rules, and the old one just after.
    async fn refill(&mut self, name: &str, held: &Tables, tables: &Tables) -> Result<()> {
        let (old, new) = (parts_of(held), parts_of(tables));
        let mut script = String::new();
        for layer in tables.keys() {
            let _ = writeln!(script, "flush table {layer} {name}");
        }
        for (layer, _, set) in old.iter().filter(|(_, kind, _)| *kind == "set") {
            let _ = writeln!(script, "flush set {layer} {name} {set}");
        }
        for (layer, kind, part) in self.unused.difference(&new) {
            let _ = writeln!(script, "delete {kind} {layer} {name} {part}");
        }
        run_with(script, name, tables).await?;
        self.unused = &old - &new;
        Ok(())
    }
}

async fn keep(name: String, tables: Tables, events: Events) {
    if tables.is_empty() {
        return;
    }
    let is_whole = async || {
        layers_of(&name)
            .await
            .is_ok_and(|found| found.iter().eq(tables.keys()))
    };
    loop {
        // Each table is looked for after a time without news: since it was written, or since news was lost.
        'untouched: while is_whole().await {
            while let Some(batch) = events.next().await {
                if messages(&batch).any(|(_, change)| is_about(change, &name)) {
                    break 'untouched;
                }
            }
        }
        tracing::warn!("something has changed the nftables table {name}; putting it back");
        while replace(&name, &tables).await.is_err() {
            tokio::time::sleep(Duration::from_secs(1)).await;
        }
        events.skip();
        tokio::time::sleep(Duration::from_millis(100)).await;
    }
}

/// The news of any change begins with netfilter's header, and then an attribute with the name of the table.
fn is_about(change: &[u8], table: &str) -> bool {
    let rest = change
        .get(8..)
        .and_then(|rest| rest.strip_prefix(table.as_bytes()));
    rest.is_some_and(|rest| rest.first() == Some(&0))
}

/// Calls `act` whenever a table called `name` is deleted, and not made again in the same step.
pub async fn watch_deletion(name: &str, act: impl Fn()) -> Result<()> {
    const NFT_MSG_NEWTABLE: u16 = 10 << 8;
    const NFT_MSG_DELTABLE: u16 = 10 << 8 | 2;
    let events = Events::of_rules()?;
    let is_due = |(kind, change): (u16, &[u8])| {
        matches!(kind, NFT_MSG_NEWTABLE | NFT_MSG_DELTABLE) && is_about(change, name)
    };
    let mut present = layers_of(name).await?;
    loop {
        if events
            .next()
            .await
            .is_none_or(|batch| messages(&batch).any(is_due))
        {
            let now = layers_of(name).await?;
            if present.iter().any(|layer| !now.contains(layer)) {
                act();
            }
            present = now;
        }
    }
}

/// The first rule or policy that drops a packet which one of `selectors` matches, while `traffic` runs.
///
/// The selectors are put in `table` meanwhile, under the terms of [`Tables`].
pub async fn find_drop(
    table: &str,
    selectors: &[String],
    traffic: impl Future,
) -> Result<Option<String>> {
    let rules = selectors
        .iter()
        .map(|selector| format!("{selector} meta nftrace set 1;"));
    let rules: String = rules.collect();
    let chains = ["prerouting", "output"]
        .map(|hook| format!("chain {hook} {{ type filter hook {hook} priority -450; {rules} }}"));
    let nft = programs::find("nft").ok_or_else(|| Error::NotInstalled("nft".into()))?;
    let mut monitor = Command::new(nft);
    monitor
        .args(["monitor", "trace"])
        .stdout(Stdio::piped())
        .kill_on_drop(true);
    replace(table, &[(Layer::Inet, chains.join("\n"))].into()).await?;
    let mut monitor = monitor.spawn()?;
    // It says nothing when it has begun to listen, or has caught up.
    let moment = || tokio::time::sleep(Duration::from_millis(300));
    moment().await;
    traffic.await;
    moment().await;
    monitor.start_kill()?;
    remove(table).await?;
    let trace = monitor.wait_with_output().await?.stdout;
    Ok(String::from_utf8_lossy(&trace).lines().find_map(drop_in))
}

/// What a line of a trace says has dropped its packet, if anything. kube-proxy only refuses calls that nothing serves.
fn drop_in(line: &str) -> Option<String> {
    let words: Vec<_> = line.split_whitespace().collect();
    let ["trace", "id", _, family, table, chain, ref said @ ..] = words[..] else {
        return None;
    };
    let place = format!("chain {chain} of the nftables table {family} {table}");
    match said {
        _ if table == "kube-proxy" => None,
        ["policy", "drop", ..] => Some(format!("the drop policy of {place}")),
        ["rule", rule @ .., "(verdict", "drop)"] => {
            let mut rule = rule.to_vec();
            if let Some(at) = rule
                .windows(2)
                .position(|two| two == ["counter", "packets"])
            {
                rule.drain(at..rule.len().min(at + 5));
            }
            Some(format!("the rule `{}` in {place}", rule.join(" ")))
        }
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn dropping_rule_is_named_without_its_counters() {
        let named = |said: &str| drop_in(&format!("trace id 9f3c {said}"));
        assert_eq!(
            named("ip filter FORWARD rule ip protocol tcp counter packets 5 bytes 300 drop (verdict drop)").unwrap(),
            "the rule `ip protocol tcp drop` in chain FORWARD of the nftables table ip filter"
        );
        assert_eq!(
            named("inet site forward policy drop ").unwrap(),
            "the drop policy of chain forward of the nftables table inet site"
        );
        assert_eq!(named("ip filter FORWARD policy accept"), None);
        assert_eq!(
            named("ip kube-proxy reject-chain rule reject (verdict drop)"),
            None
        );
    }
}
