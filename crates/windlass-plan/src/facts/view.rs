//! The simplest questions about the world: what belongs to what, and who has been heard from.

use std::cell::{OnceCell, RefCell};
use std::collections::BTreeMap;
use std::net::{IpAddr, Ipv4Addr};

use foldhash::{HashMap, HashSet};
use jiff::Timestamp;
use windlass_api::objects::{
    ADDON_SOURCE, Addon, AddressClaim, Announcer, Backup, Binding, Cluster, ClusterTemplate, Host,
    HostSource, MADE_FOR, Machine, Member, Network, NodePolicy, NodePool, NodeProgress, Part,
    Ports, Release, Role, Rollout, SourceKind, Stage, Turn, VmSource,
};
use windlass_api::protocol::{
    LEVEL, MachineReport, MemberReport, NodeState, Report, ServiceReport, SpokeReport,
};
use windlass_api::provisioning::{HostState, Order};
use windlass_api::{
    ClusterId, Code, Key, Kind, MachineId, Meta, NetworkId, Reference, ReleaseId, ServiceId,
    Subject, Uid,
};

use crate::admit;
use crate::wait::{Step, Wait};
use crate::world::{Contact, Fetch, Group, Index, Objects, Table, World};

/// What has become of the object that a reference names.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Fate {
    Live,
    Deleting,
    Gone,
    Unreadable,
}

/// The world at one moment, with what is worked out once for a whole plan.
pub struct View<'w> {
    pub(crate) world: &'w World,
    pub(crate) objects: &'w Objects,
    pub(crate) now: Timestamp,
    /// The frozen Clusters, and their pools and Machines.
    frozen: HashSet<Uid>,
    /// The Clusters that are taking spares, those spares, and the pools and Machines of both.
    changing_hands: HashSet<Uid>,
    paths: HashMap<ClusterId, Vec<&'w Release>>,
    /// The parts of clusters that cannot be read, by the UIDs of all that they may be a part of.
    unreadable_parts: HashMap<Uid, &'w Subject>,
    api_ports: OnceCell<HashSet<u16>>,
    pins: RefCell<HashMap<ClusterId, Pins>>,
}

/// The Services of one cluster that pin each address.
type Pins = HashMap<IpAddr, Vec<ServiceId>>;

/// Lookups by reference.
impl<'w> View<'w> {
    /// The world as of `now`.
    pub fn new(world: &'w World, now: Timestamp) -> Self {
        let objects = &world.objects;
        let mut view = Self {
            world,
            objects,
            now,
            frozen: HashSet::default(),
            changing_hands: HashSet::default(),
            paths: HashMap::default(),
            unreadable_parts: HashMap::default(),
            api_ports: OnceCell::new(),
            pins: RefCell::default(),
        };
        for (subject, unreadable) in &world.unreadable {
            if [Kind::Machine, Kind::Host, Kind::AddressClaim, Kind::Image].contains(&subject.kind)
            {
                for &uid in &unreadable.references {
                    view.unreadable_parts.insert(uid, subject);
                    if let Some(machine) = objects.machines.with_uid(uid.into()) {
                        let cluster = machine.spec.cluster.uid;
                        view.unreadable_parts.insert(cluster.into(), subject);
                    }
                }
            }
        }
        for cluster in objects.clusters.values() {
            let path =
                admit::upgrade_path(objects, cluster, &cluster.spec.release).unwrap_or_default();
            if !path.is_empty() && !cluster.is_deleting() {
                view.paths.insert(cluster.id(), path);
            }
            if cluster.is_frozen() {
                view.frozen.extend(view.with_parts(&cluster.reference()));
            }
            let is_asked_for = cluster.status.iter().any(|it| it.taken_by.is_some());
            if cluster.is_taking_a_spare() || (is_asked_for && !cluster.is_deleting()) {
                for both in [&cluster.reference()].into_iter().chain(cluster.spare()) {
                    view.changing_hands.extend(view.with_parts(both));
                }
            }
        }
        view
    }

