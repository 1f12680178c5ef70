//! Keeps one control plane from starving the others on its host.

use std::{
    fs,
    io::ErrorKind,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result};
use windlass_api::{Uid, objects::Limits};
use windlass_system::cgroup::{MOUNT, is_unified};

/// The kernel's usual scheduling period, in microseconds.
const PERIOD: u64 = 100_000;

/// A replica's cgroups. They are at the top of the host's tree, so that they outlive the agent's own.
pub(super) fn cgroups(machine: Uid) -> Vec<PathBuf> {
    let trees: &[_] = if is_unified() { &[""] } else { &["memory", "cpu"] };
    trees.iter().map(|tree| Path::new(MOUNT).join(tree).join(format!("windlass-cp-{}", machine.short()))).collect()
}

pub(super) fn set(machine: Uid, Limits { memory, cpus }: Limits) -> Result<()> {
    if is_unified() {
        let controls = Path::new(MOUNT).join("cgroup.subtree_control");
        fs::write(controls, "+cpu +memory").context("cannot turn on the cpu and memory controllers")?;
    }
    let quota = u64::from(cpus) * PERIOD;
    let settings = [
        ("memory.max", memory.0),
        ("memory.limit_in_bytes", memory.0),
        ("cpu.max", quota),
        ("cpu.cfs_quota_us", quota),
    ];
    for group in cgroups(machine) {
        fs::create_dir_all(&group).with_context(|| format!("cannot make the cgroup {}", group.display()))?;
        for (setting, value) in settings.iter().filter(|(setting, _)| group.join(setting).exists()) {
            match fs::write(group.join(setting), value.to_string()) {
                // v1 refuses a quota above that of an enclosing cgroup, which then is the limit.
                Err(error) if error.kind() == ErrorKind::InvalidInput && *setting == "cpu.cfs_quota_us" => {}
                written => {
                    written.with_context(|| format!("cannot set {setting} to {value} in {}", group.display()))?
                }
            }
        }
    }
    Ok(())
}
