//! A command's way to the store and the hub.

mod board;
mod connection;
mod kubeconfigs;
mod scope;
mod waiting;

pub use connection::{CLUSTER_NAME, Session};
pub use kubeconfigs::saved_kubeconfig;
pub use scope::Scope;
