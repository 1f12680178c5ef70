//! The replicas' way to the new release, one at a time: each hands its work on, is restarted, and is watched.

use windlass_api::objects::{
    Cluster, ClusterStatus, Machine, Member, READY, ReplicaTurn, Stage, Upgrade, UpgradeFailure,
    UpgradeStage,
};
use windlass_api::{Meta, RETRY};

use super::preflight::replica_troubles;
use crate::machine::waiting_since;
use crate::membership::Roster;
use crate::pass::{Pass, Step};
use crate::{Code, Wait, maintenance, readiness};

/// How long a replica must stay healthy. Its controllers start only once its API serves.
const SOAK_SECONDS: u32 = 3;
/// How long a process must keep failing, how long the agent, and how long a replica has to come up at all.
const FAILING_SECONDS: u32 = 15;
const ERRING_SECONDS: u32 = 60;
const PATIENCE_SECONDS: u32 = 300;

struct Round<'p, 'v> {
    pass: &'p mut Pass<'v>,
    cluster: &'p Cluster,
    status: &'p mut ClusterStatus,
    upgrade: Upgrade,
}

pub(super) fn advance(
    pass: &mut Pass,
    cluster: &Cluster,
    upgrade: Upgrade,
    status: &mut ClusterStatus,
) -> Option<Wait> {
    let mut round = Round {
        pass,
        cluster,
        status,
        upgrade,
    };
    let (step, is_over) = match round.upgrade.stage {
        UpgradeStage::Reverting => {
            let step = round.revert();
            (step.clone(), step.is_ok())
        }
        _ => (round.go_on(), false),
    };
    round.status.upgrade = (!is_over).then_some(round.upgrade);
    Some(step.err().unwrap_or(Wait::new(Code::RollingOut)))
}

