//! Finding out, on the hub's order, whether anything answers for an address that is about to be used.

use std::collections::BTreeMap;
use std::net::{IpAddr, Ipv4Addr};
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use tokio::sync::watch;
use windlass_api::protocol::{Probe, Probed, Report};
use windlass_api::{ClaimId, HasFamily, Mac};
use windlass_linux::arp::Arp;
use windlass_linux::ndp::Ndp;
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
        let mut pending = wanted.clone();
        pending.retain(|claim, _| !done.contains_key(claim));
        while let Some(first) = pending.values().next() {
            // A host without IPv6 can still ask for the others.
            let (from, family) = (first.from, first.address.family());
            let due = BTreeMap::from_iter(
                pending.extract_if(.., |_, probe| probe.address.family() == family),
            );
            let addresses: Vec<_> = due.values().map(|probe| probe.address).collect();
            let answers = probe(from, &addresses).await;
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
async fn probe(from: Ipv4Addr, addresses: &[IpAddr]) -> Result<BTreeMap<IpAddr, Mac>> {
    let netlink = Netlink::open()?;
    let link = netlink.link_with(from).await?;
    ensure!(link.has_carrier, "{} has no link", link.name);
    let arp = Arp::open(&link)?;
    let has_ipv6 = addresses.iter().any(IpAddr::is_ipv6);
    let ndp = has_ipv6.then(|| Ndp::open(&link)).transpose()?;
    let listen = async |time| {
        let mut heard = Vec::<(IpAddr, Mac)>::new();
        heard.extend(
            arp.listen(time)
                .await?
                .into_iter()
                .map(|(address, by)| (address.into(), by)),
        );
        if let Some(ndp) = &ndp {
            // The answers have been waiting meanwhile.
            heard.extend(
                ndp.listen(Duration::ZERO)
                    .await?
                    .into_iter()
                    .map(|(address, by)| (address.into(), by)),
            );
        }
        anyhow::Ok(heard)
    };
    let mut answers = BTreeMap::new();
    for own in netlink.addresses().await? {
        answers.insert(own, Mac(link.hardware));
    }
    for _ in 0..ROUNDS {
        // A few at a time, so that neither the questions nor the answers overflow a queue.
        for some in addresses.chunks(64) {
            for address in some {
                match (*address, &ndp) {
                    (IpAddr::V4(address), _) => arp.ask(address)?,
                    (IpAddr::V6(address), Some(ndp)) => ndp.ask(address).await?,
                    (IpAddr::V6(_), None) => {}
                }
            }
            answers.extend(listen(Duration::from_millis(5)).await?);
        }
        answers.extend(listen(LISTEN).await?);
    }
    Ok(answers)
}
