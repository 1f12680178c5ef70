//! How well placed this worker is to hold each address. What cannot be asked stays as it was last known.

use std::collections::{BTreeMap, BTreeSet};
use std::net::IpAddr;
use std::time::Duration;

use futures::{StreamExt, stream};
use k8s_openapi::api::core::v1::Node;
use kube::{Api, Client, ResourceExt};
use tokio::sync::watch;
use windlass_api::protocol::{Balancing, Component, Duty, MachineAssignment};
use windlass_api::{HasFamily, NOT_BALANCED};
use windlass_checks::node_trouble;
use windlass_client::kubernetes::{api_error, has_status};
use windlass_linux::Backoff;
use windlass_linux::nftables::{self, Layer};

use super::advert::Fitness;
use crate::machine::Machine;
use crate::watched;
use crate::worker::network::proxy_chains;

pub(super) fn balancing_of(assignment: &MachineAssignment) -> Balancing {
    match &assignment.duty {
        Duty::Worker(duty) => duty.balancing.clone(),
        Duty::ControlPlane(_) => Balancing::default(),
    }
}

#[derive(Default, PartialEq)]
pub(super) struct Condition {
    /// What its Node allows.
    node: Option<Fitness>,
    /// The health-check ports that say that a pod of their Service is on this node.
    with_pods: Option<BTreeSet<u16>>,
    /// Whether kube-proxy has written its rules, where it is to.
    has_rules: Option<bool>,
}

impl Condition {
    pub fn is_known(&self) -> bool {
        self.node.is_some() && self.with_pods.is_some() && self.has_rules.is_some()
    }

    pub fn fitness(
        &self,
        machine: &Machine,
        orders: &Balancing,
        addresses: &BTreeMap<IpAddr, Option<u16>>,
    ) -> BTreeMap<IpAddr, Fitness> {
        let mut general = self.node.unwrap_or(Fitness::Reluctant);
        let is_failing = |component| machine.is_failing(component);
        if orders.step_aside
            || self.has_rules != Some(true)
            || Component::WORKER.into_iter().any(is_failing)
        {
            general = general.min(Fitness::Reluctant);
        }
        let with_pods = self.with_pods.as_ref();
        let has_pod = |port| with_pods.is_some_and(|ports| ports.contains(&port));
        let mut all = BTreeMap::new();
        for (address, health_port) in addresses {
            let can_serve = health_port.is_none_or(has_pod);
            all.insert(*address, if can_serve { general } else { Fitness::Unfit });
        }
        all
    }
}

/// Asks rather than watches: a watch through an API address that has moved would stay silent for minutes.
pub(super) async fn watch_node(
    machine: &Machine,
    client: &Client,
    condition: &watch::Sender<Condition>,
) {
    let nodes = Api::<Node>::all(client.clone());
    let mut assignments = machine.assignment.clone();
    let name = machine.name();
    let endpoint = assignments.borrow().cluster.endpoint.clone();
    let mut failures = 0;
    loop {
        let answer = tokio::time::timeout(Duration::from_secs(3), nodes.get_opt(&name)).await;
        let (fitness, error) = match answer {
            Ok(Ok(node)) => (Some(fitness_of(node)), None),
            Ok(Err(error)) => {
                // A worker that has been revoked may not even see that its Node is gone.
                let fitness = has_status(&error, 403).then_some(Fitness::Unfit);
                let error = anyhow::Error::from(api_error(error));
                (fitness, Some(error.root_cause().to_string()))
            }
            Err(_) => (None, Some("no answer in 3 s".into())),
        };
        failures = if error.is_none() { 0 } else { failures + 1 };
        let trouble = match error {
            // A failover is over sooner than this.
            Some(error) if failures > 4 => Some(format!("{endpoint}: {error}")),
            _ => None,
        };
        machine.report(|report| report.api_trouble = trouble);
        if fitness.is_some() {
            watched::set(condition, |condition| &mut condition.node, fitness);
        }

        let is_needed = fitness != Some(Fitness::Fit)
            || balancing_of(&assignments.borrow()).all().next().is_some();
        tokio::select! {
            Ok(()) = assignments.changed(), if !is_needed => {}
            () = tokio::time::sleep(Duration::from_millis(if is_needed { 500 } else { 30_000 })) => {}
        }
    }
}

fn fitness_of(node: Option<Node>) -> Fitness {
    match node {
        Some(node) if node.labels().contains_key(NOT_BALANCED) => Fitness::Unfit,
        Some(node) if node_trouble(&node).is_none() => Fitness::Fit,
        Some(_) => Fitness::Reluctant,
        None => Fitness::Unfit,
    }
}

/// A Node is Ready, and kube-proxy says that it is healthy, a moment before it has written its first rules.
pub(super) async fn await_rules(machine: &Machine, condition: &watch::Sender<Condition>) {
    let cluster = machine.assignment.borrow().cluster.clone();
    let mut backoff = Backoff::new(Duration::from_millis(200), Duration::from_secs(1));
    loop {
        let written = nftables::layers_of(proxy_chains::TABLE)
            .await
            .unwrap_or_default();
        let mut families = cluster
            .service_cidrs
            .iter()
            .map(|range| Layer::from(range.family()));
        let has_rules = !cluster.kube_proxy || families.all(|family| written.contains(&family));
        watched::set(condition, |known| &mut known.has_rules, Some(has_rules));
        machine.report(|report| report.lacks_service_rules = !has_rules);
        if has_rules {
            return;
        }
        tokio::time::sleep(backoff.pause()).await;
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
        let orders = balancing_of(&assignments.borrow_and_update());
        let own = assignments.borrow().address;
        let ports: Vec<_> = orders.all().filter_map(|(_, port)| *port).collect();
        let mut with_pods = condition.borrow().with_pods.clone().unwrap_or_default();
        with_pods.retain(|port| ports.contains(port));
        let ask = |port: u16| async move {
            let request = http.get(format!("http://{own}:{port}/healthz"));
            (port, request.send().await)
        };
        let mut answers = stream::iter(ports.clone()).map(ask).buffer_unordered(16);
        while let Some((port, answer)) = answers.next().await {
            let Ok(answer) = answer else { continue };
            if answer.status().is_success() {
                with_pods.insert(port);
            } else {
                with_pods.remove(&port);
            }
        }
        watched::set(condition, |known| &mut known.with_pods, Some(with_pods));
        tokio::select! {
            Ok(()) = assignments.changed() => {}
            () = tokio::time::sleep(Duration::from_millis(300)), if !ports.is_empty() => {}
        }
    }
}
