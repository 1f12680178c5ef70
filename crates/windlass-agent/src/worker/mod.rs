//! A worker: containerd, the kubelet and kube-proxy, with their images, pod network, tunnels and Service addresses.

mod balancer;
mod checks;
mod clear;
mod commands;
mod credentials;
mod ctr;
mod health;
mod images;
mod kubeadm;
mod logins;
mod network;
mod probing;
mod registration;
mod release;
mod socket;
mod volumes;

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::net::SocketAddrV4;

use anyhow::Result;
pub(crate) use clear::{clear, stop_pods};
use commands::Node;
use credentials::Credentials;
use jiff::Timestamp;
pub(crate) use kubeadm::Kubeadm;
use registration::Registration;
use tokio::sync::watch;
use windlass_api::Architecture;
use windlass_api::objects::Prerequisite;
use windlass_api::protocol::{
    Component, Custody, Identity, MachineAssignment, MachineReport, NapState, ProcessState, Secret,
    WorkerDuty,
};
use windlass_client::kubernetes;
use windlass_control_plane::supervisor::Supervisor;
use windlass_linux::{Task, files, programs, systemd};

use crate::machine::Machine;
use crate::tuning::{Progress, Tuner};
use crate::tunnel;

#[derive(Default)]
pub(crate) struct Worker {
    /// What the host has been found to have.
    met: Vec<Prerequisite>,
    images: images::Images,
    /// The certificate that the tunnels are dialled with.
    certificate: String,
    tunnels: BTreeMap<SocketAddrV4, Task>,
    /// The health checks, and the checks of what pods need.
    checks: Vec<Task>,
    network: network::Network,
    balancer: Option<Task>,
    /// The keys of that one's frames.
    elections: watch::Sender<Vec<Secret>>,
    registration: Option<Registration>,
    volumes: Option<Task>,
    /// After the kubelet has been restarted for new keys, or has taken a node over.
    probing: Option<Task>,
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
        if let Some(order) = duty.nap {
            return self.fall_asleep(machine, supervisor, order).await;
        }
        machine.report(|report| report.nap = None);
        if self.balancer.is_none() {
            // It holds no address, and whatever keeps it from starting must not keep any from being freed.
            machine.report(|report| report.released = duty.balancing.releases.clone());
        }
        let kubeadm = duty
            .custody
            .map(|_| Kubeadm::of(&machine.host.folder))
            .transpose()?;
        // Whatever keeps a node from running must not keep it from being given back.
        if let (Some(kubeadm), Some(Custody::GiveBack)) = (&kubeadm, duty.custody) {
            self.give_back(machine, supervisor, kubeadm).await?;
        }
        let release = machine.host.install(&assignment.release).await?;
        // A node that runs is looked after whatever its containerd. An upgrade checks that beforehand.
        let prerequisites = if supervisor.knows(Component::Kubelet) {
            release.artifacts.prerequisites.clone()
        } else {
            assignment.release.prerequisites(Architecture::NATIVE)
        };
        if self.met != prerequisites {
            for prerequisite in &prerequisites {
                programs::check(prerequisite).await?;
            }
            self.met = prerequisites;
        }

