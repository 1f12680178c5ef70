//! Hosts: a Machine's own sandbox or VM lasts as long as that Machine needs it; any other host is wiped and used again.

use std::net::Ipv4Addr;

use windlass_api::Meta;
use windlass_api::joining::HELD;
use windlass_api::objects::{Host, HostStatus, Provider};

use crate::pass::{Pass, Step};
use crate::view::View;
use crate::{Action, Code, Contact, Wait, address, maintenance, vm};

pub(crate) fn plan(pass: &mut Pass, host: &Host) {
    if !pass.hold(host) {
        return;
    }
    let view = pass.view;
    if host.spec.vm.is_some() {
        vm::follow_access(pass, host);
    }
    let in_use = host
        .spec
        .bindings
        .iter()
        .filter(|binding| !view.is_released(host, binding));
    let users: Vec<_> = in_use
        .map(|binding| binding.machine.subject().to_string())
        .collect();
    let mut judged = host.clone();
    let status = judged.status.get_or_insert_default();
    let mut machines = host
        .spec
        .bindings
        .iter()
        .filter_map(|binding| view.machine(&binding.machine));
    let has_only_copy =
        machines.any(|it| it.status.as_ref().is_some_and(|status| status.only_copy));
    let was_only_copy =
        std::mem::replace(&mut status.only_copy, has_only_copy && !users.is_empty());
    let mut waits = Vec::new();
    match (host.spec.provider, host.is_deleting(), users.is_empty()) {
        // The hub has stopped answering it, so there is nothing more that it can do with it.
        (Provider::Joined, true, _) => {}
        (Provider::Sandbox | Provider::Vsphere, false, true) if was_only_copy => {}
        (Provider::Sandbox | Provider::Vsphere, false, true) => return pass.delete(host),
        (Provider::Vsphere, true, true) => waits.extend(vm::destroy(pass, host, status).err()),
        (_, true, true) => {
            if view.world.sandboxes.contains_key(&host.id()) {
                pass.act(host.id(), Action::DestroySandbox(host.id()));
                waits.push(Wait::new(Code::HostStopping));
            }
        }
        (_, is_deleting, _) => {
            waits.extend(run(pass, host, status).err());
            waits.extend(maintenance::plan(pass, host, status));
            waits.extend(is_deleting.then(|| Wait::new(Code::StillInUse).evidence(users)));
        }
    }
    pass.judge(host, &mut status.health, waits);
    status.health.notices.extend(
        status
            .drained
            .then(|| maintenance::drained(host).finding(&host.subject(), false)),
    );
    let frozen = host
        .has_flag(windlass_api::FROZEN)
        .then(|| Wait::new(Code::HostFrozen).finding(&host.subject(), true));
    let upgrade = crate::agents::plan(pass, host, status);
    status
        .health
        .notices
        .extend(frozen.into_iter().chain(upgrade));
    pass.record(host, judged);
}

fn run(pass: &mut Pass, host: &Host, status: &mut HostStatus) -> Step {
    match host.spec.provider {
        Provider::Sandbox | Provider::BareSandbox => keep_sandbox(pass, host)?,
        Provider::Vsphere => vm::keep(pass, host, status)?,
        Provider::Joined => {}
    }
    let contact = pass.view.world.contacts.get(&host.id());
    if let Some(Contact::Reporting(report)) = contact {
        status.inventory = Some(report.inventory.clone());
        let mut freed = host.clone();
        freed.spec.bindings.retain(|it| {
            !(report.wiped.contains(&it.machine.uid) && pass.view.is_released(host, it))
        });
        // The address that was claimed when a replica was placed may since have been skipped.
        for binding in freed
            .spec
            .bindings
            .iter_mut()
            .filter(|binding| binding.ports.is_some())
        {
            let cluster = pass
                .view
                .machine(&binding.machine)
                .and_then(|it| pass.view.cluster(&it.spec.cluster));
            binding.holds = cluster
                .and_then(|cluster| cluster.status.as_ref()?.api_address())
                .or(binding.holds);
        }
        if freed != *host {
            pass.update(freed);
        }
    }
    let held = host
        .metadata
        .annotations
        .as_ref()
        .and_then(|annotations| annotations.get(HELD));
    match contact {
        _ if !host.spec.approved => Err(Wait::new(Code::HostNotApproved).evidence(held.cloned())),
        Some(Contact::Reporting(_)) if pass.view.is_too_old(host) => {
            Err(Wait::new(Code::AgentTooOld))
        }
        Some(Contact::Reporting(_)) => Ok(()),
        Some(Contact::Silent) => Err(Wait::new(Code::HostSilent)),
        None => Err(Wait::new(Code::HostUnknown)),
    }
}

/// A killed hub's write can make a sandbox's Host after its Machine has begun to go, and has given up its address.
fn has_come_too_late(view: &View, host: &Host, address: Ipv4Addr) -> bool {
    let Some(binding) = host
        .spec
        .bindings
        .first()
        .filter(|_| host.spec.provider == Provider::Sandbox)
    else {
        return false;
    };
    let claims = view.claims_of(binding.machine.uid);
    view.fate(&binding.machine).is_ending()
        && claims.iter().all(|claim| claim.spec.address != address)
}

fn keep_sandbox(pass: &mut Pass, host: &Host) -> Step {
    let world = pass.view.world;
    let running = world
        .sandboxes
        .get(&host.id())
        .and_then(|sandbox| sandbox.running);
    let mut changed = host.clone();
    match (host.spec.address, host.spec.powered_off, running) {
        _ if world.subnet.is_none() => return Err(Wait::new(Code::NoSandboxes)),
        (None, ..) => {
            changed.spec.address = Some(address::claim(
                pass,
                &address::Request::for_sandbox(host.reference()),
            )?)
        }
        (_, true, Some(_)) => {
            pass.act(host.id(), Action::StopSandbox(host.id()));
            return Err(Wait::new(Code::HostStopping));
        }
        (_, true, None) => return Err(Wait::new(Code::HostPoweredOff)),
        (Some(address), false, None) if pass.view.is_reserved(address) => {
            return Err(Wait::new(Code::AddressReserved)
                .cause(format!("something else now has its address, {address}")));
        }
        (Some(address), false, None) if has_come_too_late(pass.view, host, address) => {
            return Err(Wait::new(Code::HostStopping));
        }
        (_, false, None) => {
            pass.act(host.id(), Action::StartSandbox(host.reference()));
            return Err(Wait::new(Code::HostStarting));
        }
        (_, false, key) => changed.spec.key = key,
    }
    if changed != *host {
        pass.update(changed);
    }
    Ok(())
}

/// For a Host whose finalizer was removed by hand. Its sandbox stays until its Machine has no use for it either.
pub(crate) fn destroy_orphaned_sandboxes(pass: &mut Pass) {
    let (view, world) = (pass.view, pass.view.world);
    let is_needed = |uid| {
        world.objects.hosts.with_uid(uid).is_some()
            || world
                .objects
                .machines
                .with_uid(uid)
                .is_some_and(|machine| !view.has_vacated(machine))
            || world.cannot_read(uid)
    };
    for (&host, sandbox) in &world.sandboxes {
        if !is_needed(host)
            && !view.is_reserved(sandbox.address)
            && sandbox
                .machine
                .is_none_or(|machine| !is_needed(machine) && view.member(machine).is_none())
        {
            pass.act(host, Action::DestroySandbox(host));
        }
    }
}
