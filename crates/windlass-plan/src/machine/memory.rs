//! Whether a host, or the hub's own machine, has memory for one more Machine. It counts what each takes when idle.

use std::cell::OnceCell;

use windlass_api::Memory;
use windlass_api::objects::{Host, Machine, Role};

use crate::facts::{View, sleep};

const REPLICA: u64 = 256 << 20;
/// A worker's own processes, without its pods.
const WORKER: u64 = 192 << 20;
const SLEEPER: u64 = 8 << 20;
/// For the kernel and the agent.
const HOST: u64 = 256 << 20;
/// For the hub and its store as well.
const HUB: u64 = 1 << 30;

fn need(view: &View, machine: &Machine) -> u64 {
    match machine.spec.role {
        Role::ControlPlane if sleep::sleeps(view, Some(&machine.spec.cluster)) => SLEEPER,
        Role::ControlPlane => REPLICA,
        Role::Worker if sleep::order_for(view, machine).is_some() => 0,
        Role::Worker => WORKER,
    }
}

fn in_use_on(view: &View, host: &Host) -> u64 {
    view.guests_of(host).map(|guest| need(view, guest)).sum()
}

fn fits(has: u64, in_use: u64, needed: u64) -> Result<(), String> {
    if in_use + needed <= has {
        return Ok(());
    }
    let [has, left, needed] =
        [has, has.saturating_sub(in_use), needed].map(|it| Memory(it >> 20 << 20));
    Err(format!(
        "has {left} of its {has} of memory left, and this takes {needed}"
    ))
}

/// What one pass knows of the memory of hosts.
#[derive(Default)]
pub(super) struct Ledger {
    /// What all sandboxes take, by the store.
    sandboxes: OnceCell<u64>,
    /// What this pass has added to them.
    added: u64,
}

impl Ledger {
    /// Why the hub's machine cannot take a Machine in one more sandbox.
    pub fn check_hub(&self, view: &View, machine: &Machine) -> Result<(), String> {
        let stored = self.sandboxes.get_or_init(|| {
            let hosts = view.objects.hosts.values();
            let sandboxes = hosts.filter(|host| host.spec.provider.is_sandbox());
            sandboxes.map(|host| in_use_on(view, host)).sum()
        });
        let (_, Memory(has)) = view.world.machine_size;
        fits(has, HUB + stored + self.added, need(view, machine))
    }

    /// Why a host from a selector cannot take a Machine.
    pub fn check(&self, view: &View, host: &Host, machine: &Machine) -> Result<(), String> {
        if host.spec.provider.is_sandbox() {
            let on_hub = self.check_hub(view, machine);
            return on_hub.map_err(|why| format!("is on the hub's machine, which {why}"));
        }
        let has = host.inventory().map_or(0, |inventory| inventory.memory);
        fits(has, HOST + in_use_on(view, host), need(view, machine))
    }

    /// Notes that this pass puts a Machine in a sandbox.
    pub fn add(&mut self, view: &View, machine: &Machine) {
        self.added += need(view, machine);
    }
}
