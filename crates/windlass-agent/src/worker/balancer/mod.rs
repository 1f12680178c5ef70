//! Holding the addresses of Services. kube-proxy forwards what arrives for one; this decides where it arrives.
//!
//! On a segment the workers agree among themselves, and with routers each speaks for itself. So an address fails over with
//! neither hub nor control plane.

mod advert;
mod election;
mod fitness;
mod routes;
mod signature;

use std::collections::{BTreeMap, BTreeSet};
use std::convert::Infallible;
use std::net::IpAddr;
use std::time::Duration;

use advert::{Advert, ETHER_TYPE, Word};
use anyhow::{Context, Result};
use election::Election;
use fitness::{Condition, balancing_of};
use futures::stream::{FuturesUnordered, StreamExt};
use signature::Signatures;
use tokio::sync::watch;
use tokio::time::Instant;
use windlass_api::protocol::{SILENCE, Secret};
use windlass_api::{Family, HasFamily};
use windlass_linux::Task;
use windlass_linux::kernel::FrameSocket;
use windlass_linux::network::Netlink;
use windlass_linux::nftables::{self, KeptTables, Layer, Tables};

use super::health::local_http;
use crate::announcer::segment::{self, SegmentAnnouncer, TENURE};
use crate::error::describe;
use crate::machine::Machine;

const TABLE: &str = "windlass_services";

/// `client` has the kubelet's rights, and goes to the cluster's endpoint. The first of `keys` signs its frames.
pub(super) fn start(
    machine: Machine,
    client: kube::Client,
    mut keys: watch::Receiver<Vec<Secret>>,
) -> Result<Task> {
    let http = local_http(Duration::from_secs(2))?;
    Ok(Task::spawn(async move {
        let (condition, mut known) = watch::channel(Condition::default());
        let routing = routes::announce(&machine, known.clone());
        let holding = async {
            if balancing_of(&machine.assignment.borrow()).demands_signatures {
                let _ = keys.wait_for(|keys| !keys.is_empty()).await;
            }
            // An agent that restarts keeps its addresses, which it would lose if it spoke before it knew itself fit.
            let knowing = async { known.wait_for(Condition::is_known).await.is_ok() };
            let _ = tokio::time::timeout(Duration::from_secs(1), knowing).await;
            loop {
                let Err(error) = hold(&machine, known.clone(), &keys).await;
                tracing::warn!("cannot hold the addresses of Services: {error:#}");
                let releases = balancing_of(&machine.assignment.borrow()).releases;
                machine.report(|report| {
                    report.released = releases;
                    report.address_trouble = Some(describe(error));
                });
                tokio::time::sleep(Duration::from_secs(1)).await;
            }
        };
        tokio::join!(
            fitness::watch_node(&machine, &client, &condition),
            fitness::watch_pods(&machine, &http, &condition),
            fitness::await_rules(&machine, &condition),
            holding,
            routing
        );
    }))
}

