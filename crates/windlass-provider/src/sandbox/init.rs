//! A sandbox's first process: it builds the host, keeps the agent running, reaps orphans and serves `sandbox exec`.

use std::os::unix::net::UnixListener;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use ipnet::Ipv4Net;
use windlass_linux::network::{Netlink, hardware_for};
use windlass_linux::{Backoff, cgroup, files, kernel, process, socket};

use super::children::Children;
use super::folder::Sandbox;
use super::launch::DONE;
use super::spec::Spec;
use super::{exec, mounts};
use crate::error;

/// Boots the sandbox in `folder`, and then runs until it is killed. The process must have one thread.
///
/// `agent_log` and `containerd_socket` are paths inside the sandbox.
pub async fn run(
    folder: PathBuf,
    agent_log: PathBuf,
    containerd_socket: &'static str,
) -> error::Result<()> {
    let booted = boot(&Sandbox(folder)).await;
    let listener = booted.inspect_err(|error| println!("{error:#}"))?;
    println!("{DONE}");
    let children = Arc::new(Children::default());
    thread::scope(|scope| {
        scope.spawn(|| supervise_agent(&children, &agent_log));
        scope.spawn(|| exec::serve(&listener, &children, containerd_socket));
        children.reap()
    })
}

async fn boot(sandbox: &Sandbox) -> Result<UnixListener> {
    let spec = sandbox.spec()?.context("the sandbox has been destroyed")?;
    let hierarchies = cgroup::hierarchies()?;
    for group in sandbox.traces()?.cgroups {
        cgroup::join(&group)?;
        if spec.has_priority {
            cgroup::favour(&group)?;
        }
    }
    kernel::unshare_host().context("cannot make the sandbox's namespaces")?;
    println!("{DONE}");
    let go_ahead = std::io::stdin().lines().next();
    ensure!(go_ahead.is_some(), "the launcher has gone");

    rustix::process::umask(0o022.into());
    rustix::system::sethostname(spec.name.as_str().as_bytes())?;
    connect(&spec).await?;
    let listener = socket::listen(&sandbox.0, exec::SOCKET)?;
    mounts::enter(sandbox, &spec, &hierarchies)?;
    cgroup::delegate()?;
    Ok(listener)
}

async fn connect(spec: &Spec) -> Result<()> {
    let netlink = Netlink::open()?;
    netlink.raise(&netlink.link("lo").await?, None).await?;
    let cable = netlink.link(&spec.far_end()).await?;
    let renamed = ("eth0", hardware_for(spec.address));
    netlink.raise(&cable, Some(renamed)).await?;
    let address = Ipv4Net::new(spec.address, spec.bridge.subnet.prefix_len())?;
    netlink.add_address(&cable, address).await?;
    Ok(netlink.set_default_route(spec.bridge.gateway()).await?)
}

fn supervise_agent(children: &Children, log: &Path) {
    let mut backoff = Backoff::new(Duration::from_millis(50), Duration::from_secs(5));
    loop {
        let began = Instant::now();
        let mut agent = process::windlass();
        agent.arg("agent");
        agent.stdin(Stdio::null()).stdout(Stdio::null());
        // On a full disk, an agent without a log can still say that the disk is full.
        if let Ok(log) = files::append(log, files::PRIVATE) {
            agent.stderr(log);
        }
        if let Ok((_, status)) = children.spawn(agent) {
            let _ = status.recv();
        }
        if began.elapsed() > Duration::from_secs(2) {
            backoff.reset();
        }
        thread::sleep(backoff.pause());
    }
}
