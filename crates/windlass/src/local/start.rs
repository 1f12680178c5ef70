//! Readies this machine and starts the keeper. It runs as root.

use std::net::TcpListener;
use std::path::Path;
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};
use ipnet::Ipv4Net;
use windlass_api::{HubAddress, Uid};
use windlass_provider::sandbox::bridge::Bridge;
use windlass_release::{Bundle, catalogue};
use windlass_system::network::Netlink;
use windlass_system::{cgroup, files, kernel, process, programs, systemd};

use super::{keeper, packages};
use crate::commands::{bundle, release};
use crate::home::{Home, Runner, Site};

/// A new store runs from the release in `bundle`, if there is one.
pub async fn run(home: &Home, subnet: Option<Ipv4Net>, bundle: Option<&Path>) -> Result<()> {
    let _turn = keeper::take_turn(home)?;
    if keeper::is_running(home) {
        return Ok(());
    } else if home
        .site()?
        .is_some_and(|site| site.runner == Runner::Service)
    {
        systemd::HUB.start().await?;
        return keeper::until_running(home, || true).await;
    }
    let site = sandbox_site(home, Runner::Keeper, subnet).await?;
    let site = prepare_store(home, site, bundle.map(bundle::open).transpose()?.as_ref()).await?;
    open_site(home, &site).await?;
    start_keeper(home, Vec::new()).await
}

/// Checks that this machine can run sandboxes, and returns the site that it has or is to have.
pub async fn sandbox_site(home: &Home, runner: Runner, subnet: Option<Ipv4Net>) -> Result<Site> {
    packages::install_missing()?;
    for prerequisite in &home
        .cache()
        .locate(&catalogue::newest().spec)?
        .artifacts
        .prerequisites
    {
        programs::check(prerequisite).await?;
    }
    check_kernel(home)?;
    raise_loopback().await?;
    match home.site()? {
        Some(site) => Ok(site),
        None => Ok(Site {
            subnet: Some(Bridge::choose(subnet).await?.subnet),
            ..new_site(runner, None)?
        }),
    }
}

/// Returns the site, whose store is to run from the release in `bundle` if it has never run.
pub async fn prepare_store(home: &Home, mut site: Site, bundle: Option<&Bundle>) -> Result<Site> {
    ensure!(
        !site.has_been_up || home.store().join("etcd").exists(),
        "the store's data in {} is gone, and an empty store would disown every host; put it back, or delete \
         everything with `windlass down --purge`",
        home.store().display()
    );
    if let Some(bundle) = bundle {
        bundle.unpack(&home.cache())?;
        if !home.store().join("etcd").exists() {
            site = site.with_store(&bundle.release.spec);
        }
    }
    release::install(home, site.store_release()?).await?;
    Ok(site)
}

/// Stores the site, and then raises its bridge if it has one.
pub async fn open_site(home: &Home, site: &Site) -> Result<()> {
    home.save_site(site)?;
    if let Some(bridge) = site.bridge() {
        bridge.raise(site.hub_port).await?;
    }
    Ok(())
}

fn check_kernel(home: &Home) -> Result<()> {
    let scratch = tempfile::tempdir_in(&home.state)?;
    let output = process::windlass()
        .args(["internal", "preflight"])
        .arg(scratch.path())
        .output()?;
    ensure!(
        output.status.success(),
        "cannot check this machine: {}",
        String::from_utf8_lossy(&output.stderr).trim()
    );
    let missing: String = String::from_utf8_lossy(&output.stdout)
        .lines()
        .map(|line| format!("\n  - {line}"))
        .collect();
    ensure!(
        missing.is_empty(),
        "sandboxes cannot run here. This machine lacks:{missing}"
    );
    Ok(())
}

/// Takes ports below the kernel's range for outgoing connections, so that they are still free after a restart.
pub fn new_site(runner: Runner, advertise: Option<HubAddress>) -> Result<Site> {
    let is_free = |port| TcpListener::bind(("0.0.0.0", port)).is_ok();
    let asked = advertise.as_ref().map(|address| address.port);
    if let Some(port) = asked {
        ensure!(
            is_free(port),
            "port {port} is in use; name another, as in `--advertise NAME:PORT`"
        );
    }
    let mut free =
        (HubAddress::USUAL_PORT..8000).filter(|&port| is_free(port) && Some(port) != asked);
    let mut port = || free.next().context("no port from 7440 to 7999 is free");
    Ok(Site {
        id: Uid::random(),
        subnet: None,
        advertise,
        runner,
        store_release: catalogue::newest().spec.kubernetes,
        store_bundle: None,
        hub_port: asked.map_or_else(&mut port, Ok)?,
        api_port: port()?,
        etcd_port: port()?,
        etcd_peer_port: port()?,
        has_been_up: false,
    })
}

pub async fn start_keeper(home: &Home, settings: Vec<(&str, String)>) -> Result<()> {
    // Under cgroup v2 the keeper needs a cgroup to itself. A scope is how systemd gives one, and it outlasts a logout.
    let mut command = process::windlass();
    if cgroup::is_unified() && systemd::is_running() {
        command = Command::new("systemd-run");
        command.args([
            "--scope",
            "--quiet",
            "--collect",
            "--property=Delegate=yes",
            "--description=Windlass hub and sandboxes",
        ]);
        command
            .arg(format!("--unit=windlass-{}", Uid::random().short()))
            .arg("--")
            .arg(std::env::current_exe()?);
    }
    files::create_dir(&home.store(), 0o700)?;
    let log = files::append(&keeper::log(home), files::PRIVATE)?;
    command
        .args(["internal", "keeper"])
        .envs(settings)
        .envs(home.variables())
        .current_dir("/");
    let mut child = kernel::detach(
        command
            .stdin(Stdio::null())
            .stdout(Stdio::null())
            .stderr(log),
    )
    .spawn()?;
    keeper::until_running(home, || matches!(child.try_wait(), Ok(None))).await
}

/// A fresh network namespace has its loopback down, and etcd listens there.
pub async fn raise_loopback() -> Result<()> {
    let netlink = Netlink::open()?;
    netlink.raise(&netlink.link("lo").await?, None).await
}
