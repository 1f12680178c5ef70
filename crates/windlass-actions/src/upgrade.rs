//! Upgrading a cluster: editing its release. The hub runs the same checks however that is edited.

use std::cmp::Reverse;
use std::time::Duration;

use anyhow::Result;
use jiff::Timestamp;
use kube::api::{Patch, PatchParams};
use serde_json::json;
use windlass_api::objects::{Check, Cluster, Waiver};
use windlass_api::operator::PreflightQuery;
use windlass_api::{Finding, Meta, RETRY, Subject};
use windlass_client::kubernetes::api_error;

use crate::calls::{call, path};
use crate::connection::Connection;
use crate::refuse;

/// What the checks before that upgrade find, the gravest first.
pub async fn preflight(
    connection: &Connection,
    cluster: &Subject,
    query: &PreflightQuery,
) -> Result<Vec<Finding>> {
    connection.check_hub().await?;
    let request = connection.hub()?.post(&path(cluster, "preflight"));
    let request = request.json(query).timeout(Duration::from_secs(60));
    let mut findings: Vec<Finding> = call(request).await?;
    findings.sort_by_key(|finding| Reverse(finding.severity));
    Ok(findings)
}

/// Returns the Cluster as it then is, or as it would be after a `dry_run`. An upgrade that has gone back is tried again.
pub async fn set_release(
    connection: &Connection,
    cluster: &Cluster,
    PreflightQuery { to, waive }: &PreflightQuery,
    dry_run: bool,
) -> Result<Cluster> {
    if cluster.is_deleting() {
        refuse!("{} is being deleted", cluster.subject());
    }
    let mut waivers = cluster.spec.waivers.clone();
    waivers.retain(|waiver| waiver.release == *to && !waive.contains(&waiver.check));
    for check in Check::ALL.into_iter().filter(|check| waive.contains(check)) {
        let release = to.clone();
        waivers.push(Waiver { check, release });
    }
    // In a merge patch, null removes the field.
    let spec = json!({"release": to, "waivers": (!waivers.is_empty()).then_some(waivers)});
    let mut change = json!({"metadata": {"uid": cluster.id()}, "spec": spec});
    if cluster.upgrade_failure().is_some() {
        change["metadata"]["annotations"] = json!({RETRY: Timestamp::now()});
    }
    let mut by_user = PatchParams::apply("windlass");
    by_user.dry_run = dry_run;
    let changed = connection
        .api()
        .patch(cluster.name().as_str(), &by_user, &Patch::Merge(change))
        .await;
    Ok(changed.map_err(api_error)?)
}
