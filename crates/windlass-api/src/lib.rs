//! The words that every part of Windlass shares.
//!
//! ```text
//!      Addon ──┐
//! Release ◄── Cluster ◄── NodePool ◄── NodePolicy   written by users
//!                ▲  ▲         ▲
//!                │  └─ Machine┘ ──► Host            written by the hub
//!                │        ▲
//! Network ◄── AddressClaim┘
//! ```
//!
//! [`objects`] are what the store holds, [`manifest`] reads them from users' files, [`protocol`] is what hub and
//! agents say to each other, and a [`Finding`] is how any of them explains itself.

mod addon_manifests;
pub mod balancing;
mod code;
mod component;
mod family;
mod finding;
mod flaw;
pub mod forecast;
pub mod hubs;
mod id;
mod identity;
pub mod joining;
pub mod manifest;
pub mod objects;
pub mod operator;
pub mod protocol;
pub mod provisioning;
mod reason;
pub mod signing;
mod storage;
mod text;
pub mod tuning;
mod values;

pub use code::Code;
pub use family::{
    Addresses, Cidrs, Family, HasFamily, PerFamily, address_at, node_prefix, number_of,
};
pub use finding::{Finding, Severity};
pub use flaw::Flaw;
pub use id::*;
pub use identity::*;
pub use reason::Reason;
pub use storage::{Location, Recipient};
pub use text::{ParseError, closest};
pub use values::{
    AddressRange, Architecture, Digest, Endpoint, Fingerprint, HostAndPort, HubAddress, Mac,
    Memory, ServerAddress, Version,
};

/// The API group of every Windlass object.
pub const GROUP: &str = "windlass.dev";
/// The `apiVersion` of every Windlass object.
pub const API_VERSION: &str = "windlass.dev/v1alpha1";
/// Keeps an object in the store until the hub has removed what it stands for.
pub const FINALIZER: &str = "windlass.dev/cleanup";
/// On a Cluster, NodePool or Machine that is being deleted: do not wait for hosts that do not answer.
pub const ABANDON: &str = "windlass.dev/abandon";
/// On a NodePool or Cluster: each new value starts a rollout or an upgrade that has stopped again.
pub const RETRY: &str = "windlass.dev/retry";
/// On a Cluster that a restored hub has found changed: the hub leaves it alone. On a Host that runs what the hub does
/// not know: the hub starts nothing there.
pub const FROZEN: &str = "windlass.dev/frozen";
/// On a new Cluster: it is not to start empty, since `restore` is about to give it a backup's keys and data.
pub const AWAITS_RESTORE: &str = "windlass.dev/awaits-restore";
/// The store's namespace for the hub's own Lease and address.
pub const SYSTEM_NAMESPACE: &str = "windlass-system";
/// Kubernetes' label for a Node's zone. A Node takes it from its Host.
pub const ZONE: &str = "topology.kubernetes.io/zone";
/// Kubernetes' label for a Node that is to take no traffic from load balancers.
pub const NOT_BALANCED: &str = "node.kubernetes.io/exclude-from-external-load-balancers";
/// On a Node: when its drain began.
pub const DRAIN_BEGAN: &str = "windlass.dev/drain-began";
/// On a Node that someone else had cordoned by then, so that it stays so afterwards.
pub const WAS_CORDONED: &str = "windlass.dev/was-cordoned";
/// The taint of a Node that its pool is about to do without.
pub const UNNEEDED: &str = "windlass.dev/unneeded";
/// The Lease in a cluster's kube-system that holds its spoke's term.
pub const SPOKE_LEASE: &str = "windlass-spoke";
