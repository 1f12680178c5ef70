//! A hub that has been restored: it only listens, until its operator has seen the differences and resumed it.

mod paused;
pub(crate) mod records;
mod resume;
mod take_back;

pub(crate) use paused::{differences, listen};
pub(crate) use resume::resume;
