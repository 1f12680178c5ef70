//! A change of the API servers' settings: one replica at a time, and back again if one does not come up.

use windlass_api::Meta;
use windlass_api::objects::{ApiServer, ApiServerFailure, Cluster, ClusterStatus, Machine};
use windlass_api::protocol::{Component, ProcessState};
use windlass_api::tuning::Disruption;

use crate::pass::{Pass, Step};
use crate::{Code, Wait, machine, maintenance, readiness, upgrade};

/// How long an API server must keep failing.
const FAILING_SECONDS: u32 = 10;
/// How long one may run without passing its health check.
const UNHEALTHY_SECONDS: u32 = 180;

pub(crate) fn give(pass: &mut Pass, replica: &Machine, settings: &ApiServer) {
    let mut changed = replica.clone();
    (changed.spec.api_server, changed.spec.revision) =
        (settings.clone(), replica.spec.revision + 1);
    pass.update(changed);
}

/// An API server that an older Windlass started is restarted once there is something for it to refuse.
fn must_learn_revocations(view: &crate::view::View, cluster: &Cluster, replica: &Machine) -> bool {
    let is_lax = view
        .report_of(replica)
        .is_some_and(|it| it.ignores_revocations && it.revision == Some(replica.spec.revision));
    is_lax
        && cluster
            .status
            .as_ref()
            .is_some_and(|status| status.lost_a_worker || !status.revoked.is_empty())
}

pub(crate) fn plan(pass: &mut Pass, cluster: &Cluster, status: &mut ClusterStatus) -> Step {
    let (view, asked) = (pass.view, &cluster.spec.control_plane.api_server);
    let is_lost = |worker: &Machine| {
        let is_unreachable = view.host_of(worker).is_none_or(|host| view.is_silent(host));
        worker.is_deleting()
            && worker.spec.hosts.selector.is_some()
            && worker.spec.host.is_some()
            && is_unreachable
            && worker.status.as_ref().is_some_and(|status| !status.drained)
    };
    status.lost_a_worker |= view.workers_of(cluster.id()).any(is_lost);
    status
        .api_server_failure
        .take_if(|failure| failure.settings != *asked);
    let replicas: Vec<_> = cluster
        .members()
        .iter()
        .filter_map(|member| view.machine(&member.machine))
        .collect();
    if let Some(ApiServerFailure { finding, .. }) = &status.api_server_failure {
        for replica in replicas
            .iter()
            .filter(|replica| replica.spec.api_server == *asked && *asked != status.api_server)
        {
            give(pass, replica, &status.api_server);
        }
        return Err(Wait::new(Code::SettingsReverted)
            .cause(&finding.cause)
            .evidence(finding.evidence.clone()));
    }
    let (given, behind): (Vec<&Machine>, Vec<_>) = replicas.iter().partition(|replica| {
        replica.spec.api_server == *asked && !must_learn_revocations(view, cluster, replica)
    });
    if behind.is_empty() && status.api_server == *asked {
        return Ok(());
    }
    let changing = |replica: &Machine| {
        let cause = format!(
            "the API server of {} is being given its new settings",
            replica.subject()
        );
        Wait::new(Code::RollingOut)
            .cause(cause)
            .below(replica.subject())
    };
    let is_failing = |replica: &Machine| {
        let state = view
            .report_of(replica)
            .and_then(|report| report.components.get(&Component::ApiServer));
        matches!(state, Some(ProcessState::Failing { .. }))
    };
    // One that is down with settings that no one asks for any more costs nothing, and is waiting for this very change.
    let is_down = |replica: &Machine| {
        is_failing(replica)
            || view
                .report_of(replica)
                .is_some_and(|report| !report.serving)
    };
    if let Some(broken) = behind
        .iter()
        .find(|it| is_down(it) && it.spec.api_server != status.api_server)
    {
        give(pass, broken, asked);
        return Err(changing(broken));
    }
    for replica in given.iter().filter(|_| status.api_server != *asked) {
        let Err(trouble) = readiness::replica_serving(view, cluster, replica) else {
            continue;
        };
        // With a new release too, it could not be told which of the two fails. The settings come again afterwards.
        if upgrade::orders::has_turn(cluster, replica.id()) {
            give(pass, replica, &status.api_server);
            return Err(changing(replica));
        }
        let is_current = view
            .report_of(replica)
            .is_some_and(|report| report.revision == Some(replica.spec.revision));
        let (code, patience) = match is_failing(replica) {
            true => (Code::ComponentFailing, FAILING_SECONDS),
            false => (Code::ComponentUnhealthy, UNHEALTHY_SECONDS),
        };
        if machine::waiting_since(replica, code)
            .is_some_and(|since| is_current && pass.has_lasted(since, patience))
        {
            let mut finding = trouble.finding(&replica.subject(), true);
            finding.cause = format!(
                "{} did not come up with the new `apiServer`, and goes back: {}",
                replica.subject(),
                finding.cause
            );
            status.api_server_failure = Some(ApiServerFailure {
                settings: asked.clone(),
                finding,
            });
        }
        return Err(changing(replica));
    }
    let Some(next) = behind.first() else {
        status.api_server = asked.clone();
        return Ok(());
    };

    maintenance::is_allowed(
        pass,
        cluster,
        Disruption::Restart,
        "its new `apiServer` takes restarts",
    )?;
    let is_whole = upgrade::preflight::replica_troubles(view, cluster, None).is_empty()
        && replicas
            .iter()
            .all(|replica| readiness::replica_serving(view, cluster, replica).is_ok());
    if is_whole && status.upgrade.is_none() && status.members == cluster.members() {
        give(pass, next, asked);
    }
    Err(changing(next))
}
