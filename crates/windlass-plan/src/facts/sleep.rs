//! Which clusters sleep, and how far each of their Machines is with that.

use jiff::Timestamp;
use windlass_api::objects::{Host, Machine, Nap, Role};
use windlass_api::protocol::NapState;
use windlass_api::{ClusterId, Code, Meta, Reference};

use super::health;
use super::view::View;
use crate::wait::Wait;

/// Whether a cluster sleeps. Nothing is then known of what is inside it, so its parts are not planned.
pub(crate) fn sleeps(view: &View, cluster: Option<&Reference<ClusterId>>) -> bool {
    let cluster = cluster.and_then(|cluster| view.cluster(cluster));
    cluster.is_some_and(|cluster| cluster.nap().is_some() && !cluster.is_deleting())
}

/// What a Machine's agent says of this very sleep.
pub(crate) fn state_of(view: &View, machine: &Machine, nap: &Nap) -> Option<NapState> {
    let (ordered, state) = view.report_of(machine)?.nap?;
    (ordered == nap.since).then_some(state)
}

/// When a worker was ordered to stop, if it has been. Only one whose host the hub can switch on again ever is.
pub(crate) fn order_for(view: &View, worker: &Machine) -> Option<Timestamp> {
    let nap = view.cluster(&worker.spec.cluster)?.nap()?;
    let has_own_host = worker.spec.hosts.provider().is_some();
    (worker.spec.role == Role::Worker && has_own_host && nap.stops_workers).then_some(nap.since)
}

/// The worker for whose sleep a host is to be off.
pub(crate) fn sleeper_on<'w>(view: &View<'w>, host: &Host) -> Option<&'w Machine> {
    let worker = view.machine(host.owner()?)?;
    order_for(view, worker).map(|_| worker)
}

/// Whether a sandbox or a VM is not known to run.
pub(crate) fn is_off(view: &View, host: &Host) -> bool {
    match view.world.sandboxes.get(&host.id()) {
        Some(sandbox) => sandbox.running.is_none(),
        None => view.host_report(host).is_none(),
    }
}

/// What a Machine of a sleeping cluster waits for. Once all is as it should be, that is `Asleep`.
pub(crate) fn wait_of(view: &View, machine: &Machine, nap: &Nap) -> Wait {
    let Some(host) = view.host_of(machine) else {
        return Wait::new(Code::Allocating);
    };
    let error = view.report_of(machine).and_then(|it| it.error.clone());
    if machine.spec.role == Role::Worker {
        if host.spec.provider.is_dedicated() && !is_off(view, host) {
            return Wait::new(Code::FallingAsleep).evidence(error);
        }
        return Wait::new(Code::Asleep).cause("its cluster sleeps until a user calls its API");
    }
    // A replica whose host or agent fails could not be woken.
    if let Err(wait) = health::host_is_up(host) {
        return wait;
    }
    match (error, state_of(view, machine, nap)) {
        (Some(error), _) => Wait::new(Code::AgentError).cause(error),
        (None, Some(NapState::Asleep)) => Wait::new(Code::Asleep),
        (None, Some(NapState::Waking | NapState::Over)) => Wait::new(Code::Waking),
        (None, None) => Wait::new(Code::FallingAsleep),
    }
}
