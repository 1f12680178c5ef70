//! Mirrors one watch of the store in the world.

use std::pin::pin;
use std::sync::Arc;

use futures::StreamExt;
use kube::Api;
use kube::runtime::watcher::{Config, Event};
use tokio::sync::watch;
use windlass_client::store;
use windlass_linux::Task;
use windlass_plan::{Scope, World};

use crate::hub::Hub;

/// The part of the world that one watch feeds.
pub(super) trait Feed<K>: Send + Sync + 'static {
    /// It adds to `scope` all that this reaches.
    fn put(&self, world: &mut World, scope: &mut Scope, stored: K);
    fn remove(&self, world: &mut World, stored: &K);
    fn clear(&self, world: &mut World);
    fn has_hosts(&self) -> bool {
        false
    }
}

/// Returns once the world has the first full list. The watch goes on for as long as the task is kept.
pub(super) async fn mirror<K>(
    hub: &Arc<Hub>,
    api: Api<K>,
    config: Config,
    feed: impl Feed<K>,
) -> Task
where
    K: kube::Resource + Clone + serde::de::DeserializeOwned + std::fmt::Debug + Send + 'static,
{
    let (listed, mut was_listed) = watch::channel(());
    let hub = hub.clone();
    let task = Task::spawn(async move {
        let mut events = pin!(store::events(api, config));
        let mut listing = Vec::new();
        while let Some(event) = events.next().await {
            match event {
                Event::Apply(stored) => hub.state.change_within(|state, scope| {
                    feed.put(&mut state.world, scope, stored);
                    state.is_index_stale |= feed.has_hosts();
                    true
                }),
                Event::Delete(stored) => hub
                    .state
                    .change(|state| feed.remove(&mut state.world, &stored)),
                Event::Init => listing.clear(),
                Event::InitApply(stored) => {
                    listing.push(stored);
                    continue;
                }
                Event::InitDone => hub.state.change(|state| {
                    feed.clear(&mut state.world);
                    for stored in listing.drain(..) {
                        feed.put(&mut state.world, &mut Scope::Everything, stored);
                    }
                    listed.send_replace(());
                }),
            }
            hub.store_changes.send_replace(());
        }
    });
    let _ = was_listed.changed().await;
    task
}
