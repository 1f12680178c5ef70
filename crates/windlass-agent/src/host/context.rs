//! What every task of one agent shares: its folder, its settings and its way to the hub.

use std::time::Duration;

use anyhow::Result;
use reqwest::RequestBuilder;
use windlass_api::Digest;
use windlass_api::objects::{Download, ReleaseSpec};
use windlass_api::protocol::AgentSettings;
use windlass_client::hub::HubClient;
use windlass_linux::files;
use windlass_release::{Cache, Installed, Source};

use super::folder::Folder;
use crate::error::Error;

pub(crate) struct Host {
    pub folder: Folder,
    pub settings: AgentSettings,
    pub hub: HubClient,
}

impl Host {
    pub fn open(folder: Folder) -> Result<Self, Error> {
        let Some(settings) = files::load::<AgentSettings>(&folder.settings())? else {
            return Err(Error::NotAHost(folder.settings()));
        };
        let identity = folder.identity()?;
        let hub = HubClient::new(&settings.hub, &settings.authority, &identity, None);
        Ok(Self {
            folder,
            settings,
            hub: hub.map_err(anyhow::Error::from)?,
        })
    }

    pub fn cache(&self) -> Cache {
        Cache::new(self.folder.0.join("cache"))
    }

    /// A request to the hub for one blob.
    pub fn blob(&self, digest: Digest) -> RequestBuilder {
        let request = self.hub.get(&format!("blobs/{digest}"));
        request.timeout(Duration::from_secs(600))
    }

    /// The release, if all of it is at hand.
    pub fn installed(&self, release: &ReleaseSpec) -> Option<Installed> {
        let shared = self.settings.shared_cache.as_ref();
        let shared = shared.and_then(|folder| Cache::new(folder).installed(release));
        shared.or_else(|| self.cache().installed(release))
    }

    pub async fn install(&self, release: &ReleaseSpec) -> Result<Installed> {
        match self.installed(release) {
            Some(installed) => Ok(installed),
            None => Ok(self.cache().install(release, self, |_, _| ()).await?),
        }
    }
}

impl Source for Host {
    fn request(&self, download: &Download) -> windlass_release::Result<RequestBuilder> {
        Ok(self.blob(download.sha256))
    }
}
