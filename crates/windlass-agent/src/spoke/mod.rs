//! The part of a control-plane host's agent that works inside the cluster. It carries out orders and reports.

mod addons;
mod drain;
mod nodes;

use std::{pin::pin, time::Duration};

use futures::{FutureExt, StreamExt, stream};
use k8s_openapi::api::{
    core::v1::{Node, Pod},
    networking::v1::NetworkPolicy,
};
use kube::{
    Api, Client,
    api::ListParams,
    runtime::{WatchStreamExt, reflector, watcher},
};
use windlass_api::protocol::{Duty, NodeState, SpokeReport};
use windlass_system::Task;

use crate::machine::Machine;

/// Works while the API serves. While it does not, the report says nothing rather than something stale.
pub(crate) async fn run(machine: Machine, client: Client) {
    loop {
        machine.until_serving(true).await;
        tokio::select! {
            () = work(&machine, &client) => {}
            () = machine.until_serving(false) => {}
        }
        machine.report(|report| report.spoke = None);
    }
}

async fn work(machine: &Machine, client: &Client) {
    let (cache, writer) = reflector::store();
    let node_events =
        watcher(Api::<Node>::all(client.clone()), watcher::Config::default()).default_backoff().reflect(writer);
    let pods = Api::<Pod>::namespaced(client.clone(), addons::NAMESPACE);
    let pod_events = watcher(pods, watcher::Config::default().labels(addons::DNS_PODS)).default_backoff();
    let (news, mut has_news) = tokio::sync::watch::channel(());
    let events = stream::select(node_events.map(drop), pod_events.map(drop));
    let _watches = Task::spawn(events.map(move |()| news.send_replace(())).collect::<()>().boxed());
    let _ = cache.wait_until_ready().await;

    let mut assignments = machine.assignment.clone();
    let (mut addons, mut nodes) = (addons::Addons::default(), nodes::Nodes::default());
    loop {
        has_news.mark_unchanged();
        let assignment = assignments.borrow_and_update().clone();
        let Duty::ControlPlane(duty) = &assignment.duty else { return };
        // Add-ons come first: they hold the right to call kubelets.
        let addons = addons.keep(client, &assignment).await;
        let nodes = nodes.keep(client, &cache.state(), &assignment.workers, &duty.orders).await;

        let local_volumes = nodes::local_volumes(client, &assignment.workers, &nodes).await;
        let strays = nodes::strays(&cache.state(), &nodes);
        let policies = Api::<NetworkPolicy>::all(client.clone()).list_metadata(&ListParams::default().limit(1)).await;
        let has_network_policies = policies.is_ok_and(|policies| !policies.items.is_empty());

        // No event tells when a probe would pass or a disruption budget has room.
        let is_probing = nodes.values().any(|node| matches!(node, NodeState::Unreachable(_) | NodeState::Draining(_)))
            || (!assignment.workers.is_empty() && addons.values().any(|troubles| !troubles.is_empty()));
        let pause = pin!(tokio::time::sleep(Duration::from_millis(if is_probing { 500 } else { 10_000 })));
        machine.report(|report| {
            report.spoke = Some(SpokeReport { nodes, addons, local_volumes, strays, has_network_policies })
        });
        tokio::select! {
            Ok(()) = assignments.changed() => {}
            Ok(()) = has_news.changed() => {}
            () = pause => {}
        }
    }
}
