//! Which part of a fleet a forecast has to run. The rest is at rest, and the change does not get there.

use windlass_api::objects::{Addon, Cluster, Object, Usage};
use windlass_api::{Key, Meta};
use windlass_plan::{Objects, Scope};

/// The planner adds whatever waits, which may get a host or an address that the change frees.
pub(super) fn reach(objects: &Objects, changes: &[Object]) -> Scope {
    let mut scope = Scope::nothing();
    for change in changes {
        match (change, objects.get(&change.subject())) {
            (Object::Release(_) | Object::ClusterTemplate(_), _)
            | (Object::Network(_), Some(_)) => return Scope::Everything,
            (Object::Addon(addon), _) if addon.cluster_subject().is_none() => {
                return Scope::Everything;
            }
            (_, Some(stored)) => scope.touch_owner_of(objects, stored.reference().uid),
            (Object::AddressClaim(claim), None) => scope.touch(claim.spec.owner.uid),
            (_, None) => change.cluster().into_iter().for_each(|id| scope.touch(id)),
        }
    }
    scope
}

/// The clusters whose traffic depends on a Network's routers.
pub(super) fn routed_by(objects: &Objects, change: &Object) -> Vec<Key> {
    let Object::Network(network) = change else {
        return Vec::new();
    };
    let claims = objects.claims.values();
    claims
        .filter(|claim| network.spec.bgp.is_some() && network.is_named(&claim.spec.network.name))
        .map(|claim| claim.spec.owner.subject().key)
        .collect()
}

/// The clusters that follow a template.
pub(super) fn followers_of(objects: &Objects, change: &Object) -> Vec<Key> {
    let Object::ClusterTemplate(template) = change else {
        return Vec::new();
    };
    let follows = |cluster: &&Cluster| {
        let named = cluster.spec.template.as_ref();
        named.is_some_and(|name| cluster.key().sibling(name) == template.key())
    };
    objects
        .clusters
        .values()
        .filter(follows)
        .map(Meta::key)
        .collect()
}

/// Adds the clusters that seem to be at rest, but whose hosts an add-on or an address waits for.
pub(super) fn widen(scope: &mut Scope, objects: &Objects) {
    for reached in objects.addons.values().flat_map(Addon::reached) {
        if !reached.passed || reached.leaving {
            scope.touch(reached.cluster.uid);
        }
    }
    for claim in objects.claims.values() {
        if claim.usage() == Usage::Releasing {
            scope.touch(claim.spec.owner.uid);
        }
    }
}
