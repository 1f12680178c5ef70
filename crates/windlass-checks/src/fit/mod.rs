//! Which nodes the scheduler would let a pod onto, and so how many nodes a cluster needs.
//!
//! Only what a pod requires counts, and nothing that it prefers: resources, selectors, affinity, taints, spread, host
//! ports and volumes.

mod needs;
mod neighbours;
mod resources;
mod selectors;
mod site;
#[cfg(test)]
mod tests;
mod volumes;

pub use needs::{Pool, Workloads, needs};
pub use resources::amount;
