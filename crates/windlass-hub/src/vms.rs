//! Carries out the planner's orders for VMs, and tells it what came of each.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use kube::ResourceExt;
use windlass_api::joining::Token;
use windlass_api::objects::{Host, VsphereSource};
use windlass_api::protocol::Secret;
use windlass_api::{Meta, RETRY, Reference, Uid};
use windlass_plan::{Code, Sighting, VmOrder, VmState};
use windlass_provider::vsphere::{Credentials, Order, Seen, Trouble};
use windlass_system::keys::{
    Claims, {self},
};

use crate::Hub;
use crate::credentials::UsersSecret;

/// How long an order rests before it is given again. Each refusal in a row doubles that, since a clone can fail late.
const REST: Duration = Duration::from_secs(10);
const MOST_DOUBLINGS: u32 = 6;

/// What lets a VM enrol as this Host. It needs no storing, and is spent once the Host has a key.
pub(crate) fn secret_of(hub: &Hub, host: Uid) -> Uid {
    Uid(uuid::Uuid::from_bytes(keys::derive(
        &hub.authority.key,
        format!("token of the host {host}"),
    )))
}

/// An earlier hub may have asked for any VM that is stored as ordered, and has not been seen.
pub(crate) fn doubt_unseen(hub: &Hub) {
    let is_unseen = |host: &&Host| {
        host.status.as_ref().is_some_and(|it| it.vm.is_some()) && host.vm_id().is_none()
    };
    hub.state.read(|state| {
        state
            .world
            .objects
            .hosts
            .values()
            .filter(is_unseen)
            .for_each(|it| hub.vcenters.doubt(it.id()))
    });
}

fn stored(hub: &Hub, host: &Reference) -> Option<Host> {
    hub.state.read(|state| {
        state
            .world
            .objects
            .hosts
            .get(&host.subject().key)
            .filter(|it| it.id() == host.uid)
            .cloned()
    })
}

pub(crate) async fn carry_out(hub: Arc<Hub>, order: VmOrder, host: Reference) -> Result<()> {
    let Some(stored) = stored(&hub, &host) else {
        return Ok(());
    };
    let outcome = match describe(&hub, stored).await {
        Ok(described) => ask(&hub, order, &described, &host)
            .await
            .map_err(|it| (code_of(&it), it.to_string())),
        Err(error) => Err((Code::VsphereCredentialsMissing, format!("{error:#}"))),
    };
    let before = hub.state.read(|state| {
        state
            .world
            .vms
            .get(&host.uid)
            .filter(|it| it.order == order)
            .map(|it| it.refusals)
    });
    let refusals = if matches!(outcome, Err((Code::VsphereRefused, _))) {
        before.unwrap_or(0) + 1
    } else {
        0
    };
    let rest = REST
        * (1 << refusals.min(if order == VmOrder::Make {
            MOST_DOUBLINGS
        } else {
            1
        }));
    let sighting = Sighting {
        order,
        outcome,
        refusals,
        is_stale: false,
    };
    hub.state
        .change(|state| _ = state.world.vms.insert(host.uid, sighting.clone()));
    tokio::spawn(async move {
        tokio::time::sleep(rest).await;
        hub.state.change(|state| {
            state
                .world
                .vms
                .entry(host.uid)
                .and_modify(|latest| latest.is_stale |= *latest == sighting);
        });
    });
    Ok(())
}

async fn ask(hub: &Hub, order: VmOrder, vm: &Order, host: &Reference) -> Result<VmState, Trouble> {
    let vcenters = &hub.vcenters;
    let seen = match order {
        VmOrder::Check => vcenters.check(vm).await.map(|()| None),
        VmOrder::Make => {
            vcenters
                .make(vm, || {
                    stored(hub, host).is_some_and(|host| !host.is_deleting())
                })
                .await
        }
        VmOrder::Run | VmOrder::Look => vcenters.look(vm, order == VmOrder::Run).await,
        VmOrder::Destroy => vcenters.destroy(vm).await.map(|()| None),
    };
    Ok(match seen? {
        None => VmState::Gone,
        Some(Seen {
            id, is_on: false, ..
        }) => VmState::Off(id),
        Some(Seen { id, said, .. }) => VmState::On(id, said),
    })
}

fn code_of(trouble: &Trouble) -> Code {
    match trouble {
        Trouble::Unreachable(_) => Code::VsphereUnreachable,
        Trouble::Untrusted(_) => Code::VsphereUntrusted,
        Trouble::LoginRefused(_) => Code::VsphereLoginRefused,
        Trouble::PrivilegeMissing(_) => Code::VspherePrivilegeMissing,
        Trouble::PathMissing(_) => Code::VspherePathMissing,
        Trouble::Refused(_) => Code::VsphereRefused,
    }
}

async fn describe(hub: &Hub, host: Host) -> Result<Order> {
    let (vm, binding) = host
        .spec
        .vm
        .as_ref()
        .zip(host.spec.bindings.first())
        .context("the Host describes no VM")?;
    let (namespace, name) = (binding.machine.subject().key, &vm.source.credentials);
    let credentials = credentials(hub, namespace.namespace_or_default(), &vm.source).await;
    Ok(Order {
        host: host.id(),
        machine: binding.machine.uid,
        name: host.name(),
        vm: (**vm).clone(),
        id: host.vm_id().cloned(),
        credentials: credentials.with_context(|| format!("the Secret {name} cannot be used"))?,
        hub: hub.settings.address.clone(),
        authority: hub.authority.certificate.clone(),
        token: Token {
            secret: secret_of(hub, host.id()),
            authority: Claims::of_pem(&hub.authority.certificate)?.key,
        },
    })
}

/// A Secret names its server, or whoever may write a pool could have any password sent to a server of their own.
async fn credentials(hub: &Hub, namespace: &str, source: &VsphereSource) -> Result<Credentials> {
    let secret = UsersSecret::read(hub, namespace, &source.credentials).await?;
    let is_for_it = secret
        .line("server")?
        .split_whitespace()
        .any(|named| named.parse() == Ok(source.server.clone()));
    ensure!(is_for_it, "its `server` does not name {}", source.server);
    let (username, password) = (secret.line("username")?, secret.line("password")?);
    let content = serde_json::json!([username, password, secret.0.annotations().get(RETRY)]);
    let version =
        uuid::Uuid::from_bytes(keys::derive(&hub.authority.key, content.to_string())).to_string();
    Ok(Credentials {
        username: username.into(),
        password: Secret(password.into()),
        version,
    })
}
