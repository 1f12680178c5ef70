//! Several hubs that share a store, and the rotation of their CA.

mod failover;
mod keys;
mod life;
pub mod steps;
mod upgrades;
