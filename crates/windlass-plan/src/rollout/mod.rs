//! The one way in which a node is disrupted on purpose: it gets a turn, within its pool's budget.
//!
//! ```text
//!          ┌► Parked ───────────────┐       for its host's maintenance
//! Draining ┴► Applying ─┬───────────┼► Returning
//!                       └► Reverting┘       and the rollout stops
//! ```
//!
//! A revision that no node has come back healthy with is tried on one node at a time. Healthy means that a pod has
//! worked on it, and that the cluster's add-ons are as well as they were.

mod budget;
pub(crate) mod orders;
mod turn;

use std::collections::BTreeMap;

pub(crate) use budget::Budget;
use windlass_api::objects::{
    Before, Cluster, Machine, NodePool, NodePoolStatus, NodeProgress, Phase, Revision, Rollout,
    Turn,
};
use windlass_api::tuning::{Disruption, Tuning};
use windlass_api::{Meta, RETRY, Reference};

use crate::machine::is_overdue;
use crate::pass::{Pass, Step};
use crate::readiness::{
    host_is_up, {self},
};
use crate::view::View;
use crate::{Code, Wait, maintenance, policy, upgrade};

/// How long the target must have stood before a node is disrupted for it, so that the policies of one file go together.
const CALM_SECONDS: u32 = 2;

/// What a sound node can be found waiting for while it starts.
const ON_THE_WAY_UP: [Code; 5] = [
    Code::ComponentStarting,
    Code::ComponentFailing,
    Code::ComponentUnhealthy,
    Code::NodeNotRegistered,
    Code::KubeletUnreachable,
];

/// How many workers a pool is to have now.
pub(crate) fn size(pool: &NodePool, rollout: Option<&Rollout>) -> usize {
    let is_surging = rollout.is_some_and(|rollout| rollout.surging) && pool.spec.replicas > 0;
    (pool.spec.replicas
        + if is_surging {
            pool.spec.max_surge.unwrap_or(0)
        } else {
            0
        }) as usize
}

/// Whether a worker runs something else than the hub remembers, and must be drained to be put right.
fn needs_drain(view: &View, worker: &Machine) -> bool {
    view.report_of(worker)
        .is_some_and(|report| report.needs_drain)
}

/// One pass over one pool's rollout.
struct Round<'p, 'v> {
    pass: &'p mut Pass<'v>,
    cluster: &'v Cluster,
    rollout: Rollout,
    /// Why the target is to be given to no more nodes, if there is a reason.
    halt: Option<Wait>,
}

pub(crate) fn plan<'v>(
    pass: &mut Pass<'v>,
    pool: &NodePool,
    cluster: &'v Cluster,
    status: &mut NodePoolStatus,
) -> Vec<Wait> {
    let view = pass.view;
    let machines = view.machines_of(pool.id());
    let wanted =
        policy::wanted(view, pool).and_then(|tuning| Ok((tuning, release(view, pool, cluster)?)));
    let Some(mut rollout) = status.rollout.clone() else {
        if matches!(wanted, Ok((_, Some(_))))
            || !view.policies_of(pool).is_empty()
            || machines
                .iter()
                .any(|it| maintenance::wants_drain(view, it) || needs_drain(view, it))
        {
            // A worker that has a host in a founded cluster has been told to start.
            let started = machines
                .iter()
                .filter(|it| it.spec.host.is_some() && cluster.is_founded());
            let nodes = started
                .map(|it| (it.id(), NodeProgress::untuned(it.name())))
                .collect();
            status.rollout = Some(Rollout {
                nodes,
                ..Rollout::default()
            });
            return vec![Wait::new(Code::Allocating)];
        }
        return Vec::from_iter(wanted.err());
    };
    rollout
        .nodes
        .retain(|uid, _| machines.iter().any(|machine| machine.id() == *uid));
    if let Ok((tuning, release)) = &wanted {
        aim(&mut rollout, tuning, release.as_ref(), pass);
    }
    let retry = pool.annotation(RETRY);
    if std::mem::replace(&mut rollout.retried, retry.cloned()).as_ref() != retry {
        rollout.failure = None;
    }
    let mut round = Round {
        pass,
        cluster,
        rollout,
        halt: wanted.err(),
    };
    let mut machines: Vec<_> = machines
        .iter()
        .filter(|machine| !machine.is_deleting())
        .collect();
    machines.sort_by_key(|machine| machine.spec.ordinal);
    machines.iter().for_each(|machine| round.advance(machine));
    round.surge(pool, &machines);
    if round.rollout.surging {
        round
            .rollout
            .surge_from
            .get_or_insert(status.machines_named);
    } else if machines.len() <= pool.spec.replicas as usize {
        round.rollout.surge_from = None;
    }
    let hold = round.grant(pool, &machines);

    let mut waits = Vec::from_iter(round.obstacle().or(hold.err()));
    let Round { mut rollout, .. } = round;
    let behind = |it: &&&Machine| {
        rollout
            .nodes
            .get(&it.id())
            .is_some_and(|node| node.revision != rollout.target || needs_drain(view, it))
    };
    let (behind, all) = (machines.iter().filter(behind).count(), machines.len());
    // A node whose turn it is says more itself.
    if waits.is_empty() && behind > 0 && rollout.nodes.values().all(|node| node.turn.is_none()) {
        waits.push(
            Wait::new(Code::RollingOut)
                .cause(format!("{behind} of {all} nodes have yet to be changed")),
        );
    }
    let used = rollout.nodes.values().flat_map(|node| {
        [
            Some(node.revision),
            node.turn.as_ref().and_then(|turn| turn.to),
        ]
    });
    let used: Vec<_> = used.flatten().chain([rollout.target]).collect();
    rollout
        .revisions
        .retain(|revision| used.contains(&revision.number));
    status.rollout = Some(rollout);
    waits
}

