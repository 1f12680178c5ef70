//! The API address follows a Lease in its own cluster, which each replica reaches through its own API server.
//!
//! A write that succeeds shows that this replica serves and has a quorum. Each is a compare-and-swap, and each host
//! times it on its own clock: the holder from before it sends a renewal, and a rival from after it has seen one.
//!
//! A rival need not wait that out if the address no longer answers ARP. A holder that is cut off finds as much by asking
//! for the other replicas, a moment sooner, and lets go.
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
use kube::{Api, ResourceExt};
use tokio::sync::watch;
use tokio::time::{Instant, timeout};
use windlass_client::kubernetes;
use windlass_control_plane::Etcd;

use super::definition::kubeconfig;
use crate::announcer::segment::{self, DOUBT, RENEWAL, SegmentAnnouncer, TAKEOVER, TENURE};
use crate::error::describe;
use crate::machine::Machine;

const NAME: &str = "windlass-api-address";
/// A write that was sent to a leader that has died hangs for seconds, while a new one would go through.
const PATIENCE: Duration = Duration::from_secs(1);

/// One replica's part in holding the API address.
pub(super) struct Candidate {
    machine: Machine,
    leases: Api<Lease>,
    address: Ipv4Addr,
    /// When it began its last renewal that succeeded.
    renewed: watch::Sender<Instant>,
}

/// The newest Lease that is known, and when it became known. One without a version does not exist.
struct Seen {
    lease: Lease,
    since: Instant,
    /// Whether the address has stopped answering since then, once that has been asked.
    is_abandoned: Option<bool>,
}

impl Seen {
    fn new(lease: Lease) -> Self {
        Self {
            lease,
            since: Instant::now(),
            is_abandoned: None,
        }
    }

    fn nothing() -> Self {
        Self::new(Lease::default())
    }

    /// The watch can be behind an answer. Versions are etcd's revisions, which only grow.
    fn note(&mut self, lease: Lease) {
        let revision = |lease: &Lease| lease.resource_version()?.parse::<u64>().ok();
        if revision(&lease) > revision(&self.lease) {
            *self = Self::new(lease);
        }
    }

    fn exists(&self) -> bool {
        self.lease.metadata.resource_version.is_some()
    }
}

fn holder(lease: &Lease) -> Option<&str> {
    let holder = lease.spec.as_ref()?.holder_identity.as_deref();
    holder.filter(|holder| !holder.is_empty())
}

impl Candidate {
    pub async fn new(machine: &Machine, address: Ipv4Addr) -> Result<Self> {
        let client = kubernetes::follow(kubeconfig(&machine.folder)).await?;
        Ok(Self {
            machine: machine.clone(),
            leases: Api::namespaced(client, "kube-system"),
            address,
            renewed: watch::Sender::new(Instant::now()),
        })
    }

    pub async fn run(self, etcd: Etcd) {
        loop {
            let Err(error) = tokio::select! {
                ended = self.compete(&etcd) => ended,
                ended = self.let_go_when_cut_off() => ended,
            };
            tracing::warn!("cannot hold the API address: {error:#}");
            self.report(false, Some(describe(error)));
            tokio::time::sleep(PATIENCE).await;
        }
    }

    fn report(&self, holds_address: bool, trouble: Option<String>) {
        self.machine.report(|report| {
            report.holds_api_address = holds_address;
            report.address_trouble = trouble;
        });
    }

    fn is_named_in(&self, lease: &Lease) -> bool {
        holder(lease) == Some(&self.machine.name())
    }

    fn own_address(&self) -> Ipv4Addr {
        self.machine.assignment.borrow().address
    }

    /// The address of each member of etcd, with its own.
    fn members(&self) -> Vec<Ipv4Addr> {
        let assignment = self.machine.assignment.borrow();
        let duty = assignment.replica_duty();
        let replication = duty.and_then(|duty| duty.replication.as_ref());
        let members = replication.into_iter().flat_map(|it| &it.members);
        members.map(|member| *member.peer.ip()).collect()
    }

    async fn let_go_when_cut_off(&self) -> Result<Infallible> {
        let mut renewals = self.renewed.subscribe();
        loop {
            renewals.changed().await?;
            let began = *renewals.borrow_and_update();
            tokio::time::sleep_until(began + DOUBT / 2).await;
            let is_overdue = || *self.renewed.borrow() == began && began.elapsed() < TAKEOVER;
            while is_overdue() {
                if segment::is_cut_off(self.own_address(), &self.members()).await && is_overdue() {
                    tracing::info!("too few replicas answer; letting go of the API address");
                    segment::withdraw(self.address.into()).await?;
                    break;
                }
                tokio::time::sleep(Duration::from_millis(50)).await;
            }
        }
    }

    /// Whether kube-vip may be announcing the address too, so that neighbours must be told again once it has let go.
    fn has_rival(&self) -> bool {
        let assignment = self.machine.assignment.borrow();
        assignment
            .replica_duty()
            .is_some_and(|duty| duty.adoption.is_some())
    }

    /// When this replica may write the Lease. Only a holder that has said so is known to have let go.
    fn turn(&self, seen: &Seen) -> Instant {
        let is_free = holder(&seen.lease).is_none() && (seen.exists() || self.members().len() == 1);
        if is_free || self.is_named_in(&seen.lease) || seen.is_abandoned == Some(true) {
            return seen.since;
        }
        seen.since + TAKEOVER
    }

    /// When to ask whether another replica still has the address, if that has yet to be asked.
    fn doubt(&self, seen: &Seen) -> Option<Instant> {
        let is_anothers = holder(&seen.lease).is_some() && !self.is_named_in(&seen.lease);
        (is_anothers && seen.is_abandoned.is_none()).then(|| seen.since + DOUBT)
    }

