//! What every task of the hub shares.

use std::sync::Arc;
use std::time::Duration;

use kube::{Api, Client};
use tokio::sync::{RwLock, Semaphore, watch};
use windlass_api::Digest;
use windlass_api::hubs::SharedFile;
use windlass_api::protocol::{Directory, Identity};
use windlass_client::hub::digest_of;
use windlass_client::hub_folder::HubFolder;
use windlass_plan::World;
use windlass_provider::Providers;
use windlass_release::{Blobs, Cache};

use crate::group::Group;
use crate::settings::Settings;
use crate::state::{Activity, HubKeys, Shared};

pub(crate) struct Hub {
    pub settings: Settings,
    pub folder: HubFolder,
    pub client: Client,
    pub keys: watch::Sender<HubKeys>,
    /// What agents are to know of the hub, with its digest.
    pub directory: watch::Sender<(Digest, Directory)>,
    /// The other hubs of its store, if it has been opened to any.
    pub group: Option<Arc<Group>>,
    pub backup_key: windlass_backup::Key,
    pub state: Shared,
    /// Wakes the console when a stored object has changed.
    pub store_changes: watch::Sender<()>,
    /// The web console, or why there is none.
    pub console: Result<Arc<windlass_console::Entrance>, String>,
    pub activity: Activity,
    pub providers: Providers,
    pub cache: Cache,
    pub uploads: Blobs,
    /// Held for reading while an upload is not yet referred to, and for writing while uploads are swept.
    pub uploading: Arc<RwLock<()>>,
    /// Turns to read a cluster's keys. Each read at once takes a connection to the store, which is then kept.
    pub key_readers: Semaphore,
}

impl Hub {
    /// Reads the world. Nothing can change it meanwhile.
    pub fn world<T>(&self, read: impl FnOnce(&World) -> T) -> T {
        self.state.read(|state| read(&state.world))
    }

    /// Whether `condition` came to hold within `patience`.
    pub async fn until(&self, patience: Duration, condition: impl Fn(&World) -> bool) -> bool {
        let holds = self.state.until(patience, |state| condition(&state.world));
        holds.await
    }

    /// The CA that signs.
    pub fn authority(&self) -> Identity {
        self.keys.borrow().signer.clone()
    }

    /// Has agents told of any change to the hub's addresses or CAs.
    pub fn update_directory(&self) {
        self.directory.send_if_modified(|(digest, directory)| {
            let roster = self.group.as_ref().map(|group| group.roster.borrow());
            *directory = Directory {
                addresses: roster.map(|roster| roster.addresses()).unwrap_or_default(),
                authority: self
                    .keys
                    .borrow()
                    .all()
                    .map(|ca| &*ca.certificate)
                    .collect(),
            };
            std::mem::replace(digest, digest_of(directory)) != *digest
        });
    }

    /// Returns once the other hubs have copies of a new file. Only then may the store name it.
    pub async fn spread(&self, file: SharedFile) {
        if let Some(group) = &self.group {
            group.spread(file).await;
        }
    }

    pub fn is_paused(&self) -> bool {
        self.state.read(|state| state.paused.is_some())
    }

    /// The store's objects of one kind in one namespace.
    pub fn api<K>(&self, namespace: &str) -> Api<K>
    where
        K: kube::Resource<Scope = k8s_openapi::NamespaceResourceScope, DynamicType = ()>,
    {
        Api::namespaced(self.client.clone(), namespace)
    }
}
