//! The agent: makes one host match its assignment, and says what it sees.
//!
//! ```text
//!            sync ◄──────────── report ◄───────────────┐
//!   hub ◄──►  │                                        │
//!             └─► assignment (on disk) ─► a task for each Machine
//!                                           ├─ replica: supervisor, API address, tunnel, spoke
//!                                           └─ worker: supervisor, tuning, images, network, tunnel, Service addresses
//! ```
//!
//! Each task does what its assignment asks, again and again; none of it harms what is already right.

mod announcer;
mod error;
mod host;
pub mod inventory;
mod machine;
mod metrics;
mod replica;
mod spoke;
mod sync;
mod teardown;
mod tuning;
mod tunnel;
mod upgrade;
mod volume_orders;
mod watched;
mod worker;

pub use error::{Error, Result};
pub use host::{CONTAINERD_SOCKET, Folder, KUBELET_FOLDER};
pub use sync::start;
pub use teardown::{halt, wipe_all};
