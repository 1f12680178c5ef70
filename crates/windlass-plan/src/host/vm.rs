//! A Machine's own VM. Each step is stored before the next is ordered.
//!
//! ```text
//! Check ─► status.vm ─► Make ─► status.vm.id ─► Run ─► its agent enrols ─► Tend ─► Destroy
//! ```
//!
//! While a VM's agent reports, the provider only tends it: a worker's once, and a replica's now and then.

use windlass_api::objects::{Host, Machine, Role, VmStatus};
use windlass_api::provisioning::{HostState, Order};
use windlass_api::{ABANDON, Code, Meta};

use crate::engine::{Action, Pass};
use crate::facts::teardown;
use crate::wait::{Step, Wait};

/// How long a VM that has been abandoned is still tried for, while its provider neither destroys it nor refuses.
const LAST_TRY_SECONDS: u32 = 120;

/// Has the hub carry out an order, unless it has just done so. It returns what came of that, once anything has.
pub(super) fn order<'v>(
    pass: &mut Pass<'v>,
    host: &Host,
    order: Order,
) -> Step<Option<&'v HostState>> {
    let seen = pass.view.world.vms.get(&host.id());
    let seen = seen.filter(|seen| seen.order == order);
    if seen.is_none_or(|seen| seen.is_stale) {
        pass.act(host.id(), Action::Provision(order, host.id()));
    }
    match seen.map(|seen| &seen.outcome) {
        Some(Err(error)) => Err(Wait::failed(error)),
        Some(Ok(state)) => Ok(Some(state)),
        None => Ok(None),
    }
}

/// A new password or certificate must reach the VMs that exist, or they could not be destroyed.
pub(super) fn follow_access(pass: &mut Pass, host: &Host) {
    let view = pass.view;
    let owner = host.owner().and_then(|owner| view.machine(owner));
    if let Some(wanted) = owner.and_then(|owner| view.wanted_hosts(owner)?.vm()) {
        pass.update(host, |next| {
            if let Some(vm) = &mut next.spec.vm {
                vm.source = vm.source.with_access_of(&wanted);
            }
        });
    }
}

/// Ends once the VM's agent has enrolled, and nothing is known to be wrong with the VM.
pub(super) fn run(pass: &mut Pass, host: &Host, status: &mut Option<VmStatus>) -> Step {
    let view = pass.view;
    let Some(made) = status else {
        *status = order(pass, host, Order::Check)?.map(|_| VmStatus::default());
        return Err(Wait::new(Code::VmPreparing));
    };
    if made.id.is_none() {
        let state = order(pass, host, Order::Make)?;
        made.id = state.and_then(HostState::id).cloned();
        return Err(Wait::new(Code::VmCloning));
    }
    let is_missed = host.has_yet_to_join() || view.is_silent(host);
    if view.host_report(host).is_some() {
        let is_replica = view
            .guests_of(host)
            .any(|guest| guest.spec.role == Role::ControlPlane);
        if is_replica || !made.tended {
            // What it meets is only noted, since the host works.
            made.tended |= matches!(order(pass, host, Order::Tend), Ok(Some(_)));
        }
        return Ok(());
    }
    if !is_missed {
        return Ok(());
    }
    // A drained host is expected to go off. A worker that is going is not to come back, but etcd may need a replica.
    let is_wanted = |guest: &Machine| !guest.is_deleting() || view.member(guest.id()).is_some();
    let is_to_run = !host.spec.drain && view.guests_of(host).any(is_wanted);
    let state = match order(pass, host, if is_to_run { Order::Run } else { Order::Look }) {
        // Its silence is the news, and what keeps the hub from finding out more comes second.
        Err(wait) if !host.has_yet_to_join() => {
            return Err(Wait::new(Code::HostSilent).because_of(wait));
        }
        state => state?,
    };
    made.id = state.and_then(HostState::id).cloned().or(made.id.take());
    match state {
        Some(HostState::Gone) => Err(Wait::new(Code::VmGone)),
        Some(HostState::Off(_)) => Err(Wait::new(Code::VmOff)),
        _ if !host.has_yet_to_join() => Ok(()),
        Some(HostState::On(_, said)) => Err(Wait::new(Code::VmNotJoined).evidence(said.clone())),
        None => Err(Wait::new(Code::VmPreparing)),
    }
}

pub(super) fn destroy(pass: &mut Pass, host: &Host) -> Step {
    let view = pass.view;
    if host.status.iter().all(|status| status.vm.is_none()) {
        return Ok(());
    }
    let mut guests = view.guests_of(host);
    let is_abandoned =
        host.has_flag(ABANDON) || guests.any(|guest| teardown::is_abandoned(view, guest));
    let deleted = host.metadata.deletion_timestamp.as_ref();
    let began = deleted.map_or(view.now, |deleted| deleted.0);
    match order(pass, host, Order::Destroy) {
        Ok(Some(HostState::Gone)) => Ok(()),
        Ok(_) if is_abandoned && pass.has_lasted(began, LAST_TRY_SECONDS) => Ok(()),
        Ok(_) => Err(Wait::new(Code::VmDestroying)),
        Err(_) if is_abandoned => Ok(()),
        Err(wait) => {
            Err(wait
                .evidence(["deleting again with `--abandon` finishes, and leaves the VM".into()]))
        }
    }
}
