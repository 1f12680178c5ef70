//! Which part of a fleet a forecast has to run. The rest is at rest, and the change does not get there.

use windlass_api::objects::Object;
use windlass_plan::{Objects, Scope};

/// The planner adds whatever waits, which may get a host or an address that the change frees.
pub(super) fn reach(objects: &Objects, changes: &[Object]) -> Scope {
    let mut scope = Scope::nothing();
    for change in changes {
        match (change, objects.get(&change.subject())) {
            (Object::Release(_), _) | (Object::Network(_), Some(_)) => return Scope::Everything,
            (Object::Addon(addon), _) if addon.cluster_subject().is_none() => {
                return Scope::Everything;
            }
            (_, Some(stored)) => scope.touch_owner_of(objects, stored.reference().uid),
            (_, None) => {}
        }
    }
    scope
}
