//! The processes that Windlass supervises.

use std::fmt;
use std::str::FromStr;

use crate::ParseError;
use crate::text::written_as_text;

/// A supervised process.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[expect(missing_docs, reason = "each is the program of that name")]
pub enum Component {
    Etcd,
    ApiServer,
    ControllerManager,
    Scheduler,
    Containerd,
    Kubelet,
    KubeProxy,
    Agent,
    Hub,
    /// Not a process, but the audit log of an API server.
    Audit,
}

impl Component {
    /// What a control-plane replica runs.
    pub const CONTROL_PLANE: [Self; 4] = [
        Self::Etcd,
        Self::ApiServer,
        Self::ControllerManager,
        Self::Scheduler,
    ];
    /// What a worker runs.
    pub const WORKER: [Self; 3] = [Self::Containerd, Self::Kubelet, Self::KubeProxy];

    /// The program's name.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Etcd => "etcd",
            Self::ApiServer => "kube-apiserver",
            Self::ControllerManager => "kube-controller-manager",
            Self::Scheduler => "kube-scheduler",
            Self::Containerd => "containerd",
            Self::Kubelet => "kubelet",
            Self::KubeProxy => "kube-proxy",
            Self::Agent => "agent",
            Self::Hub => "hub",
            Self::Audit => "audit",
        }
    }
}

impl fmt::Display for Component {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(self.as_str())
    }
}

impl FromStr for Component {
    type Err = ParseError;

    fn from_str(text: &str) -> Result<Self, ParseError> {
        let mut all = Self::CONTROL_PLANE.into_iter().chain(Self::WORKER).chain([
            Self::Agent,
            Self::Hub,
            Self::Audit,
        ]);
        all.find(|known| known.as_str() == text || known.as_str().strip_prefix("kube-") == Some(text)).ok_or_else(
            || {
                ParseError::new(
                    text,
                    "a component: etcd, kube-apiserver, kube-controller-manager, kube-scheduler, containerd, kubelet, \
                 kube-proxy, agent or audit",
                )
            },
        )
    }
}

written_as_text!(Component, {"type": "string"});
