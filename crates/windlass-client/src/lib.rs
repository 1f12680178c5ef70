//! The store and the hub's endpoint, as callers see them.

mod error;
pub mod hub;
pub mod hub_folder;
pub mod invitations;
pub mod issued;
pub mod kubernetes;
pub mod peers;
pub mod records;
pub mod secrets;
pub mod store;

pub use error::{Error, Result};
pub use kubernetes::kubeconfig_name;
