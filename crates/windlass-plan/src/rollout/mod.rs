//! The one way in which a change reaches many things: one at a time, within a budget, checked, and taken back if it
//! fails. Tuning, upgrades, API server settings, limits, VMs and agents all go through it.

mod turns;
pub(crate) mod window;

pub(crate) use turns::{Change, Progress, roll_out};
