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

use std::collections::BTreeSet;

use jiff::Timestamp;
use windlass_api::objects::{
    Cluster, Judged, Machine, NodePool, NodeProgress, Phase, Revision, Rollout,
};
use windlass_api::tuning::{Disruption, Tuning};
use windlass_api::{Code, MachineId, Meta, RETRY, Reason, Reference, ReleaseId};

use super::node_change::NodeChange;
use super::node_turn;
use crate::engine::Pass;
use crate::facts::{Budget, Draining, View, drains, health, nodes, tuning, versions};
use crate::rollout;
use crate::rollout::{Change, Progress, window};
use crate::wait::{Step, Wait};

/// The pool's next rollout, and what that waits for. `named` is how many Machines the pool has named.
pub(super) fn plan<'v>(
    pass: &mut Pass<'v>,
    pool: &NodePool,
    cluster: &'v Cluster,
    draining: &Draining,
    named: u32,
) -> (Option<Rollout>, Option<Wait>) {
    let view = pass.view;
    let wanted =
        tuning::wanted(view, pool).and_then(|tuning| Ok((tuning, release(view, pool, cluster)?)));
    let Some(mut rollout) = pool.rollout().cloned() else {
        return match first_rollout(view, pool, cluster, matches!(wanted, Ok((_, Some(_))))) {
            // Storing it disturbs nothing, so a pool that works stays ready.
            Some(first) => (
                Some(first),
                Some(Wait::new(Code::Allocating).planned(pool.is_ready())),
            ),
            None => (None, wanted.err()),
        };
    };
    let exists = |id: &MachineId| view.objects.machines.with_uid(*id).is_some();
    rollout.nodes.retain(|id, _| exists(id));
    if let Ok((tuning, release)) = &wanted {
        aim(&mut rollout, tuning, release.as_ref(), view.now);
    }
    if rollout.retried.as_ref() != pool.annotation(RETRY) {
        rollout.retried = pool.annotation(RETRY).cloned();
        rollout.failure = None;
    }

    let mut workers = view.kept_machines_of(pool.id());
    workers.sort_by_key(|worker| worker.spec.ordinal);
    // A worker that started while the first rollout was being stored is not new.
    for worker in &workers {
        if nodes::has_registered(view, worker) {
            let entry = rollout.nodes.entry(worker.id());
            entry.or_insert_with(|| NodeProgress::untuned(worker.name()));
        }
    }
    let change = NodeChange {
        view,
        cluster,
        rollout,
        halt: wanted.err(),
    };
    let mut nodes = Nodes {
        change,
        pool,
        workers: &workers,
        draining,
        budget: None,
    };
    let turns = rollout::roll_out(pass, &mut nodes, &workers);
    let mut wait = nodes.change.obstacle().or(turns.held);
    let mut rollout = nodes.change.rollout;

    let is_behind = |worker: &&&Machine| {
        let node = rollout.nodes.get(&worker.id());
        node.is_some_and(|node| node.revision != rollout.target || nodes::needs_drain(view, worker))
    };
    let behind = workers.iter().filter(is_behind).count();
    // A node whose turn it is says more itself.
    if behind > 0 && rollout.nodes.values().all(|node| node.turn.is_none()) {
        let cause = format!("{behind} of {} nodes have yet to be changed", workers.len());
        wait.get_or_insert(Wait::new(Code::RollingOut).cause(cause));
    }
    if rollout.surging {
        rollout.surge_from.get_or_insert(named);
    } else if workers.len() <= pool.size() as usize {
        rollout.surge_from = None;
    }
    tidy(&mut rollout);
    for worker in workers {
        explain(pass, pool, worker, &rollout);
    }
    (Some(rollout), wait)
}

/// A pool has no rollout until it has a policy or an upgrade, or a node of it is to be drained.
fn first_rollout(
    view: &View,
    pool: &NodePool,
    cluster: &Cluster,
    is_upgrading: bool,
) -> Option<Rollout> {
    let workers = view.machines_of(pool.id());
    let is_to_drain =
        |worker| drains::wants_drain(view, worker) || nodes::needs_drain(view, worker);
    if !is_upgrading && view.policies_of(pool).is_empty() && !workers.iter().any(is_to_drain) {
        return None;
    }
    let mut rollout = Rollout::default();
    for worker in workers.iter() {
        // A worker that has a host in a cluster that serves has been told to start.
        if worker.spec.host.is_some() && cluster.is_initialized() {
            let node = NodeProgress::untuned(worker.name());
            rollout.nodes.insert(worker.id(), node);
        }
    }
    Some(rollout)
}

