//! A cluster's control-plane replica on this host.

use std::net::SocketAddrV4;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use anyhow::Result;
use windlass_api::Uid;
use windlass_api::objects::Stage;
use windlass_api::protocol::{
    Allowance, ClusterKeys, Component, ControlPlaneDuty, EtcdReport, MachineAssignment,
};
use windlass_release::Blobs;
use windlass_system::tls::send;
use windlass_system::{Task, cgroup, files};

use super::lease::Candidate;
use super::release::{
    Started, {self},
};
use super::{Company, ControlPlane, Refuser, Revocations, Workloads, address, commands, limits};
use crate::machine::Machine;
use crate::supervisor::Supervisor;
use crate::{client, spoke, tunnel};

#[derive(Default)]
pub(crate) struct Replica {
    /// The tunnel, the health check, the spoke, the survey and the watch on etcd's size.
    helpers: Option<[Task; 5]>,
    refuser: Option<Refuser>,
    /// What its API server runs, once that has been kept.
    started: Option<Started>,
    /// Competes for the API address.
    candidate: Option<Task>,
}

impl Replica {
    pub async fn reconcile(
        &mut self,
        machine: &Machine,
        supervisor: &mut Supervisor,
        assignment: &MachineAssignment,
        duty: &ControlPlaneDuty,
    ) -> Result<()> {
        let wanted = Started::from(assignment);
        self.started
            .map_or(Ok(()), |started| started.note(machine))?;
        wanted.check(machine)?;
        let (limits, limits_held) = limits::keep(machine, duty.limits)?;
        let plane = describe(machine, assignment, duty, limits).await?;
        let keys = cluster_keys(machine).await?;
        if let Some(restore) = duty.restore.filter(|_| !plane.has_had_data()) {
            let (blobs, request) = (
                Blobs::new(machine.folder.clone()),
                machine.host.blob(restore.sha256),
            );
            plane
                .restore(
                    &blobs
                        .fetch(restore.sha256, restore.size, request, drop)
                        .await?,
                )
                .await?;
            blobs.retain(|_| false)?;
        }
        plane.prepare(&keys)?;
        plane.write_master_kubeconfig(&keys, "local", "windlass:spoke", &kubeconfig(machine))?;
        self.revoke(&plane, &keys, assignment, duty).await?;
        self.resize_etcd(machine, supervisor, assignment, &plane, &keys)
            .await?;
        machine.report(|report| (report.limits, report.limits_held) = (Some(limits), limits_held));
        let mut outdated = release::outdated(supervisor, &plane.release)?;
        outdated.retain(|component| *component != Component::Etcd);
        if supervisor.would_restart(Component::ApiServer, assignment.revision, || {
            plane.api_server()
        })? {
            outdated.push(Component::ApiServer);
        }
        if !outdated.is_empty() {
            self.withdraw(machine, supervisor, assignment, &plane)
                .await?;
            for component in outdated {
                machine.stop(supervisor, component).await?;
            }
        }
        match duty.stage(machine.uid) {
            Stage::Adding => Ok(()),
            // A learner answers no request of an API server.
            Stage::Learning => plane.keep_etcd(supervisor, assignment.revision).await,
            Stage::Voting if !duty.is_resting(machine.uid) => {
                self.serve(machine, supervisor, assignment, duty, &plane, &keys)
                    .await
            }
            Stage::Voting | Stage::Yielding | Stage::Leaving => {
                self.withdraw(machine, supervisor, assignment, &plane).await
            }
        }
    }

    async fn revoke(
        &mut self,
        plane: &ControlPlane,
        keys: &ClusterKeys,
        assignment: &MachineAssignment,
        duty: &ControlPlaneDuty,
    ) -> Result<()> {
        let refuser = match self.refuser.take() {
            Some(refuser) => refuser,
            None => Refuser::start(&keys.cluster, plane.certificate_life).await?,
        };
        let nodes = assignment
            .workers
            .values()
            .map(|worker| worker.name.clone())
            .collect();
        let revocations = Revocations {
            credentials: duty.revoked.clone(),
            nodes,
        };
        plane.revoke(
            self.refuser.insert(refuser),
            assignment.release.kubernetes,
            &revocations,
        )
    }