    /// The UIDs of a cluster, its pools and its Machines.
    fn with_parts(&self, cluster: &Reference<ClusterId>) -> Vec<Uid> {
        let named = self
            .objects
            .pools
            .find(&Index::Names(cluster.subject().key));
        let pools = named.iter().filter(|pool| {
            let bound = pool.bound_cluster();
            bound.is_none_or(|bound| bound.uid == cluster.uid)
        });
        let machines = self.machines_of(cluster.uid).iter().map(Meta::uid);
        let parts = pools.map(Meta::uid).chain(machines);
        parts.chain([cluster.uid.into()]).collect()
    }

    /// The store keeps a condition's time in whole seconds.
    pub(crate) fn this_second(&self) -> Timestamp {
        Timestamp::from_second(self.now.as_second()).unwrap_or(self.now)
    }

    pub(crate) fn fate(&self, reference: &Reference<impl Copy + Into<Uid>>) -> Fate {
        match self.objects.metadata_of(reference) {
            Some(metadata) if metadata.deletion_timestamp.is_some() => Fate::Deleting,
            Some(_) => Fate::Live,
            None if self.world.cannot_read(reference.uid) => Fate::Unreadable,
            None => Fate::Gone,
        }
    }

    /// Whether it is being deleted or is gone, so that what it owns should go too.
    pub(crate) fn is_ending(&self, reference: &Reference<impl Copy + Into<Uid>>) -> bool {
        matches!(self.fate(reference), Fate::Deleting | Fate::Gone)
    }

    /// Waits while a part of this cluster cannot be read, since no count of its parts can be trusted.
    pub(crate) fn readable(&self, cluster: impl Into<Uid>) -> Step {
        match self.unreadable_parts.get(&cluster.into()) {
            Some(part) => Err(Wait::unreadable(part)),
            None => Ok(()),
        }
    }

