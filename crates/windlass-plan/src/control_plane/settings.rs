//! A change of the API servers' settings: one replica at a time, and back again if one does not come up.

use windlass_api::objects::{
    ApiServer, ApiServerFailure, Cluster, ClusterStatus, FaultKind, Machine, MachineSpec,
};
use windlass_api::protocol::{Component, MachineReport, ProcessState};
use windlass_api::tuning::Disruption;
use windlass_api::{Code, Meta, Reason};

use crate::engine::Pass;
use crate::facts::{Members, View, health, versions};
use crate::rollout;
use crate::rollout::{Change, Progress, window};
use crate::wait::{Step, Wait};

/// How long an API server must keep failing.
const FAILING_SECONDS: u32 = 10;
/// How long one may run without passing its health check.
const UNHEALTHY_SECONDS: u32 = 180;

pub(super) struct Settings {
    /// Those with which every API server has last come up.
    pub settled: ApiServer,
    pub failure: Option<ApiServerFailure>,
    pub wait: Option<Wait>,
}

/// Has a replica's processes started again, with what `edit` makes of its spec.
pub(super) fn restart(
    pass: &mut Pass,
    replica: &Machine,
    reason: Reason,
    edit: impl FnOnce(&mut MachineSpec),
) {
    let mut next = replica.clone();
    next.spec.revision += 1;
    edit(&mut next.spec);
    if pass.replace(next) {
        pass.explain(replica, replica, reason);
    }
}

pub(super) fn give(pass: &mut Pass, replica: &Machine, settings: &ApiServer, reason: Reason) {
    restart(pass, replica, reason, |spec| {
        spec.api_server = settings.clone()
    });
}

/// Whether a worker is going without being wiped, and so keeps its credentials.
pub(super) fn loses_a_worker(view: &View, cluster: &Cluster) -> bool {
    view.workers_of(cluster.id()).any(|worker| {
        worker.is_deleting()
            && worker.spec.hosts.selector.is_some()
            && worker.spec.host.is_some()
            && view.is_out_of_reach(&worker.reference())
            && worker.status.iter().any(|status| !status.drained)
    })
}

/// `is_calm` says that nothing else is changing the replicas.
pub(super) fn plan<'v>(
    pass: &mut Pass<'v>,
    cluster: &'v Cluster,
    stored: &ClusterStatus,
    is_calm: bool,
) -> Settings {
    let members = Members::of(pass.view, cluster);
    let asked = &cluster.spec.control_plane.api_server;
    let mut settled = stored.api_server.clone();
    let mut failure = stored.api_server_failure.clone();
    failure.take_if(|failure| failure.settings != *asked);
    let wait = if let Some(failure) = &failure {
        for replica in members.replicas() {
            if replica.spec.api_server == *asked && *asked != settled {
                give(pass, replica, &settled, Reason::SettingsReverted);
            }
        }
        Some(Wait::quoting(Code::SettingsReverted, &failure.finding))
    } else {
        let mut change = NewSettings {
            members,
            asked,
            stored,
            is_calm,
            failure: None,
        };
        let turns = rollout::roll_out(pass, &mut change, &members.replicas());
        failure = change.failure;
        turns.finished().err()
    };
    if wait.is_none() {
        settled = asked.clone();
    }
    Settings {
        settled,
        failure,
        wait,
    }
}

struct NewSettings<'s, 'v> {
    members: Members<'v>,
    asked: &'v ApiServer,
    stored: &'s ClusterStatus,
    is_calm: bool,
    failure: Option<ApiServerFailure>,
}

fn changing(replica: &Machine) -> Wait {
    let subject = replica.subject();
    let cause = format!("the API server of {subject} is being given its new settings");
    Wait::new(Code::RollingOut).cause(cause).below(subject)
}

fn is_failing(report: &MachineReport) -> bool {
    let state = report.components.get(&Component::ApiServer);
    matches!(state, Some(ProcessState::Failing { .. }))
}

