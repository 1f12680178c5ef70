//! The part of a control-plane host's agent that works inside the cluster. It carries out orders and reports.

mod addons;

mod budgets;
mod drain;
mod etcd;
mod marks;
mod members;
mod nodes;
mod restored;
mod roles;
mod room;
mod services;
mod spare;
mod survey;
mod term;
mod trials;

use std::fmt::Debug;
use std::hash::Hash;
use std::time::Duration;

pub use etcd::Etcd;
use futures::StreamExt;
use k8s_openapi::api::core::v1::{Node, Pod};
use k8s_openapi::api::networking::v1::NetworkPolicy;
use k8s_openapi::api::policy::v1::PodDisruptionBudget;
use kube::core::PartialObjectMeta;
use kube::runtime::reflector::Store;
use kube::runtime::{WatchStreamExt, reflector, watcher};
use kube::{Api, Client, Resource};
pub(crate) use room::has_room;
use serde::de::DeserializeOwned;
pub(crate) use survey::survey;
use tokio::sync::watch;
use windlass_api::protocol::{MachineAssignment, NodeState, SpokeReport};
use windlass_system::Task;

use crate::machine::Machine;

/// What the parts of a spoke share during one term.
struct Spoke<'a> {
    machine: &'a Machine,
    client: &'a Client,
    term: u32,
}

/// Works while the hub has chosen this replica and its API serves. Otherwise the report says nothing, rather than
/// something stale.
pub(crate) async fn run(machine: Machine, client: Client, etcd: Etcd) {
    let term_of = |assignment: &MachineAssignment| assignment.replica_duty()?.spoke_term();
    let mut assignments = machine.assignment.clone();
    loop {
        machine.until_serving(true).await;
        let term = term_of(&assignments.borrow());
        let work = async {
            match term {
                Some(term) => {
                    Spoke {
                        machine: &machine,
                        client: &client,
                        term,
                    }
                    .work(&etcd)
                    .await
                }
                None => std::future::pending().await,
            }
        };
        let has_moved = async {
            assignments
                .wait_for(|assignment| term_of(assignment) != term)
                .await
                .is_ok()
        };
        tokio::select! {
            () = work => {}
            () = machine.until_serving(false) => {}
            is_assigned = has_moved => if !is_assigned { return },
        }
        machine.report(|report| report.spoke = None);
    }
}

/// Keeps a copy of some objects, and tells `news` of every change.
fn mirror<K>(api: Api<K>, which: watcher::Config, news: &watch::Sender<()>) -> (Store<K>, Task)
where
    K: Resource<DynamicType: Default + Clone + Eq + Hash + Send + Sync>
        + Clone
        + Debug
        + DeserializeOwned
        + Send
        + Sync
        + 'static,
{
    let ((cache, writer), news) = (reflector::store(), news.clone());
    let events = watcher(api, which).default_backoff().reflect(writer);
    (
        cache,
        Task::spawn(events.map(move |_| news.send_replace(())).collect::<()>()),
    )
}

