//! The little that policies need to know of a pod.

use std::collections::BTreeMap;
use std::fmt;
use std::net::IpAddr;
use std::str::FromStr;

use k8s_openapi::api::core::v1 as core;
use kube::ResourceExt;
use serde::Serialize;
use windlass_api::{ParseError, Uid};

/// On a static pod's mirror: the UID by which its node knows it.
const MIRROR: &str = "kubernetes.io/config.mirror";

/// A protocol that has ports.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
#[serde(rename_all = "UPPERCASE")]
#[expect(missing_docs, reason = "the names say it all")]
pub enum Protocol {
    #[default]
    Tcp,
    Udp,
    Sctp,
}

impl Protocol {
    /// Its number in an IP header.
    pub(crate) fn number(self) -> u8 {
        match self {
            Self::Tcp => 6,
            Self::Udp => 17,
            Self::Sctp => 132,
        }
    }

    /// The one in a field of Kubernetes', where none means TCP.
    pub(crate) fn of(field: &Option<String>) -> Option<Self> {
        field
            .as_deref()
            .map_or(Some(Self::Tcp), |name| name.parse().ok())
    }
}

impl fmt::Display for Protocol {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&format!("{self:?}").to_uppercase())
    }
}

impl FromStr for Protocol {
    type Err = ParseError;

    fn from_str(text: &str) -> Result<Self, ParseError> {
        match text.to_uppercase().as_str() {
            "TCP" => Ok(Self::Tcp),
            "UDP" => Ok(Self::Udp),
            "SCTP" => Ok(Self::Sctp),
            _ => Err(ParseError::new(text, "TCP, UDP or SCTP")),
        }
    }
}

/// A pod.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Pod {
    /// The UID by which its node knows it.
    pub uid: Option<Uid>,
    /// Its namespace.
    pub namespace: String,
    /// Its labels.
    pub labels: BTreeMap<String, String>,
    /// The addresses that are its own. One that has ended, or uses its node's network, has none.
    pub addresses: Vec<IpAddr>,
    /// The node that it is on.
    pub node: Option<String>,
    /// If it uses that node's network, the node's address. Policies then take it for the node.
    pub host_address: Option<IpAddr>,
    /// The name, protocol and number of each port that has a name.
    pub named_ports: Vec<(String, Protocol, u16)>,
}

impl From<&core::Pod> for Pod {
    fn from(pod: &core::Pod) -> Self {
        let uid = pod.annotations().get(MIRROR).or(pod.metadata.uid.as_ref());
        let mut own = Self {
            uid: uid.and_then(|uid| uid.parse().ok()),
            namespace: pod.namespace().unwrap_or_default(),
            labels: pod.labels().clone(),
            ..Self::default()
        };
        let Some(spec) = &pod.spec else {
            return own;
        };
        own.node = spec.node_name.clone();
        if spec.host_network == Some(true) {
            own.host_address = pod
                .status
                .as_ref()
                .and_then(|status| status.host_ip.as_ref()?.parse().ok());
        }
        let is_sidecar =
            |container: &&core::Container| container.restart_policy.as_deref() == Some("Always");
        let sidecars = spec.init_containers.iter().flatten().filter(is_sidecar);
        let containers = spec.containers.iter().chain(sidecars);
        let ports = containers.flat_map(|container| container.ports.iter().flatten());
        own.named_ports.extend(ports.filter_map(|port| {
            Some((
                port.name.clone()?,
                Protocol::of(&port.protocol)?,
                port.container_port.try_into().ok()?,
            ))
        }));
        // The status of a pod that has ended still shows its address, which another may have by now.
        if let Some(status) = &pod.status
            && spec.host_network != Some(true)
            && !matches!(status.phase.as_deref(), Some("Succeeded" | "Failed"))
        {
            let listed = status.pod_ips.iter().flatten();
            own.addresses
                .extend(listed.filter_map(|listed| listed.ip.parse::<IpAddr>().ok()));
        }
        own
    }
}

impl Pod {
    /// The numbers of its ports of this name and protocol.
    pub(crate) fn ports_called(&self, name: &str, protocol: Protocol) -> impl Iterator<Item = u16> {
        let all = self.named_ports.iter();
        all.filter_map(move |(called, of, number)| {
            (called == name && *of == protocol).then_some(*number)
        })
    }
}
