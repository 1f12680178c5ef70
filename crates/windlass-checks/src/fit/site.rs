//! A node, real or imagined, with the pods that are on it.

use std::sync::Arc;

use k8s_openapi::api::core::v1::{ContainerPort, Pod, PodSpec, Taint};
use windlass_api::objects::Resources;

use super::resources::{self, show};
use super::selectors::{Labels, repelling, unselected};

#[derive(Clone, Default)]
pub(super) struct Site {
    pub name: String,
    pub labels: Labels,
    pub taints: Vec<Taint>,
    pub allocatable: Resources,
    pub requested: Resources,
    pub pods: Vec<Arc<Pod>>,
    /// Whether it takes new pods at all.
    pub is_open: bool,
}

fn host_ports(pod: &PodSpec) -> impl Iterator<Item = &ContainerPort> {
    let ports = pod
        .containers
        .iter()
        .flat_map(|it| it.ports.iter().flatten());
    ports.filter(|port| port.host_port.is_some_and(|number| number > 0))
}

fn clash(one: &ContainerPort, other: &ContainerPort) -> bool {
    let address = |port: &ContainerPort| port.host_ip.clone().filter(|it| it != "0.0.0.0");
    let addresses = address(one).zip(address(other));
    (one.host_port, &one.protocol) == (other.host_port, &other.protocol)
        && addresses.is_none_or(|(one, other)| one == other)
}

impl Site {
    pub fn add(&mut self, pod: Arc<Pod>) {
        if let Some(spec) = &pod.spec {
            resources::add(&mut self.requested, &resources::requests(spec));
        }
        self.pods.push(pod);
    }

    /// The larger of the shares of its processors and of its memory that pods request.
    pub fn load(&self) -> f64 {
        let amount = |all: &Resources, name| all.get(name).copied().unwrap_or(0) as f64;
        let share = |name| amount(&self.requested, name) / amount(&self.allocatable, name);
        share("cpu").max(share("memory"))
    }

    /// Why it is not for a pod, whatever else is on it.
    pub fn refusal(&self, pod: &PodSpec) -> Option<String> {
        unselected(pod, &self.name, &self.labels).or_else(|| {
            let taint = repelling(pod, &self.taints)?;
            Some(format!("has the taint {}:{}", taint.key, taint.effect))
        })
    }

    /// What it has too little of for a pod with these requests.
    pub fn shortage(&self, pod: &PodSpec, requests: &Resources) -> Option<String> {
        for (name, &asked) in requests {
            let amount = |all: &Resources| all.get(name).copied().unwrap_or(0);
            let free = amount(&self.allocatable).saturating_sub(amount(&self.requested));
            if asked > free {
                let [free, asked] = [free, asked].map(|amount| show(name, amount));
                return Some(format!(
                    "has too little {name}: {free} is free, and the pod requests {asked}"
                ));
            }
        }
        let taken = || {
            self.pods
                .iter()
                .flat_map(|it| &it.spec)
                .flat_map(host_ports)
        };
        let port = host_ports(pod).find(|own| taken().any(|other| clash(own, other)))?;
        Some(format!("has another pod on port {}", port.host_port?))
    }
}
