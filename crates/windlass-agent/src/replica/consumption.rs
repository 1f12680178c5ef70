//! How much CPU and memory a cluster uses, when an operator asks.

use std::collections::HashMap;
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result};
use k8s_openapi::api::core::v1::Node;
use kube::api::{ApiResource, DynamicObject, GroupVersionKind, ListParams};
use kube::{Api, ResourceExt};
use windlass_api::MachineId;
use windlass_api::operator::{Consumption, NodeConsumption, Share};
use windlass_api::protocol::Allowance;
use windlass_checks::fit::amount;
use windlass_client::kubernetes::{self, api_error};
use windlass_linux::files;

use super::{definition, limits};
use crate::error::describe;
use crate::metrics::RESOURCES;

/// Less than the hub waits for the answer.
const PATIENCE: Duration = Duration::from_secs(8);

/// What the replica in `folder` finds.
pub(crate) async fn measure(replica: MachineId, folder: &Path) -> Consumption {
    let allowance = files::load::<Allowance>(&limits::record(folder));
    let memory = limits::memory_in_use(replica).zip(allowance.ok().flatten());
    let nodes = tokio::time::timeout(PATIENCE, of_nodes(folder)).await;
    let nodes = nodes.context("the metrics API does not answer").flatten();
    Consumption {
        replica_memory: memory.map(|(used, allowance)| Share {
            used,
            limit: allowance.memory.0,
        }),
        nodes: nodes.map_err(describe),
    }
}

/// The figures of `kubectl top nodes`.
async fn of_nodes(folder: &Path) -> Result<Vec<NodeConsumption>> {
    let client = kubernetes::follow(definition::kubeconfig(folder)).await?;
    let kind = GroupVersionKind::gvk(RESOURCES.0, RESOURCES.1, "NodeMetrics");
    let resource = ApiResource::from_gvk_with_plural(&kind, "nodes");
    let metrics = Api::<DynamicObject>::all_with(client.clone(), &resource);
    let metrics = metrics.list(&Default::default()).await.map_err(api_error);
    let metrics = metrics.context("the cluster serves no metrics")?;
    let used = HashMap::<_, _>::from_iter(metrics.iter().map(|node| (node.name_any(), node)));

    let from_cache = ListParams::default().match_any();
    let nodes = Api::<Node>::all(client).list(&from_cache).await;
    let consumption = |node: &Node| {
        let usage = &used.get(&node.name_any())?.data["usage"];
        let allocatable = node.status.as_ref()?.allocatable.as_ref()?;
        let share = |resource: &str, unit: f64| {
            Some(Share {
                used: (amount(usage[resource].as_str()?)? / unit) as u64,
                limit: (amount(&allocatable.get(resource)?.0)? / unit) as u64,
            })
        };
        Some(NodeConsumption {
            name: node.name_any().parse().ok()?,
            cpu: share("cpu", 1e-3)?,
            memory: share("memory", 1.0)?,
        })
    };
    let nodes = nodes.map_err(api_error)?;
    Ok(nodes.iter().filter_map(consumption).collect())
}
