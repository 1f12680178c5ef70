//! Passes an order for a Host on to its provider.

use std::sync::Arc;

use anyhow::{Context, Result};
use jiff::Timestamp;
use windlass_api::joining::Token;
use windlass_api::objects::{Cluster, Host, Role};
use windlass_api::{HostId, MachineId, Meta};
use windlass_pki::keys::Claims;
use windlass_plan::{View, World};
use windlass_provider::{Peers, Provider, Request, UserSecret};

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
    let authority = hub.authority().certificate;
    let request = Request {
        hub: hub.settings.address.clone(),
        token: Token {
            secret: authority::token_secret(hub, id),
            authority: Claims::of_pem(&authority)?.key,
        },
        authority,
        secret: match user_secret::of_host(&host) {
            Some(key) => user_secret::load(hub, &key).await,
            None => Ok(UserSecret::default()),
        },
        peers: {
            let (hub, machine) = (hub.clone(), host.owner().map(|machine| machine.uid));
            Box::new(move || hub.world(|world| peers_of(world, machine?)))
        },
        is_wanted: Box::new(move || {
            stored_host(&shared, id).is_some_and(|host| !host.is_deleting())
        }),
        host,
    };
    Ok((provider.context("no provider makes such a host")?, request))
}

fn peers_of(world: &World, machine: MachineId) -> Option<Peers> {
    let replica = world.objects.machines.with_uid(machine)?;
    if replica.spec.role != Role::ControlPlane {
        return None;
    }
    let view = View::new(world, Timestamp::now());
    let cluster = replica.spec.cluster.uid;
    let staying = view
        .control_plane_of(cluster)
        .filter(|replica| !replica.is_deleting());
    let hosts = staying
        .filter_map(|replica| world.host_of(replica))
        .filter(|host| host.spec.vm.is_some());
    Some(Peers {
        cluster: world
            .objects
            .clusters
            .with_uid(cluster)
            .map_or(cluster, Cluster::first_id),
        hosts: hosts.map(Meta::id).collect(),
    })
}
