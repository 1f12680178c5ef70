//! How a VM gets its agent, and becomes the Host that it was made for.

use std::sync::Arc;
use std::time::Duration;

use axum::body::Body;
use axum::extract::State;
use axum::http::StatusCode;
use kube::Api;
use tokio::time::Instant;
use tokio_util::io::ReaderStream;
use windlass_agent::client::has_status;
use windlass_api::joining::{Admission, Application, Token};
use windlass_api::objects::Host;
use windlass_api::{Digest, Key, Meta, Name, Reference};
use windlass_system::keys::sha256;
use windlass_system::process::THIS_PROGRAM;

use super::agents::forbidden;
use super::{Answer, Caller, Refusal};
use crate::Hub;
use crate::vms::secret_of;

/// The Host whose VM was given this token.
pub(super) fn host_with(hub: &Hub, token: &Token) -> Option<Reference> {
    // Digests are compared, so that the time that this takes tells nothing of a secret.
    let shown = sha256(token.secret.0.as_bytes());
    let has_it = |host: &&Host| {
        host.spec.vm.is_some() && sha256(secret_of(hub, host.id()).0.as_bytes()) == shown
    };
    hub.state.read(|state| {
        state
            .world
            .objects
            .hosts
            .values()
            .find(has_it)
            .map(Meta::reference)
    })
}

/// The hub's own binary, for a host, or a VM with its token.
pub(super) async fn agent(State(hub): State<Arc<Hub>>, caller: Caller) -> Answer<Body> {
    let token = caller.token.and_then(|token| token.parse().ok());
    let is_host = hub
        .state
        .read(|state| state.hosts_by_key.contains_key(&caller.claims.key));
    if !is_host && token.and_then(|token| host_with(&hub, &token)).is_none() {
        return Err(forbidden("no Host has this key or this token"));
    }
    Ok(Body::from_stream(ReaderStream::with_capacity(
        tokio::fs::File::open(THIS_PROGRAM).await?,
        1 << 18,
    )))
}

/// Storing the key spends the token. The same key may come again.
pub(super) async fn enrol(
    hub: &Hub,
    host: Reference,
    key: Digest,
    Application { address, .. }: Application,
) -> Answer<Admission> {
    let (hosts, conflict) = (Api::<Host>::all(hub.client.clone()), |why| {
        Refusal(StatusCode::CONFLICT, why)
    });
    loop {
        let stored = hosts
            .get_opt(host.name.as_str())
            .await?
            .filter(|it| it.id() == host.uid && !it.is_deleting());
        let mut stored = stored.ok_or_else(|| forbidden("the token's Host has been deleted"))?;
        if stored.spec.key.is_some_and(|known| known != key) {
            return Err(forbidden("the token is used up"));
        } else if let Some(own) = stored.spec.address.filter(|own| *own != address) {
            return Err(conflict(format!(
                "{} is to have the address {own}, not {address}",
                host.subject()
            )));
        } else if stored.spec.key.is_some() {
            break;
        }
        let is_taken = hub.state.read(|state| {
            let (objects, claim) = (
                &state.world.objects,
                Key::global(&Name::of_address(address)),
            );
            objects.claims.contains_key(&claim)
                || objects
                    .hosts
                    .values()
                    .any(|other| other.spec.address == Some(address))
        });
        if is_taken && stored.spec.address.is_none() {
            return Err(conflict(format!(
                "DHCP has given it {address}, which another host or a Network's claim has"
            )));
        }
        (stored.spec.key, stored.spec.address) = (Some(key), Some(address));
        // Its silence counts from now, not from when it was ordered.
        hub.state.change(|state| {
            state
                .lines
                .entry(host.uid)
                .and_modify(|line| line.heard = Instant::now());
            state.world.contacts.remove(&host.uid);
        });
        match hosts
            .replace(host.name.as_str(), &Default::default(), &stored)
            .await
        {
            Err(error) if has_status(&error, 409) => {}
            written => break written.map(drop)?,
        }
    }
    hub.state
        .until(Duration::from_secs(5), |state| {
            state.hosts_by_key.contains_key(&key)
        })
        .await;
    Ok(Admission {
        name: host.name,
        held: None,
    })
}
