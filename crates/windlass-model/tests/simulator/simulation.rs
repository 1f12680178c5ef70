//! All that a simulation holds: the true state, and what the hub believes.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use rand::rngs::StdRng;
use windlass_api::objects::{Cluster, Machine, NodePool};
use windlass_api::protocol::Assignment;
use windlass_api::{ClusterId, Code, HostId, Uid};
use windlass_model::{Hosts, Inside, Store};
use windlass_plan::{Action, Decision, World};

use crate::scopes;
use crate::trace::Trace;

/// How the Networks of one seed are announced.
#[derive(Clone, Copy)]
pub enum Announcer {
    Segment,
    Bgp,
    Avi,
}

pub struct Simulation {
    pub random: StdRng,
    pub now: Timestamp,
    pub store: Store,
    pub hosts: Hosts,
    /// What the hub believes.
    pub world: World,
    pub announced: Vec<Code>,
    /// The decisions whose writes have succeeded, of which the hub makes Events.
    pub decided: Vec<Decision>,
    /// The objects whose finalizers a user has removed, with which the hub's promises about them end.
    pub forced: BTreeSet<Uid>,
    /// The joined hosts that stay off, whatever happens.
    pub broken: BTreeSet<HostId>,
    /// The VMs that have been down, and so may have been given up without a drain.
    pub died: BTreeSet<HostId>,
    /// The spare that each Cluster has taken, which outlasts both.
    pub first_ids: BTreeMap<ClusterId, ClusterId>,
    /// Whether hosts lose power and fall silent at random.
    pub hosts_fail: bool,
    pub announcer: Announcer,
    pub wake: Option<Timestamp>,
    pub assignments: BTreeMap<HostId, Assignment>,
    /// The writes that the hub waits to see before it plans again.
    pub unseen: Vec<Action>,
    /// What a killed hub had sent and the store has yet to handle.
    pub in_flight: Vec<Action>,
    pub last: Option<scopes::Last>,
    pub trace: Option<Trace>,
}

impl Simulation {
    /// The cluster of a story that has one.
    pub fn cluster(&self) -> &Cluster {
        self.store.objects.clusters.values().next().unwrap()
    }

    pub fn inside(&mut self) -> &mut Inside {
        self.hosts.clusters.values_mut().next().unwrap()
    }

    pub fn pool(&self) -> &NodePool {
        self.store.objects.pools.values().next().unwrap()
    }

    pub fn machines(&self) -> impl Iterator<Item = &Machine> {
        self.store.objects.machines.values()
    }

    pub fn workers(&self) -> impl Iterator<Item = &Machine> {
        self.machines()
            .filter(|machine| machine.spec.pool.is_some())
    }

    pub fn first_worker(&self) -> &Machine {
        self.workers().next().unwrap()
    }
}
