//! The one rule for what a user may ask for. The command line asks it before it writes, and the hub before it acts.
//!
//! A spec that passes is copied into the object's status, and every other rule reads only that copy. So an edit that is
//! refused changes nothing, not even how the object heals.

pub(crate) mod releases;
mod rules;
mod templates;

pub use releases::{meant_by, upgrade_path};
pub use rules::{Refusal, admit};
pub(crate) use rules::{is_in_force, late_changes, objections};
