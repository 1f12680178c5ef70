//! Asking a Machine's agent something, and waiting for the answer.

use std::time::Duration;

use serde::de::DeserializeOwned;
use tokio::sync::oneshot;
use windlass_api::objects::Machine;
use windlass_api::{Meta, Uid};

use crate::hub::Hub;
use crate::serve::refusal::{Answer, not_now};
use crate::state::Outbox;

const PATIENCE: Duration = Duration::from_secs(10);

/// `post` puts the request with that ID in the agent's outbox.
pub(super) async fn ask<T: DeserializeOwned>(
    hub: &Hub,
    machine: &Machine,
    post: impl FnOnce(&mut Outbox, Uid),
) -> Answer<T> {
    let (asker, answer) = oneshot::channel();
    hub.state.change_quietly(|state| {
        if let Some(host) = state.world.host_of(machine)
            && let Some(agent) = state.agents.get_mut(&host.id())
        {
            let id = Uid::random();
            agent.askers.retain(|_, asker| !asker.is_closed());
            agent.askers.insert(id, asker);
            agent.outbox.send_modify(|outbox| {
                // A page that stays open would otherwise pile requests up for an agent that is away.
                let is_awaited = |id| agent.askers.contains_key(&id);
                outbox.logs.retain(|request| is_awaited(request.id));
                outbox.measurements.retain(|request| is_awaited(request.id));
                post(outbox, id);
            });
        }
    });
    match tokio::time::timeout(PATIENCE, answer).await {
        Ok(Ok(content)) => Ok(serde_json::from_slice(&content)?),
        _ => Err(not_now(&machine.subject(), "has no agent that answers")),
    }
}
