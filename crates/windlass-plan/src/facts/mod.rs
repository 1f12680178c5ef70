//! What follows from the accepted specs, the stored statuses and the reports. Every function here only reads, so it
//! gives each rule of one plan the same answer.

pub(crate) mod addons;
pub(crate) mod adoption;
mod budget;
pub mod csi;
pub(crate) mod drains;
pub(crate) mod health;
pub(crate) mod keys;
mod members;
pub(crate) mod memory;
pub(crate) mod nodes;
pub(crate) mod scaling;
pub(crate) mod sleep;
pub(crate) mod teardown;
pub(crate) mod traffic;
pub(crate) mod tuning;
pub(crate) mod usability;
pub(crate) mod versions;
mod view;

pub(crate) use budget::Budget;
pub(crate) use drains::Draining;
pub(crate) use members::Members;
pub(crate) use view::Fate;
pub use view::View;
