//! Turning a replica's assignment into the definition of its processes, and where their keys and sockets are.

use std::path::PathBuf;

use anyhow::Result;
use windlass_api::MachineId;
use windlass_api::objects::Stage;
use windlass_api::protocol::{Allowance, ControlPlaneDuty, MachineAssignment};
use windlass_control_plane::{ControlPlane, Peers, Workloads};

use super::limits;
use crate::host::run_folder;
use crate::machine::Machine;

pub(super) async fn control_plane(
    machine: &Machine,
    assignment: &MachineAssignment,
    duty: &ControlPlaneDuty,
    limits: Allowance,
) -> Result<ControlPlane> {
    let cluster = &assignment.cluster;
    let mut names = vec![cluster.endpoint.host.clone()];
    names.extend_from_slice(&duty.certificate_names);
    let peers = match &duty.replication {
        None => Peers::Alone,
        Some(_) if duty.stage(machine.uid) == Stage::Learning => {
            let members = duty.all_members().into_iter();
            let members = members.map(|member| (member.machine.uid.into(), member.peer));
            Peers::Joining(members.collect())
        }
        Some(_) => Peers::Member,
    };
    Ok(ControlPlane {
        folder: machine.folder.clone(),
        release: machine.host.install(&assignment.release).await?,
        member: machine.uid.into(),
        address: assignment.address,
        api_port: duty.ports.api,
        etcd_port: duty.ports.etcd,
        etcd_peer_port: duty.ports.etcd_peer,
        etcd_size: limits.etcd_size,
        user: Some(duty.user),
        cgroups: limits::cgroups(machine.uid),
        service_cidrs: cluster.service_cidrs,
        certificate_life: cluster.certificate_life(),
        peers,
        workloads: Some(Workloads {
            names,
            dns_domain: cluster.dns_domain.clone(),
            shares_host: duty.shares_host,
            tunnel_socket: tunnel_socket(machine.uid),
            settings: (*duty.api_server).clone(),
        }),
    })
}

/// The agent's own way to the API server of the replica in that folder.
pub(super) fn kubeconfig(folder: &std::path::Path) -> PathBuf {
    folder.join("agent.kubeconfig")
}

pub(super) fn tunnel_socket(machine: MachineId) -> PathBuf {
    run_folder(machine).join("tunnel.sock")
}
