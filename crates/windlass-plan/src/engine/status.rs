//! From waits to status.

use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Condition, Time};
use windlass_api::objects::{Health, Judged, READY, RECONCILING, STALLED, Waiting};
use windlass_api::{Code, Finding, Kind, Severity};

use crate::facts::View;
use crate::wait::Wait;

/// A pool of thousands names a few of its laggards, not all.
const MOST_WAITS: usize = 10;
/// A cluster names all that holds its upgrade.
const MOST_OF_A_CLUSTER: usize = 40;

#[derive(Default)]
pub(super) struct Verdict {
    pub health: Health,
    pub newly_overdue: Vec<Finding>,
    pub deadlines: Vec<Timestamp>,
}

/// Times carry over from the object's present health, so judging the same waits again changes nothing.
pub(super) fn judge<T: Judged>(view: &View, object: &T, waits: &[Wait]) -> Verdict {
    let subject = object.subject();
    let mut verdict = Verdict::default();
    let most = match T::KIND {
        Kind::Cluster => MOST_OF_A_CLUSTER,
        _ => MOST_WAITS,
    };
    let mut in_order = Vec::from_iter(waits);
    in_order.sort_by_key(|wait| wait.is_planned());
    for wait in in_order.into_iter().take(most) {
        let about = wait.subject().unwrap_or(&subject).local();
        let mut old = object.health().into_iter().flat_map(|health| &health.waits);
        let before = old.find(|old| old.finding.code == wait.code && old.finding.subject == about);
        let since = before.map_or(view.this_second(), |before| before.since);
        let deadline = since.saturating_add(wait.code.deadline()).unwrap_or(since);
        let finding = wait.finding(&subject, view.now >= deadline);
        if view.now < deadline {
            verdict.deadlines.push(deadline);
        } else if before.is_none_or(|before| before.finding.severity == Severity::Info) {
            verdict.newly_overdue.push(finding.clone());
        }
        verdict.health.waits.push(Waiting { finding, since });
    }
    verdict.health.observed_generation = object.meta().generation;
    let may_stay_ready = matches!(T::KIND, Kind::Cluster | Kind::NodePool) && !object.is_deleting();
    let works = may_stay_ready && waits.iter().all(Wait::is_planned);
    verdict.health.conditions = conditions(view, object, &verdict.health.waits, works);
    verdict
}

/// A cluster that sleeps is Ready. Its reason says that it sleeps, since lists show that.
pub(super) fn add_notice(health: &mut Health, notice: Finding) {
    if notice.code == Code::Asleep
        && let [ready] = &mut health.conditions[..]
    {
        ready.reason = notice.code.to_string();
        ready.message = notice.cause.clone();
    }
    health.notices.push(notice);
}

/// `works` says that the object is ready in spite of its waits.
fn conditions(view: &View, object: &impl Judged, waits: &[Waiting], works: bool) -> Vec<Condition> {
    let condition = |name: &str, status: &str, finding: Option<&Finding>| Condition {
        type_: name.into(),
        status: status.into(),
        reason: finding.map_or(READY.into(), |finding| finding.code.to_string()),
        message: finding.map_or(String::new(), |finding| finding.cause.clone()),
        observed_generation: object.meta().generation,
        last_transition_time: match object.health().and_then(|old| old.condition(name)) {
            Some(old) if old.status == status => old.last_transition_time.clone(),
            _ => Time(view.this_second()),
        },
    };
    let mut findings = waits.iter().map(|waiting| &waiting.finding);
    let Some(first) = findings.clone().next() else {
        return vec![condition(READY, "True", None)];
    };
    let ready = match first.code {
        _ if works => condition(READY, "True", None),
        Code::HostUnknown | Code::HostSilent => condition(READY, "Unknown", Some(first)),
        _ => condition(READY, "False", Some(first)),
    };
    let progress = match findings.find(|finding| finding.severity > Severity::Info) {
        Some(overdue) => condition(STALLED, "True", Some(overdue)),
        None => condition(RECONCILING, "True", Some(first)),
    };
    vec![ready, progress]
}
