//! A command's way to the store and the hub.

pub mod calls;
mod connection;
mod scope;
mod waiting;

pub use connection::Session;
pub use scope::Scope;
