//! The replicas' way to a new release, one at a time: each hands its work on, is restarted, and is watched.

use jiff::Timestamp;
use windlass_api::objects::{
    Cluster, Fault, FaultKind, Machine, Member, ReplicaTurn, Stage, Upgrade, UpgradeFailure,
    UpgradeStage,
};
use windlass_api::protocol::Component;
use windlass_api::{Code, MachineId, Meta, RETRY, Reason};

use crate::admit::releases;
use crate::engine::Pass;
use crate::facts::{Members, View, drains, health};
use crate::rollout;
use crate::rollout::{Change, Progress};
use crate::wait::{Step, Wait};

/// How long a replica must stay healthy. Its controllers start only once its API serves.
const SOAK_SECONDS: u32 = 3;
/// How long a process must keep failing, how long the agent, and how long a replica has to come up at all.
const FAILING_SECONDS: u32 = 15;
const ERRING_SECONDS: u32 = 60;
const PATIENCE_SECONDS: u32 = 300;

pub(super) fn new_turn(view: &View, replica: &Machine) -> ReplicaTurn {
    ReplicaTurn {
        machine: replica.reference(),
        since: view.now,
        healthy_since: None,
    }
}

/// The replica whose turn it is, while it is a voter.
fn in_turn<'v>(view: &View<'v>, upgrade: &Upgrade, members: &[Member]) -> Option<&'v Machine> {
    let replica = &upgrade.turn.as_ref()?.machine;
    let mut members = members.iter();
    members.find(|member| member.machine == *replica && member.stage == Stage::Voting)?;
    view.machine(replica)
}

fn going(replica: &Machine, to: &str) -> Wait {
    let wait = Wait::new(Code::Upgrading).below(replica.subject());
    wait.doing(format!("{} is", replica.subject()), format!("going {to}"))
}

/// Ends once the replica runs what it ran before. How well it does so is then its own Machine's to say.
pub(super) fn revert(view: &View, upgrade: &Upgrade, members: &[Member]) -> Step {
    if let Some(replica) = in_turn(view, upgrade, members)
        && !drains::wants_drain(view, replica)
        && !view.reports(replica, |report| report.release == Some(upgrade.from.uid))
    {
        return Err(going(replica, &format!("back to {}", upgrade.from.name)));
    }
    Ok(())
}

/// With no way back, the way on from a release that does not work is another of its minor version. The replicas take
/// their turns again, and pools never see the first.
pub(super) fn mended(view: &View, cluster: &Cluster, upgrade: &Upgrade) -> Option<Upgrade> {
    let bound = view.release(cluster.release()?)?;
    let failed = view.release(&upgrade.to)?;
    let next = view.path_of(cluster).first()?;
    let is_same_minor = next.spec.kubernetes.minors_ahead_of(failed.spec.kubernetes) == 0;
    if !is_same_minor || releases::etcd_step(bound, next).is_err() || !view.is_at_hand(next) {
        return None;
    }
    Some(Upgrade {
        to: next.reference(),
        asked: cluster.spec.release.clone(),
        stage: UpgradeStage::Replicas,
        turn: None,
        ..upgrade.clone()
    })
}

pub(super) struct ReplicaTurns<'m, 'v> {
    stored: Members<'v>,
    /// The members that this pass has decided on.
    decided: &'m [Member],
    in_turn: Option<&'v Machine>,
    pub upgrade: Upgrade,
    pub failure: Option<UpgradeFailure>,
    /// The replica that is handing over, and whether it is still to rest for that.
    pub rest: Option<(MachineId, bool)>,
}

impl<'m, 'v> ReplicaTurns<'m, 'v> {
    /// `members` are those that this pass has decided on.
    pub fn advance(
        pass: &mut Pass<'v>,
        cluster: &'v Cluster,
        mut upgrade: Upgrade,
        members: &'m [Member],
    ) -> (Self, Wait) {
        let view = pass.view;
        let replicas = || view.control_plane_of(cluster.id());
        let to = Some(upgrade.to.uid);
        upgrade.has_served |=
            replicas().any(|replica| view.reports(replica, |report| report.served == to));
        upgrade
            .replicas
            .retain(|id, _| members.iter().any(|member| member.machine.uid == *id));
        // A replica that has not been heard from may have served.
        let mut started = replicas().filter(|replica| upgrade.replicas.contains_key(&replica.id()));
        let is_known = started.all(|replica| view.report_of(replica).is_some());
        let is_called_off =
            !upgrade.has_served && is_known && upgrade.asked != cluster.spec.release;
        // The others' etcd may already be too new for one of the old release.
        for id in members.iter().map(|member| member.machine.uid) {
            if upgrade.has_served && view.member(id).is_none() {
                upgrade.replicas.insert(id, upgrade.to.clone());
            }
        }
        let mut turns = Self {
            stored: Members::of(view, cluster),
            decided: members,
            in_turn: in_turn(view, &upgrade, members),
            upgrade,
            failure: None,
            rest: None,
        };
        if is_called_off {
            turns.call_off(pass);
            return (turns, Wait::new(Code::RollingOut));
        }
        if turns.in_turn.is_none() {
            turns.upgrade.turn = None;
        }
        let members: Vec<_> = members.iter().collect();
        if let Err(wait) = rollout::roll_out(pass, &mut turns, &members).finished() {
            return (turns, wait);
        }
        turns.upgrade.replicas.clear();
        turns.upgrade.stage = UpgradeStage::Addons;
        turns.upgrade.has_served = true;
        (turns, Wait::new(Code::RollingOut))
    }

