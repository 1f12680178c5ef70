//! Keeps one control plane from starving the others on its host.

use std::fs;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use windlass_api::protocol::Allowance;
use windlass_api::{MachineId, Memory};
use windlass_control_plane::etcd::has_room;
use windlass_linux::cgroup::{MOUNT, is_unified};
use windlass_linux::files;

use crate::machine::Machine;

/// The kernel's usual scheduling period, in microseconds.
const PERIOD: u64 = 100_000;

/// A replica's cgroups. They are at the top of the host's tree, so that they outlive the agent's own.
pub(super) fn cgroups(machine: MachineId) -> Vec<PathBuf> {
    let name = format!("windlass-cp-{}", machine.short());
    let in_tree = |tree| Path::new(MOUNT).join(tree).join(&name);
    if is_unified() {
        return vec![in_tree("")];
    }
    vec![in_tree("memory"), in_tree("cpu")]
}

/// What a replica uses. Either is unknown while it does not serve.
#[derive(Clone, Copy, Default)]
struct Use {
    memory: Option<u64>,
    etcd: Option<u64>,
}

/// The memory that the kernel could not take back from a replica without killing it.
pub(super) fn memory_in_use(machine: MachineId) -> Option<u64> {
    let read = |group: PathBuf| fs::read_to_string(group.join("memory.stat")).ok();
    let stats = cgroups(machine).into_iter().find_map(read)?;
    stats.lines().find_map(|line| match line.split_once(' ')? {
        ("anon" | "total_rss", bytes) => bytes.parse().ok(),
        _ => None,
    })
}

/// `asked`, but with what is `held` wherever lowering that is not known to leave room. It says why, if it is known not to.
fn safe(asked: Allowance, held: Allowance, used: Use) -> (Allowance, Option<String>) {
    let mut safe = asked;
    let mut why = None;
    let memory_fits = |bytes: u64| bytes + bytes / 4 <= asked.memory.0;
    if asked.memory < held.memory && !used.memory.is_some_and(memory_fits) {
        safe.memory = held.memory;
        let bytes = used.memory.map(|bytes| rounded(bytes, 128));
        why = bytes.map(|bytes| format!("uses {bytes} of memory, and needs a quarter more"));
    }
    let etcd_fits = |size| has_room(size, asked.etcd_size);
    if asked.etcd_size < held.etcd_size && !used.etcd.is_some_and(etcd_fits) {
        safe.etcd_size = held.etcd_size;
        if let Some(size) = used.etcd.map(|size| rounded(size, 8)) {
            why = Some(format!("has {size} in etcd, and needs a tenth more"));
        }
    }
    (safe, why)
}

/// Up to a multiple of so many mebibytes, so that a report seldom changes.
pub(super) fn rounded(bytes: u64, mebibytes: u64) -> Memory {
    Memory(bytes.next_multiple_of(mebibytes << 20))
}

/// The file of the limits that the replica in that folder has in force.
pub(super) fn record(folder: &Path) -> PathBuf {
    folder.join("limits.json")
}

/// Gives a replica's cgroups as much of `asked` as is safe. It returns that, and why it is not all.
pub(super) fn apply(machine: &Machine, asked: Allowance) -> Result<(Allowance, Option<String>)> {
    let record = record(&machine.folder);
    let mut used = Use::default();
    if machine.is_serving() {
        used.memory = memory_in_use(machine.uid);
        used.etcd = machine.etcd_size().map(|size| size.0);
    }
    let (limits, why) = safe(
        asked,
        files::load_unless_damaged(&record)?.unwrap_or(asked),
        used,
    );
    files::save(&record, &limits)?;
    set(machine.uid, limits)?;
    Ok((limits, why))
}

fn set(machine: MachineId, Allowance { memory, cpus, .. }: Allowance) -> Result<()> {
    if is_unified() {
        let controls = Path::new(MOUNT).join("cgroup.subtree_control");
        fs::write(controls, "+cpu +memory")
            .context("cannot turn on the cpu and memory controllers")?;
    }
    let quota = u64::from(cpus) * PERIOD;
    let settings = [
        ("memory.max", memory.0),
        ("memory.limit_in_bytes", memory.0),
        ("cpu.max", quota),
        ("cpu.cfs_quota_us", quota),
    ];
    for group in cgroups(machine) {
        fs::create_dir_all(&group)
            .with_context(|| format!("cannot make the cgroup {}", group.display()))?;
        for (setting, value) in settings {
            let path = group.join(setting);
            if !path.exists() {
                continue;
            }
            let Err(error) = fs::write(path, value.to_string()) else {
                continue;
            };
            // v1 refuses a quota above that of an enclosing cgroup, which then is the limit.
            if setting != "cpu.cfs_quota_us" || error.kind() != ErrorKind::InvalidInput {
                let group = group.display();
                return Err(error).context(format!("cannot set {setting} to {value} in {group}"));
            }
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn limit_is_raised_at_once_and_lowered_only_once_it_is_known_to_leave_room() {
        let limits = |memory: u64, etcd: u64| Allowance {
            memory: Memory(memory << 20),
            cpus: 4,
            etcd_size: Memory(etcd << 20),
        };
        let using = |memory: u64, etcd: u64| Use {
            memory: Some(memory << 20),
            etcd: Some(etcd << 20),
        };
        let (held, less, more) = (limits(4096, 2048), limits(1024, 64), limits(8192, 4096));
        assert_eq!(safe(more, held, Use::default()), (more, None));
        assert_eq!(safe(less, held, Use::default()), (held, None));
        assert_eq!(safe(less, held, using(800, 56)), (less, None));
        assert_eq!(safe(less, held, using(900, 56)).0, limits(4096, 64));
        let (kept, why) = safe(less, held, using(800, 60));
        assert_eq!(kept, limits(1024, 2048));
        assert_eq!(why.unwrap(), "has 64Mi in etcd, and needs a tenth more");
    }
}
