//! cgroups, on v1 and v2. Those of sandboxes are children of the cgroup that Windlass was started in, so any limits on
//! that one keep applying.

use std::fs;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, ensure};

use crate::files;

/// Where the cgroup trees are mounted.
pub const MOUNT: &str = "/sys/fs/cgroup";
/// On v2 a cgroup that hands controllers to children may hold no process, so its own move to a leaf of this name.
const LEAF: &str = "windlass-leaf";
/// What the kubelet refuses to start without.
const NEEDED: [&str; 4] = ["cpu", "cpuset", "memory", "pids"];

/// One tree of cgroups, and this process's place in it.
#[derive(Debug, PartialEq)]
pub struct Hierarchy {
    /// As `/proc/self/cgroup` lists them; empty on v2.
    pub controllers: String,
    own: PathBuf,
}

/// Whether this machine has cgroup v2 alone.
pub fn is_unified() -> bool {
    Path::new(MOUNT).join("cgroup.controllers").exists()
}

/// The trees that a kubelet would use.
pub fn hierarchies() -> Result<Vec<Hierarchy>> {
    let (groups, mounts) = (
        files::read("/proc/self/cgroup".as_ref())?,
        files::read("/proc/self/mountinfo".as_ref())?,
    );
    Ok(parse(&groups, &mounts)
        .into_iter()
        .filter(|it| it.controllers.is_empty() == is_unified())
        .collect())
}

fn parse(groups: &str, mounts: &str) -> Vec<Hierarchy> {
    let place = |controllers: &str, path: &str, mount: &str| {
        let (mount, filesystem) = mount.split_once(" - ")?;
        let (mount, filesystem): (Vec<_>, Vec<_>) =
            (mount.split(' ').collect(), filesystem.split(' ').collect());
        let is_this_tree = match filesystem[..] {
            ["cgroup2", ..] => controllers.is_empty(),
            ["cgroup", _, options] => controllers
                .split(',')
                .all(|it| options.split(',').any(|option| option == it)),
            _ => false,
        };
        let (root, point) = (mount.get(3)?, Path::new(mount.get(4)?));
        (is_this_tree && point.starts_with(MOUNT))
            .then_some(point.join(Path::new(path).strip_prefix(root).ok()?))
    };
    let hierarchy = |line: &str| {
        let (controllers, path) = line.split_once(':')?.1.split_once(':')?;
        let own = mounts
            .lines()
            .rev()
            .find_map(|mount| place(controllers, path, mount))?;
        Some(Hierarchy {
            controllers: controllers.into(),
            own,
        })
    };
    groups.lines().filter_map(hierarchy).collect()
}

impl Hierarchy {
    /// The cgroup under which sandboxes go.
    pub fn parent(&self) -> &Path {
        self.own
            .parent()
            .filter(|_| self.own.ends_with(LEAF))
            .unwrap_or(&self.own)
    }
}

/// The controllers that a kubelet needs and this machine does not offer.
pub fn missing_controllers() -> Result<Vec<&'static str>> {
    let (offered, also_needed): (_, &[_]) = match is_unified() {
        true => (
            files::read(&Path::new(MOUNT).join("cgroup.controllers"))?,
            &[],
        ),
        false => (
            hierarchies()?
                .into_iter()
                .map(|it| it.controllers + ",")
                .collect(),
            &["cpuacct", "devices"],
        ),
    };
    let is_offered = |name: &&str| {
        offered
            .split([',', ' ', '\n'])
            .any(|offered| offered == *name)
    };
    Ok(NEEDED
        .iter()
        .chain(also_needed)
        .copied()
        .filter(|name| !is_offered(name))
        .collect())
}

/// Moves this process into `group`, making it first.
pub fn join(group: &Path) -> Result<()> {
    let join = || {
        fs::create_dir_all(group)?;
        // A v1 cpuset starts with no processors and no memory, and takes no process until it has some.
        for setting in ["cpuset.cpus", "cpuset.mems"]
            .iter()
            .filter(|it| !is_unified() && group.join(it).exists())
        {
            fs::write(
                group.join(setting),
                fs::read(group.join("..").join(setting))?,
            )?;
        }
        fs::write(group.join("cgroup.procs"), "0")
    };
    join().with_context(|| format!("cannot make and join the cgroup {}", group.display()))
}

/// Gives `group` ten times the usual share of processor time, if it is in the tree that decides that.
pub fn favour(group: &Path) -> Result<()> {
    for (setting, share) in [("cpu.shares", "10240"), ("cpu.weight", "1000")] {
        if group.join(setting).exists() {
            fs::write(group.join(setting), share)
                .with_context(|| format!("cannot set {setting} in {}", group.display()))?;
        }
    }
    Ok(())
}

