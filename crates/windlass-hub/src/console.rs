//! The web console's place in the hub. Whatever goes wrong with it, the hub runs on.

use std::convert::Infallible;
use std::net::{Ipv4Addr, SocketAddr};
use std::path::PathBuf;
use std::sync::Arc;

use tokio::sync::watch;
use windlass_api::hubs::Standing;
use windlass_api::{Flaw, HubAddress, Name};
use windlass_console::{Backend, Entrance};
use windlass_explain::Snapshot;
use windlass_plan::World;

use crate::hub::Hub;
use crate::settings::{Console, Settings};

pub(crate) fn folder(settings: &Settings) -> PathBuf {
    settings.folder.join("console")
}

/// Where other machines reach the console, if they do.
pub(crate) fn open_address(settings: &Settings) -> Option<SocketAddr> {
    let Console::Site(file) = &settings.console else {
        return None;
    };
    windlass_console::Settings::read(file).ok()?.open_address()
}

/// The console, with its port; or why there is none.
pub(crate) async fn open(settings: &Settings) -> Result<Arc<Entrance>, String> {
    let open = async {
        let site = match &settings.console {
            Console::Off => anyhow::bail!(
                "it was started with WINDLASS_CONSOLE=off; start it again without that"
            ),
            Console::Loopback => None,
            Console::Site(file) => Some(windlass_console::Settings::read(file)?),
        };
        Entrance::open(site, &folder(settings)).await
    };
    let opened = open
        .await
        .map_err(|error| format!("the hub serves no console: {error:#}"));
    opened
        .map(Arc::new)
        .inspect_err(|why| tracing::warn!("{why}"))
}

pub(crate) async fn serve(hub: &Arc<Hub>) -> Infallible {
    if let Ok(entrance) = &hub.console {
        let Err(error) = windlass_console::serve(entrance.clone(), hub.clone()).await;
        tracing::warn!("the console has stopped: {error:#}");
    }
    std::future::pending().await
}

impl Backend for Hub {
    fn store(&self) -> kube::Client {
        self.client.clone()
    }

    fn local_address(&self) -> HubAddress {
        let listen = self.settings.listen;
        let address = if listen.ip().is_unspecified() {
            Ipv4Addr::LOCALHOST
        } else {
            *listen.ip()
        };
        HubAddress {
            host: Name::of_address(address),
            port: listen.port(),
        }
    }

    fn subnet(&self) -> Option<ipnet::Ipv4Net> {
        Some(self.settings.bridge?.subnet)
    }

    fn is_paused(&self) -> bool {
        Hub::is_paused(self)
    }

    fn hubs(&self) -> Vec<Standing> {
        let standings = self.group.as_ref().map(|it| it.standings.borrow().clone());
        standings.unwrap_or_default()
    }

    fn snapshot(&self) -> Snapshot {
        self.world(as_stored)
    }

    fn changes(&self) -> watch::Receiver<()> {
        self.store_changes.subscribe()
    }
}

/// The objects as a user would read them from the store: with their newest specs, whether or not those are accepted.
fn as_stored(world: &World) -> Snapshot {
    let mut snapshot = Snapshot {
        objects: world.objects.clone(),
        ..Snapshot::default()
    };
    for (subject, edit) in &world.edits {
        snapshot.put(subject.clone(), edit.clone());
    }
    for subject in world.unreadable.keys() {
        let fix = format!("`windlass why {subject}` names the field");
        snapshot.put(
            subject.clone(),
            Err(Flaw::new("spec", "cannot be read", fix)),
        );
    }
    snapshot
}
