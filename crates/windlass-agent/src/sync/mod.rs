//! The top of the agent: it takes assignments from the hub, and hands them to a task for each Machine.

mod conversation;
mod machines;
mod reconcile;

pub use conversation::start;
