//! Replacing dead workers, unless so many look dead that the network or the power is the likelier cause.

use jiff::Timestamp;
use windlass_api::objects::{Fault, FaultKind, Machine, NodePool};
use windlass_api::{Code, Meta, Reason};

use crate::engine::Pass;
use crate::facts::{View, health};
use crate::wait::{Step, Wait};

#[derive(Clone, Copy)]
pub(super) struct Outage {
    pub is_on: bool,
    /// When the last one ended. Every grace period starts again from then.
    pub ended: Option<Timestamp>,
}

fn dead_workers<'w>(view: &View<'w>, pool: &NodePool) -> Vec<&'w Machine> {
    let workers = view.machines_of(pool.id()).iter();
    workers
        .filter(|worker| health::is_dead(view, worker))
        .collect()
}

pub(super) fn outage(view: &View, pool: &NodePool) -> Outage {
    let dead = dead_workers(view, pool).len();
    let is_on = dead > 1 && dead * 2 >= pool.size() as usize;
    let ended = match &pool.status {
        Some(status) if status.in_outage && !is_on => Some(view.now),
        Some(status) => status.outage_ended,
        None => None,
    };
    Outage { is_on, ended }
}

/// A worker is replaced once it has been dead for the whole grace period, under this hub's own eyes: a new hub finds
/// every host unknown before it finds any silent, which starts the time afresh.
pub(super) fn replace(pass: &mut Pass, pool: &NodePool, outage: Outage) -> Step {
    let view = pass.view;
    let grace = pool.spec.replace_after_seconds;
    if grace == 0 {
        return Ok(());
    }
    let dead = dead_workers(view, pool);
    let held = |cause: String| Wait::new(Code::ReplacementHeld).cause(cause);
    if outage.is_on {
        let count = dead.len();
        let cause = format!(
            "{count} of its workers look dead at once, which points to the network or the power"
        );
        let names = dead.iter().map(|worker| worker.subject().to_string());
        return Err(held(cause).evidence(names));
    }
    let mut step = Ok(());
    for worker in dead.into_iter().filter(|worker| !worker.is_deleting()) {
        if let Some(volumes) = view.local_volumes(worker).filter(|all| !all.is_empty()) {
            let cause = format!("{} is dead, but holds local volumes", worker.subject());
            step = Err(held(cause).evidence(volumes.clone()));
        } else if let Some(Fault { since, .. }) = worker.fault(FaultKind::Dead)
            && pass.has_lasted(since.max(outage.ended.unwrap_or(since)), grace)
        {
            pass.delete(worker, Reason::Dead);
        }
    }
    step
}