        self.network.start(machine, assignment, duty).await?;
        let node = Node {
            uid: machine.uid,
            folder: &machine.folder,
            assignment,
            duty,
            release: &release,
            is_sandbox: machine.host.settings.is_sandbox,
            has_systemd: systemd::is_running(),
            resolver: network::resolver(),
            old: kubeadm.as_ref().map(|kubeadm| &kubeadm.0),
        };
        match &kubeadm {
            Some(kubeadm) if !self.adopt(machine, supervisor, &node, kubeadm).await? => {
                return Ok(());
            }
            Some(kubeadm) => kubeadm.share_runtime()?,
            None => network::plugins::link_plugins(&node)?,
        }
        release::link_runtime(&node)?;
        release::stop_outdated(machine, supervisor, &node).await?;
        // A restored API may not know this Node, and neither process would look for what it has missed.
        let record = machine.folder.join("restored.json");
        if duty.restored.is_some() && files::load(&record)? != duty.restored {
            supervisor.pause(Component::Kubelet).await?;
            supervisor.pause(Component::KubeProxy).await?;
            self.balancer = None;
            files::save(&record, &duty.restored)?;
        }
        // With no tunnel it has been drained, and its Node is to go.
        let has_lost_node = self
            .registration
            .as_ref()
            .is_some_and(Registration::take_loss);
        if has_lost_node && !duty.tunnels.is_empty() {
            supervisor.pause(Component::Kubelet).await?;
        }
        let tuned = self.tuner.apply(machine, supervisor, duty).await;
        let outcome = match &tuned {
            Ok(Progress::Rebooting) => return Ok(()),
            Ok(Progress::Tuned) => Ok(()),
            Err(error) => Err(format!("{error:#}")),
        };
        let outcome = duty.attempt.map(|attempt| (attempt, outcome));
        if tuned.is_err() {
            machine.report(|report| report.tuned = outcome.clone());
            if duty.attempt.is_some_and(|attempt| attempt.is_first) {
                return tuned.and(Ok(()));
            }
        }
        if kubeadm.is_none() {
            let logins = logins::renew(machine, supervisor, duty).await?;
            let render = || Ok(node.containerd(&logins)?);
            supervisor
                .ensure(Component::Containerd, assignment.revision, render)
                .await?;
            socket::offer()?;
        } else {
            // The host runs it. If it does not listen, the images say so.
            machine.report(|report| {
                drop(
                    report
                        .components
                        .insert(Component::Containerd, ProcessState::Running),
                )
            });
        }
        let own = credentials::prepare(machine, supervisor, &node).await?;
        if own.has_changed {
            let client = kubernetes::follow(node.secret(credentials::OWN_KUBECONFIG)).await?;
            self.probing = Some(probing::begin(machine, client));
        }
        machine.report(|report| report.keys = Some(own.generation));
        self.elections.send_replace(own.elections);
        self.dial_tunnels(duty, &own.authority, &own.kubelet)?;
        if self.balancer.is_none() && !duty.tunnels.is_empty() {
            let client = kubernetes::follow(node.secret(credentials::OWN_KUBECONFIG)).await?;
            self.registration = Some(Registration::watch(machine.clone(), client.clone()));
            self.volumes = Some(Task::spawn(volumes::run(machine.name(), client.clone())));
            self.network.follow(client.clone());
            self.balancer = Some(balancer::start(
                machine.clone(),
                client,
                self.elections.subscribe(),
            )?);
        }

