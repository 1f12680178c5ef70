//! `logs`: asks a Machine's agent for a log, and waits for the answer.

use std::sync::Arc;
use std::time::Duration;

use axum::Json;
use axum::extract::{Query, State};
use tokio::sync::oneshot;
use windlass_api::operator::LogQuery;
use windlass_api::protocol::{Component, LogRequest};
use windlass_api::{Kind, Meta, Uid};

use super::access::{ObjectPath, authorise, authorise_all};
use crate::hub::Hub;
use crate::serve::caller::Caller;
use crate::serve::refusal::{Answer, missing, not_found, not_now};

pub(super) async fn of_machine(
    State(hub): State<Arc<Hub>>,
    caller: Caller,
    path: ObjectPath,
    Query(LogQuery { component, lines }): Query<LogQuery>,
) -> Answer<Json<Vec<String>>> {
    let subject = authorise(&hub, &caller, "get", Kind::Machine, path, "log").await?;
    let machine = hub.world(|world| world.objects.machines.get(&subject.key).cloned());
    let machine = machine.ok_or_else(|| missing(&subject))?;
    // An agent's log tells of all that its host runs, and has run.
    let may_share_host = machine.spec.hosts.selector.is_some();
    if component == Component::Agent && may_share_host {
        authorise_all(&hub, &caller, "get", Kind::Host, None).await?;
    }
    let request = LogRequest {
        id: Uid::random(),
        machine: machine.id(),
        component,
        lines,
    };
    let (reader, answer) = oneshot::channel();
    hub.state.change_quietly(|state| {
        if let Some(host) = state.world.host_of(&machine)
            && let Some(agent) = state.agents.get_mut(&host.id())
        {
            agent.log_readers.retain(|_, reader| !reader.is_closed());
            agent.log_readers.insert(request.id, reader);
            agent.outbox.send_modify(|outbox| outbox.logs.push(request));
        }
    });
    match tokio::time::timeout(Duration::from_secs(10), answer).await {
        Ok(Ok(log)) => log.map(Json).map_err(not_found),
        _ => Err(not_now(&subject, "has no agent that answers")),
    }
}
