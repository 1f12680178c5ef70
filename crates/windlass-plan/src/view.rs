//! The questions that rules ask of the world.

use std::net::Ipv4Addr;

use foldhash::{HashMap, HashSet};
use jiff::Timestamp;
use windlass_api::objects::{
    Addon, AddressClaim, Backup, Binding, Cluster, Host, HostSource, Machine, Member, Network,
    NodePolicy, NodePool, NodeProgress, Ports, Release, Role,
};
use windlass_api::protocol::{MachineReport, MemberReport, Report, SpokeReport};
use windlass_api::{Kind, Meta, Reference, Uid};

use crate::table::Group;
use crate::ties::Tie;
use crate::{Contact, Fetch, World, upgrade};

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
    /// The frozen Clusters, and their pools and Machines.
    frozen: HashSet<Uid>,
    paths: HashMap<Uid, Vec<&'w Release>>,
    /// The Machines, Hosts and claims that cannot be read, by the UIDs of all that they may be a part of.
    unreadable_parts: HashMap<Uid, &'w windlass_api::Subject>,
}

impl<'w> View<'w> {
    pub fn new(world: &'w World, now: Timestamp) -> Self {
        let (frozen, paths, unreadable_parts) = Default::default();
        let mut view = Self {
            world,
            now,
            frozen,
            paths,
            unreadable_parts,
        };
        for (subject, unreadable) in &world.unreadable {
            if matches!(
                subject.kind,
                Kind::Machine | Kind::Host | Kind::AddressClaim
            ) {
                let machines = unreadable
                    .references
                    .iter()
                    .filter_map(|uid| world.objects.machines.with_uid(*uid));
                let owners = machines
                    .map(|machine| &machine.spec.cluster.uid)
                    .chain(&unreadable.references);
                view.unreadable_parts
                    .extend(owners.map(|owner| (*owner, subject)));
            }
        }
        for cluster in world.objects.clusters.values() {
            let path =
                upgrade::path(&world.objects, cluster, &cluster.spec.release).unwrap_or_default();
            if !path.is_empty() && !cluster.is_deleting() {
                view.paths.insert(cluster.id(), path);
            }
            if cluster.is_frozen() {
                let (pools, machines) = (view.pools_of(cluster), view.machines_of(cluster.id()));
                view.frozen.extend(
                    pools
                        .into_iter()
                        .map(Meta::id)
                        .chain(machines.iter().map(Meta::id))
                        .chain([cluster.id()]),
                );
            }
        }
        view
    }

    pub fn fate(&self, reference: &Reference) -> Fate {
        match self.world.objects.metadata_of(reference) {
            Some(metadata) if metadata.deletion_timestamp.is_some() => Fate::Deleting,
            Some(_) => Fate::Live,
            None if self.world.cannot_read(reference.uid) => Fate::Unreadable,
            None => Fate::Gone,
        }
    }

