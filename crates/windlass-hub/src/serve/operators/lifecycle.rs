//! Calls about the hub itself: whether it has started, resuming it after a restore, and rotating its CA.

use std::sync::Arc;
use std::time::Duration;

use axum::Json;
use axum::extract::State;
use windlass_api::Kind;
use windlass_api::operator::{Differences, HubRotation};

use super::access::authorise_all;
use crate::credentials::rotation;
use crate::hub::Hub;
use crate::install::publish_address;
use crate::recovery;
use crate::serve::caller::Caller;
use crate::serve::refusal::{Answer, conflict, in_words, unavailable};

/// Answers once every status in the store is this hub's own.
pub(super) async fn ready(State(hub): State<Arc<Hub>>) -> Answer<()> {
    let patience = Duration::from_secs(3);
    if hub.state.until(patience, |state| state.has_settled).await {
        return Ok(());
    }
    Err(unavailable("the hub is still starting"))
}

pub(super) async fn differences(
    State(hub): State<Arc<Hub>>,
    caller: Caller,
) -> Answer<Json<Differences>> {
    authorise_all(&hub, &caller, "update", Kind::Host, None).await?;
    Ok(Json(recovery::differences(&hub)?))
}

pub(super) async fn resume(
    State(hub): State<Arc<Hub>>,
    caller: Caller,
) -> Answer<Json<Differences>> {
    authorise_all(&hub, &caller, "update", Kind::Host, None).await?;
    // It goes on to its end even if the caller hangs up.
    let resuming = tokio::spawn(async move { recovery::resume(&hub).await });
    Ok(Json(resuming.await??))
}

pub(super) async fn rotate(State(hub): State<Arc<Hub>>, caller: Caller) -> Answer<()> {
    authorise_all(&hub, &caller, "update", Kind::Host, None).await?;
    if hub.is_paused() {
        return Err(unavailable("the hub is paused until `windlass hub resume`"));
    }
    // It goes on to its end even if the caller hangs up.
    let beginning = tokio::spawn(async move {
        rotation::begin(&hub).await?;
        publish_address(&hub, false).await
    });
    beginning.await?.map_err(|error| conflict(in_words(error)))
}

pub(super) async fn rotation(
    State(hub): State<Arc<Hub>>,
    caller: Caller,
) -> Answer<Json<HubRotation>> {
    authorise_all(&hub, &caller, "update", Kind::Host, None).await?;
    Ok(Json(rotation::progress(&hub)))
}
