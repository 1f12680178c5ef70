//! Hosts: one that was made for a Machine lasts as long as that Machine needs it; any other is wiped and used again.
//!
//! The rules tell three sorts apart, and know no provider by name: sandboxes, which the hub can list; VMs, about which
//! it must ask; and hosts that have joined, about which it can do nothing.

pub mod agents;
mod maintenance;
pub(crate) mod sandbox;
mod sleep;
mod vm;

use windlass_api::joining::HELD;
use windlass_api::objects::{Binding, Host, HostStatus, Machine};
use windlass_api::protocol::Report;
use windlass_api::{Code, FROZEN, Meta, Reason};

use crate::engine::Pass;
use crate::facts::{self, View, drains, health};
use crate::wait::{Step, Wait};
use crate::world::Contact;

/// `is_upgrading` says that its agent is now to be told to become the hub's binary.
pub(crate) fn plan(pass: &mut Pass, host: &Host, is_upgrading: bool) {
    let view = pass.view;
    if view.is_frozen_host(host) {
        let mut next = host.clone();
        next.status.get_or_insert_default().up_since = None;
        return pass.conclude(host, next, vec![Wait::new(Code::Frozen)], Vec::new());
    }
    if !pass.hold(host) {
        return;
    }
    vm::follow_access(pass, host);
    let bindings = host.spec.bindings.iter();
    let in_use = bindings.filter(|binding| !view.is_released(host, binding));
    let users: Vec<_> = in_use
        .map(|binding| binding.machine.subject().to_string())
        .collect();
    let is_only_copy =
        |guest: &Machine| guest.status.as_ref().is_some_and(|status| status.only_copy);

    let stored = host.status.clone().unwrap_or_default();
    let mut status = stored.clone();
    status.only_copy = !users.is_empty() && view.guests_of(host).any(is_only_copy);
    let mut waits = Vec::new();
    if host.is_deleting() && host.spec.provider.is_joined() {
        // The hub has stopped answering it, so there is nothing more that it can do with it.
    } else if host.is_deleting() && users.is_empty() {
        waits.extend(destroy(pass, host).err());
    } else if host.is_deleting() && host.spec.vm.is_some() && host.vm_id().is_none() {
        // Its VM is never started. It may have been found to have none, and its finalizer may be on its way out.
        waits.push(Wait::new(Code::StillInUse).evidence(users));
    } else if host.spec.provider.is_dedicated() && users.is_empty() {
        pass.delete(host, Reason::Unused);
    } else if let Some(worker) = facts::sleep::sleeper_on(view, host) {
        status.up_since = None;
        waits.push(sleep::switch_off(pass, host, worker));
    } else {
        let running = run(pass, host, &mut status);
        let is_up = running.is_ok() && !view.world.failures.contains_key(&host.uid());
        status.up_since = is_up.then(|| stored.up_since.unwrap_or(view.this_second()));
        waits.extend(running.err());
        waits.extend(maintenance::plan(pass, host, stored.drained));
        if host.is_deleting() {
            waits.push(Wait::new(Code::StillInUse).evidence(users));
        }
        status.drained = maintenance::is_drained(view, host, stored.drained);
    }
    status.agent = agents::next_part(pass, host, is_upgrading).or(stored.agent);

    let mut notices = Vec::new();
    if status.drained {
        notices.push(drains::drained(host));
    }
    if host.has_flag(FROZEN) {
        notices.push(Wait::new(Code::HostFrozen));
    }
    notices.extend(agents::notice(view, host));
    notices.extend(view.tending_trouble(host));
    let skew = health::clock_skew(view, host);
    notices.extend(skew.map(|cause| Wait::new(Code::ClockSkew).cause(cause)));
    let mut next = host.clone();
    next.status = Some(status);
    pass.conclude(host, next, waits, notices);
}

fn destroy(pass: &mut Pass, host: &Host) -> Step {
    if host.spec.vm.is_some() {
        return vm::destroy(pass, host);
    }
    sandbox::destroy(pass, host)
}

/// Keeps a host running, and waits until its agent can take orders.
fn run(pass: &mut Pass, host: &Host, status: &mut HostStatus) -> Step {
    let view = pass.view;
    if host.spec.provider.is_sandbox() {
        sandbox::run(pass, host)?;
    } else if host.spec.vm.is_some() {
        vm::run(pass, host, &mut status.vm)?;
    }
    if let Some(report) = view.host_report(host) {
        status.inventory = Some(report.inventory.clone());
        pass.update(host, |next| {
            update_bindings(view, host, report, &mut next.spec.bindings)
        });
    }
    if !host.spec.approved {
        return Err(Wait::new(Code::HostNotApproved).evidence(host.annotation(HELD).cloned()));
    }
    match view.world.contacts.get(&host.id()) {
        Some(Contact::Reporting(_)) if view.is_too_old(host) => Err(Wait::new(Code::AgentTooOld)),
        Some(Contact::Reporting(_)) => Ok(()),
        Some(Contact::Silent) => Err(Wait::new(Code::HostSilent)),
        None => Err(Wait::new(Code::HostUnknown)),
    }
}

/// A binding ends once the agent has wiped its Machine.
fn update_bindings(view: &View, host: &Host, report: &Report, bindings: &mut Vec<Binding>) {
    bindings.retain(|binding| {
        !(report.wiped.contains(&binding.machine.uid) && view.is_released(host, binding))
    });
    // The address that was claimed when a replica was placed may since have been skipped.
    for binding in bindings
        .iter_mut()
        .filter(|binding| binding.ports.is_some())
    {
        let replica = view.machine(&binding.machine);
        let cluster = replica.and_then(|replica| view.cluster(&replica.spec.cluster));
        let address = cluster.and_then(|cluster| cluster.status.as_ref()?.api_address());
        binding.holds = address.or(binding.holds);
    }
}
