//! `status --timeline`.

use std::sync::Arc;

use axum::Json;
use axum::extract::{Path, State};
use k8s_openapi::api::authorization::v1::ResourceAttributes;
use windlass_api::operator::Operation;
use windlass_api::{Kind, Meta, Subject};

use super::operators::{Place, review};
use super::{Answer, Caller};
use crate::Hub;

pub(super) async fn of_cluster(
    State(hub): State<Arc<Hub>>,
    caller: Caller,
    Path((namespace, name)): Place,
) -> Answer<Json<Vec<Operation>>> {
    let which = ResourceAttributes {
        name: Some(name.to_string()),
        ..Default::default()
    };
    review(&hub, &caller, "get", Kind::Cluster, Some(&namespace), which).await?;
    let key = Subject::new(Kind::Cluster, Some(&namespace), &name).key;
    let operations = hub.state.read(|state| {
        Some(
            state
                .timelines
                .of(state.world.objects.clusters.get(&key)?.id()),
        )
    });
    Ok(Json(operations.unwrap_or_default()))
}