/// The release for the pool's revisions to name. They name none until some node is to run another than its own.
fn release(view: &View, pool: &NodePool, cluster: &Cluster) -> Step<Option<Reference>> {
    if !cluster.is_founded() {
        return Ok(None);
    }
    let wanted = upgrade::pools::wanted(view, pool, cluster)?;
    let is_named = pool
        .rollout()
        .is_some_and(|rollout| rollout.release(rollout.target).is_some());
    let placed = view
        .machines_of(pool.id())
        .iter()
        .filter(|it| !it.is_deleting() && view.host_of(it).is_some());
    let mut behind = placed
        .filter(|machine| machine.spec.release != wanted)
        .peekable();
    let is_behind = behind.peek().is_some();
    // A node that has yet to come up has no drain to save, and the cluster's upgrade waits for it.
    let has_run = |it: &Machine| {
        pool.rollout().is_none() || view.progress_of(it).is_some_and(|node| !node.is_new())
    };
    if behind.any(has_run)
        && pool.spec.release.is_none()
        && upgrade::goes_before_pools(view, cluster)
    {
        return Err(Wait::new(Code::RollingOut)
            .below(cluster.subject())
            .cause(format!(
                "it follows once its cluster runs {}",
                cluster.spec.release
            )));
    }
    Ok((is_named || is_behind).then_some(wanted))
}

/// Makes these the target. Going back to what some nodes still have leaves those alone.
fn aim(rollout: &mut Rollout, wanted: &Tuning, release: Option<&Reference>, pass: &Pass) {
    let mut known = [0]
        .into_iter()
        .chain(rollout.revisions.iter().map(|revision| revision.number));
    let number = known
        .find(|it| rollout.release(*it) == release && rollout.tuning(*it) == *wanted)
        .unwrap_or_else(|| rollout.numbered + 1);
    if number > rollout.numbered {
        rollout.numbered = number;
        rollout.revisions.push(Revision {
            number,
            tuning: wanted.clone(),
            release: release.cloned(),
        });
    }
    if number != rollout.target {
        (rollout.target, rollout.target_since, rollout.failure) = (number, pass.view.now, None);
    }
}

impl Round<'_, '_> {
    fn obstacle(&self) -> Option<Wait> {
        let failure = self.rollout.failure.as_ref();
        let stopped = failure.map(|it| {
            Wait::new(Code::RolloutStopped)
                .cause(&it.cause)
                .evidence(it.evidence.clone())
        });
        self.halt.clone().or(stopped)
    }

