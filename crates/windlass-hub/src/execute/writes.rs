//! The quick actions: writes to the store.

use std::time::Duration;

use anyhow::{Result, bail, ensure};
use kube::api::{DeleteParams, DynamicObject, Patch, PatchParams, PostParams, Preconditions};
use serde_json::json;
use windlass_api::objects::{KeySet, Object};
use windlass_api::{API_VERSION, FINALIZER, Kind};
use windlass_client::issued;
use windlass_client::kubernetes::has_status;
use windlass_client::store::{self, MANAGER};
use windlass_pki::keys::{new_cluster_keys, next_keys};
use windlass_plan::{Action, Write};

use super::events;
use crate::credentials::{authority, gitops, kubeconfigs};
use crate::hub::Hub;

pub(super) async fn perform(hub: &Hub, action: &Action) -> Result<()> {
    let performed = async {
        match action {
            Action::Write(how, object) => write(hub, *how, object).await,
            Action::CreateKeys(cluster) => {
                authority::store(hub, cluster, [(KeySet(0), &new_cluster_keys()?)]).await
            }
            Action::CopyKeys(spare, cluster, set) => {
                let keys = authority::read(hub, *spare, *set).await?;
                authority::store(hub, cluster, [(*set, &keys)]).await
            }
            Action::RenewKeys(cluster, set, kinds) => {
                let old = authority::read(hub, cluster.uid, set.previous()).await?;
                authority::store(hub, cluster, [(*set, &next_keys(&old, *set, kinds)?)]).await
            }
            Action::ListKubeconfigs(cluster) => kubeconfigs::list_for_planner(hub, *cluster).await,
            Action::DropKeys(_, _, place) => authority::delete(hub, place).await,
            Action::DeleteKeys(cluster, _, place) => {
                kubeconfigs::outdate_list(hub, *cluster);
                gitops::delete(hub, place.namespace_or_default(), *cluster).await?;
                issued::forget(&hub.client, *cluster).await?;
                authority::delete(hub, place).await
            }
            Action::Announce(object, finding) => {
                events::announce(hub, object, finding).await;
                Ok(())
            }
            _ => unreachable!("it is a job"),
        }
    };
    let in_time = tokio::time::timeout(Duration::from_secs(15), performed).await;
    in_time.unwrap_or_else(|_| bail!("the store does not answer"))
}

/// Whether a write has failed because the object has changed or gone since it was planned.
pub(super) fn is_conflict(error: &anyhow::Error) -> bool {
    let of_store = error.downcast_ref();
    of_store.is_some_and(|error| has_status(error, 409) || has_status(error, 404))
}

async fn write(hub: &Hub, how: Write, object: &Object) -> Result<()> {
    let subject = object.subject();
    if how != Write::Status {
        tracing::info!("{how:?} {subject}");
    }
    let api = store::api_of(&hub.client, &subject);
    let name = subject.key.name.as_str();
    let uid = &object.metadata().uid;
    let version = &object.metadata().resource_version;
    let finalizers = &object.metadata().finalizers;
    let is_held = finalizers.iter().flatten().any(|held| held == FINALIZER);
    let post = PostParams {
        field_manager: Some(MANAGER.into()),
        dry_run: false,
    };
    let merge = PatchParams {
        field_manager: Some(MANAGER.into()),
        ..PatchParams::default()
    };
    let mut whole: DynamicObject = serde_json::from_value(json!(object))?;
    // No one else writes a Machine. Without a record of who has set which field, the store handles it in half the time.
    // A Host keeps its record: without one, a first apply may take over its key and its bindings, and prune them.
    if how == Write::Update && subject.kind == Kind::Machine {
        whole.metadata.managed_fields = Some(vec![Default::default()]);
    }
    match how {
        // A Release's spec cannot change, so no edit makes these two wrong, and a busy editor must not hold them up.
        Write::Status if subject.kind == Kind::Release => {
            let mut status = json!({"waits": null, "notices": null});
            for (field, value) in whole.data["status"].as_object().into_iter().flatten() {
                status[field] = value.clone();
            }
            let patch = Patch::Merge(json!({"metadata": {"uid": uid}, "status": status}));
            api.patch_status(name, &merge, &patch).await?;
        }
        Write::Finalizers if subject.kind == Kind::Release && is_held => {
            let metadata = json!({"name": name, "uid": uid, "finalizers": [FINALIZER]});
            let held = json!({"apiVersion": API_VERSION, "kind": subject.kind.as_str(), "metadata": metadata});
            let apply = PatchParams::apply(MANAGER).force();
            api.patch(name, &apply, &Patch::Apply(held)).await?;
        }
        Write::Create => {
            api.create(&post, &whole).await?;
        }
        Write::Update | Write::Status => {
            let stored = match how {
                Write::Status => api.replace_status(name, &post, &whole).await?,
                _ => api.replace(name, &post, &whole).await?,
            };
            // No watch would ever show it.
            ensure!(
                stored.metadata.resource_version != *version,
                "the store takes a change to {subject}, and keeps nothing of it"
            );
        }
        // A patch, so that the user's spec stays exactly as it was written.
        Write::Finalizers => {
            let patch = json!({"metadata": {"resourceVersion": version, "finalizers": finalizers}});
            api.patch(name, &merge, &Patch::Merge(patch)).await?;
        }
        Write::Delete => {
            let unchanged = DeleteParams::default().preconditions(Preconditions {
                uid: uid.clone(),
                resource_version: version.clone(),
            });
            api.delete(name, &unchanged).await?;
        }
    }
    Ok(())
}
