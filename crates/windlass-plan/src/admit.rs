//! The one rule for what a user may ask for. The command line asks it before it writes, and the hub before it acts.
//!
//! A spec that passes is copied into the object's status, and every other rule reads only that copy. So an edit that is
//! refused changes nothing, not even how the object heals.

use windlass_api::objects::{Admitted, Cluster, Flaw, Network, NodePolicy, Object};
use windlass_api::{Kind, Meta, Subject};

use crate::pass::{Pass, Stored};
use crate::{Action, Code, Objects, Wait, World, Write, upgrade};

/// One reason why a spec is refused.
#[derive(Clone, Debug, PartialEq)]
pub struct Refusal {
    /// What `why` calls it.
    pub code: Code,
    /// The field, the problem and the fix.
    pub flaw: Flaw,
}

fn refusals(code: Code, flaws: impl IntoIterator<Item = Flaw>) -> impl Iterator<Item = Refusal> {
    flaws.into_iter().map(move |flaw| Refusal { code, flaw })
}

/// Why `new` may not take the place of `old`. Other objects count as they are about to be, edits included.
pub fn admit(old: Option<&Object>, new: &Object, world: &World) -> Vec<Refusal> {
    let mut all = Vec::from_iter(refusals(Code::InvalidSpec, new.flaws()));
    all.extend(refusals(
        Code::DependencyDeleting,
        doom(old, new, &world.objects),
    ));
    match new {
        Object::Cluster(cluster) => {
            let old = if let Some(Object::Cluster(old)) = old {
                Some(&**old)
            } else {
                None
            };
            all.extend(refusals(
                Code::InvalidSpec,
                world.subnet.and_then(|subnet| cluster.clash_with(subnet)),
            ));
            all.extend(refusals(
                Code::ChangeUnsupported,
                old.into_iter()
                    .flat_map(|it| late_changes(it, cluster, world)),
            ));
            all.extend(refusals(
                Code::DowngradeRefused,
                old.and_then(|old| downgrade(old, cluster, world)),
            ));
            if old.is_none_or(|old| old.endpoint().is_none()) {
                all.extend(refusals(Code::NetworkUnsuitable, stray_pin(cluster, world)));
                all.extend(refusals(Code::InvalidSpec, shared_endpoint(cluster, world)));
            }
        }
        Object::NodePolicy(policy) => all.extend(refusals(
            Code::PolicyUnsupported,
            beyond_its_hosts(policy, world),
        )),
        Object::Network(network) => {
            all.extend(refusals(Code::InvalidSpec, overlap(network, world)));
            all.extend(refusals(
                Code::InvalidSpec,
                network.shrinkage(world.objects.claims.values()),
            ));
        }
        _ => {}
    }
    all
}

/// What is being deleted, or is about to follow its owner, would be undone at once.
fn doom(old: Option<&Object>, new: &Object, objects: &Objects) -> Option<Flaw> {
    let flaw = |field: &str, going: &Subject, problem: String| {
        Flaw::new(
            field,
            problem,
            format!("wait until it is gone: `windlass delete {going} --wait`"),
        )
    };
    let going = |field: &str, subject: Subject| {
        objects.metadata(&subject)?.deletion_timestamp.as_ref()?;
        Some(flaw(field, &subject, format!("{subject} is being deleted")))
    };
    let bound = match old {
        Some(Object::NodePolicy(policy)) => policy.bound_pool(),
        Some(Object::NodePool(pool)) => pool
            .status
            .as_ref()
            .and_then(|status| status.cluster.as_ref()),
        Some(Object::Addon(addon)) => addon.bound_cluster(),
        _ => None,
    };
    let subject = new.subject();
    let orphan = bound
        .filter(|owner| objects.metadata_of(owner).is_none())
        .map(|owner| {
            let problem = format!(
                "{subject} belongs to an earlier {}, and is about to be deleted",
                owner.subject()
            );
            flaw("metadata.name", &subject, problem)
        });
    going("metadata.name", subject)
        .or(orphan)
        .or_else(|| match new {
            Object::NodePool(pool) => going("spec.cluster", pool.cluster_subject()),
            Object::Addon(addon) => going("spec.cluster", addon.cluster_subject()),
            Object::NodePolicy(policy) => going("spec.pool", policy.pool_subject()),
            _ => None,
        })
}

fn late_changes(old: &Cluster, new: &Cluster, world: &World) -> Vec<Flaw> {
    // A cluster that runs must get a first accepted spec, or it would not be healed. It reports such changes itself.
    let Some(status) = old.status.as_ref().filter(|_| old.has_accepted_spec()) else {
        return Vec::new();
    };
    let place = status
        .api_address()
        .map(|address| windlass_api::Key::global(&windlass_api::Name::of_address(address)));
    let claim = place.and_then(|place| world.objects.claims.get(&place));
    new.late_changes(status, claim.map(|claim| &claim.spec.network.name))
}

