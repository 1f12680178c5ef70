//! How a VM becomes the Host that it was made for.

use std::net::Ipv4Addr;
use std::time::Duration;

use kube::Api;
use windlass_api::joining::{Admission, Token};
use windlass_api::objects::Host;
use windlass_api::{Digest, HostId, Key, Meta, Name, Reference};
use windlass_client::store;
use windlass_pki::keys::sha256;
use windlass_plan::World;

use crate::credentials::authority::token_secret;
use crate::hub::Hub;
use crate::serve::refusal::{Answer, conflict, forbidden};
use crate::state::State;

/// The Host whose VM was given this token.
pub(super) fn host_with(hub: &Hub, token: &Token) -> Option<Reference<HostId>> {
    // Digests are compared, so that the time that this takes tells nothing of a secret.
    let shown = sha256(token.secret.0.as_bytes());
    let has_token = |host: &&Host| {
        host.spec.vm.is_some() && sha256(token_secret(hub, host.id()).0.as_bytes()) == shown
    };
    hub.world(|world| Some(world.objects.hosts.values().find(has_token)?.reference()))
}

/// Storing the key spends the token. The same key may come again.
pub(super) async fn enrol(
    hub: &Hub,
    host: Reference<HostId>,
    key: Digest,
    address: Ipv4Addr,
) -> Answer<Admission> {
    let deleted = || forbidden("the token's Host has been deleted");
    let admit = |stored: &mut Host| {
        if stored.id() != host.uid || stored.is_deleting() {
            return Err(deleted());
        }
        if stored.spec.key.is_some_and(|known| known != key) {
            return Err(forbidden("the token is used up"));
        }
        if let Some(own) = stored.spec.address.filter(|own| *own != address) {
            let host = host.subject();
            return Err(conflict(format!(
                "{host} is to have the address {own}, not {address}"
            )));
        }
        if stored.spec.key.is_some() {
            return Ok(());
        }
        if stored.spec.address.is_none() && hub.world(|world| is_taken(world, address)) {
            return Err(conflict(format!(
                "DHCP has given it {address}, which another host or a Network's claim has"
            )));
        }
        stored.spec.key = Some(key);
        stored.spec.address = Some(address);
        hub.state.change(|state| state.expect_agent(host.uid));
        Ok(())
    };
    let hosts = Api::all(hub.client.clone());
    let admitted = store::edit(&hosts, host.name.as_str(), admit).await?;
    admitted.ok_or_else(deleted)?;
    let is_known = |state: &State| state.hosts_by_key.contains_key(&key);
    hub.state.until(Duration::from_secs(5), is_known).await;
    Ok(Admission {
        name: host.name,
        held: None,
    })
}

fn is_taken(World { objects, .. }: &World, address: Ipv4Addr) -> bool {
    let claim = Key::global(&Name::of_address(address));
    let mut hosts = objects.hosts.values();
    objects.claims.contains_key(&claim) || hosts.any(|host| host.spec.address == Some(address))
}
