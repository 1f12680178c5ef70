//! How many more of a pool's nodes may be taken out of service.

use std::collections::HashSet;

use windlass_api::{
    Meta, Uid,
    objects::{Before, Machine, NodePool},
    protocol::NodeState,
};

use crate::{Code, Wait, pass::Step, view::View};

/// It goes by what hosts and spoke say now, since stored statuses lag, and all say "unknown" when a hub starts.
pub(crate) struct Budget<'v> {
    view: &'v View<'v>,
    machines: &'v [&'v Machine],
    available: HashSet<Uid>,
    needed: usize,
}

impl<'v> Budget<'v> {
    pub fn of(view: &'v View<'v>, pool: &NodePool) -> Self {
        let needed = pool.spec.replicas.saturating_sub(pool.spec.max_unavailable) as usize;
        let mut budget = Self { view, machines: view.machines_of(pool.id()), available: HashSet::new(), needed };
        let is_available = |machine: &&&Machine| {
            !machine.is_deleting()
                && view.progress_of(machine).is_none_or(|progress| progress.turn.is_none())
                && view.report_of(machine).is_some_and(|report| report.serving)
                && budget.condition(machine) == Some(Before::Ready)
        };
        budget.available = budget.machines.iter().filter(is_available).map(|machine| machine.id()).collect();
        budget
    }

    /// Whether a node takes pods, if that is known.
    pub fn condition(&self, machine: &Machine) -> Option<Before> {
        match self.view.spoke_of(machine.spec.cluster.uid)?.nodes.get(&machine.id())? {
            NodeState::Ready | NodeState::Unreachable(_) => Some(Before::Ready),
            NodeState::NotReady(_) | NodeState::Absent => Some(Before::NotReady),
            _ => None,
        }
    }

    /// Takes one node out, if that leaves enough or it is out already, and says how it was.
    pub fn spend(&mut self, machine: &Machine) -> Step<Before> {
        let was = self.condition(machine).ok_or_else(|| Wait::new(Code::ControlPlaneNotServing))?;
        if was == Before::Ready
            && self.available.len() - usize::from(self.available.contains(&machine.id())) < self.needed
        {
            let out = self.machines.iter().filter(|it| !self.available.contains(&it.id()) && it.id() != machine.id());
            return Err(Wait::new(Code::BudgetSpent).evidence(out.map(|it| format!("{} is unavailable", it.subject()))));
        }
        self.available.remove(&machine.id());
        Ok(was)
    }
}
