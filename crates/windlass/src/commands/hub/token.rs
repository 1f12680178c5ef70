//! `hub token`: opens this hub to others, and invites one.

use std::net::Ipv4Addr;
use std::num::NonZeroUsize;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use windlass_actions::token::{self, Terms};
use windlass_api::hubs::Roster;
use windlass_client::peers::own_build;
use windlass_client::records::ROSTER;
use windlass_linux::files;

use crate::arguments::duration;
use crate::commands::join::node_address;
use crate::home::{Home, Runner, Site};
use crate::local::{control, root, start};
use crate::session::Session;
use crate::ui::{note, print, refuse};

#[derive(clap::Args)]
pub struct Arguments {
    /// How long it works
    #[arg(long, default_value = "1h", value_parser = duration)]
    ttl: Duration,
    /// The address at which other hubs reach this one, the first time [default: the one that --advertise leads to]
    #[arg(long)]
    node_address: Option<Ipv4Addr>,
    /// Use sudo without asking
    #[arg(short, long)]
    yes: bool,
}

pub async fn run(home: &Home, arguments: Arguments) -> Result<()> {
    if home.site()?.is_none() {
        refuse!("there is no hub on this machine; make the first with `windlass hub install`");
    }
    let site = home.site_with_store("keep the hub running")?;
    if site.runner != Runner::Service {
        refuse!(
            "this hub runs sandboxes, which no other machine could take over; only a hub of `windlass hub install` can be joined"
        );
    }
    if root::rerun(home, "to open the store to other hubs", &[], arguments.yes)? {
        return Ok(());
    }
    let mut session = Session::open(home).await?;
    if session.is_paused() {
        bail!("the hub is paused until `windlass hub resume`");
    }
    match (site.node, arguments.node_address) {
        (Some(node), Some(asked)) if asked != node => {
            refuse!("--node-address: the other hubs know this one as {node}, which cannot change")
        }
        (Some(_), _) => {}
        (None, asked) => open(home, site, &session, asked).await?,
    }
    if session.hubs().is_empty() {
        start::replace_service(home, None).await?;
        session = control::until_hub_answers(home).await?;
    }
    let terms = Terms {
        ttl: arguments.ttl,
        uses: NonZeroUsize::MIN,
        approve: false,
        labels: Default::default(),
        namespaces: Vec::new(),
        is_for_hub: true,
    };
    let (invitation, command) = token::create(&session, terms).await?;
    note(format!(
        "This works once, until {:.0}. Whoever has it gets every key of every cluster. Run it on the new hub's machine:",
        invitation.expires
    ));
    print(command);
    Ok(())
}

/// Has the store's etcd listen on the machine's own address, from the keeper's next start.
async fn open(
    home: &Home,
    mut site: Site,
    session: &Session,
    asked: Option<Ipv4Addr>,
) -> Result<()> {
    let build = own_build(site.store_release()?)?;
    if control::hub_binary(home)? != build.binary {
        refuse!("the hub runs another binary than this one; first run `windlass hub upgrade`");
    }
    let advertised = site.advertise.as_ref().context("the hub has no address")?;
    site.node = Some(node_address(advertised, asked).await?);
    let roster = Roster {
        members: Vec::from_iter(site.member()),
        build,
        next: None,
    };
    ROSTER.save(&session.client, &roster).await?;
    files::save(&home.hub_folder().roster(), &roster)?;
    home.save_site(&site)?;
    for member in &roster.members {
        note(format!(
            "The hub and its store restart once. Other hubs must be able to reach {} at the ports {}, {} and {}.",
            member.node, member.hub_port, member.etcd_port, member.etcd_peer_port
        ));
    }
    Ok(())
}
