//! `hub`: in the foreground, or installed as a service.

use std::path::Path;

use anyhow::{Result, bail, ensure};
use windlass_agent::client::read_kubeconfig;
use windlass_api::HubAddress;
use windlass_system::{Task, cgroup, files, systemd};

use super::{bundle, up};
use crate::arguments::Hub;
use crate::home::{Home, Runner, Site, certificate_life, metrics_address};
use crate::local::{keeper, root, start};
use crate::output::{
    BadInput, print, {self},
};

/// With `--kubeconfig`, this first makes a site whose store is that cluster.
pub async fn run(
    home: &Home,
    Hub {
        kubeconfig,
        advertise,
        subnet,
        ..
    }: Hub,
) -> Result<()> {
    output::start_log(None);
    let site = home.site()?;
    if kubeconfig.is_some()
        && site
            .as_ref()
            .is_some_and(|site| site.runner != Runner::User)
    {
        bail!(BadInput(format!(
            "{} has a store of its own; set WINDLASS_HOME to another folder",
            home.state.display()
        )));
    }
    let mut _firewall = None;
    if kubeconfig.is_some()
        || site
            .as_ref()
            .is_some_and(|site| site.runner == Runner::User)
    {
        let kubeconfig = kubeconfig.as_deref().map(read_kubeconfig).transpose()?;
        let has_sandboxes = site
            .as_ref()
            .map_or(advertise.is_none(), |site| site.subnet.is_some());
        ensure!(
            !has_sandboxes || root::is_root(),
            "sandboxes need root; for a hub without them, add --advertise NAME"
        );
        home.create()?;
        let site = match site {
            _ if has_sandboxes => start::sandbox_site(home, Runner::User, subnet).await?,
            Some(site) => advertised(site, advertise),
            None => start::new_site(Runner::User, advertise)?,
        };
        start::open_site(home, &site).await?;
        if let Some(kubeconfig) = kubeconfig {
            files::write(&home.hub_kubeconfig(), kubeconfig, files::PRIVATE)?;
        }
        if let Some(bridge) = site.bridge() {
            cgroup::delegate()?;
            _firewall = Some(Task::spawn(bridge.keep_open(site.hub_port)));
        }
    }
    windlass_hub::run(home.hub_settings()?).await
}

pub fn advertised(site: Site, address: Option<HubAddress>) -> Site {
    let hub_port = address
        .as_ref()
        .map_or(site.hub_port, |address| address.port);
    Site {
        hub_port,
        advertise: address.or(site.advertise),
        ..site
    }
}

/// Running it again installs a newer binary or another address, and keeps the data.
pub async fn install(advertise: HubAddress, bundle: Option<&Path>, yes: bool) -> Result<()> {
    let bundle = bundle.map(bundle::open).transpose()?;
    certificate_life()?;
    metrics_address()?;
    let home = &Home::installed()?;
    ensure!(
        systemd::is_running(),
        "this machine does not run systemd; use `windlass hub --kubeconfig` under your own supervisor"
    );
    if root::rerun(home, "to install a service", &[], yes)? {
        return Ok(());
    }
    files::create_dir(&home.state, 0o700)?;
    files::create_dir(&home.downloads, 0o755)?;
    home.create()?;
    let site = match home.site()? {
        Some(site) if site.runner == Runner::Service => advertised(site, Some(advertise.clone())),
        Some(_) => bail!(BadInput(format!(
            "{} holds a hub that was not installed as a service",
            home.state.display()
        ))),
        None => start::new_site(Runner::Service, Some(advertise.clone()))?,
    };
    let site = start::prepare_store(home, site, bundle.as_ref()).await?;
    home.save_site(&site)?;

    start_service(home).await?;
    let session = up::hub(home).await?;
    if let Some(bundle) = &bundle {
        super::release::store(&session, &bundle.release).await?;
    }
    home.save_site(&Site {
        has_been_up: true,
        ..site
    })?;
    print(format_args!(
        "The hub is running at {advertise}. To add a machine, run `sudo windlass token create`."
    ));
    Ok(())
}

/// Installs this binary as the hub's service, in place of any that runs. The store runs on.
pub async fn start_service(home: &Home) -> Result<()> {
    let settings =
        keeper::optional_variables().filter_map(|name| Some((name, std::env::var(name).ok()?)));
    let variables: Vec<_> = settings
        .chain(
            home.variables()
                .map(|(name, path)| (name, path.display().to_string())),
        )
        .collect();
    replace_service(home, Some(&variables)).await
}

/// The same. Without `variables`, the service keeps those that it has.
pub async fn replace_service(home: &Home, variables: Option<&[(&str, String)]>) -> Result<()> {
    // A keeper would adopt the hub that is running, which has the old binary and address.
    systemd::HUB.stop().await?;
    keeper::stop_hub(home).await?;
    systemd::HUB.install(variables).await?;
    keeper::until_running(home, || true).await
}
