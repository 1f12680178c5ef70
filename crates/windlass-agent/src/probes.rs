//! Finding out, on the hub's order, whether anything answers for an address that is about to be used.

use std::collections::BTreeMap;
use std::net::Ipv4Addr;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use tokio::sync::watch;
use windlass_api::protocol::{Probe, Probed, Report};
use windlass_api::{Mac, Uid};
use windlass_system::arp::Arp;
use windlass_system::network::Netlink;

const ASKINGS: usize = 3;
/// How long to listen after each. A neighbour answers within a millisecond or two.
const LISTEN: Duration = Duration::from_millis(70);
/// How often to ask again, so that a skipped address is used once it falls free.
const AGAIN: Duration = Duration::from_secs(5);

pub(crate) async fn run(
    mut orders: watch::Receiver<BTreeMap<Uid, Probe>>,
    report: watch::Sender<Report>,
) {
    let mut done = BTreeMap::<Uid, (Instant, Probed)>::new();
    loop {
        let wanted = orders.borrow_and_update().clone();
        done.retain(|claim, (when, _)| wanted.contains_key(claim) && when.elapsed() < AGAIN);
        let due: Vec<_> = wanted
            .iter()
            .filter(|(claim, _)| !done.contains_key(claim))
            .collect();
        if let Some((_, Probe { from, .. })) = due.first() {
            let answers = probe(
                *from,
                &Vec::from_iter(due.iter().map(|(_, probe)| probe.address)),
            )
            .await;
            for (claim, Probe { address, .. }) in due {
                let probed = match &answers {
                    Ok(answers) => answers
                        .get(address)
                        .map_or(Probed::Free, |by| Probed::Answered(*by)),
                    Err(error) => Probed::Failed(format!("{error:#}")),
                };
                done.insert(*claim, (Instant::now(), probed));
            }
        }
        let probed: BTreeMap<_, _> = done
            .iter()
            .map(|(claim, (_, probed))| (*claim, probed.clone()))
            .collect();
        report.send_if_modified(|report| {
            std::mem::replace(&mut report.probed, probed) != report.probed
        });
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
    let mut answers: BTreeMap<_, _> = netlink
        .addresses()
        .await?
        .into_iter()
        .map(|it| (it, Mac(link.hardware)))
        .collect();
    for _ in 0..ASKINGS {
        // A few at a time, so that neither the questions nor the answers overflow a queue.
        for some in addresses.chunks(64) {
            some.iter().try_for_each(|address| arp.ask(*address))?;
            answers.extend(arp.listen(Duration::from_millis(5)).await?);
        }
        answers.extend(arp.listen(LISTEN).await?);
    }
    Ok(answers)
}
