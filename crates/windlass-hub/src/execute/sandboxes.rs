//! Carries out the planner's orders for sandboxes, and keeps `world.sandboxes` true.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use futures::FutureExt;
use futures::future::{self, BoxFuture};
use windlass_api::HostId;
use windlass_api::provisioning::Order;
use windlass_plan::{Sandbox, World};
use windlass_provider::LocalHost;

use super::request::{prepare, stored_host};
use crate::hub::Hub;

/// Notes the sandboxes that an earlier hub has left.
pub(crate) async fn adopt_sandboxes(hub: &Arc<Hub>) -> Result<()> {
    for sandbox in hub.providers.local().list_local().await? {
        note(hub, sandbox);
    }
    Ok(())
}

/// A sandbox is noted before this returns, since the next plan might otherwise free the address of one that is being made.
pub(super) fn begin(hub: Arc<Hub>, order: Order, id: HostId) -> BoxFuture<'static, Result<()>> {
    if order == Order::Run {
        let host = stored_host(&hub, id);
        let Some(planned) = host.and_then(|host| hub.providers.local().planned_local(&host)) else {
            return future::ok(()).boxed();
        };
        note(&hub, planned);
    }
    carry_out(hub, order, id).boxed()
}

async fn carry_out(hub: Arc<Hub>, order: Order, id: HostId) -> Result<()> {
    if order == Order::Destroy {
        hub.providers.local().destroy_local(id).await?;
        hub.state.change(|state| state.world.sandboxes.remove(&id));
        return Ok(());
    }
    let Some(host) = stored_host(&hub, id) else {
        return Ok(());
    };
    let (provider, request) = prepare(&hub, host).await?;
    provider.carry_out(order, &request).await?;
    if order == Order::Run {
        let started = provider.find_local(id).await?;
        let started = started.filter(|sandbox| sandbox.running.is_some());
        note(
            &hub,
            started.context("the sandbox ended as soon as it had started")?,
        );
    } else {
        let is_off = |world: &World| {
            let sandbox = world.sandboxes.get(&id);
            sandbox.is_none_or(|sandbox| sandbox.running.is_none())
        };
        hub.until(Duration::from_secs(5), is_off).await;
    }
    Ok(())
}

/// Records a sandbox in the world, and records it again when it ends.
fn note(hub: &Arc<Hub>, local: LocalHost) {
    let sandbox = Sandbox {
        machine: local.machine,
        address: local.address,
        running: local.running,
    };
    hub.state.change(|state| {
        if local.running.is_none() {
            state.expect_agent(local.id);
        }
        state.world.sandboxes.insert(local.id, sandbox);
    });
    if local.running.is_some() {
        tokio::spawn(note_end(hub.clone(), local.id));
    }
}

async fn note_end(hub: Arc<Hub>, id: HostId) {
    // The pause keeps a sandbox that dies at once from being restarted in a tight loop.
    let pause = tokio::time::sleep(Duration::from_secs(1));
    let _ = tokio::join!(hub.providers.local().until_ended(id), pause);
    hub.state.change(|state| {
        state.world.contacts.remove(&id);
        if let Some(sandbox) = state.world.sandboxes.get_mut(&id) {
            sandbox.running = None;
        }
    });
}
