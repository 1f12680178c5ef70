//! One stage's keys reach the replicas, one at a time, and then the workers, a tenth at a time.
//!
//! Only whose turn it is needs storing. Each Machine reports the keys that it has, and never goes back to older ones.

use windlass_api::objects::{
    Cluster, KeyGeneration, KeyKind, KeyStatus, Machine, Role, Rotation, RotationStage, Stage,
};
use windlass_api::protocol::NodeState;
use windlass_api::tuning::Disruption;
use windlass_api::{Code, MachineId, Meta, Reason};

use super::waits::rotating;
use crate::engine::Pass;
use crate::facts::{Members, View, drains, health};
use crate::rollout::{self, Change, Progress, window};
use crate::wait::{Step, Wait};

/// Ends once every Machine that the stage concerns has its keys, and `next` has been stored with that.
pub(super) fn roll_out<'v>(
    pass: &mut Pass<'v>,
    cluster: &'v Cluster,
    rotation: &mut Rotation,
    next: &mut KeyStatus,
    is_calm: bool,
) -> Step {
    let view = pass.view;
    let stored = cluster.keys();
    let target = stored.target();
    let members = Members::of(view, cluster);
    let (machines, settled) = if stored.replicas < target {
        (members.replicas(), &mut next.replicas)
    } else if concerns_workers(rotation) && stored.workers < target {
        (view.workers_of(cluster.id()).collect(), &mut next.workers)
    } else {
        return Ok(());
    };
    let is_of_replicas = stored.replicas < target;
    let mut change = NewKeys {
        members,
        target,
        at_once: if is_of_replicas {
            1
        } else {
            machines.len().div_ceil(10)
        },
        is_calm,
        turns: Vec::new(),
        away: Vec::new(),
    };
    let step = rollout::roll_out(pass, &mut change, &machines).finished();
    rotation.turns = change.turns;
    match step {
        Err(wait) if wait.code == Code::RotationHeld => Err(wait.evidence(change.away)),
        Err(wait) => Err(wait),
        // A member whose Machine is gone may still run.
        Ok(()) if is_of_replicas && machines.len() < members.all.len() => {
            Err(rotating("waiting for a replica to leave etcd"))
        }
        Ok(()) => {
            *settled = target;
            Err(rotating(format!(
                "having every Machine {}",
                target.role.aim()
            )))
        }
    }
}

/// A kubelet that starts fetches new tokens for its pods.
fn concerns_workers(rotation: &Rotation) -> bool {
    match rotation.stage {
        RotationStage::Switching => false,
        RotationStage::Signing if rotation.replaces(KeyKind::ServiceAccountKey) => true,
        _ => rotation.replaces(KeyKind::Ca),
    }
}

struct NewKeys<'v> {
    members: Members<'v>,
    target: KeyGeneration,
    at_once: usize,
    is_calm: bool,
    /// The Machines that have a turn after this pass.
    turns: Vec<MachineId>,
    /// A sentence for each Machine that cannot be reached.
    away: Vec<String>,
}

/// A worker with no host gets its first keys later. One that is off for maintenance gets new ones when it returns.
fn is_left_out(view: &View, worker: &Machine) -> bool {
    let Some(host) = view.host_of(worker) else {
        return true;
    };
    let is_off = view.is_out_of_reach(&worker.reference());
    (is_off && host.spec.drain) || (worker.is_deleting() && view.report_of(worker).is_none())
}

