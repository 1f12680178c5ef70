//! `plan`: what the hub would do if these objects were stored. It works on a copy of the world.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::{Duration, Instant};

use axum::Json;
use axum::extract::State;
use axum::http::StatusCode;
use jiff::Timestamp;
use serde_json::Value;
use windlass_api::forecast::{Forecast, Verb};
use windlass_api::objects::{Machine, Object};
use windlass_api::protocol::Survey;
use windlass_api::{Kind, Meta, Name, Uid};
use windlass_plan::{Contact, World};

use super::operators::review;
use super::{Answer, Caller, Refusal};
use crate::Hub;

const PATIENCE: Duration = Duration::from_secs(30);
/// One at a time, since each takes a core and two copies of the world.
static TURN: tokio::sync::Mutex<()> = tokio::sync::Mutex::const_new(());

fn read(written: &Value) -> Result<Object, String> {
    let kind = written["kind"]
        .as_str()
        .unwrap_or_default()
        .parse::<Kind>()
        .map_err(|error| error.to_string())?;
    let object = Object::from_json(kind, written).map_err(|error| error.to_string())?;
    let (name, namespace) = (
        object.metadata().name.as_deref(),
        object.metadata().namespace.as_deref(),
    );
    for name in namespace.into_iter().chain([name.unwrap_or_default()]) {
        name.parse::<Name>().map_err(|error| error.to_string())?;
    }
    let is_placed = object.metadata().namespace.is_some() == kind.is_namespaced();
    if is_placed {
        Ok(object)
    } else {
        Err(format!("{} has the wrong scope", object.subject()))
    }
}

/// What any replica of a cluster has found in it, while it is being asked.
fn survey_of(world: &World, cluster: Uid) -> Option<&Survey> {
    world
        .objects
        .clusters
        .with_uid(cluster)?
        .members()
        .iter()
        .find_map(|member| {
            let host = super::operators::host_of(world, member.machine.uid)?;
            let Contact::Reporting(report) = world.contacts.get(&host)? else {
                return None;
            };
            report
                .machines
                .get(&member.machine.uid)?
                .survey
                .as_ref()?
                .as_ref()
                .ok()
        })
}

/// Adds to each drain the pods that it would delete for good. Finding them takes a list of all, so it is done only now.
async fn name_bare_pods(hub: &Hub, forecast: &mut Forecast) {
    let machine_of = |step: &windlass_api::forecast::Step| -> Option<Machine> {
        let key = windlass_api::Key {
            namespace: step.namespace.clone(),
            name: step.subject.rsplit('/').next()?.parse().ok()?,
        };
        hub.state
            .read(|state| state.world.objects.machines.get(&key).cloned())
    };
    let drains = forecast
        .steps
        .iter_mut()
        .filter(|step| step.action == Verb::Drain);
    let drains = Vec::from_iter(drains.filter_map(|step| Some((machine_of(step)?, step))));
    let clusters = BTreeSet::from_iter(drains.iter().map(|(machine, _)| machine.spec.cluster.uid));
    let _asking = Vec::from_iter(
        clusters
            .iter()
            .map(|cluster| super::preflight::Asking::begin(hub, *cluster)),
    );
    let have_answered = |world: &World| {
        clusters
            .iter()
            .all(|cluster| survey_of(world, *cluster).is_some())
    };
    hub.state
        .until(PATIENCE / 2, |state| have_answered(&state.world))
        .await;
    for (machine, step) in drains {
        let bare = hub.state.read(|state| {
            Some(
                survey_of(&state.world, machine.spec.cluster.uid)?
                    .bare_pods
                    .get(&machine.name())
                    .cloned(),
            )
        });
        step.detail = match bare {
            Some(Some(pods)) => {
                format!("deletes pods that nothing makes again: {}", pods.join(", "))
            }
            Some(None) => String::new(),
            None => "which of its pods nothing makes again is not known".into(),
        };
    }
}

pub(super) async fn forecast(
    State(hub): State<Arc<Hub>>,
    caller: Caller,
    Json(written): Json<Vec<Value>>,
) -> Answer<Json<Forecast>> {
    let changes: Vec<_> = written
        .iter()
        .map(read)
        .collect::<Result<_, _>>()
        .map_err(|why| Refusal(StatusCode::BAD_REQUEST, why))?;
    if changes.is_empty() {
        return Err(Refusal(
            StatusCode::BAD_REQUEST,
            "there are no objects to plan for".into(),
        ));
    }
    for (kind, namespace) in BTreeSet::from_iter(
        changes
            .iter()
            .map(Object::subject)
            .map(|it| (it.kind, it.key.namespace)),
    ) {
        review(
            &hub,
            &caller,
            "patch",
            kind,
            namespace.as_ref(),
            Default::default(),
        )
        .await?;
    }
    let turn = TURN.lock().await;
    let (world, began) = (hub.state.read(|state| state.world.clone()), Instant::now());
    let rolled = tokio::task::spawn_blocking(move || {
        let _turn = turn;
        windlass_plan::model::forecast(&world, Timestamp::now(), &changes, || {
            began.elapsed() > PATIENCE
        })
    });
    let mut forecast = rolled.await?;
    let may_list = async |kind, namespace: Option<&Name>| match review(
        &hub,
        &caller,
        "list",
        kind,
        namespace,
        Default::default(),
    )
    .await
    {
        Err(Refusal(StatusCode::FORBIDDEN, _)) => Ok(false),
        reviewed => reviewed.map(|()| true),
    };
    let whole = forecast.clone();
    for namespace in BTreeSet::from_iter(
        whole
            .steps
            .iter()
            .filter_map(|step| step.namespace.as_ref()),
    ) {
        if !may_list(Kind::Machine, Some(namespace)).await? {
            forecast
                .steps
                .retain(|step| step.namespace.as_ref() != Some(namespace));
        }
    }
    // What a shared host waits for names the other clusters on it.
    if !may_list(Kind::Host, None).await? {
        forecast
            .findings
            .retain(|finding| !finding.subject.starts_with("host/"));
    }
    forecast.complete &= forecast == whole;
    name_bare_pods(&hub, &mut forecast).await;
    Ok(Json(forecast))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn names_that_the_store_would_refuse_do_not_reach_the_model() {
        let read = |namespace: &str, name: &str| {
            let (metadata, spec) = (
                json!({"namespace": namespace, "name": name}),
                json!({"cluster": "a", "hosts": {}}),
            );
            read(&json!({"kind": "NodePool", "metadata": metadata, "spec": spec})).is_ok()
        };
        assert_eq!(
            [
                read("team", "pool"),
                read("team", "My_Pool"),
                read("Team", "pool")
            ],
            [true, false, false]
        );
    }
}