    /// Restarts an etcd that has another size limit. The next replica's turn comes once this returns, so it waits for
    /// the member to be back, unless it has no quorum to come back to.
    async fn resize_etcd(
        &self,
        machine: &Machine,
        supervisor: &mut Supervisor,
        assignment: &MachineAssignment,
        plane: &ControlPlane,
        keys: &ClusterKeys,
    ) -> Result<()> {
        if supervisor
            .command(Component::Etcd)?
            .is_none_or(|etcd| commands::etcd_size(&etcd) == plane.etcd_size)
        {
            return Ok(());
        }
        let was_serving = machine.is_serving();
        plane.keep_etcd(supervisor, assignment.revision).await?;
        let etcd = spoke::Etcd::new(plane.etcd_port, &keys.etcd);
        let (session, deadline) = (
            etcd.session(plane.certificate_life)?,
            Instant::now() + Duration::from_secs(60),
        );
        while was_serving && Instant::now() < deadline && session.look_for("/").await.is_err() {
            tokio::time::sleep(Duration::from_millis(100)).await;
        }
        Ok(())
    }

    async fn serve(
        &mut self,
        machine: &Machine,
        supervisor: &mut Supervisor,
        assignment: &MachineAssignment,
        duty: &ControlPlaneDuty,
        plane: &ControlPlane,
        keys: &ClusterKeys,
    ) -> Result<()> {
        let MachineAssignment {
            cluster,
            address: own,
            revision,
            ..
        } = assignment;
        machine.report(|report| report.has_yielded = false);
        if !duty.found {
            plane.mark_founded()?;
        }
        self.started
            .insert(Started::from(assignment))
            .note(machine)?;
        if machine.is_serving()
            && release::outdated(supervisor, &plane.release)? == [Component::Etcd]
        {
            machine.stop(supervisor, Component::Etcd).await?;
        }
        plane.keep_api(supervisor, *revision).await?;
        if machine.is_serving() || supervisor.running(Component::ControllerManager)?.is_some() {
            plane.keep_controllers(supervisor, *revision).await?;
        }
        let is_whole = release::outdated(supervisor, &plane.release)?.is_empty();
        machine.report(|report| report.release = assignment.release_uid.filter(|_| is_whole));
        let is_lax = supervisor
            .command(Component::ApiServer)?
            .is_some_and(|it| !commands::heeds_revocations(&it));
        machine.report(|report| report.ignores_revocations = is_lax);
        let etcd = spoke::Etcd::new(duty.ports.etcd, &keys.etcd);
        if let Some(endpoint) = cluster.api_address() {
            address::forward(
                cluster.uid,
                endpoint,
                SocketAddrV4::new(*own, duty.ports.api),
            )
            .await?;
            if duty.replication.is_none() {
                address::hold_for_good(*endpoint.ip(), *own).await?;
            } else if self.candidate.is_none() {
                let candidate = Candidate::new(
                    machine.clone(),
                    client::follow(kubeconfig(machine)).await?,
                    *endpoint.ip(),
                );
                self.candidate = Some(Task::spawn(candidate.run(etcd.clone())));
            }
        }
        if self.helpers.is_none() {
            let (port, socket) = (
                SocketAddrV4::new(*own, duty.ports.tunnel),
                tunnel_socket(machine.uid),
            );
            let tunnel = tunnel::serve(
                port,
                &socket,
                duty.user,
                &keys.cluster,
                machine.assignment.clone(),
            )
            .await?;
            let api = client::follow(kubeconfig(machine)).await?;
            let size = Task::spawn(watch_size(machine.clone(), etcd.clone()));
            let survey = Task::spawn(spoke::survey(machine.clone(), api.clone(), etcd.clone()));
            let spoke = Task::spawn(spoke::run(machine.clone(), api.clone(), etcd));
            let health = machine.clone().watch_health(move || {
                let api = api.clone();
                async move { client::probe(&api, "/readyz").await }
            });
            self.helpers = Some([tunnel, Task::spawn(health), spoke, survey, size]);
        }
        Ok(())
    }

