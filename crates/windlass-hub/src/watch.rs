//! Keeps the world's copy of the store up to date.

use std::pin::pin;
use std::sync::Arc;

use futures::{Stream, StreamExt};
use k8s_openapi::api::core::v1::{ConfigMap, Secret};
use kube::Api;
use kube::api::DynamicObject;
use kube::core::{ObjectMeta, PartialObjectMeta};
use kube::runtime::watcher::{Config, Event};
use tokio::sync::oneshot;
use windlass_api::objects::{ADDON_SOURCE, SourceKind};
use windlass_api::{Key, Kind, Meta, Uid};
use windlass_plan::{Scope, World};
use windlass_system::Task;

use crate::{Hub, authority, store};

/// Returns once every kind has been listed, since planning on a part would take the rest to be absent.
pub(crate) async fn start(hub: &Arc<Hub>) -> Vec<Task> {
    let mut watches = Vec::new();
    for kind in Kind::ALL {
        let events = store::events(store::api(&hub.client, kind, None), Config::default());
        watches.push(mirror(hub.clone(), events, Objects(kind)));
    }
    // Keys are judged by their clusters, which must be known first.
    let (mut tasks, listed): (Vec<_>, Vec<_>) = std::mem::take(&mut watches).into_iter().unzip();
    futures::future::join_all(listed).await;
    let secrets = Api::<PartialObjectMeta<Secret>>::all(hub.client.clone());
    watches.push(mirror(
        hub.clone(),
        store::events(secrets.clone(), Config::default().labels(authority::LABEL)),
        Keys,
    ));
    let (maps, sources) = (
        Api::<PartialObjectMeta<ConfigMap>>::all(hub.client.clone()),
        Config::default().labels(ADDON_SOURCE),
    );
    watches.push(mirror(
        hub.clone(),
        store::events(maps, sources.clone()),
        Sources(SourceKind::ConfigMap),
    ));
    watches.push(mirror(
        hub.clone(),
        store::events(secrets, sources),
        Sources(SourceKind::Secret),
    ));
    let (more, listed): (Vec<_>, Vec<_>) = watches.into_iter().unzip();
    tasks.extend(more);
    futures::future::join_all(listed).await;
    tasks
}

/// The part of the world that one watch feeds.
trait Part<K>: Send + Sync + 'static {
    /// It adds to `scope` all that this reaches.
    fn put(&self, world: &mut World, scope: &mut Scope, stored: K);
    fn remove(&self, world: &mut World, stored: &K);
    fn clear(&self, world: &mut World);
    fn has_hosts(&self) -> bool {
        false
    }
}

fn mirror<K: Send + 'static>(
    hub: Arc<Hub>,
    events: impl Stream<Item = Event<K>> + Send + 'static,
    part: impl Part<K>,
) -> (Task, oneshot::Receiver<()>) {
    let (listed, was_listed) = oneshot::channel();
    let task = Task::spawn(async move {
        let (mut events, mut listing, mut listed) = (pin!(events), Vec::new(), Some(listed));
        while let Some(event) = events.next().await {
            match event {
                Event::Apply(stored) => hub.state.change_within(|state, scope| {
                    part.put(&mut state.world, scope, stored);
                    state.may_have_other_hosts |= part.has_hosts();
                    true
                }),
                Event::Delete(stored) => hub
                    .state
                    .change(|state| part.remove(&mut state.world, &stored)),
                Event::Init => listing.clear(),
                Event::InitApply(stored) => listing.push(stored),
                Event::InitDone => {
                    hub.state.change(|state| {
                        part.clear(&mut state.world);
                        listing.drain(..).for_each(|stored| {
                            part.put(&mut state.world, &mut Scope::Everything, stored)
                        });
                    });
                    listed.take().map(|listed| listed.send(()));
                }
            }
        }
    });
    (task, was_listed)
}

struct Objects(Kind);

impl Part<DynamicObject> for Objects {
    fn put(&self, world: &mut World, scope: &mut Scope, stored: DynamicObject) {
        let subject = store::subject_of(self.0, &stored);
        let (old, was_unreadable) = (
            world.objects.get(&subject),
            world.unreadable.contains_key(&subject),
        );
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
        world
            .objects
            .subjects(self.0)
            .iter()
            .for_each(|subject| world.remove(subject));
        world.unreadable.retain(|subject, _| subject.kind != self.0);
    }

    fn has_hosts(&self) -> bool {
        self.0 == Kind::Host
    }
}

struct Keys;

fn keys_entry(
    PartialObjectMeta { metadata, .. }: &PartialObjectMeta<Secret>,
) -> Option<(Uid, Key)> {
    Some((
        metadata
            .labels
            .as_ref()?
            .get(authority::LABEL)?
            .parse()
            .ok()?,
        key_of(metadata)?,
    ))
}

pub(crate) fn key_of(metadata: &ObjectMeta) -> Option<Key> {
    Some(Key {
        namespace: metadata.namespace.as_ref()?.parse().ok(),
        name: metadata.name.as_ref()?.parse().ok()?,
    })
}

impl Part<PartialObjectMeta<Secret>> for Keys {
    fn put(&self, world: &mut World, scope: &mut Scope, stored: PartialObjectMeta<Secret>) {
        // Keys count only in their cluster's own namespace, where no one else can plant a Secret.
        let is_planted = |(uid, key): &(Uid, Key)| {
            world
                .objects
                .clusters
                .with_uid(*uid)
                .is_some_and(|cluster| cluster.key().namespace != key.namespace)
        };
        let entry = keys_entry(&stored).filter(|entry| !is_planted(entry));
        entry.iter().for_each(|(cluster, _)| scope.touch(*cluster));
        world.keys.extend(entry);
    }

    fn remove(&self, world: &mut World, stored: &PartialObjectMeta<Secret>) {
        if let Some((uid, _)) =
            keys_entry(stored).filter(|(uid, key)| world.keys.get(uid) == Some(key))
        {
            world.keys.remove(&uid);
        }
    }

    fn clear(&self, world: &mut World) {
        world.keys.clear();
    }
}

/// Whether the owner of a ConfigMap or a Secret lets add-ons read it.
pub(crate) fn is_addon_source(metadata: &ObjectMeta) -> bool {
    let label = metadata
        .labels
        .as_ref()
        .and_then(|labels| labels.get(ADDON_SOURCE));
    label.is_some_and(|value| windlass_api::says_yes(value))
}

struct Sources(SourceKind);

impl<K> Part<PartialObjectMeta<K>> for Sources {
    fn put(
        &self,
        world: &mut World,
        scope: &mut Scope,
        PartialObjectMeta { metadata, .. }: PartialObjectMeta<K>,
    ) {
        *scope = Scope::Everything;
        let Some(key) = key_of(&metadata) else { return };
        match metadata
            .resource_version
            .clone()
            .filter(|_| is_addon_source(&metadata))
        {
            Some(version) => world.sources.insert((self.0, key), version),
            None => world.sources.remove(&(self.0, key)),
        };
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
