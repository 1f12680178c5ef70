//! `down`. The keeper does the work, so the user needs root only if the keeper is gone.

use anyhow::{Result, bail};
use windlass_agent::supervisor::Supervisor;
use windlass_api::Meta;
use windlass_api::protocol::Component;
use windlass_provider::sandbox::Sandbox;
use windlass_system::network::Netlink;
use windlass_system::{files, systemd};

use super::keeper::{
    Order, PARTS, {self},
};
use super::root;
use crate::home::{Home, KEEPER_SOCKET, Runner, Site};
use crate::output::{BadInput, confirm, note};
use crate::progress::Board;
use crate::session::Session;

pub async fn request(home: &Home, purge: bool, yes: bool) -> Result<()> {
    let Some(site) = home.site()? else {
        note(format_args!("There is no hub in {}.", home.state.display()));
        return Ok(());
    };
    if purge
        && !yes
        && confirm(&format!(
            "Delete every cluster in {}, with its data?",
            home.state.display()
        )) == Some(false)
    {
        bail!("nothing was changed");
    }
    if purge
        && site.runner != Runner::User
        && let Ok(session) = Session::open(home).await
    {
        let hosts = session
            .snapshot()
            .await
            .map(|snapshot| snapshot.objects.hosts);
        for host in hosts
            .or_else(|error| {
                if yes {
                    Ok(Default::default())
                } else {
                    Err(error)
                }
            })?
            .values()
        {
            match !host.spec.provider.is_sandbox() && !host.spec.bindings.is_empty() {
                true if yes => note(format_args!(
                    "warning: {} is left running, with no hub",
                    host.subject()
                )),
                true => bail!(BadInput(format!(
                    "{} would keep running a cluster that no hub knows; delete that first, or add --yes",
                    host.subject()
                ))),
                false => {}
            }
        }
    }
    if keeper::is_running(home) {
        let step = Board::default().step("stopping the hub, the sandboxes and the store");
        if let Some(complaint) = keeper::order(home, &Order::Down { purge })? {
            bail!("{complaint}");
        }
        step.finish();
    } else if purge || has_bridge(&site).await? || home.state.join(KEEPER_SOCKET).exists() {
        if !root::is_root() {
            note("The keeper is not running, so clearing up takes sudo.");
        }
        root::run(
            home,
            ["internal", "stop"]
                .into_iter()
                .chain(purge.then_some("--purge")),
        )?;
    }
    note(match purge {
        true => format!(
            "Deleted. On this machine, only the downloads in {} remain.",
            home.downloads.display()
        ),
        false => "Stopped. `windlass up` brings everything back with its data.".into(),
    });
    Ok(())
}

async fn has_bridge(site: &Site) -> Result<bool> {
    let Some(bridge) = site.bridge() else {
        return Ok(false);
    };
    Ok(Netlink::open()?.find(&bridge.name()).await?.is_some())
}

pub async fn without_keeper(home: &Home, purge: bool) -> Result<()> {
    let (runner, folder) = (
        home.existing_site()?.runner,
        std::fs::File::open(home.hub_settings()?.folder),
    );
    if runner == Runner::User && folder.is_ok_and(|folder| folder.try_lock().is_err()) {
        bail!("`windlass hub` is running; stop it first");
    } else if runner == Runner::Service {
        systemd::HUB.stop().await?;
    }
    everything(home, &mut Supervisor::new(home.store(), |_, _| ()), purge).await
}

/// The hub goes first, so that it sees nothing fail and changes no object. Then pods end, and then control planes.
pub async fn everything(home: &Home, supervisor: &mut Supervisor, purge: bool) -> Result<()> {
    let _turn = keeper::take_turn(home)?;
    let site = home.existing_site()?;
    supervisor.stop(Component::Hub).await?;
    windlass_hub::end_rehearsals(&home.hub_folder()).await?;
    for is_control_plane in [false, true].into_iter().filter(|_| !purge) {
        let mut sandboxes = Sandbox::all(&home.sandboxes())?;
        sandboxes.retain(|(_, it)| {
            it.spec()
                .is_ok_and(|spec| spec.is_some_and(|it| it.has_priority == is_control_plane))
        });
        futures::future::try_join_all(sandboxes.iter().map(|(_, sandbox)| sandbox.halt())).await?;
    }
    // Without the bridge, a launcher that has outlived the hub can start nothing.
    if let Some(bridge) = site.bridge() {
        bridge.remove(site.hub_port).await?;
    }
    let sandboxes = Sandbox::all(&home.sandboxes())?;
    let stops = sandboxes.iter().map(async |(_, sandbox)| {
        if purge {
            sandbox.destroy().await
        } else {
            sandbox.stop().await
        }
    });
    futures::future::try_join_all(stops).await?;
    for part in PARTS {
        supervisor.stop(part).await?;
    }
    if purge && site.runner == Runner::Service {
        systemd::HUB.uninstall().await?;
    }
    if purge {
        home.purge()
    } else {
        files::remove(&home.state.join(KEEPER_SOCKET))
    }
}
