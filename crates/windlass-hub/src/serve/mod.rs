//! The hub's one port. Every caller proves a key; each call then decides whether that key may make it.

mod agents;
mod caller;
mod listener;
mod operators;
mod refusal;
mod transfer;

pub(crate) use listener::listen;
