//! The API server's way to kubelets and pods, to which its own host has no route.
//!
//! ```text
//! API server ──CONNECT, Unix socket──► replica's agent ◄──mutual TLS, dialled by── worker's agent ──► kubelet, pod
//! ```
//!
//! Each worker keeps a few idle lines open to each replica. On an idle line the replica sends `PING` now and then,
//! or `DIAL` with an address and port. The worker answers `CONNECTED`, after which the line carries that one
//! connection, or `REFUSED` with a reason. Either way it opens a new idle line.

mod replica;
#[cfg(test)]
mod tests;
mod worker;

use std::time::Duration;

pub(crate) use replica::serve;
pub(crate) use worker::dial;

const PING: u8 = 0;
const DIAL: u8 = 1;
const CONNECTED: u8 = 0;
const REFUSED: u8 = 1;

const PING_EVERY: Duration = Duration::from_secs(10);
/// The limit on each step of setting up a connection.
const PATIENCE: Duration = Duration::from_secs(4);