    /// A Machine, Host or claim of this cluster that cannot be read. No count of the cluster's parts can be trusted.
    pub fn unreadable_part_of(&self, cluster: Uid) -> Option<&'w windlass_api::Subject> {
        self.unreadable_parts.get(&cluster).copied()
    }

    pub fn cluster(&self, reference: &Reference) -> Option<&'w Cluster> {
        self.world.objects.clusters.with_uid(reference.uid)
    }

    pub fn network(&self, reference: &Reference) -> Option<&'w Network> {
        self.world.objects.networks.with_uid(reference.uid)
    }

    pub fn release(&self, reference: &Reference) -> Option<&'w Release> {
        self.world.objects.releases.with_uid(reference.uid)
    }

    pub fn machine(&self, reference: &Reference) -> Option<&'w Machine> {
        self.world.objects.machines.with_uid(reference.uid)
    }

    /// The Machines of a pool, or all those of a cluster.
    pub fn machines_of(&self, owner: Uid) -> Group<'w, Machine> {
        self.world.objects.machines.tied(&Tie::To(owner))
    }

    pub fn control_plane_of(&self, cluster: Uid) -> impl Iterator<Item = &'w Machine> {
        self.machines_of(cluster)
            .iter()
            .filter(|machine| machine.spec.role == Role::ControlPlane)
    }

    /// The pools that are bound to a cluster, or are about to be.
    pub fn pools_of(&self, cluster: &Cluster) -> Vec<&'w NodePool> {
        let belongs = |pool: &&NodePool| match pool
            .status
            .as_ref()
            .and_then(|status| status.cluster.as_ref())
        {
            Some(bound) => bound.uid == cluster.id(),
            None => !cluster.is_deleting(),
        };
        self.world
            .objects
            .pools
            .tied(&Tie::Names(cluster.key()))
            .iter()
            .filter(belongs)
            .collect()
    }

    /// The policies that are in force for a pool, or are about to be. Those of an earlier pool of its name are not.
    pub fn policies_of(&self, pool: &NodePool) -> Vec<&'w NodePolicy> {
        let applies = |it: &&NodePolicy| {
            !it.is_deleting() && it.bound_pool().is_none_or(|bound| bound.uid == pool.id())
        };
        self.world
            .objects
            .policies
            .tied(&Tie::Names(pool.key()))
            .iter()
            .filter(applies)
            .collect()
    }

    /// The add-ons that are bound to a cluster, or are about to be.
    pub fn addons_of(&self, cluster: &Cluster) -> Vec<&'w Addon> {
        let belongs = |it: &&Addon| {
            it.bound_cluster()
                .map_or(!cluster.is_deleting(), |bound| bound.uid == cluster.id())
        };
        self.world
            .objects
            .addons
            .tied(&Tie::Names(cluster.key()))
            .iter()
            .filter(belongs)
            .collect()
    }

    /// The backups that are of a cluster, or are about to be.
    pub fn backups_of(&self, cluster: &Cluster) -> impl Iterator<Item = &'w Backup> {
        let named = self
            .world
            .objects
            .backups
            .tied(&Tie::Names(cluster.key()))
            .iter();
        named.filter(|backup| {
            backup
                .bound_cluster()
                .is_none_or(|bound| bound.uid == cluster.id())
        })
    }

    /// Whether it is a frozen Cluster, or a pool or Machine of one.
    pub fn is_frozen(&self, object: &Reference) -> bool {
        self.frozen.contains(&object.uid)
    }

    /// Whether it is the sandbox or the VM of a frozen cluster's Machine.
    pub fn is_frozen_host(&self, host: &Host) -> bool {
        host.spec.provider.is_for_one_machine()
            && host
                .spec
                .bindings
                .iter()
                .any(|it| self.is_frozen(&it.machine))
    }

    pub fn claim_on(&self, address: Ipv4Addr) -> Option<&'w AddressClaim> {
        self.world
            .objects
            .claims
            .tied(&Tie::At(address))
            .iter()
            .next()
    }

    /// Whether something that the hub does not know uses an address.
    pub fn is_reserved(&self, address: Ipv4Addr) -> bool {
        self.claim_on(address)
            .is_some_and(|claim| claim.spec.reserved)
    }

    /// The Releases that a cluster has yet to go to, if it can.
    pub fn path_of(&self, cluster: &Cluster) -> &[&'w Release] {
        self.paths.get(&cluster.id()).map_or(&[], Vec::as_slice)
    }

    /// Whether the hub has all of a Release, and will keep it.
    pub fn is_at_hand(&self, release: &Release) -> bool {
        release.is_held() && self.world.fetches.get(&release.id()) == Some(&Fetch::Done)
    }

    /// Whether a Machine's host has said that it has a Release.
    pub fn is_staged(&self, machine: &Machine, release: Uid) -> bool {
        self.report_of(machine)
            .is_some_and(|report| report.staged.get(&release) == Some(&Ok(())))
    }

    /// A worker's part in its pool's rollout.
    pub fn progress_of(&self, worker: &Machine) -> Option<&'w NodeProgress> {
        self.pool(worker.spec.pool.as_ref()?)?
            .rollout()?
            .nodes
            .get(&worker.id())
    }

    /// The claims of an owner, or those on a Network.
    pub fn claims_of(&self, uid: Uid) -> Group<'w, AddressClaim> {
        self.world.objects.claims.tied(&Tie::To(uid))
    }

    /// The claims made for an owner itself, or for one Service of a cluster.
    pub fn claims_for(&self, owner: Uid, service: Option<Uid>) -> Group<'w, AddressClaim> {
        self.world
            .objects
            .claims
            .tied(&Tie::Answers(owner, service))
    }

    /// A Machine's place in the etcd of a cluster that is to go on. While it has one, its host is not wiped.
    pub fn member(&self, machine: Uid) -> Option<&'w Member> {
        let clusters = self.world.objects.clusters.tied(&Tie::To(machine)).iter();
        let mut members = clusters
            .filter(|it| it.is_founded() && !it.is_deleting())
            .flat_map(Cluster::members);
        members.find(|member| member.machine.uid == machine)
    }

    pub fn workers_of(&self, cluster: Uid) -> impl Iterator<Item = &'w Machine> {
        self.machines_of(cluster)
            .iter()
            .filter(|machine| machine.spec.role == Role::Worker)
    }

    pub fn pool(&self, reference: &Reference) -> Option<&'w NodePool> {
        self.world.objects.pools.with_uid(reference.uid)
    }

    pub fn host(&self, reference: &Reference) -> Option<&'w Host> {
        self.world.objects.hosts.with_uid(reference.uid)
    }

    /// A late write can bind a Machine to a second host. The one that the Machine names is its own.
    pub fn host_of(&self, machine: &Machine) -> Option<&'w Host> {
        let is_named = |host: &&Host| {
            machine
                .spec
                .host
                .as_ref()
                .is_none_or(|named| host.is_named(named))
        };
        self.world
            .objects
            .hosts
            .tied(&Tie::To(machine.id()))
            .iter()
            .find(is_named)
    }

    /// Where a Machine's owner now says that hosts are to come from.
    pub fn wanted_hosts(&self, machine: &Machine) -> Option<&'w HostSource> {
        match &machine.spec.pool {
            Some(pool) => self.pool(pool).map(|pool| &pool.spec.hosts),
            None => self
                .cluster(&machine.spec.cluster)
                .map(|cluster| &cluster.spec.control_plane.hosts),
        }
    }

    /// Where a replica is.
    pub fn ports_of(&self, replica: &Machine) -> Option<(Ipv4Addr, Ports)> {
        let host = self
            .host_of(replica)
            .filter(|_| replica.spec.host.is_some())?;
        let binding = host
            .spec
            .bindings
            .iter()
            .find(|binding| binding.machine.uid == replica.id())?;
        Some((host.spec.address?, binding.ports?))
    }

    /// Whether a host is known to be off or cut off. One that is merely unknown, or is still being made, is not.
    pub fn is_silent(&self, host: &Host) -> bool {
        let is_off = host.spec.powered_off
            && self
                .world
                .sandboxes
                .get(&host.id())
                .is_some_and(|it| it.running.is_none());
        is_off
            || (self.world.contacts.get(&host.id()) == Some(&Contact::Silent)
                && !host.has_yet_to_join())
    }

    /// Whether a host's share for a Machine is no longer needed, and is to be wiped.
    pub fn is_released(&self, host: &Host, binding: &Binding) -> bool {
        match self.machine(&binding.machine) {
            _ if self.is_frozen(&binding.machine) => false,
            Some(machine) => {
                self.has_vacated(machine)
                    || machine
                        .spec
                        .host
                        .as_ref()
                        .is_some_and(|it| !host.is_named(it))
            }
            None => {
                self.fate(&binding.machine) == Fate::Gone
                    && self.member(binding.machine.uid).is_none()
            }
        }
    }

    /// Whether nothing can be heard of a Machine, nor be said to it.
    pub fn is_out_of_reach(&self, machine: &Reference) -> bool {
        self.machine(machine)
            .and_then(|machine| self.host_of(machine))
            .is_none_or(|host| self.is_silent(host))
    }

    pub fn host_report(&self, host: &Host) -> Option<&'w Report> {
        match self.world.contacts.get(&host.id())? {
            Contact::Reporting(report) => Some(report),
            Contact::Silent => None,
        }
    }

    /// Whether a host's agent is known to be from an older Windlass. It gets only the order to upgrade.
    pub fn is_too_old(&self, host: &Host) -> bool {
        let reported = self.host_report(host).map(|report| &report.inventory);
        reported
            .or(host.inventory())
            .is_some_and(|it| it.protocol < windlass_api::protocol::LEVEL)
    }

    /// What an agent that is too old says is not an answer to the present orders, so it counts as unknown.
    pub fn report_of(&self, machine: &Machine) -> Option<&'w MachineReport> {
        let report = self.host_report(self.host_of(machine)?)?;
        if report.inventory.protocol < windlass_api::protocol::LEVEL {
            return None;
        }
        report.machines.get(&machine.id()).map(Box::as_ref)
    }

    /// The replica that is to run a cluster's spoke, and its term. The founder does until the hub names another.
    pub fn seat_of(&self, cluster: Uid) -> Option<(&'w Machine, u32)> {
        let first = self
            .control_plane_of(cluster)
            .min_by_key(|replica| replica.spec.ordinal)?;
        match self
            .cluster(&first.spec.cluster)
            .and_then(|cluster| cluster.status.as_ref()?.spoke)
        {
            Some(seat) => Some((
                self.control_plane_of(cluster)
                    .find(|it| it.id() == seat.machine)?,
                seat.term,
            )),
            None => Some((first, 0)),
        }
    }

    pub fn spoke_of(&self, cluster: Uid) -> Option<&'w SpokeReport> {
        let (replica, term) = self.seat_of(cluster)?;
        self.report_of(replica)?
            .spoke
            .as_ref()
            .filter(|spoke| spoke.term == term)
    }

    /// What etcd says of the replica with this UID.
    pub fn member_report(&self, cluster: Uid, machine: Uid) -> Option<&'w MemberReport> {
        self.spoke_of(cluster)?.members.get(&machine)
    }

    /// Whether a Machine's cluster holds users' data and is to go on. One that cannot be read is taken to.
    pub fn is_in_service(&self, machine: &Machine) -> bool {
        !self.fate(&machine.spec.cluster).is_ending()
            && self
                .cluster(&machine.spec.cluster)
                .is_none_or(Cluster::is_founded)
    }

    /// Whether a Machine is being deleted and nothing on its host is needed any more. It never stops being so.
    pub fn has_vacated(&self, machine: &Machine) -> bool {
        let drained = machine.status.as_ref().is_some_and(|status| status.drained);
        machine.is_deleting() && (drained || self.fate(&machine.spec.cluster).is_ending())
    }
}
