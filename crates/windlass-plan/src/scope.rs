//! Planning only what a change can have reached, so that a change costs little more in a fleet than in one cluster.

use foldhash::HashSet;
use windlass_api::objects::{
    Addon, AddressClaim, Backup, Cluster, Host, Judged, Machine, NodePool, Object,
};
use windlass_api::{Kind, Meta, Uid};

use crate::pass::Pass;
use crate::table::by_place;
use crate::ties::Tie;
use crate::{Objects, Table};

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
    pub fn touch(&mut self, uid: Uid) {
        if let Self::Only(touched) = self {
            touched.insert(uid);
        }
    }

    /// Adds what it takes to plan the object with this UID again. One of any other kind is always planned.
    pub fn touch_owner_of(&mut self, objects: &Objects, uid: Uid) {
        let cluster = (objects
            .machines
            .with_uid(uid)
            .map(|machine| machine.spec.cluster.uid))
        .or_else(|| {
            Some(
                objects
                    .pools
                    .with_uid(uid)?
                    .status
                    .as_ref()?
                    .cluster
                    .as_ref()?
                    .uid,
            )
        })
        .or_else(|| Some(objects.addons.with_uid(uid)?.bound_cluster()?.uid))
        .or_else(|| Some(objects.backups.with_uid(uid)?.bound_cluster()?.uid))
        .or_else(|| Some(objects.claims.with_uid(uid)?.spec.owner.uid));
        self.touch(cluster.unwrap_or(uid));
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
            (Some(Object::Host(old)), Object::Host(new))
                if old.spec.bindings.len() > new.spec.bindings.len() =>
            {
                None
            }
            (_, Object::Host(host)) => Some(host.id()),
            (_, Object::AddressClaim(claim)) => {
                Some(claim.spec.owner.uid).filter(|_| claim.spec.owner.kind == Kind::Cluster)
            }
            (_, part) => part.cluster(),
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
    pub machines: Vec<&'w Machine>,
    pub hosts: Vec<&'w Host>,
    pub claims: Vec<&'w AddressClaim>,
}

impl<'w> Due<'w> {
    pub fn new(pass: &Pass<'w>, scope: &Scope) -> Self {
        let Objects {
            clusters,
            pools,
            addons,
            backups,
            machines,
            hosts,
            claims,
            ..
        } = &pass.view.world.objects;
        let Scope::Only(touched) = scope else {
            return Self {
                clusters: clusters.values().collect(),
                pools: pools.values().collect(),
                addons: addons.values().collect(),
                backups: backups.values().collect(),
                machines: machines.values().collect(),
                hosts: hosts.values().collect(),
                claims: claims.values().collect(),
            };
        };
        let stirred = touched
            .iter()
            .chain(&pass.upgrading)
            .filter_map(|uid| hosts.with_uid(*uid));
        let stirred = stirred.chain(hosts.tied(&Tie::Restless).iter());
        let guests = stirred
            .clone()
            .flat_map(|host| &host.spec.bindings)
            .filter_map(|it| machines.with_uid(it.machine.uid));
        let mut unsettled: HashSet<_> = guests.map(|machine| machine.spec.cluster.uid).collect();
        unsettled.extend(
            clusters
                .tied(&Tie::Restless)
                .iter()
                .map(Meta::id)
                .chain(touched.iter().copied()),
        );

        let is_due = |tie: &Tie| match tie {
            Tie::Follows(cluster) => cluster
                .is_none_or(|uid| unsettled.contains(&uid) || clusters.with_uid(uid).is_none()),
            _ => false,
        };
        let due_machines = in_order(with_tie(machines, is_due));
        let theirs = due_machines
            .iter()
            .flat_map(|machine| hosts.tied(&Tie::To(machine.id())).iter());
        let forsaken = with_tie(
            hosts,
            |tie| matches!(tie, Tie::To(machine) if machines.with_uid(*machine).is_none()),
        );
        Self {
            clusters: in_order(unsettled.iter().filter_map(|uid| clusters.with_uid(*uid))),
            pools: in_order(with_tie(pools, is_due)),
            addons: in_order(with_tie(addons, is_due)),
            backups: in_order(with_tie(backups, is_due)),
            hosts: in_order(stirred.chain(theirs).chain(forsaken)),
            machines: due_machines,
            claims: in_order(with_tie(claims, is_due)),
        }
    }
}

fn with_tie<T>(table: &Table<T>, is_wanted: impl Fn(&Tie) -> bool) -> impl Iterator<Item = &T> {
    table
        .ties()
        .filter(move |(tie, _)| is_wanted(tie))
        .flat_map(|(_, group)| group.iter())
}

fn in_order<'w, T: Meta>(objects: impl Iterator<Item = &'w T>) -> Vec<&'w T> {
    let mut objects = Vec::from_iter(objects);
    objects.sort_unstable_by(|one, other| by_place(*one, *other));
    objects.dedup_by(|one, other| std::ptr::eq(*one, *other));
    objects
}