impl<'v> Round<'_, 'v> {
    /// The replica whose turn it is, while it is a voter.
    fn turn(&self) -> Option<(&'v Machine, ReplicaTurn)> {
        let turn = self.upgrade.turn.clone()?;
        self.status
            .members
            .iter()
            .find(|member| member.machine == turn.machine && member.stage == Stage::Voting)?;
        Some((self.pass.view.machine(&turn.machine)?, turn))
    }

    fn wait_for(&self, replica: &Machine, doing: &str) -> Wait {
        Wait::new(Code::Upgrading)
            .below(replica.subject())
            .cause(format!("{} {doing}", replica.subject()))
    }

    fn give_turn(&mut self, replica: &Machine) {
        self.upgrade.turn = Some(ReplicaTurn {
            machine: replica.reference(),
            since: self.pass.view.now,
            healthy_since: None,
        });
    }

    fn go_on(&mut self) -> Step {
        let (view, to) = (self.pass.view, self.upgrade.to.clone());
        let served = |replica: &Machine| {
            view.report_of(replica)
                .is_some_and(|report| report.served == Some(to.uid))
        };
        self.upgrade.has_served |= view.control_plane_of(self.cluster.id()).any(served);
        self.upgrade.replicas.retain(|uid, _| {
            self.status
                .members
                .iter()
                .any(|member| member.machine.uid == *uid)
        });
        // A replica that has not been heard from may have served.
        let mut started = view
            .control_plane_of(self.cluster.id())
            .filter(|it| self.upgrade.replicas.contains_key(&it.id()));
        let is_known = started.all(|replica| view.report_of(replica).is_some());
        if !self.upgrade.has_served && is_known && self.upgrade.asked != self.cluster.spec.release {
            return self.go_back();
        }
        // The others' etcd may already be too new for one of the old release.
        for newcomer in self
            .status
            .members
            .iter()
            .filter(|it| self.upgrade.has_served && view.member(it.machine.uid).is_none())
        {
            self.upgrade
                .replicas
                .insert(newcomer.machine.uid, to.clone());
        }
        match self.turn() {
            None => self.grant(),
            Some((replica, turn)) if self.upgrade.replicas.get(&replica.id()) == Some(&to) => {
                self.watch(replica, turn)
            }
            Some((replica, _)) => self.hand_over(replica),
        }
    }

    /// A replica that is broken goes first, since the release may be what mends it, and the address's holder last.
    fn grant(&mut self) -> Step {
        let (view, roster) = (self.pass.view, Roster::new(self.pass.view, self.cluster));
        self.upgrade.turn = None;
        let is_behind =
            |it: &&Member| self.upgrade.replicas.get(&it.machine.uid) != Some(&self.upgrade.to);
        let holds = |it: &Member| {
            roster
                .holder()
                .is_some_and(|holder| holder.id() == it.machine.uid)
        };
        let Some(next) = self
            .status
            .members
            .iter()
            .filter(is_behind)
            .min_by_key(|it| {
                let has_failed = roster.has_failed(it);
                // Once it served, one that is being deleted would hold the others up, and need them in order to leave.
                (
                    !has_failed,
                    has_failed && roster.is_going(it),
                    roster.is_serving(it),
                    holds(it),
                )
            })
        else {
            self.status.release = Some(self.upgrade.to.clone());
            self.upgrade.replicas.clear();
            (self.upgrade.stage, self.upgrade.has_served) = (UpgradeStage::Addons, true);
            return Ok(());
        };
        // One that is being deleted is spared the restart, unless it has failed: its successor may need it to serve.
        let is_spared = |replica: &Machine| replica.is_deleting() && !roster.has_failed(next);
        let replica = view
            .machine(&next.machine)
            .filter(|it| view.report_of(it).is_some() && !is_spared(it));
        let replica = replica.filter(|it| {
            self.status.members == self.cluster.members()
                && next.stage == Stage::Voting
                && !maintenance::wants_drain(view, it)
        });
        let troubles = replica_troubles(view, self.cluster, replica.map(Meta::id));
        let held = match replica {
            _ if self.cluster.is_paused() => Wait::new(Code::RolloutPaused),
            Some(replica) if troubles.is_empty() => {
                self.give_turn(replica);
                return self.hand_over(replica);
            }
            _ if self.upgrade.has_served
                && let Some(mended) = super::mended(view, self.cluster, &self.upgrade) =>
            {
                self.upgrade = mended;
                return Ok(());
            }
            _ => Wait::new(Code::EtcdUnhealthy).evidence(troubles),
        };
        Err(held.holding(format_args!("the upgrade to {}", self.upgrade.to.name)))
    }

    /// A lone replica has no one to hand over to, and one that has failed has nothing to hand over.
    fn hand_over(&mut self, replica: &'v Machine) -> Step {
        let (view, id) = (self.pass.view, replica.id());
        let can_be_spared = replica_troubles(view, self.cluster, Some(id)).is_empty();
        // Nothing is known of etcd while the spoke moves off this very replica.
        let is_blind = view
            .spoke_of(self.cluster.id())
            .is_none_or(|spoke| spoke.members.is_empty());
        let roster = Roster::new(view, self.cluster);
        let others_serve = self
            .cluster
            .members()
            .iter()
            .all(|it| it.machine.uid == id || roster.is_serving(it));
        let is_away =
            maintenance::wants_drain(view, replica) || view.is_out_of_reach(&replica.reference());
        if is_away || !(can_be_spared || (is_blind && others_serve)) {
            self.upgrade.turn = None;
            return Ok(());
        }
        let has_yielded = view.member(id).is_some_and(|member| member.resting)
            && view
                .report_of(replica)
                .is_some_and(|report| report.has_yielded || report.error.is_some())
            && view
                .member_report(self.cluster.id(), id)
                .is_some_and(|member| !member.leads);
        let has_failed = view
            .member(id)
            .is_some_and(|member| roster.has_failed(member));
        let rests = self.status.members.len() > 1 && !has_yielded && !has_failed;
        self.status
            .members
            .iter_mut()
            .filter(|member| member.machine.uid == id)
            .for_each(|member| member.resting = rests);
        if !rests {
            self.upgrade.replicas.insert(id, self.upgrade.to.clone());
            self.give_turn(replica);
        }
        Err(self.wait_for(replica, &format!("is going to {}", self.upgrade.to.name)))
    }

    fn watch(&mut self, replica: &'v Machine, turn: ReplicaTurn) -> Step {
        let (view, to) = (self.pass.view, self.upgrade.to.clone());
        let waiting = Err(self.wait_for(replica, &format!("is going to {}", to.name)));
        if view.report_of(replica).is_none() {
            return waiting;
        } else if view
            .member(replica.id())
            .is_some_and(|member| member.resting)
        {
            self.give_turn(replica);
            return waiting;
        }
        let Err(trouble) = self.is_back(replica, to.uid) else {
            let since = turn.healthy_since.unwrap_or(view.now);
            let is_done = self.pass.has_lasted(since, SOAK_SECONDS);
            self.upgrade.turn = (!is_done).then_some(ReplicaTurn {
                healthy_since: Some(since),
                ..turn
            });
            return waiting;
        };
        self.upgrade.turn = Some(ReplicaTurn {
            healthy_since: None,
            ..turn.clone()
        });
        let mut has_lasted = |code, seconds| {
            let since = waiting_since(replica, code).filter(|_| trouble.code == code);
            since.is_some_and(|since| self.pass.has_lasted(since.max(turn.since), seconds))
        };
        // The time that its host was off or unheard does not count.
        let host = view
            .host_of(replica)
            .and_then(|host| host.status.as_ref()?.health.condition(READY));
        let up_since = host
            .filter(|ready| ready.status == "True")
            .map(|ready| ready.last_transition_time.0);
        let is_hopeless = has_lasted(Code::ComponentFailing, FAILING_SECONDS)
            || has_lasted(Code::AgentError, ERRING_SECONDS)
            || up_since.is_some_and(|since| {
                self.pass
                    .has_lasted(since.max(turn.since), PATIENCE_SECONDS)
            });
        match (is_hopeless, self.upgrade.has_served) {
            (false, _) => waiting,
            (true, true) => {
                self.upgrade = super::mended(view, self.cluster, &self.upgrade)
                    .unwrap_or(self.upgrade.clone());
                waiting
            }
            (true, false) => {
                let mut finding = trouble.finding(&replica.subject(), true);
                finding.cause = format!(
                    "{} did not come up on {}: {}",
                    replica.subject(),
                    to.name,
                    finding.cause
                );
                let (asked, retry) = (
                    self.upgrade.asked.clone(),
                    self.cluster.annotation(RETRY).cloned(),
                );
                self.status.upgrade_failure = Some(UpgradeFailure {
                    asked,
                    retry,
                    finding,
                });
                self.go_back()
            }
        }
    }

    fn is_back(&self, replica: &Machine, release: windlass_api::Uid) -> Step {
        let view = self.pass.view;
        readiness::replica_serving(view, self.cluster, replica)?;
        let is_whole = view
            .report_of(replica)
            .is_some_and(|report| report.release == Some(release))
            && (!replica.spec.replicated
                || Roster::new(view, self.cluster).is_healthy(replica.id()) == Some(true));
        if is_whole {
            Ok(())
        } else {
            Err(Wait::new(Code::ComponentStarting))
        }
    }

    fn go_back(&mut self) -> Step {
        self.upgrade.stage = UpgradeStage::Reverting;
        self.upgrade.replicas.clear();
        Ok(())
    }

    /// Ends once the replica runs what it ran before. How well it does so is then its own Machine's to say.
    fn revert(&mut self) -> Step {
        let (view, from) = (self.pass.view, &self.upgrade.from);
        let is_back = |replica: &Machine| {
            maintenance::wants_drain(view, replica)
                || view
                    .report_of(replica)
                    .is_some_and(|report| report.release == Some(from.uid))
        };
        match self.turn() {
            Some((replica, _)) if !is_back(replica) => {
                Err(self.wait_for(replica, &format!("is going back to {}", from.name)))
            }
            _ => Ok(()),
        }
    }
}
