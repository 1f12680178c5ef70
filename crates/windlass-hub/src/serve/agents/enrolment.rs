//! How a machine with a token becomes a Host. Each step can be repeated, by the same key, after a crash.

use std::sync::Arc;
use std::time::Duration;

use axum::Json;
use axum::extract::State;
use jiff::Timestamp;
use kube::api::{Patch, PatchParams};
use kube::{Api, Resource, ResourceExt};
use serde_json::json;
use tokio::sync::Mutex;
use windlass_api::joining::{
    Admission, Application, Greeting, HELD, Invitation, NODE_FILES, NodeFiles, SYSTEM_UUID, Token,
    node_files_secret,
};
use windlass_api::objects::{Host, HostSpec, Provider, kubeadm_labels};
use windlass_api::{Digest, FINALIZER, Key, Meta, Name};
use windlass_client::store::MANAGER;
use windlass_client::{invitations, secrets};
use windlass_plan::World;

use super::vms;
use crate::hub::Hub;
use crate::serve::caller::Caller;
use crate::serve::refusal::{Answer, Refusal, conflict, forbidden, unavailable};

/// One at a time, so that two machines that clash cannot both find that they are first.
static TURN: Mutex<()> = Mutex::const_new(());

pub(super) async fn greeting(State(hub): State<Arc<Hub>>) -> Json<Greeting> {
    Json(Greeting {
        authority: hub.authority().certificate,
        time: Timestamp::now(),
    })
}

pub(super) fn bad_token(why: &str, is_for_hub: bool) -> Refusal {
    let command = if is_for_hub {
        "hub token"
    } else {
        "token create"
    };
    forbidden(format!(
        "the token {why}; make another with `windlass {command}`"
    ))
}

/// The terms of a token that still works, for a hub or for a host.
pub(super) async fn terms_of(hub: &Hub, token: &Token, is_for_hub: bool) -> Answer<Invitation> {
    let why = match invitations::edit(&hub.client, token, |_| ()).await? {
        None => "is not one that this hub knows",
        Some(terms) if terms.expires <= Timestamp::now() => "has expired",
        Some(terms) if terms.is_for_hub == is_for_hub => return Ok(terms),
        Some(_) if is_for_hub => "is for a host",
        Some(_) => "is for a hub",
    };
    Err(bad_token(why, is_for_hub))
}

pub(super) async fn enrol(
    State(hub): State<Arc<Hub>>,
    caller: Caller,
    Json(application): Json<Application>,
) -> Answer<Json<Admission>> {
    if hub.is_paused() {
        return Err(unavailable("the hub is paused until `windlass hub resume`"));
    }
    let key = caller.claims.key;
    let token = &application.token;
    if let Some(host) = vms::host_with(&hub, token) {
        let _turn = TURN.lock().await;
        let admission = vms::enrol(&hub, host, key, application.address).await?;
        return Ok(Json(admission));
    }
    terms_of(&hub, token, false).await?;
    let _turn = TURN.lock().await;
    let host = match hub.world(|world| known_host(world, key, &application))? {
        Some(host) => host,
        None => create_host(&hub, key, &application).await?,
    };
    if !application.files.is_empty() {
        keep_files(&hub, &host, &application.files).await?;
    }
    let finish = |terms: &mut Invitation| terms.enrolled.extend(terms.spent_by.get(&key).copied());
    invitations::edit(&hub.client, token, finish).await?;
    let why_held = host.annotation(HELD).map(String::as_str);
    let why_held = why_held.unwrap_or("its token does not approve hosts");
    Ok(Json(Admission {
        name: host.name(),
        held: (!host.spec.approved).then(|| why_held.into()),
    }))
}

/// Keeps a control-plane node's keys for `windlass adopt`. They go with its Host.
async fn keep_files(hub: &Hub, host: &Host, files: &NodeFiles) -> Answer<()> {
    let name = node_files_secret(host.id());
    let secret = json!({
        "apiVersion": "v1", "kind": "Secret",
        "metadata": {"name": name, "ownerReferences": [host.owner_ref(&())]},
        "stringData": {NODE_FILES: json!(files).to_string()},
    });
    let parameters = PatchParams::apply(MANAGER).force();
    let secrets = secrets::api(&hub.client, None);
    secrets
        .patch(&name, &parameters, &Patch::Apply(secret))
        .await?;
    Ok(())
}

