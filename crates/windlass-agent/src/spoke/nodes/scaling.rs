//! Telling the hub what pods need of the pools that follow them, and closing the Nodes that those are to do without.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::time::{Duration, Instant};

use jiff::Timestamp;
use k8s_openapi::api::core::v1::{Node, Pod, Taint};
use kube::api::Patch;
use kube::runtime::watcher::Config;
use kube::{Api, Client, ResourceExt};
use serde_json::json;
use tokio::sync::watch;
use windlass_api::protocol::{ControlPlaneDuty, MachineAssignment, Need, ScalingOrder};
use windlass_api::{MachineId, PoolId, UNNEEDED};
use windlass_checks::fit::{self, Pool, Workloads};
use windlass_client::kubernetes::{api_error, has_status};
use windlass_policy::own_pods::{CHECK, NAMESPACE, TRIAL};

use super::identity::{by_machine, machine_of};
use crate::spoke::context::Spoke;

/// Gathers a burst of pods into one look.
const PAUSE: Duration = Duration::from_millis(100);
/// How long after a taint the scheduler may still bind a pod that it had chosen the node for.
const IN_FLIGHT: Duration = Duration::from_secs(2);

fn orders(assignment: &MachineAssignment) -> BTreeMap<PoolId, ScalingOrder> {
    let duty = assignment.replica_duty();
    duty.map(|duty| duty.scaling.clone()).unwrap_or_default()
}

fn taints(node: &Node) -> impl Iterator<Item = &Taint> {
    node.spec
        .iter()
        .flat_map(|spec| spec.taints.iter().flatten())
}

fn is_closed(node: &Node) -> bool {
    taints(node).any(|taint| taint.key == UNNEEDED)
}

/// Has the taint on the Nodes that are closing, and on no other.
pub(super) async fn close(client: &Client, nodes: &[Arc<Node>], duty: &ControlPlaneDuty) {
    for node in nodes {
        let mut pools = duty.scaling.values();
        let is_to_be =
            machine_of(node).is_some_and(|it| pools.any(|pool| pool.closing.contains(&it)));
        if is_to_be == is_closed(node) {
            continue;
        }
        let mut all = Vec::from_iter(
            taints(node)
                .filter(|it| it.key != UNNEEDED)
                .map(|it| json!(it)),
        );
        all.extend(is_to_be.then(|| json!({"key": UNNEEDED, "effect": "NoSchedule"})));
        let patch = json!({"metadata": {"resourceVersion": node.resource_version()}, "spec": {"taints": all}});
        let name = node.name_any();
        let api = Api::<Node>::all(client.clone());
        if let Err(error) = api
            .patch(&name, &Default::default(), &Patch::Merge(patch))
            .await
            && !has_status(&error, 409)
        {
            tracing::warn!(
                "cannot change the taints of node {name}: {}",
                api_error(error)
            );
        }
    }
}

fn serves_others(pod: &Pod) -> bool {
    let labels = pod.labels();
    pod.metadata.namespace.as_deref() == Some(NAMESPACE)
        && (labels.get("k8s-app").is_some_and(|app| app == "kube-dns")
            || [TRIAL, CHECK]
                .iter()
                .any(|label| labels.contains_key(*label)))
}

/// A copy of every pod costs memory, so it is kept only while a pool follows them.
pub(in crate::spoke) async fn watch_needs(spoke: &Spoke) {
    let mut assignments = spoke.machine.assignment.clone();
    while assignments
        .wait_for(|it| !orders(it).is_empty())
        .await
        .is_ok()
    {
        tokio::select! {
            () = report_needs(spoke) => {}
            _ = async { assignments.wait_for(|it| orders(it).is_empty()).await.is_ok() } => {}
        }
        spoke.report(|report| report.scaling = None);
    }
}

async fn report_needs(spoke: &Spoke) {
    let (news, mut has_news) = watch::channel(());
    let running = Config::default().fields("status.phase!=Succeeded,status.phase!=Failed");
    let (pods, _pods) = spoke.mirror(running, &news);
    let (nodes, _nodes) = spoke.mirror(Config::default(), &news);
    let (daemon_sets, _daemon_sets) = spoke.mirror(Config::default(), &news);
    let (budgets, _budgets) = spoke.mirror(Config::default(), &news);
    let (claims, _claims) = spoke.mirror(Config::default(), &news);
    let (volumes, _volumes) = spoke.mirror(Config::default(), &news);
    let (classes, _classes) = spoke.mirror(Config::default(), &news);
    let (namespaces, _namespaces) = spoke.mirror(Config::default(), &news);
    let _ = tokio::join!(
        pods.wait_until_ready(),
        nodes.wait_until_ready(),
        daemon_sets.wait_until_ready(),
        budgets.wait_until_ready(),
        claims.wait_until_ready(),
        volumes.wait_until_ready(),
        classes.wait_until_ready(),
        namespaces.wait_until_ready(),
    );
    let mut assignments = spoke.machine.assignment.clone();
    let mut closed_since = HashMap::<MachineId, Instant>::new();
    loop {
        has_news.mark_unchanged();
        let began = Instant::now();
        let orders = orders(&assignments.borrow_and_update());
        let workloads = Workloads {
            pods: pods.state(),
            nodes: nodes.state(),
            daemon_sets: daemon_sets.state(),
            budgets: budgets.state(),
            claims: claims.state(),
            volumes: volumes.state(),
            classes: classes.state(),
            namespaces: namespaces.state(),
        };
        let present = by_machine(&workloads.nodes);
        let closing = orders.values().flat_map(|order| &order.closing);
        let closed = closing.filter(|it| present.get(*it).is_none_or(|node| is_closed(node)));
        closed_since =
            HashMap::from_iter(closed.map(|it| (*it, *closed_since.get(it).unwrap_or(&began))));
        let pools = Vec::from_iter(orders.into_iter().map(|(id, order)| {
            let workers = order.workers.iter();
            let nodes = workers.filter_map(|it| Some((*it, present.get(it)?.name_any())));
            Pool {
                id,
                nodes: nodes.collect(),
                order,
            }
        }));
        let judge = move || fit::needs(&workloads, &pools, serves_others, Timestamp::now());
        let Ok(mut needs) = tokio::task::spawn_blocking(judge).await else {
            return std::future::pending().await;
        };
        for (worker, need) in needs.pools.values_mut().flat_map(|pool| &mut pool.workers) {
            let is_quiet = closed_since
                .get(worker)
                .is_some_and(|since| began >= *since + IN_FLIGHT);
            if *need == Need::Unneeded && is_quiet {
                *need = Need::Closed;
            }
        }
        spoke.report(|report| report.scaling = Some(needs));
        // In a large cluster, looking takes a fifth of a processor at most.
        tokio::time::sleep(PAUSE.max(began.elapsed() * 4)).await;
        // No event tells when that time is over, or a pod's own delay.
        let rest = if closed_since.is_empty() {
            IN_FLIGHT * 5
        } else {
            IN_FLIGHT / 4
        };
        tokio::select! {
            Ok(()) = has_news.changed() => {}
            Ok(()) = assignments.changed() => {}
            () = tokio::time::sleep(rest) => {}
        }
    }
}
