//! Stopping what a host runs: for a while, or for good.

mod halt;
pub(crate) mod wipe;

pub use halt::halt;
pub(crate) use halt::{stop_everything, until_halt_ordered};
pub use wipe::wipe_all;
