//! Which Host is calling, and what has been assigned to it.

use tokio::sync::watch;
use windlass_api::protocol::{Assignment, MachineAssignment};
use windlass_api::{HostId, MachineId};

use crate::hub::Hub;
use crate::serve::caller::Caller;
use crate::serve::refusal::{Answer, forbidden};
use crate::state::Outbox;

pub(super) fn host_of(hub: &Hub, caller: &Caller) -> Answer<(HostId, watch::Sender<Outbox>)> {
    let known = hub.state.read(|state| {
        let host = *state.hosts_by_key.get(&caller.claims.key)?;
        Some((host, state.agents.get(&host)?.outbox.clone()))
    });
    known.ok_or_else(|| forbidden("no Host has this agent's key"))
}

pub(super) fn assignment_of(hub: &Hub, caller: &Caller) -> Answer<Assignment> {
    let (_, outbox) = host_of(hub, caller)?;
    Ok(outbox.borrow().issued.assignment.clone())
}

/// Its cluster has the UID that the store knows. Hosts go on using that of a spare after it has been taken.
pub(super) fn machine_of(hub: &Hub, caller: &Caller, id: MachineId) -> Answer<MachineAssignment> {
    let assigned = assignment_of(hub, caller)?.machines.remove(&id);
    let mut assigned = *assigned.ok_or_else(|| forbidden("that Machine is not on this host"))?;
    let owner = hub.world(|world| Some(world.objects.machines.with_uid(id)?.spec.cluster.uid));
    assigned.cluster.uid = owner.unwrap_or(assigned.cluster.uid);
    Ok(assigned)
}
