//! A VM's disks and network cards, and changes to them.

use std::collections::BTreeMap;

use windlass_api::{Mac, Memory};

use super::fault::{Fault, Result, expect};
use super::xml::{Element, branch, leaf};

/// The disks that came with the clone: the key of each, with its UUID once that is known.
pub(super) type OwnDisks = BTreeMap<i32, Option<String>>;

/// In the order of their keys, which is that of their slots.
pub(super) struct Devices(Vec<Element>);

fn key(device: &Element) -> i32 {
    let key = device.text_at("key").unwrap_or_default();
    key.parse().unwrap_or_default()
}

/// With no `fileOperation`, a disk that is removed keeps its files.
fn change(operation: &str, mut device: Element) -> Element {
    // A server may name a class that the schema already declares. VMware's own client sends none back.
    for part in &mut device.children {
        if part.is("Description") {
            part.class = None;
        }
    }
    device.name = "device".into();
    branch("deviceChange", [leaf("operation", operation), device])
}

impl Devices {
    pub fn of(list: Option<&Element>) -> Self {
        let mut devices = list.map(|list| list.children.clone()).unwrap_or_default();
        devices.sort_by_key(key);
        Self(devices)
    }

    fn disks(&self) -> impl Iterator<Item = &Element> {
        self.0.iter().filter(|device| device.is("VirtualDisk"))
    }

    fn cards(&self) -> impl Iterator<Item = &Element> {
        self.0.iter().filter(|device| {
            device.at("macAddress").is_some() || device.at("addressType").is_some()
        })
    }

    pub fn macs(&self) -> Vec<Mac> {
        self.cards()
            .filter_map(|card| card.text_at("macAddress")?.parse().ok())
            .collect()
    }

    /// What a clone of this will have.
    pub fn disks_of_a_clone(&self) -> OwnDisks {
        self.disks().map(|disk| (key(disk), None)).collect()
    }

    /// A volume of VMware's CSI driver has a `vDiskId`. Another disk in one of our slots has another UUID.
    fn is_own(disk: &Element, own: &OwnDisks) -> bool {
        let is_the_same = |uuid: &Option<String>| {
            uuid.is_none() || uuid.as_deref() == disk.text_at("backing/uuid")
        };
        disk.at("vDiskId").is_none() && own.get(&key(disk)).is_some_and(is_the_same)
    }

    /// The same disks, with their UUIDs.
    pub fn identify(&self, own: &OwnDisks) -> OwnDisks {
        let disks = self.disks().filter(|disk| Self::is_own(disk, own));
        disks
            .map(|disk| (key(disk), disk.text_at("backing/uuid").map(String::from)))
            .collect()
    }

    pub fn detach_all_but(&self, own: &OwnDisks) -> Vec<Element> {
        self.disks()
            .filter(|disk| !Self::is_own(disk, own))
            .map(|disk| change("remove", disk.clone()))
            .collect()
    }

    /// Takes out every network card, and puts in a new one for each backing.
    pub fn replace_cards(&self, backings: &[Element]) -> Vec<Element> {
        let new = backings.iter().zip(1..).map(|(backing, nth): (_, i32)| {
            let flags = [
                leaf("startConnected", true),
                leaf("allowGuestControl", true),
                leaf("connected", false),
            ];
            let card = [
                leaf("key", -nth),
                backing.clone(),
                branch("connectable", flags),
                leaf("addressType", "generated"),
            ];
            change("add", branch("device", card).of_class("VirtualVmxnet3"))
        });
        self.cards()
            .map(|card| change("remove", card.clone()))
            .chain(new)
            .collect()
    }

    /// The change that gives the first disk this size, if it has not.
    pub fn grow_first_disk(&self, size: Option<Memory>) -> Result<Option<Element>> {
        let Some(size) = size else { return Ok(None) };
        let mut disk = expect(self.disks().next(), "disk")?.clone();
        let kibibytes = disk.text_at("capacityInKB").unwrap_or_default();
        let has = Memory(expect(kibibytes.parse::<u64>().ok(), "disk size")? << 10);
        if size.0 < has.0 {
            let why =
                format!("disk: {size} is less than the template's {has}; write at least that");
            return Err(Fault::Refused(why));
        }
        if size.0 == has.0 {
            return Ok(None);
        }
        for part in &mut disk.children {
            match part.name.as_str() {
                "capacityInKB" => part.text = (size.0 >> 10).to_string(),
                "capacityInBytes" => part.text = size.0.to_string(),
                _ => {}
            }
        }
        Ok(Some(change("edit", disk)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn disk(key: i32, uuid: &str, more: Option<Element>) -> Element {
        let parts = [
            leaf("key", key),
            branch("backing", [leaf("uuid", uuid)]),
            leaf("capacityInKB", 1 << 20),
        ];
        branch("VirtualDevice", parts.into_iter().chain(more)).of_class("VirtualDisk")
    }

    #[test]
    fn disk_that_has_taken_one_of_our_slots_is_not_ours() {
        let devices = |disks: [Element; 3]| Devices::of(Some(&branch("val", disks)));
        let made = devices([disk(1, "a", None), disk(2, "b", None), disk(3, "c", None)]);
        let own = made.identify(&made.disks_of_a_clone());
        let later = devices([
            disk(1, "a", None),
            disk(2, "other", None),
            disk(3, "c", Some(branch("vDiskId", []))),
        ]);
        let changes = later.detach_all_but(&own);
        let detached = changes.iter().map(|change| change.at("device").unwrap());
        assert_eq!(detached.map(key).collect::<Vec<_>>(), [2, 3]);
    }

    #[test]
    fn disk_is_never_shrunk() {
        let devices = Devices::of(Some(&branch("val", [disk(1, "a", None)])));
        assert_eq!(devices.grow_first_disk(Some(Memory(1 << 30))), Ok(None));
        let shrunk = devices.grow_first_disk(Some(Memory(1 << 29)));
        assert!(shrunk.unwrap_err().to_string().contains("template's 1Gi"));
    }
}
