//! Clearing away what a restored snapshot holds that is out of date.

use std::time::Duration;

use k8s_openapi::api::core::v1::Node;
use kube::{Api, ResourceExt};
use windlass_client::kubernetes::api_error;

use super::context::Spoke;
use super::{nodes, old_keys};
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

/// Deletes the Nodes of Machines that are gone. A copy has other keys than its data knows of.
async fn attempt(spoke: &Spoke, is_copy: bool) -> kube::Result<()> {
    let all = Api::<Node>::all(spoke.client.clone());
    let listed = all.list(&Default::default()).await?;
    let workers = spoke.machine.assignment.borrow().workers.clone();
    for node in listed.iter().filter(|node| nodes::is_stray(node, &workers)) {
        all.delete(&node.name_any(), &Default::default()).await?;
    }
    if is_copy {
        old_keys::forget(&spoke.client, spoke.plane.keys.signer()).await?;
    }
    Ok(())
}
