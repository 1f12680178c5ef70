//! How many more of a pool's nodes may be taken out of service.

use foldhash::HashSet;
use windlass_api::objects::{Machine, NodePool};
use windlass_api::protocol::NodeState;
use windlass_api::{Meta, Uid};

use crate::pass::Step;
use crate::table::Group;
use crate::view::View;
use crate::{Code, Wait};

/// It goes by what hosts and spoke say now, since stored statuses lag, and all say "unknown" when a hub starts.
pub(crate) struct Budget<'v> {
    view: &'v View<'v>,
    machines: Group<'v, Machine>,
    available: HashSet<Uid>,
    needed: usize,
}

impl<'v> Budget<'v> {
    /// `wanted` is how many workers the pool is to have, with any that it adds for a rollout.
    pub fn of(view: &'v View<'v>, pool: &NodePool, wanted: usize) -> Self {
        // Those that this very pass deletes still look available.
        let kept = view
            .machines_of(pool.id())
            .iter()
            .filter(|machine| !machine.is_deleting())
            .count();
        let needed = kept
            .max(wanted)
            .saturating_sub(pool.spec.max_unavailable as usize);
        let mut budget = Self {
            view,
            machines: view.machines_of(pool.id()),
            available: HashSet::default(),
            needed,
        };
        let is_available = |machine: &&Machine| {
            !machine.is_deleting()
                && view
                    .progress_of(machine)
                    .is_none_or(|progress| progress.turn.is_none())
                && view.report_of(machine).is_some_and(|report| report.serving)
                && budget.takes_pods(machine) == Some(true)
                && !budget.is_cordoned(machine)
        };
        budget.available = budget
            .machines
            .iter()
            .filter(is_available)
            .map(|machine| machine.id())
            .collect();
        budget
    }

    /// Whether a user has cordoned it. It is then no place for evicted pods, though it still has its own to lose.
    fn is_cordoned(&self, machine: &Machine) -> bool {
        self.view
            .spoke_of(machine.spec.cluster.uid)
            .is_some_and(|spoke| spoke.cordoned.contains(&machine.id()))
    }

    /// Whether a node takes pods, if that is known.
    pub fn takes_pods(&self, machine: &Machine) -> Option<bool> {
        match self
            .view
            .spoke_of(machine.spec.cluster.uid)?
            .nodes
            .get(&machine.id())?
        {
            NodeState::Ready | NodeState::Unreachable(_) => Some(true),
            NodeState::NotReady(_) | NodeState::Absent => Some(false),
            _ => None,
        }
    }

    /// Takes one node out, if that leaves enough or it is out already.
    pub fn spend(&mut self, machine: &Machine) -> Step {
        let takes_pods = self
            .takes_pods(machine)
            .ok_or_else(|| Wait::new(Code::ControlPlaneNotServing))?;
        if takes_pods
            && self.available.len() - usize::from(self.available.contains(&machine.id()))
                < self.needed
        {
            let out = self
                .machines
                .iter()
                .filter(|it| !self.available.contains(&it.id()) && it.id() != machine.id());
            let state = |machine| {
                if self.is_cordoned(machine) {
                    "has been cordoned by hand"
                } else {
                    "is unavailable"
                }
            };
            return Err(Wait::new(Code::BudgetSpent)
                .evidence(out.map(|it| format!("{} {}", it.subject(), state(it)))));
        }
        self.available.remove(&machine.id());
        Ok(())
    }
}
