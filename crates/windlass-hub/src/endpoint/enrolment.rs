//! How a machine with a token becomes a Host. Each step can be repeated, by the same key, after a crash.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use axum::extract::{DefaultBodyLimit, State};
use axum::http::StatusCode;
use axum::routing::{get, post};
use axum::{Json, Router};
use jiff::Timestamp;
use kube::Api;
use windlass_api::joining::{Admission, Application, Greeting, HELD, Invitation, SYSTEM_UUID};
use windlass_api::objects::{Host, HostSpec, Provider};
use windlass_api::{Digest, FINALIZER, Key, Meta, Name};

use super::{Answer, Caller, Refusal};
use crate::{Hub, invitations};

/// One at a time, so that two machines that clash cannot both find that they are first.
static TURN: tokio::sync::Mutex<()> = tokio::sync::Mutex::const_new(());

pub(super) fn routes() -> Router<Arc<Hub>> {
    Router::new()
        .route("/greeting", get(greeting))
        .route("/agent", get(super::vms::agent))
        .route("/enrol", post(enrol).layer(DefaultBodyLimit::max(64 << 10)))
}

async fn greeting(State(hub): State<Arc<Hub>>) -> Json<Greeting> {
    Json(Greeting {
        authority: hub.authority.certificate.clone(),
        time: Timestamp::now(),
    })
}

fn refuse(why: &str) -> Refusal {
    Refusal(
        StatusCode::FORBIDDEN,
        format!("the token {why}; make another with `windlass token create`"),
    )
}

async fn enrol(
    State(hub): State<Arc<Hub>>,
    caller: Caller,
    Json(application): Json<Application>,
) -> Answer<Json<Admission>> {
    if hub.state.read(|state| state.recalled.is_some()) {
        return Err(Refusal(
            StatusCode::SERVICE_UNAVAILABLE,
            "the hub is paused until `windlass hub resume`".into(),
        ));
    } else if let Some(host) = super::vms::host_with(&hub, &application.token) {
        let _turn = TURN.lock().await;
        return Ok(Json(
            super::vms::enrol(&hub, host, caller.claims.key, application).await?,
        ));
    }
    let (key, token, client) = (caller.claims.key, &application.token, &hub.client);
    let terms = invitations::edit(client, token, |_| ())
        .await?
        .ok_or_else(|| refuse("is not one that this hub knows"))?;
    if terms.expires <= Timestamp::now() {
        return Err(refuse("has expired"));
    }
    let _turn = TURN.lock().await;
    let (uuid, address) = (
        application
            .inventory
            .system_uuid
            .map(|uuid| uuid.to_string()),
        Some(application.address),
    );
    // Among thousands of machines of one host name, six digits of a key can be the same twice.
    let [short, long] =
        [6, 16].map(|digits| name_for(&application.inventory.host_name, key, digits));
    let is_taken = hub
        .state
        .read(|state| state.world.objects.hosts.contains_key(&Key::global(&short)));
    let name = application
        .name
        .clone()
        .unwrap_or(if is_taken { long } else { short });
    let is_alike = |host: &&Host| {
        host.spec.key == Some(key)
            || host.is_named(&name)
            || host.spec.address == address
            || (uuid.is_some() && host.annotation(SYSTEM_UUID) == uuid.as_ref())
    };
    let hosts: Vec<Host> = hub.state.read(|state| {
        state
            .world
            .objects
            .hosts
            .values()
            .filter(is_alike)
            .cloned()
            .collect()
    });
    let host = match hosts.iter().find(|host| host.spec.key == Some(key)) {
        Some(host)
            if host.spec.address != Some(application.address)
                || application
                    .name
                    .as_ref()
                    .is_some_and(|name| !host.is_named(name)) =>
        {
            let known = format!(
                "this machine is already {}, with another name or address; delete that first",
                host.subject()
            );
            return Err(Refusal(StatusCode::CONFLICT, known));
        }
        Some(host) => host.clone(),
        None => {
            if hosts.iter().any(|host| host.is_named(&name)) {
                return Err(Refusal(
                    StatusCode::CONFLICT,
                    format!("host/{name} is another machine; choose another --name"),
                ));
            }
            let claim = Key::global(&Name::of_address(application.address));
            if let Some(owner) = hub
                .state
                .read(|state| Some(state.world.objects.claims.get(&claim)?.spec.owner.subject()))
            {
                return Err(Refusal(
                    StatusCode::CONFLICT,
                    format!("{} is the address of {owner}", application.address),
                ));
            }
            let spend = |terms: &mut Invitation| {
                terms
                    .spent_by
                    .extend((terms.spent_by.len() < terms.uses).then_some(key))
            };
            let terms = invitations::edit(client, token, spend).await?;
            let terms = terms
                .filter(|terms| terms.spent_by.contains(&key) && !terms.enrolled.contains(&key));
            let host = new_host(
                &name,
                key,
                &application,
                terms.ok_or_else(|| refuse("is used up"))?,
                &hosts,
            );
            let host: Host = Api::all(client.clone())
                .create(&Default::default(), &host)
                .await?;
            // The next machine must find this one.
            hub.state
                .until(Duration::from_secs(20), |state| {
                    state.world.objects.hosts.contains_key(&host.key())
                })
                .await;
            host
        }
    };
    invitations::edit(client, token, |terms| {
        terms.enrolled.extend(terms.spent_by.get(&key).copied())
    })
    .await?;
    let reason = host
        .metadata
        .annotations
        .as_ref()
        .and_then(|annotations| annotations.get(HELD))
        .cloned();
    let held =
        (!host.spec.approved).then(|| reason.unwrap_or("its token does not approve hosts".into()));
    Ok(Json(Admission {
        name: host.name(),
        held,
    }))
}

