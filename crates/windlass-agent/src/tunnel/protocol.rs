//! What the two ends of the tunnel say.
//!
//! Each worker keeps a few idle connections open to each replica. On one of those the replica sends `PING` now and
//! then, or `DIAL` with an address and port. The worker answers `CONNECTED`, after which the connection carries that
//! one stream, or `REFUSED` with a reason. Either way it opens a new idle connection.

use std::time::Duration;

pub(super) const PING: u8 = 0;
pub(super) const DIAL: u8 = 1;
/// The same, with an IPv6 address.
pub(super) const DIAL_IPV6: u8 = 2;
pub(super) const CONNECTED: u8 = 0;
pub(super) const REFUSED: u8 = 1;

pub(super) const PING_EVERY: Duration = Duration::from_secs(10);
/// The limit on each step of setting up a connection.
pub(super) const PATIENCE: Duration = Duration::from_secs(4);
