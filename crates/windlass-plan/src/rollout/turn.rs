//! One node's way through its turn.

use windlass_api::Meta;
use windlass_api::objects::{Before, Machine, NodeProgress, Phase, Turn};
use windlass_api::protocol::{NodeState, PodTrial};
use windlass_api::tuning::Disruption;

use super::{Round, orders};
use crate::machine::waiting_since;
use crate::{Code, Wait, maintenance, readiness, removal};

/// How long a node must stay healthy. A kubelet passes its health check before it has started all of its parts.
const SOAK_SECONDS: u32 = 5;
/// How long a process must keep failing. One that starts before containerd listens fails once, and recovers.
const FAILING_SECONDS: u32 = 10;

/// How long after its start a trial of a pod that has failed on a new node is repeated.
const RETRIAL_SECONDS: u32 = 300;

/// How long a node has to come back.
pub(super) fn patience(disruption: Disruption) -> u32 {
    if disruption == Disruption::Reboot {
        1200
    } else {
        300
    }
}

enum Verdict {
    /// It is no worse than it was. It vouches for its tuning if it is Ready.
    Back {
        vouches: bool,
    },
    /// It is healthy, but not for long enough, or no pod has worked on it yet.
    Watched,
    Unsettled,
    Unknown,
    Failed(Wait),
}

/// A node need not come back better than it was.
fn is_excused(trouble: Code, was: Before) -> bool {
    match trouble {
        Code::TuningDrift => true,
        Code::PodNetworkMissing => was != Before::Ready,
        Code::NodeNotReady => matches!(was, Before::NotReady | Before::Broken),
        _ => was == Before::Broken,
    }
}

impl Round<'_, '_> {
    pub(super) fn advance(&mut self, machine: &Machine) {
        let Some(
            node @ NodeProgress {
                turn: Some(turn), ..
            },
        ) = &self.rollout.nodes.get(&machine.id()).cloned()
        else {
            return;
        };
        let (view, now) = (self.pass.view, self.pass.view.now);
        let then = |phase| {
            Some(Turn {
                phase,
                since: now,
                healthy_since: None,
                ..turn.clone()
            })
        };
        let finish = || then(Phase::Returning).filter(|_| turn.cordons);
        let has_healthy_addons = view.spoke_of(self.cluster.id()).is_some()
            && crate::addon::troubles(view, self.cluster).is_empty();
        let next = match turn.phase {
            Phase::Draining => self.after_drain(machine, node, turn),
            Phase::Parked if !maintenance::wants_drain(view, machine) => finish(),
            Phase::Applying
                if !turn.cordons && !node.is_new() && super::needs_drain(view, machine) =>
            {
                None
            }
            Phase::Applying => match self.verdict(machine, node, turn) {
                Verdict::Back { vouches } => {
                    // A new node that was given up on has only been slow.
                    let (to, target) = (node.ordered_revision(), self.rollout.target);
                    self.rollout
                        .failure
                        .take_if(|it| to == target && it.subject == machine.subject().to_string());
                    (self.node(machine).revision, self.node(machine).vouches) = (to, vouches);
                    then(Phase::Returning).filter(|_| {
                        turn.cordons || (turn.addons_were_healthy && !has_healthy_addons)
                    })
                }
                Verdict::Watched => Some(Turn {
                    healthy_since: turn.healthy_since.or(Some(now)),
                    ..turn.clone()
                }),
                Verdict::Failed(why) if node.is_new() => {
                    self.after_false_start(machine, turn, &why)
                }
                Verdict::Failed(why) => {
                    self.stop(
                        machine,
                        turn,
                        &why,
                        "did not come back healthy, and is reverted",
                    );
                    then(Phase::Reverting)
                }
                Verdict::Unknown => Some(turn.clone()),
                Verdict::Unsettled => Some(Turn {
                    healthy_since: None,
                    ..turn.clone()
                }),
            },
            // An agent that cannot go back keeps trying, for as long as a node has to come back.
            Phase::Reverting => match orders::outcome(view, machine) {
                Some(outcome)
                    if outcome.is_ok()
                        || self
                            .pass
                            .has_lasted(turn.since, patience(Disruption::Reboot)) =>
                {
                    finish()
                }
                _ => Some(turn.clone()),
            },
            Phase::Returning => {
                let spoke = view.spoke_of(self.cluster.id());
                let is_open = spoke.is_some_and(|spoke| {
                    spoke.marked.get(&machine.id()) == Some(&(node.revision, false))
                });
                // A newer target may be what mends the add-ons.
                let is_awaited = orders::awaits_addons(node)
                    && node.revision == self.rollout.target
                    && !has_healthy_addons;
                Some(turn.clone()).filter(|_| !is_open || is_awaited)
            }
            Phase::Parked => Some(turn.clone()),
        };
        self.node(machine).turn = next;
    }

    /// A new node has nothing to go back to, and is not to start untuned. It stays as it is until there is another
    /// revision for it. If it fails with one that works on its fellows, the fault is its own.
    fn after_false_start(&mut self, machine: &Machine, turn: &Turn, why: &Wait) -> Option<Turn> {
        if turn.to.is_some_and(|to| !self.is_proven(to)) && self.rollout.failure.is_none() {
            self.stop(machine, turn, why, "did not come up");
        }
        Some(
            match self
                .first_revision()
                .filter(|other| Some(*other) != turn.to)
            {
                // A pod that has failed on it is tried again, but not at once.
                None if why.code == Code::PodTrial
                    && !self.pass.has_lasted(turn.healthy_since?, RETRIAL_SECONDS) =>
                {
                    turn.clone()
                }
                None => Turn {
                    healthy_since: None,
                    ..turn.clone()
                },
                // It may have been given pods meanwhile, and a Machine that is deleted is drained.
                Some(to) if self.disruption(machine, turn.to?, to) >= Disruption::Drain => {
                    self.pass.delete(machine);
                    turn.clone()
                }
                to => Turn {
                    to,
                    since: self.pass.view.now,
                    healthy_since: None,
                    ..turn.clone()
                },
            },
        )
    }

