//! Holding the addresses of Services. kube-proxy forwards what arrives for one; this decides where it arrives.
//!
//! The workers agree among themselves, so an address fails over with neither hub nor control plane.

mod advert;
mod election;
mod fitness;
mod signature;

use std::collections::BTreeSet;
use std::convert::Infallible;
use std::net::Ipv4Addr;
use std::time::Duration;

use advert::{Advert, ETHER_TYPE, Word};
use anyhow::{Context, Result};
use election::Election;
use fitness::Condition;
use tokio::sync::watch;
use tokio::time::Instant;
use windlass_api::protocol::{Balancing, Duty, MachineAssignment, Secret};
use windlass_system::kernel::FrameSocket;
use windlass_system::{Task, programs};

use crate::floating::{Mooring, TENURE};
use crate::machine::Machine;

const TABLE: &str = "windlass_services";

fn balancing_of(assignment: &MachineAssignment) -> Balancing {
    if let Duty::Worker(duty) = &assignment.duty {
        duty.balancing.clone()
    } else {
        Balancing::default()
    }
}

/// `client` has the kubelet's rights, and goes to the cluster's endpoint.
pub(super) fn start(machine: Machine, client: kube::Client) -> Result<Task> {
    let http = super::local_http(Duration::from_secs(2))?;
    Ok(Task::spawn(async move {
        let (condition, mut known) = watch::channel(Condition::default());
        let (key, mut has_key) = watch::channel(None);
        let holding = async {
            if balancing_of(&machine.assignment.borrow()).demands_signatures {
                let _ = has_key.wait_for(Option::is_some).await.is_ok();
            }
            // An agent that restarts keeps its addresses, which it would lose if it spoke before it knew itself fit.
            let _ = tokio::time::timeout(Duration::from_secs(1), async {
                known.wait_for(Condition::is_known).await.is_ok()
            })
            .await;
            loop {
                let Err(error) = hold(&machine, known.clone(), &has_key).await;
                tracing::warn!("cannot hold the addresses of Services: {error:#}");
                let releases = balancing_of(&machine.assignment.borrow()).releases;
                machine.report(|report| {
                    (report.released, report.address_trouble) =
                        (releases, Some(format!("{error:#}")))
                });
                tokio::time::sleep(Duration::from_secs(1)).await;
            }
        };
        tokio::join!(
            signature::fetch_key(&machine, &key),
            fitness::watch_node(&machine, &client, &condition),
            fitness::watch_pods(&machine, &http, &condition),
            holding
        );
    }))
}

async fn hold(
    machine: &Machine,
    mut condition: watch::Receiver<Condition>,
    key: &watch::Receiver<Option<Secret>>,
) -> Result<Infallible> {
    let mut assignments = machine.assignment.clone();
    let MachineAssignment {
        address: own,
        cluster,
        ..
    } = assignments.borrow().clone();
    let mut mooring = Mooring::open(own).await?;
    let socket = FrameSocket::open(mooring.link.index, ETHER_TYPE)
        .context("cannot listen for other workers")?;
    let mut orders = balancing_of(&assignments.borrow_and_update());
    let mut held: BTreeSet<_> = mooring
        .present()
        .await?
        .into_iter()
        .filter(|it| orders.addresses.contains_key(it))
        .collect();
    let mut election = Election::new(machine.uid, &held, Instant::now());
    let mut shielded = None;
    let mut signatures = signature::Signatures::begin(&machine.folder.join("election.json"));
    loop {
        let addresses: BTreeSet<_> = orders
            .addresses
            .keys()
            .copied()
            .filter(|_| cluster.kube_proxy)
            .collect();
        if shielded.as_ref() != Some(&addresses) {
            shield(shielded.insert(addresses)).await?;
        }
        let fitness = condition.borrow_and_update().fitness(machine, &orders);
        let says = election.step(&fitness, mooring.has_carrier().await?, Instant::now());
        for lost in held
            .extract_if(.., |address| !election.holds(*address))
            .collect::<Vec<_>>()
        {
            tracing::info!("letting go of {lost}");
            mooring.let_go(lost).await?;
        }
        election
            .take_contested()
            .into_iter()
            .for_each(|address| mooring.reassert(address));
        // Renewed before the others hear of it, so that it runs out before they take over.
        for say in says.iter().filter(|say| say.word == Word::Holds) {
            mooring.hold(say.address, Instant::now() + TENURE).await?;
            if held.insert(say.address) {
                tracing::info!("taking {}", say.address);
            }
        }
        for mut frame in (Advert {
            cluster: cluster.uid,
            sender: machine.uid,
            says,
        })
        .frames()
        {
            if let Some(key) = &*key.borrow() {
                frame = signatures.sign(key, frame);
            }
            socket
                .broadcast(&frame)
                .context("cannot reach other workers")?;
        }
        machine.report(|report| {
            (report.released, report.address_trouble) = (orders.releases.clone(), None)
        });

        loop {
            let wake = election.wake();
            tokio::select! {
                // What has been said comes first, so that a worker that was held up does not take silence for death.
                biased;
                frame = socket.receive() => {
                    let frame = frame.context("cannot listen for other workers")?;
                    let is_of_a_fellow = |it: &Advert| it.cluster == cluster.uid && it.sender != machine.uid && assignments.borrow().workers.contains_key(&it.sender);
                    let mut is_signed = |advert: &Advert| key.borrow().as_ref().is_some_and(|key| signatures.check(key, advert, &frame));
                    if let Some(advert) = Advert::read(&frame).filter(is_of_a_fellow).filter(|it| is_signed(it) || !orders.demands_signatures) {
                        election.hear(advert.sender, &advert.says, Instant::now());
                    }
                    if wake.is_none_or(|wake| Instant::now() < wake + Duration::from_millis(100)) {
                        continue;
                    }
                }
                Ok(()) = assignments.changed() => orders = balancing_of(&assignments.borrow()),
                Ok(()) = condition.changed() => {}
                () = tokio::time::sleep_until(wake.unwrap_or_else(Instant::now)), if wake.is_some() => {}
            }
            break;
        }
    }
}

/// What kube-proxy forwards never gets here. Without this, the host's own ports would answer at a Service's address.
async fn shield(addresses: &BTreeSet<Ipv4Addr>) -> Result<()> {
    let listed = Vec::from_iter(addresses.iter().map(Ipv4Addr::to_string)).join(", ");
    let rule = format!("ip daddr {{ {listed} }} ct state new meta l4proto != icmp reject");
    let chain = format!("chain input {{ type filter hook input priority 0; {rule}; }}");
    programs::replace_nft_table(TABLE, if addresses.is_empty() { "" } else { &chain }).await
}

/// The addresses themselves run out within seconds, since nothing renews them.
pub(super) async fn clear() -> Result<()> {
    shield(&BTreeSet::new()).await
}
