//! Hosts made of Linux namespaces and a cgroup, on a bridge of this machine.
//!
//! ```text
//! hub ─► launcher ─► init (PID 1 of the sandbox) ─► agent ─► etcd, kubelet, …
//!        plugs in the cable, records the init, and ends
//! ```
//!
//! Nothing ties a sandbox to the hub, so it outlives it. Every step can be repeated after a crash.

pub mod bridge;
mod children;
pub mod exec;
mod firewall;
mod folder;
pub mod init;
pub mod launch;
mod mounts;
pub mod preflight;
mod provider;
mod spec;

pub use folder::Sandbox;
pub(crate) use provider::Sandboxes;
pub use spec::Spec;
