//! The spoke's main loop: it carries out the orders for Nodes, and reports how they and the built-in add-ons are.

mod budgets;
mod closed;
mod drain;
mod identity;
mod marks;
mod sandboxes;
mod scaling;
mod spare;
mod states;
mod trials;

use std::collections::BTreeSet;
use std::time::Duration;

pub(super) use budgets::watch_budgets;
pub(super) use identity::is_stray;
use k8s_openapi::api::core::v1::{Node, PersistentVolume, Pod};
use k8s_openapi::api::networking::v1::NetworkPolicy;
use kube::ResourceExt;
use kube::core::PartialObjectMeta;
use kube::runtime::reflector::ObjectRef;
use kube::runtime::watcher::Config;
pub(super) use sandboxes::watch_sandboxes;
pub(super) use scaling::watch_needs;
use tokio::sync::watch;
use windlass_api::NOT_BALANCED;
use windlass_api::protocol::NodeState;
use windlass_checks::{has_disk_pressure, node_trouble};

use super::addons;
use super::context::{NAMESPACE, Spoke};

/// No event tells when a probe would pass or a disruption budget has room.
const WHILE_PROBING: Duration = Duration::from_millis(500);

/// It sets `begun` once it has made its first report.
pub(super) async fn run(spoke: &Spoke, begun: &watch::Sender<bool>) {
    let client = &spoke.client;
    let (news, mut has_news) = watch::channel(());
    let (cache, _nodes) = spoke.mirror::<Node>(Config::default(), &news);
    let (policies, _policies) =
        spoke.mirror::<PartialObjectMeta<NetworkPolicy>>(Config::default(), &news);
    let in_namespace = Config::default().fields(&format!("metadata.namespace={NAMESPACE}"));
    let (volumes, _volumes) = spoke.mirror::<PersistentVolume>(Config::default(), &news);
    let (dns_pods, _pods) = spoke.mirror::<Pod>(in_namespace.labels(addons::DNS_PODS), &news);
    let _ = cache.wait_until_ready().await;
    let _ = volumes.wait_until_ready().await;
    let _ = dns_pods.wait_until_ready().await;

    let mut assignments = spoke.machine.assignment.clone();
    let mut built_in = addons::BuiltIn::new(client);
    let mut nodes = states::Nodes::default();
    let mut trials = trials::Trials::default();
    loop {
        spoke.until_in_term().await;
        has_news.mark_unchanged();
        let assignment = assignments.borrow_and_update().clone();
        let Some(duty) = assignment.replica_duty() else {
            return;
        };
        // An order for a Node that cannot be found would count as carried out.
        if !identity::claim(client, &cache.state(), &duty.old_nodes).await {
            tokio::time::sleep(WHILE_PROBING / 2).await;
            continue;
        }
        let workers = &assignment.workers;
        // No kubelet starts until the hub has heard this, and a new cluster has no Node to tell of.
        if duty.may_start_empty {
            spoke.report(|report| report.term = spoke.term);
        }
        // Add-ons come first: they hold the right to call kubelets.
        let addons = built_in
            .reconcile(&assignment, duty, &cache.state(), &dns_pods.state())
            .await;
        let pod_trials = trials.reconcile(client, &assignment, &cache.state()).await;
        let marked = marks::reconcile(client, &cache.state(), duty).await;
        identity::relabel(client, &cache.state(), duty).await;
        scaling::close(client, &cache.state(), duty).await;
        let states = nodes.reconcile(client, &cache.state(), workers, duty).await;
        let local_volumes = states::local_volumes(workers, &volumes.state());

        let is_waiting =
            |state| matches!(state, &NodeState::Unreachable(_) | &NodeState::Draining(_));
        let has_unwell_addon = addons.values().any(|troubles| !troubles.lines.is_empty());
        let is_probing = states.values().any(is_waiting)
            || duty.marks.values().any(|marks| marks.is_on_trial)
            || (!workers.is_empty() && has_unwell_addon);
        let cached = cache.state();
        let machines_where = |is_so: fn(&Node) -> bool| {
            let matching = cached.iter().filter(|node| is_so(node));
            let machines = matching.filter_map(|node| identity::machine_of(node));
            machines.collect()
        };
        let strays = cached.iter().filter(|node| is_stray(node, &states));
        let strays: BTreeSet<_> = strays.map(|node| node.name_any()).collect();
        let mut gone_nodes = duty.old_nodes.foreign.clone();
        gone_nodes.retain(|name| cache.get(&ObjectRef::new(name.as_str())).is_none());
        spoke.report(|report| {
            report.term = spoke.term;
            report.gone_nodes = gone_nodes;
            report.has_network_policies = !policies.is_empty();
            report.built_ins = Some(duty.built_ins.clone());
            report.pressed = machines_where(has_disk_pressure);
            report.down = machines_where(|node| node_trouble(node).is_some());
            report.cordoned = machines_where(drain::is_cordoned_by_hand);
            report.not_balanced = machines_where(|node| node.labels().contains_key(NOT_BALANCED));
            report.pod_trials = pod_trials;
            report.strays = strays.into_iter().collect();
            report.nodes = states;
            report.closed = closed::reasons(&cached, duty);
            report.addons.clear();
            report.obstacles.clear();
            for (name, troubles) in addons {
                report
                    .obstacles
                    .extend(troubles.obstacle.map(|obstacle| (name.clone(), obstacle)));
                report.addons.insert(name, troubles.lines);
            }
            report.local_volumes = local_volumes;
            report.marked = marked;
        });
        begun.send_replace(true);
        tokio::select! {
            Ok(()) = assignments.changed() => {}
            Ok(()) = has_news.changed() => {}
            () = tokio::time::sleep(if is_probing { WHILE_PROBING } else { built_in.rest() }) => {}
        }
    }
}
