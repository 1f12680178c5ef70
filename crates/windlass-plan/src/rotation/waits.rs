//! What the stages of a rotation wait for.

use windlass_api::objects::{Cluster, KeyStatus};
use windlass_api::protocol::Leftovers;
use windlass_api::{Code, Meta};

use crate::facts::{View, keys};
use crate::wait::{Step, Wait};

/// The next state of a cluster's keys, and what that waits for.
pub(crate) struct Outcome {
    pub keys: KeyStatus,
    pub wait: Option<Wait>,
    /// What only a user can end, and harms nothing meanwhile.
    pub notice: Option<Wait>,
}

pub(super) fn rotating(activity: impl std::fmt::Display) -> Wait {
    Wait::new(Code::Rotating).doing("its keys are being rotated:", activity)
}

/// What has come of the spoke's order in the present stage.
pub(super) fn spoke_has_done<'v>(
    view: &View<'v>,
    cluster: &Cluster,
    activity: &str,
) -> Step<&'v Leftovers> {
    let Some(spoke) = view.spoke_of(cluster.id()) else {
        let holder = view.spoke_holder(cluster.id());
        let wait = rotating(activity);
        return Err(match holder {
            Some((replica, _)) => wait.below(replica.subject()),
            None => wait,
        });
    };
    match &spoke.rotation {
        Some((order, outcome)) if Some(*order) == keys::order(cluster) => {
            outcome.as_ref().map_err(|why| {
                Wait::new(Code::RotationFailing).cause(format!("{activity} fails: {why}"))
            })
        }
        _ => Err(rotating(activity)),
    }
}
