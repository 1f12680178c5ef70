//! Keeps one control plane from starving the others on its host.

use std::fs;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use windlass_api::protocol::Allowance;
use windlass_api::{Memory, Uid};
use windlass_system::cgroup::{MOUNT, is_unified};
use windlass_system::files;

use crate::machine::Machine;
use crate::spoke::has_room;

/// The kernel's usual scheduling period, in microseconds.
const PERIOD: u64 = 100_000;

/// A replica's cgroups. They are at the top of the host's tree, so that they outlive the agent's own.
pub(super) fn cgroups(machine: Uid) -> Vec<PathBuf> {
    let trees: &[_] = if is_unified() {
        &[""]
    } else {
        &["memory", "cpu"]
    };
    trees
        .iter()
        .map(|tree| {
            Path::new(MOUNT)
                .join(tree)
                .join(format!("windlass-cp-{}", machine.short()))
        })
        .collect()
}

/// What a replica uses. Either is unknown while it does not serve.
#[derive(Clone, Copy, Default)]
struct Use {
    memory: Option<u64>,
    etcd: Option<u64>,
}

/// The memory that the kernel could not take back from a replica without killing it.
fn memory_in_use(machine: Uid) -> Option<u64> {
    let stats = cgroups(machine)
        .iter()
        .find_map(|group| fs::read_to_string(group.join("memory.stat")).ok())?;
    stats.lines().find_map(|line| {
        line.strip_prefix("anon ")
            .or(line.strip_prefix("total_rss "))?
            .parse()
            .ok()
    })
}

/// `asked`, but with what is `held` wherever lowering that is not known to leave room. It says why, if it is known not to.
fn safe(asked: Allowance, held: Allowance, used: Use) -> (Allowance, Option<String>) {
    let (mut safe, mut why) = (asked, None);
    if asked.memory < held.memory
        && used
            .memory
            .is_none_or(|used| used + used / 4 > asked.memory.0)
    {
        safe.memory = held.memory;
        why = used.memory.map(|used| {
            format!(
                "uses {} of memory, and needs a quarter more",
                rounded(used, 128)
            )
        });
    }
    if asked.etcd_size < held.etcd_size
        && used
            .etcd
            .is_none_or(|size| !has_room(size, asked.etcd_size))
    {
        safe.etcd_size = held.etcd_size;
        why = used
            .etcd
            .map(|size| format!("has {} in etcd, and needs a tenth more", rounded(size, 8)))
            .or(why);
    }
    (safe, why)
}

/// Up to a multiple of so many mebibytes, so that a report seldom changes.
pub(super) fn rounded(bytes: u64, mebibytes: u64) -> Memory {
    Memory(bytes.next_multiple_of(mebibytes << 20))
}

/// Gives a replica's cgroups as much of `asked` as is safe. It returns that, and why it is not all.
pub(super) fn keep(machine: &Machine, asked: Allowance) -> Result<(Allowance, Option<String>)> {
    let record = machine.folder.join("limits.json");
    let used = match machine.is_serving() {
        true => Use {
            memory: memory_in_use(machine.uid),
            etcd: machine.etcd_size().map(|size| size.0),
        },
        false => Use::default(),
    };
    let (limits, why) = safe(asked, files::load(&record)?.unwrap_or(asked), used);
    files::save(&record, &limits)?;
    set(machine.uid, limits)?;
    Ok((limits, why))
}

fn set(machine: Uid, Allowance { memory, cpus, .. }: Allowance) -> Result<()> {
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
        for (setting, value) in settings
            .iter()
            .filter(|(setting, _)| group.join(setting).exists())
        {
            match fs::write(group.join(setting), value.to_string()) {
                // v1 refuses a quota above that of an enclosing cgroup, which then is the limit.
                Err(error)
                    if error.kind() == ErrorKind::InvalidInput
                        && *setting == "cpu.cfs_quota_us" => {}
                written => written.with_context(|| {
                    format!("cannot set {setting} to {value} in {}", group.display())
                })?,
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
        assert_eq!(
            (kept, why.unwrap().as_str()),
            (
                limits(1024, 2048),
                "has 64Mi in etcd, and needs a tenth more"
            )
        );
    }
}
