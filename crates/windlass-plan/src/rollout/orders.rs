//! What a stored rollout tells agents and the spoke, and says of each Machine.

use windlass_api::Meta;
use windlass_api::objects::{Machine, NodeProgress, Phase, Rollout};
use windlass_api::protocol::{Attempt, Marks, NodeState, PodTrial};
use windlass_api::tuning::{Disruption, Tuning};

use super::turn::patience;
use crate::pass::Pass;
use crate::view::View;
use crate::{Code, Wait, maintenance};

pub(crate) fn rollout_of<'w>(view: &View<'w>, worker: &Machine) -> Option<&'w Rollout> {
    view.pool(worker.spec.pool.as_ref()?)?.rollout()
}

/// Whether a worker is to keep its kubelet back until its pool has chosen its tuning.
pub(crate) fn is_held_back(view: &View, worker: &Machine) -> bool {
    rollout_of(view, worker).is_some() && view.progress_of(worker).is_none()
}

pub(crate) fn tuning(view: &View, worker: &Machine) -> Tuning {
    let node = rollout_of(view, worker).zip(view.progress_of(worker));
    node.map(|(rollout, node)| rollout.tuning(node.ordered_revision()))
        .unwrap_or_default()
}

/// What a node's turn takes, there or back.
fn disruption(rollout: &Rollout, node: &NodeProgress) -> Disruption {
    let to = node
        .turn
        .as_ref()
        .and_then(|turn| turn.to)
        .unwrap_or(node.revision);
    rollout
        .tuning(to)
        .disruption_from(&rollout.tuning(node.revision))
}

pub(crate) fn attempt(view: &View, worker: &Machine) -> Option<Attempt> {
    let (rollout, node) = rollout_of(view, worker).zip(view.progress_of(worker))?;
    let turn = node
        .turn
        .as_ref()
        .filter(|turn| matches!(turn.phase, Phase::Applying | Phase::Reverting))?;
    let is_trial = turn.phase == Phase::Applying;
    Some(Attempt {
        revision: node.ordered_revision(),
        began: turn.since,
        is_trial,
        may_reboot: node.is_new() || disruption(rollout, node) == Disruption::Reboot,
        is_first: node.is_new(),
        is_drained: turn.cordons || node.is_new(),
    })
}

/// What a worker's agent says of its present attempt, once it has made it.
pub(super) fn outcome<'w>(view: &View<'w>, worker: &Machine) -> Option<&'w Result<(), String>> {
    let (made, outcome) = view.report_of(worker)?.tuned.as_ref()?;
    (Some(*made) == attempt(view, worker)).then_some(outcome)
}

pub(crate) fn marks(view: &View, worker: &Machine) -> Option<Marks> {
    let (node, tuning) = (
        view.progress_of(worker).filter(|_| !worker.is_deleting())?,
        tuning(view, worker),
    );
    Some(Marks {
        revision: node.ordered_revision(),
        labels: tuning.labels,
        taints: tuning.taints.into_values().collect(),
        keeps_cordon: is_cordoned(node),
        is_on_trial: node.phase() == Some(Phase::Applying),
        is_new: node.is_new(),
        pod_trial: pod_trial_order(node),
    })
}

/// A pod is tried on a node each time that it has become healthy with what it is being given.
fn pod_trial_order(node: &NodeProgress) -> Option<jiff::Timestamp> {
    node.turn
        .as_ref()
        .filter(|turn| turn.phase == Phase::Applying)?
        .healthy_since
}

/// What the spoke says of the pod that is to be tried on a worker now.
pub(super) fn pod_trial<'w>(view: &View<'w>, worker: &Machine) -> Option<&'w PodTrial> {
    let (ordered, trial) = view
        .spoke_of(worker.spec.cluster.uid)?
        .pod_trials
        .get(&worker.id())?;
    (Some(*ordered) == pod_trial_order(view.progress_of(worker)?)).then_some(trial)
}

/// Whether a node has taken its change, and its turn lasts until the add-ons are healthy again.
pub(super) fn awaits_addons(node: &NodeProgress) -> bool {
    let turn = node
        .turn
        .as_ref()
        .filter(|turn| turn.phase == Phase::Returning);
    turn.is_some_and(|turn| turn.addons_were_healthy && turn.to == Some(node.revision))
}

pub(crate) fn is_cordoned(node: &NodeProgress) -> bool {
    node.turn
        .as_ref()
        .is_some_and(|turn| turn.cordons && turn.phase != Phase::Returning)
}

/// What a worker's turn has it wait for, where that says more than its health would.
pub(crate) fn wait_of(pass: &mut Pass, worker: &Machine, health: Option<Wait>) -> Option<Wait> {
    let view = pass.view;
    let (Some(rollout), Some(pool)) = (rollout_of(view, worker), &worker.spec.pool) else {
        return health;
    };
    let Some(node) = view.progress_of(worker) else {
        let is_waiting = health
            .as_ref()
            .is_some_and(|it| matches!(it.code, Code::ComponentStarting | Code::NodeNotRegistered));
        return if is_waiting {
            Some(Wait::new(Code::AwaitingTuning).below(pool.subject()))
        } else {
            health
        };
    };
    let Some(turn) = &node.turn else {
        return health;
    };
    let state = view
        .spoke_of(worker.spec.cluster.uid)
        .map(|spoke| spoke.nodes.get(&worker.id()));
    let disruption = disruption(rollout, node);
    Some(match (turn.phase, outcome(view, worker)) {
        (Phase::Parked, _) => view.host_of(worker).map(maintenance::drained).or(health)?,
        (Phase::Draining | Phase::Returning, _) if state.is_none() => return health,
        (Phase::Draining, _) => {
            let remaining = if let Some(Some(NodeState::Draining(remaining))) = state {
                remaining.clone()
            } else {
                Vec::new()
            };
            health
                .filter(|it| it.code == Code::NodeDead)
                .unwrap_or(Wait::new(Code::Draining).evidence(remaining))
        }
        (Phase::Returning, _) => {
            let cluster = view
                .cluster(&worker.spec.cluster)
                .filter(|_| awaits_addons(node));
            let trouble = cluster
                .and_then(|cluster| crate::addon::troubles(view, cluster).into_iter().next());
            trouble.unwrap_or(Wait::new(Code::Uncordoning))
        }
        _ if let Some(PodTrial::Running(why)) = pod_trial(view, worker) => {
            health.unwrap_or(Wait::new(Code::PodTrial).evidence([why.clone()]))
        }
        (_, None)
            if disruption == Disruption::Reboot
                && !pass.has_lasted(turn.since, patience(disruption)) =>
        {
            Wait::new(Code::Rebooting)
        }
        (_, Some(Err(error))) => Wait::new(Code::AgentError).cause(error),
        (Phase::Reverting, _) => {
            health.unwrap_or(Wait::new(Code::Tuning).cause("what it had before is being put back"))
        }
        _ if let Some(release) = rollout
            .release(node.ordered_revision())
            .filter(|it| **it != worker.spec.release) =>
        {
            health.unwrap_or(
                Wait::new(Code::Upgrading).cause(format!("it is going to {}", release.name)),
            )
        }
        _ => health.unwrap_or(Wait::new(Code::Tuning)),
    })
}
