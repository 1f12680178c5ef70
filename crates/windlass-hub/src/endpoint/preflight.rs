//! `upgrade --check`: the checks that an upgrade would begin with, for a spec that is not stored.

use std::sync::Arc;
use std::time::Duration;

use axum::Json;
use axum::extract::State;
use jiff::Timestamp;
use windlass_api::objects::Waiver;
use windlass_api::operator::PreflightQuery;
use windlass_api::{Finding, Kind, Meta, Uid};
use windlass_plan::{World, upgrade};

use super::operators::{Place, authorise, cluster, not_now};
use super::{Answer, Caller};
use crate::Hub;

const PATIENCE: Duration = Duration::from_secs(30);

/// Has a cluster's replicas survey it for as long as it lives.
pub(super) struct Asking<'h>(&'h Hub, (Uid, Uid));

impl<'h> Asking<'h> {
    pub fn begin(hub: &'h Hub, cluster: Uid) -> Self {
        let asking = Self(hub, (cluster, Uid::random()));
        hub.state
            .change(|state| _ = state.world.preflights.insert(asking.1));
        asking
    }
}

impl Drop for Asking<'_> {
    fn drop(&mut self) {
        self.0
            .state
            .change(|state| _ = state.world.preflights.remove(&self.1));
    }
}

pub(super) async fn check(
    State(hub): State<Arc<Hub>>,
    caller: Caller,
    place: Place,
    Json(PreflightQuery { to, waive }): Json<PreflightQuery>,
) -> Answer<Json<Vec<Finding>>> {
    let subject = authorise(&hub, &caller, "get", Kind::Cluster, place, "preflight").await?;
    let mut cluster = cluster(&hub, &subject).await?;
    if !cluster.is_founded() {
        return Err(not_now(
            &subject,
            "has not run yet, so there is nothing to check",
        ));
    }
    cluster
        .spec
        .waivers
        .extend(waive.into_iter().map(|check| Waiver {
            check,
            release: to.clone(),
        }));
    cluster.spec.release = to;

    let _asking = Asking::begin(&hub, cluster.id());
    let check = |world: &World| upgrade::check(world, Timestamp::now(), &cluster);
    hub.state
        .until(PATIENCE, |state| check(&state.world).1)
        .await;
    Ok(Json(hub.state.read(|state| check(&state.world).0)))
}