    /// Whether a quorum says that etcd takes no writes.
    async fn is_full(&self, etcd: &Etcd) -> bool {
        let life = self.machine.certificate_life();
        let asking = async { etcd.session(life)?.is_full().await };
        matches!(timeout(PATIENCE / 2, asking).await, Ok(Ok(true)))
    }

    /// Whether the Lease names this replica, and no rival can change that.
    async fn stays_holder(&self, etcd: &Etcd) -> bool {
        let read = async || timeout(PATIENCE / 2, self.leases.get(NAME)).await;
        self.is_full(etcd).await
            && matches!(read().await, Ok(Ok(lease)) if self.is_named_in(&lease))
    }

    async fn compete(&self, etcd: &Etcd) -> Result<Infallible> {
        let own = self.own_address();
        let mut announcer = SegmentAnnouncer::open(own).await?;
        let by_name = watcher::Config::default().fields(&format!("metadata.name={NAME}"));
        let events = watcher(self.leases.clone(), by_name).default_backoff();
        let mut events = pin!(events.applied_objects());
        let mut seen = Seen::nothing();
        let mut next_try = Instant::now();
        let mut tenure_ends = None;
        // Since when its writes have been failing, and why the last one did.
        let mut failing: Option<(Instant, String)> = None;
        let mut was_full = false;
        self.read(&mut seen).await;
        loop {
            let is_mine = self.is_named_in(&seen.lease);
            if tenure_ends.is_some_and(|end| !is_mine || end <= Instant::now()) {
                tenure_ends = None;
                tracing::info!("letting go of the API address {}", self.address);
                announcer.let_go(self.address.into()).await?;
            }
            // Writes that land but are answered too late hold no address, and would keep every rival from it.
            if matches!(failing, Some((since, _)) if seen.since > since + TAKEOVER) {
                failing = None;
                if is_mine {
                    next_try = Instant::now() + TAKEOVER + PATIENCE;
                }
            }
            let trouble = match &failing {
                Some((since, why)) if since.elapsed() > TAKEOVER => {
                    Some(format!("cannot write the Lease kube-system/{NAME}: {why}"))
                }
                _ => None,
            };
            self.report(tenure_ends.is_some(), trouble);
            // The watch may be down, so a rival looks for itself now and then.
            let first = self.doubt(&seen).unwrap_or_else(|| self.turn(&seen));
            let due = first.min(next_try + PATIENCE).max(next_try);
            tokio::select! {
                Some(Ok(lease)) = events.next() => {
                    seen.note(lease);
                    continue;
                }
                () = tokio::time::sleep_until(due) => {}
            }
            if self.doubt(&seen).is_some_and(|it| it <= Instant::now()) {
                seen.is_abandoned = Some(segment::is_gone(own, self.address).await);
            }
            let began = Instant::now();
            if !is_mine && began >= self.turn(&seen) && holder(&seen.lease).is_some() {
                let is_full = self.is_full(etcd).await;
                if was_full || is_full {
                    seen = Seen::new(seen.lease);
                }
                was_full = is_full;
            }
            if began >= self.turn(&seen) && (is_mine || self.machine.is_serving()) {
                let renewed = match self.write(&seen, Some(self.machine.name())).await {
                    Err(_) if is_mine && self.stays_holder(etcd).await => Ok(seen.lease.clone()),
                    written => written,
                };
                // By now a rival may have found the address missing.
                let is_late = tenure_ends.is_none() && began.elapsed() > DOUBT;
                match renewed {
                    Ok(written) if is_late => seen.note(written),
                    Ok(written) => {
                        seen.note(written);
                        self.renewed.send_replace(began);
                        if tenure_ends.replace(began + TENURE).is_none() {
                            tracing::info!("taking the API address {}", self.address);
                        }
                        if self.has_rival() {
                            announcer.reassert(self.address.into());
                        }
                        announcer
                            .hold_until(self.address.into(), began + TENURE)
                            .await?;
                        next_try = began + RENEWAL;
                        failing = None;
                        continue;
                    }
                    Err(why) => {
                        let since = failing.map_or(began, |(since, _)| since);
                        failing = Some((since, describe(why)));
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
        lease.metadata.name = Some(NAME.into());
        lease.metadata.managed_fields = None;
        let spec = lease.spec.get_or_insert_default();
        if successor.is_some() && spec.holder_identity != successor {
            spec.lease_transitions = Some(spec.lease_transitions.unwrap_or(0).saturating_add(1));
        }
        spec.holder_identity = successor;
        spec.renew_time = Some(MicroTime(Timestamp::now()));
        let plain = Default::default();
        let written = async {
            if seen.exists() {
                self.leases.replace(NAME, &plain, &lease).await
            } else {
                self.leases.create(&plain, &lease).await
            }
        };
        let answer = timeout(PATIENCE, written).await.ok();
        let answer = answer.context("no answer in a second")?;
        Ok(answer.map_err(kubernetes::api_error)?)
    }

    /// Lets go of the address and says so, which spares the next holder its wait. [`Self::run`] must have ended.
    pub async fn resign(&self) -> Result<()> {
        segment::withdraw(self.address.into()).await?;
        let mut seen = Seen::nothing();
        // The last renewal may still land. If nothing gets through, the Lease runs out.
        for _ in 0..3 {
            self.read(&mut seen).await;
            if !seen.exists() {
                continue;
            }
            if !self.is_named_in(&seen.lease) || self.write(&seen, None).await.is_ok() {
                break;
            }
        }
        self.machine
            .report(|report| report.holds_api_address = false);
        Ok(())
    }
}
