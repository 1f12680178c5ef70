//! What NetworkPolicies allow, and the nftables rules that enforce it. Everything here is a pure function.
//!
//! ```text
//! Pods, Namespaces, NetworkPolicies ──► Cluster ──┬─ compile ─► one node's nftables tables
//!                                                 └─ judge ───► one connection's verdict, for `why connection`
//! ```

mod cluster;
mod compile;
mod judge;
mod node;
pub mod own_pods;
mod pod;
mod policy;
mod ranges;
mod render;
#[cfg(test)]
mod tests;

pub use cluster::{Cluster, Labels, Place};
pub use judge::{Allowance, Connection, Verdict, judge};
pub use node::{Cable, Node, Plugged};
pub use pod::{Pod, Protocol};
pub use policy::{Direction, Policy};
pub use render::tables;
