//! The hub's one port. Every caller proves a key; each call then decides whether that key may make it.

mod agents;
mod caller;
mod listener;
mod operators;
mod refusal;
mod role;
mod transfer;

pub(crate) use listener::{listen, relay};
pub(crate) use role::{Role, answer_as};
