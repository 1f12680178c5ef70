//! An agent's change to another binary, and back again if that does not work.
//!
//! ```text
//! agent: fetches it, stores the trial, and ends ─► its supervisor starts the installed binary again, which
//!   watches the new one as a child ─► it is in touch with the hub for a while: it becomes the current one
//!                                  └► it ends, or is not: the trial has failed
//! ```
//!
//! The installed binary is never replaced. It starts every time, and hands over to the current one.

mod binaries;
mod launch;
mod orders;

pub(crate) use launch::hand_over;
pub(crate) use orders::obey;
