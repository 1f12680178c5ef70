//! What a pool's stored rollout asks of each of its nodes, and what has come of that.

use jiff::Timestamp;
use windlass_api::objects::{Machine, NodePool, NodeProgress, Phase, Rollout};
use windlass_api::protocol::{Attempt, NodeState, PodTrial};
use windlass_api::tuning::{Disruption, Tuning};
use windlass_api::{Meta, Reference, ReleaseId};

use super::view::View;

/// How many workers a pool is to have now.
pub(crate) fn size(pool: &NodePool, rollout: Option<&Rollout>) -> usize {
    let mut size = pool.size();
    if size > 0 && rollout.is_some_and(|rollout| rollout.surging) {
        size += pool.spec.max_surge.unwrap_or(0);
    }
    size as usize
}

/// Whether a worker is to keep its kubelet back until its pool has chosen its tuning.
pub(crate) fn is_held_back(view: &View, worker: &Machine) -> bool {
    view.rollout_of(worker).is_some() && view.progress_of(worker).is_none()
}

/// Whether a worker is known to have a Node, which may have been given pods.
pub(crate) fn has_registered(view: &View, worker: &Machine) -> bool {
    !matches!(view.node_of(worker), None | Some(NodeState::Absent))
}

/// Whether a worker runs something else than the hub remembers, and must be drained to be put right.
pub(crate) fn needs_drain(view: &View, worker: &Machine) -> bool {
    view.reports(worker, |report| report.needs_drain)
}

/// The tuning that a worker is to have at this moment.
pub(crate) fn tuning(view: &View, worker: &Machine) -> Tuning {
    match view.rollout_of(worker).zip(view.progress_of(worker)) {
        Some((rollout, node)) => rollout.tuning(node.ordered_revision()),
        None => Tuning::default(),
    }
}

/// The Release that a node is to be given on its way between two revisions, if they differ in that.
pub(crate) fn new_release<'r>(
    rollout: &'r Rollout,
    worker: &'r Machine,
    from: u32,
    to: u32,
) -> Option<&'r Reference<ReleaseId>> {
    let release = |revision| rollout.release(revision).unwrap_or(&worker.spec.release);
    (release(to) != release(from)).then(|| release(to))
}

/// What it takes to bring a node from one revision to another.
pub(crate) fn disruption(
    view: &View,
    rollout: &Rollout,
    worker: &Machine,
    from: u32,
    to: u32,
) -> Disruption {
    let for_tuning = rollout.tuning(to).disruption_from(&rollout.tuning(from));
    if new_release(rollout, worker, from, to).is_some() || needs_drain(view, worker) {
        return for_tuning.max(Disruption::Drain);
    }
    for_tuning
}

/// Whether a node's turn takes a reboot, there or back.
pub(crate) fn takes_reboot(rollout: &Rollout, node: &NodeProgress) -> bool {
    let to = node.turn.as_ref().and_then(|turn| turn.to);
    let new = rollout.tuning(to.unwrap_or(node.revision));
    new.disruption_from(&rollout.tuning(node.revision)) == Disruption::Reboot
}

/// How many seconds a node has to come back.
pub(crate) fn patience(disruption: Disruption) -> u32 {
    match disruption {
        Disruption::Reboot => 1200,
        _ => 300,
    }
}

/// The try at a revision that a worker's agent is to make.
pub(crate) fn attempt(view: &View, worker: &Machine) -> Option<Attempt> {
    let node = view.progress_of(worker)?;
    let turn = node.turn.as_ref()?;
    if !matches!(turn.phase, Phase::Applying | Phase::Reverting) {
        return None;
    }
    Some(Attempt {
        revision: node.ordered_revision(),
        began: turn.since,
        is_trial: turn.phase == Phase::Applying,
        may_reboot: node.is_new() || takes_reboot(view.rollout_of(worker)?, node),
        is_first: node.is_new(),
        is_drained: turn.cordons || node.is_new(),
    })
}

/// What a worker's agent says of its present attempt, once it has made it.
pub(crate) fn outcome<'w>(view: &View<'w>, worker: &Machine) -> Option<&'w Result<(), String>> {
    let (made, outcome) = view.report_of(worker)?.tuned.as_ref()?;
    (Some(*made) == attempt(view, worker)).then_some(outcome)
}

/// A pod is tried on a node each time that it has become healthy with what it is being given.
pub(crate) fn pod_trial_order(node: &NodeProgress) -> Option<Timestamp> {
    match &node.turn {
        Some(turn) if turn.phase == Phase::Applying => turn.healthy_since,
        _ => None,
    }
}

/// What the spoke says of the pod that is to be tried on a worker now.
pub(crate) fn pod_trial<'w>(view: &View<'w>, worker: &Machine) -> Option<&'w PodTrial> {
    let spoke = view.spoke_of(worker.spec.cluster.uid)?;
    let (ordered, trial) = spoke.pod_trials.get(&worker.id())?;
    (Some(*ordered) == pod_trial_order(view.progress_of(worker)?)).then_some(trial)
}

/// Whether a node has taken its change, and its turn lasts until the add-ons are healthy again.
pub(crate) fn awaits_addons(node: &NodeProgress) -> bool {
    node.turn.as_ref().is_some_and(|turn| {
        turn.phase == Phase::Returning && turn.addons_were_healthy && turn.to == Some(node.revision)
    })
}

pub(crate) fn is_cordoned(node: &NodeProgress) -> bool {
    let turn = node.turn.as_ref();
    turn.is_some_and(|turn| turn.cordons && turn.phase != Phase::Returning)
}

/// The pods and volumes that are still on a node that is being drained.
pub(crate) fn remaining(view: &View, worker: &Machine) -> Vec<String> {
    match view.node_of(worker) {
        Some(NodeState::Draining(remaining)) => remaining.clone(),
        _ => Vec::new(),
    }
}
