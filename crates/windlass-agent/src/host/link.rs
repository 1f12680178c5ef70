//! The agent's way to the hub: which CAs it trusts, and at which of the hub's addresses it calls.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::Result;
use futures::future::select_ok;
use tokio::sync::{Notify, watch};
use tokio::time::timeout;
use windlass_api::protocol::{AgentSettings, Directory, Identity};
use windlass_api::{Digest, HubAddress};
use windlass_client::hub::{HubClient, digest_of, send};
use windlass_linux::{Backoff, files};

/// A hub that loses its power closes no connection. With these, the agent has noticed by the time that another is active.
const TRY_EVERY: Duration = Duration::from_secs(5);
const PATIENCE: Duration = Duration::from_secs(3);

pub(crate) struct Link {
    identity: Identity,
    file: PathBuf,
    way: watch::Sender<Way>,
    doubted: Notify,
}

#[derive(Clone)]
pub(crate) struct Way {
    pub settings: AgentSettings,
    /// The digest of the [`Directory`] that those settings hold.
    pub knows: Digest,
    pub client: HubClient,
    address: HubAddress,
}

impl Way {
    fn new(settings: AgentSettings, address: HubAddress, identity: &Identity) -> Result<Self> {
        let knows = digest_of(&Directory {
            addresses: settings.addresses.clone(),
            authority: settings.authority.clone(),
        });
        let client = HubClient::new(&address, &settings.authority, identity, None)?;
        Ok(Self {
            settings,
            knows,
            client,
            address,
        })
    }

    /// A standby passes the call on, so only an active hub's answer counts.
    async fn try_out(self) -> Result<Self> {
        let answer = send(self.client.get("greeting").timeout(PATIENCE)).await?;
        answer.bytes().await?;
        Ok(self)
    }
}

impl Link {
    /// `file` is where the settings are kept.
    pub fn new(file: PathBuf, settings: AgentSettings, identity: Identity) -> Result<Self> {
        let way = Way::new(settings.clone(), settings.hub, &identity)?;
        Ok(Self {
            identity,
            file,
            way: watch::Sender::new(way),
            doubted: Notify::new(),
        })
    }

    pub fn way(&self) -> watch::Ref<'_, Way> {
        self.way.borrow()
    }

    /// It changes when calls that are under way may never be answered, and new ones will.
    pub fn changes(&self) -> watch::Receiver<Way> {
        self.way.subscribe()
    }

    /// Runs `call`, and starts it again whenever the way changes meanwhile.
    pub async fn following<F: Future>(&self, call: impl Fn() -> F) -> F::Output {
        let mut changes = self.changes();
        loop {
            tokio::select! {
                outcome = call() => return outcome,
                Ok(()) = changes.changed() => {}
            }
        }
    }

    /// Takes the hub's word for where it is, and which CAs are its own.
    pub fn learn(&self, directory: Directory) -> Result<()> {
        let Way {
            mut settings,
            address,
            ..
        } = self.way().clone();
        // The hub that this host has joined may be among those that a restored one has left behind.
        if directory.addresses.is_empty() && !settings.addresses.is_empty() {
            settings.hub = address.clone();
        }
        settings.addresses = directory.addresses;
        settings.authority = directory.authority;
        let way = Way::new(settings, address, &self.identity)?;
        files::save(&self.file, &way.settings)?;
        self.way.send_replace(way);
        Ok(())
    }

    /// Has the present address tried at once, since a call has failed.
    pub fn doubt(&self) {
        self.doubted.notify_one();
    }

    /// Moves to an address that answers, whenever the present one does not. It does nothing while there is only one.
    pub async fn keep_working(&self) {
        let mut changes = self.changes();
        let has_choice = |way: &Way| {
            let mut all = way.settings.addresses.iter().chain([&way.settings.hub]);
            all.any(|address| *address != way.address)
        };
        while changes.wait_for(has_choice).await.is_ok() {
            let present = self.way().clone();
            if present.try_out().await.is_err() {
                self.find().await;
            }
            let _ = timeout(TRY_EVERY, self.doubted.notified()).await;
        }
    }

    async fn find(&self) {
        let mut backoff = Backoff::new(Duration::from_millis(250), Duration::from_secs(2));
        loop {
            let Way {
                settings, knows, ..
            } = self.way().clone();
            let mut all = settings.addresses.clone();
            all.extend((!all.contains(&settings.hub)).then(|| settings.hub.clone()));
            let try_out = async |address| {
                let way = Way::new(settings.clone(), address, &self.identity)?;
                way.try_out().await
            };
            let tries = all.into_iter().map(|address| Box::pin(try_out(address)));
            if let Ok((way, _)) = select_ok(tries).await
                && self.way().knows == knows
            {
                tracing::info!("the hub answers at {}", way.address);
                self.way.send_replace(way);
                return;
            }
            tokio::time::sleep(backoff.pause()).await;
        }
    }
}
