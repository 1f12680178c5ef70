//! vCenter, and the guests that join once they are powered on.

use std::net::Ipv4Addr;

use jiff::Timestamp;
use windlass_api::objects::VmId;
use windlass_api::{Meta, Reference};

use super::{Host, Hosts, Store, key_of};
use crate::{Sighting, VmOrder, VmState, World, Write};

impl Hosts {
    pub(super) fn perform_on_vm(&mut self, order: VmOrder, host: &Reference, world: &mut World) {
        let Some(stored) = world
            .objects
            .hosts
            .get(&host.subject().key)
            .filter(|it| it.id() == host.uid)
        else {
            return;
        };
        if let Some(trouble) = self.vcenter_troubles.get(&host.uid) {
            world.vms.insert(
                host.uid,
                Sighting {
                    order,
                    outcome: Err(trouble.clone()),
                    refusals: 0,
                    is_stale: false,
                },
            );
            return;
        }
        match order {
            VmOrder::Make => _ = self.vms.insert(host.uid),
            VmOrder::Run if self.vms.contains(&host.uid) && !self.hung.contains(&host.uid) => {
                let leased =
                    Ipv4Addr::from_bits(0xc612_0000 | (host.uid.0.as_fields().0 & 0x1_ffff));
                let mut fresh = Host::new(None, stored.spec.address.unwrap_or(leased));
                fresh.made_for = stored
                    .spec
                    .bindings
                    .first()
                    .map(|binding| binding.machine.uid);
                self.all.entry(host.uid).or_insert(fresh).is_on = true;
            }
            VmOrder::Destroy => {
                self.vms.remove(&host.uid);
                self.all.remove(&host.uid);
            }
            _ => {}
        }
        let id = stored
            .vm_id()
            .cloned()
            .unwrap_or(VmId(format!("vm-{}", host.uid.short())));
        let state = match self.all.get(&host.uid) {
            _ if !self.vms.contains(&host.uid) => VmState::Gone,
            guest if guest.is_some_and(|it| it.is_on) || self.hung.contains(&host.uid) => {
                VmState::On(id, Vec::new())
            }
            _ => VmState::Off(id),
        };
        world.vms.insert(
            host.uid,
            Sighting {
                order,
                outcome: Ok(state),
                refusals: 0,
                is_stale: false,
            },
        );
    }

    /// Has each VM that is on for the first time enrol.
    pub fn enrol(&self, store: &mut Store, now: Timestamp) {
        for mut host in Vec::from_iter(
            store
                .objects
                .hosts
                .values()
                .filter(|host| host.has_yet_to_join())
                .cloned(),
        ) {
            if let Some(guest) = self.all.get(&host.id()).filter(|guest| guest.is_on) {
                (host.spec.key, host.spec.address) = (Some(key_of(host.id())), Some(guest.address));
                store.write(Write::Update, host.into(), now);
            }
        }
    }
}
