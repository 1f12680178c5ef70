//! Clearing away what a restored snapshot holds that is out of date.

use std::time::Duration;

use k8s_openapi::api::core::v1::{ConfigMap, Node, Secret};
use kube::api::{ListParams, Patch};
use kube::{Api, ResourceExt};
use windlass_client::kubernetes::api_error;

use super::context::{NAMESPACE, Spoke};
use super::nodes;
use crate::error::describe;

pub(super) async fn clear(spoke: &Spoke) {
    let duty = spoke.machine.assignment.borrow().replica_duty().cloned();
    let Some(restore) = duty.and_then(|duty| duty.restore) else {
        return;
    };
    while let Err(error) = attempt(spoke, restore.copy).await {
        spoke.report(|report| report.cleared = Some(Err(describe(api_error(error)))));
        tokio::time::sleep(Duration::from_secs(2)).await;
    }
    spoke.report(|report| report.cleared = Some(Ok(restore.since)));
}

/// Deletes the Nodes of Machines that are gone.
async fn attempt(spoke: &Spoke, is_copy: bool) -> kube::Result<()> {
    let all = Api::<Node>::all(spoke.client.clone());
    let listed = all.list(&Default::default()).await?;
    let workers = spoke.machine.assignment.borrow().workers.clone();
    for node in listed.iter().filter(|node| nodes::is_stray(node, &workers)) {
        all.delete(&node.name_any(), &Default::default()).await?;
    }
    if is_copy {
        forget_the_original(&spoke.client).await?;
    }
    Ok(())
}

/// A copy has keys of its own. But its data holds tokens that the original takes, and the original's authority.
async fn forget_the_original(client: &kube::Client) -> kube::Result<()> {
    let tokens = ListParams::default().fields("type=kubernetes.io/service-account-token");
    let blank = Patch::Merge(serde_json::json!({"data": null}));
    let all = Api::<Secret>::all(client.clone());
    for token in all.list_metadata(&tokens).await? {
        let name = token.name_any();
        let namespace = token.namespace().unwrap_or_default();
        let secrets = Api::<Secret>::namespaced(client.clone(), &namespace);
        // The controller-manager fills it in again.
        let blanked = secrets.patch(&name, &Default::default(), &blank).await;
        if blanked.is_err() {
            secrets.delete(&name, &Default::default()).await?;
        }
    }
    // An API server adds its authority to those that are there, and writes this again once it is gone.
    let maps = Api::<ConfigMap>::namespaced(client.clone(), NAMESPACE);
    let authorities = "extension-apiserver-authentication";
    maps.delete(authorities, &Default::default()).await?;
    Ok(())
}
