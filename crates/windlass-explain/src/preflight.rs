//! The checks before an upgrade, as findings.

use jiff::Timestamp;
use windlass_api::objects::Cluster;
use windlass_api::{Code, Finding, Meta, Severity};
use windlass_plan::World;

use crate::causes::root_causes;

/// What `upgrade --check` prints for a cluster that had this spec, and whether every check has had its answer.
pub fn preflight(world: &World, now: Timestamp, cluster: &Cluster) -> (Vec<Finding>, bool) {
    let stored = world.objects.clusters.get(&cluster.key());
    let is_asked_for = stored.is_some_and(|stored| stored.spec.release == cluster.spec.release);
    let mut findings = Vec::new();
    for wait in windlass_plan::preflight(world, now, cluster) {
        let mut finding = wait.finding(&cluster.subject(), true);
        finding.severity = Severity::Error;
        if let Some(below) = wait.subject()
            && let Some((_, first)) = root_causes(&world.objects, below).into_iter().next()
        {
            finding.evidence.push(first.finding.cause);
            finding.evidence.extend(first.finding.evidence);
        }
        // A check changes nothing, so it stages nothing.
        if finding.code == Code::ArtifactsNotStaged && !is_asked_for {
            finding.severity = Severity::Info;
            finding.fix = "None. The upgrade begins by staging it.".into();
        }
        findings.push(finding);
    }
    let is_running = |finding: &Finding| finding.code == Code::PreflightRunning;
    let is_complete = !findings.iter().any(is_running);
    (findings, is_complete)
}