impl NewSettings<'_, '_> {
    /// An API server that was started without the means to refuse credentials is restarted once there are any to refuse.
    /// The same means tell when it is idle.
    fn must_learn_revocations(&self, replica: &Machine) -> bool {
        let Members { view, cluster, .. } = self.members;
        let revision = Some(replica.spec.revision);
        let is_needed = self.stored.lost_a_worker
            || view.world.revoked_in(cluster.id()).next().is_some()
            || cluster.sleeps_when_idle();
        is_needed
            && view.reports(replica, |report| {
                report.ignores_revocations && report.revision == revision
            })
    }

    /// Whether a replica has had long enough to come up with the settings that it has been given.
    fn is_hopeless(pass: &mut Pass, replica: &Machine) -> bool {
        let Some(report) = pass.view.report_of(replica) else {
            return false;
        };
        let (kind, patience) = if is_failing(report) {
            (FaultKind::Failing, FAILING_SECONDS)
        } else {
            (FaultKind::Unhealthy, UNHEALTHY_SECONDS)
        };
        let fault = replica.fault(kind);
        report.revision == Some(replica.spec.revision)
            && fault.is_some_and(|fault| pass.has_lasted(fault.since, patience))
    }
}

impl<'v> Change<'v> for NewSettings<'_, 'v> {
    type Member = &'v Machine;

    fn check(&mut self, pass: &mut Pass<'v>, replica: &'v Machine) -> Progress {
        let Members { view, cluster, .. } = self.members;
        let settled = &self.stored.api_server;
        if replica.spec.api_server != *self.asked || self.must_learn_revocations(replica) {
            // One that is down with settings that no one asks for any more is waiting for this very change.
            let is_down = view.reports(replica, |report| is_failing(report) || !report.serving);
            let is_urgent = is_down && replica.spec.api_server != *settled;
            return if is_urgent {
                Progress::Urgent
            } else {
                Progress::Due
            };
        }
        if settled == self.asked {
            return Progress::Done;
        }
        let Err(trouble) = health::replica_serving(view, cluster, replica) else {
            return Progress::Done;
        };
        // With a new release too, it could not be told which of the two fails. The settings come again afterwards.
        if versions::has_turn(cluster, replica) {
            give(pass, replica, settled, Reason::SettingsReverted);
        } else if Self::is_hopeless(pass, replica) {
            return Progress::Failed(trouble);
        }
        Progress::Changing(changing(replica))
    }

    /// The replicas go back once the failure is stored.
    fn go_back(&mut self, _: &mut Pass<'v>, replica: &'v Machine, why: Wait) -> Progress {
        let subject = replica.subject();
        let what = "did not come up with the new `apiServer`, and goes back";
        let mut finding = why.finding(&subject, true);
        finding.cause = format!("{subject} {what}: {}", why.text());
        let settings = self.asked.clone();
        self.failure
            .get_or_insert(ApiServerFailure { settings, finding });
        Progress::Changing(changing(replica))
    }

    fn permit(&mut self, pass: &mut Pass<'v>, next: &'v Machine) -> Step {
        let Members { view, cluster, .. } = self.members;
        let because = "its new `apiServer` takes restarts";
        window::allows(pass, cluster, Disruption::Restart, because)?;
        let serves = |replica| health::replica_serving(view, cluster, replica).is_ok();
        let is_whole = self.members.troubles(None).is_empty()
            && self.members.replicas().into_iter().all(serves);
        if !is_whole || !self.is_calm {
            return Err(changing(next));
        }
        Ok(())
    }

    fn begin(&mut self, pass: &mut Pass<'v>, replica: &'v Machine) -> Progress {
        let reason = if replica.spec.api_server == *self.asked {
            Reason::RevocationEnabled
        } else {
            Reason::SettingsChanged
        };
        give(pass, replica, self.asked, reason);
        Progress::Changing(changing(replica))
    }
}
