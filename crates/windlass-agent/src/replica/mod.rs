//! A cluster's control-plane replica on this host.

mod address;
pub(crate) mod backups;
mod checks;
pub(crate) mod consumption;
mod definition;
pub(crate) mod go_between;
mod keys;
mod lease;
mod limits;
pub(crate) mod record;
mod release;
mod route;
mod sleep;

use std::net::SocketAddrV4;
use std::time::{Duration, Instant};

use anyhow::Result;
use definition::{kubeconfig, tunnel_socket};
use jiff::Timestamp;
use lease::Candidate;
use release::Started;
use sleep::{Door, Sleep};
use tokio::sync::watch;
use windlass_api::objects::Stage;
use windlass_api::protocol::{
    Component, ControlPlaneDuty, EtcdReport, Keyring, MachineAssignment, NapState,
};
use windlass_api::{ClusterId, MachineId};
use windlass_client::kubernetes;
use windlass_control_plane::supervisor::Supervisor;
use windlass_control_plane::{
    ControlPlane, Etcd, Refuser, Revocations, etcd_size, heeds_revocations,
};
use windlass_linux::nftables::KeptTables;
use windlass_linux::{Task, cgroup, files};
use windlass_release::Blobs;

use crate::announcer::segment::SegmentAnnouncer;
use crate::host::run_folder;
use crate::machine::Machine;
use crate::{metrics, spoke, tunnel};

/// What one reconciliation works from.
struct Inputs<'a> {
    machine: &'a Machine,
    assignment: &'a MachineAssignment,
    duty: &'a ControlPlaneDuty,
    plane: &'a ControlPlane,
    keys: &'a Keyring,
}

#[derive(Default)]
pub(crate) struct Replica {
    tunnel: Option<Task>,
    /// Serves what comes for it through the tunnel.
    metrics: Option<Task>,
    /// The checks, the spoke, the survey and the watch on etcd's size.
    tasks: Vec<Task>,
    refuser: Option<Refuser>,
    /// What its API server runs, once that has been started.
    started: Option<Started>,
    /// Competes for the API address.
    candidate: Option<Task>,
    /// Announces it to routers instead.
    route: Option<Task>,
    /// Lead from the API address to its API server.
    rules: KeptTables,
    sleep: Sleep,
}

impl Replica {
    pub async fn reconcile(
        &mut self,
        machine: &Machine,
        supervisor: &mut Supervisor,
        assignment: &MachineAssignment,
        duty: &ControlPlaneDuty,
    ) -> Result<()> {
        if let Some(started) = self.started {
            started.note(machine)?;
        }
        Started::from(assignment).check(machine)?;
        let (limits, limits_held) = limits::apply(machine, duty.limits)?;
        let plane = &definition::control_plane(machine, assignment, duty, limits).await?;
        let (keys, runs_other_keys) = &keys::take(machine, assignment.keys).await?;
        let inputs = &Inputs {
            machine,
            assignment,
            duty,
            plane,
            keys,
        };
        if let Some(restore) = duty.restore
            && !plane.has_had_data()
        {
            let blobs = Blobs::new(machine.folder.clone());
            let request = machine.host.blob(restore.sha256);
            let snapshot = blobs.fetch(restore.sha256, restore.size, request, drop);
            plane.restore(&snapshot.await?).await?;
            blobs.retain(|_| false)?;
        }
        plane.prepare(keys)?;
        plane.write_master_kubeconfig(
            keys,
            "local",
            "windlass:spoke",
            &kubeconfig(&machine.folder),
        )?;
        self.revoke(inputs).await?;
        if *runs_other_keys {
            return self.change_keys(inputs, supervisor, keys).await;
        }
        keys::report(machine, keys)?;
        // Without the hub, it goes on with the keys that it has.
        let newer = keys::newer(machine, keys, assignment.keys).await;
        if let Ok(Some(newer)) = &newer {
            return self.change_keys(inputs, supervisor, newer).await;
        }
        if let Some(order) = self.sleep.due(machine, duty.sleep.unwrap_or_default())? {
            return self.fall_asleep(inputs, supervisor, order).await;
        }
        resize_etcd(inputs, supervisor).await?;
        machine.report(|report| {
            report.limits = Some(limits);
            report.limits_held = limits_held;
        });
        let revision = assignment.revision;
        let mut outdated = release::outdated(supervisor, &plane.release)?;
        // A new etcd is the occasion to give the others today's flags too, even if their programs are the same.
        let is_new_release = self
            .started
            .is_some_and(|started| !started.is_from(assignment));
        if is_new_release && outdated.contains(&Component::Etcd) {
            outdated = Component::CONTROL_PLANE.into();
        }
        outdated.retain(|component| *component != Component::Etcd);
        if supervisor.would_restart(Component::ApiServer, revision, || plane.api_server())? {
            outdated.push(Component::ApiServer);
        }
        if !outdated.is_empty() {
            self.withdraw(inputs, supervisor).await?;
            for component in outdated {
                machine.stop(supervisor, component).await?;
            }
        }
        let outcome = match duty.stage(machine.uid) {
            Stage::Adding => Ok(()),
            // A learner answers no request of an API server.
            Stage::Learning => Ok(plane.ensure_etcd(supervisor, revision).await?),
            Stage::Voting if !duty.is_resting(machine.uid) => self.serve(inputs, supervisor).await,
            Stage::Voting | Stage::Yielding | Stage::Leaving => {
                self.withdraw(inputs, supervisor).await
            }
        };
        outcome.and(newer.map(drop))
    }

