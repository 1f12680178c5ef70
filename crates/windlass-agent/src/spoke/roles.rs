//! Putting back Kubernetes' own roles and bindings. An API server does that only as it starts, and without them its
//! controllers and kube-proxy are locked out.

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::Result;
use k8s_openapi::api::rbac::v1::{ClusterRole, ClusterRoleBinding, Role, RoleBinding};
use kube::api::{ApiResource, DynamicObject, GroupVersionKind, ListParams, PartialObjectMeta};
use kube::runtime::watcher;
use kube::{Api, Client, ResourceExt};
use serde::{Deserialize, Serialize};
use serde_json::json;
use tokio::sync::watch;
use windlass_api::Version;
use windlass_system::files;

use super::{Spoke, mirror};
use crate::client::plain;

const DEFAULTS: &str = "kubernetes.io/bootstrapping=rbac-defaults";
/// With this set to `false`, a user has taken an object over, and the API server leaves it alone too.
const AUTO_UPDATE: &str = "rbac.authorization.kubernetes.io/autoupdate";
const KINDS: [&str; 4] = ["ClusterRole", "Role", "ClusterRoleBinding", "RoleBinding"];

/// The objects as they were first seen on one version of Kubernetes, by their kinds.
#[derive(Serialize, Deserialize)]
struct Originals {
    kubernetes: Version,
    objects: BTreeMap<String, Vec<DynamicObject>>,
}

pub(super) async fn keep(spoke: &Spoke<'_>) {
    fn all<K: kube::Resource<DynamicType = ()>>(client: &Client) -> Api<PartialObjectMeta<K>> {
        Api::all(client.clone())
    }
    let ((news, mut has_news), which) = (watch::channel(()), || {
        watcher::Config::default().labels(DEFAULTS)
    });
    let _watches = (
        mirror(all::<ClusterRole>(spoke.client), which(), &news),
        mirror(all::<Role>(spoke.client), which(), &news),
        mirror(all::<ClusterRoleBinding>(spoke.client), which(), &news),
        mirror(all::<RoleBinding>(spoke.client), which(), &news),
    );
    while has_news.changed().await.is_ok() {
        spoke.until_in_term().await;
        if let Err(error) = mend(spoke).await {
            tracing::warn!("cannot put Kubernetes' own roles back: {error:#}");
            has_news.mark_changed();
        }
        tokio::time::sleep(Duration::from_secs(2)).await;
    }
}

fn api(client: &Client, kind: &str, namespace: Option<&str>) -> Api<DynamicObject> {
    let resource = ApiResource::from_gvk(&GroupVersionKind::gvk(
        "rbac.authorization.k8s.io",
        "v1",
        kind,
    ));
    match namespace {
        Some(namespace) => Api::namespaced_with(client.clone(), namespace, &resource),
        None => Api::all_with(client.clone(), &resource),
    }
}

async fn mend(spoke: &Spoke<'_>) -> Result<()> {
    let mut present = BTreeMap::new();
    for kind in KINDS {
        let listed = api(spoke.client, kind, None)
            .list(&ListParams::default().labels(DEFAULTS))
            .await
            .map_err(plain)?;
        present.insert(kind.to_owned(), listed.items);
    }
    let (path, kubernetes) = (
        spoke.machine.folder.join("roles.json"),
        spoke.machine.assignment.borrow().release.kubernetes,
    );
    let Some(mut originals) =
        files::load::<Originals>(&path)?.filter(|it| it.kubernetes == kubernetes)
    else {
        let originals =
            |all: Vec<DynamicObject>| all.into_iter().filter(is_untouched).map(pristine).collect();
        let objects = present
            .into_iter()
            .map(|(kind, all)| (kind, originals(all)));
        return files::save(
            &path,
            &Originals {
                kubernetes,
                objects: objects.collect(),
            },
        );
    };
    for kind in KINDS {
        for original in originals.objects.remove(kind).unwrap_or_default() {
            let is_it = |it: &&DynamicObject| {
                (it.namespace(), it.name_any()) == (original.namespace(), original.name_any())
            };
            if present[kind]
                .iter()
                .find(is_it)
                .is_none_or(|found| mended(&original, found).is_some())
            {
                put_back(
                    &api(spoke.client, kind, original.metadata.namespace.as_deref()),
                    kind,
                    original,
                )
                .await?;
            }
        }
    }
    Ok(())
}

/// Whether the API server made it, and all that it grants. What a user has granted, a user may take away.
fn is_untouched(object: &DynamicObject) -> bool {
    let (own, others): (Vec<_>, Vec<_>) = object
        .managed_fields()
        .iter()
        .partition(|entry| entry.manager.as_deref() == Some("kube-apiserver"));
    let mut others = others
        .into_iter()
        .filter_map(|entry| entry.fields_v1.as_ref());
    let grants = others.any(|fields| {
        fields
            .0
            .get("f:subjects")
            .or(fields.0.get("f:rules"))
            .is_some()
    });
    !own.is_empty() && (!grants || object.data.get("aggregationRule").is_some())
}

/// Without what the API server has noted on it.
fn pristine(mut object: DynamicObject) -> DynamicObject {
    let kube::core::ObjectMeta {
        name,
        namespace,
        labels,
        annotations,
        ..
    } = object.metadata;
    object.metadata = kube::core::ObjectMeta {
        name,
        namespace,
        labels,
        annotations,
        ..Default::default()
    };

    object
}

/// `found` with what it has lost of `original`, if it has lost anything. What has been added to it stays.
fn mended(original: &DynamicObject, found: &DynamicObject) -> Option<DynamicObject> {
    let is_taken_over = found
        .annotations()
        .get(AUTO_UPDATE)
        .is_some_and(|value| value == "false");
    if is_taken_over || original.data.get("aggregationRule").is_some() {
        return None;
    }
    let mut mended = found.clone();
    for field in ["subjects", "rules"] {
        let mut items = found.data[field].as_array().cloned().unwrap_or_default();
        let lost = original.data[field]
            .as_array()
            .into_iter()
            .flatten()
            .filter(|item| !items.contains(item));
        let lost = Vec::from_iter(lost.cloned());
        if !lost.is_empty() {
            items.extend(lost);
            mended.data[field] = json!(items);
        }
    }
    mended.labels_mut().extend(original.labels().clone());
    (mended != *found || found.data["roleRef"] != original.data["roleRef"]).then_some(mended)
}

async fn put_back(api: &Api<DynamicObject>, kind: &str, mut original: DynamicObject) -> Result<()> {
    let name = original.name_any();
    if let Some(found) = api.get_opt(&name).await.map_err(plain)? {
        let Some(mended) = mended(&original, &found) else {
            return Ok(());
        };
        if found.data["roleRef"] == original.data["roleRef"] {
            tracing::info!("mending the {kind} {name}");
            return api
                .replace(&name, &Default::default(), &mended)
                .await
                .map(drop)
                .map_err(plain);
        }
        // A binding's role cannot change.
        api.delete(&name, &Default::default())
            .await
            .map_err(plain)?;
    }
    tracing::info!("putting the {kind} {name} back");
    original.types = Some(kube::core::TypeMeta {
        api_version: "rbac.authorization.k8s.io/v1".into(),
        kind: kind.into(),
    });
    api.create(&Default::default(), &original)
        .await
        .map(drop)
        .map_err(plain)
}
