//! Clearing up after a kube-proxy, for the next one.
//!
//! kube-proxy empties the chain of an endpoint that has gone, and deletes it some time later. Since 1.33, one that starts
//! takes every such chain that exists to be right. Were that endpoint to return, its traffic would go nowhere.

use anyhow::Result;
use windlass_linux::{nftables, programs};

/// kube-proxy's own table.
pub(in crate::worker) const TABLE: &str = "kube-proxy";

fn empty_endpoint_chains(table: &str) -> impl Iterator<Item = &str> {
    let lines = table.lines().map(str::trim);
    lines.clone().zip(lines.skip(1)).filter_map(|(line, next)| {
        let name = line.strip_prefix("chain ")?.strip_suffix(" {")?;
        (name.starts_with("endpoint-") && next == "}").then_some(name)
    })
}

/// No kube-proxy may be running.
pub(in crate::worker) async fn clear_up() {
    if let Err(error) = delete_empty().await {
        tracing::warn!("cannot clear up after the last kube-proxy: {error:#}");
    }
}

async fn delete_empty() -> Result<()> {
    for layer in nftables::layers_of(TABLE).await? {
        let table = nftables::list(layer, TABLE).await?;
        let delete = |chain| format!("delete chain {layer} {TABLE} {chain}\n");
        let script = String::from_iter(empty_endpoint_chains(&table).map(delete));
        // If a Service already leads to one, only a new table mends that.
        if !script.is_empty() && programs::run("nft", ["-f", "-"], &script).await.is_err() {
            return Ok(nftables::remove(TABLE).await?);
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    #[test]
    fn only_chains_of_endpoints_that_have_no_rule_are_found() {
        let table = "table ip kube-proxy {
\tchain filter-output {
\t}

\tchain endpoint-A-default/web/tcp/__10.244.0.3/80 {
\t\tmeta l4proto tcp dnat to 10.244.0.3:80
\t}

\tchain endpoint-B-default/kubernetes/tcp/https__10.77.0.2/16443 {
\t}
}";
        assert_eq!(
            Vec::from_iter(super::empty_endpoint_chains(table)),
            ["endpoint-B-default/kubernetes/tcp/https__10.77.0.2/16443"]
        );
    }
}
