//! `status --timeline`.

use std::sync::Arc;

use axum::Json;
use axum::extract::State;
use windlass_api::operator::Operation;
use windlass_api::{Kind, Meta};

use super::access::{ObjectPath, authorise};
use crate::hub::Hub;
use crate::serve::caller::Caller;
use crate::serve::refusal::Answer;

pub(super) async fn of_cluster(
    State(hub): State<Arc<Hub>>,
    caller: Caller,
    path: ObjectPath,
) -> Answer<Json<Vec<Operation>>> {
    let subject = authorise(&hub, &caller, "get", Kind::Cluster, path, "").await?;
    let operations = hub.state.read(|state| {
        let cluster = state.world.objects.clusters.get(&subject.key)?;
        Some(state.timelines.of(cluster.id()))
    });
    Ok(Json(operations.unwrap_or_default()))
}
