//! The API address follows a Lease in its own cluster, which each replica reaches through its own API server.
//!
//! A write that succeeds shows that this replica serves and has a quorum. Each is a compare-and-swap, and each host
//! times it on its own clock: the holder from before it sends a renewal, and a rival from after it has seen one.
//!
//! While etcd is full no one can write the Lease, so whoever it names keeps the address. A rival counts from when it
//! has seen that end.

use std::convert::Infallible;
use std::net::Ipv4Addr;
use std::pin::pin;
use std::time::Duration;

use anyhow::{Context, Result};
use futures::StreamExt;
use jiff::Timestamp;
use k8s_openapi::api::coordination::v1::Lease;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::MicroTime;
use kube::runtime::{WatchStreamExt, watcher};
use kube::{Api, Client, ResourceExt};
use tokio::time::{Instant, timeout};
use windlass_api::protocol::Duty;
use windlass_system::network::Netlink;

use crate::client;
use crate::floating::{Mooring, RENEWAL, TAKEOVER, TENURE};
use crate::machine::Machine;
use crate::spoke::Etcd;

const NAME: &str = "windlass-api-address";
/// A write that was sent to a leader that has died hangs for seconds, while a new one would go through.
const PATIENCE: Duration = Duration::from_secs(1);

/// One replica's part in holding the API address.
#[derive(Clone)]
pub(super) struct Candidate {
    machine: Machine,
    leases: Api<Lease>,
    address: Ipv4Addr,
}

/// The newest Lease that is known, and when it became known. One without a version does not exist.
struct Seen {
    lease: Lease,
    since: Instant,
}

impl Seen {
    fn nothing() -> Self {
        Self {
            lease: Lease::default(),
            since: Instant::now(),
        }
    }

    /// The watch can be behind an answer. Versions are etcd's revisions, which only grow.
    fn note(&mut self, lease: Lease) {
        let revision = |lease: &Lease| lease.resource_version()?.parse::<u64>().ok();
        if revision(&lease) > revision(&self.lease) {
            *self = Self {
                lease,
                since: Instant::now(),
            };
        }
    }

    fn exists(&self) -> bool {
        self.lease.metadata.resource_version.is_some()
    }
}

fn holder(lease: &Lease) -> Option<&str> {
    lease
        .spec
        .as_ref()?
        .holder_identity
        .as_deref()
        .filter(|holder| !holder.is_empty())
}

impl Candidate {
    pub fn new(machine: Machine, client: Client, address: Ipv4Addr) -> Self {
        Self {
            machine,
            leases: Api::namespaced(client, "kube-system"),
            address,
        }
    }

    pub async fn run(self, etcd: Etcd) {
        loop {
            let Err(error) = self.compete(&etcd).await;
            tracing::warn!("cannot hold the API address: {error:#}");
            self.machine.report(|it| {
                (it.holds_api_address, it.address_trouble) = (false, Some(format!("{error:#}")))
            });
            tokio::time::sleep(PATIENCE).await;
        }
    }

    fn name(&self) -> String {
        self.machine.assignment.borrow().name.to_string()
    }

    /// When this replica may write the Lease. Only a holder that has said so is known to have let go.
    fn turn(&self, seen: &Seen) -> Instant {
        let is_alone = matches!(&self.machine.assignment.borrow().duty, Duty::ControlPlane(duty)
            if duty.replication.as_ref().is_some_and(|it| it.members.len() == 1));
        match holder(&seen.lease) {
            Some(holder) if holder == self.name() => seen.since,
            None if seen.exists() || is_alone => seen.since,
            _ => seen.since + TAKEOVER,
        }
    }

    /// Whether a quorum says that etcd takes no writes.
    async fn is_full(&self, etcd: &Etcd) -> bool {
        let life = self.machine.assignment.borrow().cluster.certificate_life();
        matches!(
            timeout(PATIENCE / 2, async { etcd.session(life)?.is_full().await }).await,
            Ok(Ok(true))
        )
    }

    /// Whether the Lease names this replica, and no rival can change that.
    async fn stays_holder(&self, etcd: &Etcd) -> bool {
        let read = async || timeout(PATIENCE / 2, self.leases.get(NAME)).await;
        self.is_full(etcd).await
            && matches!(read().await, Ok(Ok(lease)) if holder(&lease) == Some(&self.name()))
    }

