//! How much CPU and memory a cluster uses. The hub dials no cluster, so it asks the replica that runs the spoke.

use std::sync::Arc;

use axum::Json;
use axum::extract::State;
use windlass_api::operator::Consumption;
use windlass_api::protocol::MeasurementRequest;
use windlass_api::{Kind, Meta};

use super::access::{ObjectPath, authorise};
use super::asking::ask;
use crate::hub::Hub;
use crate::serve::caller::Caller;
use crate::serve::refusal::{Answer, not_now};
use crate::state::Outbox;

pub(super) async fn of_cluster(
    State(hub): State<Arc<Hub>>,
    caller: Caller,
    path: ObjectPath,
) -> Answer<Json<Consumption>> {
    let subject = authorise(&hub, &caller, "get", Kind::Cluster, path, "").await?;
    let replica = hub.world(|world| {
        let status = world.objects.clusters.get(&subject.key)?.status.as_ref()?;
        let replica = world.objects.machines.with_uid(status.spoke?.machine);
        replica.cloned()
    });
    let replica = replica.ok_or_else(|| not_now(&subject, "has no replica that serves"))?;
    let post = |outbox: &mut Outbox, id| {
        let machine = replica.id();
        outbox.measurements.push(MeasurementRequest { id, machine });
    };
    Ok(Json(ask(&hub, &replica, post).await?))
}
