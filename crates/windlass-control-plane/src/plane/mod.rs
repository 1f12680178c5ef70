//! One replica of a control plane: its files, its commands and its processes.

mod certificates;
mod commands;
mod definition;
mod processes;
mod revocation;
mod settings;
mod users;

pub use certificates::KUBELET_CLIENT;
pub use commands::{etcd_size, heeds_revocations};
pub use definition::{ControlPlane, Peers, Workloads, audit_log};
pub use revocation::{Refuser, Revocations};
pub use settings::{ISSUER, issuers, with_settings};