    /// The Release that a node is to be given on its way between two revisions, if they differ in that.
    fn new_release<'a>(
        &'a self,
        machine: &'a Machine,
        from: u32,
        to: u32,
    ) -> Option<&'a Reference> {
        let release = |revision| {
            self.rollout
                .release(revision)
                .unwrap_or(&machine.spec.release)
        };
        Some(release(to)).filter(|new| *new != release(from))
    }

    fn disruption(&self, machine: &Machine, from: u32, to: u32) -> Disruption {
        let is_drastic =
            self.new_release(machine, from, to).is_some() || needs_drain(self.pass.view, machine);
        let least = if is_drastic {
            Disruption::Drain
        } else {
            Disruption::Live
        };
        self.rollout
            .tuning(to)
            .disruption_from(&self.rollout.tuning(from))
            .max(least)
    }

    /// Whether some node has come back healthy with it.
    fn is_proven(&self, revision: u32) -> bool {
        let is_settled = |node: &NodeProgress| !node.is_new() && !orders::awaits_addons(node);
        self.rollout
            .nodes
            .values()
            .any(|node| node.revision == revision && node.vouches && is_settled(node))
    }

    /// The pool has its extra workers from before the first drain for a change until after the last.
    fn surge(&mut self, pool: &NodePool, machines: &[&Machine]) {
        if pool.spec.max_surge.unwrap_or(0) == 0 {
            self.rollout.surging = false;
            return;
        } else if self
            .halt
            .as_ref()
            .is_some_and(|halt| halt.code == Code::Allocating)
        {
            return;
        }
        let nodes = || {
            machines
                .iter()
                .filter_map(|machine| Some((*machine, self.rollout.nodes.get(&machine.id())?)))
        };
        let is_under_way = nodes().any(|(_, node)| {
            node.turn
                .as_ref()
                .is_some_and(|it| it.cordons && it.to.is_some())
        });
        let takes_drains = nodes().any(|(machine, node)| {
            !node.is_new()
                && self.disruption(machine, node.revision, self.rollout.target) >= Disruption::Drain
        });
        self.rollout.surging = is_under_way
            || (takes_drains
                && self.obstacle().is_none()
                && self.is_allowed(Disruption::Drain).is_ok());
    }

    /// Whether another node may be given the target now: any number once it is proven, and until then one canary.
    fn has_room_for_trial(&self, phases: &[Phase]) -> bool {
        let view = self.pass.view;
        let is_wanted = |uid| {
            view.machines_of(self.cluster.id())
                .iter()
                .any(|it| it.id() == uid && !it.is_deleting())
        };
        let tries = |node: &NodeProgress| {
            let turn = node
                .turn
                .as_ref()
                .filter(|turn| phases.contains(&turn.phase) || orders::awaits_addons(node));
            turn.and_then(|turn| turn.to)
                .is_some_and(|to| !self.is_proven(to))
        };
        self.is_proven(self.rollout.target)
            || !self
                .rollout
                .nodes
                .iter()
                .any(|(uid, node)| tries(node) && is_wanted(*uid))
    }

    /// Whether the cluster's owner allows that much now.
    fn is_allowed(&mut self, disruption: Disruption) -> Step {
        maintenance::is_allowed(
            self.pass,
            self.cluster,
            disruption,
            "the pool's changes together take a restart or more",
        )
    }

    fn is_calm(&mut self) -> bool {
        self.pass
            .has_lasted(self.rollout.target_since, CALM_SECONDS)
    }

    fn begin(&mut self, machine: &Machine, to: Option<u32>, cordons: bool) {
        let was = match readiness::worker_serving(self.pass.view, self.cluster, machine)
            .map_err(|wait| wait.code)
        {
            _ if !self.rollout.nodes.contains_key(&machine.id()) => Before::New,
            Ok(()) | Err(Code::TuningDrift) => Before::Ready,
            Err(Code::NodeNotReady | Code::PodNetworkMissing) => Before::NotReady,
            // To count one that is only starting as broken would excuse a change that breaks it.
            Err(code) if ON_THE_WAY_UP.contains(&code) && !is_overdue(machine, code) => {
                Before::NotReady
            }
            Err(_) => Before::Broken,
        };
        let phase = if cordons {
            Phase::Draining
        } else {
            Phase::Applying
        };
        let view = self.pass.view;
        let addons_were_healthy = to.is_some()
            && was == Before::Ready
            && crate::addon::troubles(view, self.cluster).is_empty();
        self.node(machine).turn = Some(Turn {
            to,
            phase,
            since: view.now,
            healthy_since: None,
            cordons,
            was,
            addons_were_healthy,
        });
    }

    fn node(&mut self, machine: &Machine) -> &mut NodeProgress {
        self.rollout
            .nodes
            .entry(machine.id())
            .or_insert(NodeProgress::untuned(machine.name()))
    }

    /// Hands out turns. It returns the first reason that kept a node waiting.
    fn grant(&mut self, pool: &NodePool, machines: &[&Machine]) -> Step {
        let view = self.pass.view;
        let mut budget = Budget::of(view, pool, size(pool, Some(&self.rollout)));
        let mut hold = Ok(());
        // What is down already costs nothing, and may be waiting for this very change. Maintenance is being waited for.
        let mut queue = machines.to_vec();
        queue.sort_by_key(|it| {
            (
                !self.pass.draining.contains(&it.id()),
                budget.takes_pods(it) != Some(false),
            )
        });
        for machine in queue {
            let step = match self.rollout.nodes.get(&machine.id()) {
                None if maintenance::wants_drain(view, machine) => Ok(()),
                None => self.start(machine),
                Some(NodeProgress { turn: Some(_), .. }) => Ok(()),
                Some(_) if self.pass.draining.contains(&machine.id()) => budget
                    .spend(machine)
                    .map(|()| self.begin(machine, None, true)),
                Some(_) if maintenance::wants_drain(view, machine) => Ok(()),
                Some(node)
                    if node.revision == self.rollout.target && !needs_drain(view, machine) =>
                {
                    Ok(())
                }
                Some(node) => self.change(machine, node.revision, &mut budget),
            };
            hold = hold.and(step);
        }
        hold
    }

    fn change(&mut self, machine: &Machine, from: u32, budget: &mut Budget) -> Step {
        let (view, target) = (self.pass.view, self.rollout.target);
        let disruption = self.disruption(machine, from, target);
        self.is_allowed(disruption)?;
        self.check_staging(machine, from)?;
        let is_heard = view.report_of(machine).is_some()
            && view.host_of(machine).is_some_and(|it| !it.is_deleting());
        let is_due = self.obstacle().is_none()
            && is_heard
            && self.has_room_for_trial(&[Phase::Draining, Phase::Applying]);
        if is_due
            && budget.takes_pods(machine).is_some()
            && (disruption == Disruption::Live || self.is_calm())
        {
            if disruption > Disruption::Live {
                budget.spend(machine)?;
            }
            self.begin(machine, Some(target), disruption >= Disruption::Drain);
        }
        Ok(())
    }

    /// A node is not drained for a release that it does not have.
    fn check_staging(&self, machine: &Machine, from: u32) -> Step {
        let view = self.pass.view;
        let release = self
            .new_release(machine, from, self.rollout.target)
            .filter(|it| !view.is_staged(machine, it.uid));
        let Some((release, report)) = release.zip(view.report_of(machine)) else {
            return Ok(());
        };
        Err(Wait::new(Code::ArtifactsNotStaged)
            .cause(format!(
                "{} does not have {} yet",
                machine.subject(),
                release.name
            ))
            .evidence(
                report
                    .staged
                    .get(&release.uid)
                    .and_then(|staged| staged.clone().err()),
            ))
    }

    /// The revision for a node that has never run: the target, or while that cannot be had, what most of the pool has.
    fn first_revision(&self) -> Option<u32> {
        let mut counts = BTreeMap::<u32, usize>::new();
        self.rollout
            .nodes
            .values()
            .filter(|it| !it.is_new())
            .for_each(|it| *counts.entry(it.revision).or_default() += 1);
        let usual = counts
            .into_iter()
            .max_by_key(|(_, count)| *count)
            .map(|(revision, _)| revision);
        match self.obstacle() {
            Some(obstacle) => usual.filter(|_| obstacle.code != Code::Allocating),
            None => usual
                .filter(|_| self.cluster.is_paused())
                .or(Some(self.rollout.target)),
        }
    }

    /// A new node has no pods to disturb, so neither budget nor window holds it.
    fn start(&mut self, machine: &Machine) -> Step {
        let view = self.pass.view;
        let host = view
            .host_of(machine)
            .filter(|host| machine.spec.host.is_some() && host_is_up(host).is_ok());
        let Some(host) = host.filter(|_| self.cluster.is_founded()) else {
            return Ok(());
        };
        match self
            .first_revision()
            .filter(|it| policy::refusal(host, &self.rollout.tuning(*it)).is_none())
        {
            Some(0) => _ = self.node(machine),
            Some(revision)
                if revision != self.rollout.target
                    || self.has_room_for_trial(&[Phase::Applying]) =>
            {
                self.begin(machine, Some(revision), false);
            }
            _ => {}
        }
        Ok(())
    }
}
