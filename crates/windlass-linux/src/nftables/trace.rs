//! Finding the rule that drops a packet.

use std::process::Stdio;
use std::time::Duration;

use tokio::process::Command;

use super::script::{remove, replace};
use super::table::{Layer, Table};
use crate::{Error, Result, programs};

/// The first rule or policy that drops a packet which one of `selectors` matches, while `traffic` runs.
///
/// The selectors are put in `table` meanwhile, under the terms of [`Table`].
pub async fn find_drop(
    table: &str,
    selectors: &[String],
    traffic: impl Future,
) -> Result<Option<String>> {
    let mut tracing = Table::default();
    for hook in ["prerouting", "output"] {
        let rules = selectors
            .iter()
            .map(|selector| format!("{selector} meta nftrace set 1"));
        tracing.hook("filter", hook, -450, rules);
    }
    let nft = programs::find("nft").ok_or_else(|| Error::NotInstalled("nft".into()))?;
    let mut monitor = Command::new(nft);
    monitor
        .args(["monitor", "trace"])
        .stdout(Stdio::piped())
        .kill_on_drop(true);
    replace(table, &[(Layer::Inet, tracing)].into()).await?;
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
