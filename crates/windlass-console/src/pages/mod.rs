//! The pages that show things. Each is a function from what a user sees to a `Page`.

pub(crate) mod backups;
pub(crate) mod cluster;
pub(crate) mod doctor;
mod facts;
pub(crate) mod fleet;
mod heading;
pub(crate) mod hosts;
pub(crate) mod networks;
pub(crate) mod object;
pub(crate) mod releases;
mod search;
pub(crate) mod sessions;
mod spec;
mod why;
