//! Draining and retiring a host.

use windlass_api::objects::{Host, Machine};
use windlass_api::{Code, Meta, Reason};

use crate::engine::Pass;
use crate::facts::{View, drains};
use crate::wait;
use crate::wait::Wait;

/// The Machines that have yet to leave a host that is drained or retired.
fn remaining<'w>(view: &View<'w>, host: &Host, was_drained: bool) -> Vec<&'w Machine> {
    let is_needed = |machine: &&Machine| {
        if machine.is_deleting() {
            return !view.has_vacated(machine);
        }
        // Once it is drained, a hub that has yet to hear from anyone does not take that back.
        let is_done =
            drains::is_drained(view, machine) || (was_drained && drains::has_begun(view, machine));
        drains::wants_drain(view, machine) && !is_done
    };
    let mut machines = drains::machines_on(view, host);
    machines.retain(|machine| host.spec.retire || is_needed(machine));
    machines
}

/// Whether it may be switched off.
pub(super) fn is_drained(view: &View, host: &Host, was_drained: bool) -> bool {
    host.spec.drain && !host.spec.retire && remaining(view, host, was_drained).is_empty()
}

/// What a host's maintenance waits for. A retired host that has been wiped is deleted, which revokes it.
pub(super) fn plan(pass: &mut Pass, host: &Host, was_drained: bool) -> Vec<Wait> {
    let view = pass.view;
    if !host.spec.drain && !host.spec.retire {
        return Vec::new();
    }
    if host.spec.retire && host.spec.bindings.is_empty() {
        pass.delete(host, Reason::HostRetired);
    }
    let remaining = remaining(view, host, was_drained);
    let mut held = Vec::new();
    let mut evidence = Vec::new();
    for &machine in &remaining {
        if drains::wants_drain(view, machine) && !drains::has_begun(view, machine) {
            held.extend(drains::can_be_spared(view, machine).err());
        }
        if let Some(first) = wait::explanations(machine).next() {
            evidence.push(format!("{}: {}", machine.subject(), first.cause));
            evidence.extend(first.evidence.clone());
        }
    }
    if held.is_empty() && host.spec.retire {
        held.push(Wait::new(Code::HostRetiring).evidence(evidence));
    } else if held.is_empty() && !remaining.is_empty() {
        held.push(Wait::new(Code::HostDraining).evidence(evidence));
    }
    held
}
