//! `hub install`. Running it again installs a newer binary or another address, and keeps the data.

use std::path::PathBuf;

use anyhow::{Result, ensure};
use windlass_api::HubAddress;
use windlass_linux::{files, process, systemd};

use crate::home::{Home, Runner, variables};
use crate::local::group::Group;
use crate::local::{control, root, start};
use crate::releases;
use crate::ui::{print, refuse};

#[derive(clap::Args)]
pub struct Arguments {
    /// The name or address at which hosts reach this machine
    #[arg(long, value_name = "NAME[:PORT]")]
    advertise: HubAddress,
    /// Start from this file of `release export`, and download nothing
    #[arg(long, value_name = "FILE")]
    bundle: Option<PathBuf>,
    /// Use sudo without asking
    #[arg(short, long)]
    yes: bool,
}

pub async fn run(arguments: Arguments) -> Result<()> {
    let address = arguments.advertise;
    let bundle = arguments.bundle.as_deref();
    let bundle = bundle.map(releases::open_bundle).transpose()?;
    variables::check_all()?;
    let home = &Home::installed()?;
    ensure!(
        systemd::is_running(),
        "this machine does not run systemd; use `windlass hub --kubeconfig` under your own supervisor"
    );
    if root::rerun(home, "to install a service", &[], arguments.yes)? {
        return Ok(());
    }
    files::create_dir(&home.state, 0o700)?;
    files::create_dir(&home.downloads, 0o755)?;
    home.create()?;
    let mut site = match home.site()? {
        Some(site) => site,
        None => start::new_site(Runner::Service, Some(address.clone()))?,
    };
    if site.runner != Runner::Service {
        let state = home.state.display();
        refuse!("{state} holds a hub that was not installed as a service");
    }
    if let Some(group) = Group::of(home, &site)?
        && group.roster.build.binary != process::own_digest()?.0
    {
        refuse!(
            "this hub is one of several, which run another binary; first run `windlass hub upgrade`"
        );
    }
    site.advertise(Some(address.clone()));
    start::prepare_store(home, &mut site, bundle.as_ref()).await?;
    home.save_site(&site)?;

    start::start_service(home).await?;
    let session = control::until_hub_answers(home).await?;
    if let Some(bundle) = &bundle {
        releases::store(&session, &bundle.release).await?;
    }
    site.has_been_up = true;
    home.save_site(&site)?;
    print(format!(
        "The hub is running at {address}. To add a machine, run `sudo windlass token create`. For the web console, run `sudo windlass console`."
    ));
    Ok(())
}
