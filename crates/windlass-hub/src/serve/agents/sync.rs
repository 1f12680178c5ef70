//! The call that every agent keeps open: it brings a report, and takes back an assignment and operators' requests.

use std::sync::Arc;
use std::time::Duration;

use axum::Json;
use axum::body::Bytes;
use axum::extract::{Path, State};
use axum::http::StatusCode;
use tokio::sync::watch;
use tokio::time::Instant;
use windlass_api::protocol::{SYNC_HOLD, SyncRequest, SyncResponse};
use windlass_api::{Digest, Uid};
use windlass_plan::Contact;

use super::access::host_of;
use crate::hub::Hub;
use crate::recovery;
use crate::serve::caller::Caller;
use crate::serve::refusal::{Answer, Refusal};
use crate::state::{self, Outbox};

pub(super) async fn sync(
    State(hub): State<Arc<Hub>>,
    caller: Caller,
    Json(request): Json<Box<SyncRequest>>,
) -> Answer<Json<SyncResponse>> {
    // Every host has a call waiting here, so what only its start needs is boxed.
    if hub.is_paused() {
        let response = Box::pin(recovery::listen(&hub, caller.claims.key, *request));
        return Ok(Json(response.await));
    }
    let (has, knows) = (request.has, request.knows);
    let outbox = Box::pin(take_report(&hub, &caller, request)).await?;

    let is_new = |outbox: &Outbox| Some(outbox.issued.serial) != has;
    let mut changes = outbox.subscribe();
    let has_requests = |outbox: &Outbox| !outbox.logs.is_empty() || !outbox.measurements.is_empty();
    let news = changes.wait_for(|outbox| is_new(outbox) || has_requests(outbox));
    // An agent that does not say what it knows could not use another directory.
    let is_unknown = |(digest, _): &(Digest, _)| knows.is_some_and(|knows| knows != *digest);
    let mut directories = hub.directory.subscribe();
    tokio::select! {
        _ = tokio::time::timeout(SYNC_HOLD, news) => {}
        _ = directories.wait_for(is_unknown) => {}
    }
    let directory = hub.directory.borrow();
    let mut response = SyncResponse {
        directory: is_unknown(&directory).then(|| directory.1.clone()),
        now: Some(jiff::Timestamp::now()),
        ..SyncResponse::default()
    };
    outbox.send_if_modified(|outbox| {
        response.assignment = is_new(outbox).then(|| outbox.issued.clone());
        response.logs = std::mem::take(&mut outbox.logs);
        response.measurements = std::mem::take(&mut outbox.measurements);
        false
    });
    Ok(Json(response))
}

/// Returns the caller's outbox.
async fn take_report(
    hub: &Hub,
    caller: &Caller,
    request: Box<SyncRequest>,
) -> Answer<watch::Sender<Outbox>> {
    // A new sandbox's agent can be a moment ahead of the write that records its key.
    let is_known = |state: &state::State| state.hosts_by_key.contains_key(&caller.claims.key);
    hub.state.until(Duration::from_millis(500), is_known).await;
    let (host, outbox) = host_of(hub, caller)?;
    // The inventory is the one part of a report that is stored as it comes.
    if serde_json::to_vec(&request.report.inventory)?.len() > 32 << 10 {
        let why = "the inventory is larger than 32 KiB";
        return Err(Refusal(StatusCode::PAYLOAD_TOO_LARGE, why.into()));
    }
    hub.state.change_within(|state, scope| {
        let Some(agent) = state.agents.get_mut(&host) else {
            return false;
        };
        let is_later = |(run, call)| run == request.run && call > request.call;
        if agent.last_call.is_some_and(is_later) {
            return false;
        }
        agent.last_call = Some((request.run, request.call));
        agent.heard = Instant::now();
        agent.knows = request.knows;
        let contact = Contact::Reporting(request.report.into());
        match state.world.contacts.get(&host) {
            Some(last) if *last == contact => return false,
            Some(Contact::Reporting(_)) => {}
            // What its provider said while the agent was away is no longer true.
            Some(Contact::Silent) | None => {
                state.world.vms.remove(&host);
            }
        }
        state.world.contacts.insert(host, contact);
        scope.touch(host);
        true
    });
    Ok(outbox)
}

/// Passes a log or a measurement on to the operator who waits for it.
pub(super) async fn answer(
    State(hub): State<Arc<Hub>>,
    caller: Caller,
    Path(request): Path<Uid>,
    content: Bytes,
) -> Answer<()> {
    let (host, _) = host_of(&hub, &caller)?;
    hub.state.change_quietly(|state| {
        if let Some(agent) = state.agents.get_mut(&host)
            && let Some(asker) = agent.askers.remove(&request)
        {
            let _ = asker.send(content);
        }
    });
    Ok(())
}
