//! Finding out, on the hub's order, whether anything answers for an address that is about to be used.

use std::collections::BTreeMap;
use std::net::Ipv4Addr;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use tokio::sync::watch;
use windlass_api::protocol::{Probe, Probed, Report};
use windlass_api::{ClaimId, Mac};
use windlass_linux::arp::Arp;
use windlass_linux::network::Netlink;

use crate::watched;

const ROUNDS: usize = 3;
/// How long to listen after each round of questions. A neighbour answers within a millisecond or two.
const LISTEN: Duration = Duration::from_millis(70);
/// How often to ask again, so that a skipped address is used once it falls free.
const AGAIN: Duration = Duration::from_secs(5);

pub(crate) async fn run(
    mut orders: watch::Receiver<BTreeMap<ClaimId, Probe>>,
    report: watch::Sender<Report>,
) {
    let mut done = BTreeMap::<ClaimId, (Instant, Probed)>::new();
    loop {
        let wanted = orders.borrow_and_update().clone();
        done.retain(|claim, (when, _)| wanted.contains_key(claim) && when.elapsed() < AGAIN);
        let mut due = wanted.clone();
        due.retain(|claim, _| !done.contains_key(claim));
        if let Some(first) = due.values().next() {
            let addresses: Vec<_> = due.values().map(|probe| probe.address).collect();
            let answers = probe(first.from, &addresses).await;
            for (claim, Probe { address, .. }) in due {
                let probed = match answers.as_ref().map(|answers| answers.get(&address)) {
                    Ok(Some(by)) => Probed::Answered(*by),
                    Ok(None) => Probed::Free,
                    Err(error) => Probed::Failed(format!("{error:#}")),
                };
                done.insert(claim, (Instant::now(), probed));
            }
        }
        let probed = done.iter().map(|(claim, (_, seen))| (*claim, seen.clone()));
        watched::set(&report, |report| &mut report.probed, probed.collect());
        tokio::select! {
            changed = orders.changed() => if changed.is_err() { return },
            () = tokio::time::sleep(AGAIN), if !wanted.is_empty() => {}
        }
    }
}

/// Who answers for which of `addresses`. This host's own count too, although it would not answer itself.
async fn probe(from: Ipv4Addr, addresses: &[Ipv4Addr]) -> Result<BTreeMap<Ipv4Addr, Mac>> {
    let netlink = Netlink::open()?;
    let link = netlink.link_with(from).await?;
    ensure!(link.has_carrier, "{} has no link", link.name);
    let arp = Arp::open(&link)?;
    let mut answers = BTreeMap::new();
    for own in netlink.addresses().await? {
        answers.insert(own, Mac(link.hardware));
    }
    for _ in 0..ROUNDS {
        // A few at a time, so that neither the questions nor the answers overflow a queue.
        for some in addresses.chunks(64) {
            for address in some {
                arp.ask(*address)?;
            }
            answers.extend(arp.listen(Duration::from_millis(5)).await?);
        }
        answers.extend(arp.listen(LISTEN).await?);
    }
    Ok(answers)
}