    /// Until a drain has ended, it serves whatever is wanted of the node now, or is called off.
    fn after_drain(&mut self, machine: &Machine, node: &NodeProgress, turn: &Turn) -> Option<Turn> {
        let (view, target) = (self.pass.view, self.rollout.target);
        let is_drained = view
            .spoke_of(self.cluster.id())
            .and_then(|it| it.nodes.get(&machine.id()))
            == Some(&NodeState::Drained);
        let disruption = self.disruption(machine, node.revision, target);
        if let Some(time) = removal::forced_at(view, machine) {
            self.pass.has_come(time);
        }
        let is_binding = self
            .halt
            .as_ref()
            .is_some_and(|halt| halt.code == Code::Allocating);
        let (to, phase) = if maintenance::wants_drain(view, machine) {
            (
                None,
                if is_drained {
                    Phase::Parked
                } else {
                    Phase::Draining
                },
            )
        } else if turn.to.is_some() && is_binding {
            (turn.to, Phase::Draining)
        } else if turn.to.is_none()
            || disruption < Disruption::Drain
            || self.obstacle().is_some()
            || self.check_staging(machine, node.revision).is_err()
            || self.is_allowed(disruption).is_err()
        {
            (turn.to, Phase::Returning)
        } else {
            let is_due =
                is_drained && self.is_calm() && self.has_room_for_trial(&[Phase::Applying]);
            (
                Some(target),
                if is_due {
                    Phase::Applying
                } else {
                    Phase::Draining
                },
            )
        };
        Some(Turn {
            to,
            phase,
            since: if phase == turn.phase {
                turn.since
            } else {
                view.now
            },
            ..turn.clone()
        })
    }

    fn verdict(&mut self, machine: &Machine, node: &NodeProgress, turn: &Turn) -> Verdict {
        let (view, to) = (self.pass.view, node.ordered_revision());
        let host = view
            .host_of(machine)
            .filter(|host| view.is_silent(host) || view.host_report(host).is_some());
        let (Some(_), Some(spoke)) = (host, view.spoke_of(self.cluster.id())) else {
            return Verdict::Unknown;
        };
        let is_marked = spoke
            .marked
            .get(&machine.id())
            .is_some_and(|(revision, _)| *revision == to);
        let trouble = match (
            orders::outcome(view, machine),
            readiness::worker_serving(view, self.cluster, machine).err(),
        ) {
            (Some(Err(error)), _) => {
                return Verdict::Failed(Wait::new(Code::AgentError).cause(error));
            }
            (None, _) => Wait::new(Code::Tuning).cause("its agent has not come back"),
            (_, Some(wait)) if !is_excused(wait.code, turn.was) => wait,
            _ if !is_marked => {
                Wait::new(Code::Tuning).cause("its Node has not been given its labels and taints")
            }
            (_, wait) => return self.watch(machine, node, turn, wait.map(|wait| wait.code)),
        };
        let failing = waiting_since(machine, Code::ComponentFailing)
            .filter(|_| trouble.code == Code::ComponentFailing);
        let is_hopeless = failing
            .is_some_and(|since| self.pass.has_lasted(since.max(turn.since), FAILING_SECONDS))
            || self.pass.has_lasted(
                turn.since,
                patience(self.disruption(machine, node.revision, to)),
            );
        if is_hopeless {
            Verdict::Failed(trouble)
        } else {
            Verdict::Unsettled
        }
    }

    /// For a node that is no worse than it was. `excused` is what it still waits for.
    fn watch(
        &mut self,
        machine: &Machine,
        node: &NodeProgress,
        turn: &Turn,
        excused: Option<Code>,
    ) -> Verdict {
        let (view, to) = (self.pass.view, node.ordered_revision());
        let vouches = excused.is_none_or(|code| is_excused(code, Before::New));
        if !turn.cordons
            && self.is_proven(to)
            && self.disruption(machine, node.revision, to) == Disruption::Live
        {
            return Verdict::Back { vouches };
        }
        let has_soaked = self
            .pass
            .has_lasted(turn.healthy_since.unwrap_or(view.now), SOAK_SECONDS);
        let can_run_pods = excused.is_none_or(|code| code == Code::TuningDrift);
        match orders::pod_trial(view, machine) {
            _ if !can_run_pods && has_soaked => Verdict::Back { vouches },
            Some(PodTrial::Passed) if has_soaked => Verdict::Back { vouches },
            Some(PodTrial::Failed(_)) if turn.was == Before::Broken => {
                Verdict::Back { vouches: false }
            }
            Some(PodTrial::Failed(why)) if can_run_pods => Verdict::Failed(
                Wait::new(Code::PodTrial)
                    .cause("no pod works on it")
                    .evidence([why.clone()]),
            ),
            _ => Verdict::Watched,
        }
    }

    fn stop(&mut self, machine: &Machine, turn: &Turn, why: &Wait, what: &str) {
        let found = why.finding(&machine.subject(), true);
        let cause = format!("{} {what}: {}", machine.subject(), found.cause);
        if turn.to == Some(self.rollout.target) {
            let stopped = Wait::new(Code::RolloutStopped)
                .cause(cause)
                .evidence(found.evidence);
            self.rollout.failure = Some(stopped.finding(&machine.subject(), true));
        }
    }
}
