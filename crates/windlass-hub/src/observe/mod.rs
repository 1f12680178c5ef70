//! Keeps the world up to date with the store, and with the agents that have stopped calling.

mod feeds;
mod silence;
mod watch;

pub(crate) use feeds::{is_addon_source, watch_store};
pub(crate) use silence::notice_silence;
