//! What decides how a replica is started, and where its files are.

use std::net::{Ipv4Addr, SocketAddrV4};
use std::path::{Path, PathBuf};
use std::time::Duration;

use windlass_api::protocol::Component;
use windlass_api::{Cidrs, Name, Uid};
use windlass_linux::files;
use windlass_release::Installed;

use crate::error::Result;

/// Where the API server of the replica in `folder` writes its audit log.
pub fn audit_log(folder: &Path) -> PathBuf {
    folder.join("run/audit.log")
}

/// All that decides how one control-plane replica is started.
#[derive(Clone, Debug)]
pub struct ControlPlane {
    /// Where its data, keys and logs go.
    pub folder: PathBuf,
    /// Its programs.
    pub release: Installed,
    /// The name of its etcd member, and of the etcd cluster that it starts.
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
    pub service_cidrs: Cidrs,
    /// How long its certificates last.
    pub certificate_life: Duration,
    /// Whether it works beside other replicas.
    pub peers: Peers,
    /// What a cluster has and the store has not.
    pub workloads: Option<Workloads>,
}

/// Whether a replica works beside others.
#[derive(Clone, Debug, PartialEq)]
pub enum Peers {
    /// It does not.
    Alone,
    /// It does, or will, and its etcd either has its data or starts the cluster.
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
    /// The domain of Services' names.
    pub dns_domain: Name,
    /// The user's settings for the API server.
    pub settings: windlass_api::objects::ApiServer,
}

impl ControlPlane {
    pub(crate) fn secrets(&self) -> PathBuf {
        self.folder.join("secrets")
    }

    pub(crate) fn dns_domain(&self) -> Name {
        let own = self
            .workloads
            .as_ref()
            .map(|workloads| workloads.dns_domain.clone());
        own.unwrap_or_else(windlass_api::objects::usual_dns_domain)
    }

    pub(crate) fn authorization(&self) -> PathBuf {
        self.secrets().join("authorization.json")
    }

    pub(crate) fn data(&self) -> PathBuf {
        self.folder.join("etcd")
    }

    pub(crate) fn scratch(&self) -> PathBuf {
        self.folder.join("run")
    }

    pub(crate) fn initialized_marker(&self) -> PathBuf {
        self.folder.join("founded")
    }

    /// What must be there once etcd has started.
    pub fn member_folder(&self) -> PathBuf {
        self.data().join("member")
    }

    /// Where the API server answers on its own host.
    pub fn local_api(&self) -> SocketAddrV4 {
        SocketAddrV4::new(Ipv4Addr::LOCALHOST, self.api_port)
    }

    /// Where etcd or a controller serves its metrics. On a shared host, each replica's controllers have a loopback
    /// address of their own.
    pub fn metrics_address(&self, component: Component) -> SocketAddrV4 {
        let [high, low] = self.etcd_port.to_be_bytes();
        let own = Ipv4Addr::new(127, 1, high, low);
        match component {
            Component::ControllerManager => SocketAddrV4::new(own, 10257),
            Component::Scheduler => SocketAddrV4::new(own, 10259),
            _ => SocketAddrV4::new(Ipv4Addr::LOCALHOST, self.etcd_port),
        }
    }

    /// Whether [`Self::mark_initialized`] has been called.
    pub fn is_initialized(&self) -> bool {
        self.initialized_marker().exists()
    }

    /// From now on etcd does not start from an empty folder.
    pub fn mark_initialized(&self) -> Result<()> {
        Ok(files::write(&self.initialized_marker(), "", files::PUBLIC)?)
    }
}
