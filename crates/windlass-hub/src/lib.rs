//! The hub: observes, asks the planner, and carries out the plan. It can be killed at any moment.
//!
//! ```text
//! store ──watch──┐                      ┌─► writes ──► store
//! agents ─report─┼─► World ─► plan ─────┼─► jobs: sandboxes, VMs, downloads
//! jobs ──result──┘                      └─► assignments ──► agents
//! ```
//!
//! `install` prepares the store, `observe` mirrors it in the world, `execute` carries out plans, and `serve` answers
//! agents and operators. `console` hosts the web console. `recovery` is for a hub that has been restored from a backup.
//! Of several hubs, each does what is in `group`; those without the Lease are in `standby`, and the other has `oversight` of them.

mod addons;
mod artifacts;
mod backups;
mod console;
mod credentials;
mod error;
mod execute;
mod group;
mod hub;
mod install;
mod metrics;
mod observe;
mod oversight;
mod recovery;
mod run;
mod serve;
mod settings;
mod standby;
mod state;
mod vsphere_csi;

pub use error::{Error, Result};
pub use install::RBAC;
pub use run::run;
pub use settings::{Console, OwnStore, Settings};