    /// Each process reads some keys only as it starts. So the new ones are kept only once all have stopped.
    async fn change_keys(
        &mut self,
        inputs: &Inputs<'_>,
        supervisor: &mut Supervisor,
        newer: &Keyring,
    ) -> Result<()> {
        let machine = inputs.machine;
        self.withdraw(inputs, supervisor).await?;
        for component in Component::CONTROL_PLANE.into_iter().rev() {
            machine.stop(supervisor, component).await?;
        }
        self.refuser = None;
        keys::keep(machine, newer)?;
        machine.wake();
        Ok(())
    }

    async fn revoke(&mut self, inputs: &Inputs<'_>) -> Result<()> {
        let Inputs { plane, keys, .. } = inputs;
        let refuser = match self.refuser.take() {
            Some(refuser) => refuser,
            None => Refuser::start(&keys.cluster(), plane.certificate_life).await?,
        };
        let workers = inputs.assignment.workers.values();
        let revocations = Revocations {
            credentials: inputs.duty.revoked.clone(),
            nodes: workers
                .map(|worker| &worker.name)
                .chain(&inputs.duty.old_nodes.foreign)
                .cloned()
                .collect(),
            tells_of_users: (inputs.duty.sleep).is_some_and(|it| it.idle_after_seconds.is_some()),
        };
        let version = inputs.assignment.release.kubernetes;
        Ok(plane.revoke(self.refuser.insert(refuser), version, &revocations)?)
    }

    async fn serve(&mut self, inputs: &Inputs<'_>, supervisor: &mut Supervisor) -> Result<()> {
        let Inputs { machine, plane, .. } = *inputs;
        let revision = inputs.assignment.revision;
        machine.report(|report| {
            report.has_yielded = false;
            report.steps_aside = false;
        });
        if !inputs.duty.may_start_empty {
            plane.mark_initialized()?;
        }
        let started = self.started.insert(Started::from(inputs.assignment));
        started.note(machine)?;
        if machine.is_serving()
            && release::outdated(supervisor, &plane.release)? == [Component::Etcd]
        {
            machine.stop(supervisor, Component::Etcd).await?;
        }
        plane.ensure_api(supervisor, revision).await?;
        if machine.is_serving() || supervisor.running(Component::ControllerManager)?.is_some() {
            plane.ensure_controllers(supervisor, revision).await?;
        }
        let is_whole = release::outdated(supervisor, &plane.release)?.is_empty();
        machine.report(|report| report.release = is_whole.then_some(inputs.assignment.release_uid));
        let api_server = supervisor.command(Component::ApiServer)?;
        let is_lax = api_server.is_some_and(|command| !heeds_revocations(&command));
        machine.report(|report| report.ignores_revocations = is_lax);
        let door = self.sleep.door.take_if(|_| machine.is_serving());
        self.offer_address(inputs).await?;
        if let Some(door) = door {
            door.close().await;
        }
        if self.sleep.door.is_none() {
            self.open_tunnel(inputs).await?;
        }
        if self.tasks.is_empty() {
            let calls = self.refuser.as_ref().map(|refuser| refuser.calls.clone());
            self.tasks = start_tasks(inputs, calls).await?;
        }
        Ok(())
    }

