//! Carries out the planner's actions. Nothing here makes a choice.

mod avi;
mod downloads;
mod events;
mod executor;
mod housekeeping;
mod jobs;
mod request;
mod retries;
mod sandboxes;
mod vms;
mod writes;

pub(crate) use avi::adopt_avi;
pub(crate) use executor::run;
pub(crate) use housekeeping::needed_uploads;
pub(crate) use sandboxes::adopt_sandboxes;
pub(crate) use vms::adopt_vms;
