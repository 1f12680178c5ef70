//! Talking to etcd, and keeping room in it.

mod client;
mod room;
mod secrets;
mod session;

pub use client::Etcd;
pub use room::has_room;
pub use session::{Session, Usage};
