//! Carries out the planner's orders for VMs, and tells it in `world.vms` what came of each.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use windlass_api::HostId;
use windlass_api::provisioning::Order;
use windlass_plan::{Contact, Observation};

use super::request::{prepare, stored_host};
use crate::hub::Hub;

/// How long an order rests before it is given again. Each refusal in a row doubles that, since a clone can fail late.
const REST: Duration = Duration::from_secs(10);
const MOST_DOUBLINGS: u32 = 6;
/// How often to look whether DRS or an administrator has put two replicas together.
const TENDING: Duration = Duration::from_mins(10);

/// Tells each provider of its Hosts, since an earlier hub may have left a call under way.
pub(crate) fn adopt_vms(hub: &Hub) {
    hub.world(|world| {
        for host in world.objects.hosts.values() {
            if let Some(provider) = hub.providers.of(host.spec.provider) {
                provider.resume(host);
            }
        }
    });
}

pub(super) async fn carry_out(hub: Arc<Hub>, order: Order, id: HostId) -> Result<()> {
    let Some(host) = stored_host(&hub, id) else {
        return Ok(());
    };
    let (provider, request) = prepare(&hub, host).await?;
    let outcome = provider.carry_out(order, &request).await;
    let mut refusals = 0;
    if outcome
        .as_ref()
        .is_err_and(|error| provider.backs_off(error))
    {
        let last = hub.world(|world| world.vms.get(&id).cloned());
        let same_order = last.filter(|last| last.order == order);
        refusals = same_order.map_or(0, |last| last.refusals) + 1;
    }
    let is_unanswered = outcome
        .as_ref()
        .is_err_and(|error| error.code == windlass_api::Code::VsphereUnreachable);
    let rest = match order {
        Order::Make => REST * (1 << refusals.min(MOST_DOUBLINGS)),
        Order::Tend if is_unanswered => TENDING / 10,
        Order::Tend => TENDING,
        _ => REST * (1 << refusals.min(1)),
    };
    let observation = Observation {
        order,
        outcome,
        refusals,
        is_stale: false,
    };
    hub.state.change_of(id, |state| {
        // Its silence need not be waited for, and it can be switched on again at once.
        if order == Order::Stop && observation.outcome.is_ok() {
            state.world.contacts.insert(id, Contact::Silent);
        }
        state.world.vms.insert(id, observation.clone());
    });
    tokio::spawn(async move {
        tokio::time::sleep(rest).await;
        hub.state.change_of(id, |state| {
            if let Some(latest) = state.world.vms.get_mut(&id) {
                latest.is_stale |= *latest == observation;
            }
        });
    });
    Ok(())
}
