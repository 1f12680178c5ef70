//! What a paused hub learns from agents, and how that differs from its store.

use std::time::Duration;

use anyhow::{Context, Result};
use jiff::Timestamp;
use windlass_api::operator::Differences;
use windlass_api::protocol::{SyncRequest, SyncResponse};
use windlass_api::{Digest, Meta};
use windlass_plan::Contact;
use windlass_plan::recovery::compare_with;

use super::records;
use crate::hub::Hub;

/// Until it is resumed the hub listens to any key, since hosts may have joined after the backup.
const MOST_STRANGERS: usize = 10_000;

/// Takes an agent's call, and gives it no assignment.
pub(crate) async fn listen(hub: &Hub, key: Digest, request: SyncRequest) -> SyncResponse {
    let mut response = SyncResponse::default();
    hub.state.change(|state| {
        let Some(paused) = &mut state.paused else {
            return;
        };
        let hosts = &state.world.objects.hosts;
        let host = hosts.values().find(|host| host.spec.key == Some(key));
        if let Some(host) = host {
            let contact = Contact::Reporting(request.report.into());
            state.world.contacts.insert(host.id(), contact);
        }
        let has_room = host.is_some() || paused.holdings.len() < hosts.len() + MOST_STRANGERS;
        if has_room && let Some(holds) = request.holds {
            paused.holdings.insert(key, holds);
        }
        response.wants_holdings = !paused.holdings.contains_key(&key);
    });
    let hold = Duration::from_secs(if response.wants_holdings { 1 } else { 5 });
    hub.state.until(hold, |state| state.paused.is_none()).await;
    response
}

pub(crate) fn differences(hub: &Hub) -> Result<Differences> {
    hub.state.read(|state| {
        let paused = state.paused.as_ref().context("the hub is not paused")?;
        let records = records::oldest_first(paused);
        Ok(compare_with(
            &state.world,
            Timestamp::now(),
            &paused.holdings,
            &records,
        ))
    })
}
