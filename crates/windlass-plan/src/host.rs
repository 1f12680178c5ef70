//! Hosts: a sandbox runs for as long as a Machine needs it.

use std::collections::HashSet;

use windlass_api::{
    Meta,
    objects::{Host, HostStatus},
};

use crate::{
    Action, Code, Contact, Wait,
    pass::{Pass, Step},
    view::Fate,
};

pub(crate) fn plan(pass: &mut Pass, host: &Host) {
    if !pass.hold(host) {
        return;
    }
    let view = pass.view;
    let needs_it = |machine: &&windlass_api::Reference| match view.machine(machine) {
        Some(machine) => !view.has_vacated(machine),
        None => view.fate(machine) == Fate::Unreadable,
    };
    let users: Vec<_> = host.spec.bindings.iter().map(|binding| &binding.machine).filter(needs_it).collect();
    let mut judged = host.clone();
    let status = judged.status.get_or_insert_default();
    let mut waits = Vec::new();
    if !users.is_empty() {
        waits.extend(run(pass, host, status).err());
        let users = users.iter().map(|machine| machine.subject().to_string());
        waits.extend(host.is_deleting().then(|| Wait::new(Code::StillInUse).evidence(users)));
    } else if !host.is_deleting() {
        return pass.delete(host);
    } else if view.world.sandboxes.contains_key(&host.id()) {
        pass.act(host.id(), Action::DestroySandbox(host.id()));
        waits.push(Wait::new(Code::HostStopping));
    }
    pass.judge(host, &mut status.health, waits);
    pass.record(host, judged);
}

fn run(pass: &mut Pass, host: &Host, status: &mut HostStatus) -> Step {
    let world = pass.view.world;
    let Some(key) = world.sandboxes.get(&host.id()).and_then(|sandbox| sandbox.running) else {
        pass.act(host.id(), Action::StartSandbox(host.reference()));
        return Err(Wait::new(Code::HostStarting));
    };
    if host.spec.key != Some(key) {
        let mut known = host.clone();
        known.spec.key = Some(key);
        pass.update(known);
    }
    match world.contacts.get(&host.id()) {
        Some(Contact::Reporting(report)) => {
            status.inventory = Some(report.inventory.clone());
            Ok(())
        }
        Some(Contact::Silent) => Err(Wait::new(Code::HostSilent)),
        None => Err(Wait::new(Code::HostUnknown)),
    }
}

/// For a Host whose finalizer was removed by hand. Its sandbox stays until its Machine has no use for it either.
pub(crate) fn destroy_orphaned_sandboxes(pass: &mut Pass) {
    let (view, world) = (pass.view, pass.view.world);
    let hosts = world.objects.hosts.values().map(Meta::id);
    let machines = world.objects.machines.values().filter(|machine| !view.has_vacated(machine)).map(Meta::id);
    let needed: HashSet<_> = hosts.chain(machines).chain(world.unreadable.values().copied()).collect();
    for (&host, sandbox) in &world.sandboxes {
        if !needed.contains(&host) && !needed.contains(&sandbox.machine) {
            pass.act(host, Action::DestroySandbox(host));
        }
    }
}
