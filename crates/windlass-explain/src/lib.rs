//! What `why`, `status`, `--wait`, the timeline and the console show, as data. Drawing it is left to the caller.
//!
//! Everything here follows from the statuses that the planner has written. It does no I/O and reads no clock.

mod causes;
pub mod chart;
pub mod fleet;
mod goal;
mod preflight;
pub mod releases;
mod snapshot;
pub mod status;
pub mod steps;
pub mod timeline;
pub mod upgrade;
pub mod why;

pub use causes::{Cause, root_causes};
pub use goal::{Goal, Wanted};
pub use preflight::preflight;
pub use snapshot::Snapshot;
