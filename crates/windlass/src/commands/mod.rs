//! The commands that people run, a subject to a file.

pub mod access;
pub mod apply;
pub mod delete;
pub mod get;
pub mod image;
pub mod logs;
pub mod release;
pub mod status;
pub mod up;
pub mod why;
