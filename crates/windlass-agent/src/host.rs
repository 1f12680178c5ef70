//! What an agent is told once, and where it keeps things.

use std::fs::File;
use std::path::PathBuf;

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};
use windlass_api::objects::{Download, ReleaseSpec};
use windlass_api::protocol::Identity;
use windlass_api::{HubAddress, Uid};
use windlass_release::{Cache, Installed, Source};
use windlass_system::tls::HubClient;
use windlass_system::{files, keys};

/// What an agent is told once.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Settings {
    /// Where the hub is.
    pub hub: HubAddress,
    /// The hub's CA, in PEM form. No other is trusted.
    pub authority: String,
    /// Whether this host shares its kernel and disk with others.
    pub is_sandbox: bool,
    /// A read-only cache to take releases from, before asking the hub.
    pub shared_cache: Option<PathBuf>,
}

/// All that an agent keeps in its folder.
const ENTRIES: [&str; 9] = [
    "halt.sock",
    "machines",
    "cache",
    "agents",
    "assignment.json",
    "agent.log",
    "agent.log.1",
    "settings.json",
    "identity.json",
];

/// An agent's state folder.
#[derive(Clone, Debug)]
pub struct Folder(pub PathBuf);

impl Folder {
    /// Where it is on every host.
    pub const USUAL: &str = "/var/lib/windlass";

    /// Where the agent's [`Settings`] are.
    pub fn settings(&self) -> PathBuf {
        self.0.join("settings.json")
    }

    /// Where the agent's own output goes.
    pub fn log(&self) -> PathBuf {
        self.0.join("agent.log")
    }

    /// The host's key, which is made on first use and never leaves this folder.
    pub fn identity(&self) -> Result<Identity> {
        files::load_or_save(&self.0.join("identity.json"), || {
            keys::new_authority("windlass agent")
        })
    }

    /// Makes this the folder of a host of that hub. An earlier hub's assignment would outrank the new one's, so it goes.
    pub fn settle(&self, settings: &Settings) -> Result<()> {
        files::remove(&self.assignment())?;
        files::save(&self.settings(), settings)
    }

    /// Held by the one agent, or the one `leave`, that works in this folder.
    pub fn lock(&self) -> Result<File> {
        let folder = File::open(&self.0)?;
        folder.try_lock().ok().with_context(|| {
            format!("an agent is running in {}; stop it first", self.0.display())
        })?;
        Ok(folder)
    }

    /// A file under one of an agent's names, in a folder where no agent has been. `remove` would delete it.
    pub fn foreign_entry(&self) -> Option<PathBuf> {
        let present = ENTRIES
            .iter()
            .map(|entry| self.0.join(entry))
            .find(|path| path.symlink_metadata().is_ok());
        present.filter(|_| !self.has_identity())
    }

    /// Whether an agent, or a `join` that was refused, has made a key here.
    pub fn has_identity(&self) -> bool {
        matches!(
            files::load::<Identity>(&self.0.join("identity.json")),
            Ok(Some(_))
        )
    }

    /// Removes what an agent keeps here, once its Machines have been wiped.
    pub fn remove(&self) -> Result<()> {
        ENTRIES
            .iter()
            .try_for_each(|entry| files::remove(&self.0.join(entry)))?;
        let _ = std::fs::remove_dir(&self.0);
        Ok(())
    }

    /// The Machines of which anything is on this host.
    pub fn machines(&self) -> Vec<Uid> {
        let entries = std::fs::read_dir(self.0.join("machines"))
            .into_iter()
            .flatten()
            .flatten();
        entries
            .filter_map(|entry| entry.file_name().to_str()?.parse().ok())
            .collect()
    }

    pub(crate) fn assignment(&self) -> PathBuf {
        self.0.join("assignment.json")
    }

    pub(crate) fn machine(&self, machine: Uid) -> PathBuf {
        self.0.join("machines").join(machine.to_string())
    }
}

/// What every task of one agent shares.
pub(crate) struct Host {
    pub folder: Folder,
    pub settings: Settings,
    pub hub: HubClient,
}

impl Host {
    pub fn open(folder: Folder) -> Result<Self> {
        let settings: Settings = files::load(&folder.settings())?.with_context(|| {
            format!(
                "this machine is not a Windlass host: there is no {}",
                folder.settings().display()
            )
        })?;
        let hub = HubClient::new(
            &settings.hub,
            &settings.authority,
            &folder.identity()?,
            None,
        )?;
        Ok(Self {
            folder,
            settings,
            hub,
        })
    }

    pub fn cache(&self) -> Cache {
        Cache::new(self.folder.0.join("cache"))
    }

    /// A request to the hub for one blob.
    pub fn blob(&self, digest: windlass_api::Digest) -> reqwest::RequestBuilder {
        self.hub
            .get(&format!("blobs/{digest}"))
            .timeout(std::time::Duration::from_secs(600))
    }

    /// The release, if all of it is at hand.
    pub fn installed(&self, release: &ReleaseSpec) -> Option<Installed> {
        let shared = self
            .settings
            .shared_cache
            .as_ref()
            .and_then(|shared| Cache::new(shared).installed(release));
        shared.or_else(|| self.cache().installed(release))
    }

    pub async fn install(&self, release: &ReleaseSpec) -> Result<Installed> {
        match self.installed(release) {
            Some(installed) => Ok(installed),
            None => self.cache().install(release, self, |_, _| ()).await,
        }
    }
}

impl Source for Host {
    fn request(&self, download: &Download) -> Result<reqwest::RequestBuilder> {
        Ok(self.blob(download.sha256))
    }
}
