//! Add-ons: bound once to a cluster, whose spoke applies them and says how they are.

use windlass_api::objects::{Addon, Part};
use windlass_api::protocol::AddonReport;
use windlass_api::{ABANDON, ClusterId, Code, Meta, Reason, Reference};

use crate::engine::Pass;
use crate::facts::{View, addons};
use crate::wait::{Step, Wait};

pub(crate) fn plan(pass: &mut Pass, addon: &Addon) {
    let view = pass.view;
    let bound = addon.bound_cluster();
    if bound.is_some_and(|cluster| view.is_frozen(cluster.uid)) || !pass.hold(addon) {
        return;
    }
    if view.is_cluster_ending(addon) {
        return pass.discard(addon, Reason::OwnerDeleted);
    }
    let mut next = addon.clone();
    let step = match bound {
        Some(bound) => follow(view, bound, addon),
        None if addon.is_deleting() => Ok(()),
        None => view.cluster_named_by(addon).and_then(|cluster| {
            next.status.get_or_insert_default().cluster = Some(cluster.reference());
            Err(Wait::new(Code::Allocating))
        }),
    };
    pass.conclude(addon, next, step.err().into_iter().collect(), Vec::new());
}

/// Waits until the spoke has applied it, or has removed it.
fn follow(view: &View, bound: &Reference<ClusterId>, addon: &Addon) -> Step {
    let cluster = view.live_cluster(bound)?;
    if !addon.is_deleting() {
        return addons::healthy(view, cluster, addon);
    }
    // Nothing is applied to a cluster before it is initialized.
    if !cluster.is_initialized() || addon.has_flag(ABANDON) {
        return Ok(());
    }
    match addons::report(view, cluster, addon)? {
        Some(AddonReport::Removed) => Ok(()),
        Some(AddonReport::Failed(why)) => Err(Wait::new(Code::AddonRemoving).evidence(why.clone())),
        _ => Err(Wait::new(Code::AddonRemoving)),
    }
}
