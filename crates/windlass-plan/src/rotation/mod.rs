//! Replacing a cluster's keys. The new ones are trusted everywhere, then sign, and only then do the old ones go.
//!
//! ```text
//! Making ─► Trusting ─► Signing ─► Rewriting ─► Checking ─► Switching ─► Dropping ─► Clearing
//!           rollout     rollout    the spoke    the user    rollout      rollout     the spoke
//! ```
//!
//! A stage that has nothing to do for the keys in question is left out.

mod begin;
mod turns;
mod users;
mod waits;

pub(crate) use begin::is_due;
use waits::{Outcome, rotating, spoke_has_done};
use windlass_api::objects::{Cluster, KeyKind, KeyRole, Rotation, RotationStage};
use windlass_api::{Code, Meta};

use crate::engine::{Action, Pass};
use crate::facts::keys;
use crate::wait::Step;

/// `is_calm` says that nothing else is changing the replicas.
pub(crate) fn plan<'v>(pass: &mut Pass<'v>, cluster: &'v Cluster, is_calm: bool) -> Outcome {
    let view = pass.view;
    let stored = cluster.keys();
    let mut next = Outcome {
        keys: stored.clone(),
        wait: None,
        notice: None,
    };
    if keys::lost(view, cluster).is_some() {
        return next;
    }
    let is_dropping = delete_old_sets(pass, cluster);
    let Some(rotation) = &stored.rotation else {
        begin::consider(pass, cluster, &mut next);
        return next;
    };
    let mut rotation = rotation.clone();
    let step = match rotation.stage {
        RotationStage::Making => make(pass, cluster, &rotation),
        RotationStage::Rewriting => {
            spoke_has_done(view, cluster, "writing every Secret again").map(drop)
        }
        RotationStage::Checking => users::check(pass, cluster, &mut rotation),
        RotationStage::Clearing if is_dropping => Err(rotating("deleting the old keys")),
        RotationStage::Clearing => {
            spoke_has_done(view, cluster, "clearing the old keys away").map(drop)
        }
        _ => turns::roll_out(pass, cluster, &mut rotation, &mut next.keys, is_calm),
    };
    match step {
        Err(wait) if wait.code == Code::OldKeysInUse => next.notice = Some(wait),
        Err(wait) => next.wait = Some(wait),
        Ok(()) if rotation.stage == RotationStage::Clearing => {
            next.keys.rotation = None;
            next.keys.rotated = Some(view.this_second());
            next.wait = (cluster.open_rotation_request()).map(|_| rotating("beginning again"));
            return next;
        }
        Ok(()) => {
            if rotation.stage == RotationStage::Signing && rotation.cuts_pods_off() {
                next.keys.unbridged = rotation.set;
            }
            rotation.stage = stage_after(&rotation);
            rotation.since = view.this_second();
            next.wait = Some(rotating("going on to the next stage"));
        }
    }
    if rotation.replaces(KeyKind::Ca) && next.keys.replicas.set == rotation.set {
        if next.keys.replicas.role >= KeyRole::Signing {
            next.keys.authority = rotation.set;
        }
        if next.keys.replicas.role == KeyRole::Alone {
            next.keys.oldest_authority = rotation.set;
        }
    }
    next.keys.rotation = Some(rotation);
    next
}

fn stage_after(rotation: &Rotation) -> RotationStage {
    use RotationStage::*;
    match rotation.stage {
        Making => Trusting,
        Trusting => Signing,
        Signing if rotation.replaces(KeyKind::EncryptionKey) => Rewriting,
        Signing | Rewriting => Checking,
        Checking if rotation.cuts_pods_off() => Switching,
        Checking | Switching => Dropping,
        Dropping | Clearing => Clearing,
    }
}

fn make(pass: &mut Pass, cluster: &Cluster, rotation: &Rotation) -> Step {
    if (pass.view.world.keys).contains_key(&(cluster.id(), rotation.set)) {
        return Ok(());
    }
    let making = Action::RenewKeys(cluster.reference(), rotation.set, rotation.keys.clone());
    pass.act(cluster.id(), making);
    Err(rotating("making the new keys"))
}

/// Deletes the sets that no Machine is given any more, and says whether there are any.
fn delete_old_sets(pass: &mut Pass, cluster: &Cluster) -> bool {
    let oldest = cluster.keys().sets().next();
    let stored = pass.view.world.keys_of(cluster.id());
    let old = Vec::from_iter(stored.filter(|(set, _)| Some(*set) < oldest));
    for &(set, place) in &old {
        pass.act(
            cluster.id(),
            Action::DropKeys(cluster.id(), set, place.clone()),
        );
    }
    !old.is_empty()
}
