//! Makes and destroys hosts. What runs on a host is the agent's business, not a provider's.

pub mod sandbox;
pub mod vsphere;
