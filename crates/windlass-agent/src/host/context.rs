//! What every task of one agent shares: its folder, its settings and its way to the hub.

use std::path::Path;
use std::time::Duration;

use anyhow::Result;
use reqwest::RequestBuilder;
use serde::Serialize;
use serde::de::IgnoredAny;
use windlass_api::Digest;
use windlass_api::objects::{Download, ReleaseSpec};
use windlass_api::protocol::{AgentSettings, Identity, Issued};
use windlass_client::hub::HubClient;
use windlass_linux::files;
use windlass_release::{Cache, Installed, Source};

use super::folder::Folder;
use super::link::Link;
use crate::error::Error;

pub(crate) struct Host {
    pub folder: Folder,
    /// As they were when the agent started.
    pub settings: AgentSettings,
    pub link: Link,
    identity: Identity,
}

impl Host {
    pub fn open(folder: Folder) -> Result<Self, Error> {
        let Some(settings) = files::load::<AgentSettings>(&folder.settings())? else {
            return Err(Error::NotAHost(folder.settings()));
        };
        let identity = folder.identity()?;
        let link = Link::new(folder.settings(), settings.clone(), identity.clone())?;
        Ok(Self {
            folder,
            settings,
            link,
            identity,
        })
    }

    /// Writes again what the next start of the agent needs, where that has been lost or damaged.
    pub fn mend_files(&self, assignment: Option<&Issued>) -> Result<()> {
        fn mend(path: &Path, content: &impl Serialize) -> Result<()> {
            if files::load_unless_damaged::<IgnoredAny>(path)?.is_none() {
                files::save(path, content)?;
            }
            Ok(())
        }
        mend(
            &self.folder.0.join(AgentSettings::IDENTITY_FILE),
            &self.identity,
        )?;
        mend(&self.folder.settings(), &self.link.way().settings)?;
        assignment.map_or(Ok(()), |held| mend(&self.folder.assignment(), held))
    }

    pub fn hub(&self) -> HubClient {
        self.link.way().client.clone()
    }

    pub fn cache(&self) -> Cache {
        Cache::new(self.folder.0.join("cache"))
    }

    /// A request to the hub for one blob.
    pub fn blob(&self, digest: Digest) -> RequestBuilder {
        let request = self.hub().get(&format!("blobs/{digest}"));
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
