//! Readies this machine and starts the keeper. It runs as root.

use std::{
    net::TcpListener,
    path::Path,
    process::{Command, Stdio},
    time::Duration,
};

use anyhow::{Context, Result, bail, ensure};
use ipnet::Ipv4Net;
use windlass_api::Uid;
use windlass_provider::sandbox::{bridge::Bridge, cgroup};
use windlass_release::catalogue;
use windlass_system::{files, kernel, network::Netlink, process, programs};

use super::{keeper, packages};
use crate::{
    commands::release,
    home::{Home, Site},
};

pub async fn run(home: &Home, subnet: Option<Ipv4Net>) -> Result<()> {
    let _turn = keeper::take_turn(home)?;
    if keeper::is_running(home) {
        return Ok(());
    }
    packages::install_missing()?;
    let release = &catalogue::newest().spec;
    for prerequisite in &home.cache().locate(release)?.artifacts.prerequisites {
        programs::check(prerequisite).await?;
    }
    check_kernel(home)?;
    // A fresh network namespace has its loopback down, and the store listens there.
    let netlink = Netlink::open()?;
    netlink.raise(&netlink.link("lo").await?, None).await?;
    let site = match home.site()? {
        Some(site) => site,
        None => new_site(Bridge::choose(subnet).await?)?,
    };
    ensure!(
        !site.has_been_up || home.store().join("etcd").exists(),
        "the store's data in {} is gone, and an empty store would disown every sandbox; put it back, or delete \
         everything with `windlass down --purge`",
        home.store().display()
    );
    release::install(home, site.store_release()?).await?;
    home.save_site(&site)?;
    site.bridge.raise(site.hub_port).await?;
    start_keeper(home).await
}

fn check_kernel(home: &Home) -> Result<()> {
    let scratch = tempfile::tempdir_in(&home.state)?;
    let output = process::windlass().args(["internal", "preflight"]).arg(scratch.path()).output()?;
    ensure!(output.status.success(), "cannot check this machine: {}", String::from_utf8_lossy(&output.stderr).trim());
    let missing: String = String::from_utf8_lossy(&output.stdout).lines().map(|line| format!("\n  - {line}")).collect();
    ensure!(missing.is_empty(), "sandboxes cannot run here. This machine lacks:{missing}");
    Ok(())
}

/// Takes ports below the kernel's range for outgoing connections, so that they are still free after a restart.
fn new_site(bridge: Bridge) -> Result<Site> {
    let mut free = (7440..8000).filter(|&port| TcpListener::bind(("0.0.0.0", port)).is_ok());
    let mut port = || free.next().context("no port from 7440 to 7999 is free");
    Ok(Site {
        bridge,
        store_release: catalogue::newest().spec.kubernetes,
        hub_port: port()?,
        api_port: port()?,
        etcd_port: port()?,
        etcd_peer_port: port()?,
        has_been_up: false,
    })
}

async fn start_keeper(home: &Home) -> Result<()> {
    // Under cgroup v2 the keeper needs a cgroup to itself. A scope is how systemd gives one, and it outlasts a logout.
    let mut command = process::windlass();
    if cgroup::is_unified() && Path::new("/run/systemd/system").exists() {
        command = Command::new("systemd-run");
        command.args([
            "--scope",
            "--quiet",
            "--collect",
            "--property=Delegate=yes",
            "--description=Windlass hub and sandboxes",
        ]);
        command.arg(format!("--unit=windlass-{}", Uid::random().short())).arg("--").arg(std::env::current_exe()?);
    }
    files::create_dir(&home.store(), 0o700)?;
    let log = files::append(&keeper::log(home), files::PRIVATE)?;
    command.args(["internal", "keeper"]).envs(home.variables()).current_dir("/");
    let mut child = kernel::detach(command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(log)).spawn()?;
    while !keeper::is_running(home) {
        if child.try_wait()?.is_some() {
            bail!("{}", keeper::trouble(home).unwrap_or_default());
        }
        tokio::time::sleep(Duration::from_millis(10)).await;
    }
    Ok(())
}
