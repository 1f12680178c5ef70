//! `console`: a link that signs the caller in, with the rights that they have.

use std::sync::Arc;

use axum::Json;
use axum::extract::State;
use jiff::{SignedDuration, Timestamp};
use windlass_api::operator::ConsoleLink;
use windlass_console::User;

use super::access::identify;
use crate::hub::Hub;
use crate::serve::caller::Caller;
use crate::serve::refusal::{Answer, unavailable};

/// The hub keeps no token, so it would not notice that one has ended.
const LONGEST_BY_TOKEN: SignedDuration = SignedDuration::from_hours(1);

pub(super) async fn link(State(hub): State<Arc<Hub>>, caller: Caller) -> Answer<Json<ConsoleLink>> {
    let (name, groups) = identify(&hub, &caller).await?;
    let console = hub.console.as_ref().map_err(unavailable)?;
    let latest_end = if caller.is_operator {
        Timestamp::from_second(caller.claims.life.end)?
    } else {
        Timestamp::now() + LONGEST_BY_TOKEN
    };
    Ok(Json(console.link(User { name, groups }, latest_end)?))
}
