//! What every rule works through: it collects the actions of one plan, and turns waits into status.

mod action;
mod defer;
mod pass;
mod scope;
mod status;

pub use action::{Action, Decision, Plan, Write};
pub(crate) use pass::{Pass, Scarce};
pub(crate) use scope::Due;
pub use scope::Scope;
