//! Hosts on the hub's own machine. Their provider lists them all, so what exists is always known.

use std::net::Ipv4Addr;

use windlass_api::objects::Host;
use windlass_api::provisioning::Order;
use windlass_api::{Code, HostId, MachineId, Meta, Reason};

use crate::engine::{Action, Pass};
use crate::network::address;
use crate::network::request::Request;
use crate::wait::{Step, Wait};

fn order(pass: &mut Pass, host: HostId, order: Order, code: Code) -> Step {
    pass.act(host, Action::Provision(order, host));
    Err(Wait::new(code))
}

/// Gives a sandbox its address, keeps it on or off as its spec says, and stores its agent's key.
pub(super) fn run(pass: &mut Pass, host: &Host) -> Step {
    let view = pass.view;
    if view.world.subnet.is_none() {
        return Err(Wait::new(Code::NoSandboxes));
    }
    let Some(address) = host.spec.address else {
        let address = address::allocate(pass, &Request::for_sandbox(host))?;
        pass.update(host, |next| next.spec.address = Some(address));
        return Ok(());
    };
    let sandbox = view.world.sandboxes.get(&host.id());
    match (
        host.spec.powered_off,
        sandbox.and_then(|sandbox| sandbox.running),
    ) {
        (true, Some(_)) => order(pass, host.id(), Order::Stop, Code::HostStopping),
        (true, None) => Err(Wait::new(Code::HostPoweredOff)),
        (false, None) => start(pass, host, address),
        (false, key) => {
            pass.update(host, |next| next.spec.key = key);
            Ok(())
        }
    }
}

fn start(pass: &mut Pass, host: &Host, address: Ipv4Addr) -> Step {
    let view = pass.view;
    if view.is_reserved(address) {
        let cause = format!("something else now has its address, {address}");
        return Err(Wait::new(Code::AddressReserved).cause(cause));
    }
    // A killed hub's write can make a Host after its Machine has begun to go, and has given up its address.
    if let Some(owner) = host.owner().filter(|owner| view.is_ending(owner)) {
        let mut claims = view.claims_of(owner.uid).iter();
        if claims.all(|claim| claim.spec.address != address) {
            return Err(Wait::new(Code::HostStopping));
        }
    }
    if host.status.iter().any(|status| status.up_since.is_some()) {
        pass.explain(host, host, Reason::HostStopped);
    }
    order(pass, host.id(), Order::Run, Code::HostStarting)
}

pub(super) fn destroy(pass: &mut Pass, host: &Host) -> Step {
    if !pass.view.world.sandboxes.contains_key(&host.id()) {
        return Ok(());
    }
    order(pass, host.id(), Order::Destroy, Code::HostStopping)
}

/// For a Host whose finalizer was removed by hand. Its sandbox stays until its Machine has no use for it either.
pub(crate) fn destroy_orphans(pass: &mut Pass) {
    let view = pass.view;
    let is_needed_by = |machine: MachineId| {
        let stored = view.objects.machines.with_uid(machine);
        stored.is_some_and(|stored| !view.has_vacated(stored))
            || view.world.cannot_read(machine)
            || view.member(machine).is_some()
    };
    for (&host, sandbox) in &view.world.sandboxes {
        let has_host = view.objects.hosts.with_uid(host).is_some() || view.world.cannot_read(host);
        if !has_host
            && !view.is_reserved(sandbox.address)
            && !sandbox.machine.is_some_and(is_needed_by)
        {
            pass.act(host, Action::Provision(Order::Destroy, host));
        }
    }
}
