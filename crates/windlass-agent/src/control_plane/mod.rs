//! A control plane as plain processes. The hub's own store is one too.

mod address;
pub(crate) mod backups;
mod commands;
mod credentials;
mod lease;
mod limits;
pub(crate) mod record;
mod rehearsal;
mod release;
mod replica;
mod restore;
mod revocation;

use std::net::{Ipv4Addr, SocketAddrV4};
use std::path::PathBuf;
use std::time::Duration;

use anyhow::Result;
use ipnet::Ipv4Net;
pub use rehearsal::{end_rehearsal, rehearse};
pub(crate) use replica::{Replica, clear};
pub use revocation::{Refuser, Revocations};
use windlass_api::protocol::Component;
use windlass_api::{Name, Uid};
use windlass_release::Installed;
use windlass_system::files;

use crate::supervisor::Supervisor;

/// The user as which API servers call kubelets.
pub(crate) const KUBELET_CLIENT: &str = "windlass:kubelet-client";

/// Where the API server of the replica in `folder` writes its audit log.
pub(crate) fn audit_log(folder: &std::path::Path) -> PathBuf {
    folder.join("run/audit.log")
}

/// All that decides how one control-plane replica is started.
#[derive(Clone, Debug)]
pub struct ControlPlane {
    /// Where its data, keys and logs go.
    pub folder: PathBuf,
    /// Its programs.
    pub release: Installed,
    /// The name of its etcd member, and of the etcd cluster that it founds.
    pub member: Uid,
    /// Its host's address.
    pub address: Ipv4Addr,
    /// The API server's port.
    pub api_port: u16,
    /// etcd's client port.
    pub etcd_port: u16,
    /// etcd's peer port.
    pub etcd_peer_port: u16,
    /// The size at which etcd takes no more writes.
    pub etcd_size: windlass_api::Memory,
    /// The Unix user to run as.
    pub user: Option<u32>,
    /// The cgroups that limit it.
    pub cgroups: Vec<PathBuf>,
    /// The range for Services.
    pub service_cidr: Ipv4Net,
    /// How long its certificates last.
    pub certificate_life: Duration,
    /// Whether it works beside other replicas.
    pub company: Company,
    /// What a cluster has and the store has not.
    pub workloads: Option<Workloads>,
}

/// Whether a replica works beside others.
#[derive(Clone, Debug, PartialEq)]
pub enum Company {
    /// It does not.
    Alone,
    /// It does, or will, and its etcd either has its data or founds the cluster.
    Member,
    /// Its etcd is to join these members, of which it is one.
    Joining(Vec<(Uid, SocketAddrV4)>),
}

/// What a control plane needs in order to run pods.
#[derive(Clone, Debug)]
pub struct Workloads {
    /// The DNS names and addresses at which clients reach the API.
    pub names: Vec<Name>,
    /// Where the API server asks for connections to nodes and pods.
    pub tunnel_socket: PathBuf,
    /// Whether other control planes may be on its host.
    pub shares_host: bool,
    /// The user's settings for the API server.
    pub settings: windlass_api::objects::ApiServer,
}

impl ControlPlane {
    fn secrets(&self) -> PathBuf {
        self.folder.join("secrets")
    }

    fn data(&self) -> PathBuf {
        self.folder.join("etcd")
    }

    fn scratch(&self) -> PathBuf {
        self.folder.join("run")
    }

    fn founded(&self) -> PathBuf {
        self.folder.join("founded")
    }

    /// Where the API server answers on its own host.
    pub fn local_api(&self) -> SocketAddrV4 {
        SocketAddrV4::new(Ipv4Addr::LOCALHOST, self.api_port)
    }

    /// From now on etcd does not start from an empty folder.
    pub fn mark_founded(&self) -> Result<()> {
        files::write(&self.founded(), "", files::PUBLIC)
    }

    async fn keep_etcd(&self, supervisor: &mut Supervisor, revision: u32) -> Result<()> {
        // Only company, or another size limit, is a reason to restart etcd. Any other revision is the API server's.
        let revision = match supervisor.recorded(Component::Etcd)? {
            Some((command, held))
                if self.suits_company(&command)
                    && commands::etcd_size(&command) == self.etcd_size =>
            {
                held
            }
            Some((_, held)) => held.wrapping_add(1),
            None => revision,
        };
        supervisor
            .ensure(Component::Etcd, revision, || self.etcd())
            .await
    }

    /// Keeps etcd and the API server running.
    pub async fn keep_api(&self, supervisor: &mut Supervisor, revision: u32) -> Result<()> {
        self.keep_etcd(supervisor, revision).await?;
        supervisor
            .ensure(Component::ApiServer, revision, || self.api_server())
            .await
    }

    /// Keeps the controllers running. Started before the API serves, they would back off for seconds.
    pub async fn keep_controllers(&self, supervisor: &mut Supervisor, revision: u32) -> Result<()> {
        supervisor
            .ensure(Component::ControllerManager, revision, || {
                self.controller_manager()
            })
            .await?;
        if self.workloads.is_some() {
            supervisor
                .ensure(Component::Scheduler, revision, || self.scheduler())
                .await?;
        }
        Ok(())
    }
}
