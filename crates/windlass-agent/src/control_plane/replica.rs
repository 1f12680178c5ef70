//! A cluster's control-plane replica on this host.

use std::{net::SocketAddrV4, path::PathBuf, time::Duration};

use anyhow::Result;
use windlass_api::Uid;
use windlass_api::protocol::{ClusterKeys, Component, ControlPlaneDuty, MachineAssignment};
use windlass_system::{Task, cgroup, files, tls::send};

use super::{ControlPlane, Workloads, address, limits};
use crate::{client, machine::Machine, spoke, supervisor::Supervisor, tunnel};

#[derive(Default)]
pub(crate) struct Replica {
    /// The tunnel, the health check and the spoke.
    helpers: Option<[Task; 3]>,
}

impl Replica {
    pub async fn reconcile(
        &mut self,
        machine: &Machine,
        supervisor: &mut Supervisor,
        assignment: &MachineAssignment,
        duty: &ControlPlaneDuty,
    ) -> Result<()> {
        let cluster = &assignment.cluster;
        let tunnel_socket = run_folder(machine.uid).join("tunnel.sock");
        let plane = ControlPlane {
            folder: machine.folder.clone(),
            release: machine.host.install(&assignment.release).await?,
            member: machine.uid,
            address: assignment.address,
            api_port: duty.ports.api,
            etcd_port: duty.ports.etcd,
            etcd_peer_port: duty.ports.etcd_peer,
            user: Some(duty.user),
            cgroups: limits::cgroups(machine.uid),
            service_cidr: cluster.service_cidr,
            workloads: Some(Workloads { endpoint: *cluster.endpoint.ip(), tunnel_socket: tunnel_socket.clone() }),
        };
        let keys = cluster_keys(machine).await?;
        plane.prepare(&keys)?;
        limits::set(machine.uid, duty.limits)?;
        if !duty.found {
            plane.mark_founded()?;
        }
        plane.keep_api(supervisor, assignment.revision).await?;
        if machine.is_serving() || supervisor.running(Component::ControllerManager)?.is_some() {
            plane.keep_controllers(supervisor, assignment.revision).await?;
        }
        address::hold(cluster.uid, cluster.endpoint, SocketAddrV4::new(assignment.address, duty.ports.api)).await?;

        if self.helpers.is_none() {
            let port = SocketAddrV4::new(assignment.address, duty.ports.tunnel);
            let tunnel =
                tunnel::serve(port, &tunnel_socket, duty.user, &keys.cluster, machine.assignment.clone()).await?;
            let api = client::connect(&plane.master_kubeconfig(&keys, "local", "windlass:spoke")?).await?;
            let spoke = Task::spawn(spoke::run(machine.clone(), api.clone()));
            let health = machine.clone().watch_health(move || {
                let api = api.clone();
                async move { client::probe(&api, "/readyz").await }
            });
            self.helpers = Some([tunnel, Task::spawn(health), spoke]);
        }
        Ok(())
    }
}

/// Asked of the hub once, and kept.
async fn cluster_keys(machine: &Machine) -> Result<ClusterKeys> {
    let path = machine.folder.join("keys.json");
    if let Some(keys) = files::load(&path)? {
        return Ok(keys);
    }
    let request = machine.host.hub.get(&format!("machines/{}/keys", machine.uid)).timeout(Duration::from_secs(10));
    let keys = send(request).await?.json().await?;
    files::save(&path, &keys)?;
    Ok(keys)
}

fn run_folder(machine: Uid) -> PathBuf {
    format!("/run/windlass/{machine}").into()
}

/// Removes what a replica has outside its folder, once its processes have ended.
pub(crate) async fn clear(machine: Uid, cluster: Uid, endpoint: SocketAddrV4) -> Result<()> {
    address::release(cluster, endpoint).await?;
    for group in limits::cgroups(machine) {
        cgroup::remove(&group).await?;
    }
    files::remove(&run_folder(machine))
}
