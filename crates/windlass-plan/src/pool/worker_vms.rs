//! Replacing workers whose VMs are outdated: one at a time, the new before the old. A successor that does not come up
//! stops the replacement.

use windlass_api::objects::{Cluster, Judged, Machine, NodePool};
use windlass_api::{Code, MachineId, Meta, Reason};

use crate::engine::Pass;
use crate::facts::View;
use crate::rollout;
use crate::rollout::{Change, Progress, window};
use crate::wait::{Step, Wait};

/// The worker that this one is to replace, while that is still there.
pub(super) fn predecessor<'m>(worker: &Machine, kept: &[&'m Machine]) -> Option<&'m Machine> {
    let replaced = worker.spec.replaces?;
    kept.iter().copied().find(|other| other.id() == replaced)
}

/// For a pool that has its number of workers: the one that is now to get a successor.
pub(super) fn next_to_replace<'v>(
    pass: &mut Pass<'v>,
    pool: &NodePool,
    cluster: &'v Cluster,
    kept: &[&'v Machine],
    wanted: usize,
) -> Step<Option<MachineId>> {
    let view = pass.view;
    let outdated = kept
        .iter()
        .filter(|worker| view.is_outdated(worker))
        .count();
    if outdated == 0 && kept.len() <= wanted {
        return Ok(None);
    }
    window::allows_new_vms(pass, cluster)?;
    let under_way = window::replacing_vms(outdated);
    if view.machines_of(pool.id()).len() > kept.len() {
        return Err(under_way);
    }
    let mut vms = WorkerVms {
        cluster,
        kept,
        under_way,
        replaced: None,
    };
    // A successor is looked at first, since what holds it up says most.
    let mut members = kept.to_vec();
    members.sort_by_key(|worker| predecessor(worker, kept).is_none());
    let turns = rollout::roll_out(pass, &mut vms, &members);
    if vms.replaced.is_none() {
        turns.finished()?;
    }
    Ok(vms.replaced)
}

struct WorkerVms<'k, 'v> {
    cluster: &'v Cluster,
    kept: &'k [&'v Machine],
    under_way: Wait,
    replaced: Option<MachineId>,
}

impl WorkerVms<'_, '_> {
    /// Whether a worker may be deleted for being outdated.
    fn can_be_spared(&self, view: &View, worker: &Machine) -> Step {
        if !self.cluster.is_initialized() {
            return Ok(());
        }
        let Some(volumes) = view.local_volumes(worker) else {
            let cause = "the volumes of its outdated workers are being looked for";
            return Err(Wait::new(Code::RollingOut).cause(cause));
        };
        let cause = format!(
            "{} is to be replaced, but holds local volumes",
            worker.subject()
        );
        Wait::if_any(Code::HoldsLocalVolumes, volumes.clone())
            .map_or(Ok(()), |wait| Err(wait.cause(cause)))
    }

    /// Deletes one of a pair. That is the successor if the settings have changed again, or back.
    fn finish(&self, pass: &mut Pass, successor: &Machine, replaced: &Machine) -> Step {
        let view = pass.view;
        let is_called_off = view.is_outdated(successor) || !view.is_outdated(replaced);
        let going = if is_called_off { successor } else { replaced };
        if view.is_outdated(going) {
            self.can_be_spared(view, going)?;
        }
        if is_called_off {
            pass.delete(successor, Reason::Superseded);
        } else if successor.is_ready() {
            pass.delete(replaced, Reason::VmOutdated);
        }
        Ok(())
    }
}

impl<'v> Change<'v> for WorkerVms<'_, 'v> {
    type Member = &'v Machine;

    fn check(&mut self, pass: &mut Pass<'v>, worker: &'v Machine) -> Progress {
        if let Some(replaced) = predecessor(worker, self.kept) {
            let held = self.finish(pass, worker, replaced).err();
            Progress::Changing(held.unwrap_or(self.under_way.clone()))
        } else if pass.view.is_outdated(worker) {
            Progress::Due
        } else if worker.is_ready() {
            Progress::Done
        } else {
            Progress::Changing(self.under_way.clone())
        }
    }

    fn queue(&mut self, pass: &mut Pass<'v>, due: &mut Vec<&'v Machine>) {
        due.sort_by_key(|worker| {
            let is_held = self.can_be_spared(pass.view, worker).is_err();
            (is_held, worker.is_ready(), worker.spec.ordinal)
        });
        due.truncate(1);
    }

    fn permit(&mut self, pass: &mut Pass<'v>, worker: &'v Machine) -> Step {
        self.can_be_spared(pass.view, worker)
    }

    fn begin(&mut self, _: &mut Pass<'v>, worker: &'v Machine) -> Progress {
        self.replaced = Some(worker.id());
        Progress::Changing(self.under_way.clone())
    }
}
