//! What the hub holds in memory. All of it is rebuilt after a restart.

mod activity;
mod agent;
mod keys;
mod memory;
mod shared;

pub(crate) use activity::Activity;
pub(crate) use agent::Outbox;
pub(crate) use keys::HubKeys;
pub(crate) use memory::{Paused, ReceivedRecord, State};
pub(crate) use shared::Shared;
