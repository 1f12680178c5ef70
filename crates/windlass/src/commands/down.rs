//! `down`. The keeper does the work, so the user needs root only if the keeper is gone.

use anyhow::{Context, Result, bail};
use windlass_api::Meta;
use windlass_linux::network::Netlink;
use windlass_plan::Objects;

use crate::home::{Home, KEEPER_SOCKET, Runner, Site};
use crate::local::control::{self, Order};
use crate::local::root;
use crate::session::Session;
use crate::ui::{Spinner, confirm, note, refuse};

#[derive(clap::Args)]
pub struct Arguments {
    /// Also delete every cluster and all state, leaving only the download cache
    #[arg(long)]
    purge: bool,
    /// Do not ask first
    #[arg(short, long)]
    yes: bool,
}

pub async fn run(Arguments { purge, yes }: Arguments) -> Result<()> {
    let home = &Home::find()?;
    let state = home.state.display();
    let Some(site) = home.site()? else {
        note(format!("There is no hub in {state}."));
        return Ok(());
    };
    if purge && site.node.is_some() && has_other_hubs(home, &site).await {
        refuse!("other hubs share this one's store; run `windlass hub leave`");
    }
    let question = format!("Delete every cluster in {state}, with its data?");
    if purge && !yes && confirm(&question) == Some(false) {
        bail!("nothing was changed");
    }
    if purge && site.runner != Runner::User {
        check_for_busy_hosts(home, yes).await?;
    }
    if home.keeper_is_running() {
        let spinner = Spinner::start("stopping the hub, its store and any sandboxes");
        if let Some(complaint) = control::order(home, &Order::Down { purge })? {
            bail!(complaint);
        }
        spinner.finish();
    } else if purge || has_bridge(&site).await? || home.state.join(KEEPER_SOCKET).exists() {
        if !root::is_root() {
            note("The keeper is not running, so clearing up takes sudo.");
        }
        let mut words = vec!["internal", "stop"];
        if purge {
            words.push("--purge");
        }
        root::run(home, words)?;
    }
    let downloads = home.downloads.display();
    note(if purge {
        format!("Deleted. On this machine, only the downloads in {downloads} remain.")
    } else {
        "Stopped. `windlass up` brings everything back with its data.".into()
    });
    Ok(())
}

/// A store that does not answer may have lost them for good.
async fn has_other_hubs(home: &Home, site: &Site) -> bool {
    let session = Session::open_quickly(home).await;
    session.is_ok_and(|it| it.hubs().iter().any(|hub| Some(hub.node) != site.node))
}

/// Servers and VMs outlive a purge, with all that they run.
async fn check_for_busy_hosts(home: &Home, yes: bool) -> Result<()> {
    let objects = if yes {
        // They are only for warnings, so a store that is broken does not hold the purge.
        let objects =
            async { anyhow::Ok(Session::open_quickly(home).await?.snapshot().await?.objects) };
        objects.await.unwrap_or_default()
    } else {
        let unknown =
            "cannot tell whether servers or VMs still run clusters; add --yes to purge anyway";
        objects_if_running(home).await.context(unknown)?
    };
    for host in objects.hosts.values() {
        if host.spec.provider.is_sandbox() || host.spec.bindings.is_empty() {
            continue;
        }
        let host = host.subject();
        if !yes {
            refuse!(
                "{host} would keep running a cluster that no hub knows; delete that first, or add --yes"
            );
        }
        note(format!("warning: {host} is left running, with no hub"));
    }
    Ok(())
}

async fn objects_if_running(home: &Home) -> Result<Objects> {
    Ok(match Session::open_if_running(home).await? {
        Some(session) => session.snapshot().await?.objects,
        None => Objects::default(),
    })
}

async fn has_bridge(site: &Site) -> Result<bool> {
    let Some(bridge) = site.bridge() else {
        return Ok(false);
    };
    Ok(Netlink::open()?.find(&bridge.name()).await?.is_some())
}
