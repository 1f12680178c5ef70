//! Restoring a cluster from a backup. The secret half of a user's key never leaves the caller.

mod new_cluster;
mod order;
mod source;

pub use order::{EFFECT, Order, Placement};
pub use source::{Fetched, from_hub, open, refusal, scratch};
