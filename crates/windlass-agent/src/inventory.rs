//! What this host has.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use windlass_api::objects::Inventory;
use windlass_api::{Architecture, Memory};

/// Looks the host over. A sandbox sees the firmware and the disks of its machine, which are not its own.
pub fn take(is_sandbox: bool) -> Inventory {
    let (cpus, Memory(memory)) = windlass_linux::process::machine_size();
    let names = rustix::system::uname();
    let release = read("/etc/os-release".as_ref()).unwrap_or_default();
    let os = release
        .lines()
        .find_map(|line| line.strip_prefix("PRETTY_NAME="));
    let mut inventory = Inventory {
        architecture: Architecture::NATIVE,
        cpus,
        memory,
        kernel: names.release().to_string_lossy().into_owned(),
        agent_version: env!("CARGO_PKG_VERSION").into(),
        protocol: windlass_api::protocol::LEVEL,
        takes_kernel_args: !is_sandbox && crate::tuning::boot::is_supported(),
        host_name: names.nodename().to_string_lossy().into_owned(),
        os: os.unwrap_or_default().trim_matches('"').into(),
        system_uuid: None,
        disks: BTreeMap::new(),
        interfaces: devices("/sys/class/net", |link| read(&link.join("address"))),
    };
    if !is_sandbox {
        let uuid = read("/sys/class/dmi/id/product_uuid".as_ref());
        inventory.system_uuid = uuid.and_then(|uuid| uuid.parse().ok());
        let bytes = |disk: &Path| Some(read(&disk.join("size"))?.parse::<u64>().ok()? * 512);
        inventory.disks = devices("/sys/block", bytes);
    }
    inventory
}

fn read(path: &Path) -> Option<String> {
    fs::read_to_string(path).ok().map(|text| text.trim().into())
}

/// One fact about each device in `class` that is hardware, and not one that pods or volumes bring and take away.
fn devices<T>(class: &str, fact: impl Fn(&Path) -> Option<T>) -> BTreeMap<String, T> {
    let entries = fs::read_dir(class).into_iter().flatten().flatten();
    let real =
        entries.filter(|entry| entry.path().join("device").exists() || entry.file_name() == "eth0");
    real.filter_map(|entry| Some((entry.file_name().into_string().ok()?, fact(&entry.path())?)))
        .take(128)
        .collect()
}
