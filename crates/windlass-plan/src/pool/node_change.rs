//! A pool's rollout while one pass decides its next state, and the questions that its rules share.

use std::collections::BTreeMap;

use windlass_api::objects::{Cluster, Machine, NodeProgress, Phase, Rollout};
use windlass_api::tuning::Disruption;
use windlass_api::{Code, MachineId, Meta};

use crate::engine::Pass;
use crate::facts::{View, nodes};
use crate::rollout::window;
use crate::wait::{Step, Wait};

/// How long the target must have stood before a node is disrupted for it, so that the policies of one file go together.
const CALM_SECONDS: u32 = 2;

pub(super) struct NodeChange<'v> {
    pub view: &'v View<'v>,
    pub cluster: &'v Cluster,
    pub rollout: Rollout,
    /// Why the target cannot be told, or cannot be had.
    pub halt: Option<Wait>,
}

impl NodeChange<'_> {
    /// Why the target is to be given to no more nodes, if there is a reason.
    pub fn obstacle(&self) -> Option<Wait> {
        let failure = self.rollout.failure.as_ref();
        let stopped = || failure.map(|failure| Wait::quoting(Code::RolloutStopped, failure));
        self.halt.clone().or_else(stopped)
    }

    /// Whether a new policy is being bound, so that the target is about to change.
    pub fn is_binding(&self) -> bool {
        self.halt.as_ref().map(Wait::code) == Some(Code::Allocating)
    }

    pub fn disruption(&self, worker: &Machine, from: u32, to: u32) -> Disruption {
        nodes::disruption(self.view, &self.rollout, worker, from, to)
    }

    /// Whether some node has come back healthy with it.
    pub fn is_proven(&self, revision: u32) -> bool {
        self.rollout.nodes.values().any(|node| {
            node.revision == revision
                && node.vouches
                && !node.is_new()
                && !nodes::awaits_addons(node)
        })
    }

    /// Whether a node is in one of these phases on its way to a revision that is not proven, or is being judged with one.
    pub fn is_canary(&self, node: &NodeProgress, phases: &[Phase]) -> bool {
        let Some(turn) = &node.turn else { return false };
        let is_trying = phases.contains(&turn.phase) || nodes::awaits_addons(node);
        is_trying && turn.to.is_some_and(|to| !self.is_proven(to))
    }

    /// Whether another node may apply the target now: any number once it is proven, and until then one.
    pub fn may_apply(&self) -> bool {
        let is_applying = |(&id, node): (&MachineId, &NodeProgress)| {
            let worker = self.view.objects.machines.with_uid(id);
            worker.is_some_and(|worker| !worker.is_deleting())
                && self.is_canary(node, &[Phase::Applying])
        };
        self.is_proven(self.rollout.target) || !self.rollout.nodes.iter().any(is_applying)
    }

    pub fn is_calm(&self, pass: &mut Pass) -> bool {
        pass.has_lasted(self.rollout.target_since, CALM_SECONDS)
    }

    pub fn node(&mut self, worker: &Machine) -> &mut NodeProgress {
        let entry = self.rollout.nodes.entry(worker.id());
        entry.or_insert_with(|| NodeProgress::untuned(worker.name()))
    }

    /// Whether a node may go from `from` to the target now. It is not drained for a release that it does not have.
    pub fn permit(&self, pass: &mut Pass, worker: &Machine, from: u32) -> Step {
        let target = self.rollout.target;
        window::allows_node_change(pass, self.cluster, self.disruption(worker, from, target))?;
        if let Some(release) = nodes::new_release(&self.rollout, worker, from, target)
            && let Some(report) = self.view.report_of(worker)
            && !self.view.is_staged(worker, release.uid)
        {
            let cause = format!("{} does not have {} yet", worker.subject(), release.name);
            let failure = report
                .staged
                .get(&release.uid)
                .cloned()
                .and_then(Result::err);
            let wait = Wait::new(Code::ArtifactsNotStaged).cause(cause);
            return Err(wait.evidence(failure));
        }
        Ok(())
    }

    /// The revision for a node that has never run: the target, or while that cannot be had, what most of the pool has.
    pub fn first_revision(&self) -> Option<u32> {
        let mut counts = BTreeMap::<u32, usize>::new();
        for node in self.rollout.nodes.values().filter(|node| !node.is_new()) {
            *counts.entry(node.revision).or_default() += 1;
        }
        let usual = counts
            .keys()
            .copied()
            .max_by_key(|revision| counts[revision]);
        if self.is_binding() {
            None
        } else if self.obstacle().is_some() || (self.cluster.is_paused() && usual.is_some()) {
            usual
        } else {
            Some(self.rollout.target)
        }
    }
}
