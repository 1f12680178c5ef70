//! A Machine's own VM. Each step is stored before the next is ordered.
//!
//! ```text
//! Check ─► status.vm ─► Make ─► status.vm.id ─► Run ─► its agent enrols ─► Destroy
//! ```
//!
//! vCenter is asked about a VM only while its agent is not reporting.

use ipnet::Ipv4Net;
use windlass_api::objects::{Host, HostStatus, Machine, Vm, VmAddress, VmStatus, VsphereSource};
use windlass_api::{ABANDON, Meta};

use crate::address::{
    Request, {self},
};
use crate::pass::{Pass, Step};
use crate::view::View;
use crate::{Action, Code, Sighting, VmOrder, VmState, Wait, removal};

/// How long a VM that has been abandoned is still tried for, while vCenter neither destroys it nor refuses.
const LAST_TRY_SECONDS: u32 = 120;

/// What a Machine's VM is to be made from, once each card that does not use DHCP has its address.
pub(crate) fn design(pass: &mut Pass, machine: &Machine, source: &VsphereSource) -> Step<Vm> {
    let view = pass.view;

    let mut addresses = Vec::new();
    for (name, card) in source
        .networks
        .iter()
        .zip(0..)
        .filter_map(|(it, card)| Some((it.address_from.clone()?, card)))
    {
        let request = Request::for_vm(machine.reference(), name);
        let network = &request.network(view)?.spec;
        let address =
            Ipv4Net::new_assert(address::claim(pass, &request)?, network.cidr.prefix_len());
        addresses.push(VmAddress {
            card,
            address,
            gateway: network.gateway,
            dns_servers: network.dns_servers.clone(),
        });
    }
    Ok(Vm {
        source: source.clone(),
        addresses,
    })
}

/// Has the hub carry out an order, unless it has just done so. It returns what came of that, once anything has.
fn order<'v>(pass: &mut Pass<'v>, host: &Host, order: VmOrder) -> Step<Option<&'v VmState>> {
    let sighting = pass
        .view
        .world
        .vms
        .get(&host.id())
        .filter(|sighting| sighting.order == order);
    if sighting.is_none_or(|sighting| sighting.is_stale) {
        pass.act(host.id(), Action::Vm(order, host.reference()));
    }
    sighting
        .map(|it| {
            it.outcome
                .as_ref()
                .map_err(|(code, why)| Wait::new(*code).cause(why))
        })
        .transpose()
}

/// A new password or certificate must reach the VMs that exist, or they could not be destroyed.
pub(crate) fn follow_access(pass: &mut Pass, host: &Host) {
    let machine = host
        .spec
        .bindings
        .first()
        .and_then(|binding| pass.view.machine(&binding.machine));
    let wanted = machine.and_then(|machine| pass.view.wanted_hosts(machine)?.vsphere.as_ref());
    let mut changed = host.clone();
    if let Some((vm, wanted)) = changed.spec.vm.as_mut().zip(wanted) {
        vm.source = vm.source.with_access_of(wanted);
    }
    if changed != *host {
        pass.update(changed);
    }
}

/// Ends once the VM's agent has enrolled, and nothing is known to be wrong with the VM.
pub(crate) fn keep(pass: &mut Pass, host: &Host, status: &mut HostStatus) -> Step {
    let view = pass.view;
    let Some(made) = status.vm.as_mut() else {
        status.vm = order(pass, host, VmOrder::Check)?.map(|_| VmStatus::default());
        return Err(Wait::new(Code::VmPreparing));
    };
    if made.id.is_none() && host.is_deleting() {
        // It may have been found to have no VM, and its finalizer may be on its way out.
        return Ok(());
    } else if made.id.is_none() {
        made.id = order(pass, host, VmOrder::Make)?
            .and_then(VmState::id)
            .cloned();
        return Err(Wait::new(Code::VmCloning));
    } else if view.host_report(host).is_some() || !(host.has_yet_to_join() || view.is_silent(host))
    {
        return Ok(());
    }
    // A drained host is expected to go off. A worker that is going is not to come back, but etcd may need a replica.
    let mut machines = host
        .spec
        .bindings
        .iter()
        .filter_map(|binding| view.machine(&binding.machine));
    let is_wanted =
        machines.any(|machine| !machine.is_deleting() || view.member(machine.id()).is_some());
    let next = if is_wanted && !host.spec.drain {
        VmOrder::Run
    } else {
        VmOrder::Look
    };
    let state = match order(pass, host, next) {
        // Its silence is the news, and what keeps the hub from finding out more comes second.
        Err(wait) if !host.has_yet_to_join() => {
            return Err(Wait::new(Code::HostSilent).because_of(wait));
        }
        state => state?,
    };
    made.id = state.and_then(VmState::id).cloned().or(made.id.take());
    match state {
        Some(VmState::Gone) => Err(Wait::new(Code::VmGone)),
        Some(VmState::Off(_)) => Err(Wait::new(Code::VmOff)),
        _ if !host.has_yet_to_join() => Ok(()),
        Some(VmState::On(_, said)) => Err(Wait::new(Code::VmNotJoined).evidence(said.clone())),
        None => Err(Wait::new(Code::VmPreparing)),
    }
}

/// Whether vCenter has confirmed that a VM that was made no longer exists.
pub(crate) fn is_gone(view: &View, host: &Host) -> bool {
    let sighting = view
        .world
        .vms
        .get(&host.id())
        .filter(|_| view.host_report(host).is_none());
    matches!(
        sighting,
        Some(Sighting {
            outcome: Ok(VmState::Gone),
            order: VmOrder::Run | VmOrder::Look,
            ..
        })
    )
}

pub(crate) fn destroy(pass: &mut Pass, host: &Host, status: &HostStatus) -> Step {
    let view = pass.view;
    let mut machines = host
        .spec
        .bindings
        .iter()
        .filter_map(|binding| view.machine(&binding.machine));
    let is_abandoned = host.has_flag(ABANDON) || machines.any(|it| removal::is_abandoned(view, it));
    let began = host.metadata.deletion_timestamp.as_ref();
    match status
        .vm
        .as_ref()
        .map(|_| order(pass, host, VmOrder::Destroy))
    {
        None | Some(Ok(Some(VmState::Gone))) => Ok(()),
        Some(Ok(_))
            if is_abandoned
                && began.is_some_and(|began| pass.has_lasted(began.0, LAST_TRY_SECONDS)) =>
        {
            Ok(())
        }
        Some(Ok(_)) => Err(Wait::new(Code::VmDestroying)),
        Some(Err(_)) if is_abandoned => Ok(()),
        Some(Err(wait)) => {
            Err(wait
                .evidence(["deleting again with `--abandon` finishes, and leaves the VM".into()]))
        }
    }
}
