//! Enforcing NetworkPolicies. While there is any, a pod has no traffic until the rules name it.

use std::collections::{BTreeMap, BTreeSet};
use std::net::IpAddr;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use futures::future::OptionFuture;
use kube::Client;
use tokio::sync::watch;
use tokio::time::sleep;
use windlass_api::protocol::{Component, Trouble, WorkerDuty};
use windlass_api::{Cidrs, Code, Mac, address_at};
use windlass_linux::events::Events;
use windlass_linux::network::Netlink;
use windlass_linux::nftables::{KeptTables, Tables};
use windlass_linux::{conntrack, files};
use windlass_policy::{Cable, Cluster, Node, Plugged, Pod, own_pods};

use super::mirror::{self, Knowledge, Mirror};
use super::plugins::POD_BRIDGE;
use super::wiring::{self, Wiring};
use crate::error::describe;
use crate::host::POD_ADDRESSES;
use crate::machine::Machine;

pub(super) const TABLE: &str = "windlass_policies";
/// Backs up the news of pods' wiring, while there are rules.
const LOOK_EVERY: Duration = Duration::from_secs(2);

/// What the checks need to know.
#[derive(Clone, Default)]
pub(in crate::worker) struct Status {
    /// The last thing that has failed, and when. What fails is tried again.
    failure: Option<(Instant, String)>,
    /// Whether DNS answers only some pods, of which the probe is none.
    pub is_dns_selective: bool,
}

impl Status {
    pub fn check(&self) -> Result<(), Trouble> {
        match &self.failure {
            Some((when, cause)) if when.elapsed() < mirror::LONGEST_RETRY * 3 => {
                Err(Trouble::new(Code::NetworkPolicyStale, cause))
            }
            _ => Ok(()),
        }
    }
}

pub(super) struct Enforcer {
    ranges: Cidrs,
    kept: KeptTables,
    has_rules: bool,
    /// The bridge's Ethernet address and the sandboxes on it, in the last round.
    seen: (Mac, BTreeMap<String, Wiring>),
    status: watch::Sender<Status>,
    /// Until the policies can be worked out, these stay open and no new pod is let in.
    left_open: Option<BTreeSet<Cable>>,
    /// Who had each address when old connections were last forgotten.
    owners: Option<BTreeMap<IpAddr, Cable>>,
}

/// The rules that are in force, for the next run of the agent. Like the kernel's, they go with a reboot.
fn record() -> PathBuf {
    Path::new(POD_ADDRESSES).join("policies.json")
}

impl Enforcer {
    /// Takes over the rules of the agent's last run. A host that has just started lets no pod in until it has asked.
    pub async fn begin(
        machine: &Machine,
        duty: &WorkerDuty,
        status: watch::Sender<Status>,
    ) -> Self {
        let mut enforcer = Self {
            ranges: duty.pod_cidrs,
            kept: KeptTables::default(),
            has_rules: false,
            seen: Default::default(),
            status,
            left_open: None,
            owners: None,
        };
        let has_just_started =
            machine.process(Component::Kubelet).is_none() && wiring::leased().is_empty();
        let begun = match files::load_unless_damaged(&record()) {
            Ok(Some(tables)) => enforcer.put_in_force(tables).await,
            _ if has_just_started && !duty.lacks_policy_role => {
                enforcer.left_open = Some(BTreeSet::new());
                enforcer.round(&watch::Sender::default(), true).await
            }
            _ => Ok(()),
        };
        if let Err(error) = begun {
            note_failure(&enforcer.status, describe(error));
        }
        enforcer
    }

    /// Each new client lists everything afresh.
    pub async fn run(mut self, mut clients: watch::Receiver<Option<Client>>) {
        let mirror = watch::Sender::<Mirror>::default();
        let status = self.status.clone();
        let failed = |cause| note_failure(&status, cause);
        let following = async {
            loop {
                let client = clients.borrow_and_update().clone();
                let watching = client
                    .as_ref()
                    .map(|client| mirror::follow(client, &mirror, &failed));
                tokio::select! {
                    Some(()) = OptionFuture::from(watching) => {}
                    changed = clients.changed() => if changed.is_err() { return },
                }
                mirror.send_replace(Mirror::default());
            }
        };
        tokio::join!(following, self.enforce(&mirror));
    }

    async fn enforce(&mut self, mirror: &watch::Sender<Mirror>) {
        let mut news = mirror.subscribe();
        let mut is_due = true;
        loop {
            let _ = files::create_dir(wiring::NOTES.as_ref(), 0o700);
            let notes = Events::of_folder(wiring::NOTES.as_ref());
            is_due |= news.borrow_and_update().has_changed();
            let began = Instant::now();
            let outcome = self.round(mirror, is_due).await;
            is_due = outcome.is_err();
            if let Err(error) = outcome {
                note_failure(&self.status, describe(error));
            }
            // However fast the cluster changes, this takes at most half of a core.
            let rested = tokio::time::Instant::now() + began.elapsed();
            tokio::select! {
                Some(_) = OptionFuture::from(notes.as_ref().ok().map(Events::next)), if self.has_rules => {}
                _ = news.changed() => {
                    is_due = true;
                    tokio::time::sleep_until(rested).await;
                }
                () = sleep(LOOK_EVERY), if self.has_rules || is_due => {}
            }
        }
    }

