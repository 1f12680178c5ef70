//! `logs`: asks a Machine's agent for a log, and waits for the answer.

use std::sync::Arc;

use axum::Json;
use axum::extract::{Query, State};
use windlass_api::operator::LogQuery;
use windlass_api::protocol::{Component, LogRequest};
use windlass_api::{Kind, Meta};

use super::access::{ObjectPath, authorise, authorise_all};
use super::asking::ask;
use crate::hub::Hub;
use crate::serve::caller::Caller;
use crate::serve::refusal::{Answer, missing, not_found};
use crate::state::Outbox;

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
    let post = |outbox: &mut Outbox, id| {
        outbox.logs.push(LogRequest {
            id,
            machine: machine.id(),
            component,
            lines,
        });
    };
    let log: Result<Vec<String>, String> = ask(&hub, &machine, post).await?;
    log.map(Json).map_err(not_found)
}
