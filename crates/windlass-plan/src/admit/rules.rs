//! Why a spec is refused.

use windlass_api::objects::{Admitted, Cluster, Network, NodePolicy, Object, Part};
use windlass_api::{Code, Flaw, Kind, Meta, Subject, Uid};

use super::{releases, templates};
use crate::wait::Wait;
use crate::world::{Index, Objects, World};

/// One reason why a spec is refused.
#[derive(Clone, Debug, PartialEq)]
pub struct Refusal {
    /// What `why` calls it.
    pub code: Code,
    /// The field, the problem and the fix.
    pub flaw: Flaw,
}

#[derive(Default)]
struct Refusals(Vec<Refusal>);

impl Refusals {
    fn add(&mut self, code: Code, flaws: impl IntoIterator<Item = Flaw>) {
        for flaw in flaws {
            self.0.push(Refusal { code, flaw });
        }
    }
}

/// Why `new` may not take the place of `old`. Other objects count as they are about to be, edits included.
pub fn admit(old: Option<&Object>, new: &Object, world: &World) -> Vec<Refusal> {
    let mut all = Refusals::default();
    all.add(Code::InvalidSpec, new.flaws());
    all.add(Code::DependencyDeleting, going(old, new, &world.objects));
    match new {
        Object::ClusterTemplate(new) => {
            if let Some(Object::ClusterTemplate(old)) = old {
                all.add(Code::ChangeUnsupported, templates::late_change(old, new));
            }
            all.add(Code::PolicyUnsupported, templates::beyond_its_hosts(new));
        }
        // It is judged once it has been filled in.
        Object::Cluster(new) if new.awaits_template() => {}
        Object::Cluster(new) => {
            let clash = world
                .subnet
                .and_then(|subnet| new.clash_with(subnet.into()));
            all.add(Code::InvalidSpec, clash);
            let mut has_endpoint = false;
            if let Some(Object::Cluster(old)) = old {
                // A cluster that runs must get a first accepted spec, or it would not be healed. It then reports
                // such changes itself.
                if old.has_accepted_spec() {
                    all.add(Code::ChangeUnsupported, late_changes(old, new, world));
                }
                all.add(Code::DowngradeRefused, downgrade(old, new, world));
                has_endpoint = old.endpoint().is_some();
            }
            if !has_endpoint {
                all.add(Code::NetworkUnsuitable, stray_pin(new, world));
                all.add(Code::InvalidSpec, shared_endpoint(new, world));
            }
        }
        Object::NodePolicy(policy) => {
            all.add(Code::PolicyUnsupported, beyond_its_hosts(policy, world));
        }
        Object::Network(network) => {
            let claims = world.objects.claims.values();
            all.add(Code::InvalidSpec, overlap(network, world));
            all.add(Code::InvalidSpec, network.shrinkage(claims));
            if let Some(Object::Network(old)) = old
                && is_in_use(old, &world.objects)
            {
                all.add(Code::InvalidSpec, network.move_from(old));
            }
        }
        _ => {}
    }
    all.0
}

/// What is being deleted, or is about to follow its owner, would be undone at once.
fn going(old: Option<&Object>, new: &Object, objects: &Objects) -> Option<Flaw> {
    let flaw = |field: &str, going: &Subject, problem: String| {
        let fix = format!("wait until it is gone: `windlass delete {going} --wait`");
        Flaw::new(field, problem, fix)
    };
    let deleting = |field: &str, subject: &Subject| {
        objects.metadata(subject)?.deletion_timestamp.as_ref()?;
        Some(flaw(field, subject, format!("{subject} is being deleted")))
    };
    let subject = new.subject();
    if let Some(flaw) = deleting("metadata.name", &subject) {
        return Some(flaw);
    }
    if let Some(owner) = old.and_then(Object::owner)
        && objects.metadata_of(&owner).is_none()
    {
        let owner = owner.subject();
        let problem =
            format!("{subject} belongs to an earlier {owner}, and is about to be deleted");
        return Some(flaw("metadata.name", &subject, problem));
    }
    match new {
        Object::NodePool(pool) => deleting("spec.cluster", &pool.cluster_subject()),
        Object::Addon(addon) => deleting("spec.cluster", &addon.cluster_subject()?),
        Object::NodePolicy(policy) => deleting("spec.pool", &policy.pool_subject()),
        _ => None,
    }
}

/// Each field of `new` that asks for what cannot change any more, given the status of `stored`.
pub(crate) fn late_changes(stored: &Cluster, new: &Cluster, world: &World) -> Vec<Flaw> {
    let Some(status) = &stored.status else {
        return Vec::new();
    };
    let owner = Index::ClaimFor(stored.uid(), None);
    let mut claims = world.objects.claims.find(&owner).iter();
    let claim =
        claims.find(|claim| Some(claim.spec.address) == status.api_address().map(Into::into));
    new.late_changes(status, claim.map(|claim| &claim.spec.network.name))
}