/// A newcomer that looks like a host that is already here is held, and never takes its place.
fn new_host(
    name: &Name,
    key: Digest,
    application: &Application,
    terms: Invitation,
    others: &[Host],
) -> Host {
    let uuid = application
        .inventory
        .system_uuid
        .map(|uuid| uuid.to_string());
    let clash = others.iter().find_map(|other| {
        let its_uuid = other
            .metadata
            .annotations
            .as_ref()
            .and_then(|annotations| annotations.get(SYSTEM_UUID));
        let shared = match () {
            () if uuid.is_some() && its_uuid == uuid.as_ref() => "system UUID",
            () if other.spec.address == Some(application.address) => "address",
            () => return None,
        };
        Some(format!(
            "it has the same {shared} as {}; if that is its former self, delete that first",
            other.subject()
        ))
    });
    let (key, address, approved) = (
        Some(key),
        Some(application.address),
        terms.approve && clash.is_none(),
    );
    let mut host = Host::new(
        name.as_str(),
        HostSpec {
            key,
            address,
            approved,
            namespaces: terms.namespaces,
            ..HostSpec::new(Provider::Joined)
        },
    );
    let notes = [(SYSTEM_UUID, uuid), (HELD, clash)]
        .into_iter()
        .filter_map(|(note, text)| Some((note.into(), text?)));
    host.metadata.annotations = Some(BTreeMap::from_iter(notes));
    host.metadata.labels = Some(terms.labels);
    host.metadata.finalizers = Some(vec![FINALIZER.into()]);
    host
}

/// The host name is only a hint for people. The key makes the name differ, whatever the machine calls itself.
fn name_for(host_name: &str, key: Digest, digits: usize) -> Name {
    let label: String = host_name
        .split('.')
        .next()
        .unwrap_or_default()
        .to_lowercase()
        .chars()
        .take(40)
        .collect();
    let words: Vec<_> = label
        .split(|c: char| !c.is_ascii_alphanumeric())
        .filter(|word| !word.is_empty())
        .collect();
    let hint = if words.is_empty() {
        "host".into()
    } else {
        words.join("-")
    };
    format!("{hint}-{:.digits$}", key.to_string())
        .parse()
        .unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_host_name_gives_a_valid_name_of_its_own() {
        let names = [
            "localhost",
            "52:54:00:AB:CD:EF",
            "RACK_2.example.org",
            "",
            "ü",
        ]
        .map(|hint| name_for(hint, Digest([1; 32]), 6).to_string());
        assert_eq!(
            names,
            [
                "localhost-010101",
                "52-54-00-ab-cd-ef-010101",
                "rack-2-010101",
                "host-010101",
                "host-010101"
            ]
        );
        assert_ne!(
            name_for("localhost", Digest([1; 32]), 6),
            name_for("localhost", Digest([2; 32]), 6)
        );
    }
}