impl Spoke<'_> {
    async fn work(&self, etcd: &Etcd) {
        // The other parts add to a report that the first has begun.
        let (begun, mut has_begun) = watch::channel(false);
        let others = async {
            let _ = has_begun.wait_for(|has_begun| *has_begun).await.is_ok();
            tokio::join!(
                members::keep(self, etcd),
                services::keep(self),
                self.watch_budgets(),
                addons::keep(self),
                etcd.keep_room(|| self.etcd_terms()),
                roles::keep(self),
                restored::clear(self)
            );
        };
        tokio::join!(self.keep_nodes(&begun), others);
    }

    /// The life of certificates and etcd's size limit, once it is known that no other spoke is at work.
    async fn etcd_terms(&self) -> (Duration, windlass_api::Memory) {
        self.until_in_term().await;
        let assignment = self.machine.assignment.borrow();
        let limits = assignment
            .replica_duty()
            .map(|duty| duty.limits)
            .unwrap_or_default();
        (assignment.cluster.certificate_life(), limits.etcd_size)
    }

    fn report(&self, change: impl FnOnce(&mut SpokeReport)) {
        self.machine
            .report(|report| change(report.spoke.get_or_insert_default()));
    }

    async fn watch_budgets(&self) {
        let (news, mut has_news) = watch::channel(());
        let (cache, _watch) = mirror(
            Api::<PodDisruptionBudget>::all(self.client.clone()),
            Default::default(),
            &news,
        );
        while has_news.changed().await.is_ok() {
            let workers = self.machine.assignment.borrow().workers.clone();
            let guarded = budgets::guarded(self.client, &cache.state(), &workers).await;
            self.report(|report| report.guarded = guarded);
            tokio::time::sleep(Duration::from_secs(1)).await;
        }
    }

    async fn keep_nodes(&self, begun: &watch::Sender<bool>) {
        let (client, all) = (self.client, watcher::Config::default);
        let (news, mut has_news) = watch::channel(());
        let (cache, _nodes) = mirror(Api::<Node>::all(client.clone()), all(), &news);
        let (policies, _policies) = mirror(
            Api::<PartialObjectMeta<NetworkPolicy>>::all(client.clone()),
            all(),
            &news,
        );
        let _pods = mirror(
            Api::<Pod>::namespaced(client.clone(), addons::NAMESPACE),
            all().labels(addons::DNS_PODS),
            &news,
        );
        let _ = cache.wait_until_ready().await;

        let mut assignments = self.machine.assignment.clone();
        let (mut built_in, mut nodes) = (addons::BuiltIn::new(client), nodes::Nodes::default());
        let mut trials = trials::Trials::default();
        loop {
            self.until_in_term().await;
            has_news.mark_unchanged();
            let assignment = assignments.borrow_and_update().clone();
            let Some(duty) = assignment.replica_duty() else {
                return;
            };
            // No kubelet starts until the hub has heard this, and a new cluster has no Node to tell of.
            if duty.found {
                self.report(|report| report.term = self.term);
            }
            // Add-ons come first: they hold the right to call kubelets.
            let (built_ins, addons) = built_in.keep(&assignment, &cache.state()).await;
            let pod_trials = trials.keep(client, &assignment, &cache.state()).await;
            let marked = marks::keep(client, &cache.state(), duty).await;
            let on_trial: Vec<_> = duty
                .marks
                .iter()
                .filter(|(_, marks)| marks.is_on_trial)
                .map(|(uid, _)| *uid)
                .collect();
            nodes.forget(&on_trial);
            let nodes = nodes
                .keep(client, &cache.state(), &assignment.workers, &duty.orders)
                .await;
            let local_volumes =
                nodes::local_volumes(client, &assignment.workers, &nodes, &duty.outdated).await;

            // No event tells when a probe would pass or a disruption budget has room.
            let is_probing = nodes
                .values()
                .any(|node| matches!(node, NodeState::Unreachable(_) | NodeState::Draining(_)))
                || !on_trial.is_empty()
                || (!assignment.workers.is_empty()
                    && addons.values().any(|troubles| !troubles.is_empty()));
            self.report(|report| {
                (report.term, report.has_network_policies) = (self.term, !policies.is_empty());
                (report.built_ins, report.pressed) = (
                    built_ins,
                    nodes::machines_where(&cache.state(), windlass_checks::has_disk_pressure),
                );
                report.down = nodes::machines_where(&cache.state(), |node| {
                    windlass_checks::node_trouble(node).is_some()
                });
                (report.pod_trials, report.cordoned) = (
                    pod_trials,
                    nodes::machines_where(&cache.state(), drain::is_cordoned_by_hand),
                );
                report.strays = nodes::strays(&cache.state(), &nodes);
                (
                    report.nodes,
                    report.addons,
                    report.local_volumes,
                    report.marked,
                ) = (nodes, addons, local_volumes, marked);
            });
            begun.send_replace(true);
            tokio::select! {
                Ok(()) = assignments.changed() => {}
                Ok(()) = has_news.changed() => {}
                () = tokio::time::sleep(if is_probing { Duration::from_millis(500) } else { built_in.rest() }) => {}
            }
        }
    }
}
