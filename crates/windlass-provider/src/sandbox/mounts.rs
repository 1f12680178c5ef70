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
use windlass_release::Cache;
use windlass_system::{cgroup, files};

use super::{SHARED_CACHE, Sandbox, Spec};

/// The kubelet sets these for the whole machine, unless they already read as it wants.
const KUBELET_SYSCTLS: [(&str, &str); 6] = [
    ("vm/overcommit_memory", "1"),
    ("vm/panic_on_oom", "0"),
    ("kernel/panic", "10"),
    ("kernel/panic_on_oops", "1"),
    ("kernel/keys/root_maxkeys", "1000000"),
    ("kernel/keys/root_maxbytes", "25000000"),
];

pub(super) fn mount_new(kind: &str, at: impl AsRef<Path>, options: &str) -> Result<()> {
    let at = at.as_ref();
    fs::create_dir_all(at)?;
    mount(
        kind,
        at,
        kind,
        MountFlags::empty(),
        &*CString::new(options)?,
    )
    .with_context(|| format!("cannot mount {kind} at {}", at.display()))
}

fn share(folder: &Path, at: &Path, is_writable: bool) -> Result<()> {
    fs::create_dir_all(at)?;
    let shared = || {
        mount_bind_recursive(folder, at)?;
        for point in files::mounts_under(at)?.iter().filter(|_| !is_writable) {
            mount_remount(point, MountFlags::BIND | MountFlags::RDONLY, "")?;
        }
        anyhow::Ok(())
    };
    shared().with_context(|| format!("cannot share {} with the sandbox", folder.display()))
}

/// Keeps this process's mounts from showing anywhere else.
pub(super) fn make_private() -> Result<()> {
    mount_change(
        "/",
        MountPropagationFlags::PRIVATE | MountPropagationFlags::REC,
    )
    .context("cannot make mounts private")
}

/// Mounts a copy-on-write view of `/etc` at `at`, with its changes in the present folder.
pub(super) fn overlay_etc(at: &str) -> Result<()> {
    // Relative paths, because overlayfs gives commas and colons in its options a meaning.
    ["etc-changes", "etc-work"]
        .iter()
        .try_for_each(fs::create_dir_all)?;
    mount_new(
        "overlay",
        at,
        "lowerdir=/etc,upperdir=etc-changes,workdir=etc-work",
    )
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
    share(
        Cache::new(&spec.cache).contents(),
        Cache::new(inside(SHARED_CACHE)).contents(),
        false,
    )?;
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
    ["/tmp", "/root", "/var/log"]
        .iter()
        .try_for_each(fs::create_dir_all)?;
    fs::set_permissions("/tmp", fs::Permissions::from_mode(0o1777))?;
    if !Path::new("/var/run").is_symlink() {
        symlink("/run", "/var/run")?;
    }
    mount_cgroups(hierarchies)?;
    mask_sysctls()?;
    write_identity(spec, &resolver)?;
    // Pods' volumes may ask for mount propagation.
    Ok(mount_change(
        "/",
        MountPropagationFlags::SHARED | MountPropagationFlags::REC,
    )?)
}

fn mount_cgroups(hierarchies: &[cgroup::Hierarchy]) -> Result<()> {
    let top = Path::new(cgroup::MOUNT);
    if hierarchies
        .iter()
        .all(|hierarchy| hierarchy.controllers.is_empty())
    {
        return mount_new("cgroup2", top, "");
    }
    mount_new("tmpfs", top, "mode=755")?;
    for cgroup::Hierarchy { controllers, .. } in hierarchies {
        match controllers.strip_prefix("name=") {
            Some(name) => mount_new("cgroup", top.join(name), &format!("none,{controllers}"))?,
            None => mount_new("cgroup", top.join(controllers), controllers)?,
        }
        for controller in controllers
            .split(',')
            .filter(|controller| controller != controllers)
        {
            symlink(controllers, top.join(controller))?;
        }
    }
    Ok(())
}

fn mask_sysctls() -> Result<()> {
    for (setting, value) in KUBELET_SYSCTLS {
        let (mask, real) = (
            Path::new("/run/sysctls").join(setting),
            Path::new("/proc/sys").join(setting),
        );
        if real.exists() {
            files::write(&mask, format!("{value}\n"), files::PUBLIC)?;
            mount_bind(mask, real).with_context(|| format!("cannot mask the sysctl {setting}"))?;
        }
    }
    Ok(())
}

fn write_identity(spec: &Spec, resolver: &str) -> Result<()> {
    let Spec {
        name,
        address,
        host,
        ..
    } = spec;
    [
        ("/etc/hostname", format!("{name}\n")),
        (
            "/etc/hosts",
            format!("127.0.0.1 localhost\n::1 localhost\n{address} {name}\n"),
        ),
        ("/etc/machine-id", format!("{}\n", host.0.simple())),
        ("/etc/resolv.conf", resolver.into()),
    ]
    .into_iter()
    .try_for_each(|(path, content)| files::write(path.as_ref(), content, files::PUBLIC))
}

/// The machine's name servers, less those on its loopback, which a sandbox cannot reach. CoreDNS refuses to start
/// without one, so an offline machine names the gateway.
fn resolver(gateway: Ipv4Addr) -> String {
    let reachable = |path: &str| {
        let text = fs::read_to_string(path).unwrap_or_default();
        let servers = text.lines().filter_map(|line| {
            line.strip_prefix("nameserver")?
                .trim()
                .parse::<Ipv4Addr>()
                .ok()
        });
        Some(
            servers
                .filter(|server| !server.is_loopback())
                .take(3)
                .collect::<Vec<_>>(),
        )
        .filter(|all| !all.is_empty())
    };
    let files = [
        "/etc/resolv.conf",
        "/run/systemd/resolve/resolv.conf",
        "/run/NetworkManager/no-stub-resolv.conf",
    ];
    let servers = files
        .into_iter()
        .find_map(reachable)
        .unwrap_or(vec![gateway]);
    servers
        .iter()
        .map(|server| format!("nameserver {server}\n"))
        .collect()
}
