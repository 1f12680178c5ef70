//! Passes an order for a Host on to its provider.

use std::sync::Arc;

use anyhow::{Context, Result};
use windlass_api::joining::Token;
use windlass_api::objects::Host;
use windlass_api::{HostId, Meta};
use windlass_pki::keys::Claims;
use windlass_provider::{Provider, Request, UserSecret};

use crate::credentials::{authority, user_secret};
use crate::hub::Hub;

pub(super) fn stored_host(hub: &Hub, id: HostId) -> Option<Host> {
    hub.world(|world| world.objects.hosts.with_uid(id).cloned())
}

/// A Host's provider, and all that it is told of that Host.
pub(super) async fn prepare(hub: &Arc<Hub>, host: Host) -> Result<(&dyn Provider, Request)> {
    let provider = hub.providers.of(host.spec.provider);
    let id = host.id();
    let shared = hub.clone();
    let request = Request {
        hub: hub.settings.address.clone(),
        authority: hub.authority.certificate.clone(),
        token: Token {
            secret: authority::token_secret(hub, id),
            authority: Claims::of_pem(&hub.authority.certificate)?.key,
        },
        secret: secret_of(hub, &host)
            .await
            .map_err(|error| format!("{error:#}")),
        is_wanted: Box::new(move || {
            stored_host(&shared, id).is_some_and(|host| !host.is_deleting())
        }),
        host,
    };
    Ok((provider.context("no provider makes such a host")?, request))
}

async fn secret_of(hub: &Hub, host: &Host) -> Result<UserSecret> {
    let Some(key) = user_secret::of_host(host) else {
        return Ok(UserSecret::default());
    };
    let secret = user_secret::read(hub, &key).await?;
    Ok(user_secret::content(hub, &secret))
}
