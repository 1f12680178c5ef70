//! The agent: makes one host match its assignment, and says what it sees.
//!
//! ```text
//!            sync ◄──────────── report ◄───────────────┐
//!   hub ◄──►  │                                        │
//!             └─► assignment (on disk) ─► a task for each Machine
//!                                           ├─ control plane: supervisor, API address, tunnel, spoke
//!                                           └─ worker: supervisor, tuning, images, routes, tunnel, Service addresses
//! ```
//!
//! Each task does what its assignment asks, again and again; none of it harms what is already right.

pub mod client;
pub mod control_plane;
mod credentials;
mod disk;
mod floating;
mod halt;
mod host;
pub mod inventory;
mod machine;
mod probes;
mod spoke;
mod staging;
mod succession;
pub mod supervisor;
mod sync;
mod tuning;
mod tunnel;
mod wipe;
mod worker;

pub use halt::halt;
pub use host::{Folder, Settings};
pub use spoke::Etcd;
pub use succession::start;
pub use wipe::wipe_all;
pub use worker::{CONTAINERD_SOCKET, KUBELET_FOLDER};