        // A new node gets its images before it gets pods, but neither an image nor a route keeps it from running.
        let has_run =
            supervisor.knows(Component::Kubelet) || supervisor.knows(Component::KubeProxy);
        if has_run || kubeadm.is_some() {
            ensure_node(supervisor, &node).await?;
        }
        let imported = self.images.reconcile(machine, &node).await;
        if !duty.tunnels.is_empty() || has_run {
            ensure_node(supervisor, &node).await?;
            if self.checks.is_empty() {
                self.checks = vec![
                    health::watch(machine.clone())?,
                    Task::spawn(checks::run(
                        machine.clone(),
                        self.network.policies.subscribe(),
                    )),
                ];
            }
        }
        machine.report(|report| report.tuned = outcome);
        if let Some((kubeadm, order)) = kubeadm.as_ref().zip(duty.custody) {
            kubeadm.retire(machine, assignment, order).await?;
            machine.report(|report| report.custody = Some(order.max(Custody::TakeOver)));
        }
        tuned
            .and(self.network.outcome())
            .and(imported)
            .and(own.shortfall)
    }

    /// Lets its pods end, and has their data reach the disk before the hub cuts the power.
    async fn fall_asleep(
        &mut self,
        machine: &Machine,
        supervisor: &mut Supervisor,
        order: Timestamp,
    ) -> Result<()> {
        *self = Self::default();
        stop_pods(supervisor).await?;
        for component in Component::WORKER.into_iter().rev() {
            supervisor.pause(component).await?;
        }
        if !machine.host.settings.is_sandbox {
            tokio::task::spawn_blocking(rustix::fs::sync).await?;
        }
        machine.report(|report| {
            *report = MachineReport {
                nap: Some((order, NapState::Asleep)),
                ..MachineReport::default()
            }
        });
        Ok(())
    }

    /// It keeps only the tunnels, which the replicas need until they have gone.
    async fn give_back(
        &mut self,
        machine: &Machine,
        supervisor: &mut Supervisor,
        kubeadm: &Kubeadm,
    ) -> Result<()> {
        *self = Self {
            tunnels: std::mem::take(&mut self.tunnels),
            certificate: self.certificate.clone(),
            ..Self::default()
        };
        kubeadm.give_back(supervisor).await?;
        crate::tuning::undo(&machine.folder).await?;
        let custody = Some(Custody::GiveBack);
        machine.report(|report| {
            *report = MachineReport {
                custody,
                ..MachineReport::default()
            }
        });
        Ok(())
    }

    /// Takes the kubelet over in its turn, and says whether it has. Until then it only keeps the tunnels.
    async fn adopt(
        &mut self,
        machine: &Machine,
        supervisor: &mut Supervisor,
        node: &Node<'_>,
        kubeadm: &Kubeadm,
    ) -> Result<bool> {
        let order = node.duty.custody;
        if supervisor.knows(Component::Kubelet) && order != Some(Custody::GiveBack) {
            return Ok(true);
        }
        let Credentials {
            authority, kubelet, ..
        } = credentials::prepare(machine, supervisor, node).await?;
        self.dial_tunnels(node.duty, &authority, &kubelet)?;
        if order < Some(Custody::TakeOver) {
            machine.report(|report| report.custody = order);
            return Ok(false);
        }
        if self.tunnels.is_empty() {
            return Ok(false);
        }
        let client = kubernetes::follow(node.secret(credentials::OWN_KUBECONFIG)).await?;
        let is_first = kubeadm.is_in_charge();
        kubeadm
            .take_over(machine, &authority, client.clone())
            .await?;
        if is_first {
            self.probing = Some(probing::begin(machine, client));
        }
        machine.report(|report| report.custody = Some(Custody::TakeOver));
        Ok(true)
    }

    fn dial_tunnels(
        &mut self,
        duty: &WorkerDuty,
        authority: &str,
        kubelet: &Identity,
    ) -> Result<()> {
        if self.certificate != kubelet.certificate {
            self.certificate = kubelet.certificate.clone();
            self.tunnels.clear();
        }
        self.tunnels.retain(|port, _| duty.tunnels.contains(port));
        for &port in &duty.tunnels {
            if let Entry::Vacant(entry) = self.tunnels.entry(port) {
                entry.insert(tunnel::dial(port, authority, kubelet)?);
            }
        }
        Ok(())
    }
}

/// Keeps the kubelet and kube-proxy running.
async fn ensure_node(supervisor: &mut Supervisor, node: &Node<'_>) -> Result<()> {
    let revision = node.assignment.revision;
    supervisor
        .ensure(Component::Kubelet, revision, || Ok(node.kubelet()?))
        .await?;
    if node.assignment.cluster.kube_proxy {
        network::name_protocols()?;
        supervisor.before_each_start(Component::KubeProxy, || {
            Box::pin(network::proxy_chains::clear_up())
        });
        supervisor
            .ensure(Component::KubeProxy, revision, || Ok(node.kube_proxy()?))
            .await?;
    }
    Ok(())
}