fn downgrade(old: &Cluster, new: &Cluster, world: &World) -> Option<Flaw> {
    if old.spec.release == new.spec.release {
        return None;
    }
    let mut releases = Objects {
        releases: world.objects.releases.clone(),
        ..Objects::default()
    };
    releases.insert(world.as_edited(&Subject::new(Kind::Release, None, &new.spec.release))?);
    let refusal = upgrade::path(&releases, old, &new.spec.release).err()?;
    let fix = format!(
        "write {}, or a newer release",
        old.upgrade().map(|it| &it.to).or(old.release())?.name
    );
    let cause = refusal.finding(&new.subject(), true).cause;
    (refusal.code == Code::DowngradeRefused).then(|| Flaw::new("spec.release", cause, fix))
}

/// A pinned address that its Network does not hold.
fn stray_pin(cluster: &Cluster, world: &World) -> Option<Flaw> {
    let plane = &cluster.spec.control_plane;
    let (pinned, named) = (
        plane.address?,
        Subject::new(Kind::Network, None, &plane.api_network()?),
    );
    let Object::Network(network) = world.as_edited(&named)? else {
        return None;
    };
    let ranges = Vec::from_iter(network.spec.ranges.iter().map(ToString::to_string)).join(", ");
    let problem = format!("{pinned} is not an address of {named}");
    (!network.offers(pinned)).then(|| {
        Flaw::new(
            "spec.controlPlane.address",
            problem,
            format!("pin one in {ranges}"),
        )
    })
}

/// Whether `other` is in force already, or has been waiting for longer.
fn has_precedence(other: &(impl Meta + Admitted), this: &impl Meta) -> bool {
    let Some(made) = &this.meta().creation_timestamp else {
        return true;
    };
    other.has_accepted_spec()
        || (other.meta().creation_timestamp.as_ref(), other.key()) < (Some(made), this.key())
}

/// Two clusters behind one endpoint would get each other's users and workers. Another team's names are not told.
fn shared_endpoint(cluster: &Cluster, world: &World) -> Option<Flaw> {
    let endpoint = cluster.spec.control_plane.endpoint.as_ref()?;
    let has_it = |other: &Cluster| {
        other
            .endpoint()
            .or(other.spec.control_plane.endpoint.as_ref())
            == Some(endpoint)
    };
    let mut others = world
        .objects
        .clusters
        .values()
        .filter(|other| other.key() != cluster.key());
    others.find(|other| has_it(other) && has_precedence(*other, cluster))?;
    let problem = format!("{endpoint} is the endpoint of another cluster");
    Some(Flaw::new(
        "spec.controlPlane.endpoint",
        problem,
        "give this one a name or a port of its own",
    ))
}

fn beyond_its_hosts(policy: &NodePolicy, world: &World) -> Option<Flaw> {
    let Object::NodePool(pool) = world.as_edited(&policy.pool_subject())? else {
        return None;
    };
    pool.spec.hosts.sandbox.as_ref()?;
    policy.tuning().beyond_a_sandbox()
}

/// Two Networks may trade ranges in one file, so what the other is giving up does not count.
fn overlap(network: &Network, world: &World) -> Option<Flaw> {
    let others = world
        .objects
        .networks
        .values()
        .filter(|other| other.key() != network.key());
    others
        .filter(|other| has_precedence(*other, network))
        .find_map(|other| {
            network.clash_with(other)?;
            let Object::Network(edited) = world.as_edited(&other.subject())? else {
                return None;
            };
            network.clash_with(&edited)
        })
}

/// Why the newest spec of a stored object is not accepted. Nothing, if it is, or can be.
pub(crate) fn objections(world: &World, object: &(impl Stored + Admitted)) -> Vec<Wait> {
    let is_in_force = object.has_accepted_spec();
    let refused = match world.edits.get(&object.subject()) {
        None if is_in_force => return Vec::new(),
        Some(Err(flaw)) => vec![Refusal {
            code: Code::InvalidSpec,
            flaw: flaw.clone(),
        }],
        Some(Ok(edited)) => admit(Some(&object.clone().into()), edited, world),
        None => admit(Some(&object.clone().into()), &object.clone().into(), world),
    };
    let wait = |Refusal { code, flaw }| {
        let reassurance =
            is_in_force.then(|| "the last spec that was accepted stays in force".into());
        Wait::refused(code, flaw).evidence(reassurance)
    };
    refused.into_iter().map(wait).collect()
}

/// Stores the newest spec as accepted if it can be, and the object is then planned in the next pass. Otherwise it
/// returns the objections, of which there are none to a spec that is already in force.
pub(crate) fn gate(pass: &mut Pass, object: &(impl Stored + Admitted)) -> Option<Vec<Wait>> {
    let world = pass.view.world;
    if object.is_deleting()
        || (object.has_accepted_spec() && !world.edits.contains_key(&object.subject()))
    {
        return Some(Vec::new());
    }
    let objections = objections(world, object);
    if !objections.is_empty() {
        return Some(objections);
    }
    let mut accepted = world.as_edited(&object.subject())?;
    accepted.accept();
    pass.act(object.id(), Action::Write(Write::Status, accepted));
    None
}