    pub(crate) fn cluster(&self, reference: &Reference<ClusterId>) -> Option<&'w Cluster> {
        self.objects.clusters.with_uid(reference.uid)
    }

    /// The cluster that a reference is bound to, while that can be read and is not going.
    pub(crate) fn live_cluster(&self, reference: &Reference<ClusterId>) -> Step<&'w Cluster> {
        match (self.cluster(reference), self.fate(reference)) {
            (Some(cluster), Fate::Live) => Ok(cluster),
            (_, Fate::Unreadable) => Err(Wait::unreadable(&reference.subject())),
            _ => {
                let cause = format!("{} has been deleted", reference.subject());
                Err(Wait::new(Code::ClusterMissing).cause(cause))
            }
        }
    }

    /// The cluster that a part names, for it to bind to.
    pub(crate) fn cluster_named_by(&self, part: &impl Part) -> Step<&'w Cluster> {
        self.cluster_at(part.cluster_subject())
    }

    /// The cluster in that place, for something to bind to.
    pub(crate) fn cluster_at(&self, subject: Subject) -> Step<&'w Cluster> {
        match self.objects.clusters.get(&subject.key) {
            Some(cluster) if cluster.is_deleting() => Err(Wait::on(cluster)),
            Some(cluster) => Ok(cluster),
            None if self.world.unreadable.contains_key(&subject) => Err(Wait::unreadable(&subject)),
            None => Err(Wait::new(Code::ClusterMissing).cause(format!("{subject} does not exist"))),
        }
    }

    /// Whether the cluster that a part is bound to is going.
    pub(crate) fn is_cluster_ending(&self, part: &impl Part) -> bool {
        let bound = part.bound_cluster();
        bound.is_some_and(|cluster| self.is_ending(cluster))
    }

    /// Whether a template has made this pool or policy for a cluster that is going or gone.
    pub(crate) fn was_made_in_vain(&self, part: &impl Meta) -> bool {
        let maker = part.annotation(MADE_FOR);
        let maker = maker.and_then(|uid| uid.parse::<ClusterId>().ok());
        maker.is_some_and(|id| match self.objects.clusters.with_uid(id) {
            Some(cluster) => cluster.is_deleting(),
            None => !self.world.cannot_read(id),
        })
    }

    /// The resource version of a ConfigMap or Secret that add-ons and policies may read.
    pub(crate) fn source_version(&self, place: (SourceKind, Key)) -> Step<String> {
        let Some(version) = self.world.sources.get(&place) else {
            let (kind, Key { name, .. }) = place;
            let cause = format!("there is no {kind:?} {name} with the label {ADDON_SOURCE}");
            return Err(Wait::new(Code::AddonSourceMissing).cause(cause));
        };
        Ok(version.clone())
    }

    pub(crate) fn network(&self, reference: &Reference<NetworkId>) -> Option<&'w Network> {
        self.objects.networks.with_uid(reference.uid)
    }

    /// How a claimed address is announced. Where its Network has been forced out of the store, that is by ARP.
    pub(crate) fn announcer_of(&self, claim: &AddressClaim) -> Option<Announcer<'w>> {
        match self.network(&claim.spec.network) {
            Some(network) => Some(network.announcer()),
            None if self.world.cannot_read(claim.spec.network.uid) => None,
            None => Some(Announcer::Segment),
        }
    }

    pub(crate) fn release(&self, reference: &Reference<ReleaseId>) -> Option<&'w Release> {
        self.objects.releases.with_uid(reference.uid)
    }

    /// That very Machine.
    pub fn machine(&self, reference: &Reference<MachineId>) -> Option<&'w Machine> {
        self.objects.machines.with_uid(reference.uid)
    }

    pub(crate) fn pool_of(&self, worker: &Machine) -> Option<&'w NodePool> {
        self.objects.pools.with_uid(worker.spec.pool.as_ref()?.uid)
    }

    pub(crate) fn host_of(&self, machine: &Machine) -> Option<&'w Host> {
        self.world.host_of(machine)
    }

    /// Whether it is a frozen Cluster, or a pool or Machine of one.
    pub(crate) fn is_frozen(&self, object: impl Into<Uid>) -> bool {
        self.frozen.contains(&object.into())
    }

    /// Whether it is a Cluster, a pool or a Machine that only the taking of a spare is to touch.
    pub(crate) fn changes_hands(&self, object: impl Into<Uid>) -> bool {
        self.changing_hands.contains(&object.into())
    }

    /// Whether it was made for a Machine of a frozen cluster.
    pub(crate) fn is_frozen_host(&self, host: &Host) -> bool {
        host.owner().is_some_and(|owner| self.is_frozen(owner.uid))
    }
}