/// The PIDs of this process and of those that started it, such as `up`, sudo and a shell.
fn lineage() -> Vec<String> {
    let parent_of = |pid: &String| {
        let status = fs::read_to_string(format!("/proc/{pid}/status")).ok()?;
        status
            .lines()
            .find_map(|line| Some(line.strip_prefix("PPid:")?.trim().to_owned()))
    };
    std::iter::successors(Some(std::process::id().to_string()), parent_of).collect()
}

/// On v2, lets the children of this process's cgroup use its controllers. On v1 they always can.
pub fn delegate() -> Result<()> {
    for hierarchy in hierarchies()?
        .iter()
        .filter(|hierarchy| hierarchy.controllers.is_empty())
    {
        let parent = hierarchy.parent();
        // Only the machine's root cgroup has no type, and only it may have both processes and children.
        if parent.join("cgroup.type").exists() {
            let (residents, lineage) = (files::read(&parent.join("cgroup.procs"))?, lineage());
            ensure!(
                residents
                    .lines()
                    .all(|pid| lineage.iter().any(|own| own == pid)),
                "the cgroup {} holds unrelated processes, so cgroup v2 lets it have no sandboxes; \
                 start Windlass in a cgroup of its own, or on a machine that runs systemd",
                parent.display()
            );
            join(&parent.join(LEAF))?;
            residents
                .lines()
                .try_for_each(|pid| fs::write(parent.join(LEAF).join("cgroup.procs"), pid))?;
        }
        let offered = files::read(&parent.join("cgroup.controllers"))?;
        let all: String = offered
            .split_whitespace()
            .map(|controller| format!("+{controller} "))
            .collect();
        fs::write(parent.join("cgroup.subtree_control"), all).with_context(|| {
            format!(
                "cannot hand on the controllers of the cgroup {}",
                parent.display()
            )
        })?;
    }
    Ok(())
}

/// Every process in `group` and below it.
pub fn members(group: &Path) -> Vec<u32> {
    let own = fs::read_to_string(group.join("cgroup.procs")).unwrap_or_default();
    let children = fs::read_dir(group)
        .into_iter()
        .flatten()
        .flatten()
        .filter(|entry| entry.path().is_dir());
    own.lines()
        .filter_map(|pid| pid.parse().ok())
        .chain(children.flat_map(|child| members(&child.path())))
        .collect()
}

/// Removes `group` and all below it. The kernel lets go of a cgroup a moment after its last process has ended.
pub async fn remove(group: &Path) -> Result<()> {
    fn remove_tree(group: &Path) -> std::io::Result<()> {
        for entry in fs::read_dir(group)?
            .flatten()
            .filter(|entry| entry.file_type().is_ok_and(|it| it.is_dir()))
        {
            remove_tree(&entry.path())?;
        }
        fs::remove_dir(group)
    }
    ensure!(
        group.starts_with(MOUNT),
        "{} is not a cgroup",
        group.display()
    );
    let deadline = tokio::time::Instant::now() + Duration::from_secs(20);
    while group.exists() {
        match remove_tree(group) {
            Err(error)
                if error.kind() == ErrorKind::ResourceBusy
                    && tokio::time::Instant::now() < deadline =>
            {
                tokio::time::sleep(Duration::from_millis(20)).await;
            }
            removed => {
                removed.with_context(|| format!("cannot remove the cgroup {}", group.display()))?
            }
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn own_cgroup_is_found_under_shared_and_partial_mounts() {
        let groups = "3:cpu,cpuacct:/jobs/7\n2:memory:/docker/abc/inner\n1:rdma:/\n0::/x.scope/windlass-leaf\n";
        let mounts = "30 25 0:26 / /sys/fs/cgroup/cpu,cpuacct rw shared:9 - cgroup cgroup rw,cpu,cpuacct\n\
                      31 25 0:27 /docker/abc /sys/fs/cgroup/memory rw - cgroup cgroup rw,memory\n\
                      32 25 0:28 / /sys/fs/cgroup/unified rw - cgroup2 cgroup2 rw\n";
        let hierarchies = parse(groups, mounts);
        let parents: Vec<_> = hierarchies
            .iter()
            .map(|it| it.parent().strip_prefix(MOUNT).unwrap())
            .collect();
        assert_eq!(
            parents,
            ["cpu,cpuacct/jobs/7", "memory/inner", "unified/x.scope"].map(Path::new)
        );
    }
}
