//! A sandbox's file system: its own root folder, with the machine's programs mounted read-only.
//!
//! Whatever it or its pods write goes under that folder, and it sees neither the hub's state nor anyone's home.

use std::ffi::CString;
use std::fs;
use std::net::Ipv4Addr;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::Path;

use anyhow::{Context, Result};
use rustix::mount::{
    MountFlags, MountPropagationFlags, UnmountFlags, mount, mount_bind, mount_bind_recursive,
    mount_change, mount_remount, unmount,
};
use windlass_linux::{cgroup, files};
use windlass_release::Cache;

use super::folder::Sandbox;
use super::spec::{SHARED_CACHE, Spec};

/// The kubelet sets these for the whole machine, unless they already read as it wants.
const KUBELET_SYSCTLS: [(&str, &str); 6] = [
    ("vm/overcommit_memory", "1"),
    ("vm/panic_on_oom", "0"),
    ("kernel/panic", "10"),
    ("kernel/panic_on_oops", "1"),
    ("kernel/keys/root_maxkeys", "1000000"),
    ("kernel/keys/root_maxbytes", "25000000"),
];

fn mount_new(kind: &str, at: impl AsRef<Path>, options: &str) -> Result<()> {
    let at = at.as_ref();
    fs::create_dir_all(at)?;
    let options = CString::new(options)?;
    mount(kind, at, kind, MountFlags::empty(), &*options)
        .with_context(|| format!("cannot mount {kind} at {}", at.display()))
}

fn share(folder: &Path, at: &Path, is_writable: bool) -> Result<()> {
    fs::create_dir_all(at)?;
    let shared = || {
        mount_bind_recursive(folder, at)?;
        if !is_writable {
            for point in files::mounts_under(at)? {
                mount_remount(&point, MountFlags::BIND | MountFlags::RDONLY, "")?;
            }
        }
        anyhow::Ok(())
    };
    shared().with_context(|| format!("cannot share {} with the sandbox", folder.display()))
}

/// Keeps this process's mounts from showing anywhere else.
pub(super) fn make_private() -> Result<()> {
    let private = MountPropagationFlags::PRIVATE | MountPropagationFlags::REC;
    mount_change("/", private).context("cannot make mounts private")
}

/// Mounts a copy-on-write view of `/etc` at `at`, with its changes in the present folder.
pub(super) fn overlay_etc(at: &str) -> Result<()> {
    // Relative paths, because overlayfs gives commas and colons in its options a meaning.
    fs::create_dir_all("etc-changes")?;
    fs::create_dir_all("etc-work")?;
    let options = "lowerdir=/etc,upperdir=etc-changes,workdir=etc-work";
    mount_new("overlay", at, options)
}

/// Builds the sandbox's file system and makes it this process's root.
pub(super) fn enter(
    sandbox: &Sandbox,
    spec: &Spec,
    hierarchies: &[cgroup::Hierarchy],
) -> Result<()> {
    make_private()?;
    let root = sandbox.root();
    let inside = |path: &str| root.join(path.trim_start_matches('/'));
    mount_bind(&root, &root)?;
    for folder in ["/usr", "/bin", "/sbin", "/lib", "/lib64"] {
        match fs::read_link(folder) {
            Ok(_) if inside(folder).is_symlink() => {}
            Ok(target) => symlink(target, inside(folder))?,
            Err(_) if Path::new(folder).exists() => share(folder.as_ref(), &inside(folder), false)?,
            Err(_) => {}
        }
    }
    let shared = Cache::new(inside(SHARED_CACHE));
    share(Cache::new(&spec.cache).contents(), shared.contents(), false)?;
    share("/dev".as_ref(), &inside("/dev"), true)?;
    mount_new("proc", inside("/proc"), "")?;
    mount_new("sysfs", inside("/sys"), "")?;
    std::env::set_current_dir(&sandbox.0)?;
    overlay_etc("root/etc")?;
    let resolver = resolver(spec.bridge.gateway());

    std::env::set_current_dir(&root)?;
    rustix::process::pivot_root(".", ".").context("cannot change to the sandbox's root")?;
    unmount(".", UnmountFlags::DETACH)?;
    std::env::set_current_dir("/")?;

    mount_new("tmpfs", "/run", "mode=755")?;
    mount_new("tmpfs", "/dev/shm", "")?;
    for folder in ["/tmp", "/root", "/var/log"] {
        fs::create_dir_all(folder)?;
    }
    fs::set_permissions("/tmp", fs::Permissions::from_mode(0o1777))?;
    if !Path::new("/var/run").is_symlink() {
        symlink("/run", "/var/run")?;
    }
    mount_cgroups(hierarchies)?;
    mask_sysctls()?;
    write_identity(spec, &resolver)?;
    // Pods' volumes may ask for mount propagation.
    let propagation = MountPropagationFlags::SHARED | MountPropagationFlags::REC;
    Ok(mount_change("/", propagation)?)
}

fn mount_cgroups(hierarchies: &[cgroup::Hierarchy]) -> Result<()> {
    let top = Path::new(cgroup::MOUNT);
    let is_unified = |hierarchy: &cgroup::Hierarchy| hierarchy.controllers.is_empty();
    if hierarchies.iter().all(is_unified) {
        return mount_new("cgroup2", top, "");
    }
    mount_new("tmpfs", top, "mode=755")?;
    for cgroup::Hierarchy { controllers, .. } in hierarchies {
        match controllers.strip_prefix("name=") {
            Some(name) => mount_new("cgroup", top.join(name), &format!("none,{controllers}"))?,
            None => mount_new("cgroup", top.join(controllers), controllers)?,
        }
        for controller in controllers.split(',') {
            if controller != controllers {
                symlink(controllers, top.join(controller))?;
            }
        }
    }
    Ok(())
}

fn mask_sysctls() -> Result<()> {
    for (setting, value) in KUBELET_SYSCTLS {
        let mask = Path::new("/run/sysctls").join(setting);
        let real = Path::new("/proc/sys").join(setting);
        if real.exists() {
            files::write(&mask, format!("{value}\n"), files::PUBLIC)?;
            mount_bind(mask, real).with_context(|| format!("cannot mask the sysctl {setting}"))?;
        }
    }
    Ok(())
}

fn write_identity(spec: &Spec, resolver: &str) -> Result<()> {
    let Spec { name, address, .. } = spec;
    let hosts = format!("127.0.0.1 localhost\n::1 localhost\n{address} {name}\n");
    for (path, content) in [
        ("/etc/hostname", format!("{name}\n")),
        ("/etc/hosts", hosts),
        ("/etc/machine-id", format!("{}\n", spec.host.0.0.simple())),
        ("/etc/resolv.conf", resolver.into()),
    ] {
        files::write(path.as_ref(), content, files::PUBLIC)?;
    }
    Ok(())
}

/// The machine's name servers, less those on its loopback, which a sandbox cannot reach. CoreDNS refuses to start
/// without one, so an offline machine names the gateway.
fn resolver(gateway: Ipv4Addr) -> String {
    for path in [
        "/etc/resolv.conf",
        "/run/systemd/resolve/resolv.conf",
        "/run/NetworkManager/no-stub-resolv.conf",
    ] {
        let text = fs::read_to_string(path).unwrap_or_default();
        let reachable: String = text
            .lines()
            .filter_map(|line| line.strip_prefix("nameserver")?.trim().parse().ok())
            .filter(|server: &Ipv4Addr| !server.is_loopback())
            .take(3)
            .map(|server| format!("nameserver {server}\n"))
            .collect();
        if !reachable.is_empty() {
            return reachable;
        }
    }
    format!("nameserver {gateway}\n")
}