/// What belongs to a cluster, a pool or a host.
impl<'w> View<'w> {
    /// The Machines of a pool, or all those of a cluster.
    pub(crate) fn machines_of(&self, owner: impl Into<Uid>) -> Group<'w, Machine> {
        self.objects.machines.find(&Index::to(owner))
    }

    /// Those of them that are not being deleted.
    pub(crate) fn kept_machines_of(&self, owner: impl Into<Uid>) -> Vec<&'w Machine> {
        let all = self.machines_of(owner).iter();
        all.filter(|machine| !machine.is_deleting()).collect()
    }

    /// The replicas of a cluster.
    pub fn control_plane_of(
        &self,
        cluster: ClusterId,
    ) -> impl Iterator<Item = &'w Machine> + use<'w> {
        let all = self.machines_of(cluster).iter();
        all.filter(|machine| machine.spec.role == Role::ControlPlane)
    }

    pub(crate) fn workers_of(
        &self,
        cluster: ClusterId,
    ) -> impl Iterator<Item = &'w Machine> + use<'w> {
        let all = self.machines_of(cluster).iter();
        all.filter(|machine| machine.spec.role == Role::Worker)
    }

    /// The Machines that have a share of a host.
    pub(crate) fn guests_of(&self, host: &Host) -> impl Iterator<Item = &'w Machine> {
        let bindings = host.spec.bindings.iter();
        bindings.filter_map(|binding| self.machine(&binding.machine))
    }

    /// Those of a table that are bound to a cluster, or are about to be.
    pub(crate) fn parts_of<T: Part>(&self, table: &'w Table<T>, cluster: &Cluster) -> Vec<&'w T> {
        let belongs = |part: &&T| match part.bound_cluster() {
            Some(bound) => bound.uid == cluster.id(),
            None => !cluster.is_deleting(),
        };
        let named = table.find(&Index::Names(cluster.key()));
        named.iter().filter(belongs).collect()
    }

    /// The pools that are bound to a cluster, or are about to be.
    pub fn pools_of(&self, cluster: &Cluster) -> Vec<&'w NodePool> {
        self.parts_of(&self.objects.pools, cluster)
    }

    /// The add-ons that are bound to a cluster, are about to be, or have reached it by their selectors.
    pub(crate) fn addons_of(&self, cluster: &Cluster) -> Vec<&'w Addon> {
        let belongs = |addon: &&Addon| match addon.bound_cluster() {
            Some(bound) => bound.uid == cluster.id(),
            None => !cluster.is_deleting(),
        };
        let named = self
            .objects
            .addons
            .find(&Index::Names(cluster.key()))
            .iter();
        let of_fleet = self.objects.addons.find(&Index::to(cluster.id())).iter();
        named.chain(of_fleet).filter(belongs).collect()
    }

    pub(crate) fn backups_of(&self, cluster: &Cluster) -> Vec<&'w Backup> {
        self.parts_of(&self.objects.backups, cluster)
    }

    /// The policies that are in force for a pool, or are about to be. Those of an earlier pool of its name are not.
    pub(crate) fn policies_of(&self, pool: &NodePool) -> Vec<&'w NodePolicy> {
        let applies = |policy: &&NodePolicy| {
            let bound = policy.bound_pool();
            !policy.is_deleting() && bound.is_none_or(|bound| bound.uid == pool.id())
        };
        self.all_policies_of(pool).iter().filter(applies).collect()
    }

    /// Every policy that names a pool.
    pub(crate) fn all_policies_of(&self, pool: &NodePool) -> Group<'w, NodePolicy> {
        self.objects.policies.find(&Index::Names(pool.key()))
    }

    /// The clusters that name a template or have its label, its spares too.
    pub(crate) fn clusters_of(&self, template: &ClusterTemplate) -> Group<'w, Cluster> {
        self.objects
            .clusters
            .find(&Index::OfTemplate(template.key()))
    }

    /// The claims of an owner, or those on a Network.
    pub(crate) fn claims_of(&self, uid: impl Into<Uid>) -> Group<'w, AddressClaim> {
        self.objects.claims.find(&Index::to(uid))
    }

    /// The claims made for an owner itself, or for one Service of a cluster.
    pub(crate) fn claims_for(
        &self,
        owner: impl Into<Uid>,
        service: Option<ServiceId>,
    ) -> Group<'w, AddressClaim> {
        let index = Index::ClaimFor(owner.into(), service);
        self.objects.claims.find(&index)
    }

    pub(crate) fn claim_on(&self, address: impl Into<IpAddr>) -> Option<&'w AddressClaim> {
        self.objects.claims.find(&Index::at(address)).iter().next()
    }

    /// The Services of a cluster that ask for addresses, once its spoke has listed them.
    pub(crate) fn services_of(
        &self,
        cluster: ClusterId,
    ) -> Option<&'w BTreeMap<ServiceId, ServiceReport>> {
        self.spoke_of(cluster)?.services.as_ref()
    }

    /// Those of them that ask for this very address.
    pub(crate) fn services_pinning(
        &self,
        cluster: ClusterId,
        address: IpAddr,
    ) -> Vec<&'w ServiceReport> {
        let mut known = self.pins.borrow_mut();
        let pins = known.entry(cluster).or_insert_with(|| {
            let mut pins = Pins::default();
            for service in self
                .services_of(cluster)
                .into_iter()
                .flat_map(BTreeMap::values)
            {
                for pinned in service.asks.iter().flatten().flat_map(|asks| asks.iter()) {
                    pins.entry(pinned).or_default().push(service.service.uid);
                }
            }
            pins
        });
        let pinning = pins.get(&address).into_iter().flatten();
        pinning
            .filter_map(|id| self.services_of(cluster)?.get(id))
            .collect()
    }

    /// Whether something that the hub does not know uses an address.
    pub(crate) fn is_reserved(&self, address: Ipv4Addr) -> bool {
        let claim = self.claim_on(address);
        claim.is_some_and(|claim| claim.spec.reserved)
    }

    /// Whether any cluster, or a host that is not wiped yet, has this port for an API server.
    pub(crate) fn is_api_port_used(&self, port: u16) -> bool {
        let used = self.api_ports.get_or_init(|| {
            let clusters = self.objects.clusters.values();
            let stored = clusters.filter_map(|cluster| cluster.status.as_ref()?.api_port);
            let hosts = self.objects.hosts.values();
            let bindings = hosts.flat_map(|host| &host.spec.bindings);
            let bound = bindings.filter_map(|binding| Some(binding.ports?.api));
            stored.chain(bound).collect()
        });
        used.contains(&port)
    }

    /// The Releases that a cluster has yet to go to, if it can.
    pub(crate) fn path_of(&self, cluster: &Cluster) -> &[&'w Release] {
        self.paths.get(&cluster.id()).map_or(&[], Vec::as_slice)
    }

    /// Whether the hub has all of a Release, and will keep it.
    pub(crate) fn is_at_hand(&self, release: &Release) -> bool {
        release.is_held() && self.world.fetches.get(&release.id()) == Some(&Fetch::Done)
    }
}

