//! `hub` and `hub rbac`. This is the only file of the command line that uses the hub's crate.

use std::net::{Ipv4Addr, SocketAddrV4};
use std::path::PathBuf;

use anyhow::{Result, bail};
use ipnet::Ipv4Net;
use windlass_api::{HubAddress, Name};
use windlass_client::kubernetes::read_kubeconfig;
use windlass_hub::{Console, OwnStore, Settings};
use windlass_linux::{Task, cgroup, files};

use crate::arguments::subnet;
use crate::home::variables::ConsoleChoice;
use crate::home::{Home, Runner, Site, variables};
use crate::local::{root, start};
use crate::ui::{print, refuse, start_log};

#[derive(clap::Args)]
pub struct Foreground {
    /// Use this cluster as the store; `hub rbac` prints the rights that it takes
    #[arg(long)]
    kubeconfig: Option<PathBuf>,
    /// Serve other machines at this name or address, and run no sandboxes
    #[arg(long, requires = "kubeconfig", value_name = "NAME[:PORT]")]
    advertise: Option<HubAddress>,
    /// The sandboxes' network [default: a /16 that no route uses]
    #[arg(long, requires = "kubeconfig", conflicts_with = "advertise", value_parser = subnet)]
    subnet: Option<Ipv4Net>,
}

pub fn print_rbac() {
    print(windlass_hub::RBAC);
}

pub async fn run(home: &Home, arguments: Foreground) -> Result<()> {
    start_log(None);
    let site = home.site()?;
    let has_kubeconfig = arguments.kubeconfig.is_some();
    let _firewall = match site.as_ref().map(|site| site.runner) {
        Some(Runner::User) => open_site(home, site, arguments).await?,
        None if has_kubeconfig => open_site(home, site, arguments).await?,
        Some(_) if has_kubeconfig => {
            let state = home.state.display();
            refuse!("{state} has a store of its own; set WINDLASS_HOME to another folder");
        }
        _ => None,
    };
    Ok(windlass_hub::run(settings(home)?).await?)
}

/// Does what the keeper would, for a site whose store is another cluster. The task keeps the sandboxes' firewall open.
async fn open_site(home: &Home, site: Option<Site>, arguments: Foreground) -> Result<Option<Task>> {
    let kubeconfig = arguments.kubeconfig.as_deref();
    let kubeconfig = kubeconfig.map(read_kubeconfig).transpose()?;
    let has_sandboxes = match &site {
        Some(site) => site.subnet.is_some(),
        None => arguments.advertise.is_none(),
    };
    if has_sandboxes && !root::is_root() {
        bail!("sandboxes need root; for a hub without them, add --advertise NAME");
    }
    home.create()?;
    let site = if has_sandboxes {
        start::sandbox_site(home, Runner::User, arguments.subnet).await?
    } else if let Some(mut site) = site {
        site.advertise(arguments.advertise);
        site
    } else {
        start::new_site(Runner::User, arguments.advertise)?
    };
    start::open_site(home, &site).await?;
    if let Some(kubeconfig) = kubeconfig {
        files::write(&home.hub_kubeconfig(), kubeconfig, files::PRIVATE)?;
    }
    let Some(bridge) = site.bridge() else {
        return Ok(None);
    };
    cgroup::delegate()?;
    Ok(Some(Task::spawn(bridge.keep_open(site.hub_port))))
}

fn settings(home: &Home) -> Result<Settings> {
    let site = home.existing_site()?;
    let bridge = site.bridge();
    let port = site.hub_port;
    let interface = match bridge {
        Some(bridge) if site.advertise.is_none() => bridge.gateway(),
        _ => Ipv4Addr::UNSPECIFIED,
    };
    let host = Name::of_address(interface);
    Ok(Settings {
        kubeconfig: home.hub_kubeconfig(),
        id: site.id,
        store_release: site.store_release()?.clone(),
        store: (site.runner != Runner::User).then(|| OwnStore {
            api_port: site.api_port,
            etcd_port: site.etcd_port,
            keys: home.store_keys(),
            member: site.member(),
        }),
        backups: home.backups(),
        certificate_life: variables::certificate_life()?,
        metrics: variables::metrics_address()?,
        console: match variables::console() {
            None => Console::Loopback,
            Some(ConsoleChoice::Off) => Console::Off,
            Some(ConsoleChoice::File(file)) => Console::Site(file),
        },
        listen: SocketAddrV4::new(interface, port),
        address: site.advertise.unwrap_or(HubAddress { host, port }),
        folder: home.hub_folder().0,
        cache: home.downloads.clone(),
        sandboxes: home.sandboxes(),
        kubeconfigs: home.kubeconfigs(),
        bridge,
    })
}
