//! The hub's jobs: sandboxes, VMs whose guests join once they are powered on, and downloads.

use std::net::Ipv4Addr;

use jiff::Timestamp;
use windlass_api::objects::{self, PinnedChart, VmId};
use windlass_api::provisioning::{HostState, Order};
use windlass_api::{Digest, HostId, Meta, Uid};
use windlass_plan::{
    Action, ChartFetch, Contact, FailedLookup, Fetch, Observation, Sandbox, World, Write,
};

use crate::hosts::{Host, Hosts, key_of};
use crate::store::Store;

impl Hosts {
    /// Carries out an action, if it is one of the hub's jobs, and has `world` show it.
    pub fn perform(&mut self, action: &Action, world: &mut World) {
        match *action {
            Action::FetchRelease(release) => {
                world.fetches.insert(release, Fetch::Done);
            }
            Action::ListKubeconfigs(cluster) => {
                world.kubeconfigs.entry(cluster).or_default();
            }
            Action::LookUpRelease(version) => {
                let why = "it is asked once this is applied".into();
                world.failed_lookups.insert(
                    version,
                    FailedLookup {
                        why,
                        is_stale: false,
                    },
                );
            }
            Action::FetchChart(id, ref asked) => {
                if let Some(addon) = world.objects.addons.with_uid(id)
                    && let Some(chart) = &addon.spec.chart
                {
                    let made_up = PinnedChart {
                        reference: chart.reference(),
                        sha256: chart.sha256.unwrap_or(Digest([0; 32])),
                    };
                    let outcome = Ok(addon.pinned_chart().cloned().unwrap_or(made_up));
                    world.charts.insert(
                        id,
                        ChartFetch {
                            asked: asked.clone(),
                            outcome,
                            is_stale: false,
                        },
                    );
                }
            }
            Action::EraseBackup(backup) => {
                world.erased.insert(backup);
            }
            Action::Balance(ref order) => self.balance(order, world),
            Action::Provision(order, host) => self.provision(order, host, world),
            _ => {}
        }
    }

    fn provision(&mut self, order: Order, id: HostId, world: &mut World) {
        let stored = world.objects.hosts.with_uid(id);
        let is_sandbox = world.sandboxes.contains_key(&id)
            || stored.is_some_and(|host| host.spec.provider.is_sandbox());
        match (order, stored) {
            (Order::Run, Some(stored)) if is_sandbox => {
                let sandbox = Sandbox {
                    machine: stored.owner().map(|machine| machine.uid),
                    address: stored.spec.address.unwrap_or(Ipv4Addr::UNSPECIFIED),
                    running: Some(key_of(id)),
                };
                let fresh = Host::new(sandbox.machine, sandbox.address);
                self.all.entry(id).or_insert(fresh).is_on = true;
                world.sandboxes.insert(id, sandbox);
            }
            (Order::Stop, _) if is_sandbox => self.power_off(id, world),
            (Order::Destroy, _) if is_sandbox => {
                self.all.remove(&id);
                world.sandboxes.remove(&id);
                world.contacts.remove(&id);
            }
            (_, Some(stored)) if !is_sandbox => {
                let outcome = match self.provider_errors.get(&id) {
                    Some(error) => Err(error.clone()),
                    None => Ok(self.provision_vm(order, stored)),
                };
                if order == Order::Stop && outcome.is_ok() {
                    world.contacts.insert(id, Contact::Silent);
                }
                let observation = Observation {
                    order,
                    outcome,
                    refusals: 0,
                    is_stale: false,
                };
                world.vms.insert(id, observation);
            }
            _ => {}
        }
    }

    fn provision_vm(&mut self, order: Order, stored: &objects::Host) -> HostState {
        let id = stored.id();
        match order {
            Order::Make => {
                self.vms.insert(id);
            }
            Order::Run if self.vms.contains(&id) && !self.hung.contains(&id) => {
                let HostId(Uid(uuid)) = id;
                let leased = Ipv4Addr::from_bits(0xc612_0000 | (uuid.as_fields().0 & 0x1_ffff));
                let mut fresh = Host::new(None, stored.spec.address.unwrap_or(leased));
                fresh.made_for = stored.owner().map(|machine| machine.uid);
                self.all.entry(id).or_insert(fresh).is_on = true;
            }
            Order::Stop => {
                self.all.entry(id).and_modify(|guest| guest.is_on = false);
            }
            Order::Destroy => {
                self.vms.remove(&id);
                self.all.remove(&id);
            }
            _ => {}
        }
        let fresh = VmId(format!("vm-{}", id.short()));
        let vm = stored.vm_id().cloned().unwrap_or(fresh);
        let is_on = self.all.get(&id).is_some_and(|guest| guest.is_on);
        if !self.vms.contains(&id) {
            HostState::Gone
        } else if is_on || self.hung.contains(&id) {
            HostState::On(vm, Vec::new())
        } else {
            HostState::Off(vm)
        }
    }

    pub fn power_off(&mut self, id: HostId, world: &mut World) {
        if let Some(host) = self.all.get_mut(&id) {
            host.is_on = false;
        }
        if let Some(observation) = world.vms.get_mut(&id) {
            observation.is_stale = true;
        }
        if let Some(sandbox) = world.sandboxes.get_mut(&id) {
            sandbox.running = None;
            world.contacts.remove(&id);
        } else {
            world.contacts.insert(id, Contact::Silent);
        }
    }

    /// Has each VM that is on for the first time enrol.
    pub fn enrol(&self, store: &mut Store, now: Timestamp) {
        let hosts = store.objects.hosts.values();
        let newcomers = hosts.filter(|host| host.has_yet_to_join());
        for mut host in Vec::from_iter(newcomers.cloned()) {
            if let Some(guest) = self.all.get(&host.id()).filter(|guest| guest.is_on) {
                host.spec.key = Some(key_of(host.id()));
                host.spec.address = Some(guest.address);
                store.write(Write::Update, host.into(), now);
            }
        }
    }
}