/// How one Machine or host stands.
impl<'w> View<'w> {
    pub(crate) fn rollout_of(&self, worker: &Machine) -> Option<&'w Rollout> {
        self.pool_of(worker)?.rollout()
    }

    /// A worker's part in its pool's rollout.
    pub fn progress_of(&self, worker: &Machine) -> Option<&'w NodeProgress> {
        self.rollout_of(worker)?.nodes.get(&worker.id())
    }

    pub(crate) fn turn_of(&self, worker: &Machine) -> Option<&'w Turn> {
        self.progress_of(worker)?.turn.as_ref()
    }

    /// A Machine's place in the etcd of a cluster that is to go on. While it has one, its host is not wiped.
    pub(crate) fn member(&self, machine: MachineId) -> Option<&'w Member> {
        let clusters = self.objects.clusters.find(&Index::to(machine)).iter();
        let running = clusters.filter(|cluster| cluster.is_initialized() && !cluster.is_deleting());
        let mut members = running.flat_map(Cluster::members);
        members.find(|member| member.machine.uid == machine)
    }

    pub(crate) fn is_voter(&self, replica: &Machine) -> bool {
        let member = self.member(replica.id());
        member.is_some_and(|member| member.stage == Stage::Voting)
    }

    pub(crate) fn is_resting(&self, replica: &Machine) -> bool {
        let member = self.member(replica.id());
        member.is_some_and(|member| member.resting)
    }

    /// Where a Machine's owner now says that hosts are to come from.
    pub(crate) fn wanted_hosts(&self, machine: &Machine) -> Option<&'w HostSource> {
        Some(match machine.spec.role {
            Role::Worker => &self.pool_of(machine)?.spec.hosts,
            Role::ControlPlane => {
                &self
                    .cluster(&machine.spec.cluster)?
                    .spec
                    .control_plane
                    .hosts
            }
        })
    }

    /// What its VM is made from, and what its owner now says of that VM's zone. Other zones are nothing to it.
    pub(crate) fn vm_settings(&self, machine: &Machine) -> Option<(VmSource, VmSource)> {
        let (own, wanted) = (machine.spec.hosts.vm()?, self.wanted_hosts(machine)?.vm()?);
        Some(
            match self.host_of(machine).and_then(|host| host.spec.vm.as_ref()) {
                Some(vm) => (own.for_zone_of(&vm.source), wanted.for_zone_of(&vm.source)),
                None => (own, wanted),
            },
        )
    }

    /// Whether its VM was made from settings that have changed since.
    pub(crate) fn is_outdated(&self, machine: &Machine) -> bool {
        let settings = self.vm_settings(machine);
        !machine.is_deleting() && settings.is_some_and(|(old, new)| !old.makes_the_same_as(&new))
    }

    /// Where a replica is.
    pub(crate) fn ports_of(&self, replica: &Machine) -> Option<(Ipv4Addr, Ports)> {
        replica.spec.host.as_ref()?;
        let host = self.host_of(replica)?;
        let mut bindings = host.spec.bindings.iter();
        let binding = bindings.find(|binding| binding.machine.uid == replica.id())?;
        Some((host.spec.address?, binding.ports?))
    }

    /// Whether a host is known to be off or cut off. One that is merely unknown, or is still being made, is not.
    pub fn is_silent(&self, host: &Host) -> bool {
        let sandbox = self.world.sandboxes.get(&host.id());
        let has_stopped = sandbox.is_some_and(|sandbox| sandbox.running.is_none());
        let is_silent = self.world.contacts.get(&host.id()) == Some(&Contact::Silent);
        (host.spec.powered_off && has_stopped) || (is_silent && !host.has_yet_to_join())
    }

    /// Whether nothing can be heard of a Machine, nor be said to it.
    pub(crate) fn is_out_of_reach(&self, machine: &Reference<MachineId>) -> bool {
        let host = self.machine(machine).and_then(|found| self.host_of(found));
        host.is_none_or(|host| self.is_silent(host))
    }

    /// Whether its provider has confirmed that a VM that was made no longer exists.
    pub fn is_vm_gone(&self, host: &Host) -> bool {
        let Some(seen) = self.world.vms.get(&host.id()) else {
            return false;
        };
        let was_looked_for = matches!(seen.order, Order::Run | Order::Look);
        was_looked_for && seen.outcome == Ok(HostState::Gone) && self.host_report(host).is_none()
    }

    /// What its provider has found amiss with a VM that runs.
    pub(crate) fn tending_trouble(&self, host: &Host) -> Option<Wait> {
        let seen = self.world.vms.get(&host.id())?;
        let error = seen.outcome.as_ref().err()?;
        (seen.order == Order::Tend).then(|| Wait::failed(error))
    }

    /// Whether a host's share for a Machine is no longer needed, and is to be wiped.
    pub(crate) fn is_released(&self, host: &Host, binding: &Binding) -> bool {
        let guest = &binding.machine;
        if self.is_frozen(guest.uid) || self.changes_hands(guest.uid) {
            return false;
        }
        let Some(machine) = self.machine(guest) else {
            return self.fate(guest) == Fate::Gone && self.member(guest.uid).is_none();
        };
        let named = machine.spec.host.as_ref();
        self.has_vacated(machine) || named.is_some_and(|name| !host.is_named(name))
    }

    /// What a host's agent says, while it keeps calling.
    pub fn host_report(&self, host: &Host) -> Option<&'w Report> {
        self.world.host_report(host)
    }

    /// Whether a host's agent is known to be from an older Windlass. It gets only the order to upgrade.
    pub(crate) fn is_too_old(&self, host: &Host) -> bool {
        let reported = self.host_report(host).map(|report| &report.inventory);
        let inventory = reported.or(host.inventory());
        inventory.is_some_and(|inventory| inventory.protocol < LEVEL)
    }

    /// What is reported of a Machine.
    pub fn report_of(&self, machine: &Machine) -> Option<&'w MachineReport> {
        self.world.report_of(machine)
    }

    /// Whether there is a report of a Machine, and `test` holds for it.
    pub(crate) fn reports(
        &self,
        machine: &Machine,
        test: impl FnOnce(&MachineReport) -> bool,
    ) -> bool {
        self.report_of(machine).is_some_and(test)
    }

    /// Whether a Machine's host has said that it has a Release.
    pub(crate) fn is_staged(&self, machine: &Machine, release: ReleaseId) -> bool {
        let staged = self.report_of(machine).map(|report| &report.staged);
        staged.is_some_and(|staged| staged.get(&release) == Some(&Ok(())))
    }

    /// The replica that is to run a cluster's spoke, and its term. The first does until the hub names another.
    pub(crate) fn spoke_holder(&self, cluster: ClusterId) -> Option<(&'w Machine, u32)> {
        let mut replicas = self.control_plane_of(cluster);
        let cluster = self.objects.clusters.with_uid(cluster);
        match cluster.and_then(|cluster| cluster.status.as_ref()?.spoke) {
            Some(holder) => Some((
                replicas.find(|replica| replica.id() == holder.machine)?,
                holder.term,
            )),
            None => Some((replicas.min_by_key(|replica| replica.spec.ordinal)?, 0)),
        }
    }

    /// What a cluster's spoke sees, while it can see.
    pub fn spoke_of(&self, cluster: ClusterId) -> Option<&'w SpokeReport> {
        let (replica, term) = self.spoke_holder(cluster)?;
        let spoke = self.report_of(replica)?.spoke.as_ref();
        spoke.filter(|spoke| spoke.term == term)
    }

    /// What the spoke says of a worker's Node.
    pub(crate) fn node_of(&self, worker: &Machine) -> Option<&'w NodeState> {
        let spoke = self.spoke_of(worker.spec.cluster.uid)?;
        spoke.nodes.get(&worker.id())
    }

    /// The volumes whose data is on a worker, if the spoke has looked.
    pub(crate) fn local_volumes(&self, worker: &Machine) -> Option<&'w Vec<String>> {
        let spoke = self.spoke_of(worker.spec.cluster.uid)?;
        spoke.local_volumes.get(&worker.id())
    }

    /// What etcd says of a replica.
    pub(crate) fn member_report(
        &self,
        cluster: ClusterId,
        replica: MachineId,
    ) -> Option<&'w MemberReport> {
        let whole = self.objects.clusters.with_uid(cluster)?;
        if whole.unfinished_adoption().is_none() {
            return self.spoke_of(cluster)?.members.get(&replica);
        }
        let report = self.report_of(self.go_between(whole)?)?;
        report.membership.as_ref()?.as_ref().ok()?.get(&replica)
    }

    /// The replica that changes etcd's membership during an adoption: the first that can be told to.
    pub(crate) fn go_between(&self, cluster: &Cluster) -> Option<&'w Machine> {
        let mut members = cluster.members().iter();
        self.machine(
            &members
                .find(|member| !self.is_out_of_reach(&member.machine))?
                .machine,
        )
    }

    /// Whether a Machine's cluster holds users' data and is to go on. One that cannot be read is taken to.
    pub(crate) fn is_in_service(&self, machine: &Machine) -> bool {
        let cluster = &machine.spec.cluster;
        !self.is_ending(cluster) && self.cluster(cluster).is_none_or(Cluster::is_initialized)
    }

    /// Whether a Machine is being deleted and nothing on its host is needed any more. It never stops being so.
    pub(crate) fn has_vacated(&self, machine: &Machine) -> bool {
        let is_drained = machine.status.as_ref().is_some_and(|status| status.drained);
        machine.is_deleting() && (is_drained || self.is_ending(&machine.spec.cluster))
    }
}
