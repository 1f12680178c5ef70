//! Readies this machine and starts the keeper. It runs as root.

use std::net::TcpListener;
use std::path::Path;
use std::process::{Command, Stdio};

use anyhow::{Context, Result, bail, ensure};
use ipnet::Ipv4Net;
use windlass_api::protocol::Component;
use windlass_api::{HubAddress, Uid};
use windlass_linux::network::Netlink;
use windlass_linux::{cgroup, files, kernel, process, programs, systemd};
use windlass_provider::sandbox::bridge::Bridge;
use windlass_release::{Bundle, catalogue};

use super::{control, packages};
use crate::home::{Home, Runner, Site, variables};
use crate::releases;

/// A new store runs from the release in `bundle`, if there is one.
pub async fn run(home: &Home, subnet: Option<Ipv4Net>, bundle: Option<&Path>) -> Result<()> {
    let _lock = control::lock(home)?;
    if home.keeper_is_running() {
        return Ok(());
    }
    if home.site()?.map(|site| site.runner) == Some(Runner::Service) {
        systemd::HUB.start().await?;
        return control::until_running(home, || true).await;
    }
    variables::check_console()?;
    let mut site = sandbox_site(home, Runner::Keeper, subnet).await?;
    let bundle = bundle.map(releases::open_bundle).transpose()?;
    prepare_store(home, &mut site, bundle.as_ref()).await?;
    open_site(home, &site).await?;
    start_keeper(home, Vec::new()).await
}

/// Checks that this machine can run sandboxes, and returns the site that it has or is to have.
pub async fn sandbox_site(home: &Home, runner: Runner, subnet: Option<Ipv4Net>) -> Result<Site> {
    packages::install(&packages::missing())?;
    let newest = home.cache().locate(&catalogue::newest().spec)?;
    for prerequisite in &newest.artifacts.prerequisites {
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

/// Installs the store's release. A store that has never run takes the one in `bundle`.
pub async fn prepare_store(home: &Home, site: &mut Site, bundle: Option<&Bundle>) -> Result<()> {
    let has_data = home.store().join("etcd").exists();
    ensure!(
        has_data || !site.has_been_up,
        "the store's data in {} is gone, and an empty store would disown every host; put it back, or delete \
         everything with `windlass down --purge`",
        home.store().display()
    );
    if let Some(bundle) = bundle {
        bundle.unpack(&home.cache())?;
        if !has_data {
            site.set_store_release(&bundle.release.spec);
        }
    } else if !has_data {
        site.set_store_release(&releases::mend_store(home, site.store_release()?).await?);
    }
    releases::install(home, site.store_release()?).await?;
    Ok(())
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
    let mut command = process::windlass();
    command.args(["internal", "preflight"]).arg(scratch.path());
    let output = command.output()?;
    if !output.status.success() {
        let said = String::from_utf8_lossy(&output.stderr);
        bail!("cannot check this machine: {}", said.trim());
    }
    let said = String::from_utf8_lossy(&output.stdout);
    let missing: String = said.lines().map(|line| format!("\n  - {line}")).collect();
    if !missing.is_empty() {
        bail!("sandboxes cannot run here. This machine lacks:{missing}");
    }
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
        node: None,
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

pub async fn start_keeper(home: &Home, variables: Vec<(&str, String)>) -> Result<()> {
    // Under cgroup v2 the keeper needs a cgroup to itself. A scope is how systemd gives one, and it outlasts a logout.
    let mut command = process::windlass();
    if cgroup::is_unified() && systemd::is_running() {
        command = Command::new("systemd-run");
        command.args(["--scope", "--quiet", "--collect", "--property=Delegate=yes"]);
        command.arg("--description=Windlass hub and sandboxes");
        command.arg(format!("--unit=windlass-{}", Uid::random().short()));
        command.arg("--").arg(std::env::current_exe()?);
    }
    files::create_dir(&home.store(), 0o700)?;
    command.args(["internal", "keeper"]).current_dir("/");
    command.envs(variables).envs(home.variables());
    command.stdin(Stdio::null()).stdout(Stdio::null());
    command.stderr(files::append(&control::log(home), files::PRIVATE)?);
    let mut child = kernel::detach(&mut command).spawn()?;
    control::until_running(home, || matches!(child.try_wait(), Ok(None))).await
}

/// Installs this binary as the hub's service, with this process's variables, in place of any that runs.
pub async fn start_service(home: &Home) -> Result<()> {
    let set = variables::optional().filter_map(|name| Some((name, std::env::var(name).ok()?)));
    let folders = home
        .variables()
        .map(|(name, path)| (name, path.display().to_string()));
    replace_service(home, Some(&Vec::from_iter(set.chain(folders)))).await
}

/// Without `variables`, the service keeps those that it has. The store runs on.
pub async fn replace_service(home: &Home, variables: Option<&[(&str, String)]>) -> Result<()> {
    // A keeper would adopt the hub that is running, which has the old binary and address.
    systemd::HUB.stop().await?;
    control::supervisor(home).stop(Component::Hub).await?;
    systemd::HUB.install(variables).await?;
    control::until_running(home, || true).await
}

/// A fresh network namespace has its loopback down, and etcd listens there.
pub async fn raise_loopback() -> Result<()> {
    let netlink = Netlink::open()?;
    Ok(netlink.raise(&netlink.link("lo").await?, None).await?)
}