    /// The door takes the tunnel's port, which firewalls have been opened for.
    async fn fall_asleep(
        &mut self,
        inputs: &Inputs<'_>,
        supervisor: &mut Supervisor,
        order: Timestamp,
    ) -> Result<()> {
        let Inputs {
            machine,
            plane,
            keys,
            ..
        } = *inputs;
        if let Some(candidate) = self.candidate.take() {
            candidate.end().await;
        }
        self.end_tasks(machine).await;
        if self.sleep.door.is_none() {
            self.sleep.door = Some(Door::open(inputs.tunnel_port(), machine, plane, keys).await?);
        }
        self.offer_address(inputs).await?;
        pause(machine, supervisor, &Component::CONTROL_PLANE).await?;
        machine.report(|report| report.nap = Some((order, NapState::Asleep)));
        Ok(())
    }

    /// Ends what works beside the API server, and takes back all that it has reported.
    async fn end_tasks(&mut self, machine: &Machine) {
        let others = [self.tunnel.take(), self.metrics.take()];
        for task in self.tasks.drain(..).chain(others.into_iter().flatten()) {
            task.end().await;
        }
        machine.report(|report| {
            report.trouble = None;
            report.last_end = None;
            report.serving = false;
            report.is_idle = false;
            report.etcd = None;
            report.spoke = None;
            report.unhealthy = None;
            report.address_trouble = None;
            report.survey = None;
        });
    }

    /// Opens it afresh if its socket has been deleted.
    async fn open_tunnel(&mut self, inputs: &Inputs<'_>) -> Result<()> {
        let Inputs { machine, duty, .. } = *inputs;
        let socket = tunnel_socket(machine.uid);
        if let Some(broken) = self.tunnel.take_if(|_| !socket.exists()) {
            broken.end().await;
        }
        if self.tunnel.is_none() {
            let port = inputs.tunnel_port();
            let (authority, assignments) = (&inputs.keys.cluster(), machine.assignment.clone());
            let api = kubernetes::follow(kubeconfig(&machine.folder)).await?;
            let (streams, server) = metrics::serve(api, inputs.plane, inputs.keys)?;
            self.metrics = Some(server);
            self.tunnel = Some(
                tunnel::serve(port, &socket, duty.user, authority, assignments, streams).await?,
            );
        }
        Ok(())
    }

    /// Serves the API address here, if it is one that Windlass holds.
    async fn offer_address(&mut self, inputs: &Inputs<'_>) -> Result<()> {
        let Inputs { machine, duty, .. } = *inputs;
        let door = self.sleep.door.as_ref().map(|_| inputs.tunnel_port());
        address::forward(&mut self.rules, inputs.assignment, duty, door).await?;
        let Some(endpoint) = inputs.assignment.cluster.api_address() else {
            return Ok(());
        };
        let own = inputs.assignment.address;
        if duty.route.is_some() {
            self.route
                .get_or_insert_with(|| Task::spawn(route::announce(machine.clone())));
        } else if duty.replication.is_none() || door.is_some() {
            let announcer = SegmentAnnouncer::open(own).await?;
            announcer.hold_for_good((*endpoint.ip()).into()).await?;
        } else if self.candidate.is_none() {
            let candidate = Candidate::new(machine, *endpoint.ip()).await?;
            self.candidate = Some(Task::spawn(candidate.run(inputs.etcd())));
        }
        Ok(())
    }

    /// Hands on the address and stops serving. The API server ends while it still has etcd, so that it takes itself
    /// out of the `kubernetes` Service. etcd runs on, since its vote may be needed, even for its own removal.
    async fn withdraw(&mut self, inputs: &Inputs<'_>, supervisor: &mut Supervisor) -> Result<()> {
        let Inputs { machine, plane, .. } = *inputs;
        let assignment = inputs.assignment;
        if supervisor.knows(Component::Etcd) {
            plane.ensure_etcd(supervisor, assignment.revision).await?;
        }
        let was_serving =
            self.candidate.is_some() || supervisor.running(Component::ApiServer)?.is_some();
        if let Some(candidate) = self.candidate.take() {
            candidate.end().await;
        }
        machine.report(|report| report.steps_aside = true);
        if was_serving && inputs.duty.replication.is_some() {
            address::until_traffic_has_left(machine).await;
        }
        let may_hold_lease =
            was_serving && inputs.duty.replication.is_some() && inputs.duty.route.is_none();
        if may_hold_lease && let Some(endpoint) = assignment.cluster.api_address() {
            let candidate = Candidate::new(machine, *endpoint.ip()).await?;
            candidate.resign().await?;
        }
        pause(machine, supervisor, &Component::CONTROL_PLANE[1..]).await?;
        self.end_tasks(machine).await;
        machine.report(|report| report.has_yielded = true);
        Ok(())
    }
}

