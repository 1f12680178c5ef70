//! A worker's copy of what decides about NetworkPolicies. While a cluster has none, no pod is watched.

use std::collections::BTreeMap;
use std::fmt::Debug;
use std::pin::pin;
use std::time::Duration;

use futures::StreamExt;
use k8s_openapi::api::core::v1::{Namespace, Pod};
use k8s_openapi::api::networking::v1::NetworkPolicy;
use kube::runtime::watcher::{Config, Error, Event, watcher};
use kube::{Api, Client, Resource, ResourceExt};
use serde::de::DeserializeOwned;
use tokio::sync::watch;
use windlass_linux::Backoff;
use windlass_policy::{Cluster, Place};

/// A watch through an API address that has moved stays silent, so each is renewed after this many seconds.
const WATCH_SECONDS: u32 = 10;
pub(super) const LONGEST_RETRY: Duration = Duration::from_secs(2);

#[derive(Default)]
pub(super) struct Mirror {
    pub cluster: Cluster,
    has_listed_policies: bool,
    has_listed_pods: bool,
    has_listed_namespaces: bool,
}

#[derive(PartialEq)]
pub(super) enum Knowledge {
    Nothing,
    NoPolicies,
    /// There are policies, and the pods have yet to be listed.
    OnlyPolicies,
    Everything,
}

impl Mirror {
    pub fn knowledge(&self) -> Knowledge {
        if !self.has_listed_policies {
            Knowledge::Nothing
        } else if self.cluster.policies.is_empty() {
            Knowledge::NoPolicies
        } else if self.has_listed_pods && self.has_listed_namespaces {
            Knowledge::Everything
        } else {
            Knowledge::OnlyPolicies
        }
    }
}

/// Keeps `mirror` true, for ever. `failed` hears of each call that does not work.
pub(super) async fn follow(
    client: &Client,
    mirror: &watch::Sender<Mirror>,
    failed: &(impl Fn(String) + Sync),
) {
    let watches = Watches {
        client,
        mirror,
        failed,
    };
    let policies = watches.copy(
        |policy: &NetworkPolicy| policy.into(),
        |all| (&mut all.cluster.policies, &mut all.has_listed_policies),
    );
    let until = async |has_policies: bool| {
        let _ = mirror
            .subscribe()
            .wait_for(|all| all.cluster.policies.is_empty() != has_policies)
            .await;
    };
    let others = async {
        loop {
            until(true).await;
            let pods = watches.copy(
                |pod: &Pod| pod.into(),
                |all| (&mut all.cluster.pods, &mut all.has_listed_pods),
            );
            let namespaces = watches.copy(
                |namespace: &Namespace| namespace.labels().clone(),
                |all| (&mut all.cluster.namespaces, &mut all.has_listed_namespaces),
            );
            tokio::select! {
                () = pods => {}
                () = namespaces => {}
                () = until(false) => {}
            }
            mirror.send_modify(|all| {
                all.cluster.pods.clear();
                all.has_listed_pods = false;
                all.has_listed_namespaces = false;
            });
        }
    };
    tokio::join!(policies, others);
}

struct Watches<'w, F> {
    client: &'w Client,
    mirror: &'w watch::Sender<Mirror>,
    failed: &'w F,
}

/// Where one kind's objects are kept, and where it is noted that they have been listed.
type Shelf<T> = fn(&mut Mirror) -> (&mut BTreeMap<Place, T>, &mut bool);

impl<F: Fn(String)> Watches<'_, F> {
    /// Most changes of an object leave its `essence` as it was, and so are no news.
    async fn copy<K, T: PartialEq>(&self, essence: fn(&K) -> T, shelf: Shelf<T>)
    where
        K: Resource<DynamicType = ()> + Clone + Debug + DeserializeOwned + Send + 'static,
    {
        let api = Api::<K>::all(self.client.clone());
        let mut events = pin!(watcher(api, Config::default().timeout(WATCH_SECONDS)));
        let mut backoff = Backoff::new(Duration::from_millis(50), LONGEST_RETRY);
        let place = |object: &K| (object.namespace().unwrap_or_default(), object.name_any());
        let mut listed = BTreeMap::new();
        while let Some(event) = events.next().await {
            match event {
                Ok(Event::Init) => listed.clear(),
                Ok(Event::InitApply(object)) => {
                    drop(listed.insert(place(&object), essence(&object)))
                }
                Ok(Event::InitDone) => self.mirror.send_modify(|all| {
                    let (kept, has_listed) = shelf(all);
                    *kept = std::mem::take(&mut listed);
                    *has_listed = true;
                    backoff.reset();
                }),
                Ok(Event::Apply(object)) => {
                    let (place, essence) = (place(&object), essence(&object));
                    self.mirror.send_if_modified(|all| {
                        let is_news = shelf(all).0.get(&place) != Some(&essence);
                        shelf(all).0.insert(place, essence);
                        is_news
                    });
                }
                Ok(Event::Delete(object)) => self
                    .mirror
                    .send_modify(|all| drop(shelf(all).0.remove(&place(&object)))),
                // An API server that has restarted has no history. The watcher lists again.
                Err(Error::WatchError(status)) if status.code == http::StatusCode::GONE => {
                    tokio::time::sleep(backoff.pause()).await;
                }
                Err(error) => {
                    let cause = anyhow::Error::from(error).root_cause().to_string();
                    (self.failed)(format!("cannot watch {}: {cause}", K::plural(&())));
                    tokio::time::sleep(backoff.pause()).await;
                }
            }
        }
    }
}