impl NewKeys<'_> {
    fn changing(&mut self, machine: &Machine) -> Progress {
        self.turns.push(machine.id());
        let wait = rotating(format!(
            "restarting {} to {}",
            machine.subject(),
            self.target.role.aim()
        ));
        Progress::Changing(wait.below(machine.subject()))
    }

    fn unheard(&mut self, machine: &Machine) -> Wait {
        let view = self.members.view;
        let host = view
            .host_of(machine)
            .filter(|_| view.is_out_of_reach(&machine.reference()));
        let Some(host) = host else {
            let wait = rotating(format!("waiting for {}", machine.subject()));
            return wait.below(machine.subject());
        };
        self.away
            .push(format!("{} is off, or does not answer", host.subject()));
        Wait::new(Code::RotationHeld).below(machine.subject())
    }

    /// A worker need not be any healthier than it takes to show that its certificates work.
    fn works(&self, machine: &Machine) -> bool {
        let Members { view, cluster, .. } = self.members;
        if machine.spec.role == Role::ControlPlane {
            return view.is_resting(machine)
                || health::replica_serving(view, cluster, machine).is_ok();
        }
        let node = view.node_of(machine);
        let is_cut_off = matches!(
            node,
            None | Some(NodeState::NotReady(_) | NodeState::Unreachable(_))
        );
        machine.is_deleting()
            || view.host_of(machine).is_some_and(|host| host.spec.drain)
            || (!is_cut_off
                && view.reports(machine, |it| {
                    it.serving && it.api_trouble.is_none() && !it.probes_pods
                }))
    }
}

impl<'v> Change<'v> for NewKeys<'v> {
    type Member = &'v Machine;

    fn check(&mut self, _: &mut Pass<'v>, machine: &'v Machine) -> Progress {
        let Members { view, cluster, .. } = self.members;
        let is_replica = machine.spec.role == Role::ControlPlane;
        let has_turn = cluster.keys().has_turn(machine.id());
        let held = view.report_of(machine).and_then(|report| report.keys);
        let is_voter = (view.member(machine.id())).is_some_and(|it| it.stage == Stage::Voting);
        let stays = !is_replica || (is_voter && !machine.is_deleting());
        match held {
            _ if !is_replica && is_left_out(view, machine) => Progress::Done,
            Some(held) if held >= self.target && !(has_turn && stays && !self.works(machine)) => {
                Progress::Done
            }
            // Its order stays, since it may be carrying that out. A worker then makes room for the others.
            None if has_turn && stays => {
                self.turns.push(machine.id());
                let wait = self.unheard(machine);
                if is_replica {
                    Progress::Changing(wait)
                } else {
                    Progress::Held(wait)
                }
            }
            None => Progress::Held(self.unheard(machine)),
            Some(_) if !stays => {
                let wait = rotating(format!(
                    "waiting for {} to join or leave etcd",
                    machine.subject()
                ));
                Progress::Held(wait.below(machine.subject()))
            }
            Some(_) if has_turn => self.changing(machine),
            Some(_) => Progress::Due,
        }
    }

    /// The address's holder goes last, so that the address moves once.
    fn queue(&mut self, _: &mut Pass<'v>, due: &mut Vec<&'v Machine>) {
        let holder = self.members.address_holder().map(Meta::id);
        due.sort_by_key(|machine| holder == Some(machine.id()));
        due.truncate(self.at_once);
    }

    fn at_once(&self) -> usize {
        self.at_once
    }

    fn permit(&mut self, pass: &mut Pass<'v>, next: &'v Machine) -> Step {
        let members = self.members;
        let because = "the rotation of its keys takes restarts";
        window::allows(pass, members.cluster, Disruption::Restart, because)?;
        if next.spec.role == Role::Worker {
            return Ok(());
        }
        let troubles = members.troubles(Some(next.id()));
        let Members { view, cluster, .. } = members;
        // Another rule may have just ordered a restart, which no report shows yet.
        let is_disturbed = |other: &Machine| {
            let is_behind = view.reports(other, |it| it.revision != Some(other.spec.revision));
            other.id() != next.id()
                && (drains::wants_drain(view, other) || is_behind || pass.writes(other))
        };
        if !self.is_calm
            || !troubles.is_empty()
            || view.control_plane_of(cluster.id()).any(is_disturbed)
        {
            return Err(
                rotating("waiting until the control plane can spare a replica").evidence(troubles),
            );
        }
        Ok(())
    }

    fn begin(&mut self, pass: &mut Pass<'v>, machine: &'v Machine) -> Progress {
        pass.explain(self.members.cluster, machine, Reason::KeysRotated);
        self.changing(machine)
    }
}
