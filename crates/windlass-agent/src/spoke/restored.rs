//! Clearing away what a restored snapshot holds that is out of date.

use std::time::Duration;

use anyhow::Result;
use k8s_openapi::api::core::v1::{ConfigMap, Node, Secret};
use kube::api::ListParams;
use kube::{Api, ResourceExt};

use super::{Spoke, addons, nodes};
use crate::client::plain;

pub(super) async fn clear(spoke: &Spoke<'_>) {
    let restore = spoke
        .machine
        .assignment
        .borrow()
        .replica_duty()
        .and_then(|duty| duty.restore);
    let Some(restore) = restore else { return };
    while let Err(error) = attempt(spoke, restore.copy).await {
        spoke.report(|report| report.cleared = Some(Err(format!("{error:#}"))));
        tokio::time::sleep(Duration::from_secs(2)).await;
    }
    spoke.report(|report| report.cleared = Some(Ok(restore.since)));
}

/// Deletes the Nodes of Machines that are gone.
async fn attempt(spoke: &Spoke<'_>, is_copy: bool) -> Result<()> {
    let all = Api::<Node>::all(spoke.client.clone());
    let listed = all.list(&Default::default()).await.map_err(plain)?;
    let workers = spoke.machine.assignment.borrow().workers.clone();
    for node in listed.iter().filter(|node| nodes::is_stray(node, &workers)) {
        all.delete(&node.name_any(), &Default::default())
            .await
            .map_err(plain)?;
    }
    if is_copy {
        forget_the_original(spoke.client).await.map_err(plain)
    } else {
        Ok(())
    }
}

/// A copy has keys of its own. But its data holds tokens that the original takes, and the original's authority.
async fn forget_the_original(client: &kube::Client) -> kube::Result<()> {
    let tokens = ListParams::default().fields("type=kubernetes.io/service-account-token");
    let blank = kube::api::Patch::Merge(serde_json::json!({"data": null}));
    for token in Api::<Secret>::all(client.clone())
        .list_metadata(&tokens)
        .await?
    {
        // The controller-manager fills it in again.
        let secrets =
            Api::<Secret>::namespaced(client.clone(), &token.namespace().unwrap_or_default());
        if secrets
            .patch(&token.name_any(), &Default::default(), &blank)
            .await
            .is_err()
        {
            secrets
                .delete(&token.name_any(), &Default::default())
                .await?;
        }
    }
    // An API server adds its authority to those that are there, and writes this again once it is gone.
    let maps = Api::<ConfigMap>::namespaced(client.clone(), addons::NAMESPACE);
    maps.delete("extension-apiserver-authentication", &Default::default())
        .await
        .map(drop)
}
