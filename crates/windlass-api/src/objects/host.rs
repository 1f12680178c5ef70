//! `Host`.

use std::net::Ipv4Addr;

use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Health;
use crate::{Architecture, Digest, Reference};

/// A machine that runs an agent. The hub writes these.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema, CustomResource)]
#[kube(group = "windlass.dev", version = "v1alpha1", kind = "Host")]
#[kube(status = "HostStatus", derive = "PartialEq", doc = "A machine that runs an agent.")]
pub struct HostSpec {
    /// The digest of its agent's public key, by which the hub knows it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub key: Option<Digest>,
    /// The address at which other hosts reach it.
    pub address: Ipv4Addr,
    /// Who made it, and so who destroys it.
    pub provider: Provider,
    /// The Machines that it runs.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub bindings: Vec<Binding>,
}

/// Who made a host.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum Provider {
    Sandbox,
}

/// A Machine's share of a host.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Binding {
    /// The Machine.
    pub machine: Reference,
    /// A control plane's ports.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub ports: Option<Ports>,
    /// The Unix user ID that a control plane runs as.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub user: Option<u32>,
}

/// The ports of one control-plane replica, apart from the API port that all replicas share.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Ports {
    /// etcd's client port, on loopback.
    pub etcd: u16,
    /// etcd's peer port.
    pub etcd_peer: u16,
    /// Where workers dial in for the API server's tunnel.
    pub tunnel: u16,
}

/// What a host is and how it is doing.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct HostStatus {
    #[serde(flatten)]
    pub health: Health,
    /// What its agent last said that it has.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub inventory: Option<Inventory>,
}

/// What a host has.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Inventory {
    /// Its processors' architecture.
    pub architecture: Architecture,
    /// How many processors the agent may use.
    pub cpus: u32,
    /// Its memory in bytes.
    pub memory: u64,
    /// Its kernel's release.
    pub kernel: String,
    /// The version of Windlass that its agent is.
    pub agent_version: String,
}
