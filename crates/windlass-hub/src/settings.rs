//! What a hub is started with.

use std::net::SocketAddrV4;
use std::path::PathBuf;
use std::time::Duration;

use windlass_api::hubs::Member;
use windlass_api::objects::ReleaseSpec;
use windlass_api::{HubAddress, Uid};
use windlass_provider::sandbox::bridge::Bridge;

/// A store that runs on the hub's machine, for the hub alone.
#[derive(Clone, Debug)]
pub struct OwnStore {
    /// Its API server's port.
    pub api_port: u16,
    /// Its etcd's client port.
    pub etcd_port: u16,
    /// The file of its keys.
    pub keys: PathBuf,
    /// This hub's place among several, once it has been opened to others.
    pub member: Option<Member>,
}

/// Where a hub serves its web console.
#[derive(Clone, Debug)]
pub enum Console {
    /// Nowhere.
    Off,
    /// To its own machine.
    Loopback,
    /// As this file says.
    Site(PathBuf),
}

/// What a hub is started with.
#[derive(Clone, Debug)]
pub struct Settings {
    /// The kubeconfig of its store.
    pub kubeconfig: PathBuf,
    /// Tells it from other hubs that share its store.
    pub id: Uid,
    /// Where it listens for agents and operators.
    pub listen: SocketAddrV4,
    /// Where it serves metrics and its health, if anywhere.
    pub metrics: Option<std::net::SocketAddr>,
    /// Where it serves its web console.
    pub console: Console,
    /// Where agents and operators are told that it is.
    pub address: HubAddress,
    /// Its own folder, for the blobs that users upload.
    pub folder: PathBuf,
    /// The download cache.
    pub cache: PathBuf,
    /// The folder of its sandboxes.
    pub sandboxes: PathBuf,
    /// The folder where commands leave clusters' kubeconfigs.
    pub kubeconfigs: PathBuf,
    /// The bridge of its sandboxes, if it runs any.
    pub bridge: Option<Bridge>,
    /// The release that its store runs from, which stays in the cache whatever Releases there are.
    pub store_release: ReleaseSpec,
    /// Its store, if that is its own.
    pub store: Option<OwnStore>,
    /// The folder of the backups for which no user has named a place.
    pub backups: PathBuf,
    /// How long its own certificate lasts.
    pub certificate_life: Duration,
}

#[cfg(test)]
impl Settings {
    /// Those of a hub that never starts, with its files below `folder`.
    pub(crate) fn sample(folder: &std::path::Path) -> Self {
        Self {
            kubeconfig: PathBuf::new(),
            id: Uid::random(),
            listen: "127.0.0.1:1".parse().unwrap(),
            metrics: None,
            console: Console::Off,
            address: "127.0.0.1:1".parse().unwrap(),
            folder: folder.join("hub"),
            cache: folder.join("cache"),
            sandboxes: folder.join("sandboxes"),
            kubeconfigs: folder.join("kubeconfigs"),
            bridge: None,
            store_release: windlass_release::catalogue::newest().spec.clone(),
            store: None,
            backups: folder.join("backups"),
            certificate_life: Duration::ZERO,
        }
    }
}
