//! How well placed this worker is to hold each address. What cannot be asked stays as it was last known.

use std::collections::{BTreeMap, BTreeSet};
use std::net::Ipv4Addr;
use std::time::Duration;

use futures::{StreamExt, stream};
use k8s_openapi::api::core::v1::Node;
use kube::{Api, Client, ResourceExt};
use tokio::sync::watch;
use windlass_api::protocol::{Balancing, Component};

use super::advert::Fitness;
use super::balancing_of;
use crate::client::{has_status, plain};
use crate::machine::Machine;

/// Kubernetes' own label for a Node that is to take no traffic from load balancers.
const EXCLUDED: &str = "node.kubernetes.io/exclude-from-external-load-balancers";

#[derive(Default, PartialEq)]
pub(super) struct Condition {
    /// What its Node allows.
    node: Option<Fitness>,
    /// The health-check ports that say that a pod of their Service is on this node.
    with_pods: Option<BTreeSet<u16>>,
}

impl Condition {
    pub fn is_known(&self) -> bool {
        self.node.is_some() && self.with_pods.is_some()
    }

    pub fn fitness(&self, machine: &Machine, orders: &Balancing) -> BTreeMap<Ipv4Addr, Fitness> {
        let is_failing = Component::WORKER
            .into_iter()
            .any(|component| machine.is_failing(component));
        let ceiling = if orders.step_aside || is_failing {
            Fitness::Reluctant
        } else {
            Fitness::Fit
        };
        let general = self.node.unwrap_or(Fitness::Reluctant).min(ceiling);
        let has_pod = |port| {
            self.with_pods
                .as_ref()
                .is_some_and(|ports| ports.contains(&port))
        };
        let for_port = |port: Option<u16>| {
            if port.is_none_or(has_pod) {
                general
            } else {
                Fitness::Unfit
            }
        };
        orders
            .addresses
            .iter()
            .map(|(address, port)| (*address, for_port(*port)))
            .collect()
    }
}

/// Asks rather than watches: a watch through an API address that has moved would stay silent for minutes.
pub(super) async fn watch_node(
    machine: &Machine,
    client: &Client,
    condition: &watch::Sender<Condition>,
) {
    let (nodes, mut assignments, mut failures) = (
        Api::<Node>::all(client.clone()),
        machine.assignment.clone(),
        0,
    );
    let (name, endpoint) = {
        let it = assignments.borrow();
        (it.name.clone(), it.cluster.endpoint.clone())
    };
    loop {
        let answer =
            tokio::time::timeout(Duration::from_secs(3), nodes.get_opt(name.as_str())).await;
        // A worker that has been revoked may not even see that its Node is gone.
        let is_revoked = matches!(&answer, Ok(Err(error)) if has_status(error, 403));
        let answer = answer
            .map_err(|_| "no answer in 3 s".into())
            .and_then(|it| it.map_err(|error| plain(error).root_cause().to_string()));
        failures = if answer.is_ok() { 0 } else { failures + 1 };
        // A failover is over sooner than this.
        let trouble = answer
            .as_ref()
            .err()
            .filter(|_| failures > 4)
            .map(|error| format!("{endpoint}: {error}"));
        machine.report(|report| report.api_trouble = trouble);
        let fitness = answer.ok().map(|node| match node {
            Some(node) if node.labels().contains_key(EXCLUDED) => Fitness::Unfit,
            Some(node) if windlass_checks::node_trouble(&node).is_none() => Fitness::Fit,
            Some(_) => Fitness::Reluctant,
            None => Fitness::Unfit,
        });
        let fitness = if is_revoked {
            Some(Fitness::Unfit)
        } else {
            fitness
        };
        condition.send_if_modified(|it| {
            fitness.is_some() && std::mem::replace(&mut it.node, fitness) != fitness
        });

        let is_needed = fitness != Some(Fitness::Fit)
            || !balancing_of(&assignments.borrow()).addresses.is_empty();
        tokio::select! {
            Ok(()) = assignments.changed(), if !is_needed => {}
            () = tokio::time::sleep(Duration::from_millis(if is_needed { 500 } else { 30_000 })) => {}
        }
    }
}

/// kube-proxy answers at these ports from its own memory, also while the control plane is down.
pub(super) async fn watch_pods(
    machine: &Machine,
    http: &reqwest::Client,
    condition: &watch::Sender<Condition>,
) {
    let mut assignments = machine.assignment.clone();
    loop {
        let (own, orders) = {
            let it = assignments.borrow_and_update();
            (it.address, balancing_of(&it))
        };
        let ports: Vec<_> = orders.addresses.into_values().flatten().collect();
        let before = condition.borrow().with_pods.clone().unwrap_or_default();
        let before = &before;
        let ask = |port: u16| async move {
            let answer = http
                .get(format!("http://{own}:{port}/healthz"))
                .send()
                .await;
            answer
                .map_or(before.contains(&port), |answer| {
                    answer.status().is_success()
                })
                .then_some(port)
        };
        let answers: Vec<_> = stream::iter(ports.clone())
            .map(ask)
            .buffer_unordered(16)
            .collect()
            .await;
        let with_pods = Some(answers.into_iter().flatten().collect());
        condition
            .send_if_modified(|it| std::mem::replace(&mut it.with_pods, with_pods) != it.with_pods);
        tokio::select! {
            Ok(()) = assignments.changed() => {}
            () = tokio::time::sleep(Duration::from_millis(300)), if !ports.is_empty() => {}
        }
    }
}
