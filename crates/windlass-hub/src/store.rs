//! Reaching objects of any kind in the store.

use futures::{Stream, StreamExt};
use kube::api::{ApiResource, DynamicObject, GroupVersionKind};
use kube::runtime::{WatchStreamExt, watcher};
use kube::{Api, Client};
use windlass_api::objects::{Flaw, Object};
use windlass_api::{GROUP, Kind, Name, Subject};

/// The objects of one kind, in one namespace or in all.
pub fn api(client: &Client, kind: Kind, namespace: Option<&Name>) -> Api<DynamicObject> {
    let resource = ApiResource::from_gvk_with_plural(
        &GroupVersionKind::gvk(GROUP, "v1alpha1", kind.as_str()),
        &kind.plural(),
    );
    match namespace.filter(|_| kind.is_namespaced()) {
        Some(namespace) => Api::namespaced_with(client.clone(), namespace.as_str(), &resource),
        None => Api::all_with(client.clone(), &resource),
    }
}

/// The collection that `subject` is in.
pub fn api_of(client: &Client, subject: &Subject) -> Api<DynamicObject> {
    api(client, subject.kind, subject.key.namespace.as_ref())
}

/// Where a stored object is.
pub fn subject_of(kind: Kind, stored: &DynamicObject) -> Subject {
    let name = |text: &Option<String>| text.as_ref().and_then(|text| text.parse::<Name>().ok());
    Subject::new(
        kind,
        name(&stored.metadata.namespace).as_ref(),
        &name(&stored.metadata.name).unwrap_or_default(),
    )
}

/// A stored object in its own type, or the field that keeps it from being read.
pub fn read(kind: Kind, mut stored: DynamicObject) -> Result<Object, Flaw> {
    stored.metadata.managed_fields = None;
    Object::from_json(kind, &serde_json::json!(stored)).map_err(|error| {
        Flaw::new(
            error.path().to_string(),
            error.inner().to_string(),
            "correct that field",
        )
    })
}

/// A watch that never ends. It comes back within a second of the store, where kube's own backoff takes up to thirty.
pub fn events<K>(
    api: Api<K>,
    config: watcher::Config,
) -> impl Stream<Item = watcher::Event<K>> + Send
where
    K: kube::Resource + Clone + serde::de::DeserializeOwned + std::fmt::Debug + Send + 'static,
{
    watcher(api, config)
        .modify(|object| object.meta_mut().managed_fields = None)
        .filter_map(async |event| {
            if let Err(error) = &event {
                tracing::warn!("a watch of the store broke: {error}");
                tokio::time::sleep(std::time::Duration::from_secs(1)).await;
            }
            event.ok()
        })
}
