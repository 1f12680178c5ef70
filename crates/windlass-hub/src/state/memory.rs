//! The world, and what the hub has told each agent.

use std::collections::{BTreeMap, HashMap};
use std::sync::{Arc, Mutex, PoisonError};

use jiff::Timestamp;
use tokio::time::Instant;
use windlass_api::operator::Credential;
use windlass_api::protocol::{AddonContent, Assignment, Issued, Keyring, Serial};
use windlass_api::{ClusterId, Digest, HostId, Meta, Uid};
use windlass_explain::timeline::Timelines;
use windlass_plan::recovery::Record;
use windlass_plan::{Scope, World};

use super::agent::Agent;

pub(crate) struct State {
    pub world: World,
    pub agents: HashMap<HostId, Agent>,
    pub hosts_by_key: HashMap<Digest, HostId>,
    /// Whether any Host may have changed since that index was made.
    pub is_index_stale: bool,
    /// Whether this hub has had nothing left to write at least once, so that no status is its predecessor's.
    pub has_settled: bool,
    /// The content of each preview that the world lists.
    pub previews: BTreeMap<Uid, Arc<AddonContent>>,
    pub paused: Option<Paused>,
    /// When a kubeconfig of each cluster was last issued or revoked, which makes the cluster's record out of date.
    pub credentials_changed: HashMap<ClusterId, Timestamp>,
    pub timelines: Timelines,
    /// What has changed since the last plan. Planning takes it while it only reads the rest.
    scope: Mutex<Scope>,
    serial: Serial,
}

/// What a restored hub collects until it is resumed.
#[derive(Default)]
pub(crate) struct Paused {
    /// What each agent says that it runs, by its key.
    pub holdings: BTreeMap<Digest, Assignment>,
    /// The newest record of each cluster that a replica has handed in.
    pub records: BTreeMap<ClusterId, ReceivedRecord>,
}

#[derive(Clone)]
pub(crate) struct ReceivedRecord {
    pub taken: Timestamp,
    pub record: Record,
    pub keys: Keyring,
    pub credentials: Vec<Credential>,
}

impl State {
    pub fn new(world: World, term: u64, is_paused: bool) -> Self {
        Self {
            world,
            agents: HashMap::new(),
            hosts_by_key: HashMap::new(),
            is_index_stale: true,
            has_settled: is_paused,
            previews: BTreeMap::new(),
            paused: is_paused.then(Paused::default),
            credentials_changed: HashMap::new(),
            timelines: Timelines::default(),
            scope: Scope::Everything.into(),
            serial: Serial { term, change: 0 },
        }
    }

    /// Returns what had changed until now.
    pub fn replace_scope(&self, scope: Scope) -> Scope {
        let mut held = self.scope.lock().unwrap_or_else(PoisonError::into_inner);
        std::mem::replace(&mut held, scope)
    }

    /// Takes a host that is starting as yet to be heard from, and counts its silence from now.
    pub fn expect_agent(&mut self, host: HostId) {
        if let Some(agent) = self.agents.get_mut(&host) {
            agent.heard = Instant::now();
        }
        self.world.contacts.remove(&host);
    }

    /// Forgets the hosts that are gone, and knows the others by their keys.
    fn index_hosts(&mut self) {
        let hosts = &self.world.objects.hosts;
        let exists = |host: &HostId| hosts.with_uid(*host).is_some();
        self.agents.retain(|host, _| exists(host));
        self.world.contacts.retain(|host, _| exists(host));
        self.world.vms.retain(|host, _| exists(host));
        self.hosts_by_key.clear();
        for host in hosts.values() {
            // Deleting a joined Host revokes it, whatever finalizers keep the object.
            let is_revoked = host.spec.provider.is_joined() && host.is_deleting();
            if !is_revoked && let Some(key) = host.spec.key {
                self.hosts_by_key.insert(key, host.id());
            }
        }
    }

    /// Hands out the assignments that have changed.
    pub fn publish(&mut self, assignments: BTreeMap<HostId, Assignment>) {
        if std::mem::take(&mut self.is_index_stale) {
            self.index_hosts();
        }
        self.timelines.tidy(&self.world.objects);
        for (host, assignment) in assignments {
            let outbox = self.agents.get(&host).map(|agent| &agent.outbox);
            if outbox.is_some_and(|outbox| outbox.borrow().issued.assignment == assignment) {
                continue;
            }
            self.serial.change += 1;
            let serial = self.serial;
            let issued = Issued { serial, assignment };
            if let Some(outbox) = outbox {
                outbox.send_modify(|outbox| outbox.issued = issued);
            } else {
                self.agents.insert(host, Agent::new(issued));
            }
        }
    }

    /// Gives every host its assignment without waiting for the executor's first plan.
    pub fn publish_all(&mut self) {
        self.publish(windlass_plan::plan(&self.world, Timestamp::now()).assignments);
    }
}
