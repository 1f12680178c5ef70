//! The commands that people run, a subject to a file.

pub mod access;
pub mod apply;
pub mod backup;
pub mod bundle;

pub mod credentials;
pub mod delete;
pub mod doctor;
pub mod get;
pub mod host;
pub mod hub;
pub mod image;
mod issued;
pub mod join;
pub mod logs;
pub mod plan;
pub mod recovery;
pub mod release;
pub mod restore;
pub mod status;
pub mod succession;
pub mod support;
pub mod timeline;
pub mod token;
pub mod up;
pub mod upgrade;
pub mod why;
