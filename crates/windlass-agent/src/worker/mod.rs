//! A worker: containerd, the kubelet and kube-proxy, with their images, routes, tunnels and Service addresses.

mod balancer;
mod clear;
mod commands;
mod credentials;
mod images;
mod network;
mod registration;
mod release;

use std::collections::BTreeMap;
use std::net::SocketAddrV4;
use std::time::Duration;

use anyhow::Result;
pub(crate) use clear::{clear, stop_containers};
use commands::Node;
use windlass_api::objects::Prerequisite;
use windlass_api::protocol::{Component, MachineAssignment, WorkerDuty};
use windlass_system::{Task, files, programs, systemd};

use crate::machine::Machine;
use crate::supervisor::Supervisor;
use crate::tuning::{Progress, Tuner};
use crate::{client, tunnel};

/// Private, so that a containerd that the host already runs is not disturbed.
pub const CONTAINERD_SOCKET: &str = "/run/windlass/containerd/containerd.sock";
/// Where storage drivers expect it.
pub const KUBELET_FOLDER: &str = "/var/lib/kubelet";
const POD_ADDRESSES: &str = "/run/windlass/pod-addresses";
const KUBELET_HEALTH_PORT: u16 = 10248;

#[derive(Default)]
pub(crate) struct Worker {
    /// What the host has been found to have.
    met: Vec<Prerequisite>,
    images: images::Images,
    /// The certificate that the tunnels are dialled with.
    certificate: String,
    tunnels: BTreeMap<SocketAddrV4, Task>,
    health: Option<Task>,
    balancer: Option<Task>,
    registration: Option<registration::Registration>,
    tuner: Tuner,
}

impl Worker {
    pub async fn reconcile(
        &mut self,
        machine: &Machine,
        supervisor: &mut Supervisor,
        assignment: &MachineAssignment,
        duty: &WorkerDuty,
    ) -> Result<()> {
        if self.balancer.is_none() {
            // It holds no address, and whatever keeps it from starting must not keep any from being freed.
            machine.report(|report| report.released = duty.balancing.releases.clone());
        }
        let release = machine.host.install(&assignment.release).await?;
        if self.met != release.artifacts.prerequisites {
            for prerequisite in &release.artifacts.prerequisites {
                programs::check(prerequisite).await?;
            }
            self.met = release.artifacts.prerequisites.clone();
        }
        let mtu = network::connect_pods(assignment, duty).await?;
        let (has_systemd, resolver) = (systemd::is_running(), network::resolver());
        let (uid, folder, is_sandbox) = (
            machine.uid,
            machine.folder.as_path(),
            machine.host.settings.is_sandbox,
        );
        let node = Node {
            uid,
            folder,
            assignment,
            duty,
            release: &release,
            is_sandbox,
            has_systemd,
            resolver,
            mtu,
        };
        network::link_plugins(&node)?;
        release::link_runtime(&node)?;
        release::stop_outdated(machine, supervisor, &node).await?;
        // A restored API may not know this Node, and neither process would look for what it has missed.
        let record = folder.join("restored.json");
        if duty.restored.is_some() && files::load(&record)? != duty.restored {
            supervisor.pause(Component::Kubelet).await?;
            supervisor.pause(Component::KubeProxy).await?;
            self.balancer = None;
            files::save(&record, &duty.restored)?;
        }
        // With no tunnel it has been drained, and its Node is to go.
        if self.registration.as_ref().is_some_and(|it| it.take_loss()) && !duty.tunnels.is_empty() {
            supervisor.pause(Component::Kubelet).await?;
        }
        let tuned = self.tuner.apply(machine, supervisor, duty).await;
        let outcome = duty.attempt.map(|it| {
            (
                it,
                tuned
                    .as_ref()
                    .map(drop)
                    .map_err(|error| format!("{error:#}")),
            )
        });
        match &tuned {
            Ok(Progress::Rebooting) => return Ok(()),
            Ok(Progress::Tuned) => {}
            Err(_) => machine.report(|report| report.tuned = outcome.clone()),
        }
        if duty.attempt.is_some_and(|attempt| attempt.is_first) && tuned.is_err() {
            return tuned.map(drop);
        }
        supervisor
            .ensure(Component::Containerd, assignment.revision, || {
                node.containerd()
            })
            .await?;

        let (authority, kubelet) = credentials::prepare(machine, supervisor, &node).await?;
        if std::mem::replace(&mut self.certificate, kubelet.certificate.clone()) != self.certificate
        {
            self.tunnels.clear();
        }
        self.tunnels.retain(|port, _| duty.tunnels.contains(port));
        for port in &duty.tunnels {
            if !self.tunnels.contains_key(port) {
                self.tunnels
                    .insert(*port, tunnel::dial(*port, &authority, &kubelet)?);
            }
        }

        if self.balancer.is_none() && !duty.tunnels.is_empty() {
            let client = client::follow(node.secret(credentials::OWN_KUBECONFIG)).await?;
            self.registration = Some(registration::Registration::watch(
                machine.clone(),
                client.clone(),
            ));
            self.balancer = Some(balancer::start(machine.clone(), client)?);
        }

        // A new node gets its images before it gets pods, but neither an image nor a route keeps it from running.
        let routed = network::route_pods(assignment, duty).await;
        let has_run =
            supervisor.knows(Component::Kubelet) || supervisor.knows(Component::KubeProxy);
        if has_run {
            keep_node(supervisor, &node).await?;
        }
        let imported = self.images.keep(machine, &node).await;
        if !duty.tunnels.is_empty() || has_run {
            keep_node(supervisor, &node).await?;
            if self.health.is_none() {
                self.health = Some(watch_kubelet(machine.clone())?);
            }
        }
        machine.report(|report| report.tuned = outcome);
        tuned.and(routed).and(imported)
    }
}

async fn keep_node(supervisor: &mut Supervisor, node: &Node<'_>) -> Result<()> {
    supervisor
        .ensure(Component::Kubelet, node.assignment.revision, || {
            node.kubelet()
        })
        .await?;
    if node.assignment.cluster.kube_proxy {
        network::name_protocols()?;
        supervisor
            .ensure(Component::KubeProxy, node.assignment.revision, || {
                node.kube_proxy()
            })
            .await?;
    }
    Ok(())
}

/// A client for the health ports of this host's own processes.
fn local_http(patience: Duration) -> Result<reqwest::Client> {
    Ok(reqwest::Client::builder()
        .no_proxy()
        .tls_certs_only([])
        .timeout(patience)
        .build()?)
}

fn watch_kubelet(machine: Machine) -> Result<Task> {
    let http = local_http(Duration::from_secs(5))?;
    Ok(Task::spawn(machine.watch_health(move || {
        let answer = http
            .get(format!("http://127.0.0.1:{KUBELET_HEALTH_PORT}/healthz"))
            .send();
        async { Ok(answer.await?.error_for_status().map(drop)?) }
    })))
}