    async fn compete(&self, etcd: &Etcd) -> Result<Infallible> {
        let own = self.machine.assignment.borrow().address;
        let mut mooring = Mooring::open(own).await?;
        let only_it = watcher::Config::default().fields(&format!("metadata.name={NAME}"));
        let mut events = pin!(
            watcher(self.leases.clone(), only_it)
                .default_backoff()
                .applied_objects()
        );
        let (mut seen, mut next_try, mut tenure_ends) = (Seen::nothing(), Instant::now(), None);
        // Since when its writes have been failing, and why the last one did.
        let mut failing: Option<(Instant, String)> = None;
        let mut was_full = false;
        self.read(&mut seen).await;
        loop {
            let is_mine = holder(&seen.lease) == Some(&self.name());
            if tenure_ends
                .take_if(|end| !is_mine || *end <= Instant::now())
                .is_some()
            {
                tracing::info!("letting go of the API address {}", self.address);
                mooring.let_go(self.address).await?;
            }
            // Writes that land but are answered too late hold no address, and would keep every rival from it.
            if failing
                .take_if(|(since, _)| seen.since > *since + TAKEOVER)
                .is_some()
                && is_mine
            {
                next_try = Instant::now() + TAKEOVER + PATIENCE;
            }
            let trouble = failing
                .as_ref()
                .filter(|(since, _)| since.elapsed() > TAKEOVER);
            let trouble =
                trouble.map(|(_, why)| format!("cannot write the Lease kube-system/{NAME}: {why}"));
            self.machine.report(|it| {
                (it.holds_api_address, it.address_trouble) = (tenure_ends.is_some(), trouble)
            });
            // The watch may be down, so a rival looks for itself now and then.
            let due = self.turn(&seen).min(next_try + PATIENCE).max(next_try);
            tokio::select! {
                Some(Ok(lease)) = events.next() => {
                    seen.note(lease);
                    continue;
                }
                () = tokio::time::sleep_until(due) => {}
            }
            let began = Instant::now();
            if !is_mine && began >= self.turn(&seen) && holder(&seen.lease).is_some() {
                let is_full = self.is_full(etcd).await;
                if std::mem::replace(&mut was_full, is_full) || is_full {
                    seen.since = Instant::now();
                }
            }
            if began >= self.turn(&seen) && (is_mine || self.machine.is_serving()) {
                let renewed = match self.write(&seen, Some(self.name())).await {
                    Err(_) if is_mine && self.stays_holder(etcd).await => Ok(seen.lease.clone()),
                    written => written,
                };
                match renewed {
                    Ok(written) => {
                        seen.note(written);
                        if tenure_ends.replace(began + TENURE).is_none() {
                            tracing::info!("taking the API address {}", self.address);
                        }
                        mooring.hold(self.address, began + TENURE).await?;
                        (next_try, failing) = (began + RENEWAL, None);
                        continue;
                    }
                    Err(why) => {
                        failing = Some((
                            failing.map_or(began, |(since, _)| since),
                            format!("{why:#}"),
                        ))
                    }
                }
            } else {
                failing = None;
            }
            next_try = began + Duration::from_millis(100);
            self.read(&mut seen).await;
        }
    }

    async fn read(&self, seen: &mut Seen) {
        match timeout(PATIENCE / 4, self.leases.get_opt(NAME)).await {
            Ok(Ok(Some(lease))) => seen.note(lease),
            // Whoever held a Lease that someone has deleted keeps the address until its tenure ends.
            Ok(Ok(None)) if seen.exists() => *seen = Seen::nothing(),
            _ => {}
        }
    }

    async fn write(&self, seen: &Seen, successor: Option<String>) -> Result<Lease> {
        let mut lease = seen.lease.clone();
        (lease.metadata.name, lease.metadata.managed_fields) = (Some(NAME.into()), None);
        let spec = lease.spec.get_or_insert_default();
        if successor.is_some() && spec.holder_identity != successor {
            spec.lease_transitions = Some(spec.lease_transitions.unwrap_or(0).saturating_add(1));
        }
        (spec.holder_identity, spec.renew_time) = (successor, Some(MicroTime(Timestamp::now())));
        let plain = Default::default();
        let written = async {
            if seen.exists() {
                self.leases.replace(NAME, &plain, &lease).await
            } else {
                self.leases.create(&plain, &lease).await
            }
        };
        timeout(PATIENCE, written)
            .await
            .ok()
            .context("no answer in a second")?
            .map_err(client::plain)
    }

    /// Lets go of the address and says so, which spares the next holder its wait. [`Self::run`] must have ended.
    pub async fn resign(&self) -> Result<()> {
        Netlink::open()?.remove_address(self.address).await?;
        let mut seen = Seen::nothing();
        // The last renewal may still land. If nothing gets through, the Lease runs out.
        for _ in 0..3 {
            self.read(&mut seen).await;
            if seen.exists()
                && (holder(&seen.lease) != Some(&self.name())
                    || self.write(&seen, None).await.is_ok())
            {
                break;
            }
        }
        self.machine
            .report(|report| report.holds_api_address = false);
        Ok(())
    }
}
