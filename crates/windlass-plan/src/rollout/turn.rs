//! One node's way through its turn.

use windlass_api::{
    Meta,
    objects::{Before, Machine, NodeProgress, Phase, Turn},
    protocol::NodeState,
    tuning::Disruption,
};

use super::{Round, orders};
use crate::{Code, Wait, machine::waiting_since, maintenance, readiness, removal};

/// How long a node must stay healthy. A kubelet passes its health check before it has started all of its parts.
const SOAK_SECONDS: u32 = 5;
/// How long a process must keep failing. One that starts before containerd listens fails once, and recovers.
const FAILING_SECONDS: u32 = 10;

/// How long a node has to come back.
pub(super) fn patience(disruption: Disruption) -> u32 {
    if disruption == Disruption::Reboot { 1200 } else { 300 }
}

enum Verdict {
    Healthy,
    Unsettled,
    Unknown,
    Failed(Wait),
}

impl Round<'_, '_> {
    pub(super) fn advance(&mut self, machine: &Machine) {
        let Some(node @ NodeProgress { turn: Some(turn), .. }) = &self.rollout.nodes.get(&machine.id()).cloned() else {
            return;
        };
        let (view, now) = (self.pass.view, self.pass.view.now);
        let then = |phase| Some(Turn { phase, since: now, healthy_since: None, ..turn.clone() });
        let finish = || then(Phase::Returning).filter(|_| turn.cordons);
        let next = match turn.phase {
            Phase::Draining => self.after_drain(machine, node, turn),
            Phase::Parked if !maintenance::wants_drain(view, machine) => finish(),
            Phase::Applying => match self.verdict(machine, node, turn) {
                Verdict::Healthy => {
                    let (since, to) = (turn.healthy_since.unwrap_or(now), node.ordered_revision());
                    let is_safe = self.is_proven(to) && self.disruption(node.revision, to) == Disruption::Live;
                    if is_safe || self.pass.has_lasted(since, SOAK_SECONDS) {
                        self.node(machine).revision = to;
                        finish()
                    } else {
                        Some(Turn { healthy_since: Some(since), ..turn.clone() })
                    }
                }
                // A new node that fails with what works on its fellows is at fault itself, and has nothing to go back to.
                Verdict::Failed(why) if turn.was != Before::New || !self.is_proven(node.ordered_revision()) => {
                    self.stop(machine, turn, &why);
                    then(Phase::Reverting)
                }
                Verdict::Unknown => Some(turn.clone()),
                _ => Some(Turn { healthy_since: None, ..turn.clone() }),
            },
            Phase::Reverting if orders::outcome(view, machine).is_some() => finish(),
            Phase::Returning => {
                let spoke = view.spoke_of(self.cluster.id());
                let is_open =
                    spoke.is_some_and(|spoke| spoke.marked.get(&machine.id()) == Some(&(node.revision, false)));
                Some(turn.clone()).filter(|_| !is_open)
            }
            Phase::Parked | Phase::Reverting => Some(turn.clone()),
        };
        self.node(machine).turn = next;
    }

    /// Until a drain has ended, it serves whatever is wanted of the node now, or is called off.
    fn after_drain(&mut self, machine: &Machine, node: &NodeProgress, turn: &Turn) -> Option<Turn> {
        let (view, target) = (self.pass.view, self.rollout.target);
        let is_drained =
            view.spoke_of(self.cluster.id()).and_then(|it| it.nodes.get(&machine.id())) == Some(&NodeState::Drained);
        let disruption = self.disruption(node.revision, target);
        if let Some(time) = removal::forced_at(view, machine) {
            self.pass.has_come(time);
        }
        let is_binding = self.halt.as_ref().is_some_and(|halt| halt.code == Code::Allocating);
        let (to, phase) = if maintenance::wants_drain(view, machine) {
            (None, if is_drained { Phase::Parked } else { Phase::Draining })
        } else if turn.to.is_some() && is_binding {
            (turn.to, Phase::Draining)
        } else if turn.to.is_none()
            || disruption < Disruption::Drain
            || self.obstacle().is_some()
            || self.is_allowed(disruption).is_err()
        {
            (turn.to, Phase::Returning)
        } else {
            let is_due = is_drained && self.is_calm() && self.has_room_for_trial(&[Phase::Applying]);
            (Some(target), if is_due { Phase::Applying } else { Phase::Draining })
        };
        Some(Turn { to, phase, since: if phase == turn.phase { turn.since } else { view.now }, ..turn.clone() })
    }

    fn verdict(&mut self, machine: &Machine, node: &NodeProgress, turn: &Turn) -> Verdict {
        let (view, to) = (self.pass.view, node.ordered_revision());
        let host = view.host_of(machine).filter(|host| view.is_silent(host) || view.host_report(host).is_some());
        let (Some(_), Some(spoke)) = (host, view.spoke_of(self.cluster.id())) else { return Verdict::Unknown };
        // It need not come back better than it was.
        let is_excused = |code| match code {
            Code::NodeNotReady => turn.was == Before::NotReady,
            Code::PodNetworkMissing => turn.was != Before::Ready,
            code => code == Code::TuningDrift,
        };
        let trouble = match orders::outcome(view, machine) {
            Some(Err(error)) => return Verdict::Failed(Wait::new(Code::AgentError).cause(error)),
            None => Wait::new(Code::Tuning).cause("its agent has not come back"),
            Some(Ok(())) => match readiness::worker_serving(view, self.cluster, machine) {
                Err(wait) if !is_excused(wait.code) => wait,
                _ if spoke.marked.get(&machine.id()).is_some_and(|(revision, _)| *revision == to) => {
                    return Verdict::Healthy;
                }
                _ => Wait::new(Code::Tuning).cause("its Node has not been given its labels and taints"),
            },
        };
        let failing = waiting_since(machine, Code::ComponentFailing).filter(|_| trouble.code == Code::ComponentFailing);
        let is_hopeless = failing.is_some_and(|since| self.pass.has_lasted(since.max(turn.since), FAILING_SECONDS))
            || self.pass.has_lasted(turn.since, patience(self.disruption(node.revision, to)));
        if is_hopeless { Verdict::Failed(trouble) } else { Verdict::Unsettled }
    }

    fn stop(&mut self, machine: &Machine, turn: &Turn, why: &Wait) {
        let found = why.finding(&machine.subject(), true);
        let cause = format!("{} did not come back healthy, and is reverted: {}", machine.subject(), found.cause);
        if turn.to == Some(self.rollout.target) {
            let stopped = Wait::new(Code::RolloutStopped).cause(cause).evidence(found.evidence);
            self.rollout.failure = Some(stopped.finding(&machine.subject(), true));
        }
    }
}
