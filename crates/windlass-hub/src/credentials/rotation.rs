//! Replacing the hub's own CA.
//!
//! The new CA signs at once. The old one has vouched for it, so an agent that knows only the old one still verifies the
//! hub, and then learns the new one. Agents are told to drop the old one only when a backup holds the new one: a hub
//! from an earlier backup would be a stranger to them.

use std::convert::Infallible;
use std::time::Duration;

use anyhow::{Result, bail};
use jiff::Timestamp;
use kube::Client;
use tokio::sync::Mutex;
use tokio::time::{sleep, timeout};
use windlass_api::objects::Host;
use windlass_api::operator::HubRotation;
use windlass_api::{Key, Meta, Name, SYSTEM_NAMESPACE};
use windlass_client::records::Record;
use windlass_client::secrets;
use windlass_linux::files;
use windlass_pki::keys::{self, Claims};

use super::authority;
use crate::hub::Hub;
use crate::state::HubKeys;

/// The Secret of a CA that has never been rotated.
const FIRST: &str = "hub-authority";
const ROTATED: Record<HubKeys> = Record::named("hub-keys");
static TURN: Mutex<()> = Mutex::const_new(());

/// They are made on first use.
pub(crate) async fn load(client: &Client) -> Result<HubKeys> {
    if let Some(rotated) = ROTATED.load(client).await? {
        return Ok(rotated);
    }
    let fresh = keys::new_authority("windlass hub")?;
    Ok(HubKeys::first(secrets::once(client, FIRST, &fresh).await?))
}

async fn put_in_force(hub: &Hub, keys: HubKeys) -> Result<()> {
    ROTATED.save(&hub.client, &keys).await?;
    hub.keys.send_replace(keys);
    hub.update_directory();
    Ok(())
}

/// Begins a rotation, unless one is under way.
pub(crate) async fn begin(hub: &Hub) -> Result<()> {
    let _turn = TURN.lock().await;
    // A write whose answer was lost may have been made.
    let present = load(&hub.client).await?;
    if present.previous.is_some() {
        return put_in_force(hub, present).await;
    }
    let is_joining =
        |host: &&Host| host.spec.vm.is_some() && host.has_yet_to_join() && !host.is_deleting();
    let joining = hub.world(|world| Some(world.objects.hosts.values().find(is_joining)?.subject()));
    if let Some(host) = joining {
        bail!(
            "{host} is a VM that has yet to join, and its token would stop working; try again when it has"
        );
    }
    tracing::info!("rotating the hub's CA");
    put_in_force(hub, present.next()?).await
}

pub(crate) fn progress(hub: &Hub) -> HubRotation {
    let (present, _) = *hub.directory.borrow();
    let behind = hub.state.read(|state| {
        let is_behind = |host: &&Host| {
            // A sandbox is given the CA each time that it starts.
            let sandbox = state.world.sandboxes.get(&host.id());
            let is_off = sandbox.is_some_and(|sandbox| sandbox.running.is_none());
            let knows = state.agents.get(&host.id()).and_then(|agent| agent.knows);
            host.spec.key.is_some() && !host.is_deleting() && !is_off && knows != Some(present)
        };
        let hosts = state.world.objects.hosts.values();
        hosts.filter(is_behind).map(Meta::name).collect()
    });
    HubRotation {
        awaits_backup: hub.keys.borrow().previous.is_some(),
        behind,
    }
}

/// Finishes each rotation, and begins one when half of the CA's life is over.
pub(crate) async fn advance(hub: &Hub) -> Infallible {
    let mut changes = hub.keys.subscribe();
    loop {
        let keys = changes.borrow_and_update().clone();
        let is_due = Claims::of_pem(&keys.signer.certificate).is_ok_and(|ca| !ca.is_young());
        let outcome = match keys.previous {
            Some(_) => finish(hub, keys).await,
            None if is_due => begin(hub).await,
            None => Ok(()),
        };
        let mut pause = Duration::from_hours(1);
        if let Err(error) = outcome {
            tracing::warn!("cannot rotate the hub's CA: {error:#}");
            pause = Duration::from_secs(10);
        }
        let _ = timeout(pause, changes.changed()).await;
    }
}

async fn finish(hub: &Hub, mut keys: HubKeys) -> Result<()> {
    if hub.settings.store.is_some() {
        let asked = Timestamp::now();
        files::save(&hub.folder.backup_asked(), &asked)?;
        while files::load(&hub.folder.backed_up())? < Some(asked) {
            sleep(Duration::from_secs(1)).await;
        }
    }
    let _turn = TURN.lock().await;
    if secrets::api(&hub.client, None)
        .get_opt(FIRST)
        .await?
        .is_some()
    {
        let namespace = Some(Name::fixed(SYSTEM_NAMESPACE));
        let name = Name::fixed(FIRST);
        authority::delete(hub, &Key { namespace, name }).await?;
    }
    keys.previous = None;
    put_in_force(hub, keys).await
}