    fn call_off(&mut self, pass: &mut Pass) {
        if let Some(replica) = self.in_turn
            && self.upgrade.replicas.contains_key(&replica.id())
        {
            pass.explain(self.stored.cluster, replica, Reason::UpgradeReverted);
        }
        self.upgrade.stage = UpgradeStage::Reverting;
        self.upgrade.replicas.clear();
    }

    fn has_new_release(&self, replica: MachineId) -> bool {
        self.upgrade.replicas.get(&replica) == Some(&self.upgrade.to)
    }

    fn changing(&self, replica: &Machine) -> Progress {
        Progress::Changing(going(replica, &format!("to {}", self.upgrade.to.name)))
    }

    /// Goes on to another release, if that is the only way and there is one. Says whether it has.
    fn mend(&mut self) -> bool {
        let Members { view, cluster, .. } = self.stored;
        match mended(view, cluster, &self.upgrade) {
            Some(mended) if self.upgrade.has_served => self.upgrade = mended,
            _ => return false,
        }
        true
    }

    /// A lone replica has no one to hand over to, and one that has failed has nothing to hand over.
    fn hand_over(&mut self, pass: &mut Pass, replica: &Machine) -> Progress {
        let members = self.stored;
        let Members { view, cluster, .. } = members;
        let id = replica.id();
        // Nothing is known of etcd while the spoke moves off this very replica.
        let spoke = view.spoke_of(cluster.id());
        let is_blind = spoke.is_none_or(|spoke| spoke.members.is_empty());
        let others_serve = members
            .iter()
            .all(|other| other.machine.uid == id || members.is_serving(other));
        let can_be_spared = members.troubles(Some(id)).is_empty() || (is_blind && others_serve);
        let is_away =
            drains::wants_drain(view, replica) || view.is_out_of_reach(&replica.reference());
        if is_away || !can_be_spared {
            self.upgrade.turn = None;
            return Progress::Changing(Wait::new(Code::RollingOut));
        }
        let etcd = view.member_report(cluster.id(), id);
        let has_yielded = view.is_resting(replica)
            && view.reports(replica, |report| {
                report.has_yielded || report.error.is_some()
            })
            && etcd.is_some_and(|etcd| !etcd.leads);
        let has_failed = view
            .member(id)
            .is_some_and(|member| members.has_failed(member));
        let rests = self.decided.len() > 1 && !has_yielded && !has_failed;
        self.rest = Some((id, rests));
        if !rests {
            self.upgrade.replicas.insert(id, self.upgrade.to.clone());
            self.upgrade.turn = Some(new_turn(view, replica));
            pass.explain(cluster, replica, Reason::Upgrade);
        }
        self.changing(replica)
    }

    fn watch(&mut self, pass: &mut Pass, replica: &Machine, mut turn: ReplicaTurn) -> Progress {
        let view = pass.view;
        if view.report_of(replica).is_none() {
            return self.changing(replica);
        }
        if view.is_resting(replica) {
            self.upgrade.turn = Some(new_turn(view, replica));
            return self.changing(replica);
        }
        let Err(trouble) = self.is_back(replica) else {
            let since = *turn.healthy_since.get_or_insert(view.now);
            self.upgrade.turn = (!pass.has_lasted(since, SOAK_SECONDS)).then_some(turn);
            return self.changing(replica);
        };
        let began = turn.since;
        turn.healthy_since = None;
        self.upgrade.turn = Some(turn);

        let mut has_lasted = |since: Option<Timestamp>, seconds| {
            since.is_some_and(|since| pass.has_lasted(since.max(began), seconds))
        };
        let fault = FaultKind::of(trouble.code).and_then(|kind| replica.fault(kind));
        let keeps_failing = match fault {
            Some(Fault {
                kind: FaultKind::Failing,
                since,
            }) => has_lasted(Some(since), FAILING_SECONDS),
            Some(Fault {
                kind: FaultKind::AgentError,
                since,
            }) => has_lasted(Some(since), ERRING_SECONDS),
            _ => false,
        };
        // The time that its host was off or unheard does not count.
        let up_since = view
            .host_of(replica)
            .and_then(|host| host.status.as_ref()?.up_since);
        if keeps_failing || has_lasted(up_since, PATIENCE_SECONDS) {
            return Progress::Failed(trouble);
        }
        self.changing(replica)
    }