    /// Hands on the address and stops serving. The API server ends while it still has etcd, so that it takes itself
    /// out of the `kubernetes` Service. etcd runs on, since its vote may be needed, even for its own removal.
    async fn withdraw(
        &mut self,
        machine: &Machine,
        supervisor: &mut Supervisor,
        assignment: &MachineAssignment,
        plane: &ControlPlane,
    ) -> Result<()> {
        if supervisor.knows(Component::Etcd) {
            plane.keep_etcd(supervisor, assignment.revision).await?;
        }
        let was_serving =
            self.candidate.is_some() || supervisor.running(Component::ApiServer)?.is_some();
        if let Some(candidate) = self.candidate.take() {
            candidate.end().await;
        }
        if let Some(endpoint) = assignment.cluster.api_address().filter(|_| {
            was_serving
                && assignment
                    .replica_duty()
                    .is_some_and(|it| it.replication.is_some())
        }) {
            Candidate::new(
                machine.clone(),
                client::follow(kubeconfig(machine)).await?,
                *endpoint.ip(),
            )
            .resign()
            .await?;
        }
        for component in [
            Component::Scheduler,
            Component::ControllerManager,
            Component::ApiServer,
        ] {
            supervisor.pause(component).await?;
            machine.report(|report| drop(report.components.remove(&component)));
        }
        for helper in self.helpers.take().into_iter().flatten() {
            helper.end().await;
        }
        machine.report(|report| {
            (report.has_yielded, report.serving, report.etcd) = (true, false, None);
            (
                report.spoke,
                report.unhealthy,
                report.address_trouble,
                report.survey,
            ) = (None, None, None, None);
        });
        Ok(())
    }
}

async fn watch_size(machine: Machine, etcd: spoke::Etcd) {
    let mut session = None;
    loop {
        let life = machine.assignment.borrow().cluster.certificate_life();
        let usage = async { etcd.young(&mut session, life)?.usage().await }.await;
        if let Ok(usage) = &usage {
            let was_unknown = machine.etcd_size().is_none();
            let found = EtcdReport {
                size: limits::rounded(usage.size, 8),
                is_full: usage.is_full,
            };
            machine.report(|report| report.etcd = Some(found));
            // A lower limit may be waiting for this.
            if was_unknown {
                machine.wake();
            }
        }
        tokio::time::sleep(Duration::from_secs(if usage.is_ok() { 3 } else { 1 })).await;
    }
}

async fn describe(
    machine: &Machine,
    assignment: &MachineAssignment,
    duty: &ControlPlaneDuty,
    limits: Allowance,
) -> Result<ControlPlane> {
    let cluster = &assignment.cluster;
    let names = [&cluster.endpoint.host]
        .into_iter()
        .chain(&duty.certificate_names)
        .cloned()
        .collect();
    let company = match &duty.replication {
        None => Company::Alone,
        Some(all) if duty.stage(machine.uid) == Stage::Learning => Company::Joining(
            all.members
                .iter()
                .map(|member| (member.machine.uid, member.peer))
                .collect(),
        ),
        Some(_) => Company::Member,
    };
    Ok(ControlPlane {
        folder: machine.folder.clone(),
        release: machine.host.install(&assignment.release).await?,
        member: machine.uid,
        address: assignment.address,
        api_port: duty.ports.api,
        etcd_port: duty.ports.etcd,
        etcd_peer_port: duty.ports.etcd_peer,
        etcd_size: limits.etcd_size,
        user: Some(duty.user),
        cgroups: limits::cgroups(machine.uid),
        service_cidr: cluster.service_cidr,
        certificate_life: cluster.certificate_life(),
        company,
        workloads: Some(Workloads {
            names,
            shares_host: duty.shares_host,
            tunnel_socket: tunnel_socket(machine.uid),
            settings: (*duty.api_server).clone(),
        }),
    })
}

/// The agent's own way to this replica's API server.
fn kubeconfig(machine: &Machine) -> PathBuf {
    machine.folder.join("agent.kubeconfig")
}

/// Asked of the hub once, and kept.
pub(super) async fn cluster_keys(machine: &Machine) -> Result<ClusterKeys> {
    let path = machine.folder.join("keys.json");
    if let Some(keys) = files::load(&path)? {
        return Ok(keys);
    }
    let request = machine
        .host
        .hub
        .get(&format!("machines/{}/keys", machine.uid))
        .timeout(Duration::from_secs(10));
    let keys = send(request).await?.json().await?;
    files::save(&path, &keys)?;
    Ok(keys)
}

fn run_folder(machine: Uid) -> PathBuf {
    format!("/run/windlass/{machine}").into()
}

fn tunnel_socket(machine: Uid) -> PathBuf {
    run_folder(machine).join("tunnel.sock")
}

/// Removes what a replica has outside its folder, once its processes have ended.
pub(crate) async fn clear(
    machine: Uid,
    cluster: Uid,
    endpoint: Option<SocketAddrV4>,
) -> Result<()> {
    if let Some(endpoint) = endpoint {
        address::release(cluster, endpoint).await?;
    }
    for group in limits::cgroups(machine) {
        cgroup::remove(&group).await?;
    }
    files::remove(&run_folder(machine))
}
