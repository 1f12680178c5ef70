//! The end of one component's log, which the page follows.

use askama::Template;
use axum::extract::Query;
use serde::Deserialize;
use windlass_actions::calls::call;
use windlass_api::objects::{Machine, Role};
use windlass_api::operator::LogQuery;
use windlass_api::protocol::Component;
use windlass_api::{Meta, Name};

use super::tabs::Tab;
use crate::actions::windlass;
use crate::html::{Answer, Html, parts};
use crate::visit::{Right, Target, Visitor};

const LINES: usize = 500;

#[derive(Deserialize)]
pub(crate) struct Choice {
    machine: Option<Name>,
    component: Option<Component>,
}

#[derive(Template)]
#[template(path = "cluster/logs.html")]
struct Logs {
    machines: Vec<Name>,
    machine: Name,
    components: Vec<Component>,
    component: Component,
    log: Result<String, String>,
    command: String,
}

/// The one that is most often wanted comes first.
fn components_of(machine: &Machine) -> Vec<Component> {
    let (mut components, usual) = match machine.spec.role {
        Role::ControlPlane => (
            [&Component::CONTROL_PLANE[..], &[Component::Audit]].concat(),
            Component::ApiServer,
        ),
        Role::Worker => (Component::WORKER.into(), Component::Kubelet),
    };
    components.sort_by_key(|component| *component != usual);
    components.push(Component::Agent);
    components
}

pub(crate) async fn logs(
    visitor: Visitor,
    Target(subject): Target,
    Query(choice): Query<Choice>,
) -> Answer {
    let cluster = visitor.cluster(&subject).await?;
    visitor.require(&Right::to_read_logs(&subject)).await?;
    let id = cluster.id();
    let mut machines = Vec::from_iter(
        visitor
            .objects()
            .machines
            .values()
            .filter(|machine| machine.spec.cluster.uid == id),
    );
    machines.sort_by_key(|machine| machine.spec.role == Role::Worker);
    let chosen = machines
        .iter()
        .find(|machine| Some(machine.name()) == choice.machine);
    let Some(machine) = chosen.or(machines.first()) else {
        let nothing = parts::empty(
            "No machines yet",
            "The overview says what the cluster waits for.",
        );
        return Tab::Logs.page(&visitor, &cluster, nothing).await;
    };
    let components = components_of(machine);
    let component = choice
        .component
        .filter(|component| components.contains(component))
        .unwrap_or(components[0]);

    let query = LogQuery {
        component,
        lines: LINES,
    };
    let request = visitor
        .connection(None)
        .await?
        .log_request(&machine.subject(), query)?;
    let log = call::<Vec<String>>(request).await;
    let logs = Logs {
        machines: machines.iter().map(|machine| machine.name()).collect(),
        machine: machine.name(),
        components,
        component,
        log: log
            .map(|lines| lines.join("\n"))
            .map_err(|error| format!("{error:#}")),
        command: format!("{} logs {} {component}", windlass(&subject), machine.name()),
    };
    Tab::Logs.page(&visitor, &cluster, Html::of(logs)).await
}
