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

pub(super) fn machine_of(hub: &Hub, caller: &Caller, id: MachineId) -> Answer<MachineAssignment> {
    let machine = assignment_of(hub, caller)?.machines.remove(&id);
    Ok(*machine.ok_or_else(|| forbidden("that Machine is not on this host"))?)
}
