//! Whether a host, or the hub's own machine, has memory for one more Machine. It counts what each takes when idle.

use std::cell::OnceCell;
use std::collections::BTreeMap;

use foldhash::HashMap;
use windlass_api::objects::{Cluster, Host, Machine, Role};
use windlass_api::{HostId, Memory, Meta};

use super::sleep;
use super::view::View;

const REPLICA: u64 = 256 << 20;
/// A worker's own processes, without its pods.
const WORKER: u64 = 192 << 20;
const SLEEPER: u64 = 8 << 20;
/// For the kernel and the agent.
const HOST: u64 = 256 << 20;
/// For the hub and its store as well.
const HUB: u64 = 1 << 30;

fn need_awake(machine: &Machine) -> u64 {
    match machine.spec.role {
        Role::ControlPlane => REPLICA,
        Role::Worker => WORKER,
    }
}

fn need(view: &View, machine: &Machine) -> u64 {
    match machine.spec.role {
        Role::ControlPlane if sleep::sleeps(view, Some(&machine.spec.cluster)) => SLEEPER,
        Role::Worker if sleep::order_for(view, machine).is_some() => 0,
        _ => need_awake(machine),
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
pub(crate) struct Ledger {
    /// What all sandboxes take, by the store.
    sandboxes: OnceCell<u64>,
    /// What this pass has added to each host. All sandboxes are under `None`.
    added: HashMap<Option<HostId>, u64>,
}

/// Whose memory a host uses: its own, or that of the hub's machine.
fn account(host: &Host) -> Option<HostId> {
    (!host.spec.provider.is_sandbox()).then(|| host.id())
}

impl Ledger {
    fn added_to(&self, account: Option<HostId>) -> u64 {
        self.added.get(&account).copied().unwrap_or(0)
    }

    fn fits_on_hub(&self, view: &View, needed: u64) -> Result<(), String> {
        let stored = self.sandboxes.get_or_init(|| {
            let hosts = view.objects.hosts.values();
            let sandboxes = hosts.filter(|host| host.spec.provider.is_sandbox());
            sandboxes.map(|host| in_use_on(view, host)).sum()
        });
        let (_, Memory(has)) = view.world.machine_size;
        fits(has, HUB + stored + self.added_to(None), needed)
    }

    fn fits_on(&self, view: &View, host: &Host, needed: u64) -> Result<(), String> {
        if host.spec.provider.is_sandbox() {
            let on_hub = self.fits_on_hub(view, needed);
            return on_hub.map_err(|why| format!("is on the hub's machine, which {why}"));
        }
        let has = host.inventory().map_or(0, |inventory| inventory.memory);
        let in_use = HOST + in_use_on(view, host) + self.added_to(account(host));
        fits(has, in_use, needed)
    }

    /// Why a host from a selector cannot take a Machine.
    pub fn check(&self, view: &View, host: &Host, machine: &Machine) -> Result<(), String> {
        self.fits_on(view, host, need(view, machine))
    }

    /// Why the hub's machine cannot take a Machine in one more sandbox.
    pub fn check_hub(&self, view: &View, machine: &Machine) -> Result<(), String> {
        self.fits_on_hub(view, need(view, machine))
    }

    /// Notes that this pass puts a Machine in a sandbox.
    pub fn add(&mut self, view: &View, machine: &Machine) {
        *self.added.entry(None).or_default() += need(view, machine);
    }

    /// Sets aside what a sleeping cluster takes once it is awake, or says which host lacks that. A VM has its own.
    pub fn wake(&mut self, view: &View, cluster: &Cluster) -> Result<(), String> {
        let mut wanted = BTreeMap::new();
        for machine in view.machines_of(cluster.id()).iter() {
            if let Some(host) = view.host_of(machine).filter(|it| it.spec.vm.is_none()) {
                let (_, more) = wanted.entry(account(host)).or_insert((host, 0));
                *more += need_awake(machine) - need(view, machine);
            }
        }
        wanted.retain(|_, (_, more)| *more > 0);
        for (host, more) in wanted.values() {
            let fitting = self.fits_on(view, host, *more);
            fitting.map_err(|why| format!("{} {why}", host.subject()))?;
        }
        for (account, (_, more)) in wanted {
            *self.added.entry(account).or_default() += more;
        }
        Ok(())
    }
}
