//! What is wrong with an object in the light of the others: those in the store, and those in its manifest.

use windlass_api::{
    Key, Kind, Meta, Name, Subject,
    manifest::Manifest,
    objects::{Cluster, Flaw, NodePolicy, Object},
};
use windlass_plan::{Code, Objects, upgrade};

pub fn is_in(manifest: &Manifest, subject: &Subject) -> bool {
    manifest.entries.iter().any(|entry| entry.object.subject() == *subject)
}

pub fn clash(object: &Object, objects: &Objects, manifest: &Manifest, subnet: Option<ipnet::Ipv4Net>) -> Option<Flaw> {
    let going = |field: &str, subject: Subject| {
        let fix = format!("wait until it is gone: `windlass delete {subject} --wait`");
        objects
            .metadata(&subject)?
            .deletion_timestamp
            .as_ref()
            .map(|_| Flaw::new(field, format!("{subject} is being deleted"), fix))
    };
    going("metadata.name", object.subject()).or_else(|| orphan(&object.subject(), objects)).or_else(|| match object {
        Object::Cluster(cluster) => subnet
            .and_then(|subnet| cluster.clash_with(subnet))
            .or_else(|| late_change(cluster, objects))
            .or_else(|| downgrade(cluster, objects, manifest))
            .or_else(|| stray_pin(cluster, objects, manifest)),
        Object::NodePool(pool) => going("spec.cluster", pool.cluster_subject()),
        Object::Addon(addon) => going("spec.cluster", addon.cluster_subject()),
        Object::NodePolicy(policy) => {
            going("spec.pool", policy.pool_subject()).or_else(|| beyond_its_hosts(policy, objects, manifest))
        }
        Object::Network(network) => objects
            .networks
            .values()
            .filter(|other| !is_in(manifest, &other.subject()))
            .find_map(|other| network.clash_with(other))
            .or_else(|| network.shrinkage(objects.claims.values())),
        _ => None,
    })
}

fn late_change(cluster: &Cluster, objects: &Objects) -> Option<Flaw> {
    let status = objects.clusters.get(&cluster.key())?.status.as_ref()?;
    let claim = status.api_address().and_then(|it| objects.claims.get(&Key::global(&Name::of_address(it))));
    cluster.late_changes(status, claim.map(|claim| &claim.spec.network.name)).into_iter().next()
}

fn downgrade(cluster: &Cluster, objects: &Objects, manifest: &Manifest) -> Option<Flaw> {
    let (stored, named) =
        (objects.clusters.get(&cluster.key())?, Subject::new(Kind::Release, None, &cluster.spec.release));
    let mut releases = Objects { releases: objects.releases.clone(), ..Objects::default() };
    releases.insert(coming(&named, objects, manifest)?);
    let refusal = upgrade::path(&releases, stored, &cluster.spec.release).err()?.finding(&cluster.subject(), true);
    let fix = format!("write {}, or a newer release", stored.upgrade().map(|it| &it.to).or(stored.release())?.name);
    (refusal.code == Code::DowngradeRefused.as_str()).then(|| Flaw::new("spec.release", refusal.cause, fix))
}

/// A pinned address that its Network, as it is about to be, does not hold.
fn stray_pin(cluster: &Cluster, objects: &Objects, manifest: &Manifest) -> Option<Flaw> {
    let plane = &cluster.spec.control_plane;
    let (pinned, named) = (plane.address?, Subject::new(Kind::Network, None, &plane.api_network()?));
    let Object::Network(network) = coming(&named, objects, manifest)? else { return None };
    let ranges = Vec::from_iter(network.spec.ranges.iter().map(ToString::to_string)).join(", ");
    let problem = format!("{pinned} is not an address of {named}");
    (!network.offers(pinned)).then(|| Flaw::new("spec.controlPlane.address", problem, format!("pin one in {ranges}")))
}

/// An object as it is about to be.
fn coming(subject: &Subject, objects: &Objects, manifest: &Manifest) -> Option<Object> {
    let written = manifest.entries.iter().map(|entry| &entry.object).find(|object| object.subject() == *subject);
    written.cloned().or_else(|| objects.get(subject))
}

fn beyond_its_hosts(policy: &NodePolicy, objects: &Objects, manifest: &Manifest) -> Option<Flaw> {
    let Object::NodePool(pool) = coming(&policy.pool_subject(), objects, manifest)? else { return None };
    policy.tuning().beyond_a_sandbox().filter(|_| pool.spec.hosts.sandbox.is_some())
}

/// Applying over what is about to follow a deleted owner would be undone at once.
fn orphan(subject: &Subject, objects: &Objects) -> Option<Flaw> {
    let owner = match objects.get(subject)? {
        Object::NodePolicy(policy) => policy.status?.pool?,
        Object::NodePool(pool) => pool.status?.cluster?,
        Object::Addon(addon) => addon.status?.cluster?,
        _ => return None,
    };
    let is_there = objects.get(&owner.subject()).is_some_and(|it| it.reference() == owner);
    let problem = format!("{subject} belongs to an earlier {}, and is about to be deleted", owner.subject());
    (!is_there).then(|| {
        Flaw::new("metadata.name", problem, format!("wait until it is gone: `windlass delete {subject} --wait`"))
    })
}
