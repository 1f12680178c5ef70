//! `hub join`: makes this machine one more hub of a store. Running it again goes on where it has stopped.

use std::net::Ipv4Addr;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use jiff::Timestamp;
use windlass_actions::calls::call;
use windlass_api::HubAddress;
use windlass_api::hubs::{HubAdmission, HubApplication, Standing};
use windlass_api::joining::{Greeting, Token};
use windlass_client::hub::HubClient;
use windlass_linux::{files, process, systemd};
use windlass_pki::keys;

use super::list;
use crate::arguments::duration;
use crate::commands::join::{MOST_SKEW, greet, node_address};
use crate::home::{Home, Runner, Site, variables};
use crate::local::group::Group;
use crate::local::{control, root, start};
use crate::ui::refuse;

#[derive(clap::Args)]
pub struct Arguments {
    /// A hub's name or address, and port
    hub: HubAddress,
    /// From `windlass hub token`
    #[arg(long, env = "WINDLASS_TOKEN", hide_env_values = true)]
    token: String,
    /// The name or address at which hosts reach this machine [default: its node address]
    #[arg(long, value_name = "NAME[:PORT]")]
    advertise: Option<HubAddress>,
    /// The address at which other hubs reach this one [default: the one that leads to the hub]
    #[arg(long)]
    node_address: Option<Ipv4Addr>,
    /// Use sudo without asking
    #[arg(short, long)]
    yes: bool,
    /// How long to wait until it has a copy of everything
    #[arg(long, default_value = "30m", value_parser = duration)]
    timeout: Duration,
}

pub async fn run(arguments: Arguments) -> Result<()> {
    let Ok(token) = arguments.token.parse::<Token>() else {
        refuse!("--token: that is not a whole token from `windlass hub token`");
    };
    variables::check_all()?;
    let home = &Home::installed()?;
    ensure!(systemd::is_running(), "this machine does not run systemd");
    if root::rerun(home, "to install a service", &[], arguments.yes)? {
        return Ok(());
    }
    let mut site = match home.site()? {
        Some(site) if site.node.is_some() && !site.has_been_up => site,
        Some(_) => refuse!(
            "{} holds a hub already; if that is no longer wanted, run `windlass hub leave`, or `windlass down --purge` for a lone one",
            home.state.display()
        ),
        None => apply(home, &arguments, token).await?,
    };
    let group = Group::of(home, &site)?.context("this hub is alone")?;
    let again = "this hub has not started; run this again, or `windlass hub leave`";
    group.fetch_store_release(home).await.context(again)?;
    start::start_service(home).await?;
    let session = control::until_hub_answers(home).await.context(again)?;
    site.has_been_up = true;
    home.save_site(&site)?;
    let is_ready = |all: &[Standing]| {
        let mut all = all.iter();
        all.any(|hub| hub.node == group.own.node && hub.trouble.is_none())
    };
    list::until(
        &session,
        "copying releases, images and backups",
        arguments.timeout,
        is_ready,
    )
    .await
}

/// Nothing on the machine changes unless the hub admits it.
async fn apply(home: &Home, arguments: &Arguments, token: Token) -> Result<Site> {
    home.check_is_vacant()?;
    let hub = &arguments.hub;
    let Greeting { authority, time } = greet(hub, &token).await?;
    let skew = time.duration_since(Timestamp::now()).as_secs().abs();
    ensure!(
        skew <= MOST_SKEW,
        "this machine's clock is {skew} s off the hub's; set both by NTP"
    );
    let node = node_address(hub, arguments.node_address).await?;
    let mut site = start::new_site(Runner::Service, arguments.advertise.clone())?;
    site.node = Some(node);
    let member = site.member().context("this machine has no address")?;
    site.advertise = Some(member.advertise.clone());
    let application = HubApplication {
        token,
        member,
        binary: process::own_digest()?.0,
    };
    let client = HubClient::new(hub, &authority, &keys::new_authority("windlass")?, None)?;
    let request = client.post("hubs").json(&application);
    let HubAdmission { keys, roster } = call(request.timeout(Duration::from_secs(30))).await?;
    site.set_store_release(&roster.build.store_release);
    files::create_dir(&home.state, 0o700)?;
    files::create_dir(&home.downloads, 0o755)?;
    for folder in [home.store(), home.hub_folder().0] {
        files::create_dir(&folder, 0o700)?;
    }
    files::save(&home.store_keys(), &keys)?;
    files::save(&home.hub_folder().roster(), &roster)?;
    home.save_site(&site)?;
    Ok(site)
}
