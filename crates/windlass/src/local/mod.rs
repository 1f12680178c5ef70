//! A hub on this machine: the parts of `up` and `down` that need root.
//!
//! ```text
//! up ──sudo──► start ──► keeper ──► etcd, kube-apiserver, kube-controller-manager, hub
//! down ──socket──────────► keeper stops the hub, the sandboxes, the store and itself
//! ```

pub mod backup;
pub mod control;
pub mod follow;
pub mod group;
pub mod keeper;
pub mod packages;
pub mod root;
pub mod start;
pub mod stop;
