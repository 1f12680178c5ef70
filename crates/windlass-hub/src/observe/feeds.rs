//! What the hub watches in the store, and where each goes in the world.

use std::sync::Arc;

use futures::future::join_all;
use k8s_openapi::api::core::v1::{ConfigMap, Secret};
use kube::Api;
use kube::api::DynamicObject;
use kube::core::{ObjectMeta, PartialObjectMeta};
use kube::runtime::watcher::Config;
use windlass_api::objects::{ADDON_SOURCE, KeySet, SourceKind};
use windlass_api::{ClusterId, Key, Kind, Meta, SYSTEM_NAMESPACE, says_yes};
use windlass_client::{issued, store};
use windlass_linux::Task;
use windlass_plan::{Scope, World};

use super::watch::{Feed, mirror};
use crate::credentials::user_secret::key_of;
use crate::hub::Hub;

/// Returns once everything has been listed, since planning on a part would take the rest to be absent.
pub(crate) async fn watch_store(hub: &Arc<Hub>) -> Vec<Task> {
    let of_kind = |kind| {
        let api = store::api(&hub.client, kind, None);
        mirror(hub, api, Config::default(), Objects(kind))
    };
    // Keys are judged by their clusters, which must be known first.
    let mut watches = join_all(Kind::ALL.map(of_kind)).await;
    let secrets = Api::<PartialObjectMeta<Secret>>::all(hub.client.clone());
    let maps = Api::<PartialObjectMeta<ConfigMap>>::all(hub.client.clone());
    let own_maps = hub.api(SYSTEM_NAMESPACE);
    let with = |labels| Config::default().labels(labels);
    let others = tokio::join!(
        mirror(
            hub,
            secrets.clone(),
            with(windlass_client::secrets::KEYS_OF),
            Keys
        ),
        mirror(hub, own_maps, with(issued::REVOKED_SELECTOR), Revoked),
        mirror(
            hub,
            maps,
            with(ADDON_SOURCE),
            Sources(SourceKind::ConfigMap)
        ),
        mirror(
            hub,
            secrets,
            with(ADDON_SOURCE),
            Sources(SourceKind::Secret)
        ),
    );
    watches.extend(<[Task; 4]>::from(others));
    watches
}

/// Windlass's own objects of one kind.
struct Objects(Kind);

impl Feed<DynamicObject> for Objects {
    fn put(&self, world: &mut World, scope: &mut Scope, stored: DynamicObject) {
        let subject = store::subject_of(self.0, &stored);
        let old = world.objects.get(&subject);
        let was_unreadable = world.unreadable.contains_key(&subject);
        world.put_json(subject.clone(), serde_json::json!(stored));
        match world.objects.get(&subject) {
            Some(new) if !was_unreadable => scope.note(old.as_ref(), &new),
            Some(_) => *scope = Scope::Everything,
            None => {
                tracing::warn!("cannot read {subject}; `windlass why` on it names the field");
                *scope = Scope::Everything;
            }
        }
    }

    fn remove(&self, world: &mut World, stored: &DynamicObject) {
        world.remove(&store::subject_of(self.0, stored));
    }

    fn clear(&self, world: &mut World) {
        for subject in world.objects.subjects(self.0) {
            world.remove(&subject);
        }
        world.unreadable.retain(|subject, _| subject.kind != self.0);
    }

    fn has_hosts(&self) -> bool {
        self.0 == Kind::Host
    }
}

/// The Secrets with clusters' keys.
struct Keys;

fn keys_entry(metadata: &ObjectMeta) -> Option<((ClusterId, KeySet), Key)> {
    let cluster = metadata
        .labels
        .as_ref()?
        .get(windlass_client::secrets::KEYS_OF)?;
    let set = windlass_client::secrets::set_named(metadata.name.as_ref()?)?;
    Some(((cluster.parse().ok()?, set), key_of(metadata)?))
}

impl Feed<PartialObjectMeta<Secret>> for Keys {
    fn put(&self, world: &mut World, scope: &mut Scope, stored: PartialObjectMeta<Secret>) {
        let Some(((id, set), key)) = keys_entry(&stored.metadata) else {
            return;
        };
        // Keys count only in their cluster's own namespace, where no one else can plant a Secret.
        let cluster = world.objects.clusters.with_uid(id);
        if cluster.is_none_or(|cluster| cluster.key().namespace == key.namespace) {
            scope.touch(id);
            world.keys.insert((id, set), key);
        }
    }

    fn remove(&self, world: &mut World, stored: &PartialObjectMeta<Secret>) {
        if let Some((set, key)) = keys_entry(&stored.metadata)
            && world.keys.get(&set) == Some(&key)
        {
            world.keys.remove(&set);
        }
    }

    fn clear(&self, world: &mut World) {
        world.keys.clear();
    }
}

/// The ConfigMaps of the kubeconfigs that have been revoked.
struct Revoked;

impl Feed<PartialObjectMeta<ConfigMap>> for Revoked {
    fn put(&self, world: &mut World, scope: &mut Scope, stored: PartialObjectMeta<ConfigMap>) {
        if let Some((cluster, credential)) = issued::revoked_in_cluster(&stored.metadata) {
            scope.touch(cluster);
            world.revoked.insert((cluster, credential));
        }
    }

    fn remove(&self, world: &mut World, stored: &PartialObjectMeta<ConfigMap>) {
        if let Some(entry) = issued::revoked_in_cluster(&stored.metadata) {
            world.revoked.remove(&entry);
        }
    }

    fn clear(&self, world: &mut World) {
        world.revoked.clear();
    }
}

/// The ConfigMaps, or the Secrets, that add-ons may read.
struct Sources(SourceKind);

/// Whether the owner of a ConfigMap or a Secret lets add-ons read it.
pub(crate) fn is_addon_source(metadata: &ObjectMeta) -> bool {
    let labels = metadata.labels.as_ref();
    let value = labels.and_then(|labels| labels.get(ADDON_SOURCE));
    value.is_some_and(|value| says_yes(value))
}

impl<K> Feed<PartialObjectMeta<K>> for Sources {
    fn put(&self, world: &mut World, scope: &mut Scope, stored: PartialObjectMeta<K>) {
        *scope = Scope::Everything;
        self.remove(world, &stored);
        if is_addon_source(&stored.metadata)
            && let Some(key) = key_of(&stored.metadata)
            && let Some(version) = stored.metadata.resource_version
        {
            world.sources.insert((self.0, key), version);
        }
    }

    fn remove(&self, world: &mut World, stored: &PartialObjectMeta<K>) {
        if let Some(key) = key_of(&stored.metadata) {
            world.sources.remove(&(self.0, key));
        }
    }

    fn clear(&self, world: &mut World) {
        world.sources.retain(|(kind, _), _| *kind != self.0);
    }
}