/// The release for the pool's revisions to name. They name none until some node is to run another than its own.
fn release(view: &View, pool: &NodePool, cluster: &Cluster) -> Step<Option<Reference<ReleaseId>>> {
    if !cluster.is_initialized() {
        return Ok(None);
    }
    let wanted = versions::of_pool(view, pool, cluster)?;
    let mut behind = view.kept_machines_of(pool.id());
    behind.retain(|worker| worker.spec.release != wanted && view.host_of(worker).is_some());
    // A node that has yet to come up has no drain to save, and the cluster's upgrade waits for it.
    let has_run = |worker: &&Machine| {
        let node = view.progress_of(worker);
        pool.rollout().is_none() || node.is_some_and(|node| !node.is_new())
    };
    if behind.iter().any(has_run)
        && pool.spec.release.is_none()
        && versions::goes_before_pools(view, cluster)
    {
        let cause = format!("it follows once its cluster runs {}", cluster.spec.release);
        let wait = Wait::new(Code::RollingOut).below(cluster.subject());
        return Err(wait.cause(cause));
    }
    let named = pool
        .rollout()
        .and_then(|rollout| rollout.release(rollout.target));
    Ok((named.is_some() || !behind.is_empty()).then_some(wanted))
}

/// Makes these the target. Going back to what some nodes still have leaves those alone.
fn aim(
    rollout: &mut Rollout,
    tuning: &Tuning,
    release: Option<&Reference<ReleaseId>>,
    now: Timestamp,
) {
    let stored = rollout.revisions.iter().map(|revision| revision.number);
    let fits =
        |number: &u32| rollout.release(*number) == release && rollout.tuning(*number) == *tuning;
    let known = [0].into_iter().chain(stored).find(fits);
    let number = known.unwrap_or(rollout.numbered + 1);
    if known.is_none() {
        rollout.numbered = number;
        rollout.revisions.push(Revision {
            number,
            tuning: tuning.clone(),
            release: release.cloned(),
        });
    }
    if number != rollout.target {
        rollout.target = number;
        rollout.target_since = now;
        rollout.failure = None;
    }
}

/// Forgets the revisions that nothing uses.
fn tidy(rollout: &mut Rollout) {
    let mut used = BTreeSet::from([rollout.target]);
    for node in rollout.nodes.values() {
        used.insert(node.revision);
        used.extend(node.turn.as_ref().and_then(|turn| turn.to));
    }
    rollout
        .revisions
        .retain(|revision| used.contains(&revision.number));
}

/// Gives the reason if `next` begins to drain or restart a worker, or sends it back.
fn explain(pass: &mut Pass, pool: &NodePool, worker: &Machine, next: &Rollout) {
    let view = pass.view;
    let Some(node) = next.nodes.get(&worker.id()) else {
        return;
    };
    let Some(turn) = &node.turn else { return };
    let to = turn.to.unwrap_or(node.revision);
    let is_upgrade = nodes::new_release(next, worker, node.revision, to).is_some();
    let has_begun = match view.turn_of(worker) {
        Some(before) => before.phase != Phase::Reverting && turn.phase == Phase::Reverting,
        None => !node.is_new(),
    };
    if has_begun
        && (turn.cordons
            || nodes::disruption(view, next, worker, node.revision, to) > Disruption::Live)
    {
        let reason = match (turn.phase, is_upgrade) {
            (Phase::Reverting, true) => Reason::UpgradeReverted,
            (Phase::Reverting, false) => Reason::PolicyReverted,
            (_, true) => Reason::Upgrade,
            _ if turn.to.is_none() => Reason::HostMaintenance,
            _ => Reason::PolicyChanged,
        };
        pass.explain(pool, worker, reason);
    }
}

struct Nodes<'p, 'v> {
    change: NodeChange<'v>,
    pool: &'p NodePool,
    workers: &'p [&'v Machine],
    draining: &'p Draining,
    budget: Option<Budget<'v>>,
}

impl<'v> Change<'v> for Nodes<'_, 'v> {
    type Member = &'v Machine;

    fn check(&mut self, pass: &mut Pass<'v>, worker: &'v Machine) -> Progress {
        if let Err(why) = node_turn::advance(&mut self.change, pass, worker) {
            return Progress::Failed(why);
        }
        let view = pass.view;
        let rollout = &self.change.rollout;
        match rollout.nodes.get(&worker.id()) {
            Some(node) if node.turn.is_some() => self.in_turn(worker),
            Some(_) if self.draining.contains(&worker.id()) => Progress::Urgent,
            _ if drains::wants_drain(view, worker) => Progress::Done,
            // A new node has no pods to disturb, so neither budget nor window holds it.
            None => Progress::Urgent,
            Some(node) if node.revision != rollout.target || nodes::needs_drain(view, worker) => {
                Progress::Due
            }
            Some(_) => Progress::Done,
        }
    }

    fn go_back(&mut self, pass: &mut Pass<'v>, worker: &'v Machine, why: Wait) -> Progress {
        node_turn::go_back(&mut self.change, pass, worker, &why);
        self.in_turn(worker)
    }