    fn is_back(&self, replica: &Machine) -> Step {
        let Members { view, cluster, .. } = self.stored;
        health::replica_serving(view, cluster, replica)?;
        let runs_it = view.reports(replica, |report| {
            report.release == Some(self.upgrade.to.uid)
        });
        let is_voting =
            !replica.spec.replicated || self.stored.is_healthy(replica.id()) == Some(true);
        if !runs_it || !is_voting {
            return Err(health::not_up_yet(replica, Component::ApiServer));
        }
        Ok(())
    }
}

impl<'m, 'v> Change<'v> for ReplicaTurns<'m, 'v> {
    type Member = &'m Member;

    fn check(&mut self, pass: &mut Pass<'v>, member: &'m Member) -> Progress {
        let id = member.machine.uid;
        let in_turn = self.in_turn.filter(|replica| replica.id() == id);
        match (
            in_turn.zip(self.upgrade.turn.clone()),
            self.has_new_release(id),
        ) {
            (Some((replica, turn)), true) => self.watch(pass, replica, turn),
            (Some((replica, _)), false) => self.hand_over(pass, replica),
            (None, true) => Progress::Done,
            (None, false) => Progress::Due,
        }
    }

    /// Once any API server has served on the new release, there is no way back.
    fn go_back(&mut self, pass: &mut Pass<'v>, member: &'m Member, why: Wait) -> Progress {
        if self.upgrade.has_served {
            let progress = self.in_turn.map(|replica| self.changing(replica));
            self.mend();
            return progress.unwrap_or(Progress::Changing(why));
        }
        let subject = member.machine.subject();
        let to = &self.upgrade.to.name;
        let mut finding = why.finding(&subject, true);
        finding.cause = format!("{subject} did not come up on {to}: {}", why.text());
        self.failure = Some(UpgradeFailure {
            asked: self.upgrade.asked.clone(),
            to: Some(self.upgrade.to.uid),
            retry: self.stored.cluster.annotation(RETRY).cloned(),
            finding,
        });
        self.call_off(pass);
        Progress::Changing(Wait::new(Code::RollingOut))
    }

    /// A replica that is broken goes first, since the release may be what mends it, and the address's holder last.
    fn queue(&mut self, _: &mut Pass<'v>, due: &mut Vec<&'m Member>) {
        let members = self.stored;
        let holder = members.address_holder().map(Meta::id);
        due.sort_by_key(|member| {
            let has_failed = members.has_failed(member);
            // Once it served, one that is being deleted would hold the others up, and need them in order to leave.
            let is_leaving = has_failed && members.is_going(member);
            let holds = holder == Some(member.machine.uid);
            (!has_failed, is_leaving, members.is_serving(member), holds)
        });
        due.truncate(1);
    }

    fn begin(&mut self, pass: &mut Pass<'v>, member: &'m Member) -> Progress {
        let members = self.stored;
        let view = members.view;
        let can_go = |replica: &&Machine| {
            // One that is being deleted is spared the restart, unless it has failed: its successor may need it to serve.
            let is_spared = replica.is_deleting() && !members.has_failed(member);
            let is_calm = self.decided == members.all && member.stage == Stage::Voting;
            view.report_of(replica).is_some()
                && !is_spared
                && is_calm
                && !drains::wants_drain(view, replica)
        };
        let replica = view.machine(&member.machine).filter(can_go);
        let troubles = members.troubles(replica.map(Meta::id));
        let held = if members.cluster.is_paused() {
            Wait::new(Code::RolloutPaused)
        } else if let Some(replica) = replica
            && troubles.is_empty()
        {
            self.upgrade.turn = Some(new_turn(view, replica));
            return self.hand_over(pass, replica);
        } else if self.mend() {
            return Progress::Changing(Wait::new(Code::RollingOut));
        } else {
            Wait::new(Code::EtcdUnhealthy).evidence(troubles)
        };
        Progress::Held(held.holding(format!("the upgrade to {}", self.upgrade.to.name)))
    }
}
