//! Waiting for the Lease, and passing callers on to the hub that has it.

use std::net::SocketAddrV4;
use std::time::Duration;

use anyhow::Result;
use kube::Client;
use tokio::sync::watch;
use windlass_api::Uid;
use windlass_linux::files;

use crate::console;
use crate::group::Group;
use crate::install::{Candidate, Lease, Outcome, Pace};
use crate::serve::{self, Role};
use crate::settings::Settings;

const LOOK_EVERY: Duration = Duration::from_millis(500);

pub(crate) fn pace(settings: &Settings, group: Option<&Group>) -> Pace {
    match group.map(|group| group.roster.borrow().members.len()) {
        Some(2..) => Pace::WITH_STANDBYS,
        _ if settings.store.is_some() => Pace::ALONE,
        _ => Pace::REPLACEABLE,
    }
}

pub(crate) async fn until_active(
    settings: &Settings,
    client: &Client,
    group: Option<&Group>,
    role: &watch::Sender<Role>,
) -> Result<Lease> {
    let relaying = async {
        if let Some(address) = group.and_then(|_| console::open_address(settings)) {
            let Err(error) = serve::relay(address, role.subscribe()).await;
            tracing::warn!("cannot pass browsers on to the active hub: {error:#}");
        }
        std::future::pending().await
    };
    let lease = tokio::select! {
        lease = take_lease(settings, client, group, role) => lease,
        never = relaying => never,
    };
    role.send_replace(Role::Starting);
    lease
}

async fn take_lease(
    settings: &Settings,
    client: &Client,
    group: Option<&Group>,
    role: &watch::Sender<Role>,
) -> Result<Lease> {
    // The folder's lock shows that no other hub with this ID runs, so its own Lease is taken over without waiting.
    let mut candidate = Candidate::new(client, settings.id);
    loop {
        let is_fit = group.is_none_or(|group| group.unfitness().is_none());
        let active = match candidate
            .try_once(is_fit.then(|| pace(settings, group)))
            .await
        {
            Ok(Outcome::Taken(lease)) => return Ok(*lease),
            Ok(Outcome::Held(holder)) => address_of(group, holder),
            Err(error) if group.is_none() => return Err(error),
            Err(_) => None,
        };
        if !matches!(*role.borrow(), Role::Standby(known) if known == active) {
            match active {
                Some(active) => {
                    tracing::info!("standing by for the hub at {active}");
                    // No one could end this hub's sessions while another serves the console.
                    files::remove(&console::folder(settings))?;
                }
                None => tracing::info!("standing by, and no active hub is known"),
            }
            role.send_replace(Role::Standby(active));
        }
        tokio::time::sleep(LOOK_EVERY).await;
    }
}

fn address_of(group: Option<&Group>, hub: Option<Uid>) -> Option<SocketAddrV4> {
    let roster = group?.roster.borrow();
    let member = roster.member(hub?)?;
    Some(SocketAddrV4::new(member.node, member.hub_port))
}