    /// What is down already costs nothing, and may be waiting for this very change.
    fn queue(&mut self, pass: &mut Pass<'v>, due: &mut Vec<&'v Machine>) {
        self.change.rollout.surging = self.is_to_surge(pass);
        due.sort_by_key(|worker| {
            pass.view.node_of(worker).and_then(health::takes_pods) != Some(false)
        });
    }

    /// Once the target is proven, only the budget limits its rollout.
    fn at_once(&self) -> usize {
        if self.change.is_proven(self.change.rollout.target) {
            usize::MAX
        } else {
            1
        }
    }

    fn permit(&mut self, pass: &mut Pass<'v>, worker: &'v Machine) -> Step {
        let from = self.change.node(worker).revision;
        self.change.permit(pass, worker, from)
    }

    fn begin(&mut self, pass: &mut Pass<'v>, worker: &'v Machine) -> Progress {
        let step = match self.change.rollout.nodes.get(&worker.id()) {
            None => {
                self.start(worker);
                Ok(())
            }
            Some(_) if self.draining.contains(&worker.id()) => {
                self.take_out(worker, None, Disruption::Drain)
            }
            Some(node) => self.update(pass, worker, node.revision),
        };
        step.map_or_else(Progress::Held, |()| self.in_turn(worker))
    }
}

impl Nodes<'_, '_> {
    /// Only a canary keeps others from their turns. Any other node counts against the budget instead.
    fn in_turn(&self, worker: &Machine) -> Progress {
        let phases = &[Phase::Draining, Phase::Applying];
        match self.change.rollout.nodes.get(&worker.id()) {
            Some(node) if self.change.is_canary(node, phases) => {
                Progress::Changing(Wait::on(worker))
            }
            _ => Progress::Done,
        }
    }

    /// The pool has its extra workers from before the first drain for a change until after the last.
    fn is_to_surge(&self, pass: &mut Pass) -> bool {
        let change = &self.change;
        let rollout = &change.rollout;
        if self.pool.spec.max_surge.unwrap_or(0) == 0 {
            return false;
        }
        if change.is_binding() {
            return rollout.surging;
        }
        let mut takes_drains = false;
        for worker in self.workers {
            let Some(node) = rollout.nodes.get(&worker.id()) else {
                continue;
            };
            if node
                .turn
                .iter()
                .any(|turn| turn.cordons && turn.to.is_some())
            {
                return true;
            }
            let disruption = change.disruption(worker, node.revision, rollout.target);
            takes_drains |= !node.is_new() && disruption >= Disruption::Drain;
        }
        let is_allowed = window::allows_node_change(pass, change.cluster, Disruption::Drain);
        takes_drains && change.obstacle().is_none() && is_allowed.is_ok()
    }

    /// Gives a node that has never run its first revision.
    fn start(&mut self, worker: &Machine) {
        let change = &mut self.change;
        let Some(host) = change.view.host_of(worker) else {
            return;
        };
        let Some(revision) = change.first_revision() else {
            return;
        };
        // An adopted node has pods from its first moment, so any tuning takes a turn.
        let revision = if host.spec.kubeadm.is_some() {
            0
        } else {
            revision
        };
        let can_start = worker.spec.host.is_some()
            && health::host_is_up(host).is_ok()
            && change.cluster.is_initialized()
            && tuning::refusal(host, &change.rollout.tuning(revision)).is_none();
        if can_start && revision == 0 {
            change.node(worker);
        } else if can_start && (revision != change.rollout.target || change.may_apply()) {
            node_turn::begin(change, worker, Some(revision), false);
        }
    }

    /// Starts a node on its way to the target, if enough is known of it.
    fn update(&mut self, pass: &mut Pass, worker: &Machine, from: u32) -> Step {
        let change = &self.change;
        let view = change.view;
        let target = change.rollout.target;
        let disruption = change.disruption(worker, from, target);
        let is_known = view.report_of(worker).is_some()
            && view.host_of(worker).is_some_and(|host| !host.is_deleting())
            && view.node_of(worker).and_then(health::takes_pods).is_some();
        if is_known
            && change.obstacle().is_none()
            && (disruption == Disruption::Live || change.is_calm(pass))
        {
            self.take_out(worker, Some(target), disruption)?;
        }
        Ok(())
    }

    /// Begins a turn, if the budget has room for its disruption.
    fn take_out(&mut self, worker: &Machine, to: Option<u32>, disruption: Disruption) -> Step {
        let change = &mut self.change;
        if disruption > Disruption::Live {
            let size = nodes::size(self.pool, Some(&change.rollout));
            let whole = || Budget::of(change.view, self.pool, size);
            self.budget.get_or_insert_with(whole).spend(worker)?;
        }
        node_turn::begin(change, worker, to, disruption >= Disruption::Drain);
        Ok(())
    }
}