fn downgrade(old: &Cluster, new: &Cluster, world: &World) -> Option<Flaw> {
    let target = &new.spec.release;
    if old.spec.release == *target {
        return None;
    }
    let mut known = Objects {
        releases: world.objects.releases.clone(),
        ..Objects::default()
    };
    if let Some(edited) = world.as_edited(&Subject::new(Kind::Release, None, target)) {
        known.insert(edited);
    }
    let refusal = releases::upgrade_path(&known, old, target).err()?;
    let newest = old.upgrade().map(|upgrade| &upgrade.to).or(old.release())?;
    let fix = format!("write {}, or a newer release", newest.name);
    (refusal.code == Code::DowngradeRefused).then(|| Flaw::new("spec.release", refusal.text(), fix))
}

/// A pinned address that its Network does not hold.
fn stray_pin(cluster: &Cluster, world: &World) -> Option<Flaw> {
    let pinned = cluster.spec.control_plane.address?;
    let name = cluster.spec.control_plane.api_network()?;
    let named = Subject::new(Kind::Network, None, &name);
    match world.as_edited(&named)? {
        Object::Network(network) if !network.offers(pinned) => {
            let ranges = network.offered().into_iter().map(|range| range.to_string());
            let fix = format!("pin one in {}", Vec::from_iter(ranges).join(", "));
            let problem = format!("{pinned} is not an address of {named}");
            Some(Flaw::new("spec.controlPlane.address", problem, fix))
        }
        _ => None,
    }
}

/// Whether `other` is another object that is in force already, or has been waiting for longer.
fn has_precedence(other: &(impl Meta + Admitted), this: &impl Meta) -> bool {
    let made = &this.meta().creation_timestamp;
    let is_older = || (&other.meta().creation_timestamp, other.key()) < (made, this.key());
    other.key() != this.key() && (made.is_none() || other.has_accepted_spec() || is_older())
}

/// Two clusters behind one endpoint would get each other's users and workers. Another team's names are not told.
fn shared_endpoint(cluster: &Cluster, world: &World) -> Option<Flaw> {
    let endpoint = cluster.spec.control_plane.endpoint.as_ref()?;
    for other in world.objects.clusters.values() {
        let asked = other.spec.control_plane.endpoint.as_ref();
        if other.endpoint().or(asked) == Some(endpoint) && has_precedence(other, cluster) {
            let problem = format!("{endpoint} is the endpoint of another cluster");
            let fix = "give this one a name or a port of its own";
            return Some(Flaw::new("spec.controlPlane.endpoint", problem, fix));
        }
    }
    None
}

fn beyond_its_hosts(policy: &NodePolicy, world: &World) -> Option<Flaw> {
    match world.as_edited(&policy.pool_subject())? {
        Object::NodePool(pool) if pool.spec.hosts.is_sandbox() => {
            policy.tuning().beyond_a_sandbox()
        }
        _ => None,
    }
}

fn is_in_use(network: &Network, objects: &Objects) -> bool {
    let Some(Ok(uid)) = network.metadata.uid.as_deref().map(str::parse::<Uid>) else {
        return false;
    };
    let index = Index::to(uid);
    !objects.claims.find(&index).is_empty() || !objects.clusters.find(&index).is_empty()
}

/// Two Networks may trade ranges in one file, so what the other is giving up does not count.
fn overlap(network: &Network, world: &World) -> Option<Flaw> {
    for other in world.objects.networks.values() {
        if has_precedence(other, network)
            && network.clash_with(other).is_some()
            && let Some(Object::Network(edited)) = world.as_edited(&other.subject())
            && let Some(flaw) = network.clash_with(&edited)
        {
            return Some(flaw);
        }
    }
    None
}

/// Whether the newest spec of a stored object is the one that has been accepted.
pub(crate) fn is_in_force(world: &World, object: &(impl Meta + Admitted)) -> bool {
    object.has_accepted_spec() && !world.edits.contains_key(&object.subject())
}

/// Why the newest spec of a stored object, which is not in force, cannot be accepted.
pub(crate) fn objections<T>(world: &World, object: &T) -> Vec<Wait>
where
    T: Meta + Admitted + Clone + Into<Object>,
{
    let stored = object.clone().into();
    let mut refused = Refusals::default();
    match world.edits.get(&object.subject()) {
        Some(Err(flaw)) => refused.add(Code::InvalidSpec, [flaw.clone()]),
        Some(Ok(edited)) => refused.0 = admit(Some(&stored), edited, world),
        None => refused.0 = admit(Some(&stored), &stored, world),
    }
    let mut waits = Vec::new();
    for Refusal { code, flaw } in refused.0 {
        let mut wait = Wait::refused(code, flaw);
        if object.has_accepted_spec() {
            wait = wait.evidence(["the last spec that was accepted stays in force".into()]);
        }
        waits.push(wait);
    }
    waits
}