/// The Host that has this key already.
fn known_host(world: &World, key: Digest, application: &Application) -> Answer<Option<Host>> {
    let mut hosts = world.objects.hosts.values();
    let Some(host) = hosts.find(|host| host.spec.key == Some(key)) else {
        return Ok(None);
    };
    let is_renamed = matches!(&application.name, Some(name) if !host.is_named(name));
    if is_renamed
        || host.spec.address != Some(application.address)
        || host.spec.kubeadm != application.kubeadm
    {
        return Err(conflict(format!(
            "this machine is already {}, with another name, address or Node; delete that first",
            host.subject()
        )));
    }
    Ok(Some(host.clone()))
}

/// Spends one use of the token on a new Host.
async fn create_host(hub: &Hub, key: Digest, application: &Application) -> Answer<Host> {
    let name = hub.world(|world| free_name(world, key, application))?;
    let address = application.address;
    let claim = Key::global(&Name::of_address(address));
    if let Some(claim) = hub.world(|world| world.objects.claims.get(&claim).cloned()) {
        let owner = claim.spec.owner.subject();
        return Err(conflict(format!("{address} is the address of {owner}")));
    }
    let spend = |terms: &mut Invitation| {
        if terms.spent_by.len() < terms.uses {
            terms.spent_by.insert(key);
        }
    };
    let terms = match invitations::edit(&hub.client, &application.token, spend).await? {
        Some(terms) if terms.spent_by.contains(&key) && !terms.enrolled.contains(&key) => terms,
        _ => return Err(bad_token("is used up", false)),
    };
    let uuid = application.inventory.system_uuid.map(|id| id.to_string());
    let clash = hub.world(|world| clash(world, uuid.as_ref(), application));
    let spec = HostSpec {
        key: Some(key),
        address: Some(address),
        approved: terms.approve && clash.is_none(),
        namespaces: terms.namespaces,
        kubeadm: application.kubeadm.clone(),
        ..HostSpec::new(Provider::Joined)
    };
    let mut host = Host::new(name.as_str(), spec);
    let annotations = host.annotations_mut();
    annotations.extend(uuid.map(|uuid| (SYSTEM_UUID.into(), uuid)));
    annotations.extend(clash.map(|why| (HELD.into(), why)));
    host.metadata.labels = Some(terms.labels);
    if let Some(node) = &application.kubeadm {
        host.labels_mut()
            .extend(kubeadm_labels(node.authority, node.is_control_plane));
    }
    host.metadata.finalizers = Some(vec![FINALIZER.into()]);
    let hosts = Api::all(hub.client.clone());
    let host = hosts.create(&Default::default(), &host).await?;
    // The next machine must find this one.
    let is_seen = |world: &World| world.objects.hosts.contains_key(&host.key());
    hub.until(Duration::from_secs(20), is_seen).await;
    Ok(host)
}

/// A newcomer that looks like a host that is already here is held for this reason, and never takes its place.
fn clash(world: &World, uuid: Option<&String>, application: &Application) -> Option<String> {
    for other in world.objects.hosts.values() {
        let shared = if uuid.is_some() && other.annotation(SYSTEM_UUID) == uuid {
            "system UUID"
        } else if other.spec.address == Some(application.address) {
            "address"
        } else if other.spec.kubeadm.is_some() && other.spec.kubeadm == application.kubeadm {
            "Node"
        } else {
            continue;
        };
        return Some(format!(
            "it has the same {shared} as {}; if that is its former self, delete that first",
            other.subject()
        ));
    }
    None
}

fn free_name(world: &World, key: Digest, application: &Application) -> Answer<Name> {
    let is_taken = |name: &Name| world.objects.hosts.contains_key(&Key::global(name));
    let host_name = &application.inventory.host_name;
    let short = name_for(host_name, key, 6);
    let name = match &application.name {
        Some(chosen) => chosen.clone(),
        // Among thousands of machines of one host name, six digits of a key can be the same twice.
        None if is_taken(&short) => name_for(host_name, key, 16),
        None => short,
    };
    if is_taken(&name) {
        let why = format!("host/{name} is another machine; choose another --name");
        return Err(conflict(why));
    }
    Ok(name)
}

/// The host name is only a hint for people. The key makes the name differ, whatever the machine calls itself.
fn name_for(host_name: &str, key: Digest, digits: usize) -> Name {
    let label = host_name.split('.').next().unwrap_or_default();
    let label: String = label.to_lowercase().chars().take(40).collect();
    let words = label.split(|letter: char| !letter.is_ascii_alphanumeric());
    let mut words: Vec<_> = words.filter(|word| !word.is_empty()).collect();
    if words.is_empty() {
        words.push("host");
    }
    let name = format!("{}-{:.digits$}", words.join("-"), key.to_string());
    name.parse().unwrap_or_default()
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