async fn hold(
    machine: &Machine,
    mut condition: watch::Receiver<Condition>,
    keys: &watch::Receiver<Vec<Secret>>,
) -> Result<Infallible> {
    let mut assignments = machine.assignment.clone();
    let own = assignments.borrow().address;
    let cluster = assignments.borrow().cluster.clone();
    let mut announcer = SegmentAnnouncer::open(own).await?;
    let link = Netlink::open()?.link_with(own).await?;
    let socket =
        FrameSocket::open(link.index, ETHER_TYPE).context("cannot listen for other workers")?;
    let mut orders = balancing_of(&assignments.borrow_and_update());
    let mut present = announcer.present().await?;
    present.retain(|address| orders.addresses.contains_key(address));
    let mut election = Election::new(machine.uid, &present, Instant::now());
    // Since when it has held each.
    let mut held =
        BTreeMap::from_iter(present.into_iter().map(|address| (address, Instant::now())));
    let mut shielded = None;
    let mut table = KeptTables::default();
    let mut signatures = Signatures::begin(&machine.folder.join("election.json"));
    let mut inquiries = FuturesUnordered::new();
    loop {
        let mut addresses = Shielded::default();
        if cluster.kube_proxy {
            addresses.held.extend(orders.addresses.keys());
        }
        addresses.routed.extend(
            orders
                .routed
                .iter()
                .flat_map(|routed| routed.addresses.keys()),
        );
        if shielded.as_ref() != Some(&addresses) {
            shield(&mut table, shielded.insert(addresses)).await?;
        }
        let fitness = condition
            .borrow_and_update()
            .fitness(machine, &orders, &orders.addresses);
        let says = election.step(&fitness, announcer.is_connected().await?, Instant::now());
        for holder in election.take_doubted(Instant::now()) {
            let host = assignments
                .borrow()
                .workers
                .get(&holder)
                .map(|it| it.address);
            inquiries.extend(
                host.map(|host| async move { segment::is_gone(own, host).await.then_some(holder) }),
            );
        }
        let lost: Vec<_> = held
            .extract_if(.., |own, _| !election.holds(*own))
            .collect();
        for (address, _) in lost {
            tracing::info!("letting go of {address}");
            announcer.let_go(address).await?;
        }
        for address in election.take_contested() {
            announcer.reassert(address);
        }
        // Renewed before the others hear of it, so that it runs out before they take over.
        for say in says.iter().filter(|say| say.word == Word::Holds) {
            let end = Instant::now() + TENURE;
            announcer.hold_until(say.address, end).await?;
            held.entry(say.address).or_insert_with(|| {
                tracing::info!("taking {}", say.address);
                Instant::now()
            });
        }
        let advert = Advert {
            cluster: cluster.uid,
            sender: machine.uid,
            says,
        };
        for mut frame in advert.frames() {
            if let Some(key) = keys.borrow().first() {
                frame = signatures.sign(key, frame);
            }
            let sent = socket.broadcast(&frame);
            sent.context("cannot reach other workers")?;
        }
        let long_held = held
            .iter()
            .filter(|(_, since)| since.elapsed() > SILENCE + TENURE * 2);
        machine.report(|report| {
            report.long_held = long_held.map(|(address, _)| *address).collect();
            report.released = orders.releases.clone();
            report.address_trouble = None;
        });

        loop {
            let wake = election.wake();
            tokio::select! {
                // What has been said comes first, so that a worker that was held up does not take silence for death.
                biased;
                frame = socket.receive() => {
                    let frame = frame.context("cannot listen for other workers")?;
                    if let Some(advert) = Advert::read(&frame) && is_from_peer(machine, &advert) {
                        let is_signed = keys.borrow().iter().any(|key| signatures.check(key, &advert, &frame));
                        if is_signed || !orders.demands_signatures {
                            election.hear(advert.sender, &advert.says, Instant::now());
                        }
                    }
                    if wake.is_none_or(|wake| Instant::now() < wake + Duration::from_millis(100)) {
                        continue;
                    }
                }
                Some(gone) = inquiries.next() => if let Some(holder) = gone {
                    election.note_gone(holder, Instant::now());
                },
                Ok(()) = assignments.changed() => orders = balancing_of(&assignments.borrow()),
                Ok(()) = condition.changed() => {}
                () = tokio::time::sleep_until(wake.unwrap_or_else(Instant::now)), if wake.is_some() => {}
            }
            break;
        }
    }
}

/// Whether an advert names another worker of this cluster as its sender.
fn is_from_peer(machine: &Machine, advert: &Advert) -> bool {
    let assignment = machine.assignment.borrow();
    advert.cluster == assignment.cluster.uid
        && advert.sender != machine.uid
        && assignment.workers.contains_key(&advert.sender)
}

#[derive(Default, PartialEq)]
struct Shielded {
    held: BTreeSet<IpAddr>,
    routed: BTreeSet<IpAddr>,
}

/// What kube-proxy forwards never gets here. Without this, the host's own ports would answer at an address that it
/// holds, and a packet for one that it announces would go back and forth between it and the router.
async fn shield(table: &mut KeptTables, addresses: &Shielded) -> Result<()> {
    let mut tables = Tables::new();
    for (family, icmp) in [(Family::IPv4, "icmp"), (Family::IPv6, "icmpv6")] {
        let but_pings = format!("meta l4proto != {icmp}");
        for (hook, addresses, only) in [
            ("input", &addresses.held, but_pings.as_str()),
            ("forward", &addresses.routed, ""),
        ] {
            let own = addresses
                .iter()
                .filter(|address| address.family() == family);
            let listed = Vec::from_iter(own.map(IpAddr::to_string)).join(", ");
            if !listed.is_empty() {
                let ip = Layer::from(family);
                let rule = format!("{ip} daddr {{ {listed} }} ct state new {only} reject");
                tables
                    .entry(ip)
                    .or_default()
                    .hook("filter", hook, 0, [rule]);
            }
        }
    }
    Ok(table.set(TABLE, tables).await?)
}

/// The addresses themselves run out within seconds, since nothing renews them.
pub(super) async fn clear() -> Result<()> {
    Ok(nftables::remove(TABLE).await?)
}
