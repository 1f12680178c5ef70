//! `upgrade --check`: the checks that an upgrade would begin with, for a spec that is not stored.

use std::sync::Arc;
use std::time::Duration;

use axum::Json;
use axum::extract::State;
use jiff::Timestamp;
use windlass_api::objects::Waiver;
use windlass_api::operator::PreflightQuery;
use windlass_api::{ClusterId, Finding, Kind, Meta, Uid};
use windlass_plan::World;

use super::access::{ObjectPath, authorise};
use super::clusters;
use crate::hub::Hub;
use crate::serve::caller::Caller;
use crate::serve::refusal::{Answer, not_now};

const PATIENCE: Duration = Duration::from_secs(30);

/// Has a cluster's replicas survey it, until this is dropped.
pub(super) struct SurveyRequest<'h> {
    hub: &'h Hub,
    entry: (ClusterId, Uid),
}

impl<'h> SurveyRequest<'h> {
    pub fn new(hub: &'h Hub, cluster: ClusterId) -> Self {
        let entry = (cluster, Uid::random());
        hub.state
            .change(|state| state.world.preflights.insert(entry));
        Self { hub, entry }
    }
}

impl Drop for SurveyRequest<'_> {
    fn drop(&mut self) {
        let shared = &self.hub.state;
        shared.change(|state| state.world.preflights.remove(&self.entry));
    }
}

pub(super) async fn check(
    State(hub): State<Arc<Hub>>,
    caller: Caller,
    path: ObjectPath,
    Json(PreflightQuery { to, waive }): Json<PreflightQuery>,
) -> Answer<Json<Vec<Finding>>> {
    let subject = authorise(&hub, &caller, "get", Kind::Cluster, path, "preflight").await?;
    let mut cluster = clusters::read(&hub, &subject).await?;
    if !cluster.is_initialized() {
        let state = "has not run yet, so there is nothing to check";
        return Err(not_now(&subject, state));
    }
    for check in waive {
        let release = to.clone();
        cluster.spec.waivers.push(Waiver { check, release });
    }
    cluster.spec.release = to;

    let _survey = SurveyRequest::new(&hub, cluster.id());
    let check = |world: &World| windlass_explain::preflight(world, Timestamp::now(), &cluster);
    let is_complete = |world: &World| check(world).1;
    hub.until(PATIENCE, is_complete).await;
    let (findings, _) = hub.world(check);
    Ok(Json(findings))
}