    /// Unless it `is_due`, it does nothing while the node's pods are as they were.
    async fn round(&mut self, mirror: &watch::Sender<Mirror>, is_due: bool) -> Result<()> {
        let bridge = Netlink::open()?.find(POD_BRIDGE).await?;
        let hardware = Mac(bridge.unwrap_or_default().hardware);
        let seen = (hardware, wiring::update(&self.seen.1));
        if !is_due && seen == self.seen {
            return Ok(());
        }
        let wirings = Vec::from_iter(seen.1.values().cloned());
        self.seen = seen;
        let Some(tables) = self.tables(&mirror.borrow(), &wirings, hardware) else {
            return Ok(());
        };
        self.put_in_force(tables).await?;
        if !self.has_rules {
            self.owners = None;
            return Ok(());
        }
        self.forget_old_connections(&wirings).await
    }

    /// A connection is judged once. One that a pod has left behind would be open to the next pod with its address.
    async fn forget_old_connections(&mut self, wirings: &[Wiring]) -> Result<()> {
        let mut owners = BTreeMap::new();
        for wiring in wirings {
            owners.extend(
                wiring
                    .addresses
                    .iter()
                    .map(|address| (address, wiring.cable.clone())),
            );
        }
        let mut kept = BTreeSet::from_iter(owners.keys().copied());
        let mut has_any_gone = self.owners.is_none();
        for (address, cable) in self.owners.iter().flatten() {
            if owners.get(address) != Some(cable) {
                kept.remove(address);
                has_any_gone = true;
            }
        }
        if has_any_gone {
            let ranges = self.ranges;
            kept.extend(ranges.iter().map(|range| address_at(range, 1)));
            let is_gone = move |address| ranges.contains(address) && !kept.contains(&address);
            let forgotten = tokio::task::spawn_blocking(|| conntrack::forget(is_gone)).await?;
            forgotten.context("cannot forget the connections of pods that are gone")?;
        }
        self.owners = Some(owners);
        Ok(())
    }

    /// Nothing, if the rules are to stay as they are.
    fn tables(&mut self, mirror: &Mirror, wirings: &[Wiring], hardware: Mac) -> Option<Tables> {
        let cluster = &mirror.cluster;
        match mirror.knowledge() {
            Knowledge::NoPolicies | Knowledge::Everything => {
                self.left_open = None;
                let is_selective = |pod: &Pod| own_pods::is_dns(pod) && cluster.is_selective(pod);
                let is_selective = cluster.pods.values().any(is_selective);
                self.status
                    .send_modify(|status| status.is_dns_selective = is_selective);
                if cluster.policies.is_empty() {
                    return Some(Tables::new());
                }
            }
            Knowledge::OnlyPolicies if !self.has_rules => {
                self.left_open = Some(wirings.iter().map(|wiring| wiring.cable.clone()).collect());
            }
            _ if self.left_open.is_none() => return None,
            _ => {}
        }
        let node = Node {
            ranges: self.ranges,
            bridge: POD_BRIDGE,
            hardware,
            plugged: wirings
                .iter()
                .filter_map(|wiring| self.admit(cluster, wiring))
                .collect(),
        };
        Some(windlass_policy::tables(cluster, &node))
    }

    /// Nothing, while it is not known which policies apply to it.
    fn admit(&self, cluster: &Cluster, wiring: &Wiring) -> Option<Plugged> {
        let pod = match (&wiring.pod, &self.left_open) {
            (None, _) => None,
            (Some(_), Some(open)) if open.contains(&wiring.cable) => None,
            (Some(_), Some(_)) => return None,
            (Some((place, uid)), None) => {
                // An earlier pod of the same name may have had other labels.
                if cluster.pods.get(place)?.uid != *uid && uid.is_some() {
                    return None;
                }
                Some(place.clone())
            }
        };
        Some(Plugged {
            cable: wiring.cable.clone(),
            hardware: wiring.hardware,
            addresses: wiring.addresses,
            pod,
        })
    }

    async fn put_in_force(&mut self, tables: Tables) -> Result<()> {
        // A record that is out of date would bring old rules back, and a full disk must not keep new ones out.
        if files::save(&record(), &tables).is_err() {
            let _ = files::remove(&record());
        }
        let has_rules = !tables.is_empty();
        self.kept.set(TABLE, tables).await?;
        self.has_rules = has_rules;
        Ok(())
    }
}

fn note_failure(status: &watch::Sender<Status>, cause: String) {
    status.send_modify(|status| {
        if status
            .failure
            .as_ref()
            .is_none_or(|(_, last)| *last != cause)
        {
            tracing::warn!("{cause}");
        }
        status.failure = Some((Instant::now(), cause));
    });
}
