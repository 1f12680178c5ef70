//! Clearing away what a restored snapshot holds that is out of date.

use std::time::Duration;

use anyhow::Result;
use jiff::Timestamp;
use k8s_openapi::api::core::v1::{Node, Pod};
use kube::{Api, ResourceExt, api::ListParams};

use super::{Spoke, addons, nodes};
use crate::client::plain;

pub(super) async fn clear(spoke: &Spoke<'_>) {
    let restore = spoke.machine.assignment.borrow().replica_duty().and_then(|duty| duty.restore);
    let Some(restore) = restore else { return };
    while let Err(error) = attempt(spoke, restore.since).await {
        spoke.report(|report| report.cleared = Some(Err(format!("{error:#}"))));
        tokio::time::sleep(Duration::from_secs(2)).await;
    }
    spoke.report(|report| report.cleared = Some(Ok(restore.since)));
}

/// Deletes the Nodes of Machines that are gone, and CoreDNS's pods, which would wait for ever on their old watches.
async fn attempt(spoke: &Spoke<'_>, since: Timestamp) -> Result<()> {
    let all = Api::<Node>::all(spoke.client.clone());
    let listed = all.list(&Default::default()).await.map_err(plain)?;
    let workers = spoke.machine.assignment.borrow().workers.clone();
    for node in listed.iter().filter(|node| nodes::is_stray(node, &workers)) {
        all.delete(&node.name_any(), &Default::default()).await.map_err(plain)?;
    }
    let pods = Api::<Pod>::namespaced(spoke.client.clone(), addons::NAMESPACE);
    for pod in pods.list(&ListParams::default().labels(addons::DNS_PODS)).await.map_err(plain)? {
        if pod.creation_timestamp().is_some_and(|made| made.0 < since) {
            pods.delete(&pod.name_any(), &Default::default()).await.map_err(plain)?;
        }
    }
    Ok(())
}