/// Stops these processes, the last first. Each keeps its command.
async fn pause(
    machine: &Machine,
    supervisor: &mut Supervisor,
    components: &[Component],
) -> Result<()> {
    for &component in components.iter().rev() {
        supervisor.pause(component).await?;
        machine.report(|report| {
            report.components.remove(&component);
        });
    }
    Ok(())
}

impl Inputs<'_> {
    fn tunnel_port(&self) -> SocketAddrV4 {
        SocketAddrV4::new(self.assignment.address, self.duty.ports.tunnel)
    }

    fn etcd(&self) -> Etcd {
        Etcd::new(self.plane.etcd_port, self.keys.etcd())
    }
}

/// Restarts an etcd that has another size limit. The next replica's turn comes once this returns, so it waits for
/// the member to be back, unless it has no quorum to come back to.
async fn resize_etcd(inputs: &Inputs<'_>, supervisor: &mut Supervisor) -> Result<()> {
    let Inputs { machine, plane, .. } = inputs;
    let command = supervisor.command(Component::Etcd)?;
    if command.is_none_or(|command| etcd_size(&command) == plane.etcd_size) {
        return Ok(());
    }
    let was_serving = machine.is_serving();
    let revision = inputs.assignment.revision;
    plane.ensure_etcd(supervisor, revision).await?;
    let session = inputs.etcd().session(plane.certificate_life)?;
    let deadline = Instant::now() + Duration::from_secs(60);
    while was_serving && Instant::now() < deadline && session.look_for("/").await.is_err() {
        tokio::time::sleep(Duration::from_millis(100)).await;
    }
    Ok(())
}

/// Starts what works beside an API server.
async fn start_tasks(inputs: &Inputs<'_>, calls: Option<watch::Receiver<()>>) -> Result<Vec<Task>> {
    let machine = inputs.machine;
    let api = kubernetes::follow(kubeconfig(&machine.folder)).await?;
    let size = Task::spawn(watch_size(machine.clone(), inputs.etcd()));
    let survey = Task::spawn(spoke::survey(machine.clone(), api.clone(), inputs.etcd()));
    let plane = spoke::Plane {
        keys: inputs.keys.clone(),
        user: inputs.duty.user,
        cgroups: inputs.plane.cgroups.clone(),
        kubeconfig: kubeconfig(&machine.folder),
    };
    let spoke = Task::spawn(spoke::run(
        machine.clone(),
        api.clone(),
        inputs.etcd(),
        plane.into(),
    ));
    let idle =
        calls.map(|calls| Task::spawn(sleep::idle::watch(machine.clone(), api.clone(), calls)));
    let health = Task::spawn(checks::watch_api(machine.clone(), api));
    let data = inputs.plane.member_folder();
    let checks = Task::spawn(checks::run(machine.clone(), inputs.etcd(), data));
    Ok([health, checks, spoke, survey, size]
        .into_iter()
        .chain(idle)
        .collect())
}

async fn watch_size(machine: Machine, etcd: Etcd) {
    let mut session = None;
    loop {
        let life = machine.certificate_life();
        let usage = async { etcd.renew(&mut session, life)?.usage().await }.await;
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

/// Removes what a replica has outside its folder, once its processes have ended.
pub(crate) async fn clear(
    machine: MachineId,
    cluster: ClusterId,
    endpoint: Option<SocketAddrV4>,
) -> Result<()> {
    address::release(cluster, endpoint).await?;
    for group in limits::cgroups(machine) {
        cgroup::remove(&group).await?;
    }
    Ok(files::remove(&run_folder(machine))?)
}
