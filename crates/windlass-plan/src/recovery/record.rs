//! The copy of a cluster's objects that its replicas keep, for a hub that has lost its store.

use std::collections::{BTreeMap, BTreeSet};

use windlass_api::objects::Object;
use windlass_api::{ClusterId, Family, Kind, Meta, Subject};

use crate::world::{Index, Objects, Table, World};

/// All that the store holds of one cluster.
#[derive(Clone, Debug)]
pub struct Record {
    /// The Cluster's UID.
    pub cluster: ClusterId,
    /// The Cluster, and all that it owns or uses.
    pub objects: Vec<Object>,
}

fn places<T: Meta>(table: &Table<T>, index: &Index) -> Vec<Subject> {
    table.find(index).iter().map(Meta::subject).collect()
}

/// The Cluster with this UID and all that it owns, as they are stored.
fn parts(objects: &Objects, cluster: ClusterId) -> Vec<Subject> {
    let own = &Index::PlannedWith(Some(cluster));
    let mut parts = places(&objects.addons, own);
    parts.extend(objects.clusters.with_uid(cluster).map(Meta::subject));
    parts.extend(places(&objects.backups, own));
    parts.extend(places(&objects.images, own));
    parts.extend(places(&objects.restores, own));
    parts.extend(places(&objects.claims, own));
    for pool in objects.pools.find(own).iter() {
        parts.push(pool.subject());
        parts.extend(places(&objects.policies, &Index::Names(pool.key())));
    }
    for machine in objects.machines.find(own).iter() {
        let its = &Index::to(machine.id());
        parts.push(machine.subject());
        parts.extend(places(&objects.claims, its));
        let hosts = objects.hosts.find(its).iter();
        let dedicated = hosts.filter(|host| host.spec.provider.is_dedicated());
        parts.extend(dedicated.map(Meta::subject));
    }
    parts
}

impl Record {
    /// The places of all that a record of this cluster holds: its parts, and the Hosts, Networks and Releases that it uses.
    pub fn places(world: &World, cluster: ClusterId) -> BTreeSet<Subject> {
        let objects = &world.objects;
        let mut all = BTreeSet::from_iter(parts(objects, cluster));
        for machine in objects.machines.find(&Index::to(cluster)).iter() {
            all.insert(machine.spec.release.subject());
            for host in objects.hosts.find(&Index::to(machine.id())).iter() {
                all.insert(host.subject());
                all.extend(places(&objects.claims, &Index::to(host.id())));
            }
        }
        let claims = all.iter().filter(|place| place.kind == Kind::AddressClaim);
        let claims = claims.filter_map(|place| objects.claims.get(&place.key));
        all.extend(Vec::from_iter(
            claims.map(|claim| claim.spec.network.subject()),
        ));
        if let Some(cluster) = objects.clusters.with_uid(cluster) {
            for family in [Family::IPv4, Family::IPv6] {
                let network = cluster.service_network_of(family);
                all.extend(network.map(|name| Subject::new(Kind::Network, None, &name)));
            }
            all.insert(Subject::new(Kind::Release, None, &cluster.spec.release));
            all.extend(cluster.upgrade().map(|upgrade| upgrade.to.subject()));
        }
        all
    }
}

/// What the store must hold for these records, oldest first, to be true: an object for each place, or none.
pub fn take_back(world: &World, records: &[Record]) -> BTreeMap<Subject, Option<Object>> {
    let mut changes = BTreeMap::new();
    // An address that one cluster has let go may be another's now, so all are cleared before any is filled.
    for record in records {
        for place in parts(&world.objects, record.cluster) {
            changes.insert(place, None);
        }
    }
    for object in records.iter().flat_map(|record| &record.objects) {
        changes.insert(object.subject(), Some(object.clone()));
    }
    changes.retain(|place, new| world.as_edited(place) != *new);
    changes
}
