//! Objects of any kind that have outlived their owner, or cannot finish being deleted.

use std::collections::BTreeMap;

use jiff::SignedDuration;

use crate::cluster::{Cluster, Lateness};
use crate::diagnosis::{Code, Diagnosis};
use crate::object::{Identity, NAMESPACE, Object, items, text};

const TIMEOUT: SignedDuration = SignedDuration::from_mins(10);
const LATER: &str =
    "The same objects again in ten minutes. A delete that is under way looks like this too.";

/// The object that has the name of `dependent`'s owner, but is a later one.
fn replacement<'c>(
    cluster: &'c Cluster,
    dependent: &Object,
    owner: &Identity,
) -> Option<&'c Object> {
    let called = |namespace| cluster.starting(&[&owner.group, &owner.kind, namespace, &owner.name]);
    let mut namesakes = called(&owner.namespace);
    if namesakes.is_empty() {
        namesakes = called("");
    }
    let is_another = |other: &Object| !other.id.uid.is_empty() && other.id.uid != owner.uid;
    let is_replaced = !owner.uid.is_empty() && namesakes.iter().all(is_another);
    let last = namesakes.last()?;
    // A dump takes minutes, so an owner in it can be older than the dependent's.
    let is_older = last.created.is_some() && last.created < dependent.created;
    (is_replaced && !is_older).then_some(last)
}

/// The dependents of one such owner make one finding.
pub(super) fn replaced_owners(cluster: &Cluster) -> Vec<Diagnosis> {
    let mut replaced = BTreeMap::new();
    for object in &cluster.objects {
        for owner in &object.owners {
            if let Some(new) = replacement(cluster, object, owner) {
                let own_uid = new.evidence(format!("{new} has the UID {}", new.id.uid));
                let (_, evidence) = replaced.entry(&new.id).or_insert((new, vec![own_uid]));
                let words = format!("{object} belongs to the UID {}", owner.uid);
                evidence.push(object.evidence(words));
            }
        }
    }
    let mut found = Vec::new();
    for (new, evidence) in replaced.into_values() {
        let cause = format!(
            "{new} has been made again, and objects of the earlier one remain, where a match by name takes them for its own"
        );
        let fix = "Check that nothing needs them, and delete them. If they are being deleted, see what their finalizers wait for.";
        let lateness = cluster.lateness(new.created, SignedDuration::from_mins(2));
        let diagnosis = Diagnosis::new(Code::OwnerReplaced, new, &cause, fix).showing(evidence);
        found.push(diagnosis.suspected_if(lateness == Lateness::InTime, LATER));
    }
    found
}

/// A Namespace has more of them in its spec.
fn finalizers(object: &Object) -> Vec<String> {
    let mut all: Vec<_> = object.finalizers.iter().map(ToString::to_string).collect();
    for finalizer in items(&object.value()["spec"]["finalizers"]) {
        all.push(text(finalizer).to_owned());
    }
    all
}

/// An owner or a namespace that waits for what is in it follows from that.
pub(super) fn stuck_deletes(cluster: &Cluster) -> Vec<Diagnosis> {
    let mut stuck = Vec::new();
    // By the UID of the owner, or the name of the namespace, that each holds up.
    let mut holders = BTreeMap::new();
    for object in &cluster.objects {
        let lateness = cluster.lateness(object.deleted, TIMEOUT);
        if let Some(deleted) = object.deleted
            && lateness != Lateness::InTime
            && !finalizers(object).is_empty()
        {
            stuck.push((object, deleted, lateness));
            holders.extend(object.owners.iter().map(|owner| (&*owner.uid, &object.id)));
            holders.insert(&*object.id.namespace, &object.id);
        }
    }
    holders.remove("");
    let mut found = Vec::new();
    for (object, deleted, lateness) in stuck {
        let age = match lateness {
            Lateness::Overdue(age) => format!(" for {age:#}"),
            _ => String::new(),
        };
        let held_by = finalizers(object).join(", ");
        let cause = format!("{object} has been waiting{age} to be deleted, held by {held_by}");
        let fix = "Read the log of the controller that owns the finalizer. Removing one by hand leaves behind whatever it was to clean up.";
        let mut evidence = vec![object.evidence(format!("it was deleted at {deleted}"))];
        let id = &object.id;
        for condition in items(&object.value()["status"]["conditions"]) {
            if id.is(NAMESPACE) && condition["status"] == "True" {
                evidence.push(text(&condition["message"]).into());
            }
        }
        let key: &str = if id.is(NAMESPACE) { &id.name } else { &id.uid };
        let holder = holders.get(key).filter(|holder| **holder != id);
        let diagnosis = Diagnosis::new(Code::DeleteStuck, object, &cause, fix)
            .showing(evidence)
            .because_of(holder.map(|holder| holder.subject()));
        found.push(diagnosis.suspected_if(lateness == Lateness::Unknown, LATER));
    }
    found
}
