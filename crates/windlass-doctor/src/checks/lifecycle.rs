//! Objects of any kind that have outlived their owner, or cannot finish being deleted.

use std::collections::BTreeMap;

use jiff::SignedDuration;

use crate::Diagnosis;
use crate::cluster::{Cluster, Lateness};
use crate::object::{NAMESPACE, Object, items, text};

const PATIENCE: SignedDuration = SignedDuration::from_mins(10);
const LATER: &str =
    "The same objects again in ten minutes. A delete that is under way looks like this too.";

/// The dependents of one such owner make one finding.
pub(super) fn replaced_owners(cluster: &Cluster) -> Vec<Diagnosis> {
    let mut by_heir = BTreeMap::<_, (&Object, Vec<String>)>::new();
    for (object, owner) in cluster
        .objects
        .iter()
        .flat_map(|object| object.owners.iter().map(move |owner| (object, owner)))
    {
        let called =
            |namespace| cluster.starting(&[&owner.group, &owner.kind, namespace, &owner.name]);
        let namesakes = Some(called(&owner.namespace))
            .filter(|found| !found.is_empty())
            .unwrap_or_else(|| called(""));
        let is_replaced = !owner.uid.is_empty()
            && namesakes
                .iter()
                .all(|it| !it.id.uid.is_empty() && it.id.uid != owner.uid);
        // A dump takes minutes, so an owner in it can be older than the dependent's.
        let heir = namesakes.last().filter(|heir| {
            is_replaced
                && heir
                    .created
                    .zip(object.created)
                    .is_none_or(|(heir, own)| heir >= own)
        });
        if let Some(heir) = heir {
            let line = object.says(format_args!("{object} belongs to the UID {}", owner.uid));
            by_heir
                .entry(&heir.id)
                .or_insert((heir, Vec::new()))
                .1
                .push(line);
        }
    }
    let found = by_heir.into_values().map(|(heir, lines)| {
        let cause = format!("{heir} has been made again, and objects of the earlier one remain, where a match by name takes them for its own");
        let fix = "Check that nothing needs them, and delete them. If they are being deleted, see what their finalizers wait for.";
        let is_fresh = cluster.lateness(heir.created, SignedDuration::from_mins(2)) == Lateness::InTime;
        let evidence = [heir.says(format_args!("{heir} has the UID {}", heir.id.uid))].into_iter().chain(lines);
        Diagnosis::confirmed("OwnerReplaced", heir, cause, fix).showing(evidence).unless(is_fresh.then_some(LATER))
    });
    found.collect()
}

/// An owner or a namespace that waits for what is in it follows from that.
pub(super) fn stuck_deletes(cluster: &Cluster) -> Vec<Diagnosis> {
    let finalizers = |object: &Object| {
        let of_namespace = items(&object.value()["spec"]["finalizers"])
            .iter()
            .map(|it| text(it).to_owned())
            .collect::<Vec<_>>();
        Vec::from_iter(
            object
                .finalizers
                .iter()
                .map(|it| it.to_string())
                .chain(of_namespace),
        )
    };
    let deleted = cluster
        .objects
        .iter()
        .filter(|object| object.deleted.is_some() && !finalizers(object).is_empty());
    let stuck: Vec<_> = deleted
        .map(|it| (it, cluster.lateness(it.deleted, PATIENCE)))
        .filter(|it| it.1 != Lateness::InTime)
        .collect();
    let mut holders = BTreeMap::new();
    for (object, _) in &stuck {
        holders.extend(
            object
                .owners
                .iter()
                .map(|owner| &owner.uid)
                .chain([&object.id.namespace])
                .filter(|it| !it.is_empty())
                .map(|it| (it, object)),
        );
    }
    let found = stuck.iter().map(|(object, lateness)| {
        let (value, held_by) = (object.value(), finalizers(object).join(", "));
        let age = if let Lateness::Overdue(age) = lateness { format!(" for {age:#}") } else { String::new() };
        let said = items(&value["status"]["conditions"]).iter().filter(|it| object.id.is(NAMESPACE) && it["status"] == "True");
        let fix = "Read the log of the controller that owns the finalizer. Removing one by hand leaves behind whatever it was to clean up.";
        let holder = holders.get(if object.id.is(NAMESPACE) { &object.id.name } else { &object.id.uid }).filter(|it| it.id != object.id);
        Diagnosis::confirmed("DeleteStuck", object, format!("{object} has been waiting{age} to be deleted, held by {held_by}"), fix)
            .showing([object.says(format_args!("it was deleted at {}", object.deleted.unwrap_or_default()))].into_iter().chain(said.map(|it| text(&it["message"]).into())))
            .because_of(holder)
            .unless((*lateness == Lateness::Unknown).then_some(LATER))
    });
    found.collect()
}
