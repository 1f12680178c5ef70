//! The world, indexed by who owns what.

use std::collections::{BTreeMap, HashMap};

use jiff::Timestamp;
use windlass_api::{
    Key, Kind, Meta, Reference, Uid,
    objects::{AddressClaim, Binding, Cluster, Host, Machine, NodePool, Release, Role},
    protocol::{MachineReport, SpokeReport},
};

use crate::{Contact, World};

/// What has become of the object that a reference names.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Fate {
    Live,
    Deleting,
    Gone,
    Unreadable,
}

impl Fate {
    /// Whether what it owns should go too.
    pub fn is_ending(self) -> bool {
        matches!(self, Self::Deleting | Self::Gone)
    }
}

pub(crate) struct View<'w> {
    pub world: &'w World,
    pub now: Timestamp,
    machines: HashMap<Uid, Vec<&'w Machine>>,
    pools: HashMap<Key, Vec<&'w NodePool>>,
    claims: HashMap<Uid, Vec<&'w AddressClaim>>,
    hosts: HashMap<Uid, Vec<&'w Host>>,
}

/// The object that `reference` is bound to; never a namesake.
fn bound<'w, T: Meta>(objects: &'w BTreeMap<Key, T>, reference: &Reference) -> Option<&'w T> {
    objects.get(&reference.subject().key).filter(|object| object.id() == reference.uid)
}

impl<'w> View<'w> {
    pub fn new(world: &'w World, now: Timestamp) -> Self {
        let (machines, pools, claims, hosts) = Default::default();
        let mut view = Self { world, now, machines, pools, claims, hosts };
        for machine in world.objects.machines.values() {
            for owner in machine.spec.pool.iter().chain([&machine.spec.cluster]) {
                view.machines.entry(owner.uid).or_default().push(machine);
            }
        }
        for pool in world.objects.pools.values() {
            view.pools.entry(pool.key().sibling(&pool.spec.cluster)).or_default().push(pool);
        }
        for claim in world.objects.claims.values() {
            for user in [&claim.spec.owner, &claim.spec.network] {
                view.claims.entry(user.uid).or_default().push(claim);
            }
        }
        for host in world.objects.hosts.values() {
            for binding in &host.spec.bindings {
                view.hosts.entry(binding.machine.uid).or_default().push(host);
            }
        }
        view
    }

    pub fn fate(&self, reference: &Reference) -> Fate {
        let subject = reference.subject();
        let metadata = self.world.objects.metadata(&subject);
        match metadata.filter(|metadata| metadata.uid == Some(reference.uid.to_string())) {
            Some(metadata) if metadata.deletion_timestamp.is_some() => Fate::Deleting,
            Some(_) => Fate::Live,
            None if self.world.unreadable.get(&subject) == Some(&reference.uid) => Fate::Unreadable,
            None => Fate::Gone,
        }
    }

    /// An object of the hub's own that cannot be read. It might be anyone's child, so no count can be trusted.
    pub fn unreadable_child(&self) -> Option<&'w windlass_api::Subject> {
        self.world.unreadable.keys().find(|it| matches!(it.kind, Kind::Machine | Kind::Host | Kind::AddressClaim))
    }

    pub fn cluster(&self, reference: &Reference) -> Option<&'w Cluster> {
        bound(&self.world.objects.clusters, reference)
    }

    pub fn release(&self, reference: &Reference) -> Option<&'w Release> {
        bound(&self.world.objects.releases, reference)
    }

    pub fn machine(&self, reference: &Reference) -> Option<&'w Machine> {
        bound(&self.world.objects.machines, reference)
    }

    /// The Machines of a pool, or all those of a cluster.
    pub fn machines_of(&self, owner: Uid) -> &[&'w Machine] {
        self.machines.get(&owner).map_or(&[], Vec::as_slice)
    }

    pub fn control_plane_of(&self, cluster: Uid) -> impl Iterator<Item = &'w Machine> {
        self.machines_of(cluster).iter().copied().filter(|machine| machine.spec.role == Role::ControlPlane)
    }

    /// The pools that are bound to a cluster, or are about to be.
    pub fn pools_of(&self, cluster: &Cluster) -> Vec<&'w NodePool> {
        let belongs = |pool: &&NodePool| match pool.status.as_ref().and_then(|status| status.cluster.as_ref()) {
            Some(bound) => bound.uid == cluster.id(),
            None => !cluster.is_deleting(),
        };
        self.pools.get(&cluster.key()).into_iter().flatten().copied().filter(belongs).collect()
    }

    /// The claims of an owner, or those on a Network.
    pub fn claims_of(&self, uid: Uid) -> &[&'w AddressClaim] {
        self.claims.get(&uid).map_or(&[], Vec::as_slice)
    }

    pub fn pool(&self, reference: &Reference) -> Option<&'w NodePool> {
        bound(&self.world.objects.pools, reference)
    }

    pub fn host(&self, reference: &Reference) -> Option<&'w Host> {
        bound(&self.world.objects.hosts, reference)
    }

    /// A late write can bind a Machine to a second host. The one that the Machine names is its own.
    pub fn host_of(&self, machine: &Machine) -> Option<&'w Host> {
        let is_named = |host: &&Host| machine.spec.host.as_ref().is_none_or(|named| *named == host.name());
        self.hosts.get(&machine.id())?.iter().copied().find(is_named)
    }

    /// Whether a host is known to be off or cut off. One that is merely unknown is not.
    pub fn is_silent(&self, host: &Host) -> bool {
        let is_off =
            host.spec.powered_off && self.world.sandboxes.get(&host.id()).is_some_and(|it| it.running.is_none());
        is_off || self.world.contacts.get(&host.id()) == Some(&Contact::Silent)
    }

    /// Whether a host's share for a Machine is no longer needed, and is to be wiped.
    pub fn is_released(&self, host: &Host, binding: &Binding) -> bool {
        match self.machine(&binding.machine) {
            Some(machine) => {
                self.has_vacated(machine) || machine.spec.host.as_ref().is_some_and(|it| *it != host.name())
            }
            None => self.fate(&binding.machine) == Fate::Gone,
        }
    }

    pub fn report_of(&self, machine: &Machine) -> Option<&'w MachineReport> {
        match self.world.contacts.get(&self.host_of(machine)?.id())? {
            Contact::Reporting(report) => report.machines.get(&machine.id()),
            Contact::Silent => None,
        }
    }

    pub fn spoke_of(&self, cluster: Uid) -> Option<&'w SpokeReport> {
        self.control_plane_of(cluster).find_map(|machine| self.report_of(machine)?.spoke.as_ref())
    }

    /// Whether a Machine's cluster holds users' data and is to go on. One that cannot be read is taken to.
    pub fn is_in_service(&self, machine: &Machine) -> bool {
        let founded = |cluster: &Cluster| cluster.status.as_ref().is_some_and(|status| status.founded);
        !self.fate(&machine.spec.cluster).is_ending() && self.cluster(&machine.spec.cluster).is_none_or(founded)
    }

    /// Whether a Machine is being deleted and nothing on its host is needed any more.
    pub fn has_vacated(&self, machine: &Machine) -> bool {
        let drained = machine.status.as_ref().is_some_and(|status| status.drained);
        machine.is_deleting() && (drained || !self.is_in_service(machine))
    }
}
