//! Stopping the hub, the sandboxes and the store. It runs as root.

use anyhow::{Result, bail};
use futures::future::try_join_all;
use windlass_agent::{Folder, halt};
use windlass_api::protocol::Component;
use windlass_control_plane::supervisor::Supervisor;
use windlass_linux::{files, systemd};
use windlass_provider::sandbox::Sandbox;

use super::control::{self, PARTS};
use crate::home::{Home, KEEPER_SOCKET, Runner};

pub async fn without_keeper(home: &Home, purge: bool) -> Result<()> {
    let runner = home.existing_site()?.runner;
    let hub_folder = std::fs::File::open(home.hub_folder().0);
    if runner == Runner::User && hub_folder.is_ok_and(|folder| folder.try_lock().is_err()) {
        bail!("`windlass hub` is running; stop it first");
    }
    if runner == Runner::Service {
        systemd::HUB.stop().await?;
    }
    everything(home, &mut control::supervisor(home), purge).await
}

/// The hub goes first, so that it sees nothing fail and changes no object. Then pods end, and then control planes.
pub async fn everything(home: &Home, supervisor: &mut Supervisor, purge: bool) -> Result<()> {
    let _lock = control::lock(home)?;
    let site = home.existing_site()?;
    supervisor.stop(Component::Hub).await?;
    windlass_control_plane::end_rehearsals(&home.hub_folder().rehearsals()).await?;
    if !purge {
        halt_sandboxes(home, false).await?;
        halt_sandboxes(home, true).await?;
    }
    // Without the bridge, a launcher that has outlived the hub can start nothing.
    if let Some(bridge) = site.bridge() {
        bridge.remove(site.hub_port).await?;
    }
    let sandboxes = Sandbox::all(&home.sandboxes())?;
    if purge {
        try_join_all(sandboxes.iter().map(|(_, sandbox)| sandbox.destroy())).await?;
    } else {
        try_join_all(sandboxes.iter().map(|(_, sandbox)| sandbox.stop())).await?;
    }
    for part in PARTS {
        if purge {
            supervisor.kill(part).await?;
        } else {
            supervisor.stop(part).await?;
        }
    }
    if !purge {
        return Ok(files::remove(&home.state.join(KEEPER_SOCKET))?);
    }
    if site.runner == Runner::Service {
        systemd::HUB.uninstall().await?;
    }
    home.purge()
}

/// Ends what runs in the sandboxes of control planes, or in the others.
async fn halt_sandboxes(home: &Home, of_control_planes: bool) -> Result<()> {
    let mut agents = Vec::new();
    for (_, sandbox) in Sandbox::all(&home.sandboxes())? {
        if matches!(sandbox.spec(), Ok(Some(spec)) if spec.has_priority == of_control_planes) {
            agents.push(Folder(sandbox.agent_folder()));
        }
    }
    try_join_all(agents.iter().map(halt)).await?;
    Ok(())
}
