//! What the hub, the agent and the sandboxes all need from the machine that they run on.

pub mod arp;
mod backoff;
pub mod cgroup;
mod complaint;
pub mod connection;
pub mod conntrack;
mod error;
pub mod events;
pub mod files;
pub mod kernel;
pub mod namespace;
pub mod ndp;
pub mod network;
pub mod nftables;
pub mod ping;
pub mod ports;
pub mod process;
pub mod programs;
pub mod routing;
pub mod socket;
pub mod systemd;
mod task;

pub use backoff::Backoff;
pub use complaint::Complaint;
pub use error::{Context, Error, Failure, Result};
pub use task::Task;
