//! Planning only what a change can have reached, so that a change costs little more in a fleet than in one cluster.

use foldhash::HashSet;
use windlass_api::objects::{
    Addon, AddressClaim, Backup, Cluster, Host, Image, Judged, Machine, NodePool, Object, Part,
    Restore,
};
use windlass_api::{ClusterId, HostId, Kind, Meta, Uid};

use crate::world;
use crate::world::{Index, Objects, Table};

/// What has changed since a plan whose actions have all been carried out.
#[derive(Clone, Debug)]
pub enum Scope {
    /// Anything may have.
    Everything,
    /// Only the Hosts and Clusters with these UIDs, or their reports, keys and parts.
    Only(HashSet<Uid>),
}

impl Scope {
    /// Nothing has changed.
    pub fn nothing() -> Self {
        Self::Only(HashSet::default())
    }

    /// Adds a Host or a Cluster.
    pub fn touch(&mut self, uid: impl Into<Uid>) {
        if let Self::Only(touched) = self {
            touched.insert(uid.into());
        }
    }

    /// Adds what it takes to plan the object with this UID again. One of any other kind is always planned.
    pub fn touch_owner_of(&mut self, objects: &Objects, uid: Uid) {
        fn cluster_of<T: Part>(table: &Table<T>, uid: Uid) -> Option<Uid> {
            Some(table.with_uid(uid.into())?.bound_cluster()?.uid.into())
        }
        let owner = cluster_of(&objects.machines, uid)
            .or_else(|| cluster_of(&objects.pools, uid))
            .or_else(|| {
                Some(
                    objects
                        .addons
                        .with_uid(uid.into())?
                        .bound_cluster()?
                        .uid
                        .into(),
                )
            })
            .or_else(|| cluster_of(&objects.backups, uid))
            .or_else(|| cluster_of(&objects.images, uid))
            .or_else(|| cluster_of(&objects.restores, uid))
            .or_else(|| Some(objects.claims.with_uid(uid.into())?.spec.owner.uid));
        self.touch(owner.unwrap_or(uid));
    }

    /// Adds what it means that `new` has been stored, in the place of `old`.
    pub fn note(&mut self, old: Option<&Object>, new: &Object) {
        let owner = match (old, new) {
            (Some(old), _) if old.metadata().uid != new.metadata().uid => None,
            (Some(Object::Network(old)), Object::Network(new))
                if old.spec == new.spec && old.is_ready() && new.is_ready() =>
            {
                return;
            }
            // Templates are always planned, and so are the clusters that wait for one.
            (Some(_), Object::ClusterTemplate(new)) if !new.is_deleting() => return,
            // A host that has been freed may be what any cluster waits for.
            (Some(Object::Host(old)), Object::Host(new))
                if old.spec.bindings.len() > new.spec.bindings.len() =>
            {
                None
            }
            (_, Object::Host(host)) => Some(host.uid()),
            (_, Object::AddressClaim(claim)) if claim.spec.owner.kind == Kind::Cluster => {
                Some(claim.spec.owner.uid)
            }
            (_, part) => part.cluster().map(Uid::from),
        };
        match owner {
            Some(uid) => self.touch(uid),
            None => *self = Self::Everything,
        }
    }
}

/// What is to be planned, in the order of the store. For the rest, a plan would come out as the last one did.
pub(crate) struct Due<'w> {
    pub clusters: Vec<&'w Cluster>,
    pub pools: Vec<&'w NodePool>,
    pub addons: Vec<&'w Addon>,
    pub backups: Vec<&'w Backup>,
    pub images: Vec<&'w Image>,
    pub restores: Vec<&'w Restore>,
    pub machines: Vec<&'w Machine>,
    pub hosts: Vec<&'w Host>,
    pub claims: Vec<&'w AddressClaim>,
}

impl<'w> Due<'w> {
    /// `also` are Hosts that are due although nothing of theirs has changed.
    pub fn new(objects: &'w Objects, scope: &Scope, also: &HashSet<HostId>) -> Self {
        let Scope::Only(touched) = scope else {
            return Self {
                clusters: objects.clusters.values().collect(),
                pools: objects.pools.values().collect(),
                addons: objects.addons.values().collect(),
                backups: objects.backups.values().collect(),
                images: objects.images.values().collect(),
                restores: objects.restores.values().collect(),
                machines: objects.machines.values().collect(),
                hosts: objects.hosts.values().collect(),
                claims: objects.claims.values().collect(),
            };
        };
        let mut hosts: Vec<_> = objects.hosts.find(&Index::Unsettled).iter().collect();
        let named = touched
            .iter()
            .map(|&uid| HostId(uid))
            .chain(also.iter().copied());
        hosts.extend(named.filter_map(|host| objects.hosts.with_uid(host)));

        let mut clusters: HashSet<_> = touched.iter().map(|&uid| ClusterId(uid)).collect();
        let unsettled = objects.clusters.find(&Index::Unsettled);
        clusters.extend(unsettled.iter().map(Meta::id));
        for binding in hosts.iter().flat_map(|host| &host.spec.bindings) {
            let guest = objects.machines.with_uid(binding.machine.uid);
            clusters.extend(guest.map(|machine| machine.spec.cluster.uid));
        }
        let is_due = |index: &Index| match *index {
            Index::PlannedWith(None) => true,
            Index::PlannedWith(Some(cluster)) => {
                clusters.contains(&cluster) || objects.clusters.with_uid(cluster).is_none()
            }
            _ => false,
        };

        let machines = select(&objects.machines, is_due);
        for machine in &machines {
            hosts.extend(objects.hosts.find(&Index::to(machine.id())).iter());
        }
        hosts.extend(select(&objects.hosts, |index| match *index {
            Index::RefersTo(machine) => objects.machines.with_uid(machine.into()).is_none(),
            _ => false,
        }));
        let known = clusters
            .iter()
            .filter_map(|&id| objects.clusters.with_uid(id));
        Self {
            clusters: in_order(known.collect()),
            pools: select(&objects.pools, is_due),
            addons: select(&objects.addons, is_due),
            backups: select(&objects.backups, is_due),
            images: select(&objects.images, is_due),
            restores: select(&objects.restores, is_due),
            claims: select(&objects.claims, is_due),
            hosts: in_order(hosts),
            machines,
        }
    }
}

fn select<T: Meta>(table: &Table<T>, is_wanted: impl Fn(&Index) -> bool) -> Vec<&T> {
    let groups = table.groups().filter(|(index, _)| is_wanted(index));
    in_order(groups.flat_map(|(_, group)| group.iter()).collect())
}

fn in_order<T: Meta>(mut objects: Vec<&T>) -> Vec<&T> {
    objects.sort_unstable_by(|one, other| world::by_place(*one, *other));
    objects.dedup_by(|one, other| std::ptr::eq(*one, *other));
    objects
}
